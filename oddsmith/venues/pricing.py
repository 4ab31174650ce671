"""Price and fee arithmetic for the shares of a binary market.

The engine compiles every function but `to_outcome_price` with numba, so they use only arithmetic.
"""

import math
from typing import Any

import polars as pl

# In floating point, 1 − (1 − p) differs from p. Rounding keeps both outcomes' prices consistent.
PRICE_DECIMALS = 10


def complement_price(price: float) -> float:
    """Return the other outcome's price, 1 − `price`: a pair of one share of each is worth $1.

    >>> complement_price(0.93)
    0.07
    """
    return round(1 - price, PRICE_DECIMALS)


def to_outcome_price(outcome: pl.Expr | int, price: pl.Expr) -> pl.Expr:
    """Convert the first outcome's `price` to that of `outcome` (0 or 1). It is its own inverse."""
    return pl.when(outcome == 1).then((1 - price).round(PRICE_DECIMALS)).otherwise(price)


def compute_taker_fee[Amount: (float, pl.Expr)](
    rate: Amount, price: Amount, power: Any = 1, on_value: Any = 0
) -> Amount:
    """Return the fee per share: `rate` × p^`on_value` × (p(1 − p))^`power`, where p is `price`.

    The arguments are numbers or polars expressions. The defaults give the current formula. Until
    30 March 2026, the fee was charged on the traded value (`on_value=1`).

    >>> round(100 * compute_taker_fee(0.05, 0.3), 2)
    1.05
    >>> round(100 * compute_taker_fee(0.25, 0.5, power=2, on_value=1), 2)
    0.78
    """
    return rate * price**on_value * (price * (1 - price)) ** power


def round_to_tick(price: float, round_up: bool, tick: float) -> float:
    """Round `price` up or down to a multiple of `tick`, ignoring floating-point error.

    >>> round_to_tick(0.5001, False, 0.01), round_to_tick(0.5001, True, 0.01)
    (0.5, 0.51)
    >>> round_to_tick(0.57 - 0.02, False, 0.01)
    0.55
    """
    ticks = round(price / tick, 6)
    return round((math.ceil(ticks) if round_up else math.floor(ticks)) * tick, PRICE_DECIMALS)
