"""The columns and expression helpers that the built-in indicators share."""

import polars as pl

from oddsmith._core.durations import DAY
from oddsmith.indicators.base import Indicator
from oddsmith.indicators.windows import periods

close = pl.col("close")
high = pl.col("high")
low = pl.col("low")
volume = pl.col("volume")
dollar_volume = pl.col("volume_usd")
trade_count = pl.col("n_trades")

# Half of the smallest tick. Before a logarithm, prices are clipped to this distance from 0 and 1.
PRICE_EPSILON = 0.0005
# A rolling sum that should be 0 retains a rounding error. This threshold is far above that error.
MIN_DENOMINATOR = 1e-7


def sum_over(values: pl.Expr, window: str) -> pl.Expr:
    """Return the rolling sum of `values` over `window`. A new market uses a partial window."""
    return values.rolling_sum(periods(window), min_samples=1)


def average_over(values: pl.Expr, window: str) -> pl.Expr:
    """Return the rolling mean of `values` over `window`. A new market uses a partial window."""
    return values.rolling_mean(periods(window), min_samples=1)


def compute_wilder_average(values: pl.Expr, window: str) -> pl.Expr:
    """Return Wilder's moving average of `values`, whose first row is null.

    It is initialised with the arithmetic mean of the first full `window`.
    """
    window_size = periods(window)
    row = pl.int_range(pl.len())
    initial_mean = values.cum_sum() / window_size
    seeded = pl.when(row == window_size).then(initial_mean).when(row > window_size).then(values)
    return seeded.ewm_mean(alpha=1 / window_size, adjust=False)


def round_price(prices: pl.Expr) -> pl.Expr:
    """Remove a window's rounding error, so that the mean of a constant price equals that price."""
    return prices.round(12)


def compute_safe_sqrt(variance: pl.Expr) -> pl.Expr:
    """Return the square root, or exactly 0 where `variance` is negative or a rounding error."""
    return variance.round(15).clip(0).sqrt()


def compute_once(values: pl.Expr) -> pl.Expr:
    """Make `values` a separate node. Within a group, polars would recompute it at each use."""
    return Indicator("window", lambda: values, built_in=True)


def compute_ratio(numerator: pl.Expr, denominator: pl.Expr, default: float | None = 0.0) -> pl.Expr:
    """Return `numerator / denominator`, or `default` where the denominator is almost 0."""
    is_zero = denominator.abs() < MIN_DENOMINATOR
    return pl.when(is_zero).then(default).otherwise(numerator / denominator)


def clip_price(price: pl.Expr) -> pl.Expr:
    return price.clip(PRICE_EPSILON, 1 - PRICE_EPSILON)


def compute_logit(price: pl.Expr) -> pl.Expr:
    clipped = clip_price(price)
    return (clipped / (1 - clipped)).log()


def compute_days_between(later: str, earlier: str) -> pl.Expr:
    """Return the time column `later` minus the time column `earlier`, in days."""
    return (pl.col(later).dt.epoch("us") - pl.col(earlier).dt.epoch("us")) / DAY
