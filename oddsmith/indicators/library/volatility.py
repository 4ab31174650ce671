"""Volatility indicators. In formulas, p is the close and w the window."""

from math import log

import polars as pl

from oddsmith.indicators.decorator import indicator
from oddsmith.indicators.library.columns import (
    average_over,
    close,
    compute_once,
    compute_ratio,
    compute_safe_sqrt,
    compute_wilder_average,
    high,
    low,
    sum_over,
)
from oddsmith.indicators.windows import periods


@indicator(
    formula="√(mean of Δp² over w · bars per day)",
    latex=r"\sqrt{n \operatorname{mean}_w (\Delta p)^2}",
)
def volatility(window: str = "7d") -> pl.Expr:
    """Realised daily volatility. It is high while news is arriving.

    Args:
        window: The duration over which price changes are measured.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(volatility("2d"), [0.5, 0.6, 0.5])
        [None, 0.1, 0.1]
    """
    return compute_safe_sqrt(average_over(close.diff() ** 2, window) * periods("1d"))


@indicator(
    formula="Wilder's mean over w of max(high, previous p) − min(low, previous p)",
    latex=r"\operatorname{wilder}_w (\text{true range})",
    title="Average true range",
)
def atr(window: str = "14d") -> pl.Expr:
    """The average true range: the typical range of a bar, including gaps between bars.

    Args:
        window: The duration of the smoothing.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(atr("2d"), [0.50, 0.60, 0.56])
        [None, None, 0.07]
    """
    previous_close = close.shift()
    true_range = pl.max_horizontal(high, previous_close) - pl.min_horizontal(low, previous_close)
    return compute_wilder_average(
        compute_once(pl.when(previous_close.is_not_null()).then(true_range)), window
    )


@indicator(
    formula="√(mean of (high − low)² over w / (4 ln 2) · bars per day)",
    latex=r"\sqrt{\frac{n}{4 \ln 2} \operatorname{mean}_w (H - L)^2}",
    title="Range volatility",
)
def parkinson(window: str = "7d") -> pl.Expr:
    """Parkinson's daily volatility, from high-low ranges, which capture moves within a bar.

    Args:
        window: The duration to average the ranges over.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(parkinson("1d"), [0.5], high=[0.55], low=[0.45])
        [0.0601]
    """
    return compute_safe_sqrt(average_over((high - low) ** 2, window) / (4 * log(2)) * periods("1d"))


@indicator(
    formula="volatility(short) / volatility(long)",
    latex=r"\sigma_\text{short} / \sigma_\text{long}",
)
def volatility_ratio(short: str = "3d", long: str = "14d") -> pl.Expr:
    """Short-term relative to long-term volatility. It is above 1 when volatility has risen.

    Args:
        short: The recent window.
        long: The baseline window.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(volatility_ratio("2d", "4d"), [0.50, 0.51, 0.50, 0.60, 0.50])[-1]
        1.4072
    """
    return compute_ratio(volatility(short), volatility(long), 1.0)


@indicator(
    formula="Σ Δp · |Δp| / Σ Δp², over w",
    latex=r"\frac{\sum_w \Delta p \, |\Delta p|}{\sum_w (\Delta p)^2}",
)
def upside_share(window: str = "14d") -> pl.Expr:
    """Upside minus downside share of variance, from −1 to 1. Deadline markets jump up, drift down.

    Args:
        window: The duration over which price changes are measured.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(upside_share("2d"), [0.40, 0.46, 0.44])
        [None, 1.0, 0.8]
    """
    change = 100 * close.diff()  # In cents, so that squares stay far above rounding errors.
    return compute_ratio(sum_over(change * change.abs(), window), sum_over(change**2, window))
