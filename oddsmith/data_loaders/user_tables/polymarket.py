"""Polymarket's export and API formats, each detected by its column names."""

import json
from dataclasses import replace

import polars as pl

from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.sources.gamma import compute_gamma_payout, parse_list_pair
from oddsmith.data_loaders.timestamps import parse_times
from oddsmith.data_loaders.user_tables.column_mapping import map_columns, normalize_name
from oddsmith.data_loaders.user_tables.column_parser import is_numeric_column, parse_numbers
from oddsmith.data_loaders.user_tables.layout import TableLayout, build_wide_layout
from oddsmith.data_loaders.user_tables.raw import LINE_COLUMN, RawTable, select_column
from oddsmith.data_loaders.user_tables.trades import filter_event_types

_TRADE_COLUMNS = {"conditionid", "timestamp", "price", "size", "side", "transactionhash"}
_GAMMA_FIELDS = "id conditionid slug question category createdat enddate closedtime eventid".split()


def detect_known_layout(table: RawTable, settings: DataSettings) -> TableLayout | None:
    """Return the layout of `table` if it is in a Polymarket format, or else None.

    An explicit layout or close column in `settings` disables the detection.
    """
    if settings.layout or "close" in (settings.columns or {}):
        return None
    for detect_layout in (_detect_chart_export, _detect_trades, _detect_price_history):
        if layout := detect_layout(table, settings):
            return replace(layout, is_known_format=True)
    return None


def is_gamma(table: RawTable) -> bool:
    """Return whether `table` holds market records from Polymarket's Gamma API."""
    names = _index_by_normalized_name(table).keys()
    return "outcomes" in names and bool(names & {"outcomeprices", "clobtokenids"})


def expand_gamma_records(table: RawTable) -> RawTable:
    """Convert the Gamma market records in `table` to a table with one row for each outcome."""
    columns = _index_by_normalized_name(table)
    records = table.collect(table.scan.select(LINE_COLUMN, *map(select_column, columns.values())))
    rows = []
    for record in records.iter_rows(named=True):
        fields = {name: record[column] for name, column in columns.items()}
        outcomes = parse_list_pair(fields.get("outcomes"))
        prices = parse_list_pair(fields.get("outcomeprices"))
        token_ids = parse_list_pair(fields.get("clobtokenids"))
        market = {
            LINE_COLUMN: record[LINE_COLUMN],
            **{name: fields.get(name) for name in _GAMMA_FIELDS},
            "first_outcome": outcomes[0],
            "second_outcome": outcomes[1],
            "closed": {"true": True, "false": False}.get(str(fields.get("closed")).lower()),
            "outcome_prices_0": prices[0],
            "outcome_prices_1": prices[1],
        }
        market["eventid"] = market["eventid"] or _parse_first_event_id(fields.get("events"))
        rows += [
            market | {"outcome": outcome, "token_id": token_id}
            for outcome, token_id in zip(outcomes, token_ids, strict=True)
        ]
    frame = pl.DataFrame(rows, infer_schema_length=None, schema_overrides={"closed": pl.Boolean})
    first_payout = compute_gamma_payout(pl.col("closedtime").is_not_null())
    is_first_outcome = pl.col("outcome") == pl.col("first_outcome")
    frame = frame.drop_nulls("outcome").with_columns(
        payout=pl.when(is_first_outcome).then(first_payout).otherwise(1 - first_payout),
        closedtime=pl.when(first_payout.is_not_null()).then("closedtime"),
    )
    return table.with_scan(frame.drop("closed", "outcome_prices_0", "outcome_prices_1").lazy())


def _index_by_normalized_name(table: RawTable) -> dict[str, str]:
    return {normalize_name(name): name for name in table.columns}


def _detect_chart_export(table: RawTable, settings: DataSettings) -> TableLayout | None:
    """Detect a chart's CSV download, which has a price column for each market of one event."""
    time_columns = [
        name for name in table.columns if name.lower() in ("date (utc)", "timestamp (utc)")
    ]
    other_columns = [name for name in table.columns if name not in time_columns]
    if not time_columns or _index_by_normalized_name(table).keys() & {"price", "close"}:
        return None
    if not any(is_numeric_column(table, name) for name in other_columns):
        return None
    time_column = map_columns(table, settings.columns or {}, strict=True)["stamp"]
    layout = build_wide_layout(table, time_column, other_columns, "Polymarket's chart export")
    layout.table = layout.table.with_scan(layout.table.scan.with_columns(event=pl.lit(table.name)))
    layout.mapping.columns["event_id"] = "event"
    layout.has_local_ids = True
    return layout


def _detect_trades(table: RawTable, settings: DataSettings) -> TableLayout | None:
    """Detect a list of trades, or a wallet's activity, which also has redemptions and splits."""
    columns = _index_by_normalized_name(table)
    if not columns.keys() >= _TRADE_COLUMNS:
        return None
    overrides = {"side": columns["side"]}  # The column "type" is never the side here.
    mapping = map_columns(table, overrides | (settings.columns or {}), strict=True)
    layout = TableLayout(table, mapping, "trades", "Polymarket's trades")
    filter_event_types(layout)
    return layout


def _detect_price_history(table: RawTable, settings: DataSettings) -> TableLayout | None:
    """Detect a token's price history, in the older or the newer response format."""
    names = set(table.columns) - {"token_id"}
    if names == {"timestamp", "price", "resolution_seconds"}:
        table = _convert_bucketed_history(table)
    elif names != {"t", "p"}:
        return None
    mapping = map_columns(table, settings.columns or {}, strict=True)
    return TableLayout(table, mapping, "prices", "Polymarket's price history")


def _convert_bucketed_history(table: RawTable) -> RawTable:
    """Move each timestamp to the end of its bucket, and use a last price of 0 or 1 as the payout."""
    numbers = parse_numbers(table, ["price", "resolution_seconds"], ".")
    offset_microseconds = (numbers["resolution_seconds"].fill_null(0) * 1e6 - 1).clip(0)
    bucket_starts = parse_times(table["timestamp"], table.location)
    points = table.scan.drop("resolution_seconds").with_columns(
        timestamp=bucket_starts + offset_microseconds.cast(pl.Duration("us")),
        price=numbers["price"],
    )
    token = "token_id" if "token_id" in table.columns else pl.lit(0)
    last_price = pl.col("price").sort_by("timestamp").last().over(token)
    payout = pl.when(last_price.is_in([0.0, 1.0])).then(last_price)
    return table.with_scan(points.with_columns(payout=payout))


def _parse_first_event_id(events: object) -> str | None:
    try:
        records = json.loads(events) if isinstance(events, str) else events
        return str(records[0]["id"])  # type: ignore[index]
    except ValueError, TypeError, LookupError:
        return None
