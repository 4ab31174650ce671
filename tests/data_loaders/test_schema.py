import polars as pl
import pytest
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.data_loaders import BarColumn, Simulation, cache, from_frames, load
from oddsmith.indicators import compute
from tests.helpers import make_day, write_quant_bench

COLUMNS = ["stamp", "outcome", "close", "bid", "ask", "posts", "lead", "undeclared"]
ROWS = [
    (make_day(0.1), 0, 0.40, 0.30, 0.50, 1, 5.0, 9),
    (make_day(0.2), 0, 0.40, 0.38, 0.42, 2, None, 9),
    (make_day(0.3), 1, 0.60, 0.56, 0.60, 4, -3.0, 9),
    (make_day(2.5), 1, 0.70, 0.69, 0.72, 8, 1.0, 9),
]
BARS = pl.DataFrame(ROWS, COLUMNS, orient="row").with_columns(market_id=pl.lit("a"))
RULES = {"posts": "sum", "lead": BarColumn("last", mirror="negative")}


@pytest.mark.parametrize("input_format", ["frames", "frame", "csv"])
def test_quotes_and_extra_columns_are_merged_and_mirrored(input_format, tmp_path):
    BARS.write_csv(tmp_path / "a.csv")
    if input_format == "frames":
        data = from_frames(BARS, extra_columns=RULES)
    else:
        data = load(BARS if input_format == "frame" else tmp_path / "a.csv", extra_columns=RULES)
    assert data.bars.select("bid", "ask", "posts", "lead").rows() == [
        approx((0.39, 0.43, 7, 4)),
        approx((0.28, 0.31, 8, -1)),
    ]
    assert "undeclared" not in data.bars
    assert load(data.to_frame(), extra_columns=RULES).bars["lead"].to_list() == [4, -1]


def test_idle_bucket_zeroes_sums_and_forward_fills_other_columns():
    data = from_frames(BARS, extra_columns=RULES)
    assert compute([pl.col("posts").shift(), pl.col("lead").shift()], data).row(1)[2:] == (0, 4)


def test_extra_columns_load_from_quant_bench_and_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_SOURCE_BYTES", 0)
    markets, bars = Simulation(n_markets=5).tables()
    directory = write_quant_bench(tmp_path, markets, bars.with_columns(posts="n_trades"))
    for _ in range(2):
        data = load(directory, **{"extra_columns.posts": "sum"})
        assert (data.bars["posts"] == data.bars["n_trades"]).all()
        assert data.extra_columns == {"posts": BarColumn("sum")}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["payout"], "only after resolution"),
        (["close"], "reserved column name"),
        (["absent"], "no column 'absent'"),
        ({"posts": "total"}, "merge cannot be 'total'"),
        ({"lead": BarColumn("max", mirror="negative")}, "swaps maximum and minimum"),
        ({"posts": BarColumn(opposite="lead"), "lead": "last"}, "must be symmetric"),
        ({"posts": BarColumn(opposite="x")}, "opposite of posts"),
    ],
)
def test_extra_columns_reject_invalid_declaration(columns, message):
    with pytest.raises(OddsmithError, match=message):
        from_frames(BARS, extra_columns=columns)
