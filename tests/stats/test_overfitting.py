from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from oddsmith.stats.overfitting import (
    compute_deflated_sharpe,
    compute_spa_p_value,
    estimate_overfitting_probability,
    simulate_walk_forward_selection,
)


def simulate_null_returns(trial_count=8):
    return np.random.default_rng(0).normal(size=(240, trial_count))


@pytest.mark.parametrize(("trial_count", "expected"), [(100, 0.9004), (46, 0.9505)])
def test_deflated_sharpe_matches_published_example(trial_count, expected):
    deflated_sharpe = compute_deflated_sharpe(
        2.5 / 250**0.5,
        trial_count=trial_count,
        variance=0.5 / 250,
        period_count=1_250,
        skew=-3,
        kurtosis=10,
    )
    assert deflated_sharpe == approx(expected, abs=1e-4)


def test_overfitting_probability_matches_reference_loop():
    returns = simulate_null_returns()
    blocks = np.split(returns, 8)
    logits = []
    for train_indices in combinations(range(8), 4):
        train = np.vstack([blocks[index] for index in train_indices])
        test = np.vstack([blocks[index] for index in range(8) if index not in train_indices])
        train_sharpes = train.mean(axis=0) / train.std(axis=0)
        test_sharpes = test.mean(axis=0) / test.std(axis=0)
        relative_rank = stats.rankdata(test_sharpes)[train_sharpes.argmax()] / 9
        logits.append(np.log(relative_rank / (1 - relative_rank)))
    expected = np.mean(np.array(logits) <= 0)
    assert estimate_overfitting_probability(returns, block_count=8) == approx(expected)


def test_overfitting_probability_is_low_if_one_trial_has_edge():
    returns = simulate_null_returns()
    returns[:, 3] += 0.6
    assert estimate_overfitting_probability(returns) < 0.01


def test_spa_detects_edge_beside_trial_with_large_stakes():
    returns = simulate_null_returns() * [1e3, *[1] * 7] + [0, 0.4, *[0] * 6]
    assert compute_spa_p_value(returns) < 0.01


def test_spa_is_undefined_for_constant_returns():
    assert compute_spa_p_value(np.zeros((100, 3))) is None


def test_walk_forward_selection_uses_only_past_returns():
    decaying_means = np.where(np.arange(240) < 120, 1.0, -0.2)
    noise = simulate_null_returns(trial_count=2) / 10
    returns = np.column_stack([decaying_means, -decaying_means]) + noise
    expected = np.append(np.zeros(90), returns[90:, 0])
    assert simulate_walk_forward_selection(returns) == approx(expected)


def test_walk_forward_selection_holds_cash_if_all_trials_lose():
    assert not simulate_walk_forward_selection(simulate_null_returns() - 5).any()
