"""Market data as a chronological stream of bars and settlements."""

from typing import NamedTuple

import numpy as np

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.universe import get_holdout_mask, get_purchase_mask
from oddsmith.engine.costs import Costs
from oddsmith.stats.arrays import to_readonly_array


class Timeline(NamedTuple):
    """Bars and settlements in chronological order, as numpy arrays for the compiled engine.

    Attributes:
        times: Each timestamp at which a bar ends or a market settles. A time index points into it.
        is_inactive: For each time index, whether the strategy is not running. False in a backtest.
        bar_starts, rows: Time index i has the bars `rows[bar_starts[i]:bar_starts[i + 1]]`.
        settlement_starts, settling_markets: The same layout, for the markets that settle.
        payout: For each market, the first outcome's payout; NaN if it is unresolved.
        last_rows: For each market, the row of its last bar. Undefined for a market without bars.
        market, time, close, low, high: One value for each bar of the universe.
        allowed: For each bar, whether the strategy's universe rules allow a purchase.
        to_ask, to_bid, fee_rate, fee_power, fee_on_value, capacity: See `Costs.get_bar_costs`.
    """

    times: np.ndarray
    is_inactive: np.ndarray
    bar_starts: np.ndarray
    rows: np.ndarray
    settlement_starts: np.ndarray
    settling_markets: np.ndarray
    payout: np.ndarray
    last_rows: np.ndarray
    market: np.ndarray
    time: np.ndarray
    close: np.ndarray
    low: np.ndarray
    high: np.ndarray
    allowed: np.ndarray
    to_ask: np.ndarray
    to_bid: np.ndarray
    fee_rate: np.ndarray
    fee_power: np.ndarray
    fee_on_value: np.ndarray
    capacity: np.ndarray

    def with_active_times(self, active_times: np.ndarray, extra_times: np.ndarray) -> Timeline:
        """Return a copy that is active only at `active_times`, and also includes `extra_times`."""
        times = np.union1d(self.times, np.union1d(active_times, extra_times))
        old_indices = np.append(np.searchsorted(self.times, times), len(self.times))
        return self._replace(
            times=to_readonly_array(times, np.int64),
            is_inactive=to_readonly_array(~np.isin(times, active_times), np.bool_),
            bar_starts=to_readonly_array(self.bar_starts[old_indices], np.int64),
            settlement_starts=to_readonly_array(self.settlement_starts[old_indices], np.int64),
        )

    def slice_from(self, start_index: int) -> Timeline:
        """Return the timeline from the time index `start_index` on."""
        names = "times", "is_inactive", "bar_starts", "settlement_starts"
        return self._replace(**{name: getattr(self, name)[start_index:] for name in names})

    def compute_final_values(self) -> np.ndarray:
        """Return each market's payout, or its last close if it is unresolved."""
        return np.where(np.isnan(self.payout), self.close[self.last_rows], self.payout)

    def get_simulated_bars(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the time index of each bar that is simulated, in chronological order."""
        time_indices = np.repeat(np.arange(len(self.times)), np.diff(self.bar_starts))
        return self.rows[self.bar_starts[0] :], time_indices


def get_timeline(data: MarketData, costs: Costs, start: int | None = None) -> Timeline:
    """Return the cached timeline of `data` under `costs`, from `start` (in microseconds) on."""
    cache_key = "timeline", costs, start
    return data.get_or_compute(cache_key, lambda: _build_timeline(data, costs, start))


def _build_timeline(data: MarketData, costs: Costs, start: int | None) -> Timeline:
    bars = data.universe("market", "time", "close", "low", "high").hstack(costs.get_bar_costs(data))
    time = bars["time"].to_physical().to_numpy()
    rows = _sort_tradable_rows(time, data)
    bar_times = time[rows]
    settlements = data.resolutions.drop_nulls("settles_at").sort("settles_at", "market")
    settles_at = settlements["settles_at"].to_physical().to_numpy()
    is_new_time = np.append(True, bar_times[1:] > bar_times[:-1])
    times = np.union1d(bar_times[is_new_time], settles_at)
    times = times[times >= max(bar_times[0], start or bar_times[0])]
    boundaries = np.append(times, np.iinfo(np.int64).max)
    bar_counts = np.bincount(bars["market"], minlength=data.markets.height)
    return Timeline(
        times=to_readonly_array(times, np.int64),
        is_inactive=to_readonly_array(np.zeros(len(times)), np.bool_),
        bar_starts=to_readonly_array(np.searchsorted(bar_times, boundaries), np.int64),
        rows=to_readonly_array(rows, np.int64),
        settlement_starts=to_readonly_array(np.searchsorted(settles_at, boundaries), np.int64),
        settling_markets=to_readonly_array(settlements["market"], np.uint32),
        payout=to_readonly_array(data.resolutions["payout"].fill_null(np.nan)),
        last_rows=to_readonly_array(bar_counts.cumsum() - 1, np.int64),
        market=to_readonly_array(bars["market"], np.uint32),
        time=to_readonly_array(time, np.int64),
        close=to_readonly_array(bars["close"]),
        low=to_readonly_array(bars["low"]),
        high=to_readonly_array(bars["high"]),
        allowed=to_readonly_array(get_purchase_mask(data), np.bool_),
        to_ask=to_readonly_array(bars["to_ask"]),
        to_bid=to_readonly_array(bars["to_bid"]),
        fee_rate=to_readonly_array(bars["fee_rate"]),
        fee_power=to_readonly_array(bars["fee_power"], np.uint8),
        fee_on_value=to_readonly_array(bars["fee_on_value"], np.uint8),
        capacity=to_readonly_array(bars["capacity"]),
    )


def _sort_tradable_rows(time: np.ndarray, data: MarketData) -> np.ndarray:
    """Return the rows of the universe that may be traded, sorted by `time`."""
    buckets = (time - time.min()) // data.bar_length
    # numpy's stable sort of small integers is a radix sort.
    rows = np.argsort(buckets.astype(np.min_scalar_type(buckets.max())), kind="stable")
    holdout_mask = get_holdout_mask(data)
    if holdout_mask is None:
        return rows
    if not holdout_mask.any():
        raise OddsmithError(
            "The holdout split has no bars.",
            "raise data.holdout_share, choose an earlier data.holdout_after, or load more data.",
        )
    return rows[holdout_mask[rows]]
