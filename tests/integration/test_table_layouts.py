"""One simulation saved in many layouts. Each gives the same P&L, or raises with a hint."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks.error_rates.null_scenarios import simulate_walks
from oddsmith import OddsmithError
from oddsmith.backtest import Costs, RuleStrategy, RunSettings
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import load
from oddsmith.indicators import momentum

SIMULATION = simulate_walks(np.random.default_rng(0), 12, (8, 14)).with_bars(
    close=pl.col("close").clip(0.01, 0.99).round(2) + 0.001, volume_usd=None
)
PRICES = SIMULATION.bars.join(SIMULATION.markets, on="market_id").select(
    "market_id", "stamp", "close", won=pl.col("payout") == 1
)
TIME_FORMATS = [
    pl.col("stamp").dt.strftime("%Y-%m-%d %H:%M"),
    pl.col("stamp").dt.epoch("ms"),
    pl.col("stamp").dt.convert_time_zone("Etc/GMT+5").dt.strftime("%a %b %d %Y %H:%M:%S GMT-0500"),
    pl.col("stamp").dt.convert_time_zone("Etc/GMT+8").dt.strftime("%B %d, %Y %H:%M PST"),
]
first_won = pl.col("won")
is_second = pl.col("is_second")


def compute_pnl(data):
    backtest = Backtest(
        RuleStrategy(rule=momentum("2d").sign()), data, Costs(fees=0), RunSettings()
    )
    return backtest.execute().ledger.get_total("pnl")


def write_random_layout(directory, rng):
    """Write `PRICES` to `directory` in a random layout. Return the options that loading needs."""

    def choose_one(*choices):
        return choices[rng.integers(len(choices))]

    first_name, second_name = choose_one(
        ("Yes", "No"), ("Up", "Down"), ("Teal", "Plum"), ("0", "1")
    )
    sides = choose_one([False], [True], [False, True])
    rows = PRICES.join(pl.DataFrame({"is_second": sides}), how="cross").with_columns(
        choose_one(*TIME_FORMATS),
        close=pl.when(is_second).then(1 - pl.col("close")).otherwise("close").round(3),
        outcome=pl.when(is_second).then(pl.lit(second_name)).otherwise(pl.lit(first_name)),
    )
    row_won = first_won != is_second
    winner_encodings = {
        "winner": pl.when(first_won).then(pl.lit(first_name)).otherwise(pl.lit(second_name)),
        "won": choose_one(row_won, row_won.cast(int), first_won),
        "winning_outcome": (~first_won).cast(int),
        "payout": choose_one(row_won, first_won).cast(float),
    }
    winner_column = choose_one(*winner_encodings)
    rows = rows.select(
        pl.exclude("won", "is_second"), winner_encodings[winner_column].alias(winner_column)
    )
    options = {"cents": True} if rng.random() < 0.3 else {}
    rows = rows.with_columns((pl.col("close") * (100 if options else 1)).round(3))
    if sides == [False] and first_name != "Teal" and rng.random() < 0.5:
        rows = rows.drop("outcome")
    if rng.random() < 0.5:
        rows.drop("stamp", "close").unique().write_csv(directory / "winners.csv")
        rows = rows.drop(winner_column)
    rows = rows.sample(fraction=1, shuffle=True, seed=0).rename(
        {"stamp": choose_one("timestamp", "Date", "time_utc"), "close": choose_one("price", "Last")}
    )
    key_column = choose_one("market", "Slug", "conditionId", "ContractID")
    tables = {"all": rows.rename({"market_id": key_column})}
    if rng.random() < 0.4:
        tables = {key: group.drop("market_id") for (key,), group in rows.group_by("market_id")}
    suffix = choose_one("csv", "csv", "parquet", "json")
    delimiter = choose_one(",", ";", "\t")
    csv_options = {"separator": delimiter, "decimal_comma": delimiter == ";"}
    for stem, table in tables.items():
        write_table = getattr(table, f"write_{suffix}")
        write_table(directory / f"{stem}.{suffix}", **csv_options if suffix == "csv" else {})
    return options


@pytest.mark.slow
def test_load_gives_same_pnl_or_raises_for_random_layouts(tmp_path):
    expected_pnl = compute_pnl(load(PRICES.rename({"won": "winner"})))
    loaded_count = 0
    for seed in range(120):
        directory = tmp_path / str(seed)
        directory.mkdir()
        options = write_random_layout(directory, np.random.default_rng(seed))
        try:
            data = load(directory, **options)
        except OddsmithError as error:
            assert "data." in error.hint or "add a column" in error.hint, (seed, error)
            continue
        loaded_count += 1
        assert data.resolutions["payout"].count() == 12, seed
        assert compute_pnl(data) == approx(expected_pnl, abs=0.5), seed
    assert loaded_count >= 50
    assert abs(expected_pnl) > 50


def test_explain_lists_column_roles_and_ignored_items(tmp_path):
    PRICES.drop("won").with_columns(note=pl.lit("x")).write_csv(tmp_path / "prices.csv")
    (tmp_path / "winners.csv").write_text("market,winner\nsim-00000,50/50\nelsewhere,No\n")
    (tmp_path / "notes.docx").write_text("x")
    text = load(tmp_path).explain()
    for expected in (
        "time from stamp",
        "with a winner: 1 of 12",
        "for elsewhere",
        "column note",
        "notes.docx",
    ):
        assert expected in text


def test_load_raises_on_outcome_column_that_may_be_winner():
    outcome = pl.when(first_won).then(pl.lit("Yes")).otherwise(pl.lit("No"))
    table = PRICES.select(pl.exclude("won"), outcome=outcome)
    with pytest.raises(OddsmithError, match="may be the winner"):
        load(table)
    data = load(table, columns={"winner": "outcome"})
    assert data.resolutions["payout"].equals(SIMULATION.markets["payout"])


def test_load_raises_on_cumulative_volume():
    table = PRICES.drop("won").with_columns(volume=pl.col("close").cum_sum().over("market_id"))
    with pytest.raises(OddsmithError, match="looks like a total"):
        load(table)
