"""numba kernels for window operations within each market.

`values` is a column of the time grid, in which NaN is a missing value. `offsets` holds the first row
of each market, followed by the number of rows.
"""

import numpy as np
from numba import njit

SUM, MEAN, MAX, MIN = range(4)


@njit(cache=True, nogil=True)
def shift(values: np.ndarray, offsets: np.ndarray, lag: int) -> np.ndarray:
    """Return the value `lag` rows earlier in the same market."""
    result = np.empty_like(values)
    for market in range(len(offsets) - 1):
        source = values[offsets[market] : offsets[market + 1]]
        output = result[offsets[market] :]
        for row in range(min(lag, len(source))):
            output[row] = np.nan
        lagged_output = output[lag:]
        for row in range(len(source) - lag):
            lagged_output[row] = source[row]
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def aggregate_rolling(
    values: np.ndarray,
    offsets: np.ndarray,
    output_rows: np.ndarray,
    aggregation: int,
    window_size: int,
    min_samples: int,
) -> np.ndarray:
    """Return the rolling sum, mean, maximum or minimum of `values` at `output_rows`.

    Each market is split into blocks of `window_size` rows, so a window is a suffix of one block and
    a prefix of the next (van Herk, 1992). Nothing is subtracted, so a sum of zeros is exactly 0.

    Args:
        values: A column of the grid.
        offsets: The first row of each market, followed by the number of rows.
        output_rows: The grid rows to return, in ascending order.
        aggregation: `SUM`, `MEAN`, `MAX` or `MIN`.
        window_size: The number of rows in a window.
        min_samples: A window with fewer non-missing values gives NaN.
    """
    identity = -np.inf if aggregation == MAX else np.inf if aggregation == MIN else 0.0
    max_length = 0  # np.diff would take half a second to compile.
    for market in range(len(offsets) - 1):
        max_length = max(max_length, offsets[market + 1] - offsets[market])
    prefixes = np.empty(max_length)
    suffixes = np.empty(max_length)
    valid_counts = np.zeros(max_length + 1, np.int64)
    result = np.empty(len(output_rows))
    output_index = 0
    for market in range(len(offsets) - 1):
        source = values[offsets[market] : offsets[market + 1]]
        valid_count = 0
        for start in range(0, len(source), window_size):
            block = source[start : start + window_size]
            block_prefixes = prefixes[start:]
            block_suffixes = suffixes[start:]
            block_counts = valid_counts[start + 1 :]
            prefix = suffix = identity
            for row in range(len(block)):
                reverse_row = np.uint64(len(block) - 1 - row)
                value = block[row]
                valid_count += value == value
                prefix = _combine(aggregation, prefix, value if value == value else identity)
                block_prefixes[row] = prefix
                block_counts[row] = valid_count
                block_suffixes[reverse_row] = suffix
                value = block[reverse_row]
                suffix = _combine(aggregation, suffix, value if value == value else identity)
        while output_index < len(output_rows) and output_rows[output_index] < offsets[market + 1]:
            row = output_rows[output_index] - offsets[market]
            total = prefixes[row]
            count = valid_counts[row + 1]
            if row >= window_size:
                total = _combine(aggregation, total, suffixes[row - window_size])
                count -= valid_counts[row + 1 - window_size]
            result[output_index] = (
                np.nan if count < min_samples else total / count if aggregation == MEAN else total
            )
            output_index += 1
    return result


@njit(cache=True, nogil=True)
def accumulate(values: np.ndarray, offsets: np.ndarray, aggregation: int) -> np.ndarray:
    """Return the cumulative sum or maximum, for an `aggregation` of `SUM` or `MAX`."""
    result = np.empty_like(values)
    for market in range(len(offsets) - 1):
        source = values[offsets[market] : offsets[market + 1]]
        output = result[offsets[market] :]
        total = -np.inf if aggregation == MAX else 0.0
        for row in range(len(source)):
            if np.isnan(source[row]):
                output[row] = np.nan
            else:
                output[row] = total = _combine(aggregation, total, source[row])
    return result


@njit(cache=True, nogil=True)
def fill_forward(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Replace each missing value with the latest earlier value in the same market."""
    result = np.empty_like(values)
    for market in range(len(offsets) - 1):
        source = values[offsets[market] : offsets[market + 1]]
        output = result[offsets[market] :]
        latest = np.nan
        for row in range(len(source)):
            output[row] = latest = latest if np.isnan(source[row]) else source[row]
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def compute_ewm_mean(values: np.ndarray, offsets: np.ndarray, alpha: float) -> np.ndarray:
    """Return the exponentially weighted mean with the smoothing factor `alpha`.

    It starts at the first value. The weight of the past keeps decaying over missing values.
    """
    result = np.empty_like(values)
    for market in range(len(offsets) - 1):
        source = values[offsets[market] : offsets[market + 1]]
        output = result[offsets[market] :]
        mean = 0.0
        past_weight = 0.0
        for row in range(len(source)):
            if np.isnan(source[row]):
                output[row] = np.nan
                past_weight *= 1 - alpha
            else:
                weight = alpha if past_weight == 1 - alpha else alpha / (past_weight + alpha)
                mean += weight * (source[row] - mean)
                output[row] = mean
                past_weight = 1 - alpha
    return result


@njit(cache=True, nogil=True)
def select_where(condition: np.ndarray, if_true: np.ndarray, if_false: np.ndarray) -> np.ndarray:
    """Compute `np.where` without its branch at each row. An array of length 1 is broadcast."""
    result = np.empty(len(condition))
    true_stride = np.uint64(len(if_true) > 1)
    false_stride = np.uint64(len(if_false) > 1)
    for row in range(np.uint64(len(result))):
        true_value = if_true[row * true_stride]
        false_value = if_false[row * false_stride]
        result[row] = true_value if condition[row] else false_value
    return result


@njit(inline="always")
def _combine(aggregation: int, first: float, second: float) -> float:
    if aggregation == MAX:
        return max(first, second)
    return min(first, second) if aggregation == MIN else first + second
