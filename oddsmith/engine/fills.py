"""Compiled fill logic: execute an open order against a bar or an order book."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from oddsmith.engine.positions import (
    SIZE_DECIMALS,
    close_order,
    compute_market_value,
    convert_price,
    floor_to_lot,
    is_marketable,
)
from oddsmith.engine.state import FILLED, NO_ORDER, PARTIALLY_FILLED, SIGNAL
from oddsmith.engine.timeline import Timeline
from oddsmith.engine.vectorbt_adapter import execute_order
from oddsmith.venues.pricing import compute_taker_fee

BUY = 1.0
SELL = -1.0
# The price (including the half-spread), the fee and the half-spread, each per share.
Quote = tuple[float, float, float]
_compute_taker_fee = njit(compute_taker_fee)


@njit(inline="always")
def compute_quote(position: Any, is_second: bool, side: float, timeline: Timeline) -> Quote:
    """Return the quote in the latest bar to `BUY` or `SELL` (`side`) the first or second outcome."""
    if position.is_resting:
        return convert_price(is_second, position.limit), 0.0, 0.0
    row = position.row
    # Buying the second outcome is equivalent to selling the first at its bid.
    half_spread = timeline.to_ask[row] if (side > 0) != is_second else timeline.to_bid[row]
    price = convert_price(is_second, position.close) + side * half_spread
    fee = _compute_taker_fee(
        timeline.fee_rate[row], price, timeline.fee_power[row], timeline.fee_on_value[row]
    )
    return price, fee, half_spread


@register_jitable
def match_order(position: Any, low: float, high: float) -> bool:
    """Return whether the open order can fill in a bar with this `low` and `high`.

    A limit order that is no longer marketable becomes a resting order.
    """
    lifts_ask = position.target_shares > position.shares
    if position.is_resting:
        return bool(low < position.limit if lifts_ask else high > position.limit)
    if np.isnan(position.limit):
        return not np.isnan(position.ask if lifts_ask else position.bid)
    position.is_resting = not is_marketable(position, lifts_ask)
    return not position.is_resting


@register_jitable
def needs_purchase(position: Any) -> bool:
    """Return whether only a purchase separates `position` from its target."""
    is_same_side = position.target_shares * position.shares >= 0
    return bool(is_same_side and abs(position.target_shares) > abs(position.shares))


@register_jitable
def plan_purchase(quote: Quote, account: Any, position: Any, orders: np.ndarray) -> float:
    """Set `position.planned_shares` to the shares that can be bought at `quote`; return their cost."""
    unit_cost = quote[0] + quote[1]
    if unit_cost <= 0:
        return 0.0
    missing_shares = round(abs(position.target_shares) - abs(position.shares), SIZE_DECIMALS)
    budget = max(min(position.budget, account.max_per_market - position.cost), 0.0)
    affordable_shares = floor_to_lot(budget / unit_cost)
    if affordable_shares < missing_shares:
        reduced_target = round(abs(position.shares) + affordable_shares, SIZE_DECIMALS)
        position.target_shares = np.copysign(reduced_target, position.target_shares)
        if affordable_shares == 0:
            close_order(PARTIALLY_FILLED, position, orders)
    position.planned_shares = min(missing_shares, affordable_shares, position.capacity)
    return float(position.planned_shares * unit_cost)


@njit(cache=True)
def execute_fill(
    time: int,
    shares: float,
    is_second: bool,
    quote: Quote,
    account: Any,
    position: Any,
    orders: np.ndarray,
    fills: np.ndarray,
) -> None:
    """Buy `shares` of one outcome at `quote`, or sell if `shares` is negative, and record the fill."""
    price, fee, half_spread = quote
    if shares == 0 or price <= 0:
        return
    held_shares = abs(position.shares)
    cash_before = account.cash
    account.cash, shares = execute_order(cash_before, held_shares, shares, price, abs(shares) * fee)
    shares = round(shares, SIZE_DECIMALS)
    if shares == 0:
        return
    added_cost = cash_before - account.cash if shares > 0 else position.cost * shares / held_shares
    position.cost += added_cost
    account.invested += added_cost
    position.budget -= max(added_cost, 0.0)
    position.capacity = round(position.capacity - abs(shares), SIZE_DECIMALS)
    account.market_value -= compute_market_value(position)
    position.shares = round(held_shares + shares, SIZE_DECIMALS) * (-1 if is_second else 1)
    account.market_value += compute_market_value(position)
    account.position_count += int(position.shares != 0) - int(held_shares != 0)

    order = orders[position.order_index]
    fill = fills[account.fill_count]
    fill.market = order.market
    fill.decided_at = position.decided_at
    fill.filled_at = time
    fill.outcome = is_second
    fill.shares = shares
    fill.price = price
    fill.fee = abs(shares) * fee
    fill.spread = abs(shares) * half_spread
    fill.decided_price = convert_price(is_second, position.decided_price)
    fill.maker = position.is_resting
    fill.row = position.row
    fill.limit = position.limit
    fill.reason = account.flat_reason if position.requested_size == 0 else SIGNAL
    if position.is_exiting:
        fill.reason = position.exit_reason
    account.fill_count += 1

    if held_shares == 0:
        position.entered_at = time
        position.peak_price = convert_price(is_second, position.close)
    position.is_exiting = position.is_exiting and position.shares != 0
    order.filled = round(order.filled + (-shares if is_second else shares), SIZE_DECIMALS)
    if position.shares == position.target_shares:
        close_order(FILLED if order.filled == order.shares else PARTIALLY_FILLED, position, orders)


@register_jitable
def compute_excess_shares(position: Any) -> float:
    """Return the shares that `position` must sell to reach its target."""
    is_same_side = position.target_shares * position.shares > 0
    retained_shares = abs(position.target_shares) if is_same_side else 0.0
    return float(max(round(abs(position.shares) - retained_shares, SIZE_DECIMALS), 0.0))


@njit(inline="always")
def sell_excess_shares(
    time: int,
    timeline: Timeline,
    account: Any,
    position: Any,
    orders: np.ndarray,
    fills: np.ndarray,
) -> None:
    excess_shares = compute_excess_shares(position)
    if excess_shares > 0:
        is_second = position.shares < 0
        quote = compute_quote(position, is_second, SELL, timeline)
        sold_shares = min(excess_shares, position.capacity)
        execute_fill(time, -sold_shares, is_second, quote, account, position, orders, fills)


@register_jitable
def compute_buying_power(account: Any) -> float:
    return float(max(min(account.cash, account.max_total - account.invested), 0.0))


@njit(cache=True)
def fill_against_levels(
    time: int,
    market: int,
    levels: np.ndarray,
    mid_price: float,
    fee_terms: tuple[float, int],
    accounts: np.ndarray,
    positions: np.ndarray,
    orders: np.ndarray,
    fills: np.ndarray,
) -> None:
    """Fill the open order of `market` as far as `levels`, its limit, its budget and the cash allow.

    Args:
        levels: Rows of price and shares from the first outcome's order book, best price first.
        mid_price: The price from which the half-spread is measured.
        fee_terms: The rate and the power of the taker fee.
    """
    account = accounts[0]
    position = positions[market]
    fee_rate, fee_power = fee_terms
    direction = 1.0 if position.target_shares > position.shares else -1.0
    position.is_resting = False
    for level_price, level_shares in levels:
        if position.order_index == NO_ORDER or direction * (level_price - position.limit) > 1e-9:
            return
        position.capacity = floor_to_lot(level_shares)
        half_spread = direction * (level_price - mid_price)
        if compute_excess_shares(position) > 0:
            is_second = position.shares < 0
            price = convert_price(is_second, level_price)
            quote = price, _compute_taker_fee(fee_rate, price, fee_power, 0), half_spread
            sold_shares = min(compute_excess_shares(position), position.capacity)
            execute_fill(time, -sold_shares, is_second, quote, account, position, orders, fills)
        if needs_purchase(position):
            is_second = position.target_shares < 0
            price = convert_price(is_second, level_price)
            quote = price, _compute_taker_fee(fee_rate, price, fee_power, 0), half_spread
            plan_purchase(quote, account, position, orders)
            affordable_shares = floor_to_lot(compute_buying_power(account) / (price + quote[1]))
            bought_shares = min(position.planned_shares, affordable_shares)
            position.planned_shares = 0.0
            execute_fill(time, bought_shares, is_second, quote, account, position, orders, fills)
