import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.stats.forecasts import r2_os, run_clark_west_test


def test_clark_west_matches_regression_of_adjusted_loss_on_constant():
    rng = np.random.default_rng(0)
    actual, forecast, benchmark = rng.normal(size=(3, 300))
    weights = rng.uniform(0.5, 2, 300)
    clusters = rng.integers(0, 25, 300)
    adjusted_loss = (
        (actual - benchmark) ** 2 - (actual - forecast) ** 2 + (benchmark - forecast) ** 2
    )

    ols_fit = sm.OLS(adjusted_loss, np.ones(300)).fit(use_t=True)
    result = run_clark_west_test(actual, forecast, benchmark)
    assert result == approx((ols_fit.tvalues[0], ols_fit.pvalues[0] / 2))

    clustered_fit = sm.WLS(adjusted_loss, np.ones(300), weights).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    result = run_clark_west_test(actual, forecast, benchmark, weight=weights, clusters=clusters)
    assert result == approx((clustered_fit.tvalues[0], clustered_fit.pvalues[0] / 2))


def test_clark_west_is_undefined_if_forecast_equals_benchmark():
    assert run_clark_west_test([1, 2], [0, 0], 0) == (None, None)


def test_r2_os_is_undefined_for_perfect_benchmark():
    assert r2_os([0, 0], [1, 1], 0) is None


def test_r2_os_raises_on_invalid_arrays():
    with pytest.raises(OddsmithError, match="equal length"):
        r2_os([1, 2, 3], [1, 2], 0)
    with pytest.raises(OddsmithError, match="missing"):
        r2_os([1, np.nan], [1, 2], 0)
