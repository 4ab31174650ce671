import numpy as np
from arch.bootstrap import CircularBlockBootstrap
from pytest import approx
from scipy import stats

from oddsmith.stats.bootstrap import (
    bootstrap_cluster_sums,
    bootstrap_day_indices,
    compute_percentile_interval,
)


def test_cluster_bootstrap_matches_scipy():
    cluster_sums = np.random.default_rng(0).exponential(size=300)
    expected = stats.bootstrap([cluster_sums], np.sum, method="percentile", rng=0)
    interval = compute_percentile_interval(bootstrap_cluster_sums(cluster_sums[:, None])[:, 0])
    assert interval == approx(expected.confidence_interval, rel=0.02)


def test_block_bootstrap_matches_arch():
    noise = np.random.default_rng(1).normal(size=700)
    autocorrelated_series = np.convolve(noise, np.ones(7), "same") + 20
    bootstrap = CircularBlockBootstrap(14, autocorrelated_series, seed=0)
    expected_interval = bootstrap.conf_int(np.sum, 2_000, method="percentile")
    resampled_sums = autocorrelated_series[bootstrap_day_indices(700)].sum(axis=1)
    interval = compute_percentile_interval(resampled_sums)
    assert np.ptp(interval) == approx(np.ptp(expected_interval), rel=0.12)
