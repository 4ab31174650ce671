"""Fills, reduced to the arrays that determine their P&L. A challenge modifies and retests them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numba import njit

from oddsmith.engine.engine import Engine
from oddsmith.engine.timeline import Timeline
from oddsmith.stats.arrays import to_readonly_array


@dataclass(frozen=True, eq=False)
class Trades:
    """Position changes along a timeline, sorted by market and time.

    Attributes:
        rows: The row of each trade's bar.
        changes: Its signed shares: positive buys the first outcome or sells the second.
        costs: Its slippage against that bar's close plus its fee, in dollars.
        limits: Its order's limit, as a price of the first outcome; NaN for a market order.
        is_maker: Whether it filled as a resting order, at that limit.
        final_values: For each market, the final value of the first outcome.
    """

    timeline: Timeline
    rows: np.ndarray
    changes: np.ndarray
    costs: np.ndarray
    limits: np.ndarray
    is_maker: np.ndarray
    final_values: np.ndarray

    @classmethod
    def from_engine(cls, engine: Engine) -> Self:
        timeline = engine.account_timeline
        fills = engine.recorded_fills
        fills = fills[np.argsort(fills["row"], kind="stable")]
        is_second = fills["outcome"] == 1
        close = timeline.close[fills["row"]]
        outcome_close = np.where(is_second, 1 - close, close)
        return cls(
            timeline=timeline,
            rows=fills["row"].copy(),
            changes=np.where(is_second, -fills["shares"], fills["shares"]),
            costs=fills["shares"] * (fills["price"] - outcome_close) + fills["fee"],
            limits=fills["limit"].copy(),
            is_maker=fills["maker"].copy(),
            final_values=timeline.compute_final_values(),
        )

    @cached_property
    def markets(self) -> np.ndarray:
        """The market of each trade."""
        return self.timeline.market[self.rows]

    @property
    def pnls(self) -> np.ndarray:
        """The contribution of each trade to the P&L."""
        price_changes = self.final_values[self.markets] - self.timeline.close[self.rows]
        return self.changes * price_changes - self.costs

    def compute_final_positions(self) -> np.ndarray:
        """Return each market's signed shares after its last trade."""
        return np.bincount(self.markets, self.changes, len(self.final_values)).round(6)

    def compute_bar_pnls_by_side(self) -> dict[int, np.ndarray]:
        """Return the P&L from each bar to the next, for the first (1) and second (−1) outcome."""
        market = self.timeline.market
        close = self.timeline.close
        changes = np.bincount(self.rows, self.changes, len(close))
        costs = np.bincount(self.rows, self.costs, len(close))
        table = pl.DataFrame({"market": market, "change": changes})
        positions = table.select(pl.col("change").cum_sum().over("market").round(6)).to_series()
        shares_after = positions.to_numpy()
        shares_before = (positions - changes).round(6).to_numpy()

        is_last_bar = np.append(market[1:] != market[:-1], True)
        next_price = np.where(is_last_bar, self.final_values[market], np.roll(close, -1))
        pnls = shares_after * (next_price - close) - costs
        sides = np.sign(np.where(shares_after != 0, shares_after, shares_before))
        return {side: np.where(sides == side, pnls, 0) for side in (1, -1)}

    def skip_bars(self, is_suspect: np.ndarray) -> Self:
        """Delay each trade in a bar where `is_suspect` to the next bar that is not suspect."""
        trusted_rows = np.append(np.flatnonzero(~is_suspect), len(is_suspect))
        return self.move_to_rows(trusted_rows[np.searchsorted(trusted_rows, self.rows)])

    def move_to_rows(self, rows: np.ndarray) -> Self:
        """Fill each trade at the close of its entry in `rows`, the same bar or a later one.

        A trade that moves past its market's last bar is dropped. Trades that move to the same bar
        are netted, and only the net amount pays costs.
        """
        market = self.timeline.market
        is_filled = (rows < len(market)) & (market.take(rows, mode="clip") == self.markets)
        # A price improvement in the original bar does not carry over to the new one.
        costs = np.where(rows == self.rows, self.costs, self.costs.clip(0))[is_filled]
        new_rows, groups = np.unique(rows[is_filled], return_inverse=True)
        net_changes = np.bincount(groups, self.changes[is_filled])
        net_fractions = np.abs(net_changes) / np.bincount(groups, np.abs(self.changes[is_filled]))
        return replace(
            self,
            rows=new_rows,
            changes=net_changes,
            costs=np.bincount(groups, costs) * net_fractions,
            limits=np.full(len(new_rows), np.nan),
            is_maker=np.zeros(len(new_rows), dtype=bool),
        )

    def compute_period_power_sums(
        self, start_time: int, period_length: int, settles_at: np.ndarray
    ) -> np.ndarray:
        """Sum the first, second and fourth powers of the markets' P&Ls in each period.

        Args:
            start_time: The start of the first period, in microseconds.
            period_length: In microseconds.
            settles_at: The settlement time of each market.

        Returns:
            An array with a row for each power and a column for each period.
        """
        timeline = self.timeline
        last_bar_times = timeline.time[timeline.last_rows]
        end_times = np.where(np.isnan(timeline.payout), last_bar_times, settles_at)
        period_count = (int(timeline.times[-1]) - 1 - start_time) // period_length + 1
        power_sums = np.zeros((3, period_count))
        _accumulate_power_sums(
            power_sums,
            start_time + 1,
            period_length,
            to_readonly_array(self.rows, np.int64),
            to_readonly_array(self.changes),
            to_readonly_array(self.costs),
            timeline.market,
            timeline.time,
            timeline.close,
            to_readonly_array(end_times, np.int64),
            to_readonly_array(self.final_values),
        )
        return power_sums


@njit(cache=True, nogil=True)
def _accumulate_power_sums(
    power_sums: np.ndarray,
    start_time: int,
    period_length: int,
    rows: np.ndarray,
    changes: np.ndarray,
    costs: np.ndarray,
    market: np.ndarray,
    time: np.ndarray,
    close: np.ndarray,
    end_times: np.ndarray,
    final_values: np.ndarray,
) -> None:
    """Mark each traded market to market at every bar, and add its P&Ls to `power_sums`."""
    market_pnls = np.zeros(power_sums.shape[1])
    trade_index = 0
    while trade_index < len(rows):
        row = rows[trade_index]
        market_key = market[row]
        position = 0.0
        # A fill against an order book has its market's latest bar, which can precede `start_time`.
        first_period = max(time[row] - start_time, 0) // period_length
        while row < len(market) and market[row] == market_key:
            period = max(time[row] - start_time, 0) // period_length
            market_pnls[period] += position * (close[row] - close[row - 1])
            while trade_index < len(rows) and rows[trade_index] == row:
                position += changes[trade_index]
                market_pnls[period] -= costs[trade_index]
                trade_index += 1
            row += 1
        last_period = max(end_times[market_key] - start_time, 0) // period_length
        market_pnls[last_period] += position * (final_values[market_key] - close[row - 1])
        for period in range(first_period, last_period + 1):
            power_sums[0, period] += market_pnls[period]
            power_sums[1, period] += market_pnls[period] ** 2
            power_sums[2, period] += market_pnls[period] ** 4
            market_pnls[period] = 0.0
