"""python -m benchmarks.error_rates [--seeds 200] [--only PATTERN] [--real DIRECTORY]"""

import argparse
import os
import re
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed

from benchmarks.error_rates import real_prices
from benchmarks.error_rates.registry import SCENARIOS, run_scenario
from benchmarks.error_rates.scenario import Scenario


def print_report(scenarios: list[Scenario], seed_count: int) -> None:
    print("| Scenario | Strategy | Mean P&L ($) | Significant | Edge found | Target |")
    print("|---|---|---|---|---|---|")
    for scenario in scenarios:
        table = Parallel(n_jobs=-1)(
            delayed(run_scenario)(scenario.name, seed) for seed in range(seed_count)
        )
        for label, (significant_rate, edge_rate, pnl) in zip(
            scenario.strategies, np.mean(table, 0), strict=True
        ):
            cells = (
                f"{pnl:+,.0f} | {significant_rate:.1%} | {edge_rate:.1%} | "
                f"{_format_target(scenario, label)}"
            )
            print(f"| {scenario.name} | {label} | {cells} |", flush=True)


def _format_target(scenario: Scenario, label: str) -> str:
    if scenario.min_power is None:
        return "≤ 5%"
    return f"≥ {scenario.min_power[label]:.0%}" if label in scenario.min_power else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--only", default="", help="a pattern for the names of scenarios")
    parser.add_argument(
        "--real", help="a directory of real prices to run on, in place of the scenarios"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as cache_directory:
        os.environ["ODDSMITH_CACHE"] = cache_directory
        if arguments.real:
            real_prices.print_report(arguments.real)
        else:
            print_report(
                [
                    scenario
                    for name, scenario in SCENARIOS.items()
                    if re.search(arguments.only, name)
                ],
                arguments.seeds,
            )
