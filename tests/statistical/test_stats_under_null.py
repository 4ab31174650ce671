"""The behaviour of `oddsmith.stats` over many samples from the null hypothesis."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from oddsmith.stats.forecasts import run_clark_west_test
from oddsmith.stats.overfitting import compute_spa_p_value, estimate_overfitting_probability
from oddsmith.stats.significance import compute_implied_variance

pytestmark = pytest.mark.slow


def test_clark_west_keeps_its_size_on_fair_favourites_with_min_variance():
    rng = np.random.default_rng(0)
    prices = rng.uniform(0.96, 0.99, 30)
    implied_variance = compute_implied_variance(np.arange(30), np.full(30, 0.02), prices)
    simulated_payouts = rng.random((400, 30)) < prices

    def compute_rejection_rate(min_variance):
        results = [
            run_clark_west_test(payouts, prices + 0.01, prices, min_variance=min_variance)
            for payouts in simulated_payouts
        ]
        return np.mean([result.p < 0.05 for result in results])

    assert compute_rejection_rate(0) > 0.3
    assert compute_rejection_rate(implied_variance) <= 0.05


@pytest.mark.parametrize("seed", range(6))
def test_spa_matches_sidak_corrected_t_test_on_independent_trials(seed):
    returns = np.random.default_rng(seed).normal(size=(1_000, 8))
    min_p_value = stats.ttest_1samp(returns, 0, alternative="greater").pvalue.min()
    assert compute_spa_p_value(returns) == approx(1 - (1 - min_p_value) ** 8, abs=0.15)


def test_overfitting_probability_is_half_under_null_and_lower_for_identical_trials():
    rng = np.random.default_rng(0)
    null_probabilities = [
        estimate_overfitting_probability(rng.normal(size=(160, 3)), block_count=6)
        for _ in range(300)
    ]
    assert np.mean(null_probabilities) == approx(0.5, abs=0.06)
    identical_returns = np.repeat(rng.normal(0.5, 1, (160, 1)), 4, axis=1)
    assert estimate_overfitting_probability(identical_returns) < 0.5
