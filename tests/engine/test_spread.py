import bidask
import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks.error_rates.null_scenarios import (
    aggregate_daily_bars,
    simulate_trades,
    simulate_walks,
)
from oddsmith.backtest import Costs
from oddsmith.data_loaders import from_frames
from oddsmith.engine.spread import get_half_spreads
from tests.helpers import make_day


@pytest.mark.parametrize("spread", [0, 0.02, 0.04])
@pytest.mark.parametrize("dropped_columns", [(), ("open", "high", "low", "vwap")])
def test_get_half_spreads_recovers_true_spread(spread, dropped_columns):
    rng = np.random.default_rng(0)
    walks = simulate_walks(rng, 300, (200, 300), per_day=8)
    bars = aggregate_daily_bars(simulate_trades(walks, rng, spread)).bars
    estimates = get_half_spreads(from_frames(bars.drop(dropped_columns), selection="complete"))
    assert 2 * np.median(estimates.full_sample) == approx(spread, abs=0.006)


def test_get_half_spreads_matches_bidask_package():
    rng = np.random.default_rng(0)
    mid_prices = 0.5 + np.cumsum(rng.normal(0, 0.0005, 20_000))
    trades = (mid_prices + 0.015 * rng.choice((-1, 1), len(mid_prices))).reshape(-1, 10)
    prices = {
        "open": trades[:, 0],
        "high": trades.max(1),
        "low": trades.min(1),
        "close": trades[:, -1],
    }
    timestamps = [make_day(day) for day in range(len(trades))]
    data = from_frames(pl.DataFrame({"market_id": "a", "stamp": timestamps, **prices}))
    expected = bidask.edge(*(np.exp(values) for values in prices.values()))  # It takes logarithms.
    assert 2 * get_half_spreads(data).full_sample[-1] == approx(expected, abs=0.0003)


def test_charged_spread_depends_only_on_earlier_bars():
    rng = np.random.default_rng(0)
    trades = simulate_trades(simulate_walks(rng, 300, per_day=20), rng, 0.04)
    data = aggregate_daily_bars(trades).to_market_data(selection="complete")
    cutoff = data.bars["time"].median()
    is_before_cutoff = (data.bars["time"] <= cutoff).to_numpy()
    half_spreads = Costs().get_bar_costs(data)["half_spread"]
    truncated_half_spreads = Costs().get_bar_costs(data.until(cutoff))["half_spread"]
    assert truncated_half_spreads.equals(half_spreads.filter(is_before_cutoff))
    assert half_spreads.median() == approx(0.02, abs=0.002)
