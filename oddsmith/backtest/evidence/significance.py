"""Test whether a P&L is significantly above zero."""

import numpy as np

from oddsmith._core.durations import DAY
from oddsmith.backtest.execution import Execution
from oddsmith.engine.trades import Trades
from oddsmith.stats.significance import (
    MIN_CLUSTERS,
    Significance,
    compute_implied_variance_by_market,
    estimate_cluster_variance,
    estimate_design_effect,
    run_sum_test,
)

# In a run of at least this many days, the P&L is taken week by week. That nets out bid-ask bounce.
MIN_DAYS_FOR_WEEKLY_BLOCKS = 140


def run_pnl_test(execution: Execution, trades: Trades | None = None) -> Significance:
    """Test P&L > 0, with its variance over clusters, over time, and as fair prices imply.

    `trades` replaces the execution's trades, for a challenge that has changed them.
    """
    trades = execution.trades if trades is None else trades
    if not len(trades.rows):
        return Significance(None, None)
    data = execution.data
    markets, market_of_trade = np.unique(trades.markets, return_inverse=True)
    pnl = np.bincount(market_of_trade, trades.pnls)
    cluster = data.clusters[markets]
    if len(np.unique(cluster)) < MIN_CLUSTERS:
        return Significance(None, None)
    cluster_power_sums = np.array([np.bincount(cluster, pnl**power) for power in (1, 2, 4)])
    cluster_variance = estimate_cluster_variance(cluster_power_sums[0], np.bincount(cluster))

    day_count = execution.ledger.days.height
    block_days = 7 if day_count >= MIN_DAYS_FOR_WEEKLY_BLOCKS else 1
    start = execution.ledger.daily["time"].dt.epoch("us")[0]
    settles_at = data.resolutions["settles_at"].to_physical().fill_null(0).to_numpy()
    period_power_sums = trades.compute_period_power_sums(start, block_days * DAY, settles_at)
    time_variance = estimate_cluster_variance(
        period_power_sums[0], np.bincount(np.arange(day_count) // block_days)
    )

    design_effect = max(
        estimate_design_effect(*cluster_power_sums), estimate_design_effect(*period_power_sums)
    )
    variance_floor = design_effect * max(compute_null_variances(trades).sum(), 0)
    return run_sum_test(float(pnl.sum()), [cluster_variance, time_variance], variance_floor)


def compute_null_variances(trades: Trades) -> np.ndarray:
    """Return the variance of each traded market's P&L if its prices are fair."""
    positions = trades.compute_final_positions()
    # A position that is never settled bears no risk beyond its last close.
    open_markets = np.flatnonzero(np.isnan(trades.timeline.payout) & (positions != 0))
    markets = np.concatenate([trades.markets, open_markets])
    changes = np.concatenate([trades.changes, -positions[open_markets]])
    prices = trades.timeline.close[
        np.concatenate([trades.rows, trades.timeline.last_rows[open_markets]])
    ]
    order = np.argsort(markets, kind="stable")
    return compute_implied_variance_by_market(markets[order], changes[order], prices[order])
