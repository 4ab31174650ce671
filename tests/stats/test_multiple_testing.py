import numpy as np
import pytest
from pytest import approx

from oddsmith.stats.multiple_testing import MultipleTestingCorrection


@pytest.mark.parametrize("correlation", [0.0, 0.6, 0.97])
def test_adjusted_p_value_matches_null_distribution_of_maximum(correlation):
    rng = np.random.default_rng(0)

    def simulate_trials(row_count):
        common_factor = rng.normal(size=(row_count, 1))
        idiosyncratic_noise = rng.normal(size=(row_count, 14))
        return correlation**0.5 * common_factor + (1 - correlation) ** 0.5 * idiosyncratic_noise

    correction = MultipleTestingCorrection(simulate_trials(700))
    max_z_scores = simulate_trials(100_000).max(axis=1)
    for p_value, z_score in [(0.27, 0.613), (0.01, 2.326)]:
        expected = np.mean(max_z_scores > z_score)
        assert correction.adjust_p_value(p_value) == approx(expected, rel=0.12)
