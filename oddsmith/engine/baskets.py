"""Compiled all-or-none baskets: purchases in several markets that fill completely or not at all."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from oddsmith.engine.fills import (
    BUY,
    compute_buying_power,
    compute_excess_shares,
    compute_quote,
    execute_fill,
    match_order,
    sell_excess_shares,
)
from oddsmith.engine.orders import PURCHASE, REJECTED
from oddsmith.engine.positions import SIZE_DECIMALS, close_order
from oddsmith.engine.state import LEG_FAILED, NO_ORDER, OPEN
from oddsmith.engine.timeline import Timeline


@register_jitable
def add_basket_leg(
    basket_id: int,
    leader: Any,
    position: Any,
    request_result: int,
    positions: np.ndarray,
    orders: np.ndarray,
) -> None:
    """Add the order that was just requested for `position` to a basket.

    Args:
        leader: The position state of the market that identifies the basket.
        request_result: The value that `request_position` returned. `REJECTED` fails the basket.
    """
    position.deferred_at = 0  # A deferred leg must not be bought later without the other legs.
    if leader.basket_id != basket_id:
        leader.basket_id = basket_id
        leader.basket_order = NO_ORDER
        leader.basket_failed = False
    if request_result == PURCHASE:
        position.is_conditional = True
        if leader.basket_order == NO_ORDER:
            leader.basket_order = orders[position.order_index].next_leg = position.order_index
        else:
            first_order = orders[leader.basket_order]
            orders[position.order_index].next_leg = first_order.next_leg
            first_order.next_leg = position.order_index
    elif request_result == REJECTED:
        leader.basket_failed = position.is_conditional = position.needs_retry = True
    if leader.basket_failed and leader.basket_order != NO_ORDER:
        _cancel_basket(leader.basket_order, positions, orders)


@register_jitable
def get_basket_legs(order_index: int, orders: np.ndarray) -> list[int]:
    """Return the indices of all orders in the basket that contains `order_index`."""
    # Uncompiled code calls this too, and numpy records have no attribute access there.
    legs = [order_index]
    while orders[legs[-1]]["next_leg"] != order_index:
        legs.append(orders[legs[-1]]["next_leg"])
    return legs


@register_jitable
def fill_basket(
    time: int,
    order_index: int,
    timeline: Timeline,
    account: Any,
    positions: np.ndarray,
    orders: np.ndarray,
    fills: np.ndarray,
) -> None:
    """Fill the basket of `order_index`, if every leg can fill completely in a bar at `time`."""
    legs = get_basket_legs(order_index, orders)
    for leg in legs:
        if orders[leg].status != OPEN:
            _cancel_basket(order_index, positions, orders)
            return

    total_cost = total_budget = 0.0
    for leg in legs:
        position = positions[orders[leg].market]
        row = position.row
        if timeline.time[row] != time:
            return
        if not match_order(position, timeline.low[row], timeline.high[row]):
            return
        shares = abs(orders[leg].shares)
        price, fee, _ = compute_quote(position, position.target_shares < 0, BUY, timeline)
        cost = (shares - compute_excess_shares(position)) * (price + fee)
        held_cost = position.cost if position.target_shares * position.shares > 0 else 0.0
        if shares > position.capacity or price <= 0 or held_cost + cost > account.max_per_market:
            return
        total_cost += cost
        total_budget += position.budget
    if total_cost > min(total_budget + 1e-9, compute_buying_power(account)):
        return

    for leg in legs:
        position = positions[orders[leg].market]
        sell_excess_shares(time, timeline, account, position, orders, fills)
        missing_shares = round(abs(position.target_shares) - abs(position.shares), SIZE_DECIMALS)
        is_second = position.target_shares < 0
        quote = compute_quote(position, is_second, BUY, timeline)
        execute_fill(time, missing_shares, is_second, quote, account, position, orders, fills)


@register_jitable
def _cancel_basket(order_index: int, positions: np.ndarray, orders: np.ndarray) -> None:
    for leg in get_basket_legs(order_index, orders):
        if orders[leg].status == OPEN:
            position = positions[orders[leg].market]
            close_order(LEG_FAILED, position, orders)
            position.needs_retry = True
