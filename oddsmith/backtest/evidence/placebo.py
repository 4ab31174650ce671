"""The placebo: each bet moved to a random bar at the same price, with the same holding period."""

import numpy as np
import polars as pl

from oddsmith.backtest.execution import Execution
from oddsmith.engine.ledger import compute_signed_shares
from oddsmith.results.findings import Placebo
from oddsmith.venues.pricing import to_outcome_price

DRAW_COUNT = 200
MAX_BETS = 2_000
MAX_BARS = 200_000
# A placebo bet is at most this far from the real one's price, in log-odds.
PRICE_TOLERANCE = 0.05


def run_placebo(execution: Execution, bets: pl.DataFrame) -> Placebo | None:
    """Return the placebo's mean P&L after the strategy's costs, and its p-value."""
    if bets.is_empty() or not execution.get_eligible_mask().any():
        return None
    ledger = execution.ledger
    pnls = _draw_gross_pnls(bets, execution) - ledger.get_total("costs")
    exceedance_count = np.count_nonzero(pnls >= ledger.get_total("pnl") - 1e-6)
    return Placebo(pnl=float(pnls.mean()), p=(exceedance_count + 1) / (DRAW_COUNT + 1))


def _draw_gross_pnls(all_bets: pl.DataFrame, execution: Execution) -> np.ndarray:
    """Return the total P&L before costs of each draw."""
    timeline = execution.timeline
    seed = execution.run_settings.seed
    bets = all_bets.sort("entered_at", "entry_price", "shares", "outcome", "left_at")
    bets = bets.sample(min(bets.height, MAX_BETS), seed=seed)
    entries = _draw_entry_rows(bets, execution, np.random.default_rng(seed))
    change = _find_exit_prices(bets, entries, execution) - timeline.close[entries]
    pnls = (bets.select(compute_signed_shares()).to_numpy() * change).sum(axis=0)
    # Scale from the sample to all bets: the mean by their number, the deviation by its root.
    scale = all_bets.height / bets.height
    return scale * pnls.mean() + scale**0.5 * (pnls - pnls.mean())


def _draw_entry_rows(
    bets: pl.DataFrame, execution: Execution, rng: np.random.Generator
) -> np.ndarray:
    """Draw, for each bet and each draw, the row of a bar at about the bet's price."""
    timeline = execution.timeline
    rows = np.flatnonzero(execution.get_eligible_mask())
    pool = rows[:: 1 + len(rows) // MAX_BARS]
    pool = pool[np.argsort(timeline.close[pool], kind="stable")]

    price = bets.select(to_outcome_price(pl.col("outcome"), pl.col("entry_price"))).to_numpy()
    margin = PRICE_TOLERANCE * price * (1 - price) + 1e-9
    low = np.searchsorted(timeline.close[pool], price - margin)
    high = np.searchsorted(timeline.close[pool], price + margin)
    pool_indices = low + rng.random((bets.height, DRAW_COUNT)) * (high - low)
    return pool[pool_indices.astype(int).clip(max=len(pool) - 1)]


def _find_exit_prices(bets: pl.DataFrame, entries: np.ndarray, execution: Execution) -> np.ndarray:
    """Return the close after the holding period, or else the payout or the last close."""
    timeline = execution.timeline
    holding_periods = bets.select(
        (pl.col("left_at") - pl.col("entered_at")).dt.total_microseconds()
    )
    exits = execution.data.find_first_bar_after(holding_periods.fill_null(0).to_numpy(), entries)
    is_sold = bets.select("sold").to_numpy() & (exits >= 0)
    market = timeline.market[entries]
    return np.where(is_sold, timeline.close[exits], timeline.compute_final_values()[market])
