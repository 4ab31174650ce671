"""The numpy record types and constants that hold the state of the compiled engine."""

from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddsmith import venues
from oddsmith._core.files import list_visible
from oddsmith._core.serialization import compute_digest

# Saved runs store these strings. "cut" is a partially filled order.
ORDER_STATUSES = (
    "open",
    "filled",
    "cut",
    "replaced",
    "expired",
    "market settled",
    "cancelled",
    "too small",
    "another leg failed",
)
(
    OPEN,
    FILLED,
    PARTIALLY_FILLED,
    REPLACED,
    EXPIRED,
    MARKET_SETTLED,
    CANCELLED,
    TOO_SMALL,
    LEG_FAILED,
) = range(len(ORDER_STATUSES))
EXIT_REASONS = ("signal", "horizon", "stop loss", "take profit", "trailing stop")
SIGNAL, HORIZON, STOP_LOSS, TAKE_PROFIT, TRAILING_STOP = range(len(EXIT_REASONS))
NO_ORDER = -1
# A basket is identified by one of its markets, the leader. These two values replace a leader.
NO_BASKET = -1
INCOMPLETE_BASKET = -2


def _compute_cache_tag() -> str:
    """Return a field name that changes with any source code that is compiled into the kernel."""
    directories = Path(__file__).parent, Path(venues.__file__).parent
    paths = sorted(path for directory in directories for path in list_visible(directory, "*.py"))
    sources = [path.read_text(encoding="utf-8") for path in paths]
    return f"cache_tag_{compute_digest(sources, version('vectorbt'))}"


def _make_dtype(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


ACCOUNT = _make_dtype(
    cash="f8",
    market_value="f8",  # of all positions, at their last closes
    invested="f8",  # the cost of all positions
    position_count="i8",
    order_count="i8",
    fill_count="i8",
    stake="f8",
    max_per_market="f8",
    max_total="f8",
    max_overspend="f8",
    order_life="i8",
    stop_loss="f8",  # this field and the next two are NaN if unset
    take_profit="f8",
    trailing_stop="f8",
    flat_reason="u1",  # the exit reason that is recorded for a requested size of 0
    is_inactive="?",  # the strategy is not running at the current time, so requests are deferred
    # numba invalidates its cache only when the kernel's file or an argument's type changes. This
    # unused field changes the type whenever the cached machine code would be stale.
    **{_compute_cache_tag(): "?"},
)
# The position state of one market: its shares, latest bar, open order and exits.
POSITION = _make_dtype(
    shares="f8",  # positive for the first outcome, negative for the second
    cost="f8",
    row="i8",  # of the market's latest bar
    close="f8",
    bid="f8",  # the first outcome's quotes in that bar; NaN for an empty side
    ask="f8",
    may_buy="?",  # the universe rules allow a purchase on that bar
    requested_size="f8",  # of the latest request
    in_shares="?",  # requested_size is in shares, not stakes
    target_stakes="f8",  # requested_size, converted to stakes
    requested_at="i8",
    is_conditional="?",  # the request had a limit, or was a leg of a basket
    recorded_stakes="f8",  # the latest value that was written to target_positions
    target_shares="f8",
    budget="f8",  # the dollars that the open order may still spend
    limit="f8",  # a price of the first outcome; NaN for a market order
    is_resting="?",  # the order rests in the order book until the price trades through its limit
    order_index="i8",  # of the open order, or NO_ORDER
    decided_at="i8",
    decided_price="f8",
    entered_at="i8",
    stop_loss="f8",  # this field and the next three are NaN if unset
    take_profit="f8",
    trailing_stop="f8",
    exit_after="f8",
    peak_price="f8",  # the highest price of the held outcome since the entry
    is_exiting="?",  # an exit has triggered
    exit_reason="u1",
    stopped_side="f8",  # the sign of the stopped position, until a rule requests 0 or the other side
    basket_id="i8",  # of the latest basket that this market leads
    basket_order="i8",  # the index of one order of that basket
    basket_failed="?",
    needs_retry="?",  # the last order expired, or its basket failed
    is_deferred="?",  # a request arrived while inactive; the next four fields hold it
    deferred_size="f8",  # NaN for a cancellation
    deferred_in_shares="?",
    deferred_limit="f8",
    deferred_at="i8",
    earliest_fill_time="i8",  # no bar that ends earlier can fill the order
    is_settled="?",  # `shares` then keeps the number that was paid out
    capacity="f8",  # the shares that the current bar can still trade
    planned_shares="f8",  # the shares to buy in the current bar, if cash suffices
)
ORDER = _make_dtype(
    market="u4",
    decided_at="i8",
    shares="f8",
    filled="f8",
    limit="f8",
    status="u1",
    next_leg="i8",  # the orders of a basket form a circular linked list
)
FILL = _make_dtype(
    market="u4",
    decided_at="i8",
    filled_at="i8",
    outcome="u1",
    shares="f8",
    price="f8",
    fee="f8",
    spread="f8",
    decided_price="f8",
    maker="?",
    reason="u1",
    row="i8",
    limit="f8",
)
EQUITY_POINT = _make_dtype(cash="f8", equity="f8", invested="f8")


class Request(NamedTuple):
    """A callback's request for a position in one market. NaN leaves an option unset.

    Attributes:
        size: The target position. NaN cancels the open order.
        limit: A price of the first outcome.
        exit_after: The holding period, in microseconds.
        leader: For a leg of a basket, the basket's first market.
        basket_id: For a leg of a basket, a number that is unique to the basket.
    """

    market: int
    size: float = np.nan
    in_shares: bool = False
    limit: float = np.nan
    stop_loss: float = np.nan
    take_profit: float = np.nan
    trailing_stop: float = np.nan
    exit_after: float = np.nan
    leader: int = NO_BASKET
    basket_id: int = 0


_NON_FLOAT_FIELDS = {"market": "i8", "in_shares": "?", "leader": "i8", "basket_id": "i8"}
REQUEST = _make_dtype(**dict.fromkeys(Request._fields, "f8") | _NON_FLOAT_FIELDS)
