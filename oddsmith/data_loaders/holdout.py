"""Group related markets, and assign whole groups to the holdout split."""

from collections.abc import Iterator
from hashlib import sha256

import numpy as np
import polars as pl

# A label that is equal for markets whose prices may be correlated.
CLUSTER_LABEL = pl.coalesce(
    "event " + pl.col("event_id"),
    pl.col("scheduled_end").dt.strftime("week %G-%V"),
    "market " + pl.col("market_id"),
)
# If a larger fraction of all markets opens on one day, that day is only the start of the data.
MAX_SAME_DAY_FRACTION = 0.1
# A market joins only a group that opened at most this many days before it. Without this limit, a
# chain of overlapping markets, such as all those on one asset, would become a single group.
MAX_OPENING_GAP_DAYS = 60
CORRELATION_WINDOW_DAYS = 120
MIN_PRICE_CHANGES = 8
# Fisher's z. About 60 of 100 million unrelated pairs exceed it.
MIN_FISHER_Z = 5
BLOCK_SIZE = 256
MAX_CANDIDATES = 4_000


def assign_holdout(markets: pl.DataFrame, bars: pl.DataFrame, fraction: float) -> pl.Series:
    """Return a mask that assigns about `fraction` of `markets` to the holdout split.

    The assignment is a hash of a label, so it is the same in every run. Markets whose prices in
    `bars` are correlated share a label, so that no model is tested on a copy of its training data.
    """
    if not fraction:
        return pl.zeros(markets.height, pl.Boolean, eager=True)
    labels = _label_markets(markets).gather(_find_group_roots(markets, bars))
    hashes = {
        label: int.from_bytes(sha256(label.encode()).digest()[:4]) for label in labels.unique()
    }
    return labels.replace_strict(hashes, return_dtype=pl.Int64) < fraction * 2**32


def _label_markets(markets: pl.DataFrame) -> pl.Series:
    """Label each market by its cluster or, without an event or a scheduled end, its opening day."""
    opening_day = pl.col("opened_at").dt.date()
    is_unclustered = pl.col("event_id").is_null() & pl.col("scheduled_end").is_null()
    is_listing_day = pl.len().over(opening_day) <= MAX_SAME_DAY_FRACTION * pl.len()
    label = (
        pl.when(is_unclustered & is_listing_day)
        .then(opening_day.dt.strftime("opened %F"))
        .otherwise(CLUSTER_LABEL)
    )
    return markets.select(label).to_series()


def _find_group_roots(markets: pl.DataFrame, bars: pl.DataFrame) -> np.ndarray:
    """Return, for each row of `markets`, the row of the earliest market in its correlated group."""
    without_event = markets.with_row_index("row").filter(pl.col("event_id").is_null())
    changes = _compute_daily_changes(
        bars.join(without_event.select("market", "row"), on="market", maintain_order="left")
    )
    candidates = changes.group_by("row").agg(first_day=pl.col("day").min()).sort("first_day", "row")
    rows = candidates["row"].to_numpy()
    first_days = candidates["first_day"].to_numpy()
    changes = changes.join(candidates.with_row_index("index"), on="row").sort("index", "day")

    roots = np.arange(len(rows))
    for later, earlier in _iter_correlated_pairs(changes, first_days):
        if first_days[later] - first_days[roots[earlier]] <= MAX_OPENING_GAP_DAYS:
            roots[later] = min(roots[later], roots[earlier])
    root_rows = np.arange(markets.height)
    root_rows[rows] = rows[roots]
    return root_rows


def _compute_daily_changes(bars: pl.DataFrame) -> pl.DataFrame:
    """Return each market's first daily price changes, clipped so that no single jump dominates."""
    day = pl.col("day")
    change = pl.col("change")
    days = bars.group_by("row", day=pl.col("time").dt.epoch("d"), maintain_order=True)
    changes = days.agg(pl.col("close").last()).with_columns(
        change=pl.col("close").diff().over("row")
    )
    changes = changes.filter(change != 0)
    changes = changes.filter(day < day.min().over("row") + CORRELATION_WINDOW_DAYS)
    changes = changes.filter(pl.len().over("row") >= MIN_PRICE_CHANGES)
    clipped = (change / change.abs().median()).clip(-2, 2)
    return changes.select("row", "day", change=(clipped - clipped.mean()).over("row"))


def _iter_correlated_pairs(
    changes: pl.DataFrame, first_days: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield (later, earlier) indices of markets with correlated `changes`, in order of `later`."""
    start = 0
    while start < len(first_days):
        start_day = first_days[start]
        stop = min(
            start + BLOCK_SIZE, int(np.searchsorted(first_days, start_day + MAX_OPENING_GAP_DAYS))
        )
        first_candidate = max(
            int(np.searchsorted(first_days, start_day - MAX_OPENING_GAP_DAYS)),
            stop - MAX_CANDIDATES,
        )
        start_row, stop_row = changes["index"].search_sorted(np.array([first_candidate, stop]))
        block = changes[start_row:stop_row].filter(pl.col("day") >= start_day)
        day_count = MAX_OPENING_GAP_DAYS + CORRELATION_WINDOW_DAYS
        matrix = np.zeros((stop - first_candidate, day_count), dtype=np.float32)
        matrix[block["index"] - first_candidate, block["day"] - start_day] = block["change"]
        for later, earlier in np.argwhere(
            _is_correlated(matrix[start - first_candidate :], matrix)
        ):
            if first_candidate + earlier < start + later:
                yield start + later, first_candidate + earlier
        start = stop


def _is_correlated(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return whether each row of `left` correlates, with either sign, with each row of `right`.

    Only the days on which both rows are non-zero count.
    """
    left_changed = (left != 0).astype(np.float32)
    right_changed = (right != 0).astype(np.float32)
    common_day_counts = (left_changed @ right_changed.T).astype(np.uint8)
    sample_sizes = np.arange(256)
    min_correlation = np.where(
        sample_sizes < MIN_PRICE_CHANGES,
        2,  # No correlation reaches it.
        np.tanh(MIN_FISHER_Z / np.sqrt(np.maximum(sample_sizes - 3, 1))),
    )
    min_r_squared = (min_correlation**2).astype(np.float32)[common_day_counts]
    variance_product = (left**2 @ right_changed.T) * (left_changed @ (right**2).T)
    return (left @ right.T) ** 2 > min_r_squared * variance_product
