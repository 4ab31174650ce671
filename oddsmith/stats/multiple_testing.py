"""A multiple-testing correction that accounts for the correlation between trials."""

from functools import cached_property

import numpy as np

SIMULATION_COUNT = 20_000
# Outside this range too few simulations fall in one tail, so the trial count is estimated at the
# nearest bound.
MIN_P_VALUE = 0.005
MAX_P_VALUE = 0.5


class MultipleTestingCorrection:
    """The correction of a p-value for selecting the best of several trials.

    Args:
        daily_pnls: One row per day and one column per trial.
        extra_trial_count: The number of further trials, which are treated as independent.

    Examples:
        Perfectly correlated trials count as one:

        >>> pnl = np.random.default_rng(0).normal(size=(200, 1))
        >>> correction = MultipleTestingCorrection(np.hstack([pnl, 2 * pnl, 3 * pnl]))
        >>> round(correction.adjust_p_value(0.04), 3)
        0.04
    """

    def __init__(self, daily_pnls: np.ndarray, extra_trial_count: float = 0) -> None:
        nonconstant_pnls = daily_pnls[:, daily_pnls.std(axis=0) > 0]
        centred_pnls = nonconstant_pnls - nonconstant_pnls.mean(axis=0)
        self._normalized_pnls = centred_pnls / np.linalg.norm(centred_pnls, axis=0)
        self._extra_trial_count = extra_trial_count

    @classmethod
    def from_trial_count(cls, count: float) -> MultipleTestingCorrection:
        """Return the correction for `count` independent trials."""
        return cls(np.zeros((1, 0)), extra_trial_count=count)

    def adjust_p_value(self, p_value: float | None) -> float | None:
        """Return the probability, under the null hypothesis, that any trial reaches `p_value`."""
        if p_value is None:
            return None
        trial_count = self.estimate_independent_trials(p_value)
        if trial_count == 1:
            return p_value
        return float(-np.expm1(trial_count * np.log1p(-min(p_value, 1 - 1e-16))))

    def estimate_independent_trials(self, p_value: float = 0.05) -> float:
        """Return the number of independent trials that would reach `p_value` as often (Šidák, 1967)."""
        from scipy.special import ndtri

        trial_count = self._normalized_pnls.shape[1]
        if trial_count <= 1:
            return max(trial_count + self._extra_trial_count, 1)
        level = min(max(p_value, MIN_P_VALUE), MAX_P_VALUE)
        no_rejection_rate = np.mean(self._max_z_scores < -ndtri(level))
        if no_rejection_rate == 0:
            return trial_count + self._extra_trial_count
        effective_count = np.log(no_rejection_rate) / np.log1p(-level)
        return float(np.clip(effective_count, 1, trial_count)) + self._extra_trial_count

    @cached_property
    def _max_z_scores(self) -> np.ndarray:
        """The simulated null distribution of the largest z-score, with the P&Ls' correlations."""
        from scipy.special import ndtri

        _, singular_values, components = np.linalg.svd(self._normalized_pnls, full_matrices=False)
        components *= np.where(components.sum(axis=1) < 0, -1, 1)[:, None]
        loadings = (singular_values[:, None] * components).astype(np.float32)
        rng = np.random.default_rng(0)
        # Stratifying the first principal component makes the count exact for identical trials.
        first_scores = ndtri((np.arange(SIMULATION_COUNT) + 0.5) / SIMULATION_COUNT)
        maxima = []
        for batch in np.array_split(first_scores, 20):
            scores = rng.standard_normal((len(batch), len(loadings)), dtype=np.float32)
            scores[:, 0] = batch
            maxima.append((scores @ loadings).max(axis=1))
        return np.concatenate(maxima)
