import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.data_loaders import Simulation, from_frames, load
from tests.helpers import build_market_data, make_day, make_market, write_quant_bench


def get_exclusion_counts(data):
    return dict(data.exclusions.select("reason", "count").rows())


def test_second_token_is_mirrored_and_merged():
    columns = "outcome open high low close vwap volume_usd n_trades n_buys n_sells".split()
    rows = [
        (0, 0.30, 0.42, 0.28, 0.40, 0.40, 40.0, 5, 4, 1),
        (1, 0.68, 0.75, 0.56, 0.58, 0.50, 150.0, 9, 7, 2),
    ]
    bars = pl.DataFrame(rows, columns, orient="row").with_columns(
        market_id=pl.lit("a"), stamp=make_day(0.4)
    )
    bar = from_frames(bars).bars.drop("market", "in_universe").row(0, named=True)
    assert bar.pop("time") == make_day(1)
    assert bar == approx(
        {
            "open": 0.31,
            "high": 0.44,
            "low": 0.25,
            "close": 0.41,
            "vwap": (0.4 * 100 + 0.5 * 300) / 400,
            "volume": 400,
            "volume_usd": 190,
            "n_trades": 14,
            "n_buys": 6,
            "n_sells": 8,
            "token_gap": -0.02,
        }
    )


def test_bucket_rows_merge_and_exact_duplicates_count_once():
    stamps = [make_day(0.9), make_day(0.1), make_day(0.5), make_day(0.5)]
    bars = pl.DataFrame(
        {"market_id": "a", "stamp": stamps, "close": [0.3, 0.2, 0.6, 0.6], "volume": 10}
    )
    data = from_frames(bars)
    assert data.bars.select("open", "high", "low", "close", "volume").rows() == [
        (0.2, 0.6, 0.2, 0.3, 30)
    ]
    assert get_exclusion_counts(data) == {
        "exact duplicate": 1,
        "merged with another in its bucket": 2,
    }


def test_placeholders_and_rows_after_resolution_are_dropped_and_counted():
    data = build_market_data(
        make_market("a", [0.5, 0.5, 0.3, 0.5, 0.9, 1.0], payout=1, resolves=4.5)
    )
    assert data.bars["close"].to_list() == [0.3, 0.5, 0.9]
    assert get_exclusion_counts(data) == {
        "stamped after resolution": 1,
        "leading placeholder of 0.5": 2,
    }
    assert build_market_data(make_market("a", [0.5, 0.3], volume=5)).bars["close"].to_list() == [
        0.5,
        0.3,
    ]


def test_load_raises_if_all_bars_are_placeholders():
    with pytest.raises(OddsmithError, match="placeholder"):
        build_market_data(make_market("a", [0.5, 0.5]))


def test_exclusion_counts_reconcile_with_raw_row_count(shared):
    data = load(shared / "polymarket-daily", point_in_time=False)
    raw_row_count = pl.scan_parquet(shared / "polymarket-daily/polymarket/bars_daily").select(
        pl.len()
    )
    dropped_count = data.exclusions.filter(unit="bars")["count"].sum()
    assert (
        data.bars.height + data.bars["token_gap"].count() + dropped_count
        == raw_row_count.collect().item()
    )
    assert data.markets.height + data.exclusions.filter(unit="markets")["count"].sum() == 3768


def test_bars_are_independent_of_row_order_and_batch_size(tmp_path, monkeypatch):
    markets, bars = Simulation(n_markets=30).tables("hourly")
    expected = load(write_quant_bench(tmp_path / "a", markets, bars, "bars_hourly"), freq="6h")
    monkeypatch.setattr("oddsmith.data_loaders.indexing.BATCH_ROWS", 500)
    shuffled = (table.sample(fraction=1, shuffle=True, seed=0) for table in (markets, bars))
    actual = load(write_quant_bench(tmp_path / "b", *shuffled, "bars_hourly"), freq="6h")
    assert_frame_equal(actual.bars, expected.bars)
    assert_frame_equal(actual.markets, expected.markets)


@pytest.mark.parametrize(
    ("invalid_market", "message"),
    [
        (
            make_market("a", [0.4, 41.0]),
            "close is outside 0–1, such as 41 in market a at 2024-01-02",
        ),
        (make_market("a", [0.4], volume=-1), "volume is negative"),
        (make_market("a", [0.4], payout=2), "payout is outside 0–1"),
        (make_market("a", ["x"]), "must be numbers"),
    ],
)
def test_load_rejects_invalid_values(invalid_market, message):
    with pytest.raises(OddsmithError, match=message):
        build_market_data(invalid_market)
