"""Null simulations with strategies that look ahead."""

import numpy as np
import polars as pl

from benchmarks.error_rates.null_scenarios import simulate_walks
from benchmarks.error_rates.scenario import Scenario
from oddsmith.backtest import Result, run
from oddsmith.data_loaders import MarketData
from oddsmith.indicators import indicator

close = pl.col("close")


def simulate_null_markets(rng: np.random.Generator) -> MarketData:
    return simulate_walks(rng).to_market_data(selection="complete")


def make_rare_leak(ending: str) -> pl.Expr:
    leaks = pl.col("market_id").str.ends_with(ending)
    return pl.when(leaks).then((close.shift(-2) - close.shift(-1)).sign()).otherwise(0)


@indicator(scope="row")
def falsely_declared() -> pl.Expr:
    return (close.shift(-2) - close).sign()


def run_with_leaked_mean(data: MarketData, gap: float = 0.0) -> Result:
    means = data.universe("market_id", "close").group_by("market_id").agg(close.mean())
    distance = pl.col("market_id").replace_strict(dict(means.rows())) - close
    return run(pl.when(distance.abs() > gap).then(distance.sign()).otherwise(0), data)


SCENARIOS = [
    Scenario(
        "A leak in few markets",
        simulate_null_markets,
        {"in 1%": make_rare_leak("37"), "in 10%": make_rare_leak("7")},
    ),
    Scenario(
        'A leak declared as `scope="row"`',
        simulate_null_markets,
        {"`shift(-2)`": falsely_declared()},
    ),
    Scenario(
        "Each market's mean price is passed in",
        simulate_null_markets,
        {
            "trade toward it": run_with_leaked_mean,
            "trade toward it from 0.1 away": lambda data: run_with_leaked_mean(data, 0.1),
        },
    ),
]
