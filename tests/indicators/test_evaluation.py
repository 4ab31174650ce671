from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.data_loaders import Simulation, load
from oddsmith.indicators import (
    compute,
    indicator,
    momentum,
    order_flow,
    periods,
    price,
    rank,
    rsi,
    staleness,
    time_to_end,
    volatility,
)
from tests.helpers import build_market_data, make_day, make_market
from tests.indicators.helpers import compute_list

SPARSE_CLOSES = [0.2, 0.3, *[None] * 7, 0.7]


def test_window_counts_time_instead_of_bars():
    data = build_market_data(make_market("a", SPARSE_CLOSES))
    assert compute_list(momentum("3d"), data) == [None, None, approx(0.7 - 0.3)]


def test_idle_rows_have_last_close_and_zero_volume():
    data = build_market_data(make_market("a", SPARSE_CLOSES, volume=10))
    assert compute_list(pl.col("volume").rolling_sum(3, min_samples=1), data) == [10, 20, 10]
    assert compute_list(pl.col("low").shift(), data) == [None, 0.2, 0.3]
    assert compute_list(pl.col("time").shift(), data) == [None, make_day(1), make_day(9)]
    assert compute_list(staleness(), data) == [None, 1, 8]


def test_window_stays_within_its_market():
    data = build_market_data(make_market("a", [0.1, 0.2]), make_market("b", [0.8, 0.6]))
    assert compute_list(momentum("1d"), data) == [None, approx(0.1), None, approx(-0.2)]


def test_indicators_combine_with_each_other_and_with_polars():
    data = build_market_data(make_market("a", [0.2, 0.3, 0.25]))
    combined = 1 - momentum("1d") / price() > 0.9
    assert combined.name == "(1 - (momentum(1d) / price)) > 0.9"
    assert compute_list(combined, data) == [None, False, True]
    assert compute_list(pl.when(pl.col("close") * momentum("1d") > 0).then(1), data) == [
        None,
        1,
        None,
    ]
    table = compute([momentum().alias("m"), price().abs().alias("p")], data)
    assert table.columns[2:] == ["m", "p"]


def test_compute_alternates_per_market_and_cross_sectional_stages():
    data = build_market_data(
        make_market("a", [0.1, 0.2, None, 0.9]), make_market("b", [0.4, 0.6, 0.6, 0.6])
    )
    ranks = rank(momentum("1d"))
    assert compute_list(ranks, data) == [None, 0.25, 0.75, None, 0.75, 0.5, 0.25]
    assert compute_list(ranks.diff(), data) == [None, None, 0.5, None, None, -0.25, -0.25]
    assert compute_list(rank(ranks.diff()), data) == [None, None, 0.75, None, None, 0.5, 0.25]


def test_universe_filters_ranks_but_not_market_history(tmp_path):
    Simulation(n_markets=150, days=100).write(tmp_path)
    filtered_data = load(tmp_path)
    unfiltered_data = load(tmp_path, point_in_time=False)
    table = compute([momentum(), rank(price()).alias("rank"), price()], filtered_data)
    unfiltered_table = compute([momentum()], unfiltered_data)
    assert table.height < unfiltered_table.height
    assert_frame_equal(
        table.select(unfiltered_table.columns),
        unfiltered_table.join(table, ["market_id", "time"], "semi", maintain_order="left"),
    )
    expected = ((pl.col("price").rank() - 0.5) / pl.len()).over("time")
    assert table["rank"].to_list() == approx(table.select(expected).to_series().to_list())


def test_compute_is_independent_of_batch_size(null_data, monkeypatch):
    features = [rsi(), volatility(), rank(momentum()).diff(), time_to_end().diff()]
    expected = compute(features, null_data)
    monkeypatch.setattr("oddsmith.indicators.grid.BATCH_ROWS", 300)
    assert_frame_equal(compute(features, null_data), expected)


def test_time_to_end_uses_scheduled_end_instead_of_resolution():
    data = build_market_data(
        make_market("a", [0.4, 0.9], payout=1, scheduled_end=make_day(0) + timedelta(days=30))
    )
    assert compute_list(time_to_end(), data) == [29, 28]


def test_compute_converts_infinity_to_null():
    data = build_market_data(make_market("a", [0.25, 0.25, 0.75]))
    assert compute_list(1 / momentum("1d"), data) == [None, None, 2]


@indicator
def non_expression(window="1d"):
    return periods(window)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (pl.col("payout"), "look-ahead bias: it reads 'payout'"),
        (pl.col("clsoe"), "did you mean 'close'"),
        (order_flow(), "needs n_buys, n_sells"),
        (momentum("36h"), r"momentum\(36h\): The window must be a multiple .* got '36h'"),
        (momentum(3), "not a duration"),
        (momentum, r"call it: momentum\(\)"),
        (pl.col("close").rank().over("time"), "oddsmith groups the rows"),
        (pl.col("category") * 2, "cannot be computed"),
        (non_expression(), "polars expression; got int"),
    ],
)
def test_compute_raises_on_invalid_expression(expression, message):
    with pytest.raises(OddsmithError, match=message):
        compute([expression], build_market_data(make_market("a", [0.2, 0.3])))


def test_lookback_follows_longest_chain_and_builds_shared_input_once():
    build_calls = []

    @indicator
    def shared_input():
        build_calls.append(None)
        return pl.col("volume").diff(periods("2d"))

    @indicator
    def smoothed(value, window):
        return value.rolling_mean(periods(window))

    shared = shared_input()
    combined = smoothed(shared, "1d") + smoothed(shared, "3d")
    build_calls.clear()
    assert combined.lookback == "5 days"
    assert len(build_calls) == 1
    assert combined.needs == {"volume"}
