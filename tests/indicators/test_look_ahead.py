import polars as pl
import pytest

from oddsmith import strategies
from oddsmith.backtest import CallbackStrategy, check, run
from oddsmith.indicators import LookAheadError, compute, indicator, momentum, rank
from oddsmith.models import PriceChange

close = pl.col("close")


@indicator
def next_close():
    return close.shift(-1)


@indicator
def full_sample_zscore():
    return (close - close.mean()) / close.std()


@indicator(scope="across")
def cross_sectional_rank():
    return close.rank()


@indicator(scope="event")
def event_maximum():
    return close.max()


@pytest.mark.parametrize("leak", [next_close(), full_sample_zscore(), event_maximum()], ids=str)
def test_run_raises_and_names_leaking_indicator(null_data, leak):
    features = [momentum(), cross_sectional_rank(), rank(leak) * 2]
    with pytest.raises(LookAheadError, match=f"^{leak.name} looks ahead. In market sim-"):
        run(strategies.get("ridge").with_params(features=features), null_data)


def test_run_accepts_cross_sectional_and_trailing_features(null_data):
    features = [
        cross_sectional_rank(),
        cross_sectional_rank().diff(),
        close.rolling_std(5),
        close.cum_max(),
    ]
    assert run(
        strategies.get("ridge").with_params(features=features), null_data
    ).forecasts.table.height


@pytest.mark.parametrize(
    "rule",
    [
        pl.when(close.shift(-1) - close > 0.3).then(1).otherwise(0),
        pl.when(close.last() > 0.5).then(1),
        pl.when(pl.len() > 30).then(-1).otherwise(0),
        close.rolling_mean(3, center=True),
        pl.when(close > 0.9).then(1).backward_fill(),
        rank(close).shift(-2),
    ],
)
def test_run_raises_on_leaking_rule(effect_data, rule):
    with pytest.raises(LookAheadError):
        run(rule, effect_data)


def test_compute_allows_look_ahead_without_check(null_data):
    assert compute([next_close()], null_data, check=False).height == null_data.bars.height


def test_check_detects_state_shared_between_runs(null_data):
    leaked_payouts = {}

    class LeakyStrategy(CallbackStrategy):
        def on_bar(self, bar, portfolio):
            if bar.market_id in leaked_payouts:
                portfolio.target(bar.market_id, 2 * leaked_payouts[bar.market_id] - 1)

        def on_resolution(self, resolution, portfolio):
            leaked_payouts[resolution.market_id] = resolution.payout

    with pytest.raises(LookAheadError, match="looks ahead, or is not deterministic"):
        check(LeakyStrategy(), null_data)


@pytest.mark.parametrize("name", strategies.names())
def test_check_accepts_built_in_strategy(null_data, name):
    assert check(strategies.get(name), null_data).startswith("No look-ahead found")


def test_check_detects_premature_known_at(null_data):
    class PrematureTarget(PriceChange):
        def label(self, data):
            return super().label(data).with_columns(known_at=data.universe()["time"])

    with pytest.raises(LookAheadError, match="known_at is too early"):
        check(strategies.get("ridge").with_params(target=PrematureTarget("1d")), null_data)
