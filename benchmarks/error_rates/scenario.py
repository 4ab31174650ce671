"""A simulation, and the strategies that run on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith import strategies
from oddsmith.backtest import Result, run
from oddsmith.data_loaders import MarketData
from oddsmith.indicators import LookAheadError


@dataclass(frozen=True)
class Scenario:
    """One row group of the error-rate benchmark.

    Attributes:
        strategies: Each is a strategy, a rule, or a function from the data to a result.
        min_power: For an injected effect, the fraction of seeds in which each should find it.
    """

    name: str
    simulate: Callable[[np.random.Generator], MarketData]
    strategies: dict[str, Any]
    min_power: dict[str, float] | None = None

    def run_strategies(self, seed: int) -> dict[str, Result | None]:
        """Return each strategy's result, or None if it is rejected for look-ahead."""
        data = self.simulate(np.random.default_rng(seed))
        return {name: _run_strategy(strategy, data) for name, strategy in self.strategies.items()}


def _run_strategy(strategy: Any, data: MarketData) -> Result | None:
    try:
        return strategy(data) if callable(strategy) else run(strategy, data)
    except LookAheadError:
        return None


def get_built_in(name: str, **changes: float) -> dict[str, Any]:
    label = "".join(f", {key} {value:g}" for key, value in changes.items())
    return {f"`{name}`{label}": strategies.get(name).with_params(**changes)}


LONGSHOTS = (
    get_built_in("buy_longshots")
    | get_built_in("buy_longshots", low=0.02)
    | get_built_in("buy_longshots", low=0.1, high=0.3)
)
FAVOURITES = (
    get_built_in("buy_favourites")
    | get_built_in("buy_favourites", low=0.7, high=0.9)
    | get_built_in("buy_favourites", low=0.9, high=0.995)
)
