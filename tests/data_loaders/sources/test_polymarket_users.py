from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError
from oddsmith.data_loaders import Simulation, load

SIMULATION = Simulation(n_markets=15, days=14)


def write_polymarket_users(directory):
    """Write SIMULATION to `directory`, in the Polymarket Users layout."""
    directory.mkdir(exist_ok=True)
    for size, freq in {"1d": "daily", "1h": "hourly", "5m": "5m"}.items():
        markets, bars = SIMULATION.tables(freq)
        bars = bars.select(
            "open", "high", "low", "close",
            prediction_id="token_id",
            timestamp=pl.col("period_start").dt.cast_time_unit("ns"),
            volume=pl.col("volume_usd") / pl.col("vwap").clip(1e-4),
            trade_count="n_trades",
        )  # fmt: skip
        day = pl.col("timestamp").dt.strftime(f"ohlcv_{size}/year=%Y/month=%m/day=%d/data.parquet")
        for (name,), partition in bars.group_by(
            pl.lit("ohlcv_1d.parquet") if size == "1d" else day
        ):
            partition.write_parquet(directory / name, mkdir=True)
        if size == "1h":
            hourly_markets = markets.with_columns(
                market_id=pl.col("id").str.tail(7).cast(pl.Int64) + 100
            )
    time_columns = {
        "market_start_time": "created_at",
        "close_time": "resolved_at",
        "expiration_time": "end_date",
    }
    hourly_markets.select(
        "market_id", "event_id", "question", "category", **time_columns
    ).write_parquet(directory / "markets.parquet")
    list_columns = {
        "prediction_id": "clob_token_ids",
        "outcome": "outcomes",
        "winner": "outcome_prices",
    }
    tokens = hourly_markets.select(
        "market_id",
        outcome_idx=[0, 1],
        **{
            name: pl.col(source).str.json_decode(pl.List(pl.String))
            for name, source in list_columns.items()
        },
    )
    tokens = tokens.explode("outcome_idx", *list_columns).with_columns(pl.col("winner") == "1")
    tokens.reverse().write_parquet(directory / "predictions.parquet")
    (directory / "trades.parquet").write_text("far too large to download")
    return directory


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_polymarket_users(tmp_path_factory.mktemp("users"))


def test_users_layout_matches_quant_bench_layout_without_volume_filter(directory):
    actual = load(directory, freq="hourly")
    expected = load(SIMULATION, freq="hourly")
    columns = "market", "time", "open", "high", "low", "close", "volume", "n_trades", "in_universe"
    assert_frame_equal(actual.bars[columns], expected.bars[columns])
    assert_frame_equal(actual.resolutions, expected.resolutions)
    assert_frame_equal(actual.markets.drop("market_id"), expected.markets.drop("market_id"))
    assert actual.selection == "complete"


@pytest.mark.parametrize("freq", ["daily", "hourly", "5m", "15m"])
def test_filter_pushdown_matches_filtering_after_load(directory, freq):
    unfiltered = load(directory, freq=freq)
    category = unfiltered.markets["category"][0]
    filtered = load(directory, freq=freq, categories=category, start="2023-03-08", end="2023-03-16")
    expected = unfiltered.to_frame().filter(
        pl.col("stamp").is_between(filtered.settings.start, filtered.settings.end, closed="left"),
        category=category,
    )
    assert_frame_equal(
        filtered.to_frame()["market_id", "stamp", "close"], expected["market_id", "stamp", "close"]
    )


def test_load_rejects_too_many_rows(directory, monkeypatch):
    monkeypatch.setattr("oddsmith.data_loaders.conversion.MAX_ROWS", 100)
    with pytest.raises(OddsmithError, match="the limit is 100"):
        load(directory, freq="5m")


def test_market_without_winner_is_open_or_pays_half(tmp_path):
    directory = write_polymarket_users(tmp_path)
    markets, tokens = (
        pl.read_parquet(directory / f"{name}.parquet") for name in ("markets", "predictions")
    )
    is_open, is_split = (pl.col("market_id") == key for key in markets["market_id"][:2])
    future_time = pl.lit(datetime(2030, 1, 1, tzinfo=UTC))
    markets.with_columns(
        close_time=pl.when(is_open).then(future_time).otherwise("close_time"),
        expiration_time=pl.when(is_open | is_split).then(future_time).otherwise("expiration_time"),
    ).write_parquet(directory / "markets.parquet")
    tokens.with_columns(pl.when(~(is_open | is_split)).then("winner")).write_parquet(
        directory / "predictions.parquet"
    )
    data = load(directory)
    assert data.resolutions["payout"][:2].to_list() == [None, 0.5]
    assert data.end.year < 2030
