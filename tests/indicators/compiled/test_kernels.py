import numpy as np
import polars as pl
import pytest

from oddsmith.indicators.compiled import kernels

AGGREGATIONS = {"sum": kernels.SUM, "mean": kernels.MEAN, "max": kernels.MAX, "min": kernels.MIN}


@pytest.mark.parametrize("window_size", [1, 2, 7, 50])
def test_kernels_match_polars_with_missing_values(window_size):
    rng = np.random.default_rng(window_size)
    markets = np.sort(rng.integers(12, size=300))
    values = np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300))
    offsets = np.append(np.unique(markets, return_index=True)[1], 300)
    all_rows = np.arange(300)
    min_samples = (window_size + 1) // 2
    alpha = 1 / window_size
    column = pl.col("x")
    cases = [
        (
            kernels.aggregate_rolling(values, offsets, all_rows, code, window_size, min_samples),
            getattr(column, f"rolling_{name}")(window_size, min_samples=min_samples),
        )
        for name, code in AGGREGATIONS.items()
    ]
    cases += [
        (kernels.shift(values, offsets, window_size), column.shift(window_size)),
        (kernels.accumulate(values, offsets, kernels.SUM), column.cum_sum()),
        (kernels.accumulate(values, offsets, kernels.MAX), column.cum_max()),
        (kernels.fill_forward(values, offsets), column.forward_fill()),
        (
            kernels.compute_ewm_mean(values, offsets, alpha),
            column.ewm_mean(alpha=alpha, adjust=False),
        ),
    ]
    table = pl.DataFrame({"market": markets, "x": values}, nan_to_null=True)
    for actual, expression in cases:
        expected = table.select(expression.over("market")).to_series()
        np.testing.assert_allclose(actual, expected, atol=1e-12)
