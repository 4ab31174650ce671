"""Time each stage against its baseline, on the same data, and check that the results agree.

python -m benchmarks.stages [--data full|small|DIRECTORY] [STAGE]...
"""

import argparse
import shutil
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import baseline_pipeline
from benchmarks.measure import (
    SCRATCH_DIRECTORY,
    measure_best,
    print_header,
    print_row,
    run_process,
    write_simulation,
)
from oddsmith import strategies
from oddsmith.backtest import CallbackStrategy, Costs, Positions, RunSettings
from oddsmith.backtest.execution import Backtest, execute_decisions
from oddsmith.data_loaders import from_frames, load
from oddsmith.engine.timeline import get_timeline
from oddsmith.indicators import compute, sma_gap
from oddsmith.indicators.grid import iter_grid_batches
from oddsmith.models import Direction, ElasticNet, Logistic, PriceChange, dataset
from oddsmith.models.walk_forward.study import Study
from oddsmith.stats.forecasts import r2_os

FEATURES = strategies.get("elastic_net").features


def measure_walk_forward(data, target, model, make_baseline_model, task, target_ratio):
    """Time the step from a table of features and labels to forecasts."""
    study = Study(FEATURES, target, data, None, None)
    seconds, walk_forward_result = measure_best(2, partial(study.run_model, model))
    _, scores = study.score_predictions(walk_forward_result.predictions)
    table = dataset(study.indicators, target, data)
    names = study.panel.features.columns
    benchmark = study.benchmark.forecast[np.argsort(study.panel.time, kind="stable")]
    del study, walk_forward_result
    baseline_seconds, values = measure_best(
        1, lambda: baseline_pipeline.forecast_walk_forward(table, names, make_baseline_model)
    )
    is_scored = ~np.isnan(values + table["label"].to_numpy() + benchmark)
    baseline_r2 = r2_os(
        table["label"].to_numpy()[is_scored], values[is_scored], benchmark[is_scored]
    )
    print_row(
        task,
        seconds,
        baseline_seconds,
        "s",
        target_ratio,
        f"R²_OS {scores.r2_os:.2%} and {baseline_r2:.2%}",
    )


def measure_elastic_net(find_data):
    for freq, target_ratio in {"daily": 15, "hourly": 50}.items():
        if directory := find_data(freq):
            data = load(directory, freq=freq)
            task = f"Walk-forward elastic net, {freq}"
            measure_walk_forward(
                data,
                PriceChange(),
                ElasticNet(),
                baseline_pipeline.make_elastic_net,
                task,
                target_ratio,
            )


def measure_logistic(find_data):
    measure_walk_forward(
        load(find_data("daily")),
        Direction(),
        Logistic(),
        baseline_pipeline.make_logistic,
        "Walk-forward logistic",
        10,
    )


def measure_portfolio(find_data):
    data = load(find_data("daily"))
    # Long only, with ample cash and no partial fills or expiry, so that from_orders can do the same.
    gap = sma_gap("7d")
    close = pl.col("close")
    stakes = compute([((gap > 0.02) & close.is_between(0.1, 0.9)).cast(pl.Float64)], data)[:, 2]
    run_settings = RunSettings(initial_cash=1e8)
    seconds, ledger = measure_best(
        3,
        lambda: (
            execute_decisions(
                Positions(data, stakes), data, get_timeline(data, Costs.none()), run_settings
            ).ledger
        ),
    )
    payouts = data.resolutions.select(
        data.lookup("market_id"), time="settles_at", close="payout"
    ).drop_nulls()
    sales = ledger.settlements.select("market_id", "time", shares=-pl.col("shares"))
    trades = pl.concat([ledger.fills.select("market_id", time="filled_at", shares="shares"), sales])
    prices = pl.concat([data.universe("market_id", "time", "close"), payouts]).unique(
        ["market_id", "time"], keep="first"
    )
    table = prices.join(trades.group_by("market_id", "time").sum(), ["market_id", "time"], "left")
    table = table.select("time", "close", "shares", market="market_id")
    timings = {}
    for engine in ("numba", *(["rust"] if find_spec("vectorbt_rust") else [])):
        baseline_pipeline.simulate_portfolio(table.head(100), "amount", 1e8, engine=engine)
        timings[engine] = measure_best(
            1,
            lambda engine=engine: baseline_pipeline.simulate_portfolio(
                table, "amount", 1e8, engine=engine
            ),
        )
    engine = min(timings, key=lambda name: timings[name][0])
    baseline_seconds, equity = timings[engine]
    # A matrix has one price a bar, so a market that settles in its last bar is sold at that close.
    last_bar_settlements = ledger.settlements.join(prices, ["market_id", "time"])
    equity += (
        last_bar_settlements["shares"]
        * (last_bar_settlements["payout"] - last_bar_settlements["close"])
    ).sum()
    pnls = f"P&L {ledger.equity['equity'][-1] - 1e8:,.0f} and {equity.iloc[-1] - 1e8:,.0f}"
    print_row(f"Signals to equity ({engine} engine)", seconds, baseline_seconds, "s", 50, pnls)


class Crossing(CallbackStrategy):
    def indicators(self):
        return {"gap": sma_gap("7d")}

    def on_bar(self, bar, portfolio):
        if bar.gap > 0.05 and not portfolio.position(bar.market_id):
            portfolio.target(bar.market_id, 1)
        elif bar.gap < 0 and portfolio.position(bar.market_id):
            portfolio.close(bar.market_id)


def measure_callbacks(find_data):
    import backtesting

    backtesting.backtesting._tqdm = lambda bars, **_: bars  # Its progress bar would slow it down.

    class BaselineCrossing(backtesting.Strategy):
        def init(self):
            self.gap = self.I(lambda: self.data.gap)

        def next(self):
            if self.gap[-1] > 0.05 and not self.position:
                self.buy(size=200)
            elif self.gap[-1] < 0 and self.position:
                self.position.close()

    hours = np.arange(100_000)
    wave = 0.5 + 0.2 * np.sin(hours / 300) + np.random.default_rng(0).normal(0, 0.01, len(hours))
    long_market = pl.DataFrame(
        {"market_id": "a", "stamp": 1_500_000_000 + 3_600 * hours, "close": wave}
    )
    cases = {
        "all markets": load(find_data("daily")),
        "one long market": from_frames(long_market, freq="hourly"),
    }
    for case, data in cases.items():
        seconds, _ = measure_best(
            3, lambda data=data: Backtest(Crossing(), data, Costs(), RunSettings()).execute()
        )
        bars = data.universe("market", "time", "open", "high", "low", "close")
        bars = bars.with_columns(gap=compute([sma_gap("7d")], data)[:, 2]).rename(
            {name: name.title() for name in ("open", "high", "low", "close")}
        )
        # backtesting.py takes one market at a time; 300 of them give its rate.
        frames = [
            part.to_pandas().set_index("time")
            for part in bars.partition_by("market")[:300]
            if len(part) > 2
        ]
        baseline_seconds, _ = measure_best(
            1,
            lambda frames=frames: [backtesting.Backtest(f, BaselineCrossing).run() for f in frames],
        )
        rates = 1e6 * seconds / bars.height, 1e6 * baseline_seconds / sum(map(len, frames))
        print_row(f"Callbacks, {case}", *rates, "µs a bar", 2)


def measure_indicators(find_data):
    freq = "hourly" if find_data("hourly") else "daily"
    data = load(find_data(freq), freq=freq)
    usable_indices = [
        i for i, feature in enumerate(FEATURES) if not feature.needs & data.missing_columns
    ]
    seconds, table = measure_best(2, lambda: compute([FEATURES[i] for i in usable_indices], data))
    expected = table[::97, 2:].to_numpy()
    day = 24 if freq == "hourly" else 1
    del table
    grid_columns = {
        "time",
        "high",
        "low",
        "vwap",
        "volume",
        "volume_usd",
        "n_buys",
        "n_sells",
        "opened_at",
        "scheduled_end",
    }

    def apply_to_grid(compute_features):
        parts = (
            batch.select_universe_rows(compute_features(batch.build_frame(grid_columns, [])))
            for batch in iter_grid_batches(data)
        )
        return pl.concat(parts)

    names = {"opened_at": "created_at", "scheduled_end": "end_date"}
    columns = [list(baseline_pipeline.build_features(day).items())[i] for i in usable_indices]
    baselines = {
        "polars over": lambda grid: (
            grid.lazy().rename(names).select(**dict(columns)).collect(engine="in-memory")
        ),
        "TA-Lib per market": lambda grid: baseline_pipeline.compute_ta_lib_features(grid, day)[
            :, usable_indices
        ],
    }
    for name, compute_features in baselines.items():
        baseline_seconds, table = measure_best(1, lambda f=compute_features: apply_to_grid(f))
        close = np.isclose(table[::97].to_numpy(), expected, atol=1e-6)
        is_finite = np.isfinite(table[::97].to_numpy() + expected)
        print_row(
            f"{len(usable_indices)} indicators, {freq} ({name})",
            seconds,
            baseline_seconds,
            "s",
            1.5,
            f"{close[is_finite].mean():.0%} of values equal",
        )


def measure_cached_load(find_data):
    import datasets

    freq = "hourly" if find_data("hourly") else "daily"
    directory = find_data(freq)
    files = str(directory / "polymarket" / f"bars_{freq}" / "*.parquet")

    def load_with_datasets():
        return datasets.load_dataset(
            "parquet", data_files=files, cache_dir=SCRATCH_DIRECTORY / "datasets"
        )["train"].to_polars()

    datasets.disable_progress_bars()
    seconds, baseline_seconds = (
        measure_best(3, task)[0]
        for task in (lambda: load(directory, freq=freq), load_with_datasets)
    )
    print_row(f"Loading {freq} bars again", seconds, baseline_seconds, "s", 2)


def measure_sweep(find_data):
    command = "elastic_net", "--data", find_data("daily"), "--out"
    fractions, caps = (",".join(f"{k * unit:g}" for k in range(1, 11)) for unit in (0.05, 2))
    vary_options = "--vary", f"sizing.fraction={fractions}", "--vary", f"sizing.max_stakes={caps}"
    shutil.rmtree(SCRATCH_DIRECTORY / "sweep", ignore_errors=True)
    seconds = run_process(
        "oddsmith", "sweep", *command, SCRATCH_DIRECTORY / "sweep", *vary_options
    )[0]
    baseline_seconds = min(
        run_process("oddsmith", "run", *command, SCRATCH_DIRECTORY / "run")[0] for _ in range(3)
    )
    print_row(
        "100 trials of sizing (baseline: the fastest of 3 runs, × 100)",
        seconds,
        100 * baseline_seconds,
        "s",
        20,
    )


STAGES = {
    stage.__name__.removeprefix("measure_"): stage
    for stage in (
        measure_elastic_net,
        measure_logistic,
        measure_portfolio,
        measure_callbacks,
        measure_indicators,
        measure_cached_load,
        measure_sweep,
    )
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", default="full")
    parser.add_argument("stages", nargs="*", default=STAGES)
    arguments = parser.parse_args()
    scale = {"full": 1, "small": 0.02}.get(arguments.data)

    def find_data(freq):
        if scale:
            return write_simulation(freq, scale)
        return (
            Path(arguments.data)
            if Path(arguments.data, "polymarket", f"bars_{freq}").exists()
            else None
        )

    warnings.simplefilter("ignore")
    print_header()
    for name in arguments.stages:
        STAGES[name](find_data)


if __name__ == "__main__":
    main()
