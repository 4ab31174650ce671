"""All scenarios by name."""

from typing import NamedTuple

from benchmarks.error_rates import (
    dependence,
    fill_prices,
    injected_effects,
    leakage,
    selection_bias,
)

BIAS_SCENARIOS = [
    *selection_bias.SCENARIOS,
    *dependence.SCENARIOS,
    *fill_prices.SCENARIOS,
    *leakage.SCENARIOS,
]
SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        *injected_effects.NULL_SCENARIOS,
        *BIAS_SCENARIOS,
        *injected_effects.REAL_EDGES,
    )
}


class Outcome(NamedTuple):
    significant: bool = False
    edge_found: bool = False
    pnl: float = 0.0


def run_scenario(name: str, seed: int) -> list[Outcome]:
    """Return an outcome for each strategy. One that is rejected for look-ahead earns nothing."""
    rows = []
    for result in SCENARIOS[name].run_strategies(seed).values():
        if result is None:
            rows.append(Outcome())
        else:
            significant = result.summary["verdict_code"] != "no_edge"
            rows.append(Outcome(significant, result.edge_found, result.pnl))
    return rows
