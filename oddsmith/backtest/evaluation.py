"""From an execution to a `Result`: its metrics, its evidence and its tables."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from platform import python_version
from typing import Any

import polars as pl

from oddsmith._core.console import hide_progress, track_stage
from oddsmith._core.project import Project
from oddsmith._core.settings import collect_nested_parameters
from oddsmith._core.user_modules import collect_source_files
from oddsmith.backtest.evidence.baselines import run_baselines
from oddsmith.backtest.evidence.challenges.base import Challenge, EvaluationContext
from oddsmith.backtest.evidence.challenges.registry import CHALLENGES, run_challenges
from oddsmith.backtest.evidence.notes import create_notes
from oddsmith.backtest.evidence.performance import (
    compute_cost_metrics,
    compute_intervals,
    compute_performance,
)
from oddsmith.backtest.evidence.placebo import run_placebo
from oddsmith.backtest.evidence.significance import run_pnl_test
from oddsmith.backtest.execution import Backtest, Execution
from oddsmith.backtest.result import Result
from oddsmith.backtest.strategy.base import Strategy
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.indexing import find_latest_bar
from oddsmith.indicators.description import describe_indicators
from oddsmith.results.bets import group_fills_into_bets
from oddsmith.results.data_summary import (
    compute_market_calibration,
    sample_traded_prices,
    summarize_categories,
)
from oddsmith.results.findings import (
    FLATTENED_RECORDS,
    CostMetrics,
    Evidence,
    Findings,
    Intervals,
    ModelMetrics,
    Note,
    Performance,
    Provenance,
    SweepMetrics,
    TrialMetrics,
)
from oddsmith.results.method import describe_rules
from oddsmith.results.trials import (
    TrialRecord,
    build_correction,
    find_comparable_trials,
    record_trial,
)
from oddsmith.results.verdict import determine_verdict
from oddsmith.stats.multiple_testing import MultipleTestingCorrection
from oddsmith.stats.performance import compute_drawdown, sharpe_ratio
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL, Significance

LIBRARIES = ("oddsmith", "polars", "numpy", "scikit-learn", "numba", "vectorbt")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The records and tables that backtests, sweeps and paper accounts have in common.

    Attributes:
        tables: The tables of a `Result`, by field name.
        sources: The text of the user's source files, by path.
    """

    context: EvaluationContext
    trial: TrialMetrics
    performance: Performance
    cost_metrics: CostMetrics
    evidence: Evidence
    provenance: Provenance
    intervals: Intervals
    notes: list[Note]
    tables: dict[str, pl.DataFrame]
    sources: dict[str, str]

    def to_result(
        self,
        *,
        sweep: SweepMetrics | None = None,
        sweep_notes: Iterable[Note] = (),
        trials: pl.DataFrame | None = None,
    ) -> Result:
        """Return the result of a backtest, or with these arguments that of a sweep's best trial."""
        execution = self.context.execution
        forecasts = execution.decisions.forecasts
        findings = Findings(
            **self.get_records(),
            intervals=self.intervals,
            verdict=determine_verdict(self.trial, self.performance, self.evidence),
            notes=[*self.notes, *sweep_notes],
            parts=execution.decisions.attribute_pnl(execution.trades),
            sweep=sweep,
        )
        return Result(
            **self.tables,
            findings=findings,
            forecasts=None if forecasts is None else replace(forecasts, fits=None),
            trials=trials,
            sources=self.sources,
            data=self.context.data.without_cache(),
        )

    def get_records(self) -> dict[str, Any]:
        """Return the arguments of `Findings` that do not depend on the kind of run."""
        return {name: getattr(self, name) for name in FLATTENED_RECORDS}


def compute_trial_metrics(
    backtest: Backtest,
    execution: Execution,
    *,
    test: Significance | None = None,
    include_model: bool = True,
) -> TrialMetrics:
    """Return the metrics of an execution. `test` replaces the default test of its P&L."""
    ledger = execution.ledger
    forecasts = execution.decisions.forecasts
    equity = ledger.daily["equity"].to_numpy()
    test = run_pnl_test(execution) if test is None else test
    pnl = float(equity[-1] - backtest.run_settings.initial_cash)
    model = None
    if forecasts is not None and include_model:
        model = ModelMetrics(
            target=forecasts.target,
            schedule=forecasts.schedule,
            scores=forecasts.scores,
            sample_share=forecasts.sample_share,
        )
    return TrialMetrics(
        name=backtest.strategy.name or backtest.strategy.kind,
        simulated=backtest.data.simulated,
        initial_cash=backtest.run_settings.initial_cash,
        final_equity=float(equity[-1]),
        pnl=pnl,
        pnl_before_costs=pnl + ledger.get_total("costs"),
        pnl_t=test.t,
        pnl_p=test.p,
        sharpe=sharpe_ratio(ledger.days["return"]),
        max_drawdown=float(compute_drawdown(equity).min()),
        n_fills=ledger.fills.height,
        n_markets_traded=ledger.markets.height,
        model=model,
        data=backtest.data.describe(),
        strategy=backtest.strategy.model_dump(mode="json", fallback=repr),
        costs=backtest.costs,
        run=backtest.run_settings,
    )


def execute_trial(
    backtest: Backtest,
    project: Project,
    other_trials: Iterable[TrialRecord] = (),
    earlier: Evidence | None = None,
) -> EvaluationContext:
    """Execute a backtest, record its trial, and find the trials that count against it.

    Args:
        backtest: The strategy, data and settings.
        project: The project that records the trial.
        other_trials: The trials of the same sweep.
        earlier: The evidence of the run that this one repeats. Its trials still count.
    """
    execution = backtest.execute()
    metrics = compute_trial_metrics(backtest, execution)
    record = TrialRecord.from_metrics(metrics, execution.ledger)
    record_trial(record, project)
    trials = find_comparable_trials(record, other_trials, project)
    if earlier is not None and earlier.n_trials > len(trials):
        correction = MultipleTestingCorrection.from_trial_count(earlier.effective_trials)
        return EvaluationContext(backtest, execution, metrics, correction, earlier.n_trials)
    return EvaluationContext(backtest, execution, metrics, build_correction(trials), len(trials))


def evaluate_backtest(
    context: EvaluationContext, project: Project, challenges: Sequence[Challenge] = CHALLENGES
) -> Evaluation:
    """Run the challenges, the baselines and the placebo, and compute the tables of a result."""
    backtest = context.backtest
    execution = context.execution
    ledger = execution.ledger
    # Only work that runs no user code goes to the second thread.
    with track_stage("Testing the result"), hide_progress(), ThreadPoolExecutor(1) as executor:
        baselines_future = executor.submit(run_baselines, execution)
        bets = group_fills_into_bets(ledger)
        challenge_results = run_challenges(context, challenges)
        data_tables_future = executor.submit(_summarize_data, execution, backtest.data)
        bet_inputs = _compute_bet_inputs(bets, backtest.strategy, execution)
        indicators = describe_indicators(backtest.get_indicators(), backtest.data)
        notes = create_notes(execution, project)
        placebo_result = run_placebo(execution, bets)
        performance_metrics = compute_performance(ledger, bets)
        cost_metrics = compute_cost_metrics(ledger, backtest.data)
        confidence_intervals = compute_intervals(ledger, bets, backtest.run_settings.seed)
        baselines, baseline_curves = baselines_future.result()

    p_value = context.metrics.pnl_p
    correction = context.correction
    evidence = Evidence(
        n_trials=context.trial_count,
        independent_trials=correction.estimate_independent_trials(),
        effective_trials=correction.estimate_independent_trials(
            SIGNIFICANCE_LEVEL if p_value is None else p_value
        ),
        pnl_p_corrected=correction.adjust_p_value(p_value),
        challenges=challenge_results,
        trade_cost=execution.decisions.trade_cost,
        baselines=baselines,
        placebo=placebo_result,
        funnel={part.name: part.remaining for part in execution.funnel},
    )
    tables = {
        **{field.name: getattr(ledger, field.name) for field in fields(ledger)},
        **data_tables_future.result(),
        "bets": bets,
        "bet_inputs": bet_inputs,
        "baselines": baseline_curves,
        "exclusions": execution.data.exclusions,
        "indicators": indicators.definitions,
        "correlations": indicators.correlations,
    }
    data_file = context.metrics.data.source_file
    data_files = [] if data_file is None else [project.root / data_file]
    sources = collect_source_files(backtest.strategy.origin, project.root, data_files)
    # A rerun finds the strategy's file by its path among the saved sources.
    strategy_settings = context.metrics.strategy | {"origin": sources.origin}
    return Evaluation(
        context=context,
        trial=context.metrics.model_copy(update={"strategy": strategy_settings}),
        performance=performance_metrics,
        cost_metrics=cost_metrics,
        evidence=evidence,
        provenance=_describe_provenance(backtest, project),
        intervals=confidence_intervals,
        notes=notes,
        tables=tables,
        sources=sources.texts,
    )


def _describe_provenance(backtest: Backtest, project: Project) -> Provenance:
    strategy = backtest.strategy
    input_files = {
        file for indicator in backtest.get_indicators() for file in indicator.input_files
    }
    return Provenance(
        method=[*strategy.describe(), *describe_rules(strategy.get_universe_rules())],
        versions={name: version(name) for name in LIBRARIES} | {"python": python_version()},
        indicator_parameters=collect_nested_parameters(strategy),
        input_files=sorted(set(map(project.format_path, input_files))),
    )


def _compute_bet_inputs(
    bets: pl.DataFrame, strategy: Strategy, execution: Execution
) -> pl.DataFrame:
    """Return the strategy's indicators at each bet's decision. `bet` is the row of `bets`."""
    data = execution.data
    keys = bets.select("market_id", "decided_at").join(
        data.markets.select("market_id", "market"), on="market_id", maintain_order="left"
    )
    rows = find_latest_bar(
        data.universe("market", "time"),
        keys["market"].to_numpy(),
        keys["decided_at"].to_physical().to_numpy(),
    )
    return strategy.compute_bet_inputs(rows, data, execution.decisions)


def _summarize_data(execution: Execution, data: MarketData) -> dict[str, pl.DataFrame]:
    return {
        "prices": sample_traded_prices(execution.ledger, data),
        "categories": summarize_categories(data),
        "calibration": compute_market_calibration(execution.data),
    }
