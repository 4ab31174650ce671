import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError
from oddsmith.data_loaders import Simulation, load
from tests.helpers import write_quant_bench

MARKETS, BARS = Simulation(n_markets=10).tables()
PERIOD_START = pl.col("period_start")


@pytest.mark.parametrize(
    "timestamp_column",
    [
        PERIOD_START.dt.replace_time_zone(None),
        PERIOD_START.dt.date(),
        PERIOD_START.dt.cast_time_unit("ns"),
        PERIOD_START.dt.convert_time_zone("America/New_York"),
        PERIOD_START + pl.duration(hours=17, minutes=6, seconds=59),
        PERIOD_START.dt.strftime("%Y-%m-%d %H:%M:%S"),
        PERIOD_START.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        *(PERIOD_START.dt.epoch(unit) for unit in ("s", "ms", "us", "ns")),
    ],
)
def test_timestamp_formats_give_same_bars(tmp_path, timestamp_column):
    expected = load(write_quant_bench(tmp_path / "a", MARKETS, BARS))
    actual = load(write_quant_bench(tmp_path / "b", MARKETS, BARS.with_columns(timestamp_column)))
    assert_frame_equal(actual.bars, expected.bars)


def test_load_merges_nested_files_with_different_dtypes(tmp_path):
    expected = load(write_quant_bench(tmp_path / "a", MARKETS, BARS))
    directory = write_quant_bench(tmp_path / "[b]", MARKETS, BARS[:7]) / "polymarket"
    (directory / "bars_daily" / "train").mkdir()
    BARS[7:].cast({"n_trades": pl.Float64}).write_parquet(directory / "bars_daily/train/x.parquet")
    (directory / "bars_daily" / "._part.parquet").write_text("left by macOS")
    assert_frame_equal(load(directory).bars, expected.bars)


@pytest.mark.parametrize(
    ("prices", "closed", "payout"),
    [
        ('["1", "0"]', True, 1),
        ('["0.5", "0.5"]', True, 0.5),
        ('["0.5843", "0.4157"]', True, 0.5843),
        ("['0.0005', '0.9995']", True, 0),
        ("[0.9995, 0.0005]", True, 1),
        ('["0", "0"]', True, None),
        ('["0.9995", "0.0005"]', False, None),
        ("oops", True, None),
        (None, True, None),
    ],
)
def test_payout_is_parsed_from_outcome_prices(tmp_path, prices, closed, payout):
    markets = MARKETS.with_columns(outcome_prices=pl.lit(prices, pl.String), closed=closed)
    resolutions = load(write_quant_bench(tmp_path, markets, BARS)).resolutions
    assert set(resolutions["payout"]) == {payout}
    assert resolutions["settles_at"].is_null().all() == (payout is None)


def test_load_rejects_truncated_file(tmp_path):
    file = write_quant_bench(tmp_path, MARKETS, BARS) / "polymarket/bars_daily/part.parquet"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(OddsmithError, match=r"part\.parquet is not a valid Parquet file"):
        load(tmp_path)


def test_load_rejects_missing_column_or_directory(tmp_path):
    with pytest.raises(OddsmithError, match="no Parquet files"):
        load(tmp_path)
    with pytest.raises(OddsmithError, match="There is no directory"):
        load(tmp_path / "absent")
    with pytest.raises(OddsmithError, match="has no column 'close'"):
        load(write_quant_bench(tmp_path, MARKETS, BARS.drop("close")))
