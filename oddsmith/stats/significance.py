"""One-sided tests that a sum of dependent terms, such as a P&L, is positive."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

SIGNIFICANCE_LEVEL = 0.05
# With fewer clusters of markets the variance is unreliable, so no test or interval is reported.
MIN_CLUSTERS = 5
# The z-score above which correlation within clusters is treated as real.
CORRELATION_Z_THRESHOLD = 2.0


class Significance(NamedTuple):
    """A t statistic and its one-sided p-value. Both are None if the test is undefined."""

    t: float | None
    p: float | None


class Variance(NamedTuple):
    """An estimate of the variance of a sum, and the number of clusters that it is based on."""

    value: float
    cluster_count: int


def estimate_cluster_variance(
    cluster_sums: np.ndarray, cluster_sizes: np.ndarray, *, serial: bool = False
) -> Variance:
    """Estimate the cluster-robust variance of the total of `cluster_sums`.

    Args:
        cluster_sums: The sum of each cluster's terms.
        cluster_sizes: The number of each cluster's terms, or their total weight.
        serial: Whether the clusters are consecutive time blocks. If so, a positive covariance
            between adjacent blocks is added.
    """
    cluster_count = int(np.count_nonzero(cluster_sizes))
    if cluster_count < 2:
        return Variance(0.0, cluster_count)
    residuals = cluster_sums - cluster_sizes * (cluster_sums.sum() / cluster_sizes.sum())
    lag_covariance = max(2 * residuals[1:] @ residuals[:-1], 0.0) if serial else 0.0
    biased_variance = float(residuals @ residuals + lag_covariance)
    return Variance(biased_variance * cluster_count / (cluster_count - 1), cluster_count)


def run_sum_test(
    total: float, variances: Iterable[Variance], min_variance: float = 0.0
) -> Significance:
    """Test `total` > 0 with each of `variances`, and return the result with the largest p-value.

    A variance below `min_variance` is raised to it.
    """
    from scipy.special import stdtr

    results = []
    for estimate, cluster_count in variances:
        variance = max(estimate, min_variance)
        if cluster_count < 2 or variance <= 0:
            return Significance(None, None)
        t_statistic = float(total / variance**0.5)
        results.append((t_statistic, float(stdtr(cluster_count - 1, -t_statistic))))
    return Significance(*max(results, key=lambda result: result[1]))


def compute_implied_variance(
    markets: np.ndarray, position_changes: np.ndarray, prices: np.ndarray
) -> float:
    """Return the variance of a P&L if prices are fair and final positions are held to settlement.

    Row i changes the position in the first outcome of `markets[i]` by `position_changes[i]` shares
    at `prices[i]`. A market's rows are adjacent and sorted by time. Holding a share from price p
    to price q adds the variance p(1 − p) − q(1 − q) on average, and these terms telescope.

    >>> round(compute_implied_variance(np.array([0]), np.array([100.0]), np.array([0.9])))
    900
    """
    variances = compute_implied_variance_by_market(markets, position_changes, prices)
    return max(float(variances.sum()), 0.0)


def compute_implied_variance_by_market(
    markets: np.ndarray, position_changes: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    """Return each market's term of `compute_implied_variance`. A single term can be negative."""
    if not len(markets):
        return np.zeros(0)
    start_indices = np.flatnonzero(np.append(True, markets[1:] != markets[:-1]))
    row_counts = np.diff(start_indices, append=len(markets))
    previous_positions = np.cumsum(position_changes) - position_changes
    previous_positions -= np.repeat(previous_positions[start_indices], row_counts)
    squared_position_changes = position_changes * (2 * previous_positions + position_changes)
    return np.add.reduceat(squared_position_changes * prices * (1 - prices), start_indices)


def estimate_design_effect(
    sums: np.ndarray, square_sums: np.ndarray, fourth_power_sums: np.ndarray
) -> float:
    """Estimate the factor by which correlation within clusters inflates the variance of a sum.

    `sums`, `square_sums` and `fourth_power_sums` hold, for each cluster, the sum of its terms to
    the power 1, 2 and 4. Six copies of one bet give 6, so they count as one bet. The result is 1
    unless the terms of a cluster agree in sign significantly often.

    >>> bets = np.array([[1.0] * 6, [-2.0] * 6])
    >>> estimate_design_effect(*((bets**power).sum(axis=1) for power in (1, 2, 4)))
    6.0
    """
    cross_product_sum = (sums**2 - square_sums).sum()  # Over the pairs of terms in a cluster.
    # Its standard deviation if the signs of the terms were independent.
    null_deviation = np.sqrt(2 * (square_sums**2 - fourth_power_sums).clip(0).sum())
    if null_deviation == 0 or cross_product_sum <= CORRELATION_Z_THRESHOLD * null_deviation:
        return 1.0
    return float(1 + cross_product_sum / square_sums.sum())
