"""Null simulations with dependent markets."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from benchmarks.error_rates.null_scenarios import simulate_deadlines, simulate_walks
from benchmarks.error_rates.scenario import FAVOURITES, Scenario
from oddsmith.backtest import Result, run
from oddsmith.data_loaders import MarketData, load
from oddsmith.indicators import first_time


def simulate_stories(rng: np.random.Generator, events: bool) -> MarketData:
    simulated = simulate_deadlines(rng, story_count=15, deadline_count=6)
    return (simulated if events else simulated.with_markets(event_id=None)).to_market_data(
        selection="complete"
    )


def simulate_unlabelled_events(rng: np.random.Generator) -> MarketData:
    simulated = simulate_walks(rng, 600, group_size=10, correlation=0.9)
    return replace(simulated, markets=simulated.markets.drop("scheduled_end")).to_market_data(
        selection="complete"
    )


def run_best_rule_on_holdout(data: MarketData) -> Result:
    """Select the best of 12 rules on the development split, and run it on the holdout split."""
    side = {month: (-1) ** month for month in range(1, 13)}
    rules = [
        pl.when(first_time(pl.col("time").dt.month() == month)).then(side[month]) for month in side
    ]
    table = data.to_frame()
    development = load(table, holdout_share=0.5)
    best = max(rules, key=lambda rule: run(rule, development).summary["pnl"])
    return run(best, load(table, holdout_share=0.5, cohort="held_out"))


SCENARIOS = [
    Scenario(
        "15 stories of 6 deadlines, with events", partial(simulate_stories, events=True), FAVOURITES
    ),
    Scenario(
        "15 stories of 6 deadlines, without", partial(simulate_stories, events=False), FAVOURITES
    ),
    Scenario(
        "60 events of 10 markets, without events or ends",
        simulate_unlabelled_events,
        {"best of 12 calendar rules, held out": run_best_rule_on_holdout} | FAVOURITES,
    ),
]
