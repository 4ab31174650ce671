"""Search and partition bars that are sorted by market and time."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from oddsmith.stats.arrays import to_readonly_array

BATCH_ROWS = 200_000


def find_first_bar(
    bar_markets: np.ndarray, bar_times: np.ndarray, markets: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Return the row index of the first bar of each of `markets` at or after its time in `times`.

    `bar_markets` and `bar_times` are the sorted keys of the bars. Where a market has no such bar,
    the result is the index after its last bar.
    """
    if not times.size:
        return np.zeros(times.shape, dtype=np.int64)
    arrays = bar_markets, bar_times, markets.astype(np.uint32, copy=False).ravel(), times.ravel()
    rows = _compile_search()(*(to_readonly_array(array, None) for array in arrays))
    return rows.reshape(times.shape)


def find_latest_bar(bars: pl.DataFrame, markets: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the row index in `bars` of the last bar of each of `markets` at or before its time.

    `bars` must be sorted by `market` and `time`, and contain such a bar.
    """
    bar_times = bars["time"].to_physical().to_numpy()
    return find_first_bar(bars["market"].to_numpy(), bar_times, markets, times + 1) - 1


def split_market_batches(rows_per_market: np.ndarray, limit: int) -> list[range]:
    """Split the market indices into consecutive ranges of about `limit` rows each."""
    batch_indices = (np.cumsum(rows_per_market) - rows_per_market) // limit
    boundaries = [0, *(np.flatnonzero(np.diff(batch_indices)) + 1), len(rows_per_market)]
    return [range(start, stop) for start, stop in pairwise(boundaries)]


def iter_market_batches(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield `rows` in batches that never split a market. No `market` may be null."""
    if rows.is_empty():
        return
    markets = rows["market"].to_numpy()
    sort_order = None if rows["market"].is_sorted() else np.argsort(markets, kind="stable")
    row_counts = np.bincount(markets)
    offsets = np.concatenate([[0], np.cumsum(row_counts)])
    for batch in split_market_batches(row_counts, BATCH_ROWS):
        batch_rows = slice(offsets[batch.start], offsets[batch.stop])
        yield rows[batch_rows] if sort_order is None else rows[sort_order[batch_rows]]


@cache
def _compile_search() -> Callable[..., np.ndarray]:
    from numba import njit  # Imported here, because loading data does not need numba.

    compiled: Callable[..., np.ndarray] = njit(cache=True, nogil=True)(_search_bars)
    return compiled


def _search_bars(
    bar_markets: np.ndarray, bar_times: np.ndarray, markets: np.ndarray, times: np.ndarray
) -> np.ndarray:
    offsets = np.zeros(max(bar_markets[-1], markets.max()) + 2, np.int64)
    for market in bar_markets:
        offsets[market + 1] += 1
    offsets = np.cumsum(offsets)
    rows = np.empty(len(markets), np.int64)
    for index in range(len(markets)):
        low = offsets[markets[index]]
        high = offsets[markets[index] + 1]
        time = times[index]
        # Queries are mostly sorted, and then the result is at or just after the previous one.
        if index and markets[index] == markets[index - 1] and time >= times[index - 1]:
            low = rows[index - 1]
            if low + 2 < high and bar_times[low + 2] >= time:
                high = low + 2
        while low < high:
            middle = (low + high) // 2
            if bar_times[middle] < time:
                low = middle + 1
            else:
                high = middle
        rows[index] = low
    return rows
