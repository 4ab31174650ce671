"""Entry signals for rules that enter each market once."""

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.indicators.decorator import indicator
from oddsmith.indicators.library.columns import close
from oddsmith.indicators.library.odds import favourite_price
from oddsmith.venues.pricing import to_outcome_price


@indicator(formula="true on the first tradable bar on which x is true", scope="bars")
def first_time(condition: pl.Expr) -> pl.Expr:
    """The first occurrence of a condition, for a rule that enters each market once.

    Args:
        condition: A boolean expression.

    Examples:
        >>> from oddsmith.indicators import price, try_on
        >>> try_on(first_time(price() > 0.5), [0.4, 0.6, 0.4, 0.6])
        [False, True, False, False]
    """
    is_true = condition.fill_null(False)
    return is_true & (is_true.cum_sum() == 1)


@indicator(
    formula="+1 or −1 once, for whichever outcome is first priced between low and high",
    title="First priced between",
)
def first_priced(low: float = 0.8, high: float = 0.97) -> pl.Expr:
    """An entry signal. Used as a rule, it buys favourites or longshots and holds to settlement.

    Args:
        low: The minimum entry price.
        high: The maximum entry price.

    Examples:
        >>> from oddsmith.indicators import try_on
        >>> try_on(first_priced(0.8, 0.97), [0.50, 0.15, 0.10])  # The second outcome costs 0.85.
        [None, -1, None]
    """
    if not 0 <= low <= high <= 1:
        raise OddsmithError(
            f"low and high must satisfy 0 ≤ low ≤ high ≤ 1; got low={low}, high={high}.",
            "pass two prices, the lower one first.",
        )
    first_in_range = close.is_between(low, high)
    second_in_range = to_outcome_price(1, close).is_between(low, high)
    side = pl.when(first_in_range).then(1).otherwise(-1)
    return pl.when(first_time(first_in_range != second_in_range)).then(side)


@indicator(
    formula="+1 or −1 for the outcome named No, once, when no price is above the maximum",
    title="First bet on No",
)
def first_no(max_price: float = 0.97) -> pl.Expr:
    """An entry signal that always buys No, since most questions ask about events that do not occur.

    Args:
        max_price: The entry is delayed while either outcome costs more than this.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute
        >>> data = load("simulated", n_markets=20)
        >>> compute([first_no().alias("bet")], data)["bet"].drop_nulls().unique().to_list()
        [-1]
    """
    first_is_no = pl.col("first_outcome").str.to_lowercase() == "no"
    second_is_no = pl.col("second_outcome").str.to_lowercase().fill_null("no") == "no"
    side = pl.when(first_is_no).then(1).when(second_is_no).then(-1)
    return pl.when(first_time(favourite_price() <= max_price)).then(side)
