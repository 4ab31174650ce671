from functools import partial
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oddsmith.models import PCR, BestSubset, PostLasso, Stepwise
from tests.models.helpers import make_reference_pipeline, make_regression_data


def compute_rss(x, y, columns):
    return sm.OLS(y, sm.add_constant(x[:, list(columns)])).fit().ssr


@pytest.mark.parametrize("seed", range(4))
def test_subset_selection_matches_brute_force(seed):
    x, y = make_regression_data(seed, row_count=40)
    x = StandardScaler().fit_transform(x)
    get_rss = partial(compute_rss, x, y)
    all_columns = set(range(6))
    forward = set()
    backward = all_columns
    for size in range(1, 6):
        best = min(combinations(range(6), size), key=get_rss)
        forward = min((forward | {column} for column in all_columns - forward), key=get_rss)
        backward = min((backward - {column} for column in backward), key=get_rss)
        models = BestSubset(size), Stepwise(size), Stepwise(6 - size, direction="backward")
        for model, expected in zip(models, (best, forward, backward), strict=True):
            assert set(np.flatnonzero(model.fit(x, y).coef_)) == set(expected)
            assert ((y - model.predict(x)) ** 2).sum() == approx(get_rss(expected))


def test_pcr_matches_sklearn():
    x, y = make_regression_data(2)
    expected = make_pipeline(StandardScaler(), PCA(3), LinearRegression()).fit(x, y).predict(x)
    assert PCR(3).fit(x, y).predict(x) == approx(expected)


def test_post_lasso_matches_sklearn():
    x, y = make_regression_data(2)
    support = make_reference_pipeline(Lasso(0.2)).fit(x, y)[-1].coef_ != 0
    reference = make_reference_pipeline(LinearRegression()).fit(x[:, support], y)
    assert 0 < support.sum() < 6
    assert PostLasso(0.2).fit(x, y).predict(x) == approx(reference.predict(x[:, support]))
