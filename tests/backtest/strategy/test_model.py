import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import (
    Costs,
    Flat,
    Kelly,
    ModelStrategy,
    RunSettings,
    Threshold,
    TopN,
    check,
    run,
)
from oddsmith.data_loaders import from_frames
from oddsmith.indicators import compute, price, volatility
from oddsmith.models import Outcome, PriceChange, WalkForward
from tests.helpers import (
    NO_COSTS,
    build_market_data,
    make_day,
    make_market,
    make_scripted_rule,
    to_frames,
)

THREE_DAY_CHANGE = PriceChange("3d")


class IdentityRegressor:
    """A model that predicts its only feature, so that a test can specify the forecasts."""

    def fit(self, x, y):
        self.fitted_ = True
        return self

    def predict(self, x):
        return np.asarray(x)[:, 0]

    def __sklearn_is_fitted__(self):
        return True

    def __sklearn_tags__(self):
        return Ridge().__sklearn_tags__()


def run_forecasts(closes, *, target=THREE_DAY_CHANGE, costs=NO_COSTS, sizing="flat", **forecasts):
    """Trade each market's `forecasts` from day 10 on, at the constant prices `closes`."""
    delayed = {market_id: [None] * 10 + values for market_id, values in forecasts.items()}
    # The training data sets the range to which the feature is clipped.
    feature = make_scripted_rule(training=[-1, 1], **delayed).fill_null(0)
    strategy = ModelStrategy(
        features=[feature],
        target=target,
        model=make_pipeline(IdentityRegressor()),
        sizing=sizing,
        walk_forward=WalkForward(min_train="10d", min_rows=2),
    )
    markets = [
        make_market(market_id, [close] * 25, payout=1)
        for market_id, close in zip(forecasts, closes, strict=True)
    ]
    data = build_market_data(make_market("training", [0.3] * 6, payout=0), *markets)
    return run(strategy, data, costs=costs)


def get_orders(result):
    """Return the day, counted from the first forecast, and the shares of each order."""
    rows = result.orders.select("decided_at", "shares").rows()
    return [((time - make_day(11)).days, shares) for time, shares in rows]


@pytest.mark.parametrize(
    ("forecasts", "expected_orders"),
    [
        ([0.1], [(0, 250), (3, -250)]),
        ([0.1, 0, 0, 0.2], [(0, 250), (6, -250)]),
        ([0.1, -0.1], [(0, 250), (1, -416.66), (4, 166.66)]),
    ],
)
def test_bet_exits_after_horizon_unless_renewed(forecasts, expected_orders):
    assert get_orders(run_forecasts([0.4], a=forecasts)) == expected_orders


def test_outcome_bet_is_held_to_settlement():
    result = run_forecasts([0.4], target=Outcome(), a=[0.1, -0.3, 0.2])
    assert get_orders(result) == [(0, 250)]
    assert result.pnl == 150


def test_renewed_bet_grows_but_does_not_shrink():
    result = run_forecasts([0.4], sizing=Kelly(0.06), a=[0.01, 0.03, 0.02])
    assert get_orders(result) == [(0, 250), (1, 500), (5, -750)]


def test_entry_requires_edge_above_round_trip_cost_and_price_in_band():
    result = run_forecasts(
        [0.4, 0.4, 0.02, 0.98], costs=Costs(), a=[0.009], b=[0.011], c=[0.3], d=[-0.3]
    )
    assert set(result.fills["market_id"]) == {"b"}
    assert list(result.summary["funnel"].values()) == [64, 32, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("sizing", "expected_dollars"),
    [
        (Flat(2), [200, 200, 200]),
        (Threshold(0.015), [100, 100]),
        (TopN(1), [50, 50]),
        (TopN(2), [100, 100]),
        (Kelly(0.25), [25_000 * 0.01 / 0.6, 25_000 * 0.02 / 0.6, 1_000]),
        (pl.col("edge") / pl.col("edge").sum() * price(), [8, 16, 16]),
    ],
)
def test_sizing_sets_purchase_amounts(sizing, expected_dollars):
    fills = run_forecasts([0.4] * 3, sizing=sizing, a=[0.01], b=[0.02], c=[-0.02]).fills
    purchases = fills.filter(pl.col("shares") > 0)
    dollars = purchases["shares"] * purchases["price"]
    assert dollars.to_list() == approx(expected_dollars, abs=0.01)


def test_run_without_trades_names_setting_to_change():
    assert "min_price" in str(run_forecasts([0.01], a=[0.3]))
    assert "costs.half_spread" in str(run_forecasts([0.4], costs=Costs(), a=[0.001]))
    notes = run_forecasts([0.4], sizing=Threshold(0.5), a=[0.1]).summary["notes"]
    assert "sizing (threshold)" in " ".join(notes)


@pytest.mark.parametrize("reads_edge", [False, True])
@pytest.mark.parametrize("size", [volatility("7d"), volatility("7d").shift(1), pl.col("close")])
def test_sizing_evaluates_indicators_like_compute(effect_data, size, reads_edge):
    sizing = size * pl.col("edge").sign() if reads_edge else size
    strategy = strategies.get("ridge").with_params(sizing=sizing, target="outcome")
    positions = strategy.decide(effect_data, Costs(), RunSettings()).to_frame()
    table = positions.with_columns(expected=compute([size], effect_data).to_series(2))
    entries = table.filter("asked").unique("market_id", keep="first")
    assert entries.height > 100
    assert entries["stakes"].abs().to_list() == approx(entries["expected"].to_list())


def test_sizing_raises_on_shift_across_signals():
    with pytest.raises(OddsmithError, match="different markets"):
        run_forecasts([0.4] * 2, sizing=pl.col("edge").shift(), a=[0.01], b=[0.02])


def test_check_excludes_volume_feature_on_data_without_volume(null_data):
    bars, markets = to_frames(null_data)
    price_only_data = from_frames(bars.select("market_id", "stamp", "close"), markets)
    assert "No look-ahead" in check(strategies.get("ridge"), price_only_data)


@pytest.mark.parametrize("name", ["elastic_net", "logistic_outcome"])
def test_default_kelly_rarely_reaches_cap_and_keeps_half_of_cash(effect_data, name):
    strategy = strategies.get(name)
    positions = strategy.decide(effect_data, Costs(), RunSettings()).to_frame()
    peak_stakes = positions.group_by("market_id").agg(pl.col("stakes").abs().max())["stakes"]
    assert (peak_stakes.filter(peak_stakes > 0) >= strategy.sizing.max_stakes).mean() < 0.1
    assert run(strategy, effect_data).equity["cash"].min() > 50_000
