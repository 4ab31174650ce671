"""The backtests whose results are recorded in expected/.

Most read the simulated markets in inputs/. A trial id hashes the bytes of the data, and the
simulator's last digits depend on the machine, so only cases on those files record ids.
"""

import shutil
from contextlib import chdir
from functools import partial
from pathlib import Path

import polars as pl

from oddsmith import strategies
from oddsmith.backtest import Blend, Costs, Kelly, ModelStrategy, RuleStrategy, run
from oddsmith.data_loaders import Simulation, load
from oddsmith.indicators import event_price_sum, log_odds
from oddsmith.models import Logistic, Outcome, WalkForward
from oddsmith.research import sweep, trials
from tests.compatibility.snapshots import DIRECTORY, remove_prose

INPUT_DIRECTORY = DIRECTORY / "inputs"
EXPECTED_DIRECTORY = DIRECTORY / "expected"
TABLE_NAMES = ("fills", "orders", "forecasts")
BUILT_IN_STRATEGIES = (
    "always_no",
    "breakout",
    "buy_favourites",
    "buy_longshots",
    "elastic_net",
    "lasso",
    "liquidity_provision",
    "logistic_direction",
    "logistic_outcome",
    "mean_reversion",
    "momentum",
    "order_flow",
    "ridge",
    "time_decay",
)


def simulate_bars(**options):
    data = load("simulated", **options)
    return data.to_frame().with_columns(pl.selectors.float().round(5))


def write_inputs():
    INPUT_DIRECTORY.mkdir()
    mixed = simulate_bars(n_markets=130, days=260, underreaction=0.6, longshot_bias=1.0, seed=1)
    mixed.write_parquet(INPUT_DIRECTORY / "mixed.parquet")
    candidates = simulate_bars(n_markets=40, days=120, markets="candidates", overround=-0.08)
    candidates.write_parquet(INPUT_DIRECTORY / "candidates.parquet")


def load_candidates():
    legs = pl.read_parquet("candidates.parquet").select("market_id", "event_id", one_winner=True)
    legs.unique(maintain_order=True).write_csv("events.csv")
    return load("candidates.parquet", event_table="events.csv")


def run_built_in(name):
    return run(strategies.get(name), load("mixed.parquet"))


def run_blend():
    parts = [strategies.get("momentum"), strategies.get("breakout")]
    return run(Blend(parts, weights=[0.7, 0.3]), load("mixed.parquet"), trailing_stop=0.15)


def run_basket():
    rule = pl.when(event_price_sum() < 0.95).then(100).alias("cheap_event")
    return run(RuleStrategy(rule, unit="shares", all_or_none=True), load_candidates())


def run_one_winner_kelly():
    strategy = ModelStrategy(
        features=[log_odds()],
        target=Outcome(),
        model=Logistic(alpha=0.1),
        sizing=Kelly(),
        walk_forward=WalkForward(min_train="50d"),
        sum_to_one=True,
    )
    return run(strategy, load_candidates())


def run_sweep():
    space = {"window": ["2d", "7d"], "threshold": [0.05, 0.1]}
    return sweep(strategies.get("momentum"), load("mixed.parquet"), space, workers=1)


def run_with_limits():
    return run(
        strategies.get("momentum"),
        load("mixed.parquet"),
        costs=Costs(half_spread=0.01, fees="today", max_volume_share=0.02),
        initial_cash=600,
        max_per_market=80,
        stop_loss=0.1,
        take_profit=0.2,
    )


def run_held_out():
    data = load("mixed.parquet", holdout_share=0.3, cohort="held_out")
    return run(strategies.get("momentum"), data)


def run_selected_by_volume():
    return run(strategies.get("momentum"), load("mixed.parquet", selection="by_volume"))


def run_without_volume():
    columns = ["market_id", "stamp", "close", "payout", "resolved_at", "simulated"]
    prices = pl.read_parquet("mixed.parquet", columns=columns)
    prices.with_columns(pl.col("close").round(2)).write_parquet("prices.parquet")
    return run(strategies.get("momentum"), load("prices.parquet"))


def run_quant_bench_layout():
    Simulation(n_markets=100, days=200, longshot_bias=0.3, min_volume=20_000).write("bench")
    return run(strategies.get("buy_longshots"), load("bench"))


def run_hourly_simulation():
    data = load("simulated", freq="hourly", n_markets=10, days=60, underreaction=0.5)
    return run(strategies.get("momentum"), data)


FILE_CASES = {
    **{name: partial(run_built_in, name) for name in BUILT_IN_STRATEGIES},
    "blend": run_blend,
    "basket": run_basket,
    "one_winner_kelly": run_one_winner_kelly,
    "sweep": run_sweep,
    "limits": run_with_limits,
    "held_out": run_held_out,
    "selected_by_volume": run_selected_by_volume,
    "without_volume": run_without_volume,
}
CASES = FILE_CASES | {
    "quant_bench_layout": run_quant_bench_layout,
    "hourly_simulation": run_hourly_simulation,
}


def run_case(name, directory):
    """Run the case `name` in a new project in `directory`. Return its metrics and its tables."""
    shutil.copytree(INPUT_DIRECTORY, directory, dirs_exist_ok=True)
    with chdir(directory):
        Path("pyproject.toml").write_text("[tool.oddsmith.run]\nstake = 100\n")
        result = CASES[name]()
        trial_ids = sorted(trials()["id"])
    metrics = {
        "summary": remove_prose(result.summary),
        "exclusion_counts": result.exclusions["count"].to_list(),
    }
    if name in FILE_CASES:
        metrics["trial_ids"] = trial_ids
    else:
        del metrics["summary"]["data"]["fingerprint"]
    if result.trials is not None:
        metrics["trials"] = result.trials.drop("error").to_dicts()
    tables = {"fills": result.fills, "orders": result.orders}
    if result.forecasts is not None:
        tables["forecasts"] = result.forecasts.table
    return metrics, tables
