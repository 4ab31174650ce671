"""Volume and liquidity indicators. In formulas, p is the close and w the window."""

import polars as pl

from oddsmith._core.durations import DAY
from oddsmith.indicators.decorator import indicator
from oddsmith.indicators.library.columns import (
    average_over,
    close,
    compute_once,
    compute_ratio,
    compute_safe_sqrt,
    dollar_volume,
    high,
    low,
    round_price,
    sum_over,
    trade_count,
    volume,
)


@indicator(
    formula="(buys − sells) / (buys + sells), over w",
    latex=r"\frac{\sum_w (\text{buys} - \text{sells})}{\sum_w (\text{buys} + \text{sells})}",
)
def order_flow(window: str = "3d") -> pl.Expr:
    """Order-flow imbalance, from −1 to 1. It may reveal informed trading.

    Args:
        window: The duration over which trades are counted.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(order_flow("1d"), [0.4, 0.5], volume=[40, 40], n_buys=[3, 1], n_sells=[1, 3])
        [0.5, -0.5]
    """
    buys = pl.col("n_buys")
    sells = pl.col("n_sells")
    return compute_ratio(
        sum_over(buys - sells, window), compute_once(sum_over(buys + sells, window))
    )


@indicator(formula="ln(1 + dollars traded over w)", latex=r"\ln(1 + \sum_w D)")
def log_volume(window: str = "7d") -> pl.Expr:
    """Log dollar volume, a proxy for attention. Active markets should be priced more efficiently.

    Args:
        window: The duration over which dollars are summed.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(log_volume("2d"), [0.4, 0.5], volume_usd=[99, 900])
        [4.6052, 6.9078]
    """
    return sum_over(dollar_volume, window).clip(0).log1p()


@indicator(
    formula="mean shares over the short window / mean shares over the long one",
    latex=r"\operatorname{mean}_\text{short} V / \operatorname{mean}_\text{long} V",
)
def volume_surge(short: str = "1d", long: str = "14d") -> pl.Expr:
    """Relative volume. It is above 1 when trading has increased, which often indicates news.

    Args:
        short: The recent window.
        long: The baseline window.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(volume_surge("1d", "2d"), [0.4, 0.5], volume=[100, 300])
        [1.0, 1.5]
    """
    return compute_ratio(average_over(volume, short), compute_once(average_over(volume, long)), 1.0)


@indicator(
    formula="p − volume-weighted mean price over w",
    latex=r"p_t - \frac{\sum_w \text{VWAP} \cdot V}{\sum_w V}",
    title="Gap to the VWAP",
)
def vwap_gap(window: str = "3d") -> pl.Expr:
    """The distance of the close from the volume-weighted average price (VWAP).

    Args:
        window: The duration of the weighted mean.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(vwap_gap("2d"), [0.4, 0.5], vwap=[0.4, 0.5], volume=[300, 100])
        [0.0, 0.075]
    """
    average = compute_ratio(
        sum_over(pl.col("vwap") * volume, window), compute_once(sum_over(volume, window)), None
    )
    return close - average.round(10)  # Large volumes cause larger rounding errors than prices do.


@indicator(
    formula="ln(1 + dollars / trades), over w", latex=r"\ln(1 + \sum_w D / \sum_w \text{trades})"
)
def trade_size(window: str = "7d") -> pl.Expr:
    """The log mean trade size. Large trades suggest professionals, and small ones retail traders.

    Args:
        window: The duration over which dollars and trades are summed.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(trade_size("1d"), [0.4], volume_usd=[990], n_trades=[10])
        [4.6052]
    """
    return (
        compute_ratio(sum_over(dollar_volume, window), sum_over(trade_count, window))
        .clip(0)
        .log1p()
    )


@indicator(formula="days since the previous traded bar", latex=r"t - t_\text{previous trade}")
def staleness() -> pl.Expr:
    """The time since the previous trade. A price without recent trades may be stale.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(staleness(), [0.4, 0.4, 0.5], volume=[10, 0, 10])  # The idle day has no bar.
        [None, None, 2.0]
    """
    time = pl.col("time").dt.epoch("us")
    return (time - pl.when("traded").then(time).shift().forward_fill()) / DAY


@indicator(
    formula="Σ sign(Δp) · shares so far / Σ shares so far",
    latex=r"\frac{\sum \operatorname{sign}(\Delta p) \, V}{\sum V}",
    title="On-balance volume",
)
def obv() -> pl.Expr:
    """On-balance volume as a fraction of all volume, from −1 (falling bars) to 1 (rising bars).

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(obv(), [0.4, 0.5, 0.45], volume=[100, 100, 200])
        [0.0, 0.5, -0.25]
    """
    return compute_ratio((close.diff().sign().fill_null(0) * volume).cum_sum(), volume.cum_sum())


@indicator(
    formula="100 · flow in rising bars / flow in moving bars; flow = typical price · shares",
    latex=r"100 \, \frac{\sum_w \text{rising flow}}{\sum_w \text{moving flow}}",
)
def money_flow(window: str = "14d") -> pl.Expr:
    """The money flow index: an RSI weighted by dollar volume, from 0 to 100.

    Args:
        window: The duration over which flows are summed.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(money_flow("2d"), [0.4, 0.6, 0.2], volume=[100, 100, 100])
        [None, 100.0, 75.0]
    """
    typical_price = ((high + low + close) / 3).round(10)
    flow = typical_price * volume
    direction = typical_price.diff().sign()
    return 50 + 50 * compute_ratio(
        sum_over(flow * direction, window), sum_over(flow * direction.abs(), window)
    )


@indicator(
    formula="Σ|Δp| / thousands of dollars traded, over w",
    latex=r"1000 \sum_w |\Delta p| / \sum_w D",
    title="Amihud illiquidity",
)
def amihud(window: str = "7d") -> pl.Expr:
    """The price impact per $1,000 traded. Illiquid markets correct mispricing more slowly.

    Args:
        window: The duration over which moves and dollars are summed.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(amihud("1d"), [0.40, 0.45], volume_usd=[500, 500])
        [None, 0.1]
    """
    return 1_000 * compute_ratio(
        round_price(sum_over(close.diff().abs(), window)), sum_over(dollar_volume, window)
    )


@indicator(
    formula="2 √max(0, −mean of Δp(t) · Δp(t − 1) over w)",
    latex=r"2 \sqrt{(-\operatorname{mean}_w \Delta p_t \Delta p_{t-1})^+}",
)
def roll_spread(window: str = "14d") -> pl.Expr:
    """Roll's spread estimator: bid-ask bounce makes price changes negatively autocorrelated.

    Args:
        window: The duration to average over.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(roll_spread("2d"), [0.49, 0.51, 0.49, 0.51])
        [None, None, 0.04, 0.04]
    """
    change = close.diff()
    return 2 * compute_safe_sqrt(-average_over(change * change.shift(), window))


@indicator(
    formula="2 √max(0, mean of (p − m)(p − next m) over w); m = (high + low) / 2",
    title="High-low spread",
)
def high_low_spread(window: str = "14d") -> pl.Expr:
    """Abdi and Ranaldo's spread estimator, from the distance of closes to adjacent mid-ranges.

    Args:
        window: The duration to average over.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(high_low_spread("2d"), [0.49, 0.51, 0.49], high=[0.51] * 3, low=[0.49] * 3)
        [None, 0.02, 0.02]
    """
    mid_range = (high + low) / 2
    previous_close = close.shift()
    products = (previous_close - mid_range.shift()) * (previous_close - mid_range)
    return 2 * compute_safe_sqrt(average_over(products, window))


@indicator(formula="fraction of the bar intervals in w with a trade")
def activity(window: str = "7d") -> pl.Expr:
    """Trading frequency, from 0 to 1. Near 0, an order may wait days for a fill.

    Args:
        window: The duration over which bars are counted.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(activity("2d"), [0.4, 0.4, 0.4, 0.5], volume=[10, 10, 0, 10])
        [1.0, 1.0, None, 0.5]
    """
    return average_over(pl.col("traded").cast(pl.Float64), window)


@indicator(formula="dollars traded so far", latex=r"\sum_{s \le t} D_s")
def volume_to_date() -> pl.Expr:
    """Cumulative dollar volume: a point-in-time size. Lifetime volume would be look-ahead bias.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(volume_to_date(), [0.4, 0.5], volume_usd=[100, 250])
        [100.0, 350.0]
    """
    return dollar_volume.cum_sum()
