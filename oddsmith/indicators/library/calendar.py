"""Calendar indicators: the day and hour in which a bar was traded, in UTC.

A bar's `time` is the end of its interval, so Friday's daily bar has the time Saturday 00:00.
"""

import polars as pl

from oddsmith.indicators.decorator import indicator

_last_instant = pl.col("time").dt.offset_by("-1us")


@indicator(formula="1 for a bar traded on Monday, to 7 on Sunday")
def weekday() -> pl.Expr:
    """The day of the week. News, sports fixtures and attention follow a weekly cycle.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(weekday(), [0.4, 0.5, 0.6])  # The first day is a Monday.
        [1, 2, 3]
    """
    return _last_instant.dt.weekday().cast(pl.Int32)


@indicator(formula="true for a bar traded on Saturday or Sunday")
def is_weekend() -> pl.Expr:
    """A weekend flag. With fewer professional traders active, mispricing may be larger.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(is_weekend(), [0.4] * 7)  # From Monday to Sunday.
        [False, False, False, False, False, True, True]
    """
    return weekday() >= 6


@indicator(formula="0 to 23: the last hour in which the bar was traded")
def hour_of_day() -> pl.Expr:
    """The hour in UTC. Order books are thin during the night in the US.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(hour_of_day(), [0.4, 0.5])  # A daily bar's last hour.
        [23, 23]
    """
    return _last_instant.dt.hour().cast(pl.Int32)


@indicator(formula="1 to 31: the day on which the bar was traded")
def day_of_month() -> pl.Expr:
    """The day of the month. Many markets resolve at month end, which releases capital.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(day_of_month(), [0.4, 0.5, 0.6])
        [1, 2, 3]
    """
    return _last_instant.dt.day().cast(pl.Int32)


@indicator(formula="1 to 12: the month in which the bar was traded")
def month() -> pl.Expr:
    """The month of the year. Sports seasons and elections follow an annual calendar.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(month(), [0.4] * 32)[-2:]
        [1, 2]
    """
    return _last_instant.dt.month().cast(pl.Int32)
