"""Simulations without a bias: null ones, and ones with an injected effect."""

from functools import partial

import numpy as np

from benchmarks.error_rates.null_scenarios import simulate_walks
from benchmarks.error_rates.scenario import Scenario, get_built_in
from benchmarks.error_rates.selection_bias import select_top_quarter, simulate_news_driven_volume
from oddsmith import strategies
from oddsmith.backtest import Costs, Result, run
from oddsmith.data_loaders import MarketData, load
from oddsmith.research import sweep

FAVOURITES = get_built_in("buy_favourites")
MODELS = get_built_in("elastic_net") | get_built_in("logistic_outcome")
SIMILAR_BANDS = {"low": [0.7, 0.75, 0.8, 0.85], "high": [0.93, 0.95, 0.97]}
MOMENTUM = {"window": ["1d", "2d", "3d", "5d", "8d"], "threshold": [0.01, 0.03, 0.06, 0.1, 0.15]}


def load_simulation(rng: np.random.Generator, **options: object) -> MarketData:
    return load("simulated", seed=int(rng.integers(2**31)), **options)


def load_null_simulation(rng: np.random.Generator) -> MarketData:
    kind = str(rng.choice(["walk", "deadline", "ladder"]))
    return load_simulation(rng, markets=kind, events=False)


def simulate_slope(rng: np.random.Generator, slope: float) -> MarketData:
    return simulate_walks(rng).with_slope(slope).to_market_data(selection="complete")


def simulate_slope_with_selection(rng: np.random.Generator) -> MarketData:
    return select_top_quarter(simulate_news_driven_volume(rng).with_slope(1.3)).to_market_data()


def run_sweep(name: str, grid: dict, costs: Costs, data: MarketData) -> Result:
    return sweep(strategies.get(name), data, grid, costs=costs, workers=1)


# Costs would hide a false profit, so the null simulations have none.
WITHOUT_COSTS = {
    name: partial(run, strategy, costs=Costs.none())
    for name, strategy in (FAVOURITES | get_built_in("buy_longshots") | MODELS).items()
} | {"best of 25 `momentum` trials": partial(run_sweep, "momentum", MOMENTUM, Costs.none())}

NULL_SCENARIOS = [Scenario("No bias, and no costs", load_null_simulation, WITHOUT_COSTS)]
REAL_EDGES = [
    Scenario(
        "Injected",
        partial(load_simulation, n_markets=2_000, longshot_bias=0.3, underreaction=0.4),
        FAVOURITES | MODELS,
        min_power={"`logistic_outcome`": 0.70},
    ),
    Scenario(
        "Slope 1.3",
        partial(simulate_slope, slope=1.3),
        MODELS,
        min_power={"`logistic_outcome`": 0.35, "`elastic_net`": 0.50},
    ),
    Scenario(
        "Slope 1.2",
        partial(simulate_slope, slope=1.2),
        FAVOURITES,
        min_power={"`buy_favourites`": 0.80},
    ),
    Scenario(
        "Slope 1.3, top quarter by volume, as frames",
        simulate_slope_with_selection,
        FAVOURITES,
        min_power={"`buy_favourites`": 0.75},
    ),
    Scenario(
        "Slope 1.15",
        partial(simulate_slope, slope=1.15),
        FAVOURITES
        | {
            "best of 12 similar bands": partial(run_sweep, "buy_favourites", SIMILAR_BANDS, Costs())
        },
        min_power={},
    ),
]
