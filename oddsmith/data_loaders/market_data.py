"""`MarketData`, the result of every load."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith._core.cache import MemoryCache
from oddsmith._core.console import make_printable
from oddsmith._core.durations import parse_duration
from oddsmith.charts import Table
from oddsmith.data_loaders.holdout import CLUSTER_LABEL
from oddsmith.data_loaders.indexing import find_first_bar
from oddsmith.data_loaders.metadata import DataDescription, Location
from oddsmith.data_loaders.schema import PRICES, STANDARD_COLUMNS, TERMS, VOLUMES, BarColumn
from oddsmith.data_loaders.selection_bias import Selection
from oddsmith.data_loaders.settings import DataSettings


@dataclass(frozen=True, eq=False, repr=False)
class MarketData:
    """One price series per market. A price is the probability of the market's first outcome.

    Attributes:
        bars: The traded bars, sorted by `market` and `time`, which is when a bar becomes known.
            `volume` is in shares. `in_universe` is whether the market is tradable at that time.
        markets: The metadata known at listing time. Row i describes the market whose key is i.
        resolutions: Future data, aligned with `markets`: the first outcome's `payout`, and the
            settlement time `settles_at`. Indicators and strategies cannot read it.
        membership: Aligned with `markets`. `joins_at` is when a market passes the volume filter.
            From `trusted_from`, it would be in the source whatever its outcome. `held_out` is
            whether it is in the holdout split.
        legs: Each event's markets, loaded or not, with their `listed_at`. See `events`.
        terms: For a live source, aligned with `markets`: `fee_rate`, `fee_power`, `tick`,
            `minimum_shares` and `link`. It is empty for any other source.
        exclusions: The number of markets or bars that were excluded or merged, by reason.
        end: The latest time that the data covers.
        selection: How the source selected its markets: "complete", "by_volume" or "unknown".
        gated: Whether the volume filter was applied.
        filtered_by_suspect_end_dates: Whether a filter used scheduled ends that appear to be
            actual closing times.
        simulated: Whether the data is simulated. Every result is then labelled so.
        settings: The options that it was loaded with.
        location: The source in a serializable form, from which the data can be reloaded.
        extra_columns: The `BarColumn` of each non-standard column of `bars`, such as bid and ask.
        examples: A few sample rows, as text, for each (unit, reason) in `exclusions`.
        reading: The load log, which `explain` shows.
        source: The source's name.
        cache: Results computed from this object; see `with_cache`. Derived data never inherits them.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> data = load("simulated", n_markets=20)
        >>> data.markets.height, data.universe("market_id", "close").columns
        (20, ['market_id', 'close'])
    """

    bars: pl.DataFrame
    markets: pl.DataFrame
    resolutions: pl.DataFrame
    membership: pl.DataFrame
    legs: pl.DataFrame
    exclusions: pl.DataFrame
    settings: DataSettings
    source: str
    simulated: bool
    selection: Selection
    gated: bool
    end: datetime
    filtered_by_suspect_end_dates: bool = False
    terms: pl.DataFrame = field(default_factory=TERMS.to_frame)
    location: Location = None
    extra_columns: dict[str, BarColumn] = field(default_factory=dict)
    examples: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    reading: tuple[str, ...] = ()
    # With init=False, `replace` creates a new, disabled cache, so no entry can be stale.
    cache: MemoryCache = field(default_factory=MemoryCache, init=False)

    def with_cache(self, *, store_all: bool = False) -> Self:
        """Return a copy with an empty, enabled cache. `run` and `sweep` call this themselves.

        Args:
            store_all: Store every result of `get_or_compute`, as a sweep does. By default, the
                cache stores only results that are marked `always`.

        Returns:
            A copy that shares this object's tables.

        Examples:
            >>> from oddsmith.data_loaders import load
            >>> data = load(n_markets=5).with_cache(store_all=True)
            >>> data.get_or_compute("key", lambda: 1), data.get_or_compute("key", lambda: 2)
            (1, 1)
        """
        return _copy_with(self, cache=MemoryCache(enabled=True, store_all=store_all))

    def without_cache(self) -> Self:
        """Return a copy that shares this object's tables, and has an empty, disabled cache."""
        return _copy_with(self, cache=MemoryCache())

    def get_or_compute[T](
        self, key: Hashable, compute: Callable[[], T], *, always: bool = False
    ) -> T:
        """Return the result cached under `key`, or else call `compute`.

        Use it in a strategy or a target to share slow work between the trials of a sweep.

        Args:
            key: Identifies the result. It must include every input of `compute` except this data.
            compute: A function without arguments.
            always: Cache the result in a single run too. Use it for small results.

        Returns:
            The result of `compute`. It may be shared, so do not modify it.

        Examples:
            >>> from oddsmith.data_loaders import load
            >>> data = load(n_markets=5)
            >>> data.get_or_compute("market count", lambda: data.markets.height)
            5
        """
        return self.cache.get_or_compute(key, compute, always=always)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all data that a result can depend on."""
        hasher = sha256(self.markets.hstack(self.resolutions.drop("market")).write_csv().encode())
        if self.legs["one_winner"].any():
            hasher.update(self.legs.sort(pl.all()).write_csv().encode())
        if self.is_live:
            hasher.update(self.terms.select("fee_rate", "fee_power").write_csv().encode())
        for column in self.bars:
            hasher.update(np.ascontiguousarray(column.to_physical().to_numpy()).data)
        return hasher.hexdigest()[:16]

    @property
    def is_live(self) -> bool:
        """Whether the source is the venue itself, so that order books can be requested."""
        return not self.terms.is_empty()

    @property
    def bar_length(self) -> int:
        """The length of a bar in microseconds."""
        return parse_duration(self.settings.freq)

    @property
    def missing_columns(self) -> set[str]:
        """The columns among `vwap`, the volumes and `event_id` that this source does not have."""
        null_counts = self.bars.select("vwap", *VOLUMES).null_count().row(0, named=True)
        missing = {name for name, count in null_counts.items() if count == self.bars.height}
        return missing if self.legs.height else missing | {"event_id"}

    @property
    def events(self) -> pl.DataFrame:
        """One row per event: `one_winner`, the counts of `legs` and of those `loaded`, and `complete`.

        This includes future data, so use it only for inspection. A strategy uses `event_is_whole()`.
        """
        events = self.legs.group_by("event_id").agg(
            pl.col("one_winner").first(),
            legs=pl.len(),
            loaded=pl.col("market_id").is_in(self.markets["market_id"].implode()).sum(),
        )
        return events.with_columns(complete=pl.col("legs") == pl.col("loaded")).sort("event_id")

    def universe(self, *columns: str) -> pl.DataFrame:
        """Select columns for the bars in the universe, which are the tradable bars.

        Args:
            columns: Columns of `bars` or `markets`. By default, `market_id` and all bar columns.

        Returns:
            One row per bar in the universe, sorted by market and time.

        Examples:
            >>> from oddsmith.data_loaders import load
            >>> load(n_markets=5).universe("category", "close").columns
            ['category', 'close']
        """
        columns = columns or ("market_id", *self.bars.columns)
        bar_columns = [name for name in columns if name in self.bars.columns and name != "market"]
        rows = self.bars.select("market", *bar_columns).filter(self.bars["in_universe"])
        return rows.select(name if name in rows.columns else self.lookup(name) for name in columns)

    def find_first_bar_after(
        self, duration: str | np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Find, for each bar, the first bar of the same market that is at least `duration` later.

        The result is future data: use it for a target's labels, never for a trading decision.

        Args:
            duration: One for all bars, such as "5d", or an array of microseconds, one for each bar.
            rows: The row indices in `universe()` of the bars to start from; by default all.

        Returns:
            Row indices in `universe()`, with −1 where the market has no such bar.

        Examples:
            >>> from oddsmith.data_loaders import load
            >>> int(load(n_markets=5).find_first_bar_after("1d")[-1])
            -1
        """
        bars = self.universe("market", "time")
        market = bars["market"].to_numpy()
        time = bars["time"].to_physical().to_numpy()
        start = slice(None) if rows is None else rows
        target_times = time[start] + (
            parse_duration(duration) if isinstance(duration, str) else duration
        )
        indices = find_first_bar(market, time, market[start], target_times)
        is_same_market = (indices < len(market)) & (
            market.take(indices, mode="clip") == market[start]
        )
        return np.where(is_same_market, indices, -1)

    def until(self, end: datetime) -> MarketData:
        """Truncate the data to what was known at a time.

        Args:
            end: A timezone-aware time. Later bars are dropped, and later resolutions become null.

        Returns:
            A truncated copy, with the same markets.

        Examples:
            >>> from oddsmith.data_loaders import load
            >>> data = load(n_markets=5)
            >>> data.until(data.bars["time"].min()).resolutions["payout"].null_count()
            5
        """
        known_resolutions = pl.when(pl.col("settles_at") <= end).then(
            pl.col("payout", "settles_at")
        )
        bars = self.bars.filter(pl.col("time") <= end)
        resolutions = self.resolutions.with_columns(known_resolutions)
        # Store the cutoff in the settings, so that a reload is truncated too.
        settings = self.settings.model_copy(update={"end": min(end, self.settings.end or end)})
        return replace(
            self, bars=bars, resolutions=resolutions, settings=settings, end=min(end, self.end)
        )

    def lookup(self, column: str) -> pl.Expr:
        """Look up a column of `markets` by the `market` key of another frame.

        Args:
            column: The name of a column of `markets`.

        Returns:
            An expression named `column`, for any frame that has a `market` column.

        Examples:
            >>> from oddsmith.data_loaders import load
            >>> data = load(n_markets=5)
            >>> data.resolutions.select(data.lookup("question"), "payout").columns
            ['question', 'payout']
        """
        return pl.lit(self.markets[column]).gather(pl.col("market")).alias(column)

    @cached_property
    def clusters(self) -> np.ndarray:
        """Each market's cluster index, which is equal for markets whose prices may be correlated.

        A market's cluster is its event, else the week of its scheduled end, else the market alone.
        """
        return self.markets.select(CLUSTER_LABEL.rank("dense") - 1).to_series().to_numpy()

    def to_frame(self) -> pl.DataFrame:
        """Export the bars as one flat table, from which `load` restores the same bars.

        Returns:
            One row per bar, with its market's metadata. That includes the payout, which is future data.

        Examples:
            >>> from oddsmith.data_loaders import load
            >>> load(n_markets=5).to_frame().columns[:3]
            ['market_id', 'stamp', 'open']
        """
        metadata = self.markets.hstack(self.resolutions.select("payout", resolved_at="settles_at"))
        if self.gated:
            metadata = metadata.hstack(self.membership.select("joins_at", "trusted_from"))
        bars = self.bars.select("market", "time", *STANDARD_COLUMNS, *self.extra_columns)
        return bars.join(metadata, on="market", maintain_order="left").select(
            "market_id",
            (pl.col("time") - timedelta(microseconds=self.bar_length)).alias("stamp"),
            pl.exclude("market", "market_id", "time"),
            simulated=self.simulated,
            selection=pl.lit(self.selection),
        )

    def to_dataset(self) -> Any:
        """Return the table of `to_frame` as a `datasets.Dataset`."""
        from datasets import Dataset

        return Dataset.from_polars(self.to_frame())

    def explain(self) -> str:
        """Return text that describes how the source was read, and what was merged or excluded."""
        counts = [f"{unit}, {reason}: {count:,}" for unit, reason, count in self.exclusions.rows()]
        lines = [*self.reading, *([f"Counted: {'; '.join(counts)}."] if counts else [])]
        size = f"markets {self.markets.height:,}, bars {self.bars.height:,}"
        return "\n  ".join([f"Read {self.source}: {size}.", *lines])

    def describe(self) -> DataDescription:
        """Return the source, size, date range, settings and fingerprint, as a saved run stores them."""
        first_time, last_time = self.bars.select(first=pl.min("time"), last=pl.max("time")).row(0)
        return DataDescription(
            source=self.source,
            simulated=self.simulated,
            location=self.location,
            fingerprint=self.fingerprint,
            selection=self.selection,
            gated=self.gated,
            n_markets=self.markets.height,
            n_bars=self.bars.height,
            first_bar=first_time.date(),
            last_bar=last_time.date(),
            settings=self.settings,
        )

    def _repr_html_(self) -> str:
        first_bars = self.bars.head(5).select(
            self.lookup("market_id"), pl.col("time").cast(pl.String).str.head(16), *PRICES, "volume"
        )
        formats = dict.fromkeys(PRICES, ".3f") | {"volume": ",.0f"}
        tables = (
            Table("First bars", repr(self), first_bars, formats),
            Table("Exclusions", "", self.exclusions),
        )
        return "".join(table._repr_html_() for table in tables if table.data.height)

    def __repr__(self) -> str:
        label = "SIMULATED, " if self.simulated else ""
        return make_printable(f"MarketData({label}{self.describe()})")


def attach_location(
    data: MarketData, location: Location, table_paths: dict[str, str]
) -> MarketData:
    """Return a copy of `data` with the `location` and the settings' `table_paths` that reload it."""
    settings = data.settings.model_copy(update=table_paths)
    return _copy_with(data, location=location, settings=settings, cache=MemoryCache())


def _copy_with[T: MarketData](data: T, **changes: object) -> T:
    """Copy `data` with its computed `fingerprint` and `clusters`. `changes` must not affect those."""
    copied = copy.copy(data)
    vars(copied).update(changes)
    return copied
