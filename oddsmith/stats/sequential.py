"""Always-valid inference under continuous monitoring (Robbins, 1970; Howard and others, 2021)."""

import math

import numpy as np

from oddsmith.stats.multiple_testing import MultipleTestingCorrection

# The prior's weight, in days. The test is most powerful after about ten times this many.
PRIOR_DAYS = 30


class AlwaysValidCorrection(MultipleTestingCorrection):
    """The correction of a p-value for testing a growing P&L repeatedly, at arbitrary times.

    The statistic is the likelihood ratio, averaged over a half-normal prior on the mean daily P&L.
    Under the null hypothesis, the probability that it ever exceeds 1 / p is at most p.

    Args:
        day_count: The number of days observed so far.

    Examples:
        >>> round(AlwaysValidCorrection(day_count=100).adjust_p_value(0.001), 3)
        0.027
    """

    def __init__(self, day_count: int) -> None:
        super().__init__(np.zeros((1, 0)))
        self._data_weight = max(day_count, 1) / (max(day_count, 1) + PRIOR_DAYS)

    def adjust_p_value(self, p_value: float | None) -> float | None:
        """Convert the fixed-sample `p_value` to an always-valid one."""
        from scipy.special import log_ndtr, ndtri

        if p_value is None:
            return None
        z_score = -ndtri(min(max(p_value, 1e-300), 1 - 1e-16)) * math.sqrt(self._data_weight)
        log_likelihood_ratio = (
            math.log(2 * math.sqrt(1 - self._data_weight)) + z_score**2 / 2 + log_ndtr(z_score)
        )
        return math.exp(-max(log_likelihood_ratio, 0))

    def compute_critical_value(self, level: float = 0.05) -> float:
        """Return the half-width, in standard errors, of a 1 − `level` confidence sequence."""
        return math.sqrt(-math.log(level**2 * (1 - self._data_weight)) / self._data_weight)
