"""Indicators specific to prediction markets. In formulas, p is the close and w the window."""

import polars as pl

from oddsmith._core.overrides import parse_list
from oddsmith.data_loaders.filters import has_words
from oddsmith.indicators.decorator import indicator
from oddsmith.indicators.library.columns import (
    average_over,
    clip_price,
    close,
    compute_days_between,
    compute_logit,
    compute_ratio,
)
from oddsmith.indicators.library.volatility import volatility
from oddsmith.indicators.windows import periods
from oddsmith.venues.pricing import to_outcome_price


@indicator(formula="p", latex=r"p_t")
def price() -> pl.Expr:
    """The market-implied probability of the first outcome.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(price(), [0.4, 0.5])
        [0.4, 0.5]
    """
    return close


@indicator(formula="ln(p / (1 − p))", latex=r"\ln \frac{p_t}{1 - p_t}", title="Log-odds")
def log_odds() -> pl.Expr:
    """The logit of the price. It expands the extremes, where a longshot bias would appear.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(log_odds(), [0.2, 0.5, 0.8])
        [-1.3863, 0.0, 1.3863]
    """
    return compute_logit(close)


@indicator(
    formula="log-odds(t) − log-odds(t − w)",
    latex=r"\operatorname{logit} p_t - \operatorname{logit} p_{t-w}",
    title="Change in log-odds",
)
def log_odds_change(window: str = "3d") -> pl.Expr:
    """The strength of recent evidence: a move from 0.01 to 0.02 equals one from 0.50 to 0.67.

    Args:
        window: The lag of the earlier price.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(log_odds_change("1d"), [0.5, 0.8])
        [None, 1.3863]
    """
    return log_odds().diff(periods(window))


@indicator(formula="−p log₂ p − (1 − p) log₂(1 − p)", latex=r"-p \log_2 p - (1 - p) \log_2 (1 - p)")
def entropy() -> pl.Expr:
    """The uncertainty of the outcome, from 0 to 1 bit.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(entropy(), [0.5, 0.9])
        [1.0, 0.469]
    """
    p = clip_price(close)
    return -p * p.log(2) - (1 - p) * (1 - p).log(2)


@indicator(formula="max(p, 1 − p)", latex=r"\max(p_t, 1 - p_t)", title="Favourite's price")
def favourite_price() -> pl.Expr:
    """The price of the more likely outcome. Bettors tend to underprice favourites.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(favourite_price(), [0.2, 0.7])
        [0.8, 0.7]
    """
    return pl.max_horizontal(close, to_outcome_price(1, close))


@indicator(formula="days since the market opened", latex=r"t - t_\text{open}")
def age() -> pl.Expr:
    """The age of the market. New markets have had little time for price discovery.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(age(), [0.4, 0.5, 0.6])
        [1.0, 2.0, 3.0]
    """
    return compute_days_between("time", "opened_at")


@indicator(
    formula="days to the scheduled end, at least 0",
    latex=r"(t_\text{end} - t)^+",
    title="Time to the end",
)
def time_to_end() -> pl.Expr:
    """The time to expiry. When it is long, the cost of capital keeps prices away from 0 and 1.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(time_to_end(), [0.4, 0.5], scheduled_end="2024-01-11 00:00")
        [9.0, 8.0]
    """
    return compute_days_between("scheduled_end", "time").clip(0)


@indicator(formula="min(p, 1 − p)", latex=r"\min(p_t, 1 - p_t)", title="Longshot's price")
def longshot_price() -> pl.Expr:
    """The price of the less likely outcome, which is the distance from 0 or 1.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(longshot_price(), [0.2, 0.7])
        [0.2, 0.3]
    """
    return pl.min_horizontal(close, to_outcome_price(1, close))


@indicator(formula="p − ½", latex=r"p_t - \frac{1}{2}")
def lean() -> pl.Expr:
    """The signed distance from even odds. Its sign is the favourite's side.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(lean(), [0.2, 0.7])
        [-0.3, 0.2]
    """
    return close - 0.5


@indicator(
    formula="p(1 − p) × ln(p / (1 − p))",
    latex=r"p_t (1 - p_t) \operatorname{logit} p_t",
    title="Longshot-bias term",
)
def favourite_pull() -> pl.Expr:
    """Under a longshot bias, the mispricing is proportional to this. It tends to 0 near 0 and 1.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(favourite_pull(), [0.2, 0.5, 0.8])
        [-0.2218, 0.0, 0.2218]
    """
    return close * (1 - close) * compute_logit(close)


@indicator(
    formula="age / scheduled length, at most 1",
    latex=r"\frac{t - t_\text{open}}{t_\text{end} - t_\text{open}}",
)
def life_elapsed() -> pl.Expr:
    """The fraction of the market's scheduled lifetime that has elapsed.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(life_elapsed(), [0.4, 0.5], scheduled_end="2024-01-11 00:00")
        [0.1, 0.2]
    """
    return compute_ratio(age(), compute_days_between("scheduled_end", "opened_at"), None).clip(0, 1)


@indicator(
    formula="volatility(w) / √(p(1 − p) / (days to the end + 1))",
    latex=r"\sigma_w / \sqrt{\frac{p (1 - p)}{t_\text{end} - t + 1}}",
)
def scaled_volatility(window: str = "7d") -> pl.Expr:
    """Realised over implied volatility: a fair price has p(1 − p) of variance left until the end.

    Args:
        window: The window of the realised volatility.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(scaled_volatility("2d"), [0.5, 0.6, 0.5], scheduled_end="2024-01-07 00:00")
        [None, 0.4564, 0.4]
    """
    p = clip_price(close)
    return volatility(window) / (p * (1 - p) / (time_to_end() + 1)).sqrt()


@indicator(
    formula="Δp / (root mean square of Δp over the w before + 0.001)",
    latex=r"\frac{\Delta p_t}{\sqrt{\operatorname{mean}_w (\Delta p_{t-1})^2} + 0.001}",
)
def jump(window: str = "14d") -> pl.Expr:
    """The latest price change, scaled by recent volatility. Beyond ±3, it probably reflects news.

    Args:
        window: The window of the earlier price changes that set the scale.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(jump("2d"), [0.40, 0.41, 0.40, 0.51])
        [None, None, -0.9091, 10.0]
    """
    change = close.diff()
    return change / (average_over(change.shift() ** 2, window).clip(0).sqrt() + 0.001)


@indicator(
    formula="first token's close + second token's close − 1",
    latex=r"p_t^\text{first} + p_t^\text{second} - 1",
)
def token_gap() -> pl.Expr:
    """The overround of the two tokens: above 0 if together they cost over $1; 0 if only one traded.

    Examples:
        >>> token_gap().needs
        {'token_gap'}
    """
    return pl.col("token_gap").fill_null(0)


@indicator(
    formula="days from the opening to the scheduled end", latex=r"t_\text{end} - t_\text{open}"
)
def scheduled_length() -> pl.Expr:
    """The scheduled lifetime. A single game and a year-long question attract different traders.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(scheduled_length(), [0.4, 0.5], scheduled_end="2024-01-11 00:00")
        [10.0, 10.0]
    """
    return compute_days_between("scheduled_end", "opened_at")


@indicator(formula="true if the question has any of these comma-separated whole words")
def mentions(words: str) -> pl.Expr:
    """A keyword flag. Polarising names attract bets that are driven by sentiment.

    Args:
        words: Comma-separated words or phrases. Matching is case-insensitive.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(mentions("bitcoin, ether"), [0.4], question="Will Bitcoin pass 100,000?")
        [True]
    """
    keywords = [str(word) for word in parse_list(words) if word != ""]
    return has_words(pl.col("question"), keywords)
