import numpy as np
from pytest import approx

from oddsmith.stats.significance import compute_implied_variance


def test_implied_variance_matches_simulated_fair_bet():
    # Buy 10 shares at 0.5, then 30 after the price moves to 0.2 or 0.8. Hold to settlement.
    rng = np.random.default_rng(0)
    second_prices = rng.choice([0.2, 0.8], 200_000)
    payouts = rng.random(200_000) < second_prices
    pnls = 10 * (payouts - 0.5) + 30 * (payouts - second_prices)
    variance = compute_implied_variance(
        np.array([7, 7]), np.array([10.0, 30.0]), np.array([0.5, 0.8])
    )
    assert variance == approx(pnls.var(), rel=0.01)
