"""Tables that a naive inference would misinterpret. In the CSV texts, "|" is a line break."""

import json

import polars as pl
import pytest
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.data_loaders import load, read_table
from oddsmith.indicators import outside


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        path = tmp_path / "prices.csv"
        path.write_text(text.replace("|", "\n"), encoding="utf-8")
        return path

    return write_text


GAME_CSV = (
    "date,outcome,outcome_idx,price,winner|2024-01-30,Lakers,0,0.7,0|2024-01-30,Celtics,1,0.3,0"
)
ELECTION_CSV = "date,market,name,price,winner|2024-01-30,A,Teal,0.6,Teal|2024-01-30,A,Plum,0.4,Teal"
ACTIVITY_CSV = "t,type,side,price,size|1706616000,TRADE,BUY,0.3,10|1706716000,REDEEM,,0,10"


@pytest.mark.parametrize(
    ("text", "options", "closes", "payouts"),
    [
        (GAME_CSV, {"winner_means": "index"}, [0.7], [1]),
        (ELECTION_CSV, {"columns": {"market_id": "market,name"}}, [0.4, 0.6], [0, 1]),
        (ACTIVITY_CSV, {}, [0.3], [None]),
        ("date,bid,ask|2024-01-01,0.9,0.92|2024-01-02,0,1|2024-01-03,0.93,0", {}, [0.91], [None]),
        ("date,last_price,yes_bid,yes_ask|2024-01-01,0,40,44", {"cents": True}, [0.42], [None]),
        ("date,price,closed,winner|2024-01-01,0.4,False,False", {}, [0.4], [None]),
        ("Date (UTC),Up,Down|2024-01-01,0.6,0.4", {"winner": "Up"}, [0.6], [1]),
        ("date,price|2024-01-01,0.4|2024-01-02,.", {}, [0.4], [None]),
    ],
)
def test_load_infers_layout(write_csv, text, options, closes, payouts):
    data = load(write_csv(text), **options)
    assert data.bars["close"].to_list() == approx(closes)
    assert data.resolutions["payout"].to_list() == payouts


MIXED_OUTCOMES_CSV = "date,is_yes,price|" + "|".join(
    f"2024-01-1{index},{index % 2},{0.2 + 0.6 * (index % 2)}" for index in range(8)
)
ORDER_BOOK_CSV = "t,side,price,size|" + "|".join(
    f"1706616000,{row},10" for row in ("BUY,.3", "BUY,.2", "SELL,.34", "SELL,.9")
)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MIXED_OUTCOMES_CSV, {}, "mixed both outcomes"),
        (ORDER_BOOK_CSV, {}, "as in an order book"),
        (GAME_CSV.replace("outcome_idx", "other"), {"winner_means": "index"}, "or first"),
        ("date,outcome,price,payout|2024-01-30,No,0.6,1", {}, "ambiguous"),
        (
            "Time (ET),price|2024-01-30 22:00,0.6",
            {"columns": {"stamp": "Time (ET)"}},
            "not to be in UTC",
        ),
        ("date,hour,price|2024-01-30,15,0.6|2024-01-31,15,0.6", {"freq": "hourly"}, "1 day apart"),
        ("date,Probability (%)|2024-01-30,0.4", {}, "like a percentage"),
        (
            "date,question,end,price|2024-01-01,Q,2024-01-05,.4|2024-02-01,Q,2024-02-05,.4",
            {},
            "has both",
        ),
    ],
)
def test_load_raises_on_ambiguous_table(write_csv, text, options, message):
    with pytest.raises(OddsmithError, match=message):
        load(write_csv(text), **options)


@pytest.mark.parametrize(
    "text", ["Volume ($)|2024-01-01,0.4,1200", 'volume|2024-01-01,0.4,"$1,200"']
)
def test_load_treats_volume_with_dollar_sign_as_dollars(write_csv, text):
    assert load(write_csv(f"date,price,{text}")).bars["volume"][0] == approx(3_000)


def test_load_flattens_nested_candlesticks(tmp_path):
    candle = {"end_period_ts": 1704070800, "price": {"open": 40, "close": 45}, "volume": 3}
    path = tmp_path / "candles.json"
    path.write_text(json.dumps({"ticker": "FOG", "candlesticks": [candle]}))
    assert load(path, cents=True).bars["open", "close", "volume"].rows() == [(0.4, 0.45, 3)]


def test_read_table_keeps_ids_as_text(write_csv):
    assert read_table(write_csv("id,x|007,1|7,2"))["id"].to_list() == ["007", "7"]


def test_outside_raises_on_month_as_publication_time():
    with pytest.raises(OddsmithError, match="names a month"):
        outside(pl.DataFrame({"month": ["2024-01"], "x": 1}), "x", published="month")
