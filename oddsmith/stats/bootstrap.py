"""Cluster and block bootstraps, which preserve the dependence between observations."""

import numpy as np

RESAMPLE_COUNT = 500


def bootstrap_cluster_sums(cluster_values: np.ndarray, *, seed: int = 0) -> np.ndarray:
    """Resample clusters with replacement, and return the column sums of each resample.

    Args:
        cluster_values: One row per cluster.
        seed: The seed of the random generator.
    """
    rng = np.random.default_rng(seed)
    cluster_count = len(cluster_values)
    # Sorting makes the result independent of the order of the clusters.
    sorted_values = cluster_values[np.lexsort(cluster_values.round(6).T)]
    resample_weights = (
        np.bincount(rng.integers(0, cluster_count, cluster_count), minlength=cluster_count)
        for _ in range(RESAMPLE_COUNT)
    )
    return np.array([weights @ sorted_values for weights in resample_weights])


def bootstrap_day_indices(day_count: int, *, block_length: int = 14, seed: int = 0) -> np.ndarray:
    """Draw day indices by the circular block bootstrap (Politis and Romano, 1992).

    Args:
        day_count: The length of the series.
        block_length: In days. It is capped at a tenth of `day_count`.
        seed: The seed of the random generator.

    Returns:
        An array of shape (`RESAMPLE_COUNT`, `day_count`).
    """
    block_length = max(min(block_length, day_count // 10), 1)
    block_count = -(-day_count // block_length)
    rng = np.random.default_rng(seed)
    block_starts = rng.integers(0, day_count, (RESAMPLE_COUNT, block_count, 1))
    indices = (block_starts + np.arange(block_length)) % day_count
    return indices.reshape(RESAMPLE_COUNT, -1)[:, :day_count]


def compute_percentile_interval(*samples: np.ndarray) -> list[float] | None:
    """Return the smallest interval that contains the 95% percentile interval of all `samples`.

    The result is None if a sample has fewer than `RESAMPLE_COUNT / 2` finite values.
    """
    finite_samples = [sample[np.isfinite(sample)] for sample in samples]
    if any(len(sample) < RESAMPLE_COUNT / 2 for sample in finite_samples):
        return None
    lower_bounds, upper_bounds = np.transpose(
        [np.percentile(sample, [2.5, 97.5]) for sample in finite_samples]
    )
    return [float(lower_bounds.min()), float(upper_bounds.max())]
