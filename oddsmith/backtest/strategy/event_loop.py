"""The event loop, which steps the engine and dispatches its events to a strategy's callbacks."""

import weakref
from collections import namedtuple
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, Protocol

import numpy as np
import polars as pl

from oddsmith._core.console import track_progress
from oddsmith._core.user_modules import is_built_in
from oddsmith.backtest.strategy.portfolio import Fill, Portfolio, PortfolioState, Resolution
from oddsmith.engine.engine import Engine

BATCH_ROWS = 50_000

# A named tuple of `market_id`, `time`, prices, volume and indicators. A missing number is NaN.
Bar = Any


class EventHandler(Protocol):
    """The callbacks that an `EventLoop` invokes. `CallbackStrategy` documents them."""

    def on_bar(self, bar: Bar, portfolio: Portfolio) -> None: ...

    def on_bars(self, bars: list[Bar], portfolio: Portfolio) -> None: ...

    def on_fill(self, fill: Fill, portfolio: Portfolio) -> None: ...

    def on_resolution(self, resolution: Resolution, portfolio: Portfolio) -> None: ...


class EventLoop:
    """A single pass over the timeline of `engine`.

    Args:
        bars: The `market` key and the fields of each bar in the universe.
        market_ids: The id of each market, indexed by its key.
    """

    def __init__(
        self,
        strategy: EventHandler,
        engine: Engine,
        bars: pl.DataFrame,
        market_ids: list[str],
    ) -> None:
        self.strategy = strategy
        self.engine = engine
        self.bars = bars
        self.market_ids = market_ids
        self.state = PortfolioState(engine.accounts, engine.positions, weakref.ref(self))
        self.portfolio = Portfolio(self.state)
        timestamps = (engine.timeline.times / 1e6).tolist()
        self.times = [datetime.fromtimestamp(seconds, UTC) for seconds in timestamps]
        self._time_index = 0

    def run(self) -> int:
        """Run the loop, and return the number of requests that the strategy made."""
        # The loop body runs for every bar, so attributes are bound to locals first.
        engine = self.engine
        portfolio = self.portfolio
        on_bar = self.strategy.on_bar
        has_on_bars = not is_built_in(type(self.strategy).on_bars)
        market_keys = self.state.market_keys
        requests = self.state.requests
        bar_counts = np.diff(engine.timeline.bar_starts).tolist()
        settlement_counts = np.diff(engine.timeline.settlement_starts).tolist()
        bar_stream = self._iter_bars()
        request_count = fill_count = 0
        for time_index in track_progress(range(len(self.times)), "Trading"):
            self._time_index = time_index
            if requests or not engine.is_idle or settlement_counts[time_index]:
                previous_fill_count = fill_count
                fill_count = engine.step(time_index, requests)
                request_count += len(requests)
                requests.clear()
                if fill_count > previous_fill_count or settlement_counts[time_index]:
                    self._dispatch_events(time_index, engine.fills[previous_fill_count:fill_count])
            bar_count = bar_counts[time_index]
            bars = [next(bar_stream)] if bar_count == 1 else list(islice(bar_stream, bar_count))
            for market_key, bar in bars:
                market_keys[bar.market_id] = market_key
            try:
                for _, bar in bars:
                    on_bar(bar, portfolio)
            except Exception as error:
                _add_location_note(error, "on_bar", bar)
                raise
            if has_on_bars and bars:
                self._dispatch_bars([bar for _, bar in bars])
        engine.step(len(self.times), requests)  # Convert the final requests to orders too.
        return request_count + len(requests)

    def sync_engine(self) -> None:
        """Simulate the time indices that were skipped while the engine was idle."""
        if self.engine.is_idle:
            self.engine.step(self._time_index, [])

    def _iter_bars(self) -> Iterator[tuple[int, Bar]]:
        """Yield each bar with its market's key, in chronological order. Batches bound the memory."""
        field_names = ["market_id", "time", *self.bars.drop("market").columns]
        # Faster than calling the named tuple, whose constructor is Python code.
        make_bar = partial(tuple.__new__, namedtuple("Bar", field_names))
        rows, time_indices = self.engine.timeline.get_simulated_bars()
        market_ids = np.array(self.market_ids, dtype=object)
        times = np.fromiter(self.times, dtype=object)
        for start in range(0, len(rows), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            market_keys, *columns = self.bars[rows[batch]].get_columns()
            fields = [
                market_ids[market_keys].tolist(),
                times[time_indices[batch]].tolist(),
                *map(_to_list, columns),
            ]
            bars = map(make_bar, zip(*fields, strict=True))
            yield from zip(market_keys.to_list(), bars, strict=True)

    def _dispatch_bars(self, bars: list[Bar]) -> None:
        time = bars[0].time
        try:
            self.strategy.on_bars(bars, self.portfolio)
        except Exception as error:
            error.add_note(f"During on_bars, at {time:%Y-%m-%d %H:%M}.")
            raise

    def _dispatch_events(self, time_index: int, fills: np.ndarray) -> None:
        """Call `on_fill` for each of `fills`, then `on_resolution` for each settlement."""
        # Apply all events first, so that every callback sees the portfolio after the entire step.
        events = [*self._apply_fills(time_index, fills), *self._apply_resolutions(time_index)]
        for callback, event in events:
            try:
                callback(event, self.portfolio)
            except Exception as error:
                _add_location_note(error, callback.__name__, event)
                raise

    def _apply_fills(self, time_index: int, fills: np.ndarray) -> Iterator[tuple[Any, Fill]]:
        positions = self.state.positions
        held_shares = self.engine.positions["shares"]
        for market, *fields in fills[["market", "outcome", "shares", "price", "fee"]].tolist():
            market_id = self.market_ids[market]
            positions[market_id] = float(held_shares[market])
            if not positions[market_id]:
                del positions[market_id]
            yield self.strategy.on_fill, Fill(market_id, self.times[time_index], *fields)

    def _apply_resolutions(self, time_index: int) -> Iterator[tuple[Any, Resolution]]:
        timeline = self.engine.timeline
        start, stop = timeline.settlement_starts[time_index : time_index + 2]
        for market in timeline.settling_markets[start:stop].tolist():
            market_id = self.market_ids[market]
            if market_id in self.state.market_keys:
                held_shares = self.state.positions.pop(market_id, 0.0)
                payout = float(timeline.payout[market])
                resolution = Resolution(market_id, self.times[time_index], payout, held_shares)
                yield self.strategy.on_resolution, resolution


def _to_list(column: pl.Series) -> list[Any]:
    """Convert `column` to a list. Numbers pass through numpy, which turns null into NaN."""
    return column.to_numpy().tolist() if column.dtype.is_numeric() else column.to_list()


def _add_location_note(error: Exception, callback_name: str, event: Any) -> None:
    error.add_note(
        f"During {callback_name}, in market {event.market_id} at {event.time:%Y-%m-%d %H:%M}."
    )
