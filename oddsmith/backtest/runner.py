"""The entry points that run and check a strategy."""

from typing import Any

import polars as pl

from oddsmith._core.project import ProjectArgument, find_project
from oddsmith._core.signatures import expand_options
from oddsmith.backtest.evaluation import evaluate_backtest, execute_trial
from oddsmith.backtest.evidence.look_ahead import check_by_rerunning, check_indicators
from oddsmith.backtest.execution import Backtest
from oddsmith.backtest.result import Result
from oddsmith.backtest.strategy.base import Strategy
from oddsmith.data_loaders import MarketData
from oddsmith.engine.costs import Costs
from oddsmith.engine.settings import RunSettings


@expand_options(RunSettings)
def run(
    strategy: Strategy | pl.Expr,
    data: MarketData,
    *,
    costs: Costs | None = None,
    project: ProjectArgument = None,
    **options: Any,
) -> Result:
    """Backtest a strategy or a rule, and test whether its P&L is significant.

    Args:
        strategy: A `Strategy`, or an expression for the position in stakes.
        data: The markets, from `load`.
        costs: The spread, fees and volume cap. By default the project's, or else `Costs()`.
        project: The team's project, which gives the defaults and records the trial. By default, the
            one that the working directory is in.
        options: Those of `RunSettings`, such as `stake` and `initial_cash`.

    Returns:
        A `Result` with the verdict, the metrics and the tables.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> run(momentum("3d").sign(), load("simulated"), stake=50).edge_found
        False
    """
    project = find_project(project)
    backtest = Backtest.prepare(strategy, data, costs, options, project)
    return evaluate_backtest(execute_trial(backtest, project), project).to_result()


@expand_options(RunSettings)
def check(
    strategy: Strategy | pl.Expr,
    data: MarketData,
    *,
    costs: Costs | None = None,
    project: ProjectArgument = None,
    **options: Any,
) -> str:
    """Check a strategy for look-ahead: its past must not change when later data is removed.

    The indicators get ten times the default sample. Then the whole strategy is rerun on data that
    ends at several times, and its forecasts and orders up to each are compared.

    Args:
        strategy: A `Strategy`, or an expression for the position in stakes.
        data: The markets, from `load`.
        costs: The spread, fees and volume cap. By default the project's, or else `Costs()`.
        project: The team's project. By default, the one that the working directory is in.
        options: Those of `RunSettings`.

    Returns:
        A sentence that says how many values were compared.

    Raises:
        LookAheadError: If a value changes.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> check(momentum("3d").sign(), load("simulated", n_markets=30)).startswith("No look-ahead")
        True
    """
    backtest = Backtest.prepare(strategy, data, costs, options, find_project(project))
    execution = backtest.execute()
    check_indicators(backtest, execution)
    compared_count, cutoff_count = check_by_rerunning(backtest, execution)
    return (
        f"No look-ahead found. {compared_count:,} forecasts, labels and orders stayed the same when the "
        f"data was truncated at {cutoff_count} times."
    )
