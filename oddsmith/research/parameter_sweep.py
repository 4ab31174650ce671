"""Try many settings, and evaluate the best with a correction for multiple testing."""

from contextlib import closing
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.console import track_progress
from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project, ProjectArgument, find_project
from oddsmith._core.snapshot import ReadSnapshot
from oddsmith.backtest import Costs, Result, Strategy
from oddsmith.backtest.evaluation import evaluate_backtest, execute_trial
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.loader import reload
from oddsmith.research.checkpoint import Checkpoint
from oddsmith.research.dispatch import run_trials
from oddsmith.research.result_collector import ResultCollector, find_best_index
from oddsmith.research.search_space import Space, generate_points
from oddsmith.research.setting_overrides import SettingOverrides
from oddsmith.research.trial import Trial, TrialFailure
from oddsmith.research.trial_history import TRIAL_COLUMNS
from oddsmith.results.findings import Note, NoteCode, SweepMetrics
from oddsmith.results.trials import TrialRecord, stack_daily_pnls
from oddsmith.stats.overfitting import (
    compute_deflated_sharpe,
    compute_period_sharpes,
    compute_spa_p_value,
    estimate_overfitting_probability,
    simulate_walk_forward_selection,
)

type Point = dict[str, Any]


def sweep(
    strategy: Strategy | pl.Expr,
    data: MarketData,
    space: Space,
    *,
    random: int | None = None,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    cluster: Any = None,
    costs: Costs | None = None,
    project: ProjectArgument = None,
    **options: Any,
) -> Result:
    """Backtest a strategy at each point of a search space, and evaluate the best trial.

    Args:
        strategy: A `Strategy`, or an expression for the position in stakes.
        data: The markets, from `load`.
        space: For each key that `--set` takes, a list of values or a `Range`.
        random: Draw this many trials instead of running the full grid.
        seed: The seed of those draws.
        out: A directory in which to save the result, and from which an interrupted sweep resumes.
        workers: How many local cores to use; by default all.
        cluster: A Dask client, or its scheduler's address.
        costs: The spread, fees and volume cap. By default the project's, or else `Costs()`.
        project: The team's project. By default, the one that the working directory is in.
        options: Those of `RunSettings`.

    Returns:
        The `Result` of the trial with the highest Sharpe ratio. Its `trials` table lists them all.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.data_loaders import load
        >>> data = load("simulated", n_markets=50)
        >>> sweep(strategies.get("momentum"), data, {"window": ["2d", "7d"]}, workers=1).trials.height
        2
    """
    project = find_project(project)
    base = Backtest.prepare(strategy, data, costs, options, project)
    search_points = generate_points(space, random, seed)
    checkpoint = Checkpoint(out)
    snapshot = ReadSnapshot()
    with snapshot.activate():
        trials, rejected = _create_trials(base, search_points, project)
        collector = ResultCollector(trials, snapshot, checkpoint, project)
        _complete_trials(trials, collector, snapshot, checkpoint, workers, cluster)
        outcomes = sorted((rejected | collector.outcomes).items())
        records = {index: x for index, x in outcomes if isinstance(x, TrialRecord)}
        failures = {index: x for index, x in outcomes if isinstance(x, TrialFailure)}
        if not records:
            first_failure = failures[0]
            raise OddsmithError(
                f"Every trial failed. The first: {first_failure.error}", first_failure.hint
            )
        best_index = find_best_index(records)
        context = execute_trial(trials[best_index].backtest, project, records.values())
        collector.verify_findings(best_index, records[best_index], context.metrics)
        evaluation = evaluate_backtest(context, project)

    pnls = stack_daily_pnls(list(records.values()))
    best_column = list(records).index(best_index)
    sweep_metrics = SweepMetrics(
        trials=len(search_points),
        failed=len(failures),
        best={key: _normalize_value(value) for key, value in search_points[best_index].items()},
        deflated_sharpe=_compute_deflated_sharpe(pnls, best_column, context.trial_count),
        overfitting_probability=estimate_overfitting_probability(pnls),
        spa_p=compute_spa_p_value(pnls, seed=seed),
        walk_forward_pnl=float(simulate_walk_forward_selection(pnls).sum()),
    )
    errors = sorted({failure.error for failure in failures.values()})[:3]
    notes = [Note(code=NoteCode.TRIAL_FAILED, text=f"A trial failed: {text}") for text in errors]
    result = evaluation.to_result(
        sweep=sweep_metrics,
        sweep_notes=notes,
        trials=_build_trial_table(search_points, records, failures),
    )
    if out is not None:
        result.save(out)
    return result


def _create_trials(
    base: Backtest, search_points: list[Point], project: Project
) -> tuple[dict[int, Trial], dict[int, TrialFailure]]:
    """Return the trial at each point, or why it was rejected. Equal data is loaded once."""
    data_cache = {repr({}): base.data.with_cache(store_all=True)}

    def load_data(overrides: dict[str, Any]) -> MarketData:
        if repr(overrides) not in data_cache:
            data = reload(base.data.location, dict(base.data.settings) | overrides, project)
            data_cache[repr(overrides)] = data.with_cache(store_all=True)
        return data_cache[repr(overrides)]

    trials = {}
    rejected = {}
    for index, overrides in enumerate(map(SettingOverrides.from_values, search_points)):
        try:
            backtest = Backtest(
                strategy=base.strategy.with_params(overrides.strategy),
                costs=base.costs.with_params(overrides.costs),
                run_settings=base.run_settings.with_params(overrides.run),
                data=load_data(overrides.data),
            )
        except OddsmithError as error:
            rejected[index] = TrialFailure(error=error.problem, hint=error.hint)
            continue
        try:
            trials[index] = Trial.from_backtest(backtest)
        except Exception as error:  # User code may raise anything for one setting.
            rejected[index] = TrialFailure.from_exception(error)
    return trials, rejected


def _complete_trials(
    trials: dict[int, Trial],
    collector: ResultCollector,
    snapshot: ReadSnapshot,
    checkpoint: Checkpoint,
    worker_count: int | None,
    cluster: Any,
) -> None:
    """Give `collector` the outcome of every trial: from the checkpoint, or else by running it."""
    collector.load_checkpoint()
    pending = {index: trial for index, trial in trials.items() if index not in collector.outcomes}
    try:
        with closing(run_trials(pending, snapshot, checkpoint, worker_count, cluster)) as results:
            progress = track_progress(list(pending), "Running trials")
            for _, (index, result) in zip(progress, results, strict=True):
                collector.add_result(index, result)
    except OddsmithError as error:
        collector.verify_held_results()
        if collector.outcomes:
            error.add_note(_describe_progress(trials, collector, checkpoint))
        raise
    collector.verify_held_results()


def _describe_progress(
    trials: dict[int, Trial], collector: ResultCollector, checkpoint: Checkpoint
) -> str:
    finished = [trials[i] for i, x in collector.outcomes.items() if isinstance(x, TrialRecord)]
    text = f"{len(finished)} of {len(trials)} trials had finished."
    if checkpoint.directory is None:
        return f"{text} Pass out= to make a sweep resumable."
    if not all(map(checkpoint.accepts, finished)):
        return f"{text} Those with user-defined code will run again."
    return f"{text} Run the same command to resume from {checkpoint.directory.parent}."


def _compute_deflated_sharpe(pnls: np.ndarray, best_column: int, trial_count: int) -> float | None:
    best_pnls = pnls[:, best_column]
    if len(best_pnls) <= 3 or best_pnls.std() == 0:
        return None
    sharpes = compute_period_sharpes(pnls)
    z_scores = (best_pnls - best_pnls.mean()) / best_pnls.std()
    return compute_deflated_sharpe(
        sharpes[best_column],
        trial_count=trial_count,
        variance=sharpes.var(),
        period_count=len(z_scores),
        skew=np.mean(z_scores**3),
        kurtosis=np.mean(z_scores**4),
    )


def _normalize_value(value: Any) -> int | float | str:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else str(value)


def _build_trial_table(
    search_points: list[Point], records: dict[int, TrialRecord], failures: dict[int, TrialFailure]
) -> pl.DataFrame:
    """Return a row for each trial: its settings, then its metrics or its `error`."""
    indexes = range(len(search_points))
    columns = []
    for key in search_points[0]:
        values = [_normalize_value(point[key]) for point in search_points]
        has_text = any(isinstance(value, str) for value in values)
        columns.append(pl.Series(key, list(map(str, values)) if has_text else values, strict=False))
    for name in ("pnl", "pnl_p", "sharpe", "r2_os", "n_fills"):
        metrics = [getattr(records[index], name) if index in records else None for index in indexes]
        columns.append(pl.Series(name, metrics, TRIAL_COLUMNS[name]))
    errors = [failures[index].error if index in failures else None for index in indexes]
    return pl.DataFrame([*columns, pl.Series("error", errors, pl.String)])
