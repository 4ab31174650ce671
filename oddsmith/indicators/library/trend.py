"""Trend, momentum and reversal indicators. In formulas, p is the close and w the window."""

from math import log

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.indicators.decorator import indicator
from oddsmith.indicators.library.columns import (
    average_over,
    close,
    compute_once,
    compute_ratio,
    compute_wilder_average,
    high,
    low,
    round_price,
)
from oddsmith.indicators.windows import periods


@indicator(formula="p(t) − p(t − w)", latex=r"p_t - p_{t-w}")
def momentum(window: str = "3d") -> pl.Expr:
    """The recent price change. Underreaction makes it continue; overreaction makes it reverse.

    Args:
        window: The lag of the earlier price.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(momentum("2d"), [0.40, 0.45, 0.50, 0.48])
        [None, None, 0.1, 0.03]
    """
    return close.diff(periods(window))


@indicator(formula="mean of p over w", latex=r"\operatorname{mean}_w p", title="Moving average")
def sma(window: str = "7d") -> pl.Expr:
    """The simple moving average, which smooths the noise of individual trades.

    Args:
        window: The duration to average over.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(sma("2d"), [0.40, 0.50, 0.44])
        [0.4, 0.45, 0.47]
    """
    return round_price(average_over(close, window))


@indicator(
    formula="exponential mean of p, with weight 2 / (bars in w + 1)",
    latex=r"e_t = e_{t-1} + \frac{2}{w+1} (p_t - e_{t-1})",
    title="Exponential average",
)
def ema(window: str = "7d") -> pl.Expr:
    """The exponential moving average, which gives more weight to the latest bars.

    Args:
        window: The duration of a simple moving average with about the same lag.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(ema("3d"), [0.40, 0.60, 0.60])
        [0.4, 0.5, 0.55]
    """
    return round_price(close.ewm_mean(span=periods(window), adjust=False))


@indicator(formula="p − sma(w)", latex=r"p_t - \operatorname{mean}_w p", title="Gap to the average")
def sma_gap(window: str = "7d") -> pl.Expr:
    """The deviation of the price from its moving average.

    Args:
        window: The duration of the average.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(sma_gap("2d"), [0.40, 0.50, 0.44])
        [0.0, 0.05, -0.03]
    """
    return close - sma(window)


@indicator(
    formula="ema(fast) − ema(slow)",
    latex=r"\operatorname{ema}_\text{fast} p - \operatorname{ema}_\text{slow} p",
    title="MACD",
)
def macd(fast: str = "12d", slow: str = "26d") -> pl.Expr:
    """Moving average convergence/divergence: positive while the fast average is above the slow.

    Args:
        fast: The window of the fast average.
        slow: The window of the slow average.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(macd("1d", "3d"), [0.40, 0.60, 0.60])
        [0.0, 0.1, 0.05]
    """
    return ema(fast) - ema(slow)


@indicator(
    formula="50 + 50 · smoothed Δp / smoothed |Δp|, with Wilder's smoothing over w",
    latex=r"50 + 50 \, \frac{\operatorname{wilder}_w \Delta p}{\operatorname{wilder}_w |\Delta p|}",
    title="RSI",
)
def rsi(window: str = "14d") -> pl.Expr:
    """The relative strength index: the upward percentage of recent movement. Extremes may revert.

    Args:
        window: The duration of the smoothing.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(rsi("2d"), [0.40, 0.46, 0.44])
        [None, None, 75.0]
    """
    change = compute_once(close.diff())
    return 50 + 50 * compute_ratio(
        compute_wilder_average(change, window),
        compute_once(compute_wilder_average(change.abs(), window)),
    )


@indicator(
    formula="100 · (p − lowest low) / (highest high − lowest low), over w",
    latex=r"100 \, \frac{p_t - \min_w L}{\max_w H - \min_w L}",
    title="Stochastic oscillator",
)
def stochastic(window: str = "14d") -> pl.Expr:
    """The position of the close in its recent range, from 0 to 100.

    Args:
        window: The duration of the range.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(stochastic("3d"), [0.40, 0.60, 0.45])
        [50.0, 100.0, 25.0]
    """
    highest = compute_once(high.rolling_max(periods(window), min_samples=1))
    lowest = compute_once(low.rolling_min(periods(window), min_samples=1))
    return 100 * compute_ratio(close - lowest, highest - lowest, 0.5)


@indicator(
    formula="macd − its exponential mean over the signal window",
    latex=r"\text{MACD}_t - \operatorname{ema}_\text{signal} \text{MACD}",
    title="MACD histogram",
)
def macd_histogram(fast: str = "12d", slow: str = "26d", signal: str = "9d") -> pl.Expr:
    """The MACD minus its signal line: positive while the trend is accelerating upward.

    Args:
        fast: The window of the fast average.
        slow: The window of the slow average.
        signal: The window of the signal line, an exponential average of the MACD.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(macd_histogram("1d", "3d", "3d"), [0.40, 0.60, 0.60])
        [0.0, 0.05, 0.0]
    """
    macd_line = macd(fast, slow)
    return macd_line - macd_line.ewm_mean(span=periods(signal), adjust=False)


@indicator(
    formula="(p − sma(w)) / standard deviation of p over w",
    latex=r"\frac{p_t - \operatorname{mean}_w p}{\operatorname{sd}_w p}",
    title="Bollinger position",
)
def bollinger(window: str = "20d") -> pl.Expr:
    """The price in standard deviations from its average. The standard bands are at ±2.

    Args:
        window: The duration of the average and of the standard deviation.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(bollinger("2d"), [0.40, 0.50, 0.44])
        [0.0, 1.0, -1.0]
    """
    return compute_ratio(sma_gap(window), close.rolling_std(periods(window), min_samples=1, ddof=0))


@indicator(
    formula="highest high over the w before this bar",
    latex=r"\max(H_{t-w}, \dots, H_{t-1})",
    title="Top of the channel",
)
def channel_high(window: str = "14d") -> pl.Expr:
    """The upper bound of the Donchian channel, a resistance level.

    Args:
        window: The lookback window for the highest high.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(channel_high("2d"), [0.40, 0.50, 0.44, 0.60])
        [None, None, 0.5, 0.5]
    """
    return high.shift().rolling_max(periods(window))


@indicator(
    formula="lowest low over the w before this bar",
    latex=r"\min(L_{t-w}, \dots, L_{t-1})",
    title="Bottom of the channel",
)
def channel_low(window: str = "14d") -> pl.Expr:
    """The lower bound of the Donchian channel, a support level.

    Args:
        window: The lookback window for the lowest low.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(channel_low("2d"), [0.40, 0.50, 0.44, 0.60])
        [None, None, 0.4, 0.44]
    """
    return low.shift().rolling_min(periods(window))


@indicator(
    formula="p − channel_high above the channel, p − channel_low below it, else 0",
    latex=r"(p_t - \text{top})^+ - (\text{bottom} - p_t)^+",
)
def breakout(window: str = "14d") -> pl.Expr:
    """The distance of the close outside its recent range. A breakout often indicates news.

    Args:
        window: The duration of the range.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(breakout("2d"), [0.40, 0.50, 0.44, 0.60])
        [None, None, 0.0, 0.1]
    """
    return (close - channel_high(window)).clip(0) + (close - channel_low(window)).clip(None, 0)


@indicator(
    formula="p − highest p so far", latex=r"p_t - \max_{s \le t} p_s", title="Price drawdown"
)
def off_peak() -> pl.Expr:
    """The drawdown from the highest price so far. Holders with a loss tend to be slow to sell.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(off_peak(), [0.40, 0.50, 0.44])
        [0.0, 0.0, -0.06]
    """
    return close - close.cum_max()


@indicator(
    formula="(p(t) − p(t − w)) / Σ|Δp| over w",
    latex=r"\frac{p_t - p_{t-w}}{\sum_w |\Delta p|}",
    title="Efficiency ratio",
)
def efficiency(window: str = "7d") -> pl.Expr:
    """The net change over the path length: ±1 for a monotonic move, near 0 for an oscillation.

    Args:
        window: The duration of the price change.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(efficiency("2d"), [0.40, 0.45, 0.50, 0.45])
        [None, None, 1.0, 0.0]
    """
    return compute_ratio(momentum(window), close.diff().abs().rolling_sum(periods(window)))


@indicator(
    formula="the least-squares slope of p on time over w, per day",
    latex=r"\frac{\operatorname{cov}_w (p, t)}{\operatorname{var}_w t}",
)
def slope(window: str = "7d") -> pl.Expr:
    """The linear trend, estimated from every bar in the window instead of its two endpoints.

    Args:
        window: The duration of the regression, at least two bars.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(slope("3d"), [0.40, 0.42, 0.44])
        [None, None, 0.02]
    """
    size = _count_periods("window", window, minimum=2)
    row = pl.int_range(pl.len())
    mean_row = row - (size - 1) / 2
    covariance = (row * close).rolling_mean(size) - mean_row * close.rolling_mean(size)
    return (covariance * 12 / (size**2 - 1)).round(9) * periods("1d")


@indicator(
    formula="ln ½ / ln φ in days, where p(t) = a + φ · p(t − 1) is fitted over w",
    latex=r"-\ln 2 / \ln \phi, \; p_t \approx a + \phi p_{t-1}",
    title="Half-life",
)
def half_life(window: str = "30d") -> pl.Expr:
    """The half-life of mean reversion, in days. It is null unless the price reverts (0 < φ < 1).

    Args:
        window: The duration of the regression, at least three bars.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(half_life("3d"), [0.66, 0.58, 0.54, 0.52])
        [None, None, None, 1.0]
    """
    size = _count_periods("window", window, minimum=3)
    previous_close = close.shift()
    # Prices are in cents, so that a real variance stays far above a rounding error.
    variance = compute_once((100 * previous_close).rolling_var(size))
    covariance = compute_once(pl.rolling_cov(100 * close, 100 * previous_close, window_size=size))
    phi = compute_ratio(covariance, variance, None)
    return pl.when(phi.is_between(1e-6, 1 - 1e-6)).then(log(0.5) / phi.log() / periods("1d"))


@indicator(
    formula="mean of (p(t) − p(t − lag))² / (bars in lag · mean of Δp²), over w",
    latex=r"\frac{\sum_w (p_t - p_{t-k})^2}{k \sum_w (\Delta p)^2}",
)
def variance_ratio(lag: str = "3d", window: str = "30d") -> pl.Expr:
    """Lo and MacKinlay's ratio: 1 for a random walk, higher for trends, lower for reversals.

    Args:
        lag: The duration of the multi-bar price changes, at least two bars.
        window: The duration over which both variances are estimated.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(variance_ratio("2d", "2d"), [0.40, 0.42, 0.44, 0.46])
        [None, None, None, 2.0]
    """
    size = periods(window)
    lag_rows = _count_periods("lag", lag, minimum=2)
    lag_variance = ((100 * close.diff(lag_rows)) ** 2).rolling_mean(size)
    one_bar_variance = ((100 * close.diff(1)) ** 2).rolling_mean(size)
    return compute_ratio(lag_variance, lag_rows * compute_once(one_bar_variance), None)


def _count_periods(parameter: str, duration: str, minimum: int) -> int:
    """Return the number of bars in `duration`, or raise if it is less than `minimum`."""
    bar_count = periods(duration)
    if bar_count < minimum:
        raise OddsmithError(
            f"{parameter} must be at least {minimum} bars; got {duration!r}.",
            "pass a longer duration, or load shorter bars.",
        )
    return bar_count
