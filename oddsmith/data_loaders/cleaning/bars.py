"""Validate the rows of both outcome tokens, and merge them into one bar per market and bucket."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from oddsmith._core.console import track_stage
from oddsmith._core.durations import DAY
from oddsmith._core.errors import OddsmithError
from oddsmith._core.parallel import parallel_map
from oddsmith.data_loaders.cleaning.exclusions import SAMPLE_SIZE, Exclusions
from oddsmith.data_loaders.indexing import iter_market_batches
from oddsmith.data_loaders.schema import PRICES, QUOTES, STANDARD_COLUMNS, TIME, VOLUMES, BarColumn
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.venues.pricing import PRICE_DECIMALS

MAX_YEARS = 30
MAX_DROPPED_FRACTION = 0.01
MIN_TICK = 0.0001

_BUCKET_BITS = 32
_MARKET = pl.col("market")
_CLOSE = pl.col("close")
_HAS_VOLUME = pl.coalesce("volume", "volume_usd").fill_null(0) > 0


def clean_bars(source: SourceTables, bar_length: int) -> pl.DataFrame:
    """Validate the rows of `source`, and merge them into bars of `bar_length` microseconds.

    The result is sorted by market and time. Dropped rows are counted in `source.exclusions`.
    """
    filter_rows = source.exclusions.filter_rows
    rows = filter_rows(source.bars, _MARKET.is_not_null(), "bars", "of no listed market")
    is_complete = pl.col("stamp").is_not_null() & _CLOSE.is_not_null()
    rows = filter_rows(rows, is_complete, "bars", "no time or no close")
    if rows.is_empty():
        raise OddsmithError(
            f"{source.name} has no bar with a time, a close and a listed market.",
            "check that the ids in the bars match those in the table of markets.",
        )
    rows = _validate_ranges(rows, source)
    _validate_dates(rows, source)
    _record_suspect_bars(rows, source)
    has_volume = rows.select(_HAS_VOLUME.any()).item()
    if not has_volume:
        rows = rows.with_columns(pl.lit(None, rows.schema[name]).alias(name) for name in VOLUMES)

    column_rules = STANDARD_COLUMNS | source.extra_columns

    def merge_batch(batch: pl.DataFrame) -> tuple[pl.DataFrame, Exclusions]:
        exclusions = Exclusions()  # One per batch, because batches run in parallel.
        batch = _drop_unusable_rows(batch, replace(source, exclusions=exclusions), has_volume)
        batch = _assign_buckets(batch, column_rules, bar_length)
        batch = _merge_bucket_rows(batch, column_rules, exclusions)
        return _merge_tokens(batch, column_rules, bar_length), exclusions

    with track_stage("Merging bars"):
        results = parallel_map(merge_batch, iter_market_batches(rows))
    for _, batch_exclusions in results:
        source.exclusions.merge(batch_exclusions)
    return pl.concat(bars for bars, _ in results)


def _validate_ranges(rows: pl.DataFrame, source: SourceTables) -> pl.DataFrame:
    """Raise on an out-of-range value in `rows`. If `source` is read-only, drop a few instead."""
    quote_columns = [name for name in QUOTES if name in source.extra_columns]
    for name in (*STANDARD_COLUMNS, *quote_columns):
        is_price = name not in VOLUMES
        # A VWAP is a quotient, so rounding error can take it above 1.
        upper_bound = 1 + 1e-9 if is_price else np.finfo(float).max
        is_invalid = ~rows[name].cast(pl.Float64).is_between(0, upper_bound)
        max_dropped = max(MAX_DROPPED_FRACTION * rows.height, 3)
        if not source.can_be_mended and is_invalid.sum() <= max_dropped:
            rows = source.exclusions.filter_rows(
                rows, ~pl.lit(is_invalid).fill_null(False), "bars", f"an impossible {name}"
            )
        elif is_invalid.any():
            row = rows.filter(is_invalid).row(0, named=True)
            raise OddsmithError(
                f"{source.name} has {is_invalid.sum():,} bars whose {name} is "
                f"{'outside 0–1' if is_price else 'negative or infinite'}, such as {row[name]:g} "
                f"in market {source.markets['market_id'][row['market']]} at "
                f"{row['stamp']:%Y-%m-%d %H:%M}.",
                "prices are probabilities: divide cents by 100, or remove those rows."
                if is_price
                else "correct or remove those rows.",
            )
    return rows


def _validate_dates(rows: pl.DataFrame, source: SourceTables) -> None:
    timestamps = rows["stamp"].to_physical().to_numpy()
    duration = int(timestamps.max()) - int(timestamps.min())
    if duration > MAX_YEARS * 366 * DAY or not 0 <= timestamps[0] < 2**53:
        outlier_index = int(np.abs(timestamps - np.median(timestamps)).argmax())
        market_id = source.markets["market_id"][rows["market"][outlier_index]]
        outlier_date = np.datetime64(int(timestamps[outlier_index]), "us").astype("datetime64[D]")
        raise OddsmithError(
            f"{source.name} spans more than the limit of {MAX_YEARS} years, or lies outside "
            f"1970–2250: market {market_id} has a bar dated {outlier_date}.",
            "correct or remove the rows with the wrong date.",
        )


def _record_suspect_bars(rows: pl.DataFrame, source: SourceTables) -> None:
    low = pl.col("low")
    high = pl.col("high")
    record = partial(source.exclusions.record_rows, rows, unit="suspect bars")
    record(high < low, reason="high below low, repaired")
    record(
        (high >= low) & ~_CLOSE.is_between(low, high), reason="close beyond high or low, repaired"
    )
    if "bid" in source.extra_columns:
        record(pl.col("bid") > pl.col("ask"), reason="bid above ask, not traded at")


def _drop_unusable_rows(rows: pl.DataFrame, source: SourceTables, has_volume: bool) -> pl.DataFrame:
    filter_rows = source.exclusions.filter_rows
    timestamp = pl.col("stamp")
    is_after_resolution = timestamp > pl.lit(source.markets["resolved_at"]).gather(_MARKET)
    rows = filter_rows(
        rows, ~is_after_resolution.fill_null(False), "bars", "stamped after resolution"
    )
    is_placeholder = (_CLOSE == 0.5) & ~_HAS_VOLUME
    if rows.select(is_placeholder.any()).item():
        first_price_time = pl.when(~is_placeholder).then(timestamp).min().over("market", "outcome")
        rows = filter_rows(
            rows, timestamp >= first_price_time, "bars", "leading placeholder of 0.5"
        )
    return filter_rows(rows, _HAS_VOLUME, "bars", "no volume traded") if has_volume else rows


def _assign_buckets(rows: pl.DataFrame, columns: Iterable[str], bar_length: int) -> pl.DataFrame:
    """Derive missing prices and volumes, and sort by a `key` that packs market, bucket and outcome."""
    price = pl.coalesce("vwap", "close").clip(MIN_TICK)
    bucket = pl.col("stamp").dt.epoch("us") // bar_length + 2 ** (_BUCKET_BITS - 1)
    rows = rows.with_columns(
        key=(_MARKET.cast(pl.Int64) * 2**_BUCKET_BITS + bucket) * 2 + pl.col("outcome"),
        open=pl.coalesce("open", "close"),
        high=pl.max_horizontal(*PRICES),
        low=pl.min_horizontal(*PRICES),
        volume=pl.coalesce("volume", pl.col("volume_usd") / price),
        volume_usd=pl.coalesce("volume_usd", pl.col("volume") * price),
    )
    # `close` comes first, so that it breaks ties between rows with the same timestamp.
    other_columns = (name for name in columns if name != "close")
    return rows.select("key", "stamp", "close", *other_columns).sort("key")


def _merge_bucket_rows(
    rows: pl.DataFrame, column_rules: dict[str, BarColumn], exclusions: Exclusions
) -> pl.DataFrame:
    """Aggregate the `rows` of one token in one bucket. Exact duplicates count once."""
    key = pl.col("key")
    has_equal_neighbour = key.eq_missing(key.shift()) | key.eq_missing(key.shift(-1))
    is_repeated = rows.select(has_equal_neighbour).to_series()
    if not is_repeated.any():
        return rows
    repeated_rows = rows.filter(is_repeated)
    # Comparing full rows is slow, and only rows with the same timestamp can be equal.
    is_tied = repeated_rows.select(pl.struct("key", "stamp").is_duplicated()).to_series()
    tied_rows = repeated_rows.filter(is_tied)
    distinct_rows = pl.concat([repeated_rows.filter(~is_tied), tied_rows.unique()])
    # With tied timestamps, sort by every column, so that the close is independent of row order.
    sorted_rows = distinct_rows.sort(rows.columns if tied_rows.height else ["key", "stamp"])
    merged_rows = sorted_rows.group_by("key", maintain_order=True).agg(
        pl.col("stamp").last(),
        **{name: rule.aggregate_rows(name) for name, rule in column_rules.items()},
    )

    market = (key // 2 ** (_BUCKET_BITS + 1)).alias("market")
    duplicates = tied_rows.filter(tied_rows.is_duplicated()).with_columns(market)
    duplicate_count = repeated_rows.height - distinct_rows.height
    exclusions.add("bars", "exact duplicate", duplicate_count, duplicates)
    sample = repeated_rows.head(SAMPLE_SIZE).with_columns(market)
    merged_count = distinct_rows.height - merged_rows.height
    exclusions.add("bars", "merged with another in its bucket", merged_count, sample)
    return pl.concat([rows.filter(~is_repeated), merged_rows.select(rows.columns)]).sort("key")


def _merge_tokens(
    rows: pl.DataFrame, column_rules: dict[str, BarColumn], bar_length: int
) -> pl.DataFrame:
    """Mirror the second token's `rows`, and merge them with the first token's."""
    bar_keys = rows["key"].to_numpy() // 2
    # A bucket has one or two rows, so its first and last row may be the same.
    first_rows = np.flatnonzero(np.diff(bar_keys, prepend=-1))
    last_rows = np.append(first_rows[1:], len(bar_keys))[: len(first_rows)] - 1
    is_second_token = pl.col("key") % 2 == 1
    mirrored = rows.select(
        pl.when(is_second_token).then(rule.mirror_values(name)).otherwise(pl.col(name)).alias(name)
        for name, rule in column_rules.items()
    )
    market, bucket = np.divmod(bar_keys[first_rows], 2**_BUCKET_BITS)
    bucket_end = (bucket - 2 ** (_BUCKET_BITS - 1) + 1) * bar_length
    token_pairs = pl.DataFrame(
        [
            *mirrored[first_rows],
            *mirrored[last_rows].select(pl.all().name.suffix(" (other)")),
            pl.Series("both", last_rows > first_rows),
            pl.Series("market", market, pl.UInt32),
            pl.Series("time", bucket_end).cast(TIME),
        ]
    )
    return token_pairs.select(
        "market",
        "time",
        *(rule.merge_tokens(name).alias(name) for name, rule in column_rules.items()),
        token_gap=pl.when("both").then(_CLOSE - pl.col("close (other)")).round(PRICE_DECIMALS),
    )
