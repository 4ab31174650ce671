"""All challenges, in the order in which they run."""

from collections.abc import Sequence

from oddsmith.backtest.evidence.challenges.base import Challenge, EvaluationContext
from oddsmith.backtest.evidence.challenges.fill_prices import (
    NearResolvedPrices,
    OutlierTrades,
    RepeatedPrices,
    StaleMarks,
    WiderSpread,
)
from oddsmith.backtest.evidence.challenges.leakage import ImplausiblePerformance, LookAhead
from oddsmith.backtest.evidence.challenges.selection_bias import EndDateLeakage, SelectionBias
from oddsmith.results.findings import ChallengeResult

# A forward test has no selection bias, but a bar's price may still not have been tradable.
FILL_PRICE_CHALLENGES = WiderSpread(), OutlierTrades(), RepeatedPrices(), NearResolvedPrices()
CHALLENGES: tuple[Challenge, ...] = (
    SelectionBias(),
    *FILL_PRICE_CHALLENGES,
    StaleMarks(),
    LookAhead(),
    EndDateLeakage(),
    ImplausiblePerformance(),
)
FORWARD_TEST_CHALLENGES: tuple[Challenge, ...] = (StaleMarks(),)


def run_challenges(
    context: EvaluationContext, challenges: Sequence[Challenge]
) -> list[ChallengeResult]:
    """Run each of `challenges` that applies to `context`."""
    if not context.metrics.n_fills:
        return []
    is_significant = context.is_significant
    candidates = [
        challenge
        for challenge in challenges
        if is_significant or not challenge.requires_significance
    ]
    return [challenge.run(context) for challenge in candidates if challenge.is_applicable(context)]
