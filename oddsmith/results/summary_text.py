"""Format a run's findings as text and tables, for the terminal and for reports."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from oddsmith.charts import Table, dollars
from oddsmith.charts.number_format import format_count, format_number
from oddsmith.results.findings import Findings, ForwardMetrics, SweepMetrics
from oddsmith.results.labels import get_label
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL

LINE_WIDTH = 96


def format_key_metrics(findings: Findings) -> list[tuple[str, str]]:
    """Return the label and the formatted value of each headline metric."""
    rows = [
        ("P&L", dollars(findings.trial.pnl)),
        ("P&L before costs", dollars(findings.trial.pnl_before_costs)),
        ("Test of P&L > 0", format_number(findings.evidence.pnl_p_corrected, "p")),
        ("Total return", format_number(findings.trial.total_return, "+.2%")),
        ("Annual return", format_number(findings.performance.annual_return, "+.2%")),
        ("Maximum drawdown", format_number(findings.trial.max_drawdown, ".2%")),
        ("Sharpe ratio", format_number(findings.trial.sharpe, ".2f")),
        ("Win rate", format_number(findings.performance.win_rate, ".0%")),
        ("Markets traded", format_number(findings.trial.n_markets_traded, ",")),
    ]
    if findings.trial.model is not None:
        scores = findings.trial.model.scores
        rows += [
            (
                f"R²_OS vs {findings.trial.model.target.benchmark}",
                format_number(scores.r2_os, "+.3%"),
            ),
            ("Clark-West test", format_number(scores.clark_west_p, "p")),
        ]
    return rows


def format_sweep_metrics(sweep: SweepMetrics) -> list[tuple[str, str]]:
    """Return the label and the formatted value of each metric of `sweep`."""
    return [
        ("Trials", format_number(sweep.trials, ",")),
        ("Failed trials", format_number(sweep.failed, ",")),
        ("Deflated Sharpe ratio", format_number(sweep.deflated_sharpe, ".3f")),
        ("Probability of overfitting", format_number(sweep.overfitting_probability, ".0%")),
        ("Hansen's SPA test", format_number(sweep.spa_p, "p")),
        ("P&L if selected walk-forward", dollars(sweep.walk_forward_pnl)),
    ]


def build_challenge_table(findings: Findings) -> Table:
    """Return the P&L and p-value in the base case, and under each challenge that applies."""
    p = findings.evidence.pnl_p_corrected
    rows: list[tuple[object, ...]] = [
        ("base case", "", findings.trial.pnl, p, p is not None and p < SIGNIFICANCE_LEVEL)
    ]
    rows += [
        (
            get_label(challenge.name),
            challenge.assumption,
            challenge.pnl,
            challenge.p,
            challenge.passed,
        )
        for challenge in findings.evidence.challenges
    ]
    schema = {
        "Challenge": str,
        "Assumption": str,
        "P&L ($)": float,
        "p": float,
        "Significant": bool,
    }
    is_untested = pl.col("P&L ($)").is_null() & ~pl.col("Significant")
    answer = pl.col("Significant").replace_strict({True: "yes", False: "no"})
    significance = (
        pl.when(is_untested).then(pl.lit("cannot be tested")).otherwise(answer).alias("Significant")
    )
    data = pl.DataFrame(rows, schema, orient="row").with_columns(significance)
    failed = [
        get_label(challenge.name)
        for challenge in findings.evidence.challenges
        if not challenge.passed
    ]
    if findings.trial.pnl <= 0:
        finding = "There is no profit even in the base case"
    elif data["Significant"][0] == "no":
        finding = "The P&L is not significant even in the base case"
    elif failed:
        finding = f"The profit is significant in the base case, and fails: {', '.join(failed)}"
    elif findings.evidence.challenges:
        finding = "The profit stays significant under every challenge that applies"
    else:
        finding = "The profit is significant, and no challenge was run"
    return Table(
        "Robustness checks", f"{finding}.", data, {"P&L ($)": "+,.0f", "p": "p"}, finding=finding
    )


def build_parts_table(findings: Findings) -> Table:
    """Return the P&L of each strategy in a blend."""
    rows = [(part.name, part.weight, part.pnl, part.pnl_alone) for part in findings.parts]
    data = pl.DataFrame(rows, ["Strategy", "Weight", "Share ($)", "Alone ($)"], orient="row")
    best = max(findings.parts, key=lambda part: part.pnl)
    caption = (
        f"Of the blend's {dollars(findings.trial.pnl)}, {best.name} accounts for {dollars(best.pnl)}. "
        "The last column is each one's P&L on its own, at a weight of 1."
    )
    number_formats = {"Weight": ".3g", "Share ($)": "+,.0f", "Alone ($)": "+,.0f"}
    return Table("P&L by strategy", caption, data, number_formats)


def build_forward_table(findings: Findings, forward: ForwardMetrics) -> Table:
    """Return a paper account's metrics, with those that its backtest predicted."""

    def format_cents(amount: float | None) -> str:
        return format_number(None if amount is None else 100 * amount, ".2f")

    returns = findings.performance.return_per_dollar, forward.expected_return_per_dollar
    rows = [
        (
            f"P&L in {format_count(forward.days, 'day')}",
            dollars(findings.trial.pnl),
            dollars(forward.expected_pnl),
        ),
        ("Return on stake", *(format_number(value, "+.1%") for value in returns)),
    ]
    if forward.spread_paid is not None:
        rows += [
            (
                "Spread per share, cents",
                format_cents(forward.spread_paid),
                format_cents(forward.spread_assumed),
            ),
            (
                "Fee per share, cents",
                format_cents(forward.fee_paid),
                format_cents(forward.fee_assumed),
            ),
        ]
    finding = "It is too early to compare it with the backtest"
    interval = ""
    if forward.pnl_interval is not None:
        low, high = forward.pnl_interval
        finding = "So far it does not differ significantly from the backtest"
        if not low <= forward.expected_pnl <= high:
            finding = f"It has done {'worse' if high < forward.expected_pnl else 'better'} than the backtest"
        interval = f" The always-valid 95% interval is {dollars(low)} to {dollars(high)}."
    caption = (
        f"{finding}.{interval} It ran {format_count(forward.steps, 'step')}, and missed "
        f"{format_count(forward.missed_bars, 'bar')}."
    )
    data = pl.DataFrame(rows, ["Metric", "Paper account", "Backtest"], orient="row")
    return Table(
        "The forward test", caption, data, {"Paper account": "", "Backtest": ""}, finding=finding
    )


def format_findings(findings: Findings) -> str:
    """Return the text that printing a result shows."""
    label = "[SIMULATED] " if findings.trial.simulated else ""
    blocks = [
        _wrap_text(label + findings.verdict.text),
        _wrap_text(f"{findings.trial.name} on {findings.trial.data}"),
        _align_metrics(format_key_metrics(findings)),
    ]
    if findings.sweep is not None:
        best_settings = ", ".join(f"{key}={value}" for key, value in findings.sweep.best.items())
        blocks += [
            _wrap_text(f"The best of a sweep: {best_settings}"),
            _align_metrics(format_sweep_metrics(findings.sweep)),
        ]
    if findings.forward is not None:
        table = build_forward_table(findings, findings.forward)
        blocks += [_wrap_text(table.caption), textwrap.indent(table.to_text(), "  ")]
    if findings.parts:
        blocks.append(textwrap.indent(build_parts_table(findings).to_text(), "  "))
    if findings.evidence.challenges:
        table = build_challenge_table(findings)
        short_table = replace(table, data=table.data.drop("Assumption"))
        blocks.append(textwrap.indent(short_table.to_text(), "  "))
    funnel = " → ".join(f"{count:,} {name}" for name, count in findings.evidence.funnel.items())
    blocks += [
        "\n".join(_wrap_text(line, rest="  ") for line in _iter_evidence_lines(findings)),
        _wrap_text(funnel, first="Funnel: ", rest="  "),
        "\n".join(_wrap_text(note.text, first="- ", rest="  ") for note in findings.notes),
    ]
    return "\n\n".join(block for block in blocks if block)


def _iter_evidence_lines(findings: Findings) -> Iterator[str]:
    if findings.evidence.placebo is None:  # There were no bets.
        return
    if findings.intervals.pnl is not None:
        yield f"95% interval of the P&L: {' to '.join(map(dollars, findings.intervals.pnl))}."
    returns = {"this strategy": findings.performance.return_per_dollar}
    returns |= {
        name: baseline.return_per_dollar for name, baseline in findings.evidence.baselines.items()
    }
    return_text = ", ".join(
        f"{name} {format_number(value, '+.1%')}" for name, value in returns.items()
    )
    yield f"Return on stake: {return_text}."
    yield f"A placebo at the same prices and holding periods: {dollars(findings.evidence.placebo.pnl)}."
    attribution = ", ".join(
        f"{dollars(pnl)} {get_label(step)}"
        for step, pnl in findings.cost_metrics.cost_ladder.items()
    )
    yield f"Cost attribution: {attribution}."


def _wrap_text(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, LINE_WIDTH, initial_indent=first, subsequent_indent=rest)


def _align_metrics(metrics: list[tuple[str, str]]) -> str:
    return "\n".join(f"  {label:<30}{value:>16}" for label, value in metrics)
