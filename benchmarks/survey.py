"""Time every indicator, model, strategy, statistic, report format and reader, slowest first.

python -m benchmarks.survey
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import measure_best, write_simulation
from oddsmith import indicators, models, reports, research, strategies
from oddsmith.backtest import check, run
from oddsmith.data_loaders import load
from oddsmith.models.estimators.registry import get_estimator_classes
from oddsmith.stats.overfitting import (
    compute_spa_p_value,
    estimate_overfitting_probability,
    simulate_walk_forward_selection,
)


def iter_tasks(data, directory: Path):
    strategy = strategies.get("elastic_net")
    result = run(strategy, data)
    features = strategy.features
    target = strategy.target
    for name, call in indicators.catalogue().select("name", "call").rows():
        argument = indicators.price() > 0.5 if name == "first_time" else indicators.price()
        text_arguments = {"mentions": ["walk"], "price_of": [data.markets["market_id"][0]]}
        feature = getattr(indicators, name)(
            *text_arguments.get(name, [argument] if "(x" in call else [])
        )
        yield f"indicator {name}", partial(indicators.compute, [feature], data)
    for name in strategies.names():
        yield f"run {name}", partial(run, strategies.get(name), data)
    rows = models.dataset(features, target, data).drop_nulls("label")
    x = rows[[feature.name for feature in features]]
    y = rows["label"]
    for kind, model in get_estimator_classes().items():
        is_classifier = kind == "logistic"
        yield f"fit {kind}", partial(model().fit, x, y > 0 if is_classifier else y)
        yield (
            f"walk-forward {kind}",
            partial(
                models.forecast, features, models.Outcome() if is_classifier else target, kind, data
            ),
        )
    yield (
        "walk-forward ridge, purged",
        partial(models.forecast, features, target, models.Ridge(cv="purged"), data),
    )
    yield (
        "OLS.summary, clustered",
        partial(models.OLS().fit(x, y).summary, errors="cluster", groups=rows["market_id"]),
    )
    yield "welch_goyal", partial(models.welch_goyal, features, target, data)
    yield "leave_each_out", partial(models.leave_each_out, features, target, "ridge", data)
    for score in (models.classification_metrics, models.brier_decomposition, models.plot_roc):
        yield score.__name__, partial(score, y > 0, 1 / (1 + np.exp(-rows["log_odds"])))
    returns = np.random.default_rng(0).normal(size=(1_000, 100))
    for test in (
        estimate_overfitting_probability,
        compute_spa_p_value,
        simulate_walk_forward_selection,
    ):
        yield test.__name__, partial(test, returns)
    yield "check", partial(check, strategy, data)
    yield "explore", partial(reports.explore, data)
    yield "save", partial(result.save, directory / "run")
    yield "open_run", partial(research.open_run, directory / "run")
    for name in ("html", "pdf", "slides", "rmd"):
        yield f"report {name}", partial(reports.report, result, directory / name, formats=name)
    table = data.to_frame().select("market_id", "stamp", "close", "volume")
    for suffix, write in {
        "parquet": table.write_parquet,
        "csv": table.write_csv,
        "json": table.write_json,
    }.items():
        write(directory / f"bars.{suffix}")
        yield f"read {suffix}", partial(load, directory / f"bars.{suffix}")


def main() -> None:
    seconds: dict[str, list[float]] = {}
    for scale in (0.02, 1):
        with tempfile.TemporaryDirectory() as directory:
            for name, task in iter_tasks(load(write_simulation("daily", scale)), Path(directory)):
                seconds.setdefault(name, []).append(measure_best(1, task)[0])
                print(f"{name}: {seconds[name][-1]:.2f} s", file=sys.stderr)
    print("| Task | Small | Quant Bench's size |\n|---|---|---|")
    for name, (small_seconds, full_seconds) in sorted(
        seconds.items(), key=lambda item: -item[1][1]
    ):
        print(f"| {name} | {small_seconds:.2f} s | {full_seconds:.2f} s |")


if __name__ == "__main__":
    main()
