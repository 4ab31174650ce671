"""Fair prices for events in which exactly one candidate wins.

The winner is drawn first, from the opening prices. Each candidate then emits a noisy signal, which
drifts upward only for the winner. A price is the posterior probability of winning, given the signals
so far. Prices therefore sum to 1, and each is a martingale.
"""

import numpy as np

# The total drift of the winner's signal, in standard deviations.
SIGNAL_TO_NOISE = 2.5
PRINTS_PER_BAR = 3


def draw_win_probabilities(
    event_indices: np.ndarray, bar_counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the fair price path of each candidate.

    Args:
        event_indices: Each market's event, in ascending order.
        bar_counts: Each market's number of bars, which is constant within an event.
        rng: The random generator.

    Returns:
        One row for each third of a bar, and one column for each bar, ordered by market.
    """
    from scipy.special import softmax

    _, first_legs, leg_counts = np.unique(event_indices, return_index=True, return_counts=True)
    paths = []
    for first_leg, leg_count in zip(first_legs, leg_counts, strict=True):
        step_count = PRINTS_PER_BAR * bar_counts[first_leg]
        priors = softmax(rng.normal(0, 0.8, leg_count))
        is_winner = np.arange(leg_count) == rng.choice(leg_count, p=priors)
        drift = SIGNAL_TO_NOISE / step_count * is_winner[:, None]
        increments = rng.normal(drift, step_count**-0.5, (leg_count, step_count))
        log_likelihoods = SIGNAL_TO_NOISE * increments.cumsum(axis=1)
        posteriors = softmax(np.log(priors)[:, None] + log_likelihoods, axis=0)
        posteriors[:, -1] = is_winner
        paths.append(posteriors.reshape(-1, PRINTS_PER_BAR))
    return np.concatenate(paths).T
