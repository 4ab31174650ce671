"""Run one step: append the new data and the strategy's new ledger rows to the journal."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl

from oddsmith import strategies
from oddsmith._core.console import hide_progress, track_stage
from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.user_modules import isolate_imports
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import STANDARD_COLUMNS
from oddsmith.data_loaders.sources.live.order_books import fetch_server_time
from oddsmith.paper.journal import FrozenSettings, Journal, Step
from oddsmith.paper.replay import (
    BOOK_SCHEMA,
    Replay,
    extract_new_rows,
    fetch_live_books,
    get_ledger_tables,
)
from oddsmith.paper.snapshot import MarketSnapshot, find_last_bar_end


def take_step(journal: Journal, latest: MarketData) -> Replay | None:
    """Append a step to `journal` and return its replay, or None if `latest` has nothing new."""
    frozen = journal.frozen
    steps = journal.read_steps()
    _check_same_source(latest, frozen)
    ran_at = fetch_server_time() if latest.is_live else datetime.now(UTC)  # Offline, this fails.
    end = _find_step_end(latest, journal, steps)
    if steps and end <= steps[-1].end:
        return None
    snapshot = new = MarketSnapshot.from_data(latest, end)
    late_bars = 0
    if steps:
        old = MarketSnapshot.from_journal(journal)
        past_bars = new.bars.filter(
            pl.col("time").is_between(steps[0].end, steps[-1].end, closed="right")
        )
        late_bars = past_bars.join(old.bars, ["market_id", "time"], "anti").height
        new = new.align_outcomes(old, STANDARD_COLUMNS | frozen.extra_columns)
        new = new.diff(old, steps[-1].end, timedelta(microseconds=latest.bar_length))
        snapshot = old.concat(new)
    current_step = Step(end=end, ran_at=ran_at, late_bars=late_bars)
    with _open_replay(journal, snapshot, [*steps, current_step]) as replay:
        replay.fetch = partial(fetch_live_books, latest)
        ledger_tables = get_ledger_tables(replay.execution)
    if steps:
        ledger_tables = {
            name: extract_new_rows(name, table, journal.read_table(name), steps[-1])
            for name, table in ledger_tables.items()
        }
    journal.append_step(
        current_step, {**new.get_tables(), **ledger_tables, "books": replay.new_books}
    )
    return replay


def _find_step_end(latest: MarketData, journal: Journal, steps: list[Step]) -> datetime:
    end = find_last_bar_end(latest)
    if latest.is_live or not steps or end > steps[-1].end:
        return end
    last_recorded_time = journal.read_table("bars")["time"].top_k(1).item()
    if end < last_recorded_time:
        raise OddsmithError(
            f"The source now ends at {end:%Y-%m-%d %H:%M}, and the account has "
            f"seen bars up to {last_recorded_time:%Y-%m-%d %H:%M}.",
            "restore the missing rows. If the journal has a wrong timestamp, start a new account.",
        )
    # A source whose last markets have all resolved gets no more bars, and must still settle them.
    last_traded = latest.resolutions[latest.bars.filter(pl.col("time") == end)["market"]]
    next_end = end + timedelta(microseconds=latest.bar_length)
    return end if last_traded["payout"].has_nulls() or next_end > datetime.now(UTC) else next_end


@contextmanager
def _open_replay(journal: Journal, snapshot: MarketSnapshot, steps: list[Step]) -> Iterator[Replay]:
    """Import the frozen code. The caller must run it in the project root, for relative paths."""
    frozen = journal.frozen
    with isolate_imports(), track_stage("Replaying the account"), hide_progress():
        strategy = strategies.restore_strategy(
            frozen.strategy, frozen.indicator_parameters, journal.verify_code()
        )
        data = snapshot.to_market_data(frozen, steps[-1].end).with_cache()
        books = journal.read_table("books") if journal.read_steps() else BOOK_SCHEMA.to_frame()
        yield Replay(Backtest(strategy, data, frozen.costs, frozen.run), steps, frozen.fills, books)


def replay_journal(journal: Journal) -> Replay:
    """Replay all steps of `journal`, and raise unless they repeat its ledger rows."""
    steps = journal.read_steps()
    with _open_replay(journal, MarketSnapshot.from_journal(journal), steps) as replay:
        for name, table in get_ledger_tables(replay.execution).items():
            extract_new_rows(name, table, journal.read_table(name), steps[-1])
    return replay


def _check_same_source(latest: MarketData, frozen: FrozenSettings) -> None:
    if not isinstance(latest, MarketData):
        raise OddsmithError(f"Got {type(latest).__name__} as the data.", "pass it through load(…).")
    current_kind = parse_duration(latest.settings.freq), latest.simulated
    if current_kind != (parse_duration(frozen.data.settings.freq), frozen.data.simulated):
        raise OddsmithError(
            f"The account is on {frozen.data.settings.freq} bars of "
            f"{frozen.data.source}, and this is {latest.describe()}.",
            "give it the same source as at its start.",
        )
