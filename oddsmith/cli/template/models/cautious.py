"""The forecasting model. Any scikit-learn estimator or pipeline can replace it."""

from oddsmith.models import ElasticNet


def make_elastic_net() -> ElasticNet:
    """Return a mostly L1 elastic net, tuned over a short grid of fairly strong penalties."""
    return ElasticNet(alpha=[0.03, 0.01, 0.003, 0.001], l1_ratio=0.9)
