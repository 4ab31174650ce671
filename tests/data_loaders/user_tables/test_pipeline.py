"""Synthetic files with real-world irregularities. Each loads correctly, or raises with a fix."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.indicators import compute, outside, sma

EDGE_CASES = Path(__file__).parent / "edge_cases"


def find_file(prefix):
    return min(EDGE_CASES.glob(f"{prefix}*"))


def get_closes(data):
    table = data.bars.with_columns(data.lookup("market_id")).group_by("market_id").agg("close")
    return {market_id: approx(closes) for market_id, closes in table.rows()}


def get_payouts(data):
    return dict(zip(data.markets["market_id"], data.resolutions["payout"], strict=True))


def get_bar_dates(data):
    return data.bars["time"].dt.strftime("%m-%d").to_list()


def load_after_error(prefix, message, base_options=None, **fix):
    """Assert that loading raises `message` and names each option in `fix`, then load with `fix`."""
    base_options = base_options or {}
    with pytest.raises(OddsmithError, match=message) as error_info:
        load(find_file(prefix), **base_options)
    for option, value in fix.items():
        for name in [f"columns.{role}" for role in value] if option == "columns" else [option]:
            assert f"data.{name}=" in str(error_info.value)
    return load(find_file(prefix), **base_options | fix)


def compute_outside_values(table, column, published, dates):
    data = load(pl.DataFrame({"date": dates, "price": 0.4}))
    return compute([outside(table, column, published=published)], data).to_series(2).to_list()


def test_load_prefixes_file_name_to_colliding_chart_columns():
    data = load(find_file("01"))
    closes = get_closes(data)
    assert len(closes) == 4
    assert data.markets["event_id"].n_unique() == 2
    assert closes["north/Teal"] == [0.9, 0.92]
    assert closes["south/Teal"] == [0.2, 0.15]
    assert get_payouts(load(find_file("01"), winner="north/Teal")) == {
        "north/Plum": 0,
        "north/Teal": 1,
        "south/Plum": None,
        "south/Teal": None,
    }


def test_load_separates_markets_by_contract_id():
    data = load(find_file("02"))
    assert get_closes(data) == {"501": [0.72, 0.26], "502": [0.29, 0.75]}


def test_load_accepts_file_name_in_market_key():
    base_options = {"columns": {"market_id": "ContractName"}}
    data = load_after_error(
        "03", "two prices(.|\n)*file", base_options, columns={"market_id": "file,ContractName"}
    )
    assert get_closes(data) == {
        "East/Teal": [0.83],
        "East/Plum": [0.17],
        "West/Teal": [0.31],
        "West/Plum": [0.69],
    }


def test_load_raises_on_slug_shared_by_two_tickers():
    data = load_after_error("04", "'ticker'", columns={"market_id": "ticker"})
    assert data.bars["close"].to_list() == [0.99, 0.01]
    assert data.markets.height == 2


def test_load_accepts_composite_market_key():
    data = load_after_error("26", "Plum.*Teal", columns={"market_id": ["state", "name"]})
    assert get_payouts(data) == {"East/Teal": 1, "East/Plum": 0, "West/Teal": 0, "West/Plum": 1}


@pytest.mark.parametrize(
    ("prefix", "options", "expected"),
    [
        ("33", {}, {"bridge/prices": [0.1, 0.12], "ferry/prices": [0.6, 0.62]}),
        ("30", {}, {"a": [0.9, 0.98]}),
        ("21", {}, {"21_prices": [0.3, 0.4]}),
        ("22", {}, {"bridge": [0.3], "ferry": [0.6]}),
        ("19", {"cents": True}, {"Above 2.0%": [0.81, 0.845], "Above 2.5%": [0.3325]}),
        ("27", {}, {"0xfe01": [0.35]}),
        ("39", {}, {"39_two_cell_title": [0.4, 0.45]}),
    ],
)
def test_load_parses_closes(prefix, options, expected):
    assert get_closes(load(find_file(prefix), **options)) == expected


@pytest.mark.parametrize(
    ("prefix", "options", "expected"),
    [
        ("10", {}, {"ferry": None}),
        ("16", {}, {"901": 1, "902": 0}),
        ("16_gamma_by", {"winners": find_file("16") / "markets.json"}, {"0xfe01": 1, "0xfe02": 0}),
        ("24_r_na.", {}, {"ferry": 1, "bridge": None}),
        ("25", {"winner": "Teal"}, {"25_one_side_traded": 0}),
        ("28", {}, {"a": 1, "b": 0}),
        ("30", {}, {"a": 1}),
        ("32", {}, {"a": 1, "b": 0}),
    ],
)
def test_load_parses_payouts(prefix, options, expected):
    assert get_payouts(load(find_file(prefix), **options)) == expected


def test_load_parses_market_metadata():
    assert load(find_file("24_r_na_date")).markets["scheduled_end"].is_null().to_list() == [
        True,
        False,
    ]
    assert load(find_file("25"), winner="Teal").markets["first_outcome"].to_list() == ["Plum"]
    assert load(find_file("32")).markets["category"].to_list() == ["sports"] * 2
    assert "≥2.8%" in load(find_file("40")).markets["question"][0]


def test_load_requires_winner_means_for_winner_index():
    assert get_payouts(load_after_error("11", "ambiguous", winner_means="index")) == {
        "ferry": 1,
        "bridge": 0,
    }
    with pytest.raises(OddsmithError, match="In 2 of 2 markets, the winner is not"):
        load(find_file("11"), winner_means="first")


def test_load_requires_outcomes_for_unnamed_tokens():
    token_outcomes = pl.DataFrame({"token_id": ["9912345", "1123456"], "outcome": ["Yes", "No"]})
    data = load_after_error("29", "which of its two tokens is Yes", winners=token_outcomes)
    assert get_closes(data) == {"a": [0.95, 0.95]}
    assert get_payouts(data) == {"a": 1}


def test_load_raises_on_side_column_that_holds_outcomes():
    assert get_closes(
        load_after_error("31", "must be buy or sell", columns={"outcome": "side"})
    ) == {"a": [0.8] * 3}


def test_load_detects_end_timestamps():
    assert load(find_file("09")).bars["close", "volume"].rows() == [(0.9, 30), (0.95, 5)]


@pytest.mark.parametrize(
    ("prefix", "expected"), [("12", ["03-15", "03-16"]), ("20", ["03-08", "03-09"])]
)
def test_load_parses_time_zones_in_timestamps(prefix, expected):
    assert get_bar_dates(load(find_file(prefix))) == expected


def test_load_delays_weekly_close_to_end_of_week():
    assert get_bar_dates(load_after_error("34", "7 days apart", bar_span="7d"))[:2] == [
        "01-08",
        "01-15",
    ]


def test_load_settles_at_end_of_resolution_date():
    data = load(find_file("35"), freq="hourly")
    assert data.bars.height == 4
    assert data.resolutions["settles_at"][0] == datetime(2024, 3, 3, tzinfo=UTC)


@pytest.mark.parametrize("prefix", ["05", "23"])
def test_load_parses_yes_and_no_taker_sides(prefix):
    bars = load(find_file(prefix), cents=True).bars["close", "volume", "n_buys"]
    assert bars.rows() == [(0.5, 30, 1), (0.61, 100, 2), (0.55, 20, 0)]


def test_load_raises_on_amount_column_in_shares():
    data = load_after_error(
        "06", "times the price", columns={"volume": "amount", "volume_usd": "value"}
    )
    assert data.bars["volume", "volume_usd"].rows() == [(1_500, 40)]


def test_load_raises_on_lifetime_volume():
    data = load_after_error("07", "never changes", columns={"volume": None})
    assert data.bars["close", "volume"].rows() == [(0.44, None)]


def test_load_reduces_book_levels_to_best_quotes():
    bars = load_after_error("08", "must be buy or sell", layout="book").bars
    assert bars["bid", "close", "ask", "volume"].rows() == [(0.69, 0.7, 0.71, None)]


@pytest.mark.parametrize(
    ("prefix", "shares", "reason"), [("13", 50, "not a trade"), ("14", 60, "again")]
)
def test_load_excludes_redemptions_and_duplicate_trades(prefix, shares, reason):
    data = load(find_file(prefix))
    assert data.bars["close", "volume"].rows() == [(0.9, shares)]
    assert reason in data.explain()


def test_load_raises_on_volume_missing_from_one_file():
    assert load_after_error("36", "b has no volume", columns={"volume": "none"}).markets.height == 2


def test_outside_parses_publication_times():
    march_dates = ["2025-03-13", "2025-03-14", "2025-03-15"]
    assert compute_outside_values(find_file("17"), "lead", "created_at", march_dates) == [
        1.5,
        2.5,
        -1.0,
    ]
    frame = pl.read_parquet(find_file("18"))
    time_column, column = frame.columns
    for table in (find_file("18"), frame.to_pandas()):
        assert compute_outside_values(table, column, time_column, march_dates)[-1] == 1.5
    leap_year_dates = ["2024-02-29", "2024-03-01", "2024-03-02"]
    assert compute_outside_values(find_file("37"), "x", "released", leap_year_dates) == [0, 1, 2]
    assert compute_outside_values(find_file("38"), "x", "released", leap_year_dates) == [
        0.45,
        0.47,
        0.47,
    ]


def test_rule_stays_flat_on_constant_price():
    rule = (sma("3d") - sma("7d")).sign()
    data = load(find_file("15"))
    assert compute([rule], data).to_series(2).tail(10).to_list() == [0] * 10
    assert run(rule, data).orders["decided_at"].max() <= data.bars["time"][-10]
