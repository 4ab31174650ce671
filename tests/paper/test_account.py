"""Paper accounts on a growing file, and on a fake Polymarket server."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pypdf import PdfReader

from oddsmith import OddsmithError, Project, paper, strategies
from oddsmith.backtest import run
from oddsmith.backtest.result import open_run
from oddsmith.data_loaders import load
from oddsmith.data_loaders.sources.live import client
from oddsmith.paper.journal import Journal
from oddsmith.paper.snapshot import MarketSnapshot
from oddsmith.paper.step_runner import take_step
from oddsmith.reports import report
from oddsmith.results.trials import read_trial_records
from tests.helpers import NO_COSTS

MOMENTUM = strategies.get("momentum")
START = "2020-01-01"
TABLES = "orders", "fills", "settlements", "bars", "markets", "resolutions", "books"


@pytest.fixture(scope="module")
def full_data():
    return load("simulated", n_markets=120, days=200, underreaction=0.6, seed=4)


def get_day(full_data, day_index):
    return full_data.bars["time"].min() + timedelta(days=day_index)


@pytest.fixture
def write_bars(full_data, tmp_path):
    """Return a function that writes the data up to a day to one file, and returns its path."""

    def write_until(day_index, transform=lambda table: table):
        transform(full_data.until(get_day(full_data, day_index)).to_frame()).write_parquet(
            tmp_path / "bars.parquet"
        )
        return tmp_path / "bars.parquet"

    return write_until


def append_step(directory, data):
    """Append a step without saving the run files, which take most of the time."""
    return take_step(Journal.open(directory), data)


def restrict_to_start(strategy, start):
    return strategy.with_params(universe={"after_start": pl.col("time") >= start})


def find_inactive_markets(data, start):
    """Return the open markets with no bar at `start`. Only an account acts on their last bar."""
    bars_by_market = data.universe("market_id", "time").group_by("market_id")
    inactive_markets = bars_by_market.agg(
        is_inactive=(pl.min("time") < start) & (pl.col("time") != start).all()
    ).filter("is_inactive")
    return inactive_markets["market_id"].to_list()


def assert_same_trades(result, expected):
    assert result.fills.height > 30
    assert_frame_equal(result.fills, expected.fills)
    assert_frame_equal(
        result.settlements.drop("time"), expected.settlements.drop("time"), check_row_order=False
    )
    assert result.pnl == pytest.approx(expected.pnl)


@pytest.mark.parametrize("fills", ["book", "bars"])
@pytest.mark.slow
def test_journal_is_unaffected_by_server_faults(
    polymarket, full_data, tmp_path, fills, monkeypatch
):
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0)
    journals = []
    for fault_rate in (0.15, 0) if fills == "book" else (0.15,):
        server = polymarket(full_data, page=300)
        directory = tmp_path / f"account {fault_rate}"
        server.fault_rate = fault_rate
        server.set_day(60)
        options = {
            "start": START,
            "exclude_ids": find_inactive_markets(
                full_data.until(get_day(full_data, 59)), get_day(full_data, 59)
            ),
        }
        assert load("polymarket").end == get_day(full_data, 59)
        paper.start(MOMENTUM, load("polymarket", **options), directory, fills=fills)
        for day in range(61, 121):
            server.set_day(day)
            data = load("polymarket", **options)
            append_step(directory, data)
        journals.append(Journal.open(directory))
    assert len(journals[0].read_steps()) == 61
    assert journals[0].read_steps() == journals[-1].read_steps()
    for name in TABLES:
        assert_frame_equal(journals[0].read_table(name), journals[-1].read_table(name))
    result = paper.status(directory)
    assert result.settlements.height
    assert not result.settlements["market_id"].is_duplicated().any()
    payouts = {market.id: market.payout for market in server.markets}
    assert all(
        payout == abs(side - payouts[name])
        for name, _, side, _, payout in result.settlements.rows()
    )
    if fills == "bars":
        assert_same_trades(
            result, run(restrict_to_start(MOMENTUM, journals[0].read_steps()[0].end), data)
        )
    else:
        assert set(result.fills["filled_at"]) <= {step.ran_at for step in journals[0].read_steps()}
        assert 0.01 <= result.findings.forward.spread_paid <= 0.03


CALLBACK = """
from oddsmith.backtest import CallbackStrategy
from oddsmith.indicators import momentum
from sizing import SIZE

class Follow(CallbackStrategy):
    def indicators(self):
        return {"move": momentum("2d")}

    def on_bar(self, bar, portfolio):
        if abs(bar.move) > 0.02 and not portfolio.position(bar.market_id):
            portfolio.target(bar.market_id, SIZE if bar.move > 0 else -SIZE, stop_loss=0.05, exit_after="4d")

strategy = Follow()
"""


@pytest.fixture
def callback_strategy(tmp_path):
    (tmp_path / "follow.py").write_text(CALLBACK)
    (tmp_path / "sizing.py").write_text("SIZE = 1")
    return strategies.find(str(tmp_path / "follow.py"), tmp_path)


def test_frozen_callbacks_equal_backtest_after_source_edit(
    callback_strategy, full_data, write_bars, tmp_path
):
    directory = tmp_path / "account"
    options = {"exclude_ids": find_inactive_markets(full_data, get_day(full_data, 80))}
    paper.start(callback_strategy, load(write_bars(80), **options), directory)
    expected = run(
        restrict_to_start(callback_strategy, get_day(full_data, 80)),
        load(write_bars(100), **options),
    )
    (tmp_path / "sizing.py").write_text("SIZE = 5")
    for day in range(81, 100):
        append_step(directory, load(write_bars(day), **options))
    write_bars(100)
    assert_same_trades(paper.step(directory), expected)
    (directory / "journal" / "code" / "sizing.py").write_text("SIZE = 5")
    write_bars(101)
    with pytest.raises(OddsmithError, match=r"sizing\.py has changed since"):
        paper.step(directory)


def test_model_account_equals_backtest(full_data, write_bars, tmp_path):
    model = strategies.get("ridge").with_params(
        {"walk_forward.min_train": "60d", "walk_forward.refit_every": "7d"}
    )
    paper.start(model, load(write_bars(100)), tmp_path / "account", costs=NO_COSTS)
    for day in range(101, 116):
        append_step(tmp_path / "account", load(write_bars(day)))
    result = paper.status(tmp_path / "account")
    backtest = run(model, load(write_bars(115)), costs=NO_COSTS)
    # A market first traded after the start is independent of the backtest's earlier positions.
    first_fills = backtest.fills.unique("market_id", keep="first").filter(
        pl.col("decided_at") >= get_day(full_data, 100)
    )
    is_new_market = pl.col("market_id").is_in(first_fills["market_id"].implode())
    assert first_fills.height > 3
    assert_frame_equal(result.fills.filter(is_new_market), backtest.fills.filter(is_new_market))


@pytest.mark.parametrize("kind", ["rule", "callbacks"])
def test_account_places_no_orders_on_missed_bars(
    callback_strategy, kind, full_data, write_bars, tmp_path
):
    directory = tmp_path / "account"
    paper.start(
        callback_strategy if kind == "callbacks" else MOMENTUM, load(write_bars(80)), directory
    )
    for day in (81, 82, 90, 91):
        append_step(directory, load(write_bars(day)))
    result = paper.status(directory)
    assert set(result.orders["decided_at"]) == {
        get_day(full_data, day) for day in (80, 81, 82, 90, 91)
    }
    assert result.findings.forward.missed_bars == 7
    if kind == "callbacks":  # Each exit that was due in that week is ordered at the next step.
        open_bets = result.bets.filter(
            pl.col("entered_at") <= get_day(full_data, 83), left_by="still open"
        )
        exit_orders = result.orders.filter(decided_at=get_day(full_data, 90))
        assert set(open_bets["market_id"]) <= set(exit_orders["market_id"])
        assert (result.bets["left_at"] == get_day(full_data, 91)).any()


def test_step_is_safe_to_repeat_interrupt_or_run_concurrently(write_bars, tmp_path, monkeypatch):
    reference_directory = tmp_path / "reference"
    interrupted_directory = tmp_path / "interrupted"
    paper.start(MOMENTUM, load(write_bars(80)), reference_directory)
    shutil.copytree(reference_directory, interrupted_directory)
    write_bars(81)
    paper.step(reference_directory)
    for failing_function in ("polars.DataFrame.write_parquet", "oddsmith.backtest.Result.save"):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(failing_function, lambda *arguments, **options: 1 / 0)
            paper.step(interrupted_directory)
    assert paper.status(interrupted_directory).fills.equals(paper.status(reference_directory).fills)
    write_bars(82)
    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(paper.step, [interrupted_directory] * 2)
    assert len(Journal.open(interrupted_directory).read_steps()) == 3
    assert first.fills.equals(second.fills)
    assert first.fills.equals(paper.step(reference_directory).fills)
    with pytest.raises(OddsmithError, match="already a paper account"):
        paper.start(MOMENTUM, load(write_bars(82)), reference_directory)


def test_step_ignores_late_and_revised_data(full_data, write_bars, tmp_path):
    directory = tmp_path / "account"
    is_late = (pl.col("stamp") == get_day(full_data, 81)) & pl.col("market_id").str.contains(
        "[0-4]$"
    )
    paper.start(MOMENTUM, load(write_bars(80)), directory)
    for day in range(81, 95):
        append_step(directory, load(write_bars(day, lambda table: table.filter(~is_late))))
    before = paper.status(directory)
    is_old = pl.col("stamp") < get_day(full_data, 90)
    revised = {
        name: pl.when(is_old).then(0.4).otherwise(name) for name in ("open", "high", "low", "close")
    }
    was_paid = pl.col("resolved_at") <= get_day(full_data, 94)
    revised["payout"] = pl.when(was_paid).then(1 - pl.col("payout")).otherwise("payout")
    after = paper.step(
        directory,
        data=load(write_bars(95, lambda table: table.with_columns(**revised)), trust_winners=True),
    )
    assert before.settlements.height
    assert after.fills.head(before.fills.height).equals(before.fills)
    assert after.settlements.head(before.settlements.height).equals(before.settlements)
    assert {"late_data", "rehearsal"} <= set(after.summary["note_codes"])


def test_account_rejects_nondeterministic_strategy(write_bars, tmp_path):
    code = CALLBACK.replace(
        "from sizing import SIZE", "from random import random\nSIZE = 1 + random()"
    )
    (tmp_path / "unseeded.py").write_text(code)
    strategy = strategies.find(str(tmp_path / "unseeded.py"))
    with pytest.raises(OddsmithError, match=r"(?s)no longer gives the orders.*without a seed"):
        paper.start(strategy, load(write_bars(80)), tmp_path / "account")
    assert not (tmp_path / "account" / "journal").exists()

    size_file = tmp_path / "size.txt"
    size_file.write_text("1")
    (tmp_path / "file_reader.py").write_text(
        CALLBACK.replace(
            "from sizing import SIZE",
            f"from pathlib import Path\nSIZE = int(Path({str(size_file)!r}).read_text())",
        )
    )
    paper.start(
        strategies.find(str(tmp_path / "file_reader.py")),
        load(write_bars(80)),
        tmp_path / "account",
    )
    size_file.write_text("2")
    write_bars(81)
    with pytest.raises(OddsmithError, match="Nothing was added"):
        paper.step(tmp_path / "account")
    assert len(Journal.open(tmp_path / "account").read_steps()) == 1


def test_step_settles_last_markets_of_source(full_data, write_bars, tmp_path):
    paper.start(strategies.get("momentum"), load(write_bars(150)), tmp_path / "account")
    append_step(tmp_path / "account", load(write_bars(151)))
    resolved = full_data.to_frame().drop_nulls("payout")
    for _ in range(2):
        result = paper.step(tmp_path / "account", data=load(resolved))
    snapshot = MarketSnapshot.from_journal(Journal.open(tmp_path / "account"))
    assert set(resolved["market_id"]) == set(snapshot.resolutions["market_id"])
    assert result.settlements.height


def test_account_records_no_trials_and_can_be_reported(full_data, write_bars, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.oddsmith.data]\nholdout_after = '2023-04-01'")
    paper.start(
        MOMENTUM, load(write_bars(100), project=tmp_path), tmp_path / "account", project=tmp_path
    )
    write_bars(102)
    result = paper.step(tmp_path / "account")
    assert result.fills["decided_at"].min() == get_day(full_data, 100)
    assert str(result).startswith("[SIMULATED] Too early to tell")
    assert not (tmp_path / "trials").exists()
    assert not read_trial_records(Project(tmp_path, {}))
    assert open_run(tmp_path / "account").findings == result.findings
    (pdf,) = report(tmp_path / "account", tmp_path / "report")
    assert "The forward test" in "".join(page.extract_text() for page in PdfReader(pdf).pages)


def test_account_rejects_invalid_arguments(full_data, tmp_path):
    with pytest.raises(OddsmithError, match="cannot be frozen"):
        paper.start(MOMENTUM.with_params(origin=None), full_data, tmp_path)
    with pytest.raises(OddsmithError, match="has no order books"):
        paper.start(MOMENTUM, full_data, tmp_path, fills="book")
    with pytest.raises(OddsmithError, match="is not a paper account"):
        paper.step(tmp_path)


def make_price_table(*rows):
    table = pl.DataFrame(
        rows,
        ["market_id", "day", "outcome", "price", "winner"],
        orient="row",
        infer_schema_length=None,
    )
    return table.select(pl.exclude("day"), time=pl.date(2024, 1, "day"))


@pytest.fixture
def favourite_rule(tmp_path):
    (tmp_path / "rule.py").write_text(
        "import polars as pl\nstrategy = (pl.col('close') - 0.5).sign()"
    )
    return strategies.find(str(tmp_path / "rule.py"))


def test_step_preserves_outcome_order_and_settles_winner(favourite_rule, tmp_path):
    def load_until(last_day, winner=None):
        lakers = [("game", day, "Lakers", 0.7, winner) for day in range(1, min(last_day, 4) + 1)]
        celtics = [("game", 4, "Celtics", 0.3, winner)] if last_day >= 4 else []
        other = [("other", day, "Yes", 0.6, None) for day in range(1, last_day + 1)]
        return load(make_price_table(*lakers, *celtics, *other))

    paper.start(favourite_rule, load_until(2), tmp_path / "account")
    for last_day in (3, 4):
        append_step(tmp_path / "account", load_until(last_day))
    result = paper.step(tmp_path / "account", data=load_until(5, "Lakers"))
    assert result.fills.filter(market_id="game").height == 1
    assert result.settlements.select("market_id", "payout").rows() == [("game", 1)]
    with pytest.raises(OddsmithError, match="The source now ends at"):
        paper.step(tmp_path / "account", data=load_until(3))
    with pytest.raises(OddsmithError, match="already a paper account"):
        report(result, tmp_path / "account")
