from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

from oddsmith import strategies
from oddsmith.backtest import Costs, run
from oddsmith.data_loaders import load
from oddsmith.paper import signals
from oddsmith.stats.sequential import AlwaysValidCorrection
from tests.helpers import build_market_data, make_liquid_market


def test_signals_of_rule_give_outcome_price_and_size():
    data = build_market_data(
        make_liquid_market("up", [0.3] * 8 + [0.8], question="Up?"),
        make_liquid_market("down", [0.3] * 8 + [0.2]),
        make_liquid_market("inactive", [0.3, 0.8]),
        make_liquid_market("resolved", [0.3] * 8 + [0.8], payout=1.0),
    )
    table = signals((pl.col("close") - 0.5).sign(), data).table
    assert table.select("market_id", "outcome", "price", "shares").rows() == [
        ("down", "second", 0.8, 125),
        ("up", "first", 0.8, 125),
    ]


def test_signals_of_model_equal_backtest_bets(effect_data):
    now = effect_data.bars["time"].min() + timedelta(days=400)
    strategy = strategies.get("ridge")
    costs = Costs.none()
    table = signals(strategy, effect_data.until(now), costs=costs).table
    bets = run(strategy, effect_data, costs=costs).bets.filter(decided_at=now)
    matched_bets = bets.join(table, "market_id")
    assert matched_bets.height == bets.height > 3
    assert (table["edge"] > 0).all()
    assert matched_bets["outcome_right"].to_list() == [
        ("Yes", "No")[side] for side in matched_bets["outcome"]
    ]


def test_signals_of_live_source_include_links(polymarket):
    polymarket(load("simulated", n_markets=60, days=90)).set_day(50)
    text = str(signals(strategies.get("momentum"), load("polymarket")))
    assert text.startswith("[SIMULATED]")
    assert "  https://polymarket.com/event/on-" in text


@pytest.mark.parametrize(("drift", "low", "high"), [(0, 0.005, 0.05), (0.2, 0.9, 1)])
def test_always_valid_correction_controls_error_rate_under_daily_tests(drift, low, high):
    days = np.arange(1, 731)
    daily_pnls = np.random.default_rng(0).normal(drift, size=(2_000, 730))
    z_scores = daily_pnls.cumsum(axis=1) / np.sqrt(days)
    grid = np.linspace(1, 6, 101)
    critical_values = [
        grid[np.argmax([AlwaysValidCorrection(day).adjust_p_value(ndtr(-z)) < 0.05 for z in grid])]
        for day in days[9:]
    ]
    assert low <= (z_scores[:, 9:] > critical_values).any(axis=1).mean() <= high
    assert (z_scores > 1.645).any(axis=1).mean() > 0.3  # A fixed-sample test exceeds it.
    if drift == 0:
        bounds = [AlwaysValidCorrection(day).compute_critical_value() for day in days]
        assert (np.abs(z_scores) > bounds).any(axis=1).mean() <= 0.05
