"""The Python interface to the compiled kernel: one account, simulated along a timeline."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numba import typeof

from oddsmith._core.durations import parse_duration
from oddsmith.engine import kernel, state
from oddsmith.engine.settings import RunSettings
from oddsmith.engine.state import Request
from oddsmith.engine.timeline import Timeline
from oddsmith.stats.arrays import to_readonly_array

_NO_REQUESTS = np.empty(0, state.REQUEST)
# The `signals`, `in_shares` and `leaders` of `kernel.simulate_signals`.
SignalArguments = tuple[np.ndarray, bool, np.ndarray]


class Engine:
    """The owner of the kernel's state. Call `simulate` once, or `step` at each time index.

    Args:
        record_targets: Whether to fill `target_positions`.
        start_time: When the account opens, in microseconds; by default at the start of `timeline`.
            Earlier bars are still processed, but are not part of the account's history.

    Attributes:
        accounts: The single account, as an array so that compiled code can modify it.
        positions: The position state of each market.
        orders, fills: Preallocated buffers. The account counts the entries in use.
        equity_curve: The account's cash, equity and invested amount at each time index.
        is_idle: Whether no fill can occur before the next request.
        target_positions: The target stakes at each bar; NaN for no change.
    """

    def __init__(
        self,
        timeline: Timeline,
        run_settings: RunSettings,
        *,
        record_targets: bool = False,
        start_time: int | None = None,
    ) -> None:
        self.timeline = timeline
        self.start_time = start_time
        self.accounts = np.zeros(1, state.ACCOUNT)
        self.accounts["cash"] = run_settings.initial_cash
        self.accounts["stake"] = run_settings.stake
        self.accounts["max_per_market"] = run_settings.max_per_market or np.inf
        self.accounts["max_total"] = run_settings.max_total or np.inf
        self.accounts["max_overspend"] = run_settings.max_overspend
        self.accounts["order_life"] = parse_duration(run_settings.order_life)
        self.positions = np.zeros(len(timeline.payout), state.POSITION)
        self.positions["order_index"] = state.NO_ORDER
        self.positions[["limit", "exit_after"]] = np.nan
        for name in ("stop_loss", "take_profit", "trailing_stop"):
            self.accounts[name] = self.positions[name] = getattr(run_settings, name) or np.nan
        self.target_positions = np.full(len(timeline.close) if record_targets else 0, np.nan)
        self.orders = np.empty(0, state.ORDER)
        self.fills = np.empty(0, state.FILL)
        self.equity_curve = np.empty(len(timeline.times), state.EQUITY_POINT)
        self.is_idle = False
        self._free_slots = -1
        self._next_index = 0
        self._compiled_step: Callable[..., tuple[int, bool]] | None = None

    @cached_property
    def account_timeline(self) -> Timeline:
        """The part of `timeline` from `start_time` on."""
        if self.start_time is None:
            return self.timeline
        return self.timeline.slice_from(int(np.searchsorted(self.timeline.times, self.start_time)))

    @property
    def account_curve(self) -> np.ndarray:
        """The part of `equity_curve` from `start_time` on."""
        return self.equity_curve[len(self.equity_curve) - len(self.account_timeline.times) :]

    @property
    def recorded_orders(self) -> np.ndarray:
        return self.orders[: self.accounts["order_count"][0]]

    @property
    def recorded_fills(self) -> np.ndarray:
        return self.fills[: self.accounts["fill_count"][0]]

    @property
    def has_baskets(self) -> bool:
        """Whether any order belongs to an all-or-none basket."""
        return bool((self.recorded_orders["next_leg"] != state.NO_ORDER).any())

    def simulate(
        self,
        sizes: np.ndarray,
        *,
        in_shares: bool = False,
        leaders: np.ndarray | None = None,
        flat_reason: str = "signal",
    ) -> None:
        """Simulate the entire timeline with precomputed target positions.

        Args:
            sizes: The target position at each bar of the universe; NaN keeps the previous one.
            in_shares: Whether `sizes` are shares, not stakes.
            leaders: For each bar, the market that identifies its basket, or `state.NO_BASKET`.
            flat_reason: The exit reason that is recorded for a size of 0.
        """
        self.accounts["flat_reason"] = state.EXIT_REASONS.index(flat_reason)
        signal_arguments = (
            to_readonly_array(sizes),
            in_shares,
            to_readonly_array(np.empty(0) if leaders is None else leaders, np.int64),
        )
        self._simulate_range(signal_arguments, 0, len(self.timeline.times))

    def step(self, time_index: int, requests: list[Request]) -> int:
        """Submit the `requests` made at the previous time index, then simulate `time_index`.

        While `is_idle`, the caller may skip time indices without requests: the next call simulates
        them.

        Returns:
            The total number of fills.
        """
        # A bar adds at most two orders or fills. A Python counter is faster than reading the account.
        required_slots = len(requests) + 2 * self._step_bar_counts[time_index]
        if required_slots > self._free_slots:
            self._free_slots = required_slots + 10_000
            self._reserve_slots(self._free_slots)
        self._free_slots -= required_slots
        request_array = np.array(requests, state.REQUEST) if requests else _NO_REQUESTS
        arguments = self._next_index, time_index, request_array, self.timeline, *self._get_state()
        if self._compiled_step is None:  # Type dispatch is most of the cost of a call: do it once.
            self._compiled_step = kernel.simulate_requests.compile(tuple(map(typeof, arguments)))
        fill_count, self.is_idle = self._compiled_step(*arguments)
        self._next_index = time_index + 1
        return fill_count

    def _simulate_range(self, signal_arguments: SignalArguments, start: int, stop: int) -> None:
        timeline = self.timeline._replace(times=self.timeline.times[:stop])
        while start < stop:
            self._reserve_slots(3 * len(self.positions))
            start = kernel.simulate_signals(start, timeline, *signal_arguments, *self._get_state())

    def _get_state(self) -> tuple[np.ndarray, ...]:
        return (
            self.accounts,
            self.positions,
            self.orders,
            self.fills,
            self.equity_curve,
            self.target_positions,
        )

    @cached_property
    def _step_bar_counts(self) -> list[int]:
        """For each time index, the number of bars at it and at the previous one."""
        is_inactive = self.timeline.is_inactive
        # When the strategy resumes, every market can have a deferred request.
        is_resuming = np.append(False, is_inactive[:-1] & ~is_inactive[1:])
        bar_counts = np.diff(self.timeline.bar_starts) + is_resuming * len(self.positions)
        return np.convolve(bar_counts, [1, 1]).tolist()

    def _reserve_slots(self, slot_count: int) -> None:
        """Ensure that `orders` and `fills` each have `slot_count` unused entries."""
        self.orders = _ensure_capacity(self.orders, self.accounts["order_count"][0], slot_count)
        self.fills = _ensure_capacity(self.fills, self.accounts["fill_count"][0], slot_count)


def _ensure_capacity(buffer: np.ndarray, used_count: int, free_count: int) -> np.ndarray:
    if used_count + free_count <= len(buffer):
        return buffer
    resized = np.empty(2 * (used_count + free_count), buffer.dtype)
    resized[:used_count] = buffer[:used_count]
    return resized
