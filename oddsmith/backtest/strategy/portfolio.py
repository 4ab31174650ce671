"""The objects that callbacks receive. None refers to the data, so a callback cannot look ahead."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from math import isfinite, nan
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith.engine.state import Request
from oddsmith.venues.pricing import complement_price


class Fill(NamedTuple):
    """An executed trade, as passed to `on_fill`.

    Attributes:
        market_id: The id of the market.
        time: The end of the bar in which the order filled.
        outcome: 0 for the first outcome, 1 for the second.
        shares: The number of shares; negative for a sale.
        price: The price of that outcome, including the spread.
        fee: The fee, in dollars.
    """

    market_id: str
    time: datetime
    outcome: int
    shares: float
    price: float
    fee: float


class Resolution(NamedTuple):
    """The settlement of a market, as passed to `on_resolution`.

    Attributes:
        market_id: The id of the market.
        time: The time of the settlement.
        payout: The payout per share of the first outcome.
        position: The shares that were held; negative for the second outcome.
    """

    market_id: str
    time: datetime
    payout: float
    position: float


class SupportsSync(Protocol):
    def sync_engine(self) -> None:
        """Advance the engine to the current time, if it has skipped any bars."""


@dataclass(slots=True, eq=False)
class PortfolioState:
    """The mutable state that an event loop shares with its `Portfolio`.

    Attributes:
        accounts, position_states: The engine's arrays, which only the engine writes.
        event_loop: A weak reference, so that no attribute leads to later bars.
        market_keys: The key of each market that has had a bar, by id. The event loop writes it.
        positions: The nonzero positions in shares, by market id. The event loop writes it.
        requests: The portfolio appends to it, and the event loop submits and clears it.
        basket_count: The number of baskets requested so far.
    """

    accounts: np.ndarray
    position_states: np.ndarray
    event_loop: weakref.ref[SupportsSync]
    market_keys: dict[str, int] = field(default_factory=dict)
    positions: dict[str, float] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    basket_count: int = 0


class Portfolio:
    """The current state of the account, with methods that place orders.

    An order can fill from its market's next traded bar on.

    Attributes:
        memory: A dict for the strategy's state between callbacks. It is empty at the start of a run.

    Examples:
        >>> from oddsmith.backtest import CallbackStrategy
        >>> class BuyAndExit(CallbackStrategy):
        ...     def on_bar(self, bar, portfolio):
        ...         if not portfolio.position(bar.market_id):
        ...             portfolio.target(bar.market_id, 1, stop_loss=0.1)
        ...         elif bar.close > portfolio.entry_price(bar.market_id) + 0.05:
        ...             portfolio.close(bar.market_id)
    """

    def __init__(self, state: PortfolioState) -> None:
        self.memory: dict[Any, Any] = {}
        self._state = state

    @property
    def cash(self) -> float:
        """The cash balance, in dollars."""
        return float(self._state.accounts["cash"][0])

    @property
    def equity(self) -> float:
        """The cash plus the value of all positions at their last closes."""
        self._sync_engine()
        return self.cash + float(self._state.accounts["market_value"][0])

    @property
    def positions(self) -> Mapping[str, float]:
        """The nonzero values of `position`, by market id."""
        return MappingProxyType(self._state.positions)

    def position(self, market_id: str) -> float:
        """Return the position in a market.

        Args:
            market_id: The id of the market.

        Returns:
            The shares held: positive for the first outcome, negative for the second.
        """
        return self._state.positions.get(market_id, 0.0)

    def entry_price(self, market_id: str) -> float:
        """Return the average cost per share of the position in a market.

        Args:
            market_id: The id of the market.

        Returns:
            The cost including the spread and fees; NaN without a position.
        """
        shares = abs(self.position(market_id))
        if not shares:
            return nan
        return float(self._state.position_states["cost"][self._get_key(market_id)]) / shares

    def has_order(self, market_id: str) -> bool:
        """Return whether an order from an earlier bar is still open.

        Args:
            market_id: The id of a market that has had a bar.
        """
        return bool(self._state.position_states["order_index"][self._get_key(market_id)] >= 0)

    def may_buy(self, market_id: str) -> bool:
        """Return whether the market's latest bar meets the strategy's universe rules.

        Args:
            market_id: The id of a market that has had a bar.
        """
        self._sync_engine()
        return bool(self._state.position_states["may_buy"][self._get_key(market_id)])

    def target(
        self,
        market_id: str,
        stakes: float | None = None,
        *,
        shares: float | None = None,
        limit: float | None = None,
        stop_loss: float | None = None,
        take_profit: float | None = None,
        trailing_stop: float | None = None,
        exit_after: str | None = None,
    ) -> None:
        """Set the target position in a market, replacing its open order and its exits.

        Args:
            market_id: The id of a market that has had a bar.
            stakes: The target position. A negative number holds the second outcome.
            shares: The target position in shares, instead of `stakes`.
            limit: The limit price of the target's outcome; for a target of 0, of the held outcome.
            stop_loss: Exit when the price falls this far below the entry price.
            take_profit: Exit when the price rises this far above the entry price.
            trailing_stop: Exit when the price falls this far below its peak since the entry.
            exit_after: Exit this long after the first fill, as in "3d".
        """
        for name, price in (
            ("limit", limit),
            ("stop_loss", stop_loss),
            ("take_profit", take_profit),
            ("trailing_stop", trailing_stop),
        ):
            if price is not None and not 0 < price < 1:
                raise OddsmithError(
                    f"{name} must be between 0 and 1, exclusive; got {price}.",
                    "pass dollars per share, such as 0.05 for five cents.",
                )
        size = _validate_size(_select_size(stakes, shares))
        if limit is not None and (size or self.position(market_id)) < 0:
            limit = complement_price(limit)  # The engine uses prices of the first outcome.
        request = Request(
            market=self._get_key(market_id),
            size=size,
            in_shares=shares is not None,
            limit=nan if limit is None else limit,
            stop_loss=stop_loss or nan,
            take_profit=take_profit or nan,
            trailing_stop=trailing_stop or nan,
            exit_after=parse_duration(exit_after) if exit_after else nan,
        )
        self._state.requests.append(request)

    def target_together(
        self,
        stakes: Mapping[str, float] | None = None,
        *,
        shares: Mapping[str, float] | None = None,
    ) -> None:
        """Set the target positions in several markets, as an all-or-none basket.

        The purchases wait until every market has enough volume at the same time to fill completely.

        Args:
            stakes: The target position in each market, by market id.
            shares: The target positions in shares, instead of `stakes`.
        """
        legs = _select_size(stakes, shares)
        if not isinstance(legs, Mapping):
            raise OddsmithError(
                f"stakes or shares must be a dict by market id; got {type(legs).__name__}.",
                "pass each market's position, as in shares={bar.market_id: 100 for bar in legs}.",
            )
        sizes = {self._get_key(market_id): _validate_size(size) for market_id, size in legs.items()}
        self._state.basket_count += 1
        basket_id = self._state.basket_count
        self._state.requests.extend(
            Request(market_key, size, shares is not None, leader=min(sizes), basket_id=basket_id)
            for market_key, size in sizes.items()
        )

    def close(self, market_id: str, *, limit: float | None = None) -> None:
        """Sell the entire position in a market.

        Args:
            market_id: The id of a market that has had a bar.
            limit: The limit price of the held outcome. None places a market order.
        """
        self.target(market_id, 0, limit=limit)

    def cancel(self, market_id: str) -> None:
        """Cancel the open order in a market. Shares that have already filled are kept.

        Args:
            market_id: The id of a market that has had a bar.
        """
        self._state.requests.append(Request(self._get_key(market_id)))

    def _sync_engine(self) -> None:
        event_loop = self._state.event_loop()
        if event_loop is not None:
            event_loop.sync_engine()

    def _get_key(self, market_id: str) -> int:
        try:
            return self._state.market_keys[market_id]
        except KeyError, TypeError:
            raise OddsmithError(
                f"market_id must be a market that has already had a bar; got {market_id!r}.",
                "pass bar.market_id.",
            ) from None


def _select_size[Size](stakes: Size | None, shares: Size | None) -> Size:
    """Return whichever of `stakes` and `shares` is not None."""
    if shares is None and stakes is not None:
        return stakes
    if stakes is None and shares is not None:
        return shares
    raise OddsmithError(
        f"Exactly one of stakes and shares must be set; got stakes={stakes}, shares={shares}.",
        "pass the position either in stakes or in shares.",
    )


def _validate_size(size: float) -> float:
    if not isfinite(size):
        raise OddsmithError(
            f"A position must be a finite number; got {size}.",
            "check for NaN: an indicator is NaN until its window is full.",
        )
    return size
