"""Each way of saving a table loads the same data, or raises an error that names the cause."""

import bz2
import gzip
import lzma
from datetime import timedelta, timezone

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.data_loaders import load
from tests.helpers import make_day

ROWS = [
    ("Grün?", make_day(11.98), 0.405, 1234.5),
    ("Grün?", make_day(12.25), 0.5, 20.0),
    ("Grün?", make_day(13.75), 0.0315, 7.25),
    ("b, c", make_day(13.5), 0.9, 3.0),
]
ROWS = [(name, time.replace(second=0, microsecond=0), *rest) for name, time, *rest in ROWS]
FRAME = pl.DataFrame(ROWS, ["market_id", "timestamp", "price", "volume"], orient="row")


def format_csv(
    delimiter=",",
    decimal=".",
    format_time=lambda time: f"{time:%Y-%m-%d %H:%M}",
    header=FRAME.columns,
    rows=ROWS,
):
    def format_row(market_id, time, *numbers):
        number_cells = (str(number).replace(".", decimal) for number in numbers)
        return [f'"{market_id}"', format_time(time), *number_cells]

    lines = [header, *(format_row(*row) for row in rows)]
    return "".join(delimiter.join(cells) + "\n" for cells in lines)


def assert_matches_frame(data):
    expected = load(FRAME, freq="hourly")
    assert expected.bars.height == 4
    assert_frame_equal(data.bars, expected.bars)
    assert_frame_equal(data.markets, expected.markets)


CSV_VARIANTS = {
    "clean": format_csv(),
    "German Excel": format_csv(";", ",", lambda time: f"{time:%d.%m.%Y %H:%M}").encode("cp1252"),
    "German thousands": format_csv(";", ",").replace("1234,5", "1.234,5"),
    "tabs": format_csv("\t"),
    "UTF-16": format_csv("\t").encode("utf-16"),
    "BOM": format_csv().encode("utf-8-sig"),
    "CRLF": format_csv().replace("\n", "\r\n"),
    "title": "Prices of our markets\n\n" + format_csv(),
    "padded title and footer": "Prices;;;\n;;;\n"
    + format_csv(";", ",")
    + "Source: Polymarket;;;\n",
    "empty rows": format_csv().replace("\n", "\n\n,,,\n"),
    "headers": format_csv(header=[" Market ID", "TIMESTAMP ", "Price", " Volume "]),
    "US dates": format_csv(format_time=lambda time: f"{time:%m/%d/%Y %I:%M %p}"),
    "British dates": format_csv(format_time=lambda time: f"{time:%d/%m/%y %H:%M}"),
    "month names": format_csv(format_time=lambda time: f"{time:%d %b %Y %H:%M}"),
    "ISO with Z": format_csv(format_time=lambda time: f"{time:%Y-%m-%dT%H:%M:%S.000Z}"),
    "offsets": format_csv(
        format_time=lambda time: time.astimezone(
            timezone(timedelta(hours=time.day - 20))
        ).isoformat()
    ),
    "epoch seconds": format_csv(format_time=lambda time: f"{time.timestamp():.0f}"),
    "epoch milliseconds": format_csv(format_time=lambda time: f"{time.timestamp():.0f}000"),
    "separate date and time": format_csv(
        format_time=lambda time: f"{time:%Y-%m-%d,%H:%M}",
        header=["market", "date", "time", "price", "volume"],
    ),
    "extra spaces": format_csv().replace("b, c", "b,\u00a0 c ").replace("ü", "u\u0308", 1),
    "newest first": format_csv(rows=ROWS[::-1]),
    "percent signs": format_csv(rows=[(*row[:2], f"{100 * row[2]:g}%", row[3]) for row in ROWS]),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_load_reads_csv_variant(tmp_path, variant):
    content = CSV_VARIANTS[variant]
    (path := tmp_path / "p.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    assert_matches_frame(load(path, freq="hourly"))


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", gzip), ("GZ", gzip), ("bz2", bz2), ("xz", lzma)]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_load_decompresses_csv(tmp_path, suffix, codec, encoding):
    path = tmp_path / f"prices [1].csv.{suffix}"
    path.write_bytes(codec.compress(format_csv().encode(encoding)))
    assert_matches_frame(load(path, freq="hourly"))


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "json", "jsonl"])
def test_load_reads_other_file_formats(tmp_path, suffix):
    naive = FRAME.with_columns(pl.col("timestamp").dt.replace_time_zone(None))
    writer = {"xlsx": "excel", "jsonl": "ndjson"}.get(suffix, suffix)
    getattr(naive, f"write_{writer}")(path := tmp_path / f"p.{suffix}")
    assert_matches_frame(load(path, freq="hourly"))


def test_load_reads_pandas_and_datasets_with_column_mapping(tmp_path):
    from datasets import Dataset

    dataset = Dataset.from_polars(FRAME.rename({"price": "px"}))
    dataset.save_to_disk(tmp_path)
    for source in (dataset.shuffle(0), dataset.to_pandas().set_index("timestamp"), tmp_path):
        assert_matches_frame(load(source, freq="hourly", columns={"close": "px"}))


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (
            format_csv(format_time=lambda time: f"{time + timedelta(hours=1):%Y-%m-%d %H:%M}"),
            None,
            {"timezone": "Europe/Berlin"},
        ),
        (
            format_csv(rows=[(*row[:2], round(100 * row[2], 2), row[3]) for row in ROWS]),
            "line 2.*40.5.*\n.*data.cents",
            {"cents": True},
        ),
        (
            format_csv(header=["market", "time", "px", "volume"]),
            "data.columns.close",
            {"columns.close": "px"},
        ),
    ],
)
def test_load_applies_parsing_option(tmp_path, content, message, option):
    (path := tmp_path / "p.csv").write_text(content, encoding="utf-8")
    assert_matches_frame(load(path, freq="hourly", **option))
    if message:
        with pytest.raises(OddsmithError, match=message):
            load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date,price\n01/02/2024,0.4\n02/02/2024,0.5\n", "day or the month.*\n.*data.day_first"),
        ("date;price;volume\n2024-01-01;1;1.234\n", "line 2.*'1.234'.*\n.*data.decimal"),
        (
            "token_id,date,price\n5.6E+76,2024-01-01,0.4\n",
            "5.6E.76.*spreadsheet.*\n.*columns.market_id",
        ),
        ("timestamp,price\n1.70441E+09,0.4\n", "spreadsheet rounded"),
        ("date,price\n2024-01-01,0.4\n2024-01-02,about half\n", "line 3: 'about half'"),
        ("date,price\n2024-01-01,0.4\nsoon,0.5\n", "'soon' is not a date"),
        ("date,price\n13/01/2024,0.4\n01/14/2024,0.5\n", "not a date"),
        (
            "date,price\n2024-01-01,0.4\n2024-01-02,0.4\n9999-12-31,0.5\n",
            "limit of 30 years.*9999-12-31",
        ),
        (
            "date,price\n2024-01-01,0.4\n2024-01-02,0.4\n1970-01-01,0.5\n",
            "limit of 30 years.*1970-01-01",
        ),
        (
            "date,price,outcome\n2024-01-01,0.4,A\n2024-01-01,0.4,B\n2024-01-01,0.2,C\n",
            "more than two",
        ),
        ("date,price,winner\n2024-01-01,0.4,Maybe\n", "'Maybe' is not an outcome"),
        ("date,price\n", "no rows under a header"),
        ("", "is empty"),
    ],
)
def test_load_error_names_cause(tmp_path, content, message):
    (path := tmp_path / "p.csv").write_text(content)
    with pytest.raises(OddsmithError, match=message):
        load(path)


def test_day_first_resolves_ambiguous_date():
    frame = pl.DataFrame({"date": ["01/02/2024"], "price": 0.4})
    assert [load(frame, day_first=first).bars["time"][0] for first in (True, False)] == [
        make_day(32),
        make_day(2),
    ]


def test_load_raises_on_daily_bars_at_hourly_freq():
    frame = pl.DataFrame(
        {"date": map(make_day, range(20)), "high": [0.6] * 20, "close": [0.4] * 20}
    )
    with pytest.raises(OddsmithError, match="1 day apart"):
        load(frame, freq="hourly")


def test_load_accepts_scheduled_end_in_year_9999():
    frame = pl.DataFrame(
        {"date": [make_day(0)], "price": 0.4, "end_date": "9999-12-31", "winner": "Yes"}
    )
    assert load(frame).end.year == 2100


TRADES = pl.DataFrame(
    [
        (make_day(0.1), "Buy", "Yes", 40.0, 100.0, 0.4),
        (make_day(0.1), "Buy", "Yes", 40.0, 100.0, 0.4),
        (make_day(0.3), "Sell", "Yes", 25.0, 50.0, 0.5),
        (make_day(0.9), "Buy", "no", 7.0, 10.0, 0.7),
        (make_day(1.5), "Sell", "No", 0.5, 10_000.0, 0.0),
    ],
    ["Timestamp", "Type", "Outcome", "Amount", "Shares", "Price"],
    orient="row",
)


def test_load_aggregates_trades_and_counts_identical_ones():
    bars = load(TRADES).bars[
        "open", "high", "low", "close", "volume", "n_trades", "n_buys", "n_sells"
    ]
    assert bars.rows() == [
        approx((0.35, 0.5, 0.3, 0.4, 260, 4, 2, 2)),
        approx((*[0.99995] * 4, 10_000, 1, 1, 0)),
    ]


def test_load_resamples_bars_to_lower_frequency():
    five_minute_bars = load(TRADES.filter(Outcome="Yes"), freq="5m").to_frame()
    assert_frame_equal(load(five_minute_bars).bars, load(TRADES.filter(Outcome="Yes")).bars)


@pytest.mark.parametrize(
    ("column", "options", "payout"),
    [
        (None, {}, None),
        (pl.lit("No"), {}, 0),
        (pl.lit(True), {}, 1),
        (pl.col("Outcome") != "Yes", {}, 0),
        (pl.lit("50/50"), {}, 0.5),
        (None, {"winner": "yes"}, 1),
        (None, {"winners": pl.DataFrame({"Winner": ["NO"]})}, 0),
        (
            None,
            {
                "winners": pl.DataFrame(
                    {"market": "market", "outcome": ["Yes", "No"], "won": [0, 1]}
                )
            },
            0,
        ),
    ],
)
def test_load_parses_winners(column, options, payout):
    frame = TRADES if column is None else TRADES.with_columns(winner=column)
    assert load(frame, trust_winners=True, **options).resolutions["payout"].to_list() == [payout]


def test_load_reads_real_trade_export(shared):
    data = load(shared / "user-files/trades.csv", winner="Democrat", freq="hourly")
    assert data.bars["n_trades"].sum() == 1_831
    assert data.resolutions["payout"][0] == 1
    assert data.bars["close"][-1] > 0.999
