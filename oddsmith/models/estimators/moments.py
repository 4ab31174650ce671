"""Sufficient statistics for least squares, which can be merged across blocks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from oddsmith._core.errors import OddsmithError
from oddsmith.stats.arrays import to_readonly_array

# A chunk of this many rows and a few dozen features fits in the CPU cache.
CHUNK_ROWS = 2_000


@dataclass(frozen=True)
class Sample:
    """Training rows. NaN in `x` is a missing value. `offset` is added to a model's output."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Sample:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        offset = None if self.offset is None else self.offset[rows]
        x = self.x.T.take(rows, axis=1).T if self.x.flags.f_contiguous else self.x[rows]
        return Sample(x, self.y[rows], self.weight[rows], offset)


@dataclass(frozen=True)
class Moments:
    """The weighted means and cross-products of the columns [x, y].

    A missing value is 0 after centring, which imputes the mean. The indicator columns allow the
    mean to be shifted later, so merged blocks are imputed with their joint mean without reading the
    rows again. Centring each block keeps badly scaled features numerically accurate.

    Attributes:
        mean: The weighted mean of the observed values of each column.
        gram: The weighted Gram matrix of [columns − mean, indicators of observed values].
    """

    mean: np.ndarray
    gram: np.ndarray

    @classmethod
    def from_rows(cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Moments:
        """Compute the moments of the features `x` and labels `y`, with a `weight` for each row."""
        x_columns = to_readonly_array(x.T)
        y = to_readonly_array(y)
        weight = to_readonly_array(weight)
        column_count = x.shape[1] + 1
        weighted_sum, observed_weight, missing_count = np.hstack(
            [_sum_columns(x_columns, weight), _sum_columns(y[None], weight)]
        )
        mean = _divide_or_zero(weighted_sum, observed_weight)
        incomplete_columns = np.flatnonzero(missing_count)
        # Columns without missing values share the last indicator column, which is all ones.
        design_width = column_count + len(incomplete_columns) + 1
        gram = np.zeros((design_width, design_width))
        for start in range(0, len(y), CHUNK_ROWS):
            chunk = np.empty((design_width, min(CHUNK_ROWS, len(y) - start)))
            _fill_chunk(chunk, x_columns, y, weight, start, mean, incomplete_columns)
            with np.errstate(over="ignore", invalid="ignore"):
                gram += chunk @ chunk.T
        if not np.isfinite(gram).all():
            raise OddsmithError(
                "A feature or label is too large: its square overflows.",
                "rescale it, or take its logarithm.",
            )
        indicator_index = np.full(column_count, len(incomplete_columns))
        indicator_index[incomplete_columns] = np.arange(len(incomplete_columns))
        gram_index = np.concatenate([np.arange(column_count), column_count + indicator_index])
        return cls(mean, gram[np.ix_(gram_index, gram_index)])

    @classmethod
    def merge(cls, blocks: Sequence[Moments]) -> Moments:
        """Combine the moments of several `blocks` into those of all their rows."""
        weights = np.array([block.observed_weight for block in blocks])
        means = np.array([block.mean for block in blocks])
        mean = _divide_or_zero((weights * means).sum(axis=0), weights.sum(axis=0))
        grams = np.array([block.gram for block in blocks])
        return cls(mean, _sum_shifted_grams(grams, means - mean))

    @property
    def observed_weight(self) -> np.ndarray:
        """The total weight of the non-missing values in each column."""
        return np.diag(self.gram)[len(self.mean) :]

    @property
    def total_weight(self) -> float:
        return float(self.gram[-1, -1])

    @cached_property
    def std(self) -> np.ndarray:
        """The standard deviation (divisor n) of each column; exactly 0 for a constant column."""
        std = np.sqrt(np.diag(self.gram)[: len(self.mean)].clip(0) / self.total_weight)
        return np.where(std > 1e-13 * np.abs(self.mean), std, 0)

    def compute_gram_about(self, centre: np.ndarray) -> np.ndarray:
        """Compute the Gram matrix with the columns centred on `centre` instead of on their mean."""
        return _sum_shifted_grams(self.gram[None], (self.mean - centre)[None])

    def compute_covariance(self, feature_scale: np.ndarray) -> np.ndarray:
        """Compute the covariance matrix of [x / feature_scale, y], with 0 for constant columns."""
        column_count = len(self.mean)
        inverse_scale = _divide_or_zero(np.ones(column_count), np.append(feature_scale, 1))
        factor = (self.std > 0) * inverse_scale
        cross_products = self.gram[:column_count, :column_count]
        return cross_products * np.outer(factor, factor) / self.total_weight


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)


@njit(cache=True, nogil=True)
def _sum_shifted_grams(grams: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Sum `grams`, after adding the matching row of `shifts` to each block's observed values."""
    total = np.zeros(grams.shape[1:])
    width = shifts.shape[1]
    shifted_row = np.empty(2 * width)
    for block_index in range(len(grams)):
        gram = grams[block_index]
        shift = shifts[block_index]
        for row in range(2 * width):
            for column in range(2 * width):
                shifted_row[column] = gram[row, column]
                if row < width:
                    shifted_row[column] += shift[row] * gram[width + row, column]
            for column in range(width):
                indicator_product = shifted_row[width + column]
                total[row, column] += shifted_row[column] + shift[column] * indicator_product
                total[row, width + column] += indicator_product
    return total


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_columns(columns: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return three rows: the weighted sum, observed weight and missing count of each of `columns`."""
    sums = np.empty((3, len(columns)))
    for column_index in range(len(columns)):
        column = columns[column_index]
        weighted_sum = 0.0
        observed_weight = 0.0
        missing_count = 0.0
        for row in range(len(column)):
            is_observed = column[row] == column[row]  # False for NaN.
            weighted_sum += weight[row] * (column[row] if is_observed else 0.0)
            observed_weight += weight[row] * is_observed
            missing_count += not is_observed
        sums[0, column_index] = weighted_sum
        sums[1, column_index] = observed_weight
        sums[2, column_index] = missing_count
    return sums


@njit(cache=True, nogil=True)
def _fill_chunk(
    chunk: np.ndarray,
    x_columns: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    start: int,
    mean: np.ndarray,
    incomplete_columns: np.ndarray,
) -> None:
    """Fill `chunk` with √weight · [columns − mean, indicators, 1] for the rows from `start`.

    There is an indicator of observed values for each of `incomplete_columns`.
    """
    sqrt_weight = chunk[-1]
    chunk_weight = weight[start:]
    for row in range(len(sqrt_weight)):
        sqrt_weight[row] = np.sqrt(chunk_weight[row])
    for column_index in range(len(mean)):
        column = x_columns[column_index, start:] if column_index < len(x_columns) else y[start:]
        output = chunk[column_index]
        column_mean = mean[column_index]
        for row in range(len(sqrt_weight)):
            centred = column[row] - column_mean if column[row] == column[row] else 0.0
            output[row] = sqrt_weight[row] * centred
    for indicator_index in range(len(incomplete_columns)):
        column = x_columns[incomplete_columns[indicator_index], start:]
        output = chunk[len(mean) + indicator_index]
        for row in range(len(sqrt_weight)):
            output[row] = sqrt_weight[row] * (column[row] == column[row])
