"""Incremental download of the markets, resolutions and trades that the archive lacks."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from oddsmith._core.console import track_progress, track_stage
from oddsmith._core.errors import OddsmithError
from oddsmith._core.parallel import parallel_map
from oddsmith.charts.number_format import format_count
from oddsmith.data_loaders.sources.live import responses
from oddsmith.data_loaders.sources.live.archive import TABLE_SCHEMAS, Archive
from oddsmith.data_loaders.sources.live.client import (
    MAX_REQUESTS_PER_WINDOW,
    WINDOW_SECONDS,
    Client,
)

MARKETS_PER_REQUEST = 20
EVENTS_PER_REQUEST = 100
TRADES_PER_REQUEST = 1000
DOWNLOAD_THREADS = 4
# A download is saved after this many batches, and whenever it stops.
BATCHES_PER_SEGMENT = 50
# Rough averages, used only to estimate the size of a download.
DOLLARS_PER_TRADE = 100
BYTES_PER_TRADE = 800
SECONDS_PER_DAY = 86_400
_since = pl.col("since")
_until = pl.col("until")


@dataclass
class ArchiveSync:
    """One synchronization of the archive with Polymarket. All times are epoch seconds.

    Attributes:
        client: The API client.
        archive: The archive to append to. The caller must hold its directory's lock.
        since: Earlier trades, and events that end earlier, are not requested.
        until: The API is assumed to list all trades before this time.
    """

    client: Client
    archive: Archive
    since: int
    until: int

    def fetch_event(self, slug: str) -> None:
        """Archive the markets of the event `slug`."""
        events = [
            event
            for closed in (False, True)
            for event in self.client.iter_events(slug=slug, closed=closed)
        ]
        if not events and self.archive.read("markets", pl.col("event_slug") == slug).is_empty():
            raise OddsmithError(
                f"Polymarket has no event {slug!r}.", "copy the URL of the event's page again."
            )
        self._save_listing(responses.parse_markets(events), slug)

    def fetch_events(self) -> None:
        """Archive the markets of all events that end after `since`."""
        listings = self.archive.read("listings", pl.col("event_slug").is_null())
        listing_times = listings.filter(_since <= self.since)["until"].to_list()
        closed_since = max([self.since, *(time - SECONDS_PER_DAY for time in listing_times)])
        with track_stage("Listing Polymarket's markets"):
            # List open events first, so that one that closes between the requests is not missed.
            frames = [
                responses.parse_markets(
                    self.client.iter_events(closed=closed, end_date_min=_format_iso_time(since))
                )
                for closed, since in ((False, self.since), (True, closed_since))
            ]
            missing_events = self._find_missing_events(pl.concat(frames))
            for batch in missing_events.iter_slices(EVENTS_PER_REQUEST):
                for closed in (False, True):
                    events = self.client.iter_events(id=batch["event_id"].to_list(), closed=closed)
                    frames.append(responses.parse_markets(events))
        self._save_listing(pl.concat(frames), None)

    def fetch_resolutions(self, markets: pl.DataFrame) -> None:
        """Archive the payouts of those `markets` that have newly resolved.

        The listing is not sufficient: a closed market can still be disputed, and a resolved
        market can be listed as open or not at all.
        """
        pending = markets.join(self.archive.read("results"), "market_id", "anti")
        batches = pending.filter(~pl.col("is_final")).iter_slices(MARKETS_PER_REQUEST)
        pages = parallel_map(
            self.client.fetch_resolutions, (batch["condition"].to_list() for batch in batches)
        )
        resolutions = responses.parse_resolutions([row for page in pages for row in page])
        payout = (
            pl.when("is_resolved")
            .then(pl.coalesce("reported_payout", "decided_price", "oracle_payout"))
            .when(pl.col("is_resolved").is_null() & ~pl.col("is_in_doubt"))
            .then("decided_price")
        )
        results = pending.join(resolutions, "condition", "left").with_columns(
            payout=payout,
            resolved_at=pl.col("closed_at").fill_null(datetime.fromtimestamp(self.until, UTC)),
        )
        self.archive.append(results=results.filter(pl.col("payout").is_between(0, 1)))

    def fetch_trades(self, markets: pl.DataFrame, end: int, max_calls: int) -> None:
        """Archive the missing trades of `markets` up to `end`.

        Raise before downloading if the estimated number of requests exceeds `max_calls`.
        """
        incomplete = self._find_incomplete_markets(markets, end)
        if incomplete.is_empty():
            return
        batches = list(incomplete.iter_slices(MARKETS_PER_REQUEST))
        request_count, description = _estimate_download(incomplete, len(batches))
        if request_count > max_calls:
            raise OddsmithError(
                f"This load would fetch {description}. The limit is max_calls={max_calls}.",
                "narrow it with data.categories, data.min_length, data.words or a later "
                f"data.start; or pass --set data.max_calls={request_count}.",
            )
        unsaved_batches: list[tuple[pl.DataFrame, pl.DataFrame]] = []
        executor = ThreadPoolExecutor(DOWNLOAD_THREADS)
        try:
            futures = [executor.submit(self._fetch_trade_batch, batch) for batch in batches]
            for future in track_progress(futures, f"Fetching {description}"):
                unsaved_batches.append(future.result())
                if len(unsaved_batches) == BATCHES_PER_SEGMENT:
                    self._flush_batches(unsaved_batches)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            self._flush_batches(unsaved_batches)

    def _find_missing_events(self, listed_markets: pl.DataFrame) -> pl.DataFrame:
        """Return the ids of the archived, unresolved events that `listed_markets` omits."""
        has_final_price = pl.col("decided_price").is_not_null() & ~pl.col("is_in_doubt")
        return (
            self.archive.read_markets()
            .join(self.archive.read("results"), "market_id", "anti")
            .filter(~has_final_price, pl.col("event_end").dt.epoch("s") >= self.since)
            .select("event_id")
            .unique()
            .join(listed_markets, "event_id", "anti")
            .sort("event_id")
        )

    def _save_listing(self, markets: pl.DataFrame, slug: str | None) -> None:
        markets = markets.unique("market_id", keep="last", maintain_order=True)
        changed_markets = markets.join(
            self.archive.read_latest("markets"), markets.columns, "anti", nulls_equal=True
        )
        listing = pl.DataFrame(
            [(slug, self.since, self.until)], TABLE_SCHEMAS["listings"], orient="row"
        )
        self.archive.append(markets=changed_markets, listings=listing)

    def _find_incomplete_markets(self, markets: pl.DataFrame, end: int) -> pl.DataFrame:
        """Return the `markets` that lack trades before `end`, with the time to `fetch_from`."""
        coverage = self.archive.read_latest("spans").rename({"dollars": "archived_dollars"})
        covers_start = (_since <= self.since).fill_null(False)
        fetch_from = (
            pl.when(covers_start).then(_until).otherwise(pl.min_horizontal(_until, self.since))
        )
        archived_dollars = pl.when(covers_start).then("archived_dollars").otherwise(0)
        return (
            markets.join(coverage, "market_id", "left")
            .filter(~has_complete_trades(self.since, end))
            .with_columns(fetch_from=fetch_from, new_dollars=pl.col("dollars") - archived_dollars)
            .sort("fetch_from", "market_id")
        )

    def _fetch_trade_batch(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the new trades of the markets in `batch`, and their updated rows of "spans"."""
        tokens = responses.index_tokens(batch)
        pages = []
        for page in self.client.iter_trade_pages(batch["condition"].to_list()):
            pages.append(responses.parse_trades(page, tokens))
            if (pages[-1]["second"] < batch["fetch_from"][0]).any():
                break
        # Trades have no id, so they are deduplicated by time range.
        trade_time = pl.col("second")
        is_archived = trade_time.is_between(_since, _until, closed="left").fill_null(False)
        is_new = trade_time.is_between("fetch_from", self.until, closed="left") & ~is_archived
        ranges = batch.select("market_id", "since", "until", "fetch_from")
        trades = pl.concat(pages).join(ranges, "market_id", maintain_order="left").filter(is_new)
        coverage = batch.with_columns(
            since=pl.min_horizontal(_since, self.since), until=pl.max_horizontal(_until, self.until)
        )
        return trades, coverage

    def _flush_batches(self, unsaved_batches: list[tuple[pl.DataFrame, pl.DataFrame]]) -> None:
        batches = list(unsaved_batches)
        unsaved_batches.clear()  # Clear first, so that an interruption cannot save them twice.
        if batches:
            trades, coverage = zip(*batches, strict=True)
            self.archive.append(trades=pl.concat(trades), spans=pl.concat(coverage))


def has_complete_trades(start: int, end: int) -> pl.Expr:
    """Return an expression for whether all of a market's trades from `start` to `end` are archived.

    It applies to markets joined with their row of the table "spans".
    """
    covers_end = (_until >= end) | (_until > pl.col("closed_at").dt.epoch("s"))
    is_created_later = pl.col("created_at").dt.epoch("s") >= end
    return (((_since <= start) & covers_end) | is_created_later).fill_null(False)


def _estimate_download(markets: pl.DataFrame, batch_count: int) -> tuple[int, str]:
    """Return the estimated number of requests for the trades of `markets`, and a description."""
    trade_count = float(markets["new_dollars"].clip(0).sum()) / DOLLARS_PER_TRADE
    request_count = batch_count + int(trade_count // TRADES_PER_REQUEST)
    minutes = -(-request_count * WINDOW_SECONDS // (MAX_REQUESTS_PER_WINDOW * 60))
    description = (
        f"the trades of {format_count(markets.height, 'market')}: roughly "
        f"{format_count(request_count, 'request')}, {trade_count * BYTES_PER_TRADE / 1e6:,.0f} MB "
        f"and {format_count(minutes, 'minute')}"
    )
    return request_count, description


def _format_iso_time(epoch_seconds: int) -> str:
    return f"{datetime.fromtimestamp(epoch_seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
