"""Compiled helpers for the position state of one market: lots, prices, ticks and order expiry."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from oddsmith.engine.state import EXPIRED, NO_ORDER
from oddsmith.venues.polymarket import POLYMARKET
from oddsmith.venues.pricing import complement_price, round_to_tick

SIZE_DECIMALS = POLYMARKET.size_decimals
LOTS_PER_SHARE = 10**SIZE_DECIMALS
TICK = POLYMARKET.tick
FINE_TICK = POLYMARKET.fine_tick
FINE_TICK_THRESHOLD = POLYMARKET.fine_tick_threshold
_complement_price = njit(complement_price)
_round_to_tick = njit(round_to_tick)


@register_jitable
def floor_to_lot(shares: float) -> float:
    """Round `shares` down to a multiple of the lot size."""
    # The tolerance keeps 100 / 0.8 from becoming 124.99.
    return float(np.floor(shares * LOTS_PER_SHARE + 1e-6) / LOTS_PER_SHARE)


@register_jitable
def convert_price(is_second: bool, price: float) -> float:
    """Convert the first outcome's `price` to the second's if `is_second`; else return it."""
    return _complement_price(price) if is_second else price


@register_jitable
def compute_market_value(position: Any) -> float:
    return float(abs(position.shares) * convert_price(position.shares < 0, position.close))


@register_jitable
def compute_held_stakes(account: Any, position: Any) -> float:
    """Return the cost of `position` in stakes, negative for the second outcome."""
    return float(np.sign(position.shares) * position.cost / account.stake)


@register_jitable
def is_marketable(position: Any, lifts_ask: bool) -> bool:
    """Return whether the limit reaches the first outcome's ask if `lifts_ask`, or else its bid."""
    if lifts_ask:
        return bool(position.limit >= position.ask - 1e-9)
    return bool(position.limit <= position.bid + 1e-9)


@register_jitable
def round_limit(limit: float, lifts_ask: bool) -> float:
    """Round `limit` to the venue's tick in the trader's favour: down if `lifts_ask`, else up."""
    if np.isnan(limit):
        return limit
    has_fine_tick = min(limit, _complement_price(limit)) < FINE_TICK_THRESHOLD
    return _round_to_tick(limit, not lifts_ask, FINE_TICK if has_fine_tick else TICK)


@register_jitable
def expire_if_due(time: int, account: Any, position: Any, orders: np.ndarray) -> bool:
    """Expire the open order if it is older than `order_life` at `time`. Return whether it was."""
    if time - position.decided_at <= account.order_life:
        return False
    close_order(EXPIRED, position, orders)
    position.needs_retry = True
    return True


@register_jitable
def close_order(status: int, position: Any, orders: np.ndarray) -> None:
    orders[position.order_index].status = status
    position.order_index = NO_ORDER
