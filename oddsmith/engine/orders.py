"""Compiled order management: convert requests for positions to orders, and trigger exits."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from oddsmith.engine.positions import (
    SIZE_DECIMALS,
    close_order,
    compute_held_stakes,
    convert_price,
    floor_to_lot,
    is_marketable,
    round_limit,
)
from oddsmith.engine.state import (
    CANCELLED,
    HORIZON,
    NO_ORDER,
    OPEN,
    REPLACED,
    STOP_LOSS,
    TAKE_PROFIT,
    TOO_SMALL,
    TRAILING_STOP,
)
from oddsmith.engine.timeline import Timeline
from oddsmith.venues.polymarket import POLYMARKET

MIN_ORDER_SHARES = POLYMARKET.minimum_shares
# The results of `request_position`.
NO_PURCHASE, PURCHASE, REJECTED = range(3)


@register_jitable
def request_position(
    time: int,
    market: int,
    size: float,
    in_shares: bool,
    limit: float,
    accounts: np.ndarray,
    positions: np.ndarray,
    orders: np.ndarray,
) -> int:
    """Place the order that moves the position in `market` to `size`.

    Outside the universe, a position can only be reduced.

    Args:
        size: The target position. NaN keeps the previous target, and retries an expired exit.
        in_shares: Whether `size` is in shares, not stakes.
        limit: A price of the first outcome; NaN for a market order.

    Returns:
        `PURCHASE`, `NO_PURCHASE` or `REJECTED`.
    """
    account = accounts[0]
    position = positions[market]
    if account.is_inactive:
        if not np.isnan(size):
            defer_request(time, size, in_shares, limit, position)
        return NO_PURCHASE
    if not np.isnan(size):
        position.requested_at = time
        position.is_deferred = False
    elif position.requested_size == 0 and np.isnan(position.limit):
        size = 0.0
    else:
        return NO_PURCHASE
    if position.is_settled:
        return REJECTED
    if position.may_buy or size == 0:
        return _place_order(time, market, size, in_shares, limit, account, position, orders)

    if size * position.requested_size <= 0:
        limit = position.limit if position.requested_size == 0 else np.nan
        _place_order(time, market, 0.0, in_shares, limit, account, position, orders)
        return REJECTED
    if abs(size) >= abs(position.requested_size) and in_shares == position.in_shares:
        is_repeated = size == position.requested_size and not position.needs_retry
        return NO_PURCHASE if is_repeated else REJECTED
    return _place_order(time, market, size, in_shares, limit, account, position, orders)


@register_jitable
def defer_request(time: int, size: float, in_shares: bool, limit: float, position: Any) -> None:
    """Store a request in `position` until the strategy is active again."""
    position.is_deferred = True
    position.deferred_at = time
    position.deferred_size = size
    position.deferred_in_shares = in_shares
    position.deferred_limit = limit


@njit(cache=True)
def submit_deferred_requests(
    time: int, timeline: Timeline, accounts: np.ndarray, positions: np.ndarray, orders: np.ndarray
) -> None:
    """Submit, at `time`, the requests that were made while the strategy was inactive.

    Every sale is submitted. A purchase is submitted only if it was requested on the market's latest
    bar, at most `order_life` ago.
    """
    account = accounts[0]
    for market in range(len(positions)):
        position = positions[market]
        if not position.is_deferred:
            if position.needs_retry and position.shares != 0:
                request_position(time, market, np.nan, False, np.nan, accounts, positions, orders)
            continue
        position.is_deferred = False
        if np.isnan(position.deferred_size):
            cancel_order(account, position, orders)
            continue
        may_buy = position.may_buy
        cutoff_time = max(timeline.time[position.row], time - account.order_life)
        position.may_buy = may_buy and position.deferred_at >= cutoff_time
        request_position(
            time,
            market,
            position.deferred_size,
            position.deferred_in_shares,
            position.deferred_limit,
            accounts,
            positions,
            orders,
        )
        position.may_buy = may_buy


@register_jitable
def cancel_order(account: Any, position: Any, orders: np.ndarray) -> None:
    """Cancel the open order of `position`, and make the held shares its target."""
    if position.order_index != NO_ORDER:
        close_order(CANCELLED, position, orders)
        position.target_stakes = compute_held_stakes(account, position)
        position.requested_size = position.shares if position.in_shares else position.target_stakes
        position.target_shares = position.shares
        position.is_exiting = False


@register_jitable
def check_exits(time: int, position: Any, low: float, high: float) -> bool:
    """Return whether a bar with this `low` and `high` triggers an exit, and set `exit_reason`."""
    if position.shares == 0 or position.is_exiting or position.is_settled:
        return False
    if time == position.entered_at:  # This bar's range was traded before the entry.
        return False
    is_second = position.shares < 0
    entry_price = position.cost / abs(position.shares)
    worst_price = convert_price(is_second, high if is_second else low)
    best_price = convert_price(is_second, low if is_second else high)
    # The order of a bar's high and low is unknown, but its close follows both.
    close = convert_price(is_second, position.close)
    drawdown = max(position.peak_price - worst_price, best_price - close)
    position.peak_price = max(position.peak_price, best_price)

    if entry_price - worst_price >= position.stop_loss - 1e-9:
        position.exit_reason = STOP_LOSS
    elif drawdown >= position.trailing_stop - 1e-9:
        position.exit_reason = TRAILING_STOP
    elif best_price - entry_price >= position.take_profit - 1e-9:
        position.exit_reason = TAKE_PROFIT
    elif time - position.entered_at >= position.exit_after:
        position.exit_reason = HORIZON
    else:
        return False
    return True


@register_jitable
def _place_order(
    time: int,
    market: int,
    size: float,
    in_shares: bool,
    limit: float,
    account: Any,
    position: Any,
    orders: np.ndarray,
) -> int:
    """Convert `size` to shares at the latest close, and replace the open order.

    Stakes measure the cost of a position, so a price change causes no trade. Repeating the previous
    `size` has no effect, unless the last order expired.
    """
    if size == 0 or not in_shares:
        position.target_stakes = size
    held_shares = abs(position.shares) if size * position.shares > 0 else 0.0
    held_cost = position.cost if held_shares > 0 else 0.0
    target_cost = min(abs(size) * account.stake, account.max_per_market)
    is_increase = floor_to_lot(abs(size)) > held_shares if in_shares else target_cost > held_cost
    is_purchase = position.may_buy and is_increase
    lifts_ask = size > 0 if is_purchase else position.shares < 0
    limit = round_limit(limit, lifts_ask)

    is_same_limit = limit == position.limit or (np.isnan(limit) and np.isnan(position.limit))
    is_same_unit = in_shares == position.in_shares or size == 0
    is_same_size = size == position.requested_size and is_same_unit
    is_repeated = is_same_size and (is_same_limit or position.order_index == NO_ORDER)
    if is_repeated and not position.needs_retry:
        return NO_PURCHASE

    # A marketable limit only caps the price, so the order is sized like a market order.
    expected_price = position.close
    if not np.isnan(limit):
        expected_price = min(limit, position.close) if lifts_ask else max(limit, position.close)
    price = convert_price(size < 0, expected_price)
    if size != 0 and price <= 0:
        return REJECTED

    is_reduction = (
        abs(size) < abs(position.requested_size)
        or abs(position.target_shares) < held_shares
        or position.in_shares
    )
    if in_shares:
        shares = floor_to_lot(abs(size))
        if not is_purchase:
            shares = min(shares, held_shares)
    elif is_purchase:
        added_shares = floor_to_lot((target_cost - held_cost) / price)
        shares = round(held_shares + added_shares, SIZE_DECIMALS)
    elif held_shares > 0 and is_reduction and target_cost <= held_cost:
        shares = floor_to_lot(held_shares * target_cost / held_cost)
    else:
        shares = held_shares

    if position.order_index != NO_ORDER:
        close_order(REPLACED, position, orders)
    position.requested_size = size
    position.in_shares = in_shares
    if in_shares and size != 0:
        if shares >= held_shares:
            new_cost = held_cost + (shares - held_shares) * price
        else:
            new_cost = held_cost * shares / held_shares
        position.target_stakes = np.sign(size) * new_cost / account.stake
    position.limit = limit
    position.is_conditional = not np.isnan(limit)
    position.needs_retry = False
    position.target_shares = -shares if size < 0 else shares
    if position.target_shares == position.shares:
        return NO_PURCHASE

    position.is_resting = not np.isnan(limit) and not is_marketable(position, lifts_ask)
    position.budget = account.max_overspend * max(shares - held_shares, 0.0) * price
    _open_order(time, market, account, position, orders)
    if position.order_index == NO_ORDER:
        return REJECTED if is_purchase else NO_PURCHASE
    return PURCHASE if is_purchase else NO_PURCHASE


@register_jitable
def _open_order(time: int, market: int, account: Any, position: Any, orders: np.ndarray) -> None:
    position.order_index = account.order_count
    position.decided_at = time
    position.decided_price = position.close
    position.earliest_fill_time = 0

    order = orders[position.order_index]
    order.market = market
    order.decided_at = time
    order.limit = position.limit
    order.shares = round(position.target_shares - position.shares, SIZE_DECIMALS)
    order.filled = 0.0
    order.status = OPEN
    order.next_leg = NO_ORDER
    account.order_count += 1
    if abs(order.shares) < MIN_ORDER_SHARES:
        close_order(TOO_SMALL, position, orders)
