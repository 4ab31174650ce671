import numpy as np
from pytest import approx

from oddsmith.stats.performance import (
    compute_daily_returns,
    compute_drawdown,
    resample_equity_daily,
    sharpe_ratio,
    sortino_ratio,
)


def test_drawdown_is_measured_from_initial_cash():
    assert compute_drawdown([100, 90, 75]).min() == approx(-0.25)


def test_sharpe_ratio_is_undefined_for_constant_returns():
    assert sharpe_ratio([0, 0, 0]) is None


def test_sharpe_ratio_is_independent_of_sampling_frequency():
    rng = np.random.default_rng(0)
    hourly_pnls = rng.normal(0.1, 1, 24 * 60) * np.repeat(rng.random(60) < 0.5, 24)
    hourly_pnls[-1] = 1
    equity = 1000 + np.append(0, hourly_pnls.cumsum())
    times = np.datetime64("2024-01-01T00", "h") + np.arange(len(equity))
    is_active = np.append(True, hourly_pnls != 0)
    daily_returns = np.diff(equity[::24]) / equity[:-1:24]
    expected = daily_returns.mean() / daily_returns.std(ddof=1) * 365**0.5
    for rows in (slice(None), slice(None, None, 24), is_active):
        daily_equity = resample_equity_daily(times[rows], equity[rows])
        assert sharpe_ratio(compute_daily_returns(daily_equity)) == approx(expected)


def test_sortino_ratio_uses_downside_deviation():
    expected = 0.005 / (0.0005 / 4) ** 0.5 * 365**0.5
    assert sortino_ratio([0.03, -0.01, 0.02, -0.02]) == approx(expected)
