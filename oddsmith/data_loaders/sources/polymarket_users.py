"""The Polymarket Users layout. The data set has every market, so it has no selection bias."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Self

import polars as pl

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import list_visible
from oddsmith.data_loaders.cleaning.exclusions import Exclusions
from oddsmith.data_loaders.cleaning.market_filter import filter_markets
from oddsmith.data_loaders.conversion import (
    cast_columns,
    collect_query,
    scan_files,
    validate_row_count,
)
from oddsmith.data_loaders.events import extract_legs
from oddsmith.data_loaders.schema import MARKET_COLUMNS, TIME, get_bar_dtypes
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import InputFiles, StoredSource
from oddsmith.data_loaders.sources.hub_download import MAX_DOWNLOAD_BYTES
from oddsmith.data_loaders.sources.stores import HubRepository, Store

REPO = "vgregoire/polymarket-users"
REVISION = "91ddb961b090de18fd79e79edd8fa15f36ca11b9"  # Version 1.3.
# Without a market filter, a larger download would exceed the row limit of a load.
MAX_UNFILTERED_BYTES = 2_500_000_000
MARKETS_FILE = "markets.parquet"
TOKENS_FILE = "predictions.parquet"
EVENTS_FILE = "events.parquet"
FIRST_DAY = date(2022, 1, 1)


class PolymarketUsers(StoredSource):
    """The tables of markets and tokens, and the bars in `ohlcv_1d`, `ohlcv_1h` and `ohlcv_5m`."""

    @classmethod
    def from_hub(cls) -> Self:
        return cls(store=HubRepository(REPO, REVISION))

    @classmethod
    def can_read(cls, store: Store, settings: DataSettings) -> bool:
        return settings.files is None and (
            store.has_files("ohlcv_*") or store.has_files(TOKENS_FILE)
        )

    def list_input_files(self, settings: DataSettings) -> InputFiles:
        directory = self.store.local_directory
        # On the Hub, the days to download are known only in `read`.
        return InputFiles() if directory is None else InputFiles.from_parquet_directory(directory)

    def read(self, settings: DataSettings) -> SourceTables:
        """Filter the markets first, then download and scan only the days on which they trade."""
        bar_size = _select_bar_size(settings.freq)
        exclusions = Exclusions()
        markets, tokens = _read_markets(self.store.fetch([MARKETS_FILE, TOKENS_FILE]), exclusions)
        name = self.store.name
        legs = extract_legs(self._add_one_winner(markets))
        markets = filter_markets(markets, settings, exclusions, name).with_row_index("market")
        start, end = _compute_time_range(markets, settings)
        scan = self._scan_bars(bar_size, start, end, settings)

        bars = scan
        if start is not None:
            bars = bars.filter(pl.col("stamp") >= start)
        if end is not None:
            bars = bars.filter(pl.col("stamp") < end)
        token_keys = tokens.join(markets.select("market_id", "market"), on="market_id")
        bars = bars.join(token_keys.drop("market_id").lazy(), on="prediction_id")
        bars = bars.drop("prediction_id")
        validate_row_count(bars, name)
        rows = collect_query(bars, f"the bars of {name}")
        skipped_count = scan.select(pl.len()).collect().item() - rows.height
        exclusions.add("bars", "outside the chosen markets and dates", skipped_count)
        if settings.cutoff:  # Without the later bars, a resolution time cannot be inferred.
            markets = markets.with_columns(
                pl.when(pl.col("resolved_at").is_not_null()).then("payout")
            )
        return SourceTables(
            name,
            markets.drop("market"),
            rows,
            settings.extra_columns,
            selection="complete",
            legs=legs,
            is_filtered=True,
            can_be_mended=self.store.local_directory is not None,
            reading=[f"The Polymarket Users layout, from its table ohlcv_{bar_size}."],
            exclusions=exclusions,
        )

    def read_events(self) -> pl.DataFrame:
        """Return all markets with their `event_id`, `one_winner` and times, without reading bars."""
        markets, _ = _read_markets(self.store.fetch([MARKETS_FILE, TOKENS_FILE]), Exclusions())
        # A closing time that equals the scheduled end may be a placeholder, even with a winner.
        is_actual_time = pl.col("resolved_at").ne_missing(pl.col("scheduled_end"))
        markets = self._add_one_winner(markets)
        return markets.with_columns(pl.when(is_actual_time).then("resolved_at"))

    def _add_one_winner(self, markets: pl.DataFrame) -> pl.DataFrame:
        if not self.store.has_files(EVENTS_FILE):
            return markets
        dtypes = {"event_id": pl.String(), "mutually_exclusive": pl.Boolean()}
        events = _read_table(self.store.fetch([EVENTS_FILE]) / EVENTS_FILE, (), dtypes)
        flags = events.unique("event_id").rename({"mutually_exclusive": "one_winner"})
        return markets.join(flags, on="event_id", how="left", maintain_order="left")

    def _scan_bars(
        self, bar_size: str, start: datetime | None, end: datetime | None, settings: DataSettings
    ) -> pl.LazyFrame:
        table_name = f"ohlcv_{bar_size}"
        if bar_size == "1d":
            patterns = [f"{table_name}.parquet"]
        else:
            patterns = _build_partition_patterns(table_name, start, end)
        max_bytes = MAX_DOWNLOAD_BYTES if settings.has_include_filter else MAX_UNFILTERED_BYTES
        self.store.validate_download_size(
            patterns, max_bytes, "narrow data.start and data.end, or use longer bars."
        )
        directory = self.store.fetch(patterns)
        paths = [path for pattern in patterns for path in list_visible(directory, pattern)]
        if not paths:
            raise OddsmithError(
                f"{self.store.name} has no table {table_name} for these dates.",
                "choose another freq, or other values of data.start and data.end.",
            )
        dtypes = {"prediction_id": pl.String(), "timestamp": TIME, "trade_count": pl.Int32()}
        dtypes |= get_bar_dtypes(settings.extra_columns)
        required_columns = ("prediction_id", "timestamp", "close", *settings.extra_columns)
        scan = scan_files(paths, required_columns, lambda schema: cast_columns(schema, dtypes))
        return scan.drop("n_trades").rename({"timestamp": "stamp", "trade_count": "n_trades"})


def _select_bar_size(freq: str) -> str:
    """Return the data set's longest bar size that divides `freq`."""
    for bar_size in ("1d", "1h", "5m"):
        if parse_duration(freq) % parse_duration(bar_size) == 0:
            return bar_size
    raise OddsmithError(f"Polymarket Users has no {freq} bars.", 'use "5m" or a multiple of it.')


def _read_table(
    path: Path, required_columns: tuple[str, ...], dtypes: Mapping[str, pl.DataType]
) -> pl.DataFrame:
    if not path.is_file():
        raise OddsmithError(f"The table {path.name} is missing.", "download or copy it again.")
    scan = scan_files([path], required_columns, lambda schema: cast_columns(schema, dtypes))
    return collect_query(scan, path.name)


def _read_markets(directory: Path, exclusions: Exclusions) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the binary markets in `directory` and all tokens. `exclusions` counts other markets."""
    token_dtypes = dict.fromkeys(("market_id", "prediction_id", "outcome"), pl.String()) | {
        "outcome_idx": pl.Int64(),
        "winner": pl.Boolean(),
    }
    required_columns = ("prediction_id", "market_id", "outcome_idx")
    tokens = _read_table(directory / TOKENS_FILE, required_columns, token_dtypes)
    tokens = tokens.unique("prediction_id").sort("market_id", "outcome_idx")
    winner = pl.col("winner")
    outcomes = tokens.group_by("market_id").agg(
        token_count=pl.len(),
        first_outcome=pl.col("outcome").first(),
        second_outcome=pl.col("outcome").last(),
        payout=pl.when(winner.any()).then(winner.first().fill_null(False) / winner.sum()),
    )
    time_columns = {
        "market_start_time": "created_at",
        "close_time": "resolved_at",
        "expiration_time": "scheduled_end",
    }
    text_dtypes = dict.fromkeys(("market_id", "event_id", "question", "category"), pl.String())
    market_dtypes = text_dtypes | dict.fromkeys(time_columns, TIME)
    markets = _read_table(directory / MARKETS_FILE, ("market_id",), market_dtypes)
    markets = markets.rename(time_columns).unique("market_id")
    markets = markets.join(outcomes, on="market_id", how="full", coalesce=True)
    markets = exclusions.filter_rows(
        markets.sort("market_id"), pl.col("token_count") == 2, "markets", "not two tokens"
    )
    # An open market repeats its scheduled end as its closing time. A closed market without a
    # winner paid 0.5 on each outcome.
    payout = pl.col("payout")
    closed_at = pl.col("resolved_at")
    has_closing_time = closed_at.ne_missing(pl.col("scheduled_end")) & closed_at.is_not_null()
    is_closed = payout.is_not_null() | has_closing_time
    markets = markets.with_columns(
        pl.when(is_closed).then(closed_at), payout=pl.when(is_closed).then(payout.fill_null(0.5))
    )
    outcome_index = pl.int_range(pl.len()).over("market_id").clip(0, 1).cast(pl.UInt8)
    tokens = tokens.select("prediction_id", "market_id", outcome=outcome_index)
    return markets.select(*MARKET_COLUMNS), tokens


def _compute_time_range(
    markets: pl.DataFrame, settings: DataSettings
) -> tuple[datetime | None, datetime | None]:
    """Return the range to read: the dates in `settings`, limited to the lifetimes of `markets`."""
    bar_duration = timedelta(microseconds=parse_duration(settings.freq))
    starts = [settings.start and settings.start - bar_duration]
    ends = [settings.cutoff]
    if markets.height and settings.has_include_filter:
        margin = timedelta(days=1)
        if not markets["created_at"].has_nulls():
            starts.append(markets["created_at"].sort()[0] - margin)
        if not markets["resolved_at"].has_nulls():
            ends.append(markets["resolved_at"].sort()[-1] + margin)
    return max(filter(None, starts), default=None), min(filter(None, ends), default=None)


def _build_partition_patterns(
    table_name: str, start: datetime | None, end: datetime | None
) -> list[str]:
    """Return glob patterns for the days from `start` to `end`, with one pattern per full month."""
    if start is None and end is None:
        return [f"{table_name}/*/*/*/*.parquet"]
    now = datetime.now(UTC)
    first_day = max(start.date() if start else FIRST_DAY, FIRST_DAY)
    last_day = (min(end or now, now) - timedelta(microseconds=1)).date()
    days = pl.date_range(first_day, last_day, eager=True).to_frame("day")
    day = pl.col("day")
    is_full_month = pl.len().over(day.dt.truncate("1mo")) == day.dt.month_end().dt.day()
    month_prefix = day.dt.strftime(f"{table_name}/year=%Y/month=%m/day=")
    day_pattern = pl.when(is_full_month).then(pl.lit("*")).otherwise(day.dt.strftime("%d"))
    pattern = month_prefix + day_pattern + "/*.parquet"
    return days.select(pattern.unique(maintain_order=True)).to_series().to_list()
