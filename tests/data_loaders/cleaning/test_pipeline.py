import numpy as np
import polars as pl
import pytest

from oddsmith import OddsmithError
from oddsmith.data_loaders import Simulation, load
from tests.helpers import build_market_data, make_day, make_market, write_quant_bench


@pytest.mark.parametrize(
    ("close", "end", "expected_day"),
    [(0.97, 20, 3), (0.02, None, 3), (0.6, None, 10), (0.6, 20, 28), (0.6, 1, 10)],
)
def test_missing_resolution_time_is_inferred(close, end, expected_day):
    bars, metadata = make_market("a", [0.4, close], payout=1, scheduled_end=end and make_day(end))
    data = build_market_data((bars, metadata | {"resolved_at": None}))
    assert data.resolutions["settles_at"].to_list() == [make_day(expected_day)]


def test_market_resolving_after_end_stays_open():
    data = build_market_data(make_market("a", [0.4, 0.7, 0.9], payout=1), end="2024-01-03")
    assert data.bars["close"].to_list() == [0.4, 0.7]
    assert data.resolutions.select("payout", "settles_at").rows() == [(None, None)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    Simulation(n_markets=200).write(path := tmp_path_factory.mktemp("simulated"))
    return path


def test_volume_filter_uses_fifth_percentile_of_all_markets(directory):
    unfiltered = load(directory, point_in_time=False)
    lifetime_volumes = unfiltered.bars.group_by("market").agg(pl.col("volume_usd").sum())[
        "volume_usd"
    ]
    threshold = np.percentile(lifetime_volumes, 5)
    sports = load(directory, categories=["SPORTS"])
    for bars in sports.bars.partition_by("market"):
        assert bars["in_universe"].to_list() == list(np.cumsum(bars["volume_usd"]) >= threshold)
    assert 0 < sports.bars["in_universe"].mean() < 1
    assert unfiltered.bars["in_universe"].all()
    assert sports.selection == "by_volume"
    assert sports.gated is True
    assert unfiltered.gated is False
    assert sports.simulated


def test_market_scheduled_to_end_after_snapshot_is_excluded(tmp_path):
    markets, bars = Simulation(n_markets=20).tables()
    end_date = pl.when(pl.col("id") == "sim-0000003").then(make_day(5000)).otherwise("end_date")
    directory = write_quant_bench(tmp_path, markets.with_columns(end_date=end_date), bars)
    assert "sim-0000003" not in load(directory).markets["market_id"]
    assert ("markets", "scheduled to end after the snapshot", 1) in load(
        directory
    ).exclusions.rows()
    assert "sim-0000003" in load(directory, point_in_time=False).markets["market_id"]


def test_load_filters_by_question_and_dates(directory):
    data = load(directory, question="LADDER market", start="2023-09-01", end="2024-09-01")
    assert data.markets["question"].str.contains("ladder").all()
    assert data.bars["time"].is_between(make_day(-121), make_day(244)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"question": "(.*"}, "universe is empty.*question does not match: 200"),
        ({"start": "2030-01-01"}, "universe is empty"),
        ({"categories": "knitting"}, "choose from crypto"),
        ({"start": 2024}, "not a date"),
        ({"start": "2025-01-01", "end": "2024-01-01"}, "start must be before end"),
        ({"freq": "hourly"}, "bars_daily"),
        ({"freq": "7h"}, "does not divide a day"),
        ({"category": "sports"}, "did you mean 'categories'"),
    ],
)
def test_load_rejects_invalid_options(directory, options, message):
    with pytest.raises(OddsmithError, match=message):
        load(directory, **options)
