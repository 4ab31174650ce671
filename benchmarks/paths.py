"""Time variants of the default run, each against the simpler task that it should scale with.

python -m benchmarks.paths [PATH]...
"""

import shutil
import sys
from functools import partial

from benchmarks.measure import (
    SCRATCH_DIRECTORY,
    measure_best,
    print_header,
    print_row,
    run_process,
    write_simulation,
)
from oddsmith import indicators, strategies
from oddsmith.data_loaders import load
from oddsmith.models import ElasticNet, PriceChange, WalkForward
from oddsmith.models.walk_forward.study import Study

FEATURES = strategies.get("elastic_net").features


def measure_many_indicators():
    data = load(write_simulation("daily"))
    kinds = "momentum sma_gap rsi volatility stochastic atr order_flow log_volume ema efficiency".split()
    features = [getattr(indicators, kind)(f"{days}d") for days in range(2, 52) for kind in kinds]
    small_seconds, large_seconds = (
        measure_best(3, partial(indicators.compute, features[:count], data))[0]
        for count in (50, 500)
    )
    print_row(
        "500 indicators (baseline: 50 of them, × 10)", large_seconds, 10 * small_seconds, "s", 1
    )


def measure_tuning_schemes():
    data = load(write_simulation("daily"))

    def measure_walk_forward(features, model, **schedule):
        study = Study(features, PriceChange(), data, WalkForward(**schedule), None)
        return measure_best(2, partial(study.run_model, model))[0]

    default_seconds = measure_walk_forward(FEATURES, ElasticNet())
    for name, seconds in {
        "purged folds": measure_walk_forward(FEATURES, ElasticNet(cv="purged")),
        "winsorising": measure_walk_forward(FEATURES, ElasticNet(), winsorise=0.01),
        "interactions of 6 features": measure_walk_forward(
            FEATURES[:6], ElasticNet(), interactions=True
        ),
    }.items():
        print_row(
            f"Walk-forward with {name} (baseline: the default, × 3)",
            seconds,
            3 * default_seconds,
            "s",
            1,
        )


def measure_window_sweep():
    command = "elastic_net", "--data", write_simulation("daily"), "--out"
    window_option = "features.8.window=" + ",".join(f"{days}d" for days in range(2, 22))
    shutil.rmtree(SCRATCH_DIRECTORY / "sweep", ignore_errors=True)
    run_seconds = min(
        run_process("oddsmith", "run", *command, SCRATCH_DIRECTORY / "run")[0] for _ in range(3)
    )
    seconds = run_process(
        "oddsmith", "sweep", *command, SCRATCH_DIRECTORY / "sweep", "--vary", window_option
    )[0]
    print_row(
        "20 trials of a window (baseline: the fastest of 3 runs, × 20)",
        seconds,
        20 * run_seconds,
        "s",
        5,
    )


PATHS = {
    "many_indicators": measure_many_indicators,
    "schemes": measure_tuning_schemes,
    "windows": measure_window_sweep,
}

if __name__ == "__main__":
    print_header()
    for name in sys.argv[1:] or PATHS:
        PATHS[name]()
