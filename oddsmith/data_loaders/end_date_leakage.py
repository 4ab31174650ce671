"""Detect a source that stores each market's actual closing time as its scheduled end."""

import numpy as np
import polars as pl

from oddsmith._core.durations import DAY
from oddsmith.data_loaders.indexing import find_first_bar
from oddsmith.data_loaders.market_data import MarketData

# A price within this distance of 0 or 1 is near-resolved.
NEAR_RESOLVED_MARGIN = 0.03
# Calibration is tested this many days before each scheduled end.
HORIZON_DAYS = (1, 2, 4, 8, 16)
# Pricing errors within this many standard errors are attributed to noise.
Z_THRESHOLD = 3


def detect_end_date_leakage(data: MarketData) -> bool:
    """Return whether the time to a market's scheduled end in `data` predicts its payout."""
    return has_end_date_leakage(data.markets.hstack(data.resolutions.drop("market")), data.bars)


def has_end_date_leakage(markets: pl.DataFrame, bars: pl.DataFrame) -> bool:
    """Return whether the scheduled ends in `markets` predict payouts, given the prices in `bars`.

    A true schedule carries no information, so prices shortly before it are as well calibrated as
    opening prices.
    """
    markets = markets.select("market", "scheduled_end", "payout", "settles_at").drop_nulls()
    if markets.is_empty():
        return False
    bar_markets = bars["market"].to_numpy()
    bar_times = bars["time"].to_physical().to_numpy()
    closes = bars["close"].to_numpy()
    market_keys = markets["market"].to_numpy()
    payouts = markets["payout"].to_numpy()
    end_times = markets["scheduled_end"].to_physical().to_numpy()
    settlement_times = markets["settles_at"].to_physical().to_numpy()

    def compute_errors_at(
        rows: np.ndarray, mask: np.ndarray | bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        is_same_market = bar_markets.take(rows, mode="clip") == market_keys
        is_valid = (rows >= 0) & (rows < len(closes)) & is_same_market & mask
        return _compute_pricing_errors(closes[rows[is_valid]], payouts[is_valid])

    opening_rows = find_first_bar(bar_markets, bar_times, market_keys, np.zeros_like(end_times))
    opening_errors, _ = compute_errors_at(opening_rows)
    opening_bias = opening_errors.sum(axis=1) / max(opening_errors.shape[1], 1)
    for horizon_days in HORIZON_DAYS:
        test_times = end_times - horizon_days * DAY
        rows = find_first_bar(bar_markets, bar_times, market_keys, test_times + 1) - 1
        # A stale price is biased in any case: it does not reflect that the market is still open.
        is_fresh = test_times - bar_times[rows] < DAY
        errors, prices = compute_errors_at(rows, (test_times < settlement_times) & is_fresh)
        tolerance = Z_THRESHOLD * np.sqrt((prices * (1 - prices)).sum())
        total_error = errors.sum(axis=1)
        # Count only the part that neither fair prices nor the bias of opening prices explains.
        first_outcome_error, longshot_error = np.median(
            [total_error, total_error - opening_bias * len(prices), (0, 0)], axis=0
        )
        # If markets close on news, longshots win too often. At a price barrier, they rarely win.
        expected_longshot_wins = np.minimum(prices, 1 - prices).sum()
        longshots_rarely_win = -longshot_error > max(tolerance, 0.75 * expected_longshot_wins)
        if (
            abs(first_outcome_error) > tolerance
            or longshot_error > tolerance
            or longshots_rarely_win
        ):
            return True
    return False


def _compute_pricing_errors(
    prices: np.ndarray, payouts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `payouts` minus `prices`, and the prices used: those that are not near-resolved.

    The errors have two rows: one for the first outcome, and one for the longshot.
    """
    is_uncertain = (prices >= NEAR_RESOLVED_MARGIN) & (prices <= 1 - NEAR_RESOLVED_MARGIN)
    errors = (payouts - prices)[is_uncertain]
    prices = prices[is_uncertain]
    return np.array([errors, errors * np.sign(0.5 - prices)]), prices
