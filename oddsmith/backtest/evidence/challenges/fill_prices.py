"""Challenges for fill prices that may not have been tradable."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith._core.durations import DAY
from oddsmith.backtest.evidence.challenges.base import Challenge, EvaluationContext
from oddsmith.engine.costs import is_quoted
from oddsmith.engine.spread import get_half_spreads
from oddsmith.engine.timeline import Timeline
from oddsmith.results.findings import ChallengeResult
from oddsmith.venues.pricing import PRICE_DECIMALS

# Where buyers and sellers come in runs, the estimate of a spread is low by up to a third.
SPREAD_FACTOR = 1.5
# A price within the first distance of 0 or 1 may be a trade after the result was known. So may
# a price within the second that never moves again.
NEAR_RESOLVED_DISTANCE = 0.03
LAST_PRICE_DISTANCE = 0.10
MAX_MARK_AGE = 7 * DAY


class WiderSpread(Challenge):
    name = "wider spread"
    assumption = f"The quotes, or {SPREAD_FACTOR:g} times the spread that the bars show"
    reason = "it does not survive the widest spread that these bars allow"
    remedy = "use bars with a bid and an ask"
    command_hint = ", and leave costs.half_spread at auto"

    def is_applicable(self, context: EvaluationContext) -> bool:
        return bool(self._compute_extra_costs(context).any())

    def run(self, context: EvaluationContext) -> ChallengeResult:
        costs = context.trades.costs + self._compute_extra_costs(context)
        return self.test_trades(context, replace(context.trades, costs=costs))

    def _compute_extra_costs(self, context: EvaluationContext) -> np.ndarray:
        data = context.data
        trades = context.trades
        timeline = trades.timeline
        rows = trades.rows
        is_buy = trades.changes > 0
        close = timeline.close[rows]
        max_half_spread = SPREAD_FACTOR * get_half_spreads(data).full_sample[rows]
        max_half_spread = np.minimum(max_half_spread, np.minimum(close, 1 - close) / 2)
        if "bid" in data.extra_columns:
            quotes = data.universe("market", "close", "bid", "ask").with_columns(
                quoted=is_quoted()
            )[rows]
            distance_to_quote = np.where(is_buy, quotes["ask"] - close, close - quotes["bid"])
            distance_to_quote = distance_to_quote.clip(
                0
            )  # A quote that beats the close may be from before it.
            max_half_spread = np.where(
                quotes["quoted"].to_numpy() & ~np.isnan(distance_to_quote),
                distance_to_quote,
                max_half_spread,
            )
        charged_spread = np.where(is_buy, timeline.to_ask[rows], timeline.to_bid[rows])
        extra = np.nan_to_num(max_half_spread - charged_spread).round(PRICE_DECIMALS).clip(0)
        return np.where(trades.is_maker, 0, np.abs(trades.changes) * extra)


class OutlierTrades(Challenge):
    """A trade of two shares can set a bar's low, and no order of any size would have filled there."""

    name = "stray prints"
    assumption = "A limit order fills only where the VWAP passed it, and else at the next close"
    reason = "it depends on limit orders that one outlier trade may have triggered"
    remedy = "use single trades or finer bars with a VWAP, which show where orders could fill"

    def is_applicable(self, context: EvaluationContext) -> bool:
        return bool(np.isfinite(context.trades.limits).any())

    def run(self, context: EvaluationContext) -> ChallengeResult:
        trades = context.trades
        # The close cannot confirm a fill, as it may be the outlier itself.
        vwap = context.data.universe("vwap").to_series().to_numpy()[trades.rows]
        is_confirmed = np.where(trades.changes > 0, vwap <= trades.limits, vwap >= trades.limits)
        is_unconfirmed = np.isfinite(trades.limits) & ~is_confirmed
        return self.test_trades(context, trades.move_to_rows(trades.rows + is_unconfirmed))


class _SuspectBars(Challenge):
    """An order that filled in a suspect bar waits for the next bar that is not suspect."""

    @abstractmethod
    def get_suspect_mask(self, context: EvaluationContext) -> np.ndarray:
        """Return which bars of the universe are suspect."""

    def is_applicable(self, context: EvaluationContext) -> bool:
        return bool(self.get_suspect_mask(context)[context.trades.rows].any())

    def run(self, context: EvaluationContext) -> ChallengeResult:
        return self.test_trades(context, context.trades.skip_bars(self.get_suspect_mask(context)))


class RepeatedPrices(_SuspectBars):
    """Without volume, a price that repeats may only have been carried forward."""

    name = "repeated prices"
    assumption = "An order waits until the price has moved"
    reason = "it depends on fills at prices that may be out of date"
    remedy = "use data with volume, which shows when a price was traded"

    def is_applicable(self, context: EvaluationContext) -> bool:
        return "volume" in context.data.missing_columns and super().is_applicable(context)

    def get_suspect_mask(self, context: EvaluationContext) -> np.ndarray:
        # Each token's own close is half of the gap away from the bar's.
        half_gap = pl.col("token_gap").fill_null(0) / 2
        closes = pl.col("close") + half_gap, pl.col("close") - half_gap
        repeats = pl.any_horizontal(close.diff().abs() < 1e-9 for close in closes)
        is_suspect = (repeats & (pl.col("market").diff() == 0)).fill_null(False)
        return context.data.bars.select(is_suspect.filter("in_universe")).to_series().to_numpy()


class NearResolvedPrices(_SuspectBars):
    """Once a game is over, its winner still trades at 0.99, where nobody offers to sell."""

    name = "decided prices"
    assumption = "No order fills where the result may have been known"
    reason = "it depends on fills at prices near 0 or 1, which may have come after the result"
    remedy = "use finer bars, so that an order fills before the result is known"

    def get_suspect_mask(self, context: EvaluationContext) -> np.ndarray:
        return get_near_resolved_mask(context.execution.timeline)


def get_near_resolved_mask(timeline: Timeline) -> np.ndarray:
    """Return which bars may be from after the result was known, regardless of the winner."""
    distance = 0.5 - np.abs(timeline.close - 0.5)
    is_last_price = timeline.close == timeline.close[timeline.last_rows][timeline.market]
    return (distance < NEAR_RESOLVED_DISTANCE - 1e-9) | (
        is_last_price & (distance < LAST_PRICE_DISTANCE + 1e-9)
    )


class StaleMarks(Challenge):
    """Where markets trade only on news, the longshots that quietly fail keep their last price."""

    name = "unsettled marks"
    assumption = "An open position in an undecided market that stopped trading is lost"
    reason = "it depends on open positions that are valued at an old price"
    remedy = "provide the winners"

    def is_applicable(self, context: EvaluationContext) -> bool:
        return bool(self._get_stale_mask(context).any())

    def run(self, context: EvaluationContext) -> ChallengeResult:
        trades = context.trades
        loss_values = np.where(trades.compute_final_positions() > 0, 0.0, 1.0)
        values = np.where(self._get_stale_mask(context), loss_values, trades.final_values)
        return self.test_trades(context, replace(trades, final_values=values))

    def _get_stale_mask(self, context: EvaluationContext) -> np.ndarray:
        trades = context.trades
        timeline = context.execution.timeline
        positions = trades.compute_final_positions()
        is_old = timeline.time[timeline.last_rows] < timeline.time.max() - MAX_MARK_AGE
        held_price = np.where(positions > 0, trades.final_values, 1 - trades.final_values)
        return (
            np.isnan(timeline.payout)
            & (positions != 0)
            & is_old
            & (held_price < 1 - NEAR_RESOLVED_DISTANCE)
        )
