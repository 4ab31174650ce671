"""Determine the verdict on a backtest from its evidence."""

from oddsmith.charts import dollars
from oddsmith.charts.number_format import format_p_value
from oddsmith.results.findings import (
    ChallengeResult,
    Evidence,
    Performance,
    TrialMetrics,
    Verdict,
    VerdictCode,
)
from oddsmith.results.labels import get_label
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL


def determine_verdict(trial: TrialMetrics, performance: Performance, evidence: Evidence) -> Verdict:
    """Return the verdict on a backtest."""
    pnl = trial.pnl
    p_value = evidence.pnl_p_corrected
    if not trial.n_fills:
        return _create_no_edge_verdict("the strategy made no trades")
    if round(pnl, 2) <= 0:
        loss_text = f"lost {dollars(-pnl)}" if round(pnl, 2) else "broke even"
        return _create_no_edge_verdict(f"the strategy {loss_text} after costs")
    profit_text = f"the strategy made {dollars(pnl)} after costs"
    if p_value is None:
        return _create_no_edge_verdict(f"{profit_text}, on too few separate bets to rule out luck")
    p_value_text = format_p_value(p_value)
    if evidence.n_trials > 1:
        p_value_text += f", allowing for {evidence.n_trials:,} trials"
    if p_value >= SIGNIFICANCE_LEVEL:
        return _create_no_edge_verdict(f"{profit_text}, which could be luck ({p_value_text})")
    profit_text += f", more than luck explains ({p_value_text})"
    failed = [challenge for challenge in evidence.challenges if not challenge.passed]
    if failed:
        return _create_unproven_verdict(profit_text, failed)

    text = f"{profit_text}."
    matching_baseline = _find_matching_baseline(performance, evidence)
    if matching_baseline:
        text += (
            f" But {matching_baseline} earned as much, "
            "so a known bias, and not its signal, may be the source."
        )
    elif trial.model is not None and (trial.r2_os or 0) <= 0:
        text += " But over all bars, its forecasts did not beat the market's."
    return create_verdict(VerdictCode.EDGE_FOUND, text)


def create_verdict(code: VerdictCode, explanation: str) -> Verdict:
    """Return a verdict that has no remedy."""
    return Verdict(code=code, text=code.prepend_label(explanation), explanation=explanation)


def _create_unproven_verdict(profit_text: str, failed: list[ChallengeResult]) -> Verdict:
    first, *others = failed
    finding = f"{profit_text}, but {first.reason}."
    names = ", ".join(get_label(challenge.name) for challenge in others)
    other_failures = f" It also fails: {names}." if others else ""
    code = VerdictCode.UNPROVEN
    text = code.prepend_label(f"{finding} To rule that out, {first.remedy}.{other_failures}")
    return Verdict(code=code, text=text, explanation=finding + other_failures)


def _create_no_edge_verdict(reason: str) -> Verdict:
    return create_verdict(VerdictCode.NO_EDGE, f"{reason}.")


def _find_matching_baseline(performance: Performance, evidence: Evidence) -> str | None:
    """Return a baseline that is significant, and whose return on stake is at least as high."""
    for name, baseline in evidence.baselines.items():
        is_as_profitable = (baseline.return_per_dollar or 0) >= (
            performance.return_per_dollar or 0
        ) - 1e-9
        if is_as_profitable and baseline.p is not None and baseline.p < SIGNIFICANCE_LEVEL:
            return name
    if evidence.placebo is not None and evidence.placebo.p >= SIGNIFICANCE_LEVEL:
        return "a placebo at the same prices"
    return None
