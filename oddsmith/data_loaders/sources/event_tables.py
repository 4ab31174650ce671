"""Add events to any source, from a separate table or from Polymarket Users."""

from pathlib import Path
from typing import Any

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error, require_columns
from oddsmith._core.files import list_files_recursively
from oddsmith.data_loaders.events import extract_legs
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.polymarket_users import REPO, PolymarketUsers
from oddsmith.data_loaders.sources.stores import LocalDirectory
from oddsmith.data_loaders.timestamps import parse_times
from oddsmith.data_loaders.user_tables.column_parser import parse_ids
from oddsmith.data_loaders.user_tables.payouts import FALSE_VALUES, TRUE_VALUES
from oddsmith.data_loaders.user_tables.raw import RawTable
from oddsmith.data_loaders.user_tables.readers import read_raw_table

POLYMARKET_USERS_NAMES = ("polymarket-users", REPO)
COLUMNS = ("market_id", "event_id", "one_winner", "n_legs", "created_at", "resolved_at")
_ONE_WINNER_SYNONYMS = {"mutually_exclusive", "neg_risk", "negrisk", "onewinner", "winner"}


def resolve_table_path(table: Any, project_root: Path) -> Any:
    """Resolve `table` against the working directory, or else `project_root`, if it is a path."""
    if not isinstance(table, str | Path) or table in POLYMARKET_USERS_NAMES:
        return table
    path = Path(table).expanduser()
    return project_root / path if not path.exists() and (project_root / path).exists() else path


def list_table_files(table: Any) -> list[Path]:
    """Return the local files of `table`, a result of `resolve_table_path`."""
    if not isinstance(table, Path) or not table.exists():
        return []
    return list_files_recursively(table) if table.is_dir() else [table]


def add_events(source: SourceTables, settings: DataSettings) -> None:
    """Merge `settings.event_table` into `source`, in place.

    The table's events override those of `source`. Its resolution times only fill missing ones.
    """
    table, table_name = _read_event_table(settings)
    market_id = pl.col("market_id")
    conflicting_rows = table.filter(market_id.is_duplicated() & market_id.is_not_null())
    if conflicting_rows.height:
        raise OddsmithError(
            f"{table_name} has rows for market {conflicting_rows['market_id'][0]} that differ.",
            "give each market one row.",
        )
    updates = table.select("market_id", new_event_id="event_id", new_resolved_at="resolved_at")
    markets = source.markets.join(updates, on="market_id", how="left", maintain_order="left")
    matched_count = markets["new_event_id"].count()
    if not matched_count:
        raise OddsmithError(
            f"{table_name} gives an event for no market of {source.name}.",
            f"use the source's ids, such as {markets['market_id'][0]!r}, as its market_id.",
        )
    gains_time = markets["resolved_at"].is_null() & markets["new_resolved_at"].is_not_null()
    source.reading.append(
        f"{table_name} gave an event for {matched_count:,} of {markets.height:,} markets "
        f"({matched_count / markets.height:.0%}), and a resolution time for {gains_time.sum():,}."
    )
    unmatched_count = markets.height - matched_count
    source.exclusions.add("suspect markets", "not in the table of events", unmatched_count)

    source_legs = extract_legs(source.markets) if source.legs is None else source.legs
    table_legs = extract_legs(table)
    source.legs = pl.concat([table_legs, source_legs.join(table_legs, on="market_id", how="anti")])
    source.markets = markets.with_columns(
        event_id=pl.coalesce("new_event_id", "event_id"),
        resolved_at=pl.coalesce("resolved_at", "new_resolved_at"),
    ).drop("new_event_id", "new_resolved_at")


def _read_event_table(settings: DataSettings) -> tuple[pl.DataFrame, str]:
    """Return the parsed `settings.event_table`, and its name for messages."""
    events = settings.event_table
    if isinstance(events, str):
        return PolymarketUsers.from_hub().read_events(), "Polymarket Users"
    if isinstance(events, Path) and events.is_dir():
        return PolymarketUsers(store=LocalDirectory(str(events))).read_events(), events.name
    table = read_raw_table(events, "The frame of events")
    headers = {header.strip().lower().replace(" ", "_"): header for header in table.columns}
    require_columns(headers, ("market_id", "event_id"), table.location)
    synonyms = headers.keys() & _ONE_WINNER_SYNONYMS
    if synonyms and "one_winner" not in headers:
        # Ignoring the column would silently set one_winner to false for every event.
        raise make_unknown_name_error(f"column of {table.location}:", min(synonyms), COLUMNS)

    columns = [parse_ids(table, headers[name]).alias(name) for name in ("market_id", "event_id")]
    if "one_winner" in headers:
        columns.append(_parse_one_winner(table, headers["one_winner"]))
    if "n_legs" in headers:
        columns.append(parse_ids(table, headers["n_legs"]).alias("n_legs"))
    for name in ("created_at", "resolved_at"):
        times = pl.Series(name, [None] * len(columns[0]), TIME)
        if name in headers and table[headers[name]].count():
            times = parse_times(
                table[headers[name]],
                table.location,
                day_first=settings.day_first,
                timezone=settings.timezone,
                end_of_day=name == "resolved_at",
            )
        columns.append(times.alias(name))
    # Rows without an id are distinct legs, even if they are equal.
    is_distinct = pl.col("market_id").is_null() | pl.struct(pl.all()).is_first_distinct()
    table_name = events.name if isinstance(events, Path) else table.location
    return pl.DataFrame(columns).filter(is_distinct), table_name


def _parse_one_winner(table: RawTable, header: str) -> pl.Series:
    values = table[header].cast(pl.String).str.strip_chars().str.to_lowercase()
    values = values.str.strip_suffix(".0")
    invalid_values = values.filter(~values.is_in([*TRUE_VALUES, *FALSE_VALUES]))
    if len(invalid_values):
        raise OddsmithError(
            f"one_winner in {table.location} must be true or false; got {invalid_values[0]!r}.",
            "correct that value.",
        )
    return values.is_in(TRUE_VALUES).alias("one_winner")
