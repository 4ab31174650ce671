"""The compiled main loop. At each timestamp it fills, settles, marks to market, then places orders.

A position is signed shares: positive for the first outcome, negative for the second. An order moves
a market's position to its `target_shares`.

In this module and those that it imports, only functions that take the account use `cache=True`,
because the account's type is what invalidates numba's cache (see `state.ACCOUNT`). Helpers use
`register_jitable`, which compiles faster because it builds no Python wrapper.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from oddsmith.engine.baskets import add_basket_leg, fill_basket
from oddsmith.engine.fills import (
    BUY,
    compute_buying_power,
    compute_quote,
    execute_fill,
    match_order,
    needs_purchase,
    plan_purchase,
    sell_excess_shares,
)
from oddsmith.engine.orders import (
    REJECTED,
    cancel_order,
    check_exits,
    defer_request,
    request_position,
    submit_deferred_requests,
)
from oddsmith.engine.positions import (
    close_order,
    compute_held_stakes,
    compute_market_value,
    convert_price,
    expire_if_due,
    floor_to_lot,
)
from oddsmith.engine.state import INCOMPLETE_BASKET, MARKET_SETTLED, NO_BASKET, NO_ORDER
from oddsmith.engine.timeline import Timeline

# With more markets some order is almost always open, so the check would only cost time.
MAX_MARKETS_FOR_IDLE_CHECK = 50


@njit(cache=True, nogil=True)
def simulate_signals(
    start_index: int,
    timeline: Timeline,
    signals: np.ndarray,
    in_shares: bool,
    leaders: np.ndarray,
    accounts: np.ndarray,
    positions: np.ndarray,
    orders: np.ndarray,
    fills: np.ndarray,
    equity_curve: np.ndarray,
    target_positions: np.ndarray,
) -> int:
    """Simulate precomputed `signals` from the time index `start_index` on.

    Args:
        signals: The requested size at each bar; NaN keeps the previous one.
        leaders: The leader of each bar's basket; empty if there are no baskets.
        target_positions: Receives the target stakes at each bar, unless it is empty.

    Returns:
        The next time index to simulate. It is before the end if `orders` or `fills` must grow.
    """
    account = accounts[0]
    for time_index in range(start_index, len(timeline.times)):
        time = timeline.times[time_index]
        rows = _get_rows(time_index, timeline)
        is_resuming = _is_resuming(time_index, timeline)
        required_slots = 2 * len(rows) + (len(positions) if is_resuming else 0)
        if required_slots > min(len(fills) - account.fill_count, len(orders) - account.order_count):
            return time_index
        process_bars(time_index, timeline, accounts, positions, orders, fills, equity_curve)
        for row in rows:
            market = timeline.market[row]
            position = positions[market]
            leader = leaders[row] if len(leaders) else NO_BASKET
            if leader == INCOMPLETE_BASKET:
                position.may_buy = False
            size = _mask_stopped_side(signals[row], position)
            if np.isnan(size) and position.requested_size != 0:  # By far the most common case.
                continue
            request_result = request_position(
                time, market, size, in_shares, np.nan, accounts, positions, orders
            )
            if leader >= 0:
                add_basket_leg(time, positions[leader], position, request_result, positions, orders)
        if is_resuming:
            submit_deferred_requests(time, timeline, accounts, positions, orders)
        if len(target_positions):
            _record_targets(time_index, timeline, accounts, positions, target_positions)
    return len(timeline.times)


@njit(cache=True)
def simulate_requests(
    first_index: int,
    last_index: int,
    requests: np.ndarray,
    timeline: Timeline,
    accounts: np.ndarray,
    positions: np.ndarray,
    orders: np.ndarray,
    fills: np.ndarray,
    equity_curve: np.ndarray,
    target_positions: np.ndarray,
) -> tuple[int, bool]:
    """Simulate the time indices from `first_index` to `last_index`, inclusive.

    Args:
        requests: The requests that callbacks made at `last_index - 1`.

    Returns:
        The total number of fills, and whether no fill can occur before the next request.
    """
    for time_index in range(first_index, last_index + 1):
        if time_index > 0:
            due_requests = requests[: len(requests) * (time_index == last_index)]
            _submit_requests(time_index - 1, due_requests, timeline, accounts, positions, orders)
            if len(target_positions):
                _record_targets(time_index - 1, timeline, accounts, positions, target_positions)
        if time_index < len(timeline.times):
            process_bars(time_index, timeline, accounts, positions, orders, fills, equity_curve)
    is_idle = len(positions) <= MAX_MARKETS_FOR_IDLE_CHECK and _is_idle(positions)
    return int(accounts[0].fill_count), is_idle


@njit(cache=True)
def process_bars(
    time_index: int,
    timeline: Timeline,
    accounts: np.ndarray,
    positions: np.ndarray,
    orders: np.ndarray,
    fills: np.ndarray,
    equity_curve: np.ndarray,
) -> None:
    """Process sales, purchases, settlements and exits at `time_index`, then record the equity."""
    account = accounts[0]
    time = timeline.times[time_index]
    rows = _get_rows(time_index, timeline)

    planned_cost = 0.0
    has_baskets = False
    account.is_inactive = timeline.is_inactive[time_index]
    for row in rows:
        position = positions[timeline.market[row]]
        account.market_value += position.shares * (timeline.close[row] - position.close)
        position.row = row
        position.close = timeline.close[row]
        position.bid = position.close - timeline.to_bid[row]
        position.ask = position.close + timeline.to_ask[row]
        position.may_buy = timeline.allowed[row]
        position.planned_shares = 0.0
        if position.order_index == NO_ORDER or expire_if_due(time, account, position, orders):
            continue
        if time < position.earliest_fill_time:
            continue
        position.capacity = floor_to_lot(timeline.capacity[row])
        if orders[position.order_index].next_leg != NO_ORDER:
            has_baskets = True
        elif match_order(position, timeline.low[row], timeline.high[row]):
            sell_excess_shares(time, timeline, account, position, orders, fills)
            if needs_purchase(position):
                quote = compute_quote(position, position.target_shares < 0, BUY, timeline)
                planned_cost += plan_purchase(quote, account, position, orders)

    if has_baskets:
        for row in rows:
            order_index = positions[timeline.market[row]].order_index
            if order_index != NO_ORDER and orders[order_index].next_leg != NO_ORDER:
                fill_basket(time, order_index, timeline, account, positions, orders, fills)

    buying_power = compute_buying_power(account)
    for row in rows:
        position = positions[timeline.market[row]]
        if position.planned_shares > 0:
            is_second = position.target_shares < 0
            quote = compute_quote(position, is_second, BUY, timeline)
            shares = floor_to_lot(position.planned_shares * min(buying_power / planned_cost, 1.0))
            execute_fill(time, shares, is_second, quote, account, position, orders, fills)

    start = timeline.settlement_starts[time_index]
    stop = timeline.settlement_starts[time_index + 1]
    for market in timeline.settling_markets[start:stop]:
        _settle_position(time, timeline.payout[market], account, positions[market], orders)

    for row in rows:
        market = timeline.market[row]
        position = positions[market]
        if check_exits(time, position, timeline.low[row], timeline.high[row]):
            request_position(time, market, 0.0, False, np.nan, accounts, positions, orders)
            position.is_exiting = True
            position.stopped_side = np.sign(position.shares)

    record_equity(time_index, accounts, equity_curve)


@njit(cache=True)
def record_equity(time_index: int, accounts: np.ndarray, equity_curve: np.ndarray) -> None:
    """Write the account's cash, equity and invested amount to `equity_curve[time_index]`."""
    account = accounts[0]
    if account.position_count == 0:  # Reset the rounding error of the running sums.
        account.market_value = account.invested = 0.0
    point = equity_curve[time_index]
    point.cash = account.cash
    point.invested = account.invested
    point.equity = account.cash + max(account.market_value, 0.0)


@njit(inline="always")
def _get_rows(time_index: int, timeline: Timeline) -> np.ndarray:
    return timeline.rows[timeline.bar_starts[time_index] : timeline.bar_starts[time_index + 1]]


@njit(inline="always")
def _is_resuming(time_index: int, timeline: Timeline) -> bool:
    """Return whether the strategy is active at `time_index`, and was inactive just before."""
    is_inactive = timeline.is_inactive
    return bool(time_index > 0 and is_inactive[time_index - 1] and not is_inactive[time_index])


@register_jitable
def _mask_stopped_side(size: float, position: Any) -> float:
    """Return `size`, or NaN if it would re-enter the side that an exit has closed.

    A rule cannot observe the exit, so it must first request 0 or the other side.
    """
    if size * position.stopped_side > 0 or (position.is_exiting and size * position.shares > 0):
        return np.nan
    if not np.isnan(size):
        position.stopped_side = 0
    return size


@register_jitable
def _is_idle(positions: np.ndarray) -> bool:
    """Return whether no market has an open order, a pending request or an exit that can trigger."""
    for position in positions:
        has_exit = (
            position.stop_loss > 0
            or position.take_profit > 0
            or position.trailing_stop > 0
            or position.exit_after > 0
        )
        may_exit = position.shares != 0 and has_exit
        is_pending = (
            position.order_index != NO_ORDER or position.needs_retry or position.is_deferred
        )
        if not position.is_settled and (is_pending or may_exit):
            return False
    return True


@register_jitable
def _submit_requests(
    time_index: int,
    requests: np.ndarray,
    timeline: Timeline,
    accounts: np.ndarray,
    positions: np.ndarray,
    orders: np.ndarray,
) -> None:
    """Submit the `requests` made at `time_index`, then expired exits and deferred requests."""
    time = timeline.times[time_index]
    for request in requests:
        _submit_request(time, request, accounts, positions, orders)
    for row in _get_rows(time_index, timeline):
        market = timeline.market[row]
        if positions[market].needs_retry:
            request_position(time, market, np.nan, False, np.nan, accounts, positions, orders)
    if _is_resuming(time_index, timeline):
        submit_deferred_requests(time, timeline, accounts, positions, orders)


@register_jitable
def _submit_request(
    time: int, request: Any, accounts: np.ndarray, positions: np.ndarray, orders: np.ndarray
) -> None:
    account = accounts[0]
    market = request.market
    position = positions[market]
    size = request.size
    if np.isnan(size):
        if account.is_inactive:
            defer_request(time, size, False, np.nan, position)
        else:
            position.is_deferred = False
            cancel_order(account, position, orders)
        return
    if position.is_exiting and size * position.shares > 0:
        request_result = REJECTED
    else:
        position.stop_loss = _replace_nan(request.stop_loss, account.stop_loss)
        position.take_profit = _replace_nan(request.take_profit, account.take_profit)
        position.trailing_stop = _replace_nan(request.trailing_stop, account.trailing_stop)
        position.exit_after = request.exit_after
        if request.leader != NO_BASKET and position.order_index != NO_ORDER:
            position.needs_retry = True  # An open leg must move to the new basket.
        request_result = request_position(
            time, market, size, request.in_shares, request.limit, accounts, positions, orders
        )
    if request.leader != NO_BASKET:
        leader = positions[request.leader]
        add_basket_leg(request.basket_id, leader, position, request_result, positions, orders)


@register_jitable
def _replace_nan(value: float, default: float) -> float:
    return default if np.isnan(value) else value


@register_jitable
def _record_targets(
    time_index: int,
    timeline: Timeline,
    accounts: np.ndarray,
    positions: np.ndarray,
    target_positions: np.ndarray,
) -> None:
    """Record the target stakes of each bar at `time_index`. A conditional order counts once filled."""
    for row in _get_rows(time_index, timeline):
        position = positions[timeline.market[row]]
        stakes = position.target_stakes
        if position.is_conditional:
            stakes = compute_held_stakes(accounts[0], position)
        is_requested = position.requested_at == timeline.times[time_index] and position.may_buy
        if stakes != position.recorded_stakes or is_requested:
            target_positions[row] = position.recorded_stakes = stakes


@register_jitable
def _settle_position(
    time: int, payout: float, account: Any, position: Any, orders: np.ndarray
) -> None:
    if position.order_index != NO_ORDER and not expire_if_due(time, account, position, orders):
        close_order(MARKET_SETTLED, position, orders)
    account.cash += abs(position.shares) * convert_price(position.shares < 0, payout)
    account.market_value -= compute_market_value(position)
    account.invested -= position.cost
    account.position_count -= position.shares != 0
    position.is_settled = True
