import gc
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import CallbackStrategy, Costs, Fill, Resolution, run
from oddsmith.data_loaders import MarketData, from_frames, load
from oddsmith.engine.engine import Engine
from oddsmith.indicators import rsi
from tests.helpers import NO_COSTS, build_market_data, make_day, make_market, to_frames


def run_actions(closes, costs=NO_COSTS, half_range=None, **actions):
    """Call `actions["day2"](portfolio)` on the bar of day 2, and `every_day` on the other bars."""

    class ScriptedCallbacks(CallbackStrategy):
        def on_bar(self, bar, portfolio):
            day = (bar.time - make_day(1)).days
            if action := actions.get(f"day{day}", actions.get("every_day")):
                action(portfolio)

    bars, markets = to_frames(build_market_data(make_market("a", closes)))
    if half_range:
        bars = bars.with_columns(
            low=pl.col("close") - half_range, high=pl.col("close") + half_range
        )
    return run(ScriptedCallbacks(), from_frames(bars, markets), costs=costs)


def make_target_action(stakes, **options):
    return lambda portfolio: portfolio.target("a", stakes, **options)


def get_fills(result):
    """Return the day, shares and price of each fill."""
    rows = result.fills.select("filled_at", "shares", "price").rows()
    return [((time - make_day(1)).days, shares, round(price, 6)) for time, shares, price in rows]


@pytest.mark.parametrize("initial_cash", [1_500, 100_000])
def test_callbacks_match_equivalent_rule(effect_data, initial_cash):
    class RsiCallbacks(CallbackStrategy):
        def indicators(self):
            return {"rsi": rsi("7d")}

        def on_bar(self, bar, portfolio):
            if bar.rsi > 70 or bar.rsi < 20:
                portfolio.target(bar.market_id, 1 if bar.rsi > 70 else -2)
            elif 45 < bar.rsi < 55:
                portfolio.close(bar.market_id)

    signal = rsi("7d")
    is_neutral = (signal > 45) & (signal < 55)
    rule = pl.when(signal > 70).then(1).when(signal < 20).then(-2).when(is_neutral).then(0)
    expected = run(rule, effect_data, initial_cash=initial_cash)
    actual = run(RsiCallbacks(), effect_data, initial_cash=initial_cash)
    assert expected.fills.height > 1_000
    assert_frame_equal(actual.fills, expected.fills, check_exact=True)
    assert_frame_equal(actual.equity, expected.equity, check_exact=True)


def test_limit_order_fills_at_limit_when_later_bar_trades_through():
    result = run_actions(
        [0.41, 0.45, 0.42, 0.3],
        Costs(fees=0.05),
        half_range=0.02,
        day0=make_target_action(1, limit=0.4),
    )
    assert get_fills(result) == [(3, 250, 0.4)]
    assert result.fills["fee"].sum() == result.fills["spread"].sum() == 0


def test_limit_is_price_of_traded_outcome():
    result = run_actions(
        [0.7, 0.85, 0.75, 0.5],
        day0=make_target_action(-1, limit=0.2),
        day1=lambda portfolio: portfolio.close("a", limit=0.4),
    )
    assert get_fills(result) == [(1, 500, 0.2), (3, -500, 0.4)]


def test_cancelled_order_does_not_fill():
    result = run_actions(
        [0.6, 0.6, 0.1],
        day0=make_target_action(1, limit=0.4),
        day1=lambda portfolio: portfolio.cancel("a"),
    )
    assert get_fills(result) == []
    assert result.orders["status"].to_list() == ["cancelled"]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("exit_options", "closes", "expected_exit"),
    [
        ({"stop_loss": 0.1}, [0.4, 0.4, 0.35, 0.31, 0.2, 0.1], (4, -250, 0.2)),
        ({"take_profit": 0.1}, [0.4, 0.4, 0.49, 0.45, 0.9, 0.9], (3, -250, 0.45)),
        ({"exit_after": "2d"}, [0.4, 0.4, 0.4, 0.4, 0.6, 0.9], (4, -250, 0.6)),
    ],
)
def test_triggered_exit_fills_as_market_order_in_next_bar(
    side, exit_options, closes, expected_exit
):
    closes = [close if side == 1 else 1 - close for close in closes]
    # Repeating the target must not cancel the exit.
    action = make_target_action(side, **exit_options)
    result = run_actions(closes, half_range=0.01, every_day=action)
    assert get_fills(result)[:2] == [(1, 250, 0.4), expected_exit]


def test_callbacks_run_in_order_with_current_portfolio():
    events = []

    class Recorder(CallbackStrategy):
        def on_bar(self, bar, portfolio):
            events.append((bar.close, portfolio.cash, portfolio.equity, dict(portfolio.positions)))
            portfolio.target("a", -0.6)

        def on_fill(self, fill, portfolio):
            events.append((fill, portfolio.entry_price("a"), portfolio.has_order("a")))

        def on_resolution(self, resolution, portfolio):
            events.append((resolution, portfolio.cash))

    data = build_market_data(make_market("a", [0.4, 0.4, 0.25], payout=0))
    run(Recorder(), data, costs=NO_COSTS, initial_cash=100)
    assert events == [
        (0.4, 100, 100, {}),
        (Fill("a", make_day(2), 1, 100, 0.6, 0), 0.6, False),
        (0.4, 40, 100, {"a": -100}),
        (0.25, 40, approx(115), {"a": -100}),
        (Resolution("a", make_day(4), 0, -100), 140),
    ]


def test_callback_arguments_do_not_reference_market_data(null_data):
    arguments = []

    class ArgumentRecorder(CallbackStrategy):
        def on_bar(self, bar, portfolio):
            arguments[:] = [bar, portfolio, self]

    run(ArgumentRecorder(), null_data)
    reachable = list(arguments)
    for item in reachable:
        assert not isinstance(item, MarketData | pl.DataFrame | pl.Series)
        reachable += [child for child in gc.get_referents(item) if not isinstance(child, type)]
    array_lengths = [len(item) for item in reachable if isinstance(item, np.ndarray)]
    assert sorted(array_lengths) == [1, null_data.markets.height]


def test_forecaster_adds_forecast_to_bars(effect_data):
    forecasts = []

    class ForecastRecorder(CallbackStrategy):
        def on_bar(self, bar, portfolio):
            forecasts.append(bar.forecast)

    result = run(ForecastRecorder(forecaster=strategies.get("ridge")), effect_data)
    expected = sorted(result.forecasts.table["forecast"])
    assert sorted(value for value in forecasts if not math.isnan(value)) == expected


def test_callback_error_names_market_and_time():
    with pytest.raises(ZeroDivisionError, match="During on_bar, in market a at 2024-01-03"):
        run_actions([0.4, 0.4], day1=lambda portfolio: 1 / 0)


def test_target_raises_on_market_without_bar():
    with pytest.raises(OddsmithError, match="has already had a bar; got 'b'"):
        run_actions([0.4], day0=lambda portfolio: portfolio.target("b", 1))


@pytest.mark.parametrize("limit", [0.90, 0.41])
def test_marketable_limit_order_pays_spread_and_fee(limit):
    costs = Costs(half_spread=0.01, fees=0.05)
    result = run_actions([0.4] * 3, costs, half_range=0.02, day0=make_target_action(1, limit=limit))
    assert get_fills(result) == [(1, 250, approx(0.41))]
    assert result.fills["fee"].sum() == approx(250 * 0.05 * 0.41 * 0.59)


def test_marketable_limit_order_does_not_fill_above_limit():
    result = run_actions([0.4, 0.6, 0.6], half_range=0.02, day0=make_target_action(1, limit=0.45))
    assert get_fills(result) == []


@pytest.mark.parametrize(
    ("limit", "rounded_limit"), [(0.5001, 0.50), (0.55 - 0.02, 0.53), (0.07 - 0.02, 0.05)]
)
def test_limit_is_rounded_to_tick_and_does_not_fill_on_touch(limit, rounded_limit):
    action = make_target_action(1, limit=limit)
    assert get_fills(run_actions([0.6, rounded_limit], day0=action)) == []
    fills = get_fills(run_actions([0.6, rounded_limit - 0.01], day0=action))
    assert [price for _, _, price in fills] == [rounded_limit]


def test_order_below_minimum_size_is_rejected():
    result = run_actions([0.4, 0.4], day0=make_target_action(0.0016))
    assert get_fills(result) == []
    assert result.orders["status"].to_list() == ["too small"]


def test_resting_order_raises_without_highs_and_lows():
    closes = list(0.5 + 0.1 * np.sin(np.arange(80)))
    with pytest.raises(OddsmithError, match="highs and lows"):
        run(strategies.get("liquidity_provision"), build_market_data(make_market("a", closes)))


def test_skipping_idle_steps_does_not_change_results(monkeypatch):
    observations = []

    class PortfolioRecorder(CallbackStrategy):
        def on_bar(self, bar, portfolio):
            if bar.time.day % 7 == 0:
                observations.append((portfolio.equity, portfolio.may_buy(bar.market_id)))
            if bar.time.day == 3:
                portfolio.target(
                    bar.market_id,
                    1 if bar.close < 0.5 else -1,
                    exit_after="2d" if bar.close < 0.2 else None,
                )

    def run_recorder():
        observations.clear()
        strategy = PortfolioRecorder(universe={"open": pl.col("close") > 0.1})
        result = run(strategy, load(n_markets=40, days=400))
        return list(observations), result.fills.rows(), result.equity.rows()

    with_skipping = run_recorder()
    never_idle = property(lambda self: False, lambda self, value: None)
    monkeypatch.setattr(Engine, "is_idle", never_idle, raising=False)
    assert with_skipping == run_recorder()
    assert len({equity for equity, _ in observations}) > 3
