"""Out-of-sample comparison of forecasts with a benchmark."""

import numpy as np
from numpy.typing import ArrayLike

from oddsmith._core.errors import OddsmithError
from oddsmith.stats.significance import (
    Significance,
    Variance,
    estimate_cluster_variance,
    run_sum_test,
)


def r2_os(
    actual: ArrayLike, forecast: ArrayLike, benchmark: ArrayLike, *, weight: ArrayLike = 1.0
) -> float | None:
    """Compute 1 − SSE(`forecast`) / SSE(`benchmark`) (Campbell and Thompson, 2008).

    SSE is the sum of squared errors against `actual`, weighted by `weight`. The result is None if
    the benchmark has no error.

    >>> r2_os([1, -1], [0.5, -0.5], 0)
    0.75
    """
    y_true, y_pred, y_benchmark, weights = validate_arrays(actual, forecast, benchmark, weight)
    benchmark_sse = weights @ (y_true - y_benchmark) ** 2
    forecast_sse = weights @ (y_true - y_pred) ** 2
    return float(1 - forecast_sse / benchmark_sse) if benchmark_sse > 0 else None


def run_clark_west_test(
    actual: ArrayLike,
    forecast: ArrayLike,
    benchmark: ArrayLike,
    *,
    weight: ArrayLike = 1.0,
    clusters: ArrayLike | None = None,
    blocks: ArrayLike | None = None,
    min_variance: float = 0.0,
) -> Significance:
    """Test whether a model outperforms the benchmark that it nests (Clark and West, 2007).

    Without `clusters` and `blocks`, rows are treated as independent.

    Args:
        actual: The realized values.
        forecast: The model's forecasts.
        benchmark: The benchmark's forecasts.
        weight: The weight of each row.
        clusters: An integer label for each row. Rows with the same label may be correlated.
        blocks: The index of each row's time block, from 0. Rows may be correlated within a block
            and between adjacent blocks.
        min_variance: A lower bound on the variance of Σ weight · 2(forecast − benchmark) · error.
    """
    y_true, y_pred, y_benchmark, weights = validate_arrays(actual, forecast, benchmark, weight)
    loss_differentials = 2 * weights * (y_true - y_benchmark) * (y_pred - y_benchmark)

    def estimate_variance(labels: ArrayLike, *, serial: bool) -> Variance:
        indices = np.asarray(labels, dtype=np.intp)
        return estimate_cluster_variance(
            np.bincount(indices, loss_differentials), np.bincount(indices, weights), serial=serial
        )

    variances = []
    if clusters is not None:
        variances.append(estimate_variance(clusters, serial=False))
    if blocks is not None:
        variances.append(estimate_variance(blocks, serial=True))
    if not variances:
        variances.append(estimate_cluster_variance(loss_differentials, weights))
    return run_sum_test(loss_differentials.sum(), variances, min_variance)


def validate_arrays(*columns: ArrayLike) -> list[np.ndarray]:
    """Convert `columns` to finite, one-dimensional float arrays of equal length. Scalars broadcast."""
    arrays = [np.asarray(column, dtype=float) for column in columns]
    shapes = sorted({array.shape for array in arrays if array.ndim})
    if len(shapes) != 1 or len(shapes[0]) != 1:
        raise OddsmithError(
            f"The arrays must be one-dimensional and of equal length; got shapes {shapes}.",
            "pass one value per row in each array.",
        )
    if not all(np.isfinite(array).all() for array in arrays):
        raise OddsmithError(
            "The arrays must be finite; got a missing or infinite value.", "drop those rows first."
        )
    return [np.broadcast_to(array, shapes[0]) for array in arrays]
