"""Properties of the engine on generated markets."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import strategies
from oddsmith.backtest import Costs, Positions, RunSettings, run
from oddsmith.backtest.execution import execute_decisions
from oddsmith.engine.timeline import get_timeline
from oddsmith.indicators import momentum
from tests.engine.reference_ledger import simulate_reference
from tests.helpers import build_market_data, load_complete_frames, make_day, make_market, to_frames

DAY_COUNT = 30
MARKET_IDS = "abcde"
# The loader drops a first price of 0.5 as a placeholder, which the reference does not model.
PRICES = st.integers(5, 995).filter(lambda ticks: ticks != 500).map(lambda ticks: ticks / 1000)
BARS = st.tuples(
    st.sampled_from([1, 1, 1, 1, 2, 2, 3, 4, 5]),  # Days to the next bar. Over 3 expires an order.
    PRICES,
    st.sampled_from([300.0, 2_000.0, 1e6]),
    st.sampled_from([None, None, 0, 1, 1, 1, -1, 2.5]),
)


class MarketHistory(NamedTuple):
    """The close, volume and signal of each day (None without a bar), and the settlement."""

    closes: list
    volumes: list
    signals: list
    settlement_day: int
    payout: float | None


@st.composite
def draw_market_history(draw):
    closes, volumes, signals = ([None] * DAY_COUNT for _ in range(3))
    day = 0
    for gap_days, close, volume, signal in draw(st.lists(BARS, min_size=8, max_size=20)):
        if day < DAY_COUNT - 2:
            closes[day] = close
            volumes[day] = volume
            signals[day] = signal
            last_day = day
        day += gap_days
    settlement_day = last_day + draw(st.integers(0, 1))
    payout = draw(st.sampled_from([0.0, 0.5, 1.0, None]))
    return MarketHistory(closes, volumes, signals, settlement_day, payout)


@settings(max_examples=100)
@given(
    histories=st.fixed_dictionaries(dict.fromkeys(MARKET_IDS, draw_market_history())),
    initial_cash=st.sampled_from([150, 400, 1e5]),
    half_spread=st.sampled_from([0, 0.005]),
    fee_rate=st.sampled_from([0, 0.05]),
)
def test_engine_matches_reference_ledger(histories, initial_cash, half_spread, fee_rate):
    data = build_market_data(
        *(
            make_market(
                market_id,
                history.closes,
                volume=history.volumes,
                payout=history.payout,
                resolves=history.settlement_day + 0.5,
            )
            for market_id, history in histories.items()
        )
    )
    stakes = [
        histories[market_id].signals[(time - make_day(1)).days]
        for market_id, time in data.universe("market_id", "time").rows()
    ]
    timeline = get_timeline(data, Costs(half_spread=half_spread, fees=fee_rate))
    run_settings = RunSettings(initial_cash=initial_cash)
    ledger = execute_decisions(Positions(data, stakes), data, timeline, run_settings).ledger

    expected_fills, expected_equity = simulate_reference(
        closes={market_id: history.closes for market_id, history in histories.items()},
        volumes={market_id: history.volumes for market_id, history in histories.items()},
        signals={market_id: history.signals for market_id, history in histories.items()},
        payouts={
            market_id: (history.settlement_day, history.payout)
            for market_id, history in histories.items()
            if history.payout is not None
        },
        cash=initial_cash,
        half_spread=half_spread,
        fee_rate=fee_rate,
    )
    fill_day = (pl.col("filled_at") - make_day(1)).dt.total_days()
    fills = ledger.fills.select(fill_day, "market_id", "outcome", "shares")
    assert sorted(fills.rows()) == sorted(expected_fills)
    for time, equity in ledger.equity[1:].select("time", "equity").rows():
        assert equity == approx(expected_equity[(time - make_day(1)).days], abs=1e-7)
    assert ledger.equity["cash"].min() >= 0
    assert ledger.markets["pnl"].sum() == approx(expected_equity[-1] - initial_cash, abs=1e-7)


@pytest.mark.parametrize("strategy", [strategies.get("buy_favourites"), momentum("2d").sign()])
def test_pnl_is_invariant_to_outcome_order(null_data, strategy):
    bars, markets = to_frames(null_data)
    mirrored_data = load_complete_frames(
        bars.with_columns(outcome=1), markets.with_columns(payout=1 - pl.col("payout"))
    )
    original = run(strategy, null_data, initial_cash=3_000)
    mirrored = run(strategy, mirrored_data, initial_cash=3_000)
    assert mirrored.pnl == approx(original.pnl, abs=1e-6)
    assert (mirrored.fills["outcome"] != original.fills["outcome"]).all()


def test_equity_is_invariant_to_market_ids_and_row_order(effect_data):
    def shuffle(table):
        renamed = table.with_columns(pl.col("market_id").str.reverse())
        return renamed.sample(fraction=1, shuffle=True, seed=0)

    strategy = strategies.get("elastic_net").with_params({"sizing": "top_n", "sizing.n": 3})
    shuffled_data = load_complete_frames(*map(shuffle, to_frames(effect_data)))
    original = run(strategy, effect_data, initial_cash=1_000)
    shuffled = run(strategy, shuffled_data, initial_cash=1_000)
    assert original.fills.height > 100
    assert_frame_equal(original.equity, shuffled.equity)


@pytest.mark.parametrize("name", ["buy_favourites", "elastic_net", "logistic_outcome"])
def test_results_do_not_depend_on_later_data(effect_data, name):
    cutoff = make_day(150)
    bars, markets = to_frames(effect_data)
    noise = pl.Series(np.random.default_rng(0).uniform(0.01, 0.99, bars.height))
    bars = bars.with_columns(
        pl.when(pl.col("time") > cutoff).then(noise).otherwise(column).alias(column)
        for column in ("open", "high", "low", "close", "vwap")
    )
    payout = pl.when(pl.col("resolved_at") > cutoff).then(1 - pl.col("payout")).otherwise("payout")
    perturbed_data = load_complete_frames(bars, markets.with_columns(payout=payout))
    original = run(strategies.get(name), effect_data)
    perturbed = run(strategies.get(name), perturbed_data)

    def truncate_tables(result):
        forecasts = result.forecasts.table.drop("actual") if result.forecasts else result.equity
        orders = result.orders.select("market_id", "shares", time="decided_at")
        tables = forecasts, orders, result.equity
        return [table.filter(pl.col("time") <= cutoff) for table in tables]

    for expected, actual in zip(truncate_tables(original), truncate_tables(perturbed), strict=True):
        assert expected.height > 50
        assert_frame_equal(actual, expected, check_exact=True)
    assert original.pnl != perturbed.pnl
