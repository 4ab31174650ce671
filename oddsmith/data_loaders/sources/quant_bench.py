"""The Polymarket Quant Bench layout: directories of Parquet files for markets and token bars."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import polars as pl

from oddsmith._core.console import track_stage
from oddsmith._core.durations import DAY, parse_duration
from oddsmith._core.errors import OddsmithError, require_columns
from oddsmith._core.files import list_files_recursively
from oddsmith.data_loaders.cleaning.exclusions import SAMPLE_SIZE, Exclusions
from oddsmith.data_loaders.conversion import (
    cast_columns,
    collect_query,
    scan_files,
    validate_row_count,
)
from oddsmith.data_loaders.events import extract_legs
from oddsmith.data_loaders.schema import (
    MARKET_COLUMNS,
    TIME,
    BarColumn,
    get_bar_dtypes,
    with_quotes,
)
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import InputFiles, StoredSource
from oddsmith.data_loaders.sources.gamma import compute_gamma_payout, parse_list_pairs
from oddsmith.data_loaders.sources.stores import HubRepository, Store

REPO = "smf-ulm/polymarket-quant-bench"
REVISION = "b85406f38db8d9127ca45740a6bde0b5f2c7698e"
# The number of files in each table at REVISION, as a third party reports it.
FILE_COUNTS = {"markets": 4, "bars_daily": 147, "bars_hourly": 1_266}
# A download is incomplete if more than this fraction of markets or bars has no counterpart.
MAX_UNMATCHED_FRACTION = 0.05
MIN_MARKETS_FOR_COMPLETENESS_CHECK = 20

_MARKET_DTYPES = {
    **dict.fromkeys(("id", "question", "category", "event_id"), pl.String()),
    **dict.fromkeys(("created_at", "end_date", "resolved_at", "_fetched_at"), TIME),
    **dict.fromkeys(("closed", "simulated", "one_winner"), pl.Boolean()),
    "n_legs": pl.Int64(),
}
_LIST_COLUMNS = ("outcomes", "outcome_prices", "clob_token_ids")


class QuantBench(StoredSource):
    """The tables `markets` and `bars_daily` or `bars_hourly`, optionally inside `polymarket/`."""

    @classmethod
    def from_hub(cls) -> Self:
        return cls(store=HubRepository(REPO, REVISION))

    @classmethod
    def can_read(cls, store: Store, settings: DataSettings) -> bool:
        directory_names = ("polymarket", "markets", "bars_daily", "bars_hourly")
        selects_files = settings.files or settings.config or settings.split
        return not selects_files and any(store.has_files(f"{name}/*") for name in directory_names)

    def list_input_files(self, settings: DataSettings) -> InputFiles:
        return InputFiles.from_parquet_directory(self._fetch_tables(settings))

    def read(self, settings: DataSettings) -> SourceTables:
        directory = self._fetch_tables(settings)
        root = directory / "polymarket" if (directory / "polymarket").is_dir() else directory
        extra_columns = settings.extra_columns
        with track_stage("Reading bars"):
            markets = _scan_directory(
                root / "markets", ("id", "outcome_prices", "clob_token_ids"), _cast_market_columns
            )
            bars = _scan_directory(
                root / get_bars_table_name(settings.freq),
                ("token_id", "period_start", "close", *extra_columns),
                partial(_cast_bar_columns, extra_columns),
            )
            validate_row_count(bars, root)
            tables = _build_source_tables(markets, bars, extra_columns, self.store.name, root)
        tables.can_be_mended = self.store.local_directory is not None
        if tables.can_be_mended:
            _validate_completeness(tables, root, settings)
        elif isinstance(self.store, HubRepository) and _has_too_few_files(self.store, settings):
            # FILE_COUNTS is unverified, so a low count is an error only if the tables disagree too.
            try:
                _validate_completeness(tables, root, settings)
            except OddsmithError:
                self.store.discard_listing()
                raise
        return tables

    def _fetch_tables(self, settings: DataSettings) -> Path:
        names = ("markets", get_bars_table_name(settings.freq))
        patterns = [f"{root}{name}/*.parquet" for root in ("polymarket/", "") for name in names]
        return self.store.fetch(patterns)


def read_quant_bench_frames(
    markets: pl.DataFrame, bars: pl.DataFrame, settings: DataSettings, source_name: str
) -> SourceTables:
    """Read in-memory `markets` and `bars` that have the Quant Bench columns."""
    extra_columns = settings.extra_columns
    require_columns(bars.columns, extra_columns, source_name)
    market_query = markets.lazy().select(_cast_market_columns(markets.schema))
    bar_query = bars.lazy().select(_cast_bar_columns(extra_columns, bars.schema))
    return _build_source_tables(market_query, bar_query, extra_columns, source_name, source_name)


def get_bars_table_name(freq: str) -> str:
    """Return the name of the table from which bars of length `freq` are aggregated."""
    bar_length = parse_duration(freq)
    if bar_length % parse_duration("1h"):
        raise OddsmithError(
            f"The Quant Bench layout has no {freq} bars.", 'use freq "daily" or "hourly".'
        )
    return "bars_daily" if bar_length == DAY else "bars_hourly"


def _has_too_few_files(store: HubRepository, settings: DataSettings) -> bool:
    """Return whether the pinned revision lists fewer files than FILE_COUNTS for a table in use."""
    listing = store.listing
    return (listing.repo, listing.revision) == (REPO, REVISION) and any(
        sum(name.startswith(f"polymarket/{table}/") for name in listing.sizes) < FILE_COUNTS[table]
        for table in ("markets", get_bars_table_name(settings.freq))
    )


def _validate_completeness(tables: SourceTables, root: Path, settings: DataSettings) -> None:
    """Detect an interrupted download, which leaves markets without bars or bars without markets."""
    market_keys = tables.bars["market"]
    market_count = tables.markets.height
    unmatched_market_count = market_count - market_keys.drop_nulls().n_unique()
    unmatched_bar_count = market_keys.null_count()
    if not unmatched_market_count and not unmatched_bar_count:
        return
    message = (
        f"{unmatched_market_count:,} of the {market_count:,} markets in {root} have no bars, and "
        f"{unmatched_bar_count:,} bars have no market."
    )
    tables.reading.append(f"{message} Files may be missing.")
    unmatched_fraction = max(
        unmatched_market_count / max(market_count, 1),
        unmatched_bar_count / max(len(market_keys), 1),
    )
    if (
        unmatched_fraction > MAX_UNMATCHED_FRACTION
        and market_count >= MIN_MARKETS_FOR_COMPLETENESS_CHECK
        and not settings.allow_partial
    ):
        raise OddsmithError(
            f"{message} The download may be incomplete.",
            "download it again. To load a subset on purpose, pass --set data.allow_partial=true.",
        )


def _scan_directory(
    directory: Path,
    required_columns: tuple[str, ...],
    select_columns: Callable[[pl.Schema], list[pl.Expr]],
) -> pl.LazyFrame:
    paths = [path for path in list_files_recursively(directory) if path.suffix == ".parquet"]
    if not paths:
        available_tables = sorted(path.name for path in directory.parent.glob("bars_*"))
        raise OddsmithError(
            f"There are no Parquet files in {directory}.",
            f"choose a freq that this directory has ({', '.join(available_tables)})."
            if available_tables and directory.name.startswith("bars_")
            else "pass the directory that contains polymarket/markets and polymarket/bars_daily.",
        )
    return scan_files(paths, required_columns, select_columns)


def _cast_market_columns(schema: pl.Schema) -> list[pl.Expr]:
    def to_json_text(name: str) -> pl.Expr:
        if not isinstance(schema.get(name), pl.List):
            return cast_columns(schema, {name: pl.String()})[0]
        items = pl.col(name).cast(pl.List(pl.String)).list.join('", "')
        return pl.format('["{}"]', items).alias(name)

    return [*cast_columns(schema, _MARKET_DTYPES), *map(to_json_text, _LIST_COLUMNS)]


def _cast_bar_columns(extra_columns: dict[str, BarColumn], schema: pl.Schema) -> list[pl.Expr]:
    value_dtypes = get_bar_dtypes(with_quotes(extra_columns, schema))
    return cast_columns(schema, {"token_id": pl.String(), "period_start": TIME, **value_dtypes})


def _build_source_tables(
    market_query: pl.LazyFrame,
    bar_query: pl.LazyFrame,
    extra_columns: dict[str, BarColumn],
    source_name: str,
    location: object,
) -> SourceTables:
    exclusions = Exclusions()
    markets = _clean_markets(collect_query(market_query, f"the markets in {location}"), exclusions)
    tokens = _index_tokens(markets, location).lazy()
    # Joining lazily replaces the 77-digit token ids with integers while the files are streamed.
    keyed_query = bar_query.join(tokens, on="token_id", how="left", maintain_order="left")
    keyed_query = keyed_query.drop("token_id").rename({"period_start": "stamp"})
    bars = collect_query(keyed_query, f"the bars in {location}")
    if bars["market"].null_count():
        unknown_tokens = bar_query.join(tokens, on="token_id", how="anti").select("token_id")
        sample = unknown_tokens.unique().sort("token_id").head(SAMPLE_SIZE).collect()
        exclusions.add("bars", "of no listed market", 0, sample)
    return SourceTables(
        name=source_name,
        markets=markets.with_columns(
            market_id="id",
            first_outcome="outcomes_0",
            second_outcome="outcomes_1",
            scheduled_end="end_date",
            payout=compute_gamma_payout(pl.col("resolved_at").is_not_null()),
        ).select(*MARKET_COLUMNS),
        bars=bars,
        legs=extract_legs(markets.with_columns(market_id="id")),
        extra_columns=with_quotes(extra_columns, bars.columns),
        simulated=markets["simulated"].any(),
        selection="by_volume",
        reading=["The Quant Bench layout: a table of markets, and bars of both their tokens."],
        snapshot=markets.select(pl.col("_fetched_at").max()).item(),
        exclusions=exclusions,
    )


def _clean_markets(markets: pl.DataFrame, exclusions: Exclusions) -> pl.DataFrame:
    """Return the latest row of each binary market, with each list column split into two columns."""
    for name in _LIST_COLUMNS:
        items = parse_list_pairs(markets[name])
        markets = markets.hstack(items.select(pl.all().name.prefix(f"{name}_")))
    has_two_tokens = pl.col("clob_token_ids_0") != pl.col("clob_token_ids_1")
    markets = exclusions.filter_rows(
        markets, pl.col("id").is_not_null() & has_two_tokens, "markets", "no id, or not two tokens"
    )
    markets = markets.sort("id", "_fetched_at", "closed", "outcome_prices")
    is_latest = pl.col("id").is_last_distinct()
    markets = exclusions.filter_rows(markets, is_latest, "markets", "listed again later")
    return markets.with_row_index("market")


def _index_tokens(markets: pl.DataFrame, location: object) -> pl.DataFrame:
    """Return the `market` and `outcome` of each `token_id` in `markets`."""
    tokens = pl.concat(
        markets.select(
            "market", token_id=f"clob_token_ids_{outcome}", outcome=pl.lit(outcome, pl.UInt8)
        )
        for outcome in (0, 1)
    )
    duplicates = tokens.filter(pl.col("token_id").is_duplicated()).sort("token_id")
    if duplicates.height:
        market_ids = markets["id"].gather(duplicates["market"].head(2))
        raise OddsmithError(
            f"Markets {market_ids[0]} and {market_ids[1]} in {location} list the same token.",
            "remove one of them, or correct its clob_token_ids.",
        )
    return tokens
