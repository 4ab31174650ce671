"""Synthetic regression and classification data, and scikit-learn reference models."""

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def make_regression_data(seed, row_count=200, feature_count=6, missing_fraction=0.0):
    """Generate correlated, badly scaled features, and a label that depends on the first two."""
    rng = np.random.default_rng(seed)
    independent = rng.normal(size=(row_count, feature_count))
    x = independent @ (np.eye(feature_count) + rng.normal(0, 0.4, (feature_count, feature_count)))
    y = x[:, 0] - x[:, 1] / 2 + rng.normal(size=row_count)
    x = x * 10.0 ** rng.integers(-4, 5, feature_count) + 10.0 ** rng.integers(-2, 3, feature_count)
    return np.where(rng.random(x.shape) < missing_fraction, np.nan, x), y


def make_miscalibrated_forecasts():
    """Generate 500 binary labels, and probabilities that overestimate them."""
    rng = np.random.default_rng(0)
    probability = rng.random(500)
    return rng.random(500) < probability**1.5, probability


def make_reference_pipeline(model):
    """Wrap a scikit-learn `model` in the imputation and scaling that built-in estimators apply."""
    return make_pipeline(SimpleImputer(), StandardScaler(), model)
