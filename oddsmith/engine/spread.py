"""Estimate the bid-ask spread from bars, for data without quotes.

The estimators measure the bid-ask bounce: EDGE (Ardia, Guidotti and Kroencke, 2024) for bars with a
high-low range, and Roll's (1984) otherwise. Both are applied to price levels, and neither subtracts
the mean change, because that of a fair price is zero.

The estimate of a single market is too noisy. A bar therefore gets the pooled estimate of all bars
with a similar volume, clipped to the confidence interval of its market's estimate.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import njit

from oddsmith._core.durations import DAY
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import PRICES
from oddsmith.stats.arrays import to_readonly_array

# The sufficient statistics of both estimators. `a` and `b` are the two terms in each of EDGE's two
# moment conditions, and `roll` is the product of two consecutive price changes.
_SUM_NAMES = (
    "bar_count range_count open_inside close_inside a1 b1 aa1 ab1 bb1 a2 b2 aa2 ab2 bb2 roll roll2"
)
SUMS = np.dtype([(name, "f8") for name in _SUM_NAMES.split()])
# Bars are pooled by the order of magnitude of the previous bar's volume.
VOLUME_CLASS_COUNT = 8
# Near 0 and 1 the spread cannot be wide, so those bars would bias the estimate downward.
MIN_PRICE = 0.05
MIN_BAR_COUNT = 12
# In standard errors: how far above 0 a pooled estimate must be, and the half-width of a market's
# confidence interval.
POOL_Z_SCORE = 3.0
MARKET_Z_SCORE = 2.5


class BarArrays(NamedTuple):
    """All bars, sorted by market and time. `day` counts from the first day of the data."""

    market: np.ndarray
    day: np.ndarray
    volume_class: np.ndarray
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray


class HalfSpreads(NamedTuple):
    """Two estimates of the half-spread for each bar of the universe.

    Attributes:
        point_in_time: Estimated from earlier bars only.
        full_sample: Estimated from all bars.
    """

    point_in_time: np.ndarray
    full_sample: np.ndarray


def get_half_spreads(data: MarketData) -> HalfSpreads:
    """Return the cached estimates for `data`. They are 0 where no spread is detected."""
    return data.get_or_compute("half spreads", partial(_estimate_half_spreads, data), always=True)


def _estimate_half_spreads(data: MarketData) -> HalfSpreads:
    time = pl.col("time").dt.epoch("us") - 1
    volume_magnitude = pl.col("volume").log10().fill_null(0)
    table = data.bars.select(
        "market",
        *PRICES,
        day=(time // DAY - time.min() // DAY).cast(pl.Int32),
        volume_class=volume_magnitude.clip(0, VOLUME_CLASS_COUNT - 1).cast(pl.UInt8),
    )
    bars = BarArrays(**{column.name: to_readonly_array(column, None) for column in table})
    pool_sums = np.zeros((bars.day.max() + 2, VOLUME_CLASS_COUNT), SUMS)
    _accumulate_pools(bars, pool_sums)
    float_view = pool_sums.view(np.float64)
    np.cumsum(float_view, axis=0, out=float_view)  # Row d now holds all days before d.
    point_in_time, full_sample = _estimate_bars(bars, _estimate_pools(pool_sums), np.zeros(1, SUMS))
    in_universe = data.bars["in_universe"].to_numpy()
    # Rounding makes the prices independent of the order of summation, and so of the markets' order.
    return HalfSpreads(point_in_time[in_universe].round(4), full_sample[in_universe].round(4))


@njit(cache=True, nogil=True)
def _accumulate_pools(bars: BarArrays, pool_sums: np.ndarray) -> None:
    """Add each bar to `pool_sums`, in the row of the next day and the column of its volume class."""
    for row in range(2, len(bars.close)):
        _add_bar(pool_sums[bars.day[row] + 1, bars.volume_class[row - 1]], bars, row)


@njit(cache=True, nogil=True)
def _estimate_pools(pool_sums: np.ndarray) -> np.ndarray:
    """Return the squared spread of each pool, or 0 if it is not significantly positive."""
    squared_spreads = np.zeros(pool_sums.shape)
    for day, volume_class in np.ndindex(pool_sums.shape):
        estimate, standard_error = _estimate_squared_spread(pool_sums[day, volume_class])
        if estimate > POOL_Z_SCORE * standard_error:
            squared_spreads[day, volume_class] = estimate
    return squared_spreads


@njit(cache=True, nogil=True)
def _estimate_bars(
    bars: BarArrays, pool_estimates: np.ndarray, market_sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return both half-spreads of each bar. `market_sums` is a zeroed buffer of one record."""
    point_in_time = np.empty(len(bars.close))
    full_sample = np.empty(len(bars.close))
    first_row = 0
    for row in range(len(bars.close)):
        pooled = pool_estimates[bars.day[row], bars.volume_class[max(row - 1, first_row)]]
        estimate, standard_error = _estimate_squared_spread(market_sums[0])
        point_in_time[row] = _combine_estimates(pooled, estimate, standard_error)
        if row >= 2:
            _add_bar(market_sums[0], bars, row)
        if row + 1 == len(bars.close) or bars.market[row + 1] != bars.market[row]:
            estimate, standard_error = _estimate_squared_spread(market_sums[0])
            for market_row in range(first_row, row + 1):
                pooled = pool_estimates[-1, bars.volume_class[max(market_row - 1, first_row)]]
                full_sample[market_row] = _combine_estimates(pooled, estimate, standard_error)
            market_sums.view(np.float64)[:] = 0
            first_row = row + 1
    return point_in_time, full_sample


@njit(inline="always")
def _combine_estimates(pooled: float, market_estimate: float, standard_error: float) -> float:
    """Clip the `pooled` squared spread to the market's interval, and return the half-spread."""
    margin = MARKET_Z_SCORE * standard_error
    squared_spread = min(max(pooled, market_estimate - margin), market_estimate + margin)
    return float(np.sqrt(max(squared_spread, 0.0)) / 2)


@njit(inline="always")
def _add_bar(sums: Any, bars: BarArrays, row: int) -> None:
    # Selecting bars by a more recent price would select them by its bid-ask bounce.
    is_in_range = MIN_PRICE <= bars.close[row - 2] <= 1 - MIN_PRICE
    if bars.market[row - 2] != bars.market[row] or not is_in_range:
        return
    open_price = bars.open[row]
    high = bars.high[row]
    low = bars.low[row]
    mid = (high + low) / 2
    previous_close = bars.close[row - 1]
    previous_high = bars.high[row - 1]
    previous_low = bars.low[row - 1]
    previous_mid = (previous_high + previous_low) / 2
    sums.bar_count += 1
    sums.range_count += high > low
    if high != low or low != previous_close:
        sums.open_inside += int(open_price != high) + int(open_price != low)
        sums.close_inside += int(previous_close != previous_high)
        sums.close_inside += int(previous_close != previous_low)

    a = (mid - open_price) * (open_price - previous_mid)
    b = (mid - previous_close) * (previous_close - previous_mid)
    sums.a1 += a
    sums.b1 += b
    sums.aa1 += a * a
    sums.ab1 += a * b
    sums.bb1 += b * b

    a = (mid - open_price) * (open_price - previous_close)
    b = (open_price - previous_close) * (previous_close - previous_mid)
    sums.a2 += a
    sums.b2 += b
    sums.aa2 += a * a
    sums.ab2 += a * b
    sums.bb2 += b * b

    roll = (bars.close[row] - previous_close) * (previous_close - bars.close[row - 2])
    sums.roll += roll
    sums.roll2 += roll * roll


@njit(inline="always")
def _estimate_squared_spread(sums: Any) -> tuple[float, float]:
    """Return the squared spread that `sums` imply, and its standard error."""
    n = sums.bar_count
    if n < MIN_BAR_COUNT:
        return 0.0, np.inf
    if sums.range_count < n / 2 or sums.open_inside == 0 or sums.close_inside == 0:
        mean = sums.roll / n
        return -4 * mean, 4 * np.sqrt(max(sums.roll2 / n - mean**2, 0.0) / n)

    scale_a = -4 * n / sums.open_inside
    scale_b = -4 * n / sums.close_inside
    mean1 = (scale_a * sums.a1 + scale_b * sums.b1) / n
    mean2 = (scale_a * sums.a2 + scale_b * sums.b2) / n
    square1 = (scale_a**2 * sums.aa1 + 2 * scale_a * scale_b * sums.ab1 + scale_b**2 * sums.bb1) / n
    square2 = (scale_a**2 * sums.aa2 + 2 * scale_a * scale_b * sums.ab2 + scale_b**2 * sums.bb2) / n
    variance1 = max(square1 - mean1**2, 1e-30)
    variance2 = max(square2 - mean2**2, 1e-30)
    # Inverse-variance weights. The standard error assumes that the two are perfectly correlated.
    weight = variance2 / (variance1 + variance2)
    standard_deviation = weight * np.sqrt(variance1) + (1 - weight) * np.sqrt(variance2)
    return weight * mean1 + (1 - weight) * mean2, standard_deviation / np.sqrt(n)
