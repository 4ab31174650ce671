import numpy as np
import pytest
from pytest import approx
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

from oddsmith.models import ElasticNet, Lasso, Ridge
from tests.models.helpers import make_reference_pipeline, make_regression_data


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (Ridge(30), linear_model.Ridge(30)),
        (Lasso(0.05), linear_model.Lasso(0.05, tol=1e-13, max_iter=10**6)),
        (ElasticNet(0.1, l1_ratio=0.3), linear_model.ElasticNet(0.1, l1_ratio=0.3, tol=1e-13)),
    ],
)
def test_least_squares_matches_sklearn(model, reference, seed):
    x, y = make_regression_data(seed, missing_fraction=0.1)
    expected = make_reference_pipeline(reference).fit(x, y).predict(x)
    assert model.fit(x, y).predict(x) == approx(expected, abs=1e-7)


def test_ridge_matches_sklearn_with_more_features_than_rows():
    x, y = make_regression_data(0, row_count=20, feature_count=80)
    expected = make_reference_pipeline(linear_model.Ridge(3)).fit(x, y).predict(x * 1.0001)
    assert Ridge(3).fit(x, y).predict(x * 1.0001) == approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_lasso_satisfies_kkt_conditions_on_collinear_and_wide_data(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.choice([8, 100])
    alpha = 10.0 ** rng.uniform(-6, -1)
    x = rng.normal(size=(row_count, 3)) @ rng.normal(size=(3, 15))
    x = StandardScaler().fit_transform(x + 10.0 ** rng.uniform(-7, 0) * rng.normal(size=x.shape))
    y = x[:, 0] + rng.normal(size=row_count)
    model = Lasso(alpha).fit(x, y)
    negative_gradient = x.T @ (y - model.predict(x)) / row_count
    is_active = model.coef_ != 0
    assert np.abs(negative_gradient).max() <= alpha + 1e-6
    assert negative_gradient[is_active] == approx(alpha * np.sign(model.coef_[is_active]), abs=1e-6)


def test_elastic_net_tunes_l1_ratio():
    x = np.random.default_rng(0).normal(size=(60, 40))
    noise = np.random.default_rng(1).normal(size=60)
    model = ElasticNet(l1_ratio=[1, 0.01], cv=5)
    assert model.fit(x, 3 * x[:, 0] + noise).l1_ratio_ == 1
    assert model.fit(x, x.sum(axis=1) / 4 + noise).l1_ratio_ == 0.01
