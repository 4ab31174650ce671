"""The pipeline that turns a user's price and metadata tables into `SourceTables`."""

from collections.abc import Iterable, Iterator

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.cleaning.exclusions import Exclusions
from oddsmith.data_loaders.schema import MARKET_COLUMNS, TIME, get_bar_dtypes, with_quotes
from oddsmith.data_loaders.selection_bias import Selection
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables, cast_markets
from oddsmith.data_loaders.user_tables import load_log, outcomes, payouts, trades, validation
from oddsmith.data_loaders.user_tables.layout_inference import infer_layout
from oddsmith.data_loaders.user_tables.market_metadata import (
    MetadataTable,
    assign_markets,
    match_markets,
    parse_metadata,
)
from oddsmith.data_loaders.user_tables.payouts import WinnerSource
from oddsmith.data_loaders.user_tables.polymarket import detect_known_layout
from oddsmith.data_loaders.user_tables.price_series import MARKET_ROLES, ParsedTable, parse_table
from oddsmith.data_loaders.user_tables.raw import RawTable

# Concatenating with this adds the metadata columns that a table lacks.
_EMPTY_METADATA = pl.DataFrame(
    schema=MARKET_COLUMNS
    | dict.fromkeys(("token_id", "outcome", "outcome_index", "winner"), pl.String())
)


def read_tables(
    price_tables: Iterable[RawTable],
    market_tables: list[RawTable],
    settings: DataSettings,
    name: str,
    ignored: Iterable[str] = (),
) -> SourceTables:
    """Parse, combine and validate a user's tables.

    Args:
        price_tables: Tables of prices, bars, trades or order book levels.
        market_tables: Tables of market metadata, such as winners.
        settings: The parsing options.
        name: The name of the source.
        ignored: Descriptions of the files that the caller skipped, for the load log.

    Returns:
        The markets and bars, with the load log in `reading`.
    """
    exclusions = Exclusions()
    ignored = list(ignored)
    parsed_tables = list(_parse_tables(price_tables, settings, ignored, exclusions))
    if not parsed_tables:
        raise OddsmithError(f"{name} has no rows.", "check that it is the right file or frame.")
    if settings.cents:
        validation.validate_price_scale(parsed_tables)
    metadata_tables = [parse_metadata(table, settings) for table in market_tables]
    series = outcomes.add_labels(assign_markets(_concat_series(parsed_tables), metadata_tables))
    markets, market_log = _build_markets(series, parsed_tables, metadata_tables, settings)
    rows = _concat_rows(parsed_tables, series, markets, exclusions)
    last_prices = validation.validate_rows(rows, markets, parsed_tables)
    if not settings.trust_winners:
        validation.validate_winners(markets, last_prices)

    extra_columns = with_quotes(settings.extra_columns, rows.columns)
    if rows["is_trade"].any():
        rows = trades.aggregate_trades(rows, extra_columns, exclusions)
    layouts = [parsed.layout for parsed in parsed_tables]
    ignored += load_log.iter_ignored_items(layouts)
    for metadata in metadata_tables:
        ignored += [f"the column {column}" for column in metadata.unused_columns]
    log_lines = [*load_log.describe_layouts(layouts, settings), *market_log]
    if ignored:
        log_lines.append(f"Ignored: {load_log.format_names(ignored)}.")
    return SourceTables(
        name,
        markets,
        _select_bar_columns(rows, extra_columns),
        extra_columns,
        exclusions=exclusions,
        simulated="simulated" in series
        and (series["simulated"].str.to_lowercase() == "true").any(),
        selection=_read_exported_selection(series),
        gate=_read_exported_volume_filter(series),
        reading=log_lines,
    )


def _parse_tables(
    tables: Iterable[RawTable], settings: DataSettings, ignored: list[str], exclusions: Exclusions
) -> Iterator[ParsedTable]:
    """Parse each of `tables`, appending the empty ones to `ignored`."""
    for table in tables:
        layout = None
        if table.columns and table.head.height:
            layout = detect_known_layout(table, settings) or infer_layout(table, settings)
            for reason, count in layout.dropped_counts.items():
                exclusions.add("bars", reason, count)
        if layout is None or layout.table.head.is_empty():
            ignored.append(f"the empty table {table.name}")
            continue
        parsed = parse_table(layout, settings)
        validation.validate_outcome_column(parsed)
        yield parsed


def _concat_series(parsed_tables: list[ParsedTable]) -> pl.DataFrame:
    """Concatenate all tables' series, prefixing the file name to local ids that collide."""
    frames = [
        parsed.series.with_columns(
            table=table_index,
            file=pl.lit(parsed.layout.table.name),
            has_market_key="market_id" in parsed.series,
            is_local=parsed.layout.has_local_ids,
        )
        for table_index, parsed in enumerate(parsed_tables)
    ]
    market_id = pl.col("market_id")
    collides = pl.col("is_local") & (pl.col("table").n_unique().over("market_id") > 1)
    return pl.concat([_EMPTY_METADATA, *frames], how="diagonal_relaxed").with_columns(
        market_id=pl.when(collides).then(pl.col("file") + "/" + market_id).otherwise(market_id)
    )


def _concat_rows(
    parsed_tables: list[ParsedTable],
    series: pl.DataFrame,
    markets: pl.DataFrame,
    exclusions: Exclusions,
) -> pl.DataFrame:
    """Concatenate all tables' rows, adding the indices `market` and `outcome` (0 or 1)."""
    market_indices = markets.select("market_id", "second_outcome").with_row_index("market")
    series_indices = (
        series.select("table", "market_id", "token_id", "label")
        .join(market_indices, on="market_id", how="left", maintain_order="left")
        .with_columns(outcome=outcomes.is_second_outcome().cast(pl.UInt8))
    )
    frames = []
    for parsed, indices in zip(parsed_tables, series_indices.partition_by("table"), strict=True):
        rows = parsed.rows
        parsed.rows = rows.clear()  # Release the rows, which are most of the memory in use.
        rows = rows.with_columns(
            *indices.select("market", "outcome")[rows["series"]],
            is_trade=parsed.layout.row_type == "trades",
        )
        unmatched = rows.filter(pl.col("market").is_null())
        examples = unmatched.head(3)
        examples = examples.with_columns(indices["token_id"].gather(examples["series"]))
        exclusions.add("bars", "of no listed market", unmatched.height, examples)
        frames.append((rows.drop_nulls("market") if unmatched.height else rows).drop("series"))
    return trades.repair_zero_prices(pl.concat(frames, how="diagonal_relaxed"))


def _build_markets(
    series: pl.DataFrame,
    parsed_tables: list[ParsedTable],
    metadata_tables: list[MetadataTable],
    settings: DataSettings,
) -> tuple[pl.DataFrame, list[str]]:
    """Merge the metadata from all tables and options. Return the markets and the log lines."""
    series = series.drop_nulls("market_id")
    if series.is_empty():
        raise OddsmithError(
            "No row has a market id.", "name the column with --set data.columns.market_id=NAME."
        )
    sources, log_lines = _collect_winner_sources(series, parsed_tables, metadata_tables, settings)
    metadata = pl.concat(source.rows for source in sources)
    named_winners = pl.concat(source.get_named_winners() for source in sources)
    outcome_names = outcomes.order_outcomes(metadata, named_winners)
    market_outcomes = (
        series.group_by("market_id")
        .agg(pl.col("has_unnamed_tokens").any())
        .join(outcome_names, on="market_id", how="left")
    )
    results = [payouts.compute_payouts(source, market_outcomes, settings) for source in sources]
    market_payouts = _deduplicate_payouts(pl.concat(rows for rows, _ in results))

    other_roles = [
        role for role in MARKET_ROLES if role not in (*market_outcomes.columns, "payout")
    ]
    markets = (
        metadata.group_by("market_id")
        .agg(pl.col(other_roles).max())
        .join(market_outcomes, on="market_id")
        .join(market_payouts, on="market_id", how="left")
    )
    log_lines += [line for _, line in results if line]
    if outcome_names.height:
        first_outcomes = load_log.format_names(outcome_names["first_outcome"].sort())
        log_lines.append(f"First outcomes: {first_outcomes}.")
    log_lines.append(f"Markets with a winner: {markets['payout'].count():,} of {markets.height:,}.")
    return cast_markets(markets), log_lines


def _collect_winner_sources(
    series: pl.DataFrame,
    parsed_tables: list[ParsedTable],
    metadata_tables: list[MetadataTable],
    settings: DataSettings,
) -> tuple[list[WinnerSource], list[str]]:
    """Convert the prices, each metadata table and `settings.winner` to one schema.

    Returns:
        The sources, and a log line for each metadata table.
    """
    unnamed_markets = series.filter("has_unnamed_tokens")["market_id"].implode()
    unnamed_token = pl.when(pl.col("market_id").is_in(unnamed_markets)).then("token_id")

    def normalize_rows(rows: pl.DataFrame) -> pl.DataFrame:
        rows = (
            pl.concat([_EMPTY_METADATA, rows], how="diagonal_relaxed")
            .select(_EMPTY_METADATA.columns)
            .drop_nulls("market_id")
            .with_columns(label=pl.coalesce("outcome", unnamed_token).str.to_lowercase())
        )
        return payouts.resolve_winning_markets(rows, series["market_id"])

    layouts = [parsed.layout for parsed in parsed_tables]
    winner_columns = [layout.mapping["winner"] for layout in layouts if "winner" in layout.mapping]
    sources = [
        WinnerSource(
            layouts[0].table.location if len(layouts) == 1 else "The tables of prices",
            normalize_rows(series),
            min(winner_columns, default="payout"),
            lists_outcomes=bool(series["token_id"].count()),
        )
    ]
    log_lines = []
    for metadata in metadata_tables:
        rows = match_markets(metadata, series)
        log_lines.append(_describe_matches(metadata, rows, series))
        column = metadata.winner_column or "payout"
        sources.append(
            WinnerSource(metadata.location, normalize_rows(rows), column, lists_outcomes=True)
        )
    if settings.winner is not None:
        rows = payouts.expand_winner_option(settings.winner, series)
        sources.append(WinnerSource("The option winner", normalize_rows(rows)))
    return sources, log_lines


def _deduplicate_payouts(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.unique()
    conflicts = rows.filter(pl.col("market_id").is_duplicated())
    if conflicts.height:
        raise OddsmithError(
            f"Market {conflicts['market_id'].min()!s} has two different winners.",
            "remove one. If they belong to two markets, pass --set data.columns.market_id=NAME.",
        )
    return rows


def _describe_matches(metadata: MetadataTable, rows: pl.DataFrame, series: pl.DataFrame) -> str:
    matched_count = rows["market_id"].drop_nulls().n_unique()
    market_count = series["market_id"].n_unique()
    line = f"{metadata.location} describes {matched_count:,} of {market_count:,} markets."
    if not rows["market_id"].null_count():
        return line
    unmatched_ids = rows.filter(pl.col("market_id").is_null())["original_id"].fill_null("")
    return f"{line} No prices were found for {load_log.format_names(unmatched_ids)}."


def _select_bar_columns(rows: pl.DataFrame, extra_columns: Iterable[str]) -> pl.DataFrame:
    """Select the columns of `SourceTables.bars` from `rows`, without copying."""
    columns = {
        name: (pl.col(name) if name in rows else pl.lit(None)).cast(dtype)
        for name, dtype in get_bar_dtypes(extra_columns).items()
    }
    return rows.select("market", "outcome", "stamp", **columns)


def _read_exported_selection(series: pl.DataFrame) -> Selection:
    """Return the selection that `MarketData.to_frame` recorded in the table, or "unknown"."""
    selections = series["selection"].unique().to_list() if "selection" in series else []
    if selections == ["complete"]:
        return "complete"
    return "by_volume" if selections == ["by_volume"] else "unknown"


def _read_exported_volume_filter(series: pl.DataFrame) -> pl.DataFrame | None:
    """Return the volume filter that `MarketData.to_frame` recorded in the table, if any.

    It was computed on the complete source, so it cannot be recomputed from the exported markets.
    """
    if not {"selection", "joins_at"} <= set(series.columns):
        return None
    if "trusted_from" not in series:
        series = series.with_columns(trusted_from=pl.lit(None, TIME))
    return series.group_by("market_id").agg(pl.col("joins_at", "trusted_from").max())
