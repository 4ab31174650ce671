import numpy as np
import pytest
from pytest import approx
from sklearn.preprocessing import StandardScaler

from oddsmith.models import ElasticNet, Lasso, Logistic, Ridge, convert_penalty
from tests.models.helpers import make_regression_data


@pytest.mark.parametrize(
    "model",
    [Ridge(0.05), Lasso(0.05), ElasticNet(0.05, l1_ratio=0.3), Logistic(0.05, l1_ratio=0.3)],
    ids=lambda model: model.kind,
)
def test_convert_penalty_satisfies_textbook_optimality_conditions(model):
    x, y = make_regression_data(5)
    x = StandardScaler().fit_transform(x)
    labels = y > 0
    coef = np.ravel(model.fit(x, labels).coef_)
    penalty = convert_penalty(0.05, model.kind, n=200, l1_ratio=0.3)
    if model.kind == "logistic":
        negative_loss_gradient = x.T @ (labels - model.predict_proba(x)[:, 1])
    else:
        negative_loss_gradient = 2 * x.T @ (labels - model.predict(x))
    penalty_gradient = penalty.value * (
        penalty.l1_ratio * np.sign(coef) + 2 * (1 - penalty.l1_ratio) * coef
    )
    assert negative_loss_gradient[coef != 0] == approx(penalty_gradient[coef != 0], rel=1e-4)
    round_trip = convert_penalty(
        penalty.value, model.kind, n=200, l1_ratio=penalty.l1_ratio, source="textbook", to="sklearn"
    )
    assert round_trip.value == approx(0.05)
