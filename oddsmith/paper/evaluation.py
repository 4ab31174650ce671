"""The result and the verdict of a paper account, valid however often they are requested."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from oddsmith._core.project import Project
from oddsmith.backtest import Result, Verdict
from oddsmith.backtest.evaluation import Evaluation, compute_trial_metrics, evaluate_backtest
from oddsmith.backtest.evidence.challenges.base import EvaluationContext
from oddsmith.backtest.evidence.challenges.registry import (
    FILL_PRICE_CHALLENGES,
    FORWARD_TEST_CHALLENGES,
)
from oddsmith.backtest.execution import Backtest, Execution
from oddsmith.charts import dollars
from oddsmith.charts.number_format import format_count, format_p_value
from oddsmith.paper.journal import FrozenSettings, Step
from oddsmith.results.findings import (
    Findings,
    ForwardMetrics,
    Intervals,
    Note,
    NoteCode,
    VerdictCode,
)
from oddsmith.results.verdict import create_verdict, determine_verdict
from oddsmith.stats.sequential import AlwaysValidCorrection
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL, Significance
from oddsmith.venues.pricing import compute_taker_fee

# With fewer days, the variance of the P&L is itself too uncertain.
MIN_DAYS = 10


def evaluate_account(
    backtest: Backtest,
    execution: Execution,
    frozen: FrozenSettings,
    steps: list[Step],
    project: Project,
    sources: dict[str, str],
) -> Result:
    """Return the result of an account after `steps`. `sources` has the text of its frozen code."""
    bar_duration = timedelta(microseconds=backtest.data.bar_length)
    duration = steps[-1].end - steps[0].end
    correction = AlwaysValidCorrection(duration.days)
    test = Significance(None, None) if duration.days < MIN_DAYS else None
    # A model's scores would be mostly of the history, and not of the forward test.
    trial = compute_trial_metrics(backtest, execution, test=test, include_model=False)
    challenges = (
        *(FILL_PRICE_CHALLENGES if frozen.fills == "bars" else ()),
        *FORWARD_TEST_CHALLENGES,
    )
    context = EvaluationContext(backtest, execution, trial, correction, trial_count=1)
    evaluation = evaluate_backtest(context, project, challenges)

    margin = (
        correction.compute_critical_value(SIGNIFICANCE_LEVEL) * trial.pnl / trial.pnl_t
        if trial.pnl_t
        else None
    )
    forward = ForwardMetrics(
        days=duration.days,
        steps=len(steps),
        missed_bars=duration // bar_duration + 1 - len(steps),
        pnl_interval=None if margin is None else [trial.pnl - margin, trial.pnl + margin],
        expected_pnl=frozen.daily_pnl * (duration / timedelta(days=1)),
        expected_return_per_dollar=frozen.return_per_dollar,
        **(_compute_costs_per_share(execution) if frozen.fills == "book" else {}),
    )
    # The other notes have hints for a backtest, and a frozen strategy cannot follow them.
    note_codes = (NoteCode.SIMULATED, NoteCode.ORDERS_SHORT, NoteCode.OPEN_POSITIONS)
    notes = [note for note in evaluation.notes if note.code in note_codes]
    findings = Findings(
        **evaluation.get_records(),
        intervals=Intervals(pnl=forward.pnl_interval),
        verdict=_determine_forward_verdict(evaluation, forward),
        notes=[*notes, *_iter_account_notes(steps, bar_duration, frozen)],
        forward=forward,
    )
    return Result(
        **evaluation.tables,  # type: ignore[arg-type]
        findings=findings,
        sources=sources,
        data=backtest.data.without_cache(),
    )


def _determine_forward_verdict(evaluation: Evaluation, forward: ForwardMetrics) -> Verdict:
    pnl = evaluation.trial.pnl
    p_value = evaluation.evidence.pnl_p_corrected
    if p_value is not None and p_value < SIGNIFICANCE_LEVEL:
        return determine_verdict(evaluation.trial, evaluation.performance, evaluation.evidence)
    pnl_text = (
        f"in {format_count(forward.days, 'day')}, the account has {'lost' if pnl < 0 else 'made'} "
        f"{dollars(abs(pnl))}"
    )
    if forward.pnl_interval is not None and forward.pnl_interval[1] < 0:
        return create_verdict(VerdictCode.NO_EDGE, f"{pnl_text}, more than luck explains.")
    reason = (
        "on too few days or bets for a test"
        if p_value is None
        else f"which could be luck ({format_p_value(p_value)})"
    )
    return create_verdict(VerdictCode.TOO_EARLY, f"{pnl_text}, {reason}.")


def _compute_costs_per_share(execution: Execution) -> dict[str, float]:
    """Return the costs per share of the taker fills, and what the backtest's model charges."""
    trades = execution.trades
    timeline = execution.timeline
    taker_fills = execution.ledger.fills.filter(maker=False)
    if taker_fills.is_empty():
        return {}
    rows = trades.rows[~trades.is_maker]
    changes = trades.changes[~trades.is_maker]
    spread = np.nan_to_num(np.where(changes > 0, timeline.to_ask[rows], timeline.to_bid[rows]))
    fee = compute_taker_fee(timeline.fee_rate[rows], timeline.close[rows], timeline.fee_power[rows])
    shares = float(np.abs(changes).sum())
    return {
        "spread_paid": float(taker_fills["spread"].sum()) / shares,
        "spread_assumed": float(np.abs(changes) @ spread) / shares,
        "fee_paid": float(taker_fills["fee"].sum()) / shares,
        "fee_assumed": float(np.abs(changes) @ fee) / shares,
    }


def _iter_account_notes(
    steps: list[Step], bar_duration: timedelta, frozen: FrozenSettings
) -> Iterator[Note]:
    late_step_count = sum(
        step.ran_at > step.end + bar_duration + timedelta(minutes=10) for step in steps
    )
    if late_step_count and frozen.fills == "bars":
        text = (
            f"{late_step_count:,} of {format_count(len(steps), 'step')} ran when the next bar was already "
            "over. Those are a historical replay, which proves no more than a backtest."
        )
        yield Note(code=NoteCode.REHEARSAL, text=text)
    if steps[-1].late_bars:
        text = (
            f"The source has gained {format_count(steps[-1].late_bars, 'bar')} "
            "after their steps. They are not used."
        )
        yield Note(code=NoteCode.LATE_DATA, text=text)
