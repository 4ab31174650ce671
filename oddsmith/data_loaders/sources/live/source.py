"""The data source "polymarket"."""

import re
from datetime import UTC, datetime, timedelta
from typing import Self

import polars as pl
from pydantic import Field

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import lock_directory
from oddsmith.data_loaders.cleaning.exclusions import Exclusions
from oddsmith.data_loaders.cleaning.market_filter import filter_markets
from oddsmith.data_loaders.conversion import cast_columns
from oddsmith.data_loaders.events import extract_legs
from oddsmith.data_loaders.schema import MARKET_COLUMNS, TERMS, TIME, get_bar_dtypes
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import Source
from oddsmith.data_loaders.sources.live.archive import Archive
from oddsmith.data_loaders.sources.live.client import ApiError, Client, get_override_url
from oddsmith.data_loaders.sources.live.sync import ArchiveSync, has_complete_trades
from oddsmith.data_loaders.user_tables.trades import aggregate_trades
from oddsmith.venues.pricing import to_outcome_price

# The API lists a trade with a delay, so a bar is complete only this long after it ends.
LAG_SECONDS = 300
DEFAULT_HISTORY = timedelta(days=30)
_SITE_PATTERN = re.compile(r"(https?://)?(www\.)?polymarket\.com(/|$)", re.IGNORECASE)


class Polymarket(Source):
    """Live Polymarket data, up to the last complete bar.

    It includes the events that are scheduled to end after `start`, by default 30 days ago.
    Downloads are stored in a local archive, so each load fetches only new data.

    Attributes:
        event: An event's slug, the last part of its URL. If set, only that event is loaded, by
            default with its complete history.
        max_calls: The limit on a download's estimated number of requests. A larger download
            raises an error before it starts.

    Examples:
        >>> Polymarket(max_calls=500).with_params(event="an-event").event
        'an-event'
    """

    event: str | None = None
    max_calls: int = Field(default=5_000, ge=1)

    @classmethod
    def from_url(cls, url: str) -> Self | None:
        """Create the source for an event's page.

        Args:
            url: A URL such as "polymarket.com/event/NAME".

        Returns:
            The source, or None if `url` is not on polymarket.com.

        Examples:
            >>> Polymarket.from_url("https://polymarket.com/event/an-event").event
            'an-event'
        """
        if not _SITE_PATTERN.match(url.strip()):
            return None
        match = re.search(r"/event/([^/?#\s]+)", url)
        if match is None:
            raise OddsmithError(
                f"{url} is not the page of an event.",
                "copy a URL like polymarket.com/event/NAME, or pass --set data.event=NAME "
                "with --data polymarket.",
            )
        return cls(event=match[1])

    def read(self, settings: DataSettings) -> SourceTables:
        """Update the archive and read it. If Polymarket is unreachable, use the archive as it is.

        Args:
            settings: The date range, bar frequency and market filters.

        Returns:
            The selected markets, with bars built from their trades.
        """
        archive = Archive()
        with lock_directory(archive.directory), Client() as client:
            try:
                until = client.fetch_time() - LAG_SECONDS
            except ApiError as error:
                start, end = self._find_archived_range(archive, settings, error)
                log_line = (
                    "Polymarket cannot be reached, so this is the archived data up to "
                    f"{end:%Y-%m-%d %H:%M}."
                )
            else:
                start, end = self._compute_range(settings, until)
                sync = ArchiveSync(client, archive, _to_epoch_seconds(start), until)
                self._update_archive(sync, settings, end)
                log_line = f"Bars built from Polymarket's trades, up to {end:%Y-%m-%d %H:%M}."
            tables = self._build_tables(archive, settings, start, end)
        tables.reading += [
            log_line,
            "Events are selected by their scheduled end, regardless of their outcome.",
        ]
        return tables

    def _compute_range(
        self, settings: DataSettings, until: int
    ) -> tuple[datetime | None, datetime]:
        """Return the start, and the end of the last bar that is complete at epoch second `until`."""
        bar_seconds = parse_duration(settings.freq) // 10**6
        last_second = min(until, _to_epoch_seconds(settings.end) or until)
        end = datetime.fromtimestamp(last_second // bar_seconds * bar_seconds, UTC)
        default_start = None if self.event else end.replace(hour=0, minute=0) - DEFAULT_HISTORY
        start = settings.start or default_start
        if start is not None and start >= end:
            raise OddsmithError(
                f"No bar has been completed since data.start={start:%Y-%m-%d %H:%M}.",
                "choose an earlier data.start.",
            )
        return start, end

    def _update_archive(self, sync: ArchiveSync, settings: DataSettings, end: datetime) -> None:
        if self.event is None:
            sync.fetch_events()
        else:
            sync.fetch_event(self.event)
        listed_markets = self._read_listed_markets(sync.archive, sync.since)
        markets = _select_markets(listed_markets, settings, Exclusions())
        sync.fetch_resolutions(markets)
        sync.fetch_trades(markets, _to_epoch_seconds(end), self.max_calls)

    def _find_archived_range(
        self, archive: Archive, settings: DataSettings, error: ApiError
    ) -> tuple[datetime | None, datetime]:
        """Return the latest range in which `archive` has every market and trade, or raise `error`."""
        slug = pl.col("event_slug")
        listings = archive.read("listings", slug.is_null() | slug.eq_missing(self.event))
        coverage = archive.read_latest("spans").select("market_id", "since", "until")
        for event_slug, since, until in listings.sort("until", descending=True).rows():
            start, end = self._compute_range(settings, until)
            start_second = _to_epoch_seconds(start)
            listed_markets = self._read_listed_markets(archive, start_second)
            if listed_markets.is_empty() or (event_slug is None and since > start_second):
                continue
            markets = _select_markets(listed_markets, settings, Exclusions())
            is_complete = has_complete_trades(start_second, _to_epoch_seconds(end))
            if markets.join(coverage, "market_id", "left").select(is_complete.all()).item():
                return start, end
        raise error

    def _read_listed_markets(self, archive: Archive, since: int) -> pl.DataFrame:
        """Return the markets of `self.event`, or else of the events that end from `since` on."""
        markets = archive.read_markets()
        if self.event is None:
            return markets.filter(pl.col("event_end").dt.epoch("s") >= since)
        return markets.filter(pl.col("event_slug") == self.event)

    def _build_tables(
        self, archive: Archive, settings: DataSettings, start: datetime | None, end: datetime
    ) -> SourceTables:
        exclusions = Exclusions()
        start_second = _to_epoch_seconds(start)
        listed_markets = self._read_listed_markets(archive, start_second)
        markets = _select_markets(listed_markets, settings, exclusions).join(
            archive.read_latest("results"), "market_id", "left", maintain_order="left"
        )
        in_range = pl.col("second").is_between(start_second, _to_epoch_seconds(end), closed="left")
        is_selected = pl.col("market_id").is_in(markets["market_id"].implode())
        trades = archive.read("trades", in_range & is_selected)
        if trades.is_empty():
            raise OddsmithError(
                f"None of the {markets.height:,} selected markets has a trade in a complete bar.",
                "loosen the filters, choose an earlier data.start, or use --freq hourly.",
            )
        is_simulated = get_override_url() is not None
        return SourceTables(
            name="a stand-in for Polymarket" if is_simulated else "polymarket",
            markets=markets.select(*MARKET_COLUMNS),
            bars=_build_bars(trades, markets, exclusions),
            legs=extract_legs(listed_markets),
            terms=markets.select(*TERMS),
            simulated=is_simulated,
            selection="complete",
            snapshot=end,
            span=(start, end),
            is_filtered=True,
            exclusions=exclusions,
            can_be_mended=False,
        )


def _select_markets(
    listed_markets: pl.DataFrame, settings: DataSettings, exclusions: Exclusions
) -> pl.DataFrame:
    """Return the `listed_markets` that have two tokens and pass the filters in `settings`."""
    if listed_markets.is_empty():
        raise OddsmithError(
            "Polymarket lists no market for these dates.", "choose an earlier data.start."
        )
    has_two_tokens = pl.col("first_token") != pl.col("second_token")
    is_tradable = has_two_tokens & pl.col("condition").is_not_null()
    markets = exclusions.filter_rows(listed_markets, is_tradable, "markets", "not two tokens")
    return filter_markets(markets, settings, exclusions, "Polymarket")


def _build_bars(
    trades: pl.DataFrame, markets: pl.DataFrame, exclusions: Exclusions
) -> pl.DataFrame:
    """Aggregate `trades` into bars of the first outcome.

    Second-outcome trades are converted first, so that a bar closes at its last trade in either
    token.
    """
    market_indices = markets.select("market_id").with_row_index("market")
    rows = trades.join(market_indices, "market_id").select(
        "market",
        outcome=pl.lit(0, pl.UInt8),
        stamp=(pl.col("second") * 10**6).cast(TIME),
        close=to_outcome_price(pl.col("outcome"), pl.col("price")),
        volume="shares",
        volume_usd=pl.col("shares") * pl.col("price"),
        buy=pl.col("buy") ^ (pl.col("outcome") == 1),
        is_trade=True,
    )
    bars = aggregate_trades(rows.sort(pl.all()), {}, exclusions)
    return bars.select("market", "outcome", "stamp", *cast_columns(bars.schema, get_bar_dtypes()))


def _to_epoch_seconds(timestamp: datetime | None) -> int:
    return 0 if timestamp is None else int(timestamp.timestamp())
