"""An engine that fills orders against order book snapshots instead of the next bar."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from oddsmith.engine import kernel, state
from oddsmith.engine.baskets import get_basket_legs
from oddsmith.engine.engine import Engine, SignalArguments
from oddsmith.engine.fills import fill_against_levels
from oddsmith.engine.settings import RunSettings
from oddsmith.engine.state import Request
from oddsmith.engine.timeline import Timeline


class OrderBook(NamedTuple):
    """A snapshot of the first outcome's order book, with the market's trading terms.

    Attributes:
        bids, asks: Rows of price and shares, best price first.
    """

    bids: np.ndarray
    asks: np.ndarray
    fee_rate: float
    fee_power: int
    minimum_shares: float


# Takes a time and market keys. Returns the order books of those markets that have one, by key.
OrderBookFetcher = Callable[[int, list[int]], dict[int, OrderBook]]


class OrderBookEngine(Engine):
    """An engine that matches each new order against its order book at the `snapshot_times`.

    The unfilled part of a market order expires. That of a limit order rests until a bar that began
    after the snapshot trades through its limit.
    """

    def __init__(
        self,
        timeline: Timeline,
        run_settings: RunSettings,
        snapshot_times: Collection[int],
        fetch_order_books: OrderBookFetcher,
        bar_length: int,
        *,
        start_time: int,
    ) -> None:
        super().__init__(timeline, run_settings, start_time=start_time)
        has_snapshot = np.isin(timeline.times, list(snapshot_times))
        self._snapshot_indices = set(np.flatnonzero(has_snapshot).tolist())
        self._fetch_order_books = fetch_order_books
        self._bar_length = bar_length
        self._processed_order_count = 0

    def step(self, time_index: int, requests: list[Request]) -> int:
        super().step(time_index, requests)
        self.is_idle = False  # The caller must not skip a snapshot.
        if time_index in self._snapshot_indices:
            self._process_snapshot(time_index)
        return len(self.recorded_fills)

    def _simulate_range(self, signal_arguments: SignalArguments, start: int, stop: int) -> None:
        for snapshot_index in sorted(self._snapshot_indices):
            super()._simulate_range(signal_arguments, start, snapshot_index + 1)
            self._process_snapshot(snapshot_index)
            start = snapshot_index + 1
        super()._simulate_range(signal_arguments, start, stop)

    def _process_snapshot(self, time_index: int) -> None:
        time = int(self.timeline.times[time_index])
        order_count = len(self.recorded_orders)
        new_orders = np.arange(self._processed_order_count, order_count)
        new_orders = new_orders[self.orders["status"][new_orders] == state.OPEN]
        self._processed_order_count = order_count

        markets = self.orders["market"][new_orders]
        order_books = self._fetch_order_books(time, markets.tolist())
        level_count = sum(len(book.bids) + len(book.asks) for book in order_books.values())
        self._reserve_slots(2 * level_count + max(self._free_slots, 0))
        # Sales are filled first, because they free cash.
        is_sale = self.positions["shares"][markets] * self.orders["shares"][new_orders] < 0
        for order_index in new_orders[np.argsort(~is_sale, kind="stable")].tolist():
            if self.orders["status"][order_index] == state.OPEN:
                self._fill_order(time, order_index, order_books)
        kernel.record_equity(time_index, self.accounts, self.equity_curve)

    def _fill_order(self, time: int, order_index: int, order_books: dict[int, OrderBook]) -> None:
        if self.orders["next_leg"][order_index] != state.NO_ORDER:
            self._fill_basket(time, order_index, order_books)
            return
        self._match_order(time, order_index, order_books)
        market = self.orders["market"][order_index]
        position = self.positions[market]
        if position["order_index"] == state.NO_ORDER:
            return
        if np.isnan(position["limit"]) or market not in order_books:
            self._close_order(order_index, state.EXPIRED)
        else:
            position["is_resting"] = True
            position["earliest_fill_time"] = (time // self._bar_length + 2) * self._bar_length

    def _fill_basket(self, time: int, order_index: int, order_books: dict[int, OrderBook]) -> None:
        """Fill each leg of the basket of `order_index`, and roll back unless all fill completely."""
        legs = get_basket_legs(order_index, self.orders)
        markets = self.orders["market"][legs]
        saved_state = self.accounts.copy(), self.positions[markets], self.orders[legs]
        if (self.orders["status"][legs] == state.OPEN).all():
            for leg in legs:
                self._match_order(time, leg, order_books)
        if not (self.orders["status"][legs] == state.FILLED).all():
            self.accounts[:], self.positions[markets], self.orders[legs] = saved_state
            for leg in legs:
                if self.orders["status"][leg] == state.OPEN:
                    self._close_order(leg, state.LEG_FAILED)

    def _match_order(self, time: int, order_index: int, order_books: dict[int, OrderBook]) -> None:
        market = int(self.orders["market"][order_index])
        shares = self.orders["shares"][order_index]
        order_book = order_books.get(market)
        if order_book is None:
            return
        if abs(shares) < order_book.minimum_shares:
            self._close_order(order_index, state.TOO_SMALL)
            return
        best_prices = [side[0, 0] for side in (order_book.bids, order_book.asks) if len(side)]
        fill_against_levels(
            time,
            market,
            order_book.asks if shares > 0 else order_book.bids,
            float(np.mean(best_prices)),
            (order_book.fee_rate, order_book.fee_power),
            self.accounts,
            self.positions,
            self.orders,
            self.fills,
        )

    def _close_order(self, order_index: int, status: int) -> None:
        self.orders["status"][order_index] = status
        position = self.positions[self.orders["market"][order_index]]
        position["order_index"] = state.NO_ORDER
        position["needs_retry"] = True
