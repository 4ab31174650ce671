import numpy as np
from pytest import approx

from oddsmith.models.estimators.moments import Moments
from tests.models.helpers import make_regression_data


def test_merge_matches_covariance_of_all_rows():
    x, y = make_regression_data(3, missing_fraction=0.3)
    x[:90, 2] = np.nan
    x[:, 3] += 1e9 * np.nanstd(x[:, 3])
    weight = np.random.default_rng(0).uniform(0.1, 3, 200)
    blocks = np.split(np.arange(200), [1, 90])
    merged = Moments.merge([Moments.from_rows(x[rows], y[rows], weight[rows]) for rows in blocks])
    means = np.ma.average(np.ma.masked_invalid(x), axis=0, weights=weight).data
    imputed = np.column_stack([np.where(np.isnan(x), means, x), y])
    expected = np.cov(imputed.T, aweights=weight, ddof=0)
    assert merged.compute_covariance(np.ones(6)) == approx(expected, rel=1e-4)
