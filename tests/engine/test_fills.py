"""Fills and settlements with known results. There are no costs unless a test passes them."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from oddsmith import indicators
from oddsmith.backtest import Costs, run
from oddsmith.data_loaders import from_frames
from tests.helpers import NO_COSTS, build_market_data, make_day, make_market, run_scripted_rule

CASH_FOR_ONE_STAKE = {"initial_cash": 100}


def test_losing_bet_loses_cost_and_closes_position():
    result = run_scripted_rule(build_market_data(make_market("a", [0.4, 0.4], payout=0)), a=[0.4])
    assert result.pnl == -40
    assert result.settlements.rows() == [("a", make_day(3), 0, 100, 0)]
    assert result.markets["open_shares"].to_list() == [0]


def test_split_resolution_pays_half_and_frees_cash():
    data = build_market_data(make_market("a", [0.7, 0.7], payout=0.5))
    result = run_scripted_rule(data, a=[-0.3])
    assert result.fills.select("outcome", "shares").rows() == [(1, 100)]
    assert result.equity.row(-1)[1:] == approx((100_020, 100_020, 0))


def test_equity_stays_nonnegative_after_total_loss_on_second_outcome():
    data = build_market_data(make_market("a", [0.05, 0.05], payout=1))
    result = run_scripted_rule(data, a=[-1], options=CASH_FOR_ONE_STAKE)
    assert result.fills["shares"].to_list() == [105.26]
    assert 0 <= result.summary["final_equity"] < 0.01


def test_unresolved_position_is_marked_to_market():
    data = build_market_data(make_market("a", [0.4, 0.4, 0.7, 0.1], payout=0), end=make_day(3))
    result = run_scripted_rule(data, a=[0.4])
    assert result.pnl == approx(30)
    assert result.settlements.is_empty()
    assert result.markets["open_shares"].to_list() == [100]


def test_order_fills_at_next_close():
    result = run_scripted_rule(build_market_data(make_market("a", [0.4, 0.6])), a=[1])
    fills = result.fills.select("decided_at", "filled_at", "price")
    assert fills.rows() == [(make_day(1), make_day(2), 0.6)]


@pytest.mark.parametrize("costs", [NO_COSTS, Costs(fees=0.07)])
def test_purchase_is_partially_filled_after_price_jump(costs):
    data = build_market_data(make_market("a", [0.0015, 0.1685, 0.001]))
    result = run_scripted_rule(data, a=[1, 1], costs=costs)
    assert 124.99 < 100_000 - result.equity["cash"][-1] <= 125
    assert result.orders["status"].to_list() == ["cut"]


def test_order_fills_before_settlement_in_same_bar():
    data = build_market_data(make_market("a", [0.8, 0.9], payout=1, resolves=1.5))
    result = run_scripted_rule(data, a=[0.8])
    assert result.fills["filled_at"][0] == make_day(2)
    assert result.settlements["time"][0] == make_day(2)
    assert result.pnl == approx(10)


def test_volume_cap_limits_fill_and_reports_unfilled_shares():
    data = build_market_data(make_market("a", [0.4, 0.4, 0.4], volume=[1000, 1000, 0]))
    result = run_scripted_rule(data, a=[0.8], costs=Costs(half_spread=0))
    assert result.fills["shares"].to_list() == [100]
    assert result.orders.select("shares", "filled").rows() == [(200, 100)]
    assert "did not fill completely, leaving 100 shares" in str(result)


@pytest.mark.parametrize(("sold_id", "bought_id"), ["ab", "ba"])
def test_sale_funds_purchase_in_same_bar(sold_id, bought_id):
    data = build_market_data(
        make_market(sold_id, [0.4] * 3), make_market(bought_id, [0.25] * 3, payout=1)
    )
    positions = {sold_id: [1, 0], bought_id: [0, 1]}
    result = run_scripted_rule(data, options=CASH_FOR_ONE_STAKE, **positions)
    expected_fills = [(sold_id, 250), (sold_id, -250), (bought_id, 400)]
    assert result.fills.select("market_id", "shares").rows() == expected_fills
    assert result.pnl == 300


def test_insufficient_cash_is_allocated_pro_rata():
    data = build_market_data(make_market("a", [0.4, 0.4]), make_market("b", [0.2, 0.2]))
    fills = run_scripted_rule(data, a=[0.8], b=[0.8], options=CASH_FOR_ONE_STAKE).fills
    assert (fills["shares"] * fills["price"]).to_list() == approx([50, 50])


def test_payout_does_not_fund_purchase_in_same_bar():
    data = build_market_data(
        make_market("a", [0.4, 0.4], payout=1, resolves=2.5), make_market("b", [0.4] * 4)
    )
    fills = run_scripted_rule(data, a=[1], b=[0, 1], options=CASH_FOR_ONE_STAKE).fills
    assert fills.select("market_id", "filled_at").rows() == [("a", make_day(2)), ("b", make_day(4))]


def test_gap_in_bars_delays_exit_and_keeps_equity_constant():
    data = build_market_data(
        make_market("a", [0.4, 0.4, *[None] * 30, 0.6, 0.7]), make_market("b", [0.3] * 34)
    )
    result = run_scripted_rule(data, a=[1, 0])
    assert result.fills["filled_at"].to_list() == [make_day(2), make_day(34)]
    assert result.orders["status"].to_list() == ["filled", "expired", "filled"]
    assert set(result.equity["equity"][:33]) == {100_000}


@pytest.mark.parametrize(("idle_days", "expected_fill_count"), [(2, 1), (3, 0)])
def test_order_expires_after_three_days(idle_days, expected_fill_count):
    data = build_market_data(make_market("a", [0.4, *[None] * idle_days, 0.4]))
    assert run_scripted_rule(data, a=[1]).fills.height == expected_fill_count


def test_unchanged_target_is_not_rebalanced_and_reversal_sells_first():
    data = build_market_data(make_market("a", [0.4, 0.4, 0.6, 0.8, 0.8]))
    result = run_scripted_rule(data, a=[1, 1, 1, -1])
    assert result.fills.select("outcome", "shares").rows() == [(0, 250), (0, -250), (1, 500)]


def test_stakes_measure_position_cost():
    data = build_market_data(make_market("a", [0.2, 0.2, 0.8, 0.8, 0.1, 0.1]))
    result = run_scripted_rule(data, a=[1, 1, 2, 2, 1])
    assert result.fills["shares"].to_list() == [500, 125, -312.5]


@pytest.mark.parametrize(
    ("limits", "expected_cost"), [({"max_per_market": 60}, 60), ({"max_total": 90}, 45)]
)
def test_position_limits_cap_cost(limits, expected_cost):
    data = build_market_data(make_market("a", [0.4, 0.45]), make_market("b", [0.4, 0.45]))
    fills = run_scripted_rule(data, a=[1], b=[1], options=limits).fills
    assert (fills["shares"] * fills["price"]).to_list() == approx([expected_cost] * 2, abs=0.01)


def test_price_jump_changes_no_decision_before_bar_ends():
    def get_decisions(last_close):
        timestamps = [make_day(0).replace(hour=hour, minute=59) for hour in (8, 9, 10)]
        closes = [0.3, 0.31, last_close]
        bars = pl.DataFrame({"market_id": "a", "stamp": timestamps, "close": closes})
        orders = run(indicators.momentum("1h").sign(), from_frames(bars, freq="hourly")).orders
        return [(time.hour, shares > 0) for time, shares in orders["decided_at", "shares"].rows()]

    assert get_decisions(0.32) == [(10, True)]
    assert get_decisions(0.01) == [(10, True), (11, False)]


@pytest.mark.parametrize(
    "signal",
    [
        indicators.sma_gap("7d"),
        indicators.price() - indicators.sma("7d"),
        indicators.volatility("7d"),
        indicators.bollinger("7d"),
        indicators.momentum("3d"),
        indicators.price() - indicators.channel_high("7d"),
    ],
)
def test_rounding_error_on_constant_price_causes_no_order(signal):
    closes = list(np.random.default_rng(0).uniform(0.1, 0.9, 30).round(3))
    data = build_market_data(
        make_market("a", closes + [0.1] * 60), make_market("b", closes + [0.37] * 60)
    )
    orders = run(signal.sign().fill_null(0), data).orders
    assert orders["decided_at"].max() <= make_day(40)
