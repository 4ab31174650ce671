"""A few seeds of each scenario in benchmarks/error_rates, which measures the error rates."""

import pytest

from benchmarks.error_rates import injected_effects
from benchmarks.error_rates.real_prices import BANDS, MODELS
from benchmarks.error_rates.registry import BIAS_SCENARIOS, SCENARIOS, run_scenario
from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.models import OLS
from oddsmith.results.labels import get_label

pytestmark = pytest.mark.slow

# Scenarios with a significant but spurious profit, and the challenge that must reject it.
EXPECTED_CHALLENGES = {
    "Quant Bench layout, selected on volume a day": "hindsight",
    "Quant Bench layout, 8% of markets incomplete": "hindsight",
    "Only resolved deadlines, 90% of ends missing": "hindsight",
    "Ends that are closing times": "scheduled ends",
    "1% of trades are outliers": "stray prints",
    "One of a pair repeats its price": "repeated prices",
    "Trades on news only, no winners": "unsettled marks",
    "A leak in few markets": "look-ahead",
    "Each market's mean price is passed in": "too good to be true",
}


@pytest.mark.parametrize(
    "name",
    [scenario.name for scenario in BIAS_SCENARIOS if scenario.name not in EXPECTED_CHALLENGES],
)
def test_bias_scenario_gives_no_edge(name):
    assert not any(outcome.edge_found for seed in (1, 2) for outcome in run_scenario(name, seed))


@pytest.mark.parametrize(("name", "challenge"), EXPECTED_CHALLENGES.items())
def test_spurious_profit_is_unproven_with_failed_challenge(name, challenge):
    result, *other_results = SCENARIOS[name].run_strategies(seed=1).values()
    failed = [row for row in result.findings.challenges if not row.passed]
    assert result.summary["verdict_code"] == "unproven"
    assert challenge in [row.name for row in failed]
    assert failed[0].remedy in result.summary["verdict"]
    assert get_label(challenge) in str(result)
    assert not any(other.edge_found for other in other_results if other is not None)


@pytest.mark.parametrize(
    "name", [scenario.name for scenario in injected_effects.REAL_EDGES[::2][:2]]
)
def test_injected_effect_passes_all_challenges(name):
    assert all(outcome.edge_found for outcome in run_scenario(name, seed=1))


def test_real_prices_give_no_longshot_edge_and_bounded_r2(shared):
    data = load(shared / "polymarket-daily")
    for low, high in BANDS[::3]:
        band_strategy = strategies.get("buy_longshots").with_params(low=low, high=high)
        assert not run(band_strategy, data).edge_found
    for strategy in [
        *map(strategies.get, MODELS),
        strategies.get("ridge").with_params(model=OLS()),
    ]:
        assert run(strategy, data).summary["r2_os"] > -0.02
