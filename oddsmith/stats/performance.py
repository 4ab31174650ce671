"""Performance metrics of an equity curve with one value per calendar day."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith._core.durations import DAY

DAYS_PER_YEAR = 365
MIN_DAYS_TO_ANNUALISE = 30


def resample_equity_daily(times: ArrayLike, equity: ArrayLike) -> np.ndarray:
    """Return the initial `equity`, then its value at each midnight (UTC) until `times` is covered."""
    timestamps = np.asarray(times, dtype="datetime64[us]").astype(np.int64)
    midnights = np.arange(timestamps[0] // DAY + 1, -(-timestamps[-1] // DAY) + 1) * DAY
    latest_indices = np.searchsorted(timestamps, midnights, side="right") - 1
    return np.asarray(equity, dtype=float)[np.append(0, latest_indices)]


def compute_daily_returns(daily_equity: np.ndarray) -> np.ndarray:
    """Return the simple returns of `daily_equity`; 0 where the previous equity is not positive."""
    previous_equity = daily_equity[:-1]
    denominators = np.where(previous_equity > 0, previous_equity, np.inf)
    returns: np.ndarray = np.diff(daily_equity) / denominators
    return returns


def sharpe_ratio(returns: ArrayLike) -> float | None:
    """Return the annualised mean of daily `returns` over their standard deviation (Sharpe, 1994)."""
    values = np.asarray(returns, dtype=float)
    if len(values) < 2:
        return None
    return _annualise_ratio(values.mean(), values.std(ddof=1))


def sortino_ratio(returns: ArrayLike) -> float | None:
    """Return the annualised mean of daily `returns` over their downside deviation.

    The downside deviation is the root mean square of min(return, 0) (Sortino and Price, 1994).
    """
    values = np.asarray(returns, dtype=float)
    if len(values) < 2:
        return None
    return _annualise_ratio(values.mean(), np.mean(values.clip(max=0) ** 2) ** 0.5)


def compute_drawdown(equity: ArrayLike) -> np.ndarray:
    """Return the decline of `equity` from its running maximum. Its first value is the initial cash.

    >>> compute_drawdown([100, 90, 75]).round(2)
    array([ 0.  , -0.1 , -0.25])
    """
    values = np.asarray(equity, dtype=float)
    return values / np.maximum.accumulate(values) - 1


def compute_annual_return(daily_equity: np.ndarray) -> float | None:
    """Return the compound annual growth rate of `daily_equity`, or None for under 30 days.

    >>> round(compute_annual_return(np.linspace(100, 121, 731)), 6)
    0.1
    """
    day_count = len(daily_equity) - 1
    if day_count < MIN_DAYS_TO_ANNUALISE:
        return None
    return float((daily_equity[-1] / daily_equity[0]) ** (DAYS_PER_YEAR / day_count) - 1)


def divide_or_none(numerator: Any, denominator: Any) -> float | None:
    """Return `numerator / denominator`, or None if `denominator` is 0 or None."""
    return float(numerator / denominator) if denominator else None


def _annualise_ratio(mean: float, deviation: float) -> float | None:
    return None if deviation < 1e-14 else float(mean / deviation * DAYS_PER_YEAR**0.5)
