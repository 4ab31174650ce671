"""Parsing of a price table into numeric rows and the distinct series that they belong to."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from oddsmith._core.durations import DAY, format_duration, parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.schema import MARKET_COLUMNS, QUOTES, STANDARD_COLUMNS
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.user_tables import layout_inference, trades
from oddsmith.data_loaders.user_tables.column_parser import build_market_ids, parse_columns
from oddsmith.data_loaders.user_tables.layout import TableLayout
from oddsmith.data_loaders.user_tables.raw import LINE_COLUMN, select_column

MARKET_ROLES = [name for name in MARKET_COLUMNS if name != "market_id"]
METADATA_ROLES = ("token_id", "outcome", "outcome_index", "winner", "closed", *MARKET_ROLES)
# The columns that `MarketData.to_frame` adds.
EXPORTED_ROLES = ("simulated", "selection", "joins_at", "trusted_from")
SERIES_ROLES = (*METADATA_ROLES, *EXPORTED_ROLES)
# A wider spread means an empty order book, whose midpoint is not a price.
MAX_SPREAD = 0.9
# The number of intervals between timestamps that is needed to infer a bar's duration.
MIN_INTERVALS = 4
_MICROSECOND = timedelta(microseconds=1)
_bid = pl.col("bid")
_ask = pl.col("ask")
_close = pl.col("close")


@dataclass
class ParsedTable:
    """The parsed contents of one price table.

    Attributes:
        layout: The raw table and its interpretation.
        series: The distinct combinations of market, outcome and metadata.
        rows: `stamp`, the numeric columns, and `series`, the row's index in `series`.
    """

    layout: TableLayout
    series: pl.DataFrame
    rows: pl.DataFrame


def parse_table(layout: TableLayout, settings: DataSettings) -> ParsedTable:
    """Parse the table of `layout`. Text columns are parsed once for each distinct series."""
    series, series_indices = _parse_series(layout, settings)
    return ParsedTable(layout, series, _parse_rows(layout, series_indices, settings))


def clear_open_resolutions(metadata: pl.DataFrame) -> pl.DataFrame:
    """Set `winner`, `payout` and `resolved_at` to null where `metadata` has `closed` false."""
    if "closed" not in metadata:
        return metadata
    is_open = pl.col("closed").str.to_lowercase().is_in(["false", "0", "no"]).fill_null(False)
    columns = [name for name in ("winner", "payout", "resolved_at") if name in metadata]
    return metadata.with_columns(pl.when(~is_open).then(name) for name in columns)


def has_end_timestamps(layout: TableLayout, settings: DataSettings) -> bool:
    """Return whether timestamps mark the end of a bar, from `settings.stamped` or the column name."""
    if settings.stamped is not None:
        return settings.stamped == "end"
    has_end_name = layout.mapping.has_matching_name("stamp", "^end|end$|endt|close")
    return layout.row_type == "prices" and has_end_name


def _parse_series(layout: TableLayout, settings: DataSettings) -> tuple[pl.DataFrame, pl.Series]:
    mapping = layout.mapping
    candidate_keys = layout_inference.find_candidate_keys(layout)
    key_columns = [name for name in mapping.key if name in layout.table.columns]
    metadata_columns = [mapping[role] for role in SERIES_ROLES if role in mapping]
    distinct, series_indices = layout.table.deduplicate(
        [*key_columns, *metadata_columns, *candidate_keys]
    )
    series = pl.DataFrame(
        [distinct[LINE_COLUMN], *parse_columns(distinct, mapping, SERIES_ROLES, settings)]
    )
    if mapping.key:
        series = series.with_columns(market_id=build_market_ids(distinct, mapping.key))
    for name in candidate_keys:
        layout_inference.validate_market_key(layout, series, distinct[name])
    return clear_open_resolutions(series), series_indices


def _parse_rows(
    layout: TableLayout, series_indices: pl.Series, settings: DataSettings
) -> pl.DataFrame:
    table = layout.table
    mapping = layout.mapping
    roles = dict.fromkeys(("stamp", *STANDARD_COLUMNS, *QUOTES, *settings.extra_columns))
    rows = pl.DataFrame(
        [series_indices.alias("series"), *parse_columns(table, mapping, roles, settings)]
    )
    if "side" in mapping:
        rows = rows.with_columns(buy=trades.parse_sides(table, mapping["side"]))
        if settings.layout is None and "close" in rows and not layout.is_known_format:
            trades.reject_order_book(rows, table.location)
    if "trade_id" in mapping and layout.row_type == "trades":
        row_hash = pl.struct(select_column(name) for name in sorted(table.columns)).hash()
        rows = rows.with_columns(row_hash=table.collect(table.scan.select(row_hash)).to_series())
    if layout.row_type == "book":
        rows = _extract_best_quotes(rows)
    if "bid" in rows:
        rows = _fill_close_with_midpoint(rows, table.location)
    return rows.with_columns(stamp=_align_timestamps(layout, rows, settings))


def _extract_best_quotes(levels: pl.DataFrame) -> pl.DataFrame:
    """Reduce `levels` to each snapshot's best bid and ask. Quoted sizes are not traded volume."""
    if "volume" in levels:
        levels = levels.filter(pl.col("volume") > 0)
    is_bid = pl.col("buy")
    snapshots = levels.group_by("series", "stamp")
    return snapshots.agg(bid=_close.filter(is_bid).max(), ask=_close.filter(~is_bid).min())


def _fill_close_with_midpoint(rows: pl.DataFrame, location: str) -> pl.DataFrame:
    """Use the midpoint as the close if `rows` has no close, or where a close of 0 means missing."""
    crossed_count, valid_count = rows.select(
        crossed=((_bid > _ask) & (_ask > 0)).sum(), valid=(_bid < _ask).sum()
    ).row(0)
    if crossed_count > valid_count:
        raise OddsmithError(
            f"{location}: the bid is above the ask in {crossed_count:,} of {rows.height:,} rows.",
            "swap the columns with --set data.columns.bid=NAME --set data.columns.ask=NAME.",
        )
    has_valid_quotes = (_ask - _bid).is_between(0, MAX_SPREAD) & (_ask > 0)
    midpoint = pl.when(has_valid_quotes).then(((_bid + _ask) / 2).round(10))
    if "close" not in rows:
        return rows.with_columns(close=midpoint)
    return rows.with_columns(close=pl.when(_close == 0, _bid > 0).then(midpoint).otherwise(_close))


def _align_timestamps(layout: TableLayout, rows: pl.DataFrame, settings: DataSettings) -> pl.Expr:
    """Return, for each of `rows`, a timestamp inside the bucket in which its bar ends."""
    timestamp = pl.col("stamp")
    if has_end_timestamps(layout, settings):
        if settings.stamped is None and _has_only_dates(rows):
            raise OddsmithError(
                f"{layout.table.location}: the end dates in column {layout.mapping['stamp']!r} are "
                "ambiguous: a bar may end at the end of that day, or at its start.",
                "pass --set data.stamped=inside for the first, or data.stamped=end for the second.",
            )
        return timestamp - _MICROSECOND
    if settings.bar_span is not None:
        return timestamp + timedelta(microseconds=parse_duration(settings.bar_span)) - _MICROSECOND
    if (
        layout.row_type == "prices"
        and settings.stamped is None
        and not layout.is_known_format
        and "selection" not in layout.mapping
    ):
        _validate_bar_duration(layout, rows, settings.freq)
    return timestamp


def _has_only_dates(rows: pl.DataFrame) -> bool:
    return bool((rows["stamp"].to_physical() % DAY == 0).all())


def _validate_bar_duration(layout: TableLayout, rows: pl.DataFrame, freq: str) -> None:
    """Raise if the bars in `rows` are longer than `freq`, which would reveal each close early.

    A single price, unlike a bar's close, is known at its timestamp.
    """
    has_bars = layout.mapping.has_ohlc or layout.mapping.has_matching_name("close", "close")
    sample = (
        rows.head(200_000).select("series", "stamp").drop_nulls().unique().sort("series", "stamp")
    )
    is_same_series = np.diff(sample["series"]) == 0
    intervals = np.diff(sample["stamp"].to_physical().to_numpy())[is_same_series]
    if not len(intervals):
        return
    # Months differ in length, and a market need not trade in every bar.
    is_regular = len(intervals) >= MIN_INTERVALS and np.median(intervals) <= 1.15 * intervals.min()
    duration = int(intervals.min()) if has_bars and is_regular else DAY * _has_only_dates(rows)
    if duration > parse_duration(freq):
        raise OddsmithError(
            f"The bars in {layout.table.location} are {format_duration(duration)} apart, and freq "
            f"{freq} is shorter, so each close would be known before its bar ends.",
            "specify the duration of a bar, as in --set data.bar_span=7d. If each timestamp is the "
            "end of its bar, pass --set data.stamped=end.",
        )
