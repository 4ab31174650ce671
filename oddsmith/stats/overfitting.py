"""Backtest overfitting statistics. `returns` has one row per day and one column per trial."""

from itertools import combinations

import numpy as np

# Daily Sharpe ratios this close are tied, such as those of one rule at two stakes.
TIE_TOLERANCE = 1e-4


def compute_deflated_sharpe(
    sharpe: float,
    *,
    trial_count: int,
    variance: float,
    period_count: int,
    skew: float,
    kurtosis: float,
) -> float:
    """Compute the deflated Sharpe ratio (Bailey and López de Prado, 2014).

    It is the probability that the true Sharpe ratio exceeds the expected maximum of `trial_count`
    trials under the null hypothesis.

    Args:
        sharpe: The selected trial's Sharpe ratio per period, not annualised.
        trial_count: The number of independent trials.
        variance: The variance of the trials' Sharpe ratios, per period.
        period_count: The number of returns.
        skew: The skewness of the selected trial's returns.
        kurtosis: Their kurtosis, which is 3 for a normal distribution.
    """
    from scipy.special import ndtr, ndtri

    expected_max_z = 0.0
    if trial_count > 1:
        lower_quantile = ndtri(1 - 1 / trial_count)
        upper_quantile = ndtri(1 - 1 / (trial_count * np.e))
        expected_max_z = (1 - np.euler_gamma) * lower_quantile + np.euler_gamma * upper_quantile
    excess_sharpe = sharpe - expected_max_z * variance**0.5
    variance_factor = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return float(ndtr(excess_sharpe * ((period_count - 1) / variance_factor) ** 0.5))


def compute_period_sharpes(returns: np.ndarray) -> np.ndarray:
    """Return the Sharpe ratio of each column of `returns`, not annualised; 0 if it is constant."""
    return _divide_or_zero(returns.mean(axis=0), returns.std(axis=0, ddof=1))


def estimate_overfitting_probability(returns: np.ndarray, *, block_count: int = 16) -> float | None:
    """Estimate the probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu, 2017).

    `returns` is cut into `block_count` blocks. Over all splits of the blocks into two halves, this
    is how often the best trial in sample ranks below the median out of sample. It is about 0.5
    under the null hypothesis, and None with too few trials or days.
    """
    if returns.shape[1] < 2 or len(returns) < 2 * block_count:
        return None
    blocks = np.array_split(returns, block_count)
    power_sums = np.array(
        [[(block**power).mean(axis=0) * len(block) for block in blocks] for power in range(3)]
    )
    block_indices = range(block_count)
    train_masks = np.array(
        [np.isin(block_indices, half) for half in combinations(block_indices, block_count // 2)]
    )

    def compute_sharpes(masks: np.ndarray) -> np.ndarray:
        counts, sums, square_sums = masks.astype(float) @ power_sums
        means = sums / counts
        return _divide_or_zero(means, np.sqrt((square_sums / counts - means**2).clip(0)))

    below_median = []
    batch_count = 1 + train_masks.size * returns.shape[1] // 20_000_000
    for masks in np.array_split(train_masks, batch_count):
        test_sharpes = compute_sharpes(~masks)
        best_trials = compute_sharpes(masks).argmax(axis=1)[:, None]
        selected_sharpes = np.take_along_axis(test_sharpes, best_trials, axis=1)
        better_count = (test_sharpes > selected_sharpes + TIE_TOLERANCE).sum(axis=1)
        worse_count = (test_sharpes < selected_sharpes - TIE_TOLERANCE).sum(axis=1)
        # The median rank counts as 0.5, and a tie with all other trials as 0.
        is_median = better_count == worse_count
        below_median.append(
            np.where(is_median, 0.5 * (better_count > 0), better_count > worse_count)
        )
    return float(np.concatenate(below_median).mean())


def compute_spa_p_value(returns: np.ndarray, *, seed: int = 0) -> float | None:
    """Test the null hypothesis that no column of `returns` outperforms cash (Hansen, 2005).

    This is the test for superior predictive ability, with arch's stationary bootstrap from `seed`.
    """
    from arch.bootstrap import SPA

    nonconstant_returns = returns[:, returns.std(axis=0) > 0]
    if not nonconstant_returns.size or len(returns) < 10:
        return None
    # Standardise, so that a trial with large stakes does not dominate the statistic.
    losses = -nonconstant_returns / nonconstant_returns.std(axis=0)
    test = SPA(np.zeros(len(losses)), losses, reps=1_000, seed=seed)
    test.compute()
    return float(test.pvalues["consistent"])


def simulate_walk_forward_selection(
    returns: np.ndarray, *, warmup_days: int = 90, holding_days: int = 30
) -> np.ndarray:
    """Return the daily returns of switching to the trial with the best Sharpe ratio to date.

    The selection is repeated every `holding_days`, at no cost. It holds cash for the first
    `warmup_days`, and while no trial has a positive Sharpe ratio.
    """
    selected_returns = np.zeros(len(returns))
    for day_index in range(warmup_days, len(returns), holding_days):
        past_sharpes = compute_period_sharpes(returns[:day_index])
        if past_sharpes.max() > 0:
            period = slice(day_index, day_index + holding_days)
            selected_returns[period] = returns[period, past_sharpes.argmax()]
    return selected_returns


def _divide_or_zero(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return np.divide(means, deviations, out=np.zeros_like(means), where=deviations > 1e-14)
