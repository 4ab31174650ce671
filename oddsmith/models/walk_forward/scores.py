"""Out-of-sample scores of forecasts against the market benchmark."""

import numpy as np
import polars as pl

from oddsmith._core.durations import DAY
from oddsmith._core.serialization import Record
from oddsmith.stats.forecasts import r2_os, run_clark_west_test
from oddsmith.stats.significance import MIN_CLUSTERS, Significance, compute_implied_variance


class Scores(Record):
    """The out-of-sample scores of a walk-forward. A score that is undefined is None.

    Attributes:
        r2_os: Out-of-sample R², which is 1 − SSE(model) / SSE(benchmark).
        r2_os_vs_mean: The same, with the mean of the labels known at each time as the benchmark.
        clark_west_t: The Clark-West t-statistic, which tests whether the model beats the benchmark.
        clark_west_p: Its one-sided p-value.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import PriceChange, forecast
        >>> forecast([momentum("3d")], PriceChange(), "ridge", load("simulated")).scores.clark_west_p > 0.05
        True
    """

    r2_os: float | None = None
    r2_os_vs_mean: float | None = None
    clark_west_t: float | None = None
    clark_west_p: float | None = None


def score_forecasts(table: pl.DataFrame, clusters: np.ndarray, *, label_is_payout: bool) -> Scores:
    """Score the forecasts whose labels are known.

    Args:
        table: The forecasts, sorted by `market` and `time`.
        clusters: The cluster index of each market.
        label_is_payout: Use the variance that fair prices imply as a floor in the Clark-West test.
    """
    has_label = table["actual"].is_not_null()
    if not has_label.any():
        return Scores()

    def get_column(name: str) -> np.ndarray:
        return table[name].to_physical().filter(has_label).to_numpy()

    actual, forecast, benchmark, weight, time, market = map(
        get_column, ("actual", "forecast", "benchmark", "weight", "time", "market")
    )
    # Time blocks are long enough that a label rarely extends beyond the next block.
    mean_label_duration = np.average(get_column("known_at") - time, weights=weight)
    block_duration = max(2 * mean_label_duration, min(30 * DAY, np.ptp(time) / 12))
    variance_floor = 0.0
    if label_is_payout:
        variance_floor = compute_implied_variance(
            market, 2 * weight * (forecast - benchmark), benchmark
        )
    significance = run_clark_west_test(
        actual,
        forecast,
        benchmark,
        weight=weight,
        clusters=clusters[market],
        blocks=(time - time.min()) // int(block_duration),
        min_variance=variance_floor,
    )
    if np.count_nonzero(np.bincount(clusters[market])) < MIN_CLUSTERS:
        significance = Significance(None, None)
    return Scores(
        r2_os=r2_os(actual, forecast, benchmark, weight=weight),
        r2_os_vs_mean=r2_os(actual, forecast, get_column("prevailing_mean"), weight=weight),
        clark_west_t=significance.t,
        clark_west_p=significance.p,
    )
