"""The cleaning pipeline: merge bars, derive settlement times, and apply filters and the holdout."""

from datetime import UTC, datetime, timedelta

import polars as pl

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError, require_columns
from oddsmith.data_loaders.cleaning.bars import clean_bars
from oddsmith.data_loaders.cleaning.market_filter import filter_markets
from oddsmith.data_loaders.end_date_leakage import NEAR_RESOLVED_MARGIN, has_end_date_leakage
from oddsmith.data_loaders.events import extract_legs
from oddsmith.data_loaders.holdout import assign_holdout
from oddsmith.data_loaders.market_data import MarketData
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.selection_bias import Selection, compute_entry_times
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.venues.pricing import to_outcome_price

MAX_BUCKETS_PER_MARKET = 5_000_000
MAX_TOTAL_BUCKETS = 2_000_000_000
# A few events are resolved in error. Above this fraction, the `one_winner` flag itself is wrong.
MAX_MULTIPLE_WINNER_FRACTION = 0.1

# The columns of `MarketData.markets`. All are known at listing time.
LISTING_COLUMNS = (
    *("market", "market_id", "question", "category", "event_id"),
    *("first_outcome", "second_outcome", "opened_at", "scheduled_end"),
)

_TIME = pl.col("time")
_SCHEDULED_END = pl.col("scheduled_end")
_PAYOUT = pl.col("payout")


def build_market_data(source: SourceTables, settings: DataSettings) -> MarketData:
    """Clean and filter `source` according to `settings`. Every load passes through this function."""
    if source.span is not None:
        settings = settings.model_copy(update=dict(zip(("start", "end"), source.span, strict=True)))
    bars, markets = _clean_tables(source, settings)
    snapshot: datetime = markets.select(
        pl.max_horizontal(
            pl.col("last_bar").max(),
            pl.col("resolved_at").filter(_PAYOUT.is_not_null()).max(),
            pl.lit(source.snapshot, TIME),
        )
    ).item()
    selection = settings.selection or source.selection
    corrects_bias = settings.point_in_time and selection != "complete"
    entry_times = (
        _get_entry_times(source, bars, markets, selection, snapshot) if corrects_bias else None
    )
    if entry_times is None:
        markets = markets.with_columns(joins_at="first_bar", trusted_from=pl.lit(None, TIME))
    else:
        markets = markets.hstack(entry_times)
    markets = markets.with_columns(held_out=assign_holdout(markets, bars, settings.holdout_share))

    filter_rows = source.exclusions.filter_rows
    legs = _build_legs(source, markets)
    # If scheduled ends are really closing times, a filter on length selects markets by outcome.
    filtered_by_suspect_end_dates = (
        settings.filters_by_length
        and not settings.true_ends
        and has_end_date_leakage(markets, bars)
    )
    if not source.is_filtered:
        markets = filter_markets(markets, settings, source.exclusions, source.name)
    if settings.cohort == "development":
        markets = filter_rows(markets, ~pl.col("held_out"), "markets", "held out")
    if corrects_bias and selection == "by_volume" and source.gate is None:
        # Of the markets scheduled to end later, the source has only those that resolved early.
        ends_by_snapshot = _SCHEDULED_END.is_null() | _SCHEDULED_END.le(snapshot)
        markets = filter_rows(
            markets, ends_by_snapshot, "markets", "scheduled to end after the snapshot"
        )
    bars, markets = _filter_bars(bars, markets, source, settings)

    end: datetime = markets.select(pl.max_horizontal(pl.col("settles_at").max(), snapshot)).item()
    end = min(end, settings.cutoff or end)
    resolution = pl.when(pl.col("settles_at") <= end).then(pl.col("payout", "settles_at"))
    markets = markets.with_columns(market=pl.int_range(pl.len(), dtype=pl.UInt32))
    return MarketData(
        bars=bars,
        markets=markets.select(*LISTING_COLUMNS),
        resolutions=markets.select("market", resolution),
        membership=markets.select("joins_at", "trusted_from", "held_out"),
        legs=legs.join(markets, on="event_id", how="semi", maintain_order="left"),
        terms=markets.select("market_id").join(source.terms, on="market_id", maintain_order="left"),
        exclusions=source.exclusions.to_frame(),
        settings=settings,
        extra_columns=source.extra_columns,
        source=source.name,
        simulated=source.simulated,
        selection=selection,
        gated=entry_times is not None,
        filtered_by_suspect_end_dates=filtered_by_suspect_end_dates,
        examples=source.exclusions.format_samples(source.markets["market_id"]),
        reading=tuple(source.reading),
        end=end,
    )


def _clean_tables(
    source: SourceTables, settings: DataSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return all usable bars of `source`, and the markets that have at least one."""
    bar_length = parse_duration(settings.freq)
    require_columns(source.bars.columns, settings.extra_columns, source.name)
    source.markets = _remove_sentinel_dates(source)
    bars = clean_bars(source, bar_length)
    source.bars = source.bars.clear()  # The raw rows are most of the memory in use.
    bars = pl.DataFrame(bars.drop_in_place(name).rechunk() for name in bars.columns)
    source.exclusions.record_rows(
        bars, pl.col("token_gap").abs() > 0.2, "suspect bars", "the tokens disagree by over 0.2"
    )
    markets = _add_lifetimes(source, bars, bar_length)
    if markets.is_empty():
        hint = "check the source's prices, volumes and resolved_at."
        raise _make_empty_universe_error(source, "bars", hint)
    return bars, markets


def _get_entry_times(
    source: SourceTables,
    bars: pl.DataFrame,
    markets: pl.DataFrame,
    selection: Selection,
    snapshot: datetime,
) -> pl.DataFrame | None:
    """Return the volume filter's times that `source` stores, or else compute them."""
    if source.gate is None:
        return compute_entry_times(bars, markets, selection, snapshot)
    stored_times = markets.join(source.gate, on="market_id", how="left", maintain_order="left")
    return stored_times.select("joins_at", "trusted_from")


def _remove_sentinel_dates(source: SourceTables) -> pl.DataFrame:
    """Return the markets of `source` without dates such as 1970 (unknown) or 9999 (never)."""
    dates = pl.col("created_at", "scheduled_end", "resolved_at")
    min_date = datetime(1980, 1, 1, tzinfo=UTC)
    max_date = datetime(2100, 1, 1, tzinfo=UTC)
    is_plausible = dates.is_between(min_date, max_date)
    source.exclusions.record_rows(
        source.markets,
        pl.any_horizontal(~is_plausible),
        "suspect markets",
        "a date outside 1980–2100, not used",
    )
    markets = source.markets.with_columns(_SCHEDULED_END.clip(upper_bound=max_date))
    return markets.with_columns(pl.when(is_plausible).then(dates))


def _add_lifetimes(source: SourceTables, bars: pl.DataFrame, bar_length: int) -> pl.DataFrame:
    """Return the markets of `source` that have `bars`, with `opened_at` and `settles_at`."""
    lifetimes = bars.group_by("market").agg(
        first_bar=_TIME.first(),
        last_bar=_TIME.last(),
        last_close=pl.col("close").last(),
        lifetime_volume=pl.col("volume_usd").sum(),
    )
    markets = source.markets.with_row_index("market").join(
        lifetimes, on="market", how="left", maintain_order="left"
    )
    last_bar = pl.col("last_bar")
    markets = source.exclusions.filter_rows(
        markets, last_bar.is_not_null(), "markets", "no usable bar"
    )
    _validate_bucket_counts(markets, bar_length)
    last_close = pl.col("last_close")
    longshot_price = pl.min_horizontal(last_close, to_outcome_price(1, last_close))
    inferred_resolution_time = (
        pl.when(longshot_price <= NEAR_RESOLVED_MARGIN)
        .then(last_bar + timedelta(days=1))
        .otherwise(pl.max_horizontal(last_bar, _SCHEDULED_END) + timedelta(days=8))
    )
    resolution_time = pl.coalesce("resolved_at", inferred_resolution_time).dt.epoch("us")
    # Like a bar, a resolution is known when its bucket ends.
    bucket_end = ((resolution_time + bar_length - 1) // bar_length * bar_length).cast(TIME)
    first_bucket_start = pl.col("first_bar") - timedelta(microseconds=bar_length)
    return markets.with_columns(
        opened_at=pl.min_horizontal("created_at", first_bucket_start),
        settles_at=pl.when(_PAYOUT.is_not_null()).then(pl.max_horizontal(bucket_end, last_bar)),
    )


def _validate_bucket_counts(markets: pl.DataFrame, bar_length: int) -> None:
    lifetime = pl.col("last_bar") - pl.col("first_bar")
    max_lifetime = MAX_BUCKETS_PER_MARKET * pl.lit(timedelta(microseconds=bar_length))
    long_markets = markets.filter(lifetime > max_lifetime)
    if long_markets.height:
        row = long_markets.row(0, named=True)
        raise OddsmithError(
            f"Market {row['market_id']} runs from {row['first_bar']:%Y-%m-%d} to "
            f"{row['last_bar']:%Y-%m-%d}, more than the limit of {MAX_BUCKETS_PER_MARKET:,} bars.",
            "correct or remove the row with the wrong date.",
        )
    bucket_count = markets.select((lifetime.dt.total_microseconds() // bar_length).sum()).item()
    if bucket_count > MAX_TOTAL_BUCKETS:
        raise OddsmithError(
            f"The markets' lifetimes total {bucket_count:,} bars; the limit is "
            f"{MAX_TOTAL_BUCKETS:,}.",
            "use longer bars, or fewer markets.",
        )


def _filter_bars(
    bars: pl.DataFrame, markets: pl.DataFrame, source: SourceTables, settings: DataSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Restrict `bars` and `markets` to each other and to the dates in `settings`.

    The bars get `in_universe`, and their `market` becomes a row index in the remaining markets.
    """
    filter_rows = source.exclusions.filter_rows

    def has_market_in(frame: pl.DataFrame) -> pl.Expr:
        return pl.col("market").is_in(frame["market"].unique().implode())

    bars = filter_rows(bars, has_market_in(markets), "bars", "of an excluded market")
    if settings.start is not None:
        bars = filter_rows(bars, _TIME.gt(settings.start), "bars", "before the start date")
    if settings.end is not None:
        bars = filter_rows(bars, _TIME.le(settings.end), "bars", "after the end date")
    if settings.cutoff is not None:
        bars = filter_rows(bars, _TIME.le(settings.cutoff), "bars", "held out")
    markets = filter_rows(markets, has_market_in(bars), "markets", "no bar between the dates")
    bars = bars.with_columns(pl.col("market").rle_id().cast(pl.UInt32).set_sorted())
    has_joined = _TIME.ge(pl.lit(markets["joins_at"]).gather(pl.col("market")))
    bars = bars.with_columns(in_universe=has_joined.fill_null(False))
    never_joined = bars.group_by("market").agg(~pl.col("in_universe").any())["in_universe"]
    source.exclusions.add("markets", "never passed the volume gate", never_joined.sum())
    source.exclusions.add("bars", "before the volume gate", (~bars["in_universe"]).sum())
    if not bars["in_universe"].any():
        raise _make_empty_universe_error(
            source,
            "markets",
            "relax those filters, widen data.start or data.end, or reduce the holdout. "
            "--set data.point_in_time=false disables the snapshot rule and the volume filter.",
        )
    return bars, markets


def _make_empty_universe_error(source: SourceTables, unit: str, hint: str) -> OddsmithError:
    exclusion_rows = source.exclusions.to_frame().filter(unit=unit).rows()
    counts = "; ".join(f"{reason}: {count:,}" for _, reason, count in exclusion_rows)
    return OddsmithError(
        f"The universe is empty: all {unit} of {source.name} were excluded ({counts}).", hint
    )


def _build_legs(source: SourceTables, markets: pl.DataFrame) -> pl.DataFrame:
    """Return each leg's `event_id`, `market_id`, `one_winner` and `listed_at`.

    `markets` are the markets of `source` that have bars.
    """
    legs = extract_legs(source.markets) if source.legs is None else source.legs
    metadata = markets.select("market_id", "opened_at", "payout")
    legs = legs.join(metadata, on="market_id", how="left", maintain_order="left")
    _validate_winner_counts(legs.filter("one_winner"), source)
    # A first bar cannot replace a missing listing time: it would leak which legs the source has.
    created_at = pl.col("created_at")
    listed_at = pl.when(created_at.is_not_null()).then(pl.min_horizontal(created_at, "opened_at"))
    return legs.select("event_id", "market_id", "one_winner", listed_at=listed_at)


def _validate_winner_counts(legs: pl.DataFrame, source: SourceTables) -> None:
    events = legs.drop_nulls("payout").group_by("event_id").agg(_PAYOUT.sum())
    invalid_events = events.filter(_PAYOUT > 1.01).sort("event_id")
    invalid_count = invalid_events.height
    if invalid_count > MAX_MULTIPLE_WINNER_FRACTION * events.height and source.can_be_mended:
        raise OddsmithError(
            f"{invalid_count:,} of the {events.height:,} resolved events with one_winner have more "
            f"than one winner, such as {invalid_events['event_id'][0]}.",
            "set one_winner only where at most one market's first outcome can win.",
        )
    source.exclusions.add("suspect events", "one_winner, but several won", invalid_count)
