"""The numbers and texts of a run, by placeholder name."""

from collections.abc import Sequence
from typing import Any

from oddsmith._core.durations import spell_out_durations
from oddsmith.charts import dollars
from oddsmith.charts.number_format import format_count, format_number
from oddsmith.data_loaders.metadata import DataDescription
from oddsmith.reports.equations import get_forecaster_settings
from oddsmith.reports.exhibits.comparison import compare_runs, is_holdout_run
from oddsmith.reports.exhibits.forecasts import TUNED_PARAMETERS
from oddsmith.reports.exhibits.trading import describe_pnl
from oddsmith.results.findings import Findings, NoteCode, VerdictCode
from oddsmith.results.run_record import RunRecord

# A list renders as bullet points, and None marks a text that does not apply to the run.
Texts = dict[str, str | list[str] | None]

# Other numbers use "," if they are integers, and otherwise ",.2f".
NUMBER_FORMATS = {
    **dict.fromkeys(("pnl", "pnl_before_costs", "costs", "final_equity", "capital_used"), "$"),
    **dict.fromkeys(("initial_cash", "stake"), "$g"),
    **dict.fromkeys(("pnl_p", "pnl_p_corrected", "clark_west_p"), "p"),
    **dict.fromkeys(("total_return", "annual_return"), "+.2%"),
    **dict.fromkeys(("return_on_capital", "return_per_dollar"), "+.1%"),
    **dict.fromkeys(("win_rate", "hit_rate", "implied_hit_rate", "exposure"), ".1%"),
    **dict.fromkeys(("r2_os", "r2_os_vs_mean"), "+.3%"),
    "max_drawdown": ".2%",
}
MODEL_NUMBER_NAMES = (
    "r2_os",
    "r2_os_vs_mean",
    "clark_west_t",
    "clark_west_p",
    "n_features",
    "n_refits",
)
_SELECTION_TEXTS = {
    "complete": "The source is declared complete: no market is excluded because of how it ended.",
    "by_volume": "The source contains only markets that ended up liquid and resolved.",
    "unknown": (
        "How the source selected its markets is unknown. It may contain only those that ended up "
        "liquid and resolved."
    ),
}
_VOLUME_FILTER_TEXT = (
    "To correct for this selection bias, a market enters the universe only once its volume to date "
    "exceeds the 5th percentile of lifetime volume."
)
_NO_VOLUME_FILTER_TEXT = (
    "This selection bias is not corrected here, and it overstates the return of longshots."
)
_HEADLINES = {
    VerdictCode.EDGE_FOUND: "The strategy has an edge",
    VerdictCode.UNPROVEN: "The strategy made money, but its edge is not proven",
    VerdictCode.NO_EDGE: "The strategy shows no edge",
    VerdictCode.TOO_EARLY: "It is too early to tell",
}
_CAVEATS = {
    NoteCode.SIMULATED: "The data is simulated, and says nothing about Polymarket.",
    NoteCode.SELECTION_BIAS: "The source may have a selection bias, which could not be corrected.",
    NoteCode.FEW_TRADES: "There were few trades.",
    NoteCode.REHEARSAL: "The account ran on past bars, so it is only a historical replay.",
    NoteCode.FILLS_AFTER_RESULT: "Most orders could fill only after the outcome was known.",
}
_BENCHMARK_TEXTS = {
    "market": "the market's own forecast",
    "price, time": "a fit on price and time alone",
}
_ELASTIC_NET_TEXT = (
    "The penalty λ shrinks the coefficients, and the fraction ρ of it that applies to their "
    "absolute values sets some to zero."
)
_PENALTY_TEXTS = {
    "ridge": "The penalty λ on their squares shrinks the coefficients.",
    "lasso": "The penalty λ on their absolute values sets some coefficients to zero.",
    "elastic_net": _ELASTIC_NET_TEXT,
    "logistic": f"The loss of a row is the log loss of its forecast log-odds. {_ELASTIC_NET_TEXT}",
}


def get_numbers(result: RunRecord) -> dict[str, float | None]:
    """Return the numbers in the summary of `result`, and some derived ones, by name."""
    trial = result.findings.trial
    numbers = {
        name: value
        for name, value in result.summary.items()
        if isinstance(value, int | float | None) and not isinstance(value, bool)
    }
    numbers |= {
        "total_return": trial.total_return,
        "costs": trial.pnl_before_costs - trial.pnl,
        "stake": trial.run.stake,
        "n_markets": trial.data.n_markets,
        "n_bars": trial.data.n_bars,
    }
    if result.forecasts is not None:
        numbers["n_features"] = result.forecasts.features["imputed_share"].count()
        numbers["n_refits"] = result.forecasts.refits["rows"].count()
    return numbers


def get_texts(result: RunRecord) -> Texts:
    """Return the text of each placeholder for `result`, by name."""
    findings = result.findings
    trial = findings.trial
    data = trial.data
    caveats = [_CAVEATS[note.code] for note in findings.notes if note.code in _CAVEATS]
    return {
        "name": "our strategy" if trial.name == trial.strategy.get("kind") else trial.name,
        "source": data.source,
        "freq": spell_out_durations(data.settings.freq),
        "first_day": f"{data.first_bar.day} {data.first_bar:%B %Y}",
        "last_day": f"{data.last_bar.day} {data.last_bar:%B %Y}",
        # The verdict's hints name command-line options, so `next_steps` replaces them.
        "verdict": findings.verdict.code.prepend_label(findings.verdict.explanation),
        "headline": _HEADLINES[findings.verdict.code],
        "selection": describe_selection(data),
        "cohort": _describe_holdout(data),
        "method": " ".join(findings.provenance.method),
        "method_points": findings.provenance.method,
        "trading_costs": _describe_trading_costs(result),
        "placebo": _describe_placebo(findings),
        "trials": _describe_trials(findings),
        "caveats": " ".join(caveats) or None,
        "next_steps": _list_next_steps(findings),
        "notes": [note.text for note in findings.notes] or None,
        **_get_model_texts(findings),
    }


def get_verdict_overrides(results: Sequence[RunRecord]) -> Texts:
    """Return a headline and verdict of "not proven" if the other `results` contradict the first.

    The dictionary is empty if the first run found no edge, or if its edge stands.
    """
    main_result = results[0]
    if not main_result.edge_found or main_result.findings.forward is not None:
        return {}
    objections = []
    holdout = next(filter(is_holdout_run, results[1:]), None)
    if holdout is not None and not holdout.edge_found:
        pnl_text = describe_pnl(holdout.findings.trial.pnl)
        objections.append(f"On the holdout split it {pnl_text}, which proves no edge.")
    compared_runs = compare_runs(results)
    if compared_runs and not compared_runs[0].has_edge:
        p_value = format_number(compared_runs[0].adjusted_p_value, "p")
        objections.append(f"Adjusted for all trials in this report, it could be luck ({p_value}).")
    if not objections:
        return {}
    verdict = VerdictCode.UNPROVEN.prepend_label(main_result.findings.verdict.explanation)
    return {
        "headline": _HEADLINES[VerdictCode.UNPROVEN],
        "verdict": " ".join([verdict, *objections]),
    }


def describe_selection(data: DataDescription) -> str:
    """Describe how the source of `data` selected its markets, and any correction for that."""
    if data.selection == "complete":
        return _SELECTION_TEXTS["complete"]
    correction = _VOLUME_FILTER_TEXT if data.gated else _NO_VOLUME_FILTER_TEXT
    return f"{_SELECTION_TEXTS[data.selection]} {correction}"


def _get_model_texts(findings: Findings) -> dict[str, str | None]:
    if findings.trial.model is None:
        return dict.fromkeys(("target", "benchmark", "validation", "penalty"))
    target = findings.trial.model.target
    model_settings = get_forecaster_settings(findings).get("model", {})
    return {
        "target": target.subject,
        "benchmark": _BENCHMARK_TEXTS.get(target.benchmark, f"a fit on {target.benchmark} alone"),
        "validation": _describe_validation(model_settings),
        "penalty": _PENALTY_TEXTS.get(model_settings.get("kind")),
    }


def _describe_validation(model_settings: dict[str, Any]) -> str | None:
    """Describe how a model with `model_settings` is tuned, or return None if it is not."""
    is_builtin = "rule" in model_settings
    splitter = str(model_settings.get("cv")).partition("(")[0]
    grids = (model_settings.get(name) for name in (*TUNED_PARAMETERS, "l1_ratio"))
    has_candidates = any(
        grid == "auto" or (isinstance(grid, list) and len(grid) > 1) for grid in grids
    )
    if "cv" not in model_settings or (is_builtin and not has_candidates):
        return None
    if is_builtin and splitter in ("None", "forward"):
        return (
            "Each refit is solved for a full path of candidates. The next refit uses the candidate "
            "with the lowest forecast loss so far, so every validation row is later than its "
            "training rows."
        )
    # Purged folds replace the default folds of a third-party estimator.
    is_default_splitter = splitter.isdigit() or splitter in ("None", "KFold", "StratifiedKFold")
    is_replaced = is_default_splitter and not is_builtin
    if is_replaced or splitter in ("forward", "purged", "PurgedKFold"):
        return (
            "Each refit is tuned on blocks of time inside its training window. Rows whose labels "
            "overlap a block are purged from that block's training set."
        )
    return (
        "Each refit is tuned inside its training window, on custom folds. No rows were purged from "
        "those folds, so tuning may favour a model that overfits."
    )


def _describe_trading_costs(result: RunRecord) -> str:
    forward = result.findings.forward
    if forward is not None and forward.spread_paid is not None:
        text = "That applies to the backtest. The paper account filled against the live order book."
    else:
        has_volume = result.categories.is_empty() or result.categories["dollars"].count() > 0
        text = result.findings.trial.costs.describe(has_volume=has_volume)
    if maker_fill_count := result.fills["maker"].sum():
        text += (
            f" Of the fills, {maker_fill_count:,} were of limit orders. Those fill at their limit "
            "once a later bar trades through it, and pay no spread or fee."
        )
    return text


def _describe_holdout(data: DataDescription) -> str | None:
    settings = data.settings
    criteria = []
    if settings.holdout_share:
        criteria.append(f"{settings.holdout_share:.0%} of the events")
    if cutoff := settings.holdout_after:
        criteria.append(f"all data after {cutoff.day} {cutoff:%B %Y}")
    if not criteria:
        return None
    usage = "trades only that split" if settings.cohort == "held_out" else "excludes it"
    return f"The holdout split contains {' and '.join(criteria)}. This run {usage}."


def _describe_placebo(findings: Findings) -> str | None:
    if findings.evidence.placebo is None:
        return None
    return (
        "A placebo that moved each bet to a random market, with the same price and holding "
        f"period, averaged {dollars(findings.evidence.placebo.pnl)}."
    )


def _describe_trials(findings: Findings) -> str | None:
    evidence = findings.evidence
    if evidence.n_trials == 1:
        return None
    return (
        f"The test of the P&L is adjusted for {format_count(evidence.n_trials, 'trial')}. Given "
        f"their correlation, they count as {evidence.independent_trials:,.1f} independent trials. "
        f"Unadjusted, the test gives: {format_number(findings.trial.pnl_p, 'p')}."
    )


def _list_next_steps(findings: Findings) -> list[str]:
    """List the steps that would supply the evidence that `findings` is missing."""
    steps = []
    if findings.trial.simulated:
        steps.append("Run the strategy on real markets.")
    if findings.trial.pnl < 0 < findings.trial.pnl_before_costs:
        steps.append("Trade less often or more selectively, since costs exceeded the gross profit.")
    if findings.verdict.code == VerdictCode.UNPROVEN:
        steps += [
            challenge.next_step
            for challenge in findings.evidence.challenges
            if not challenge.passed
        ]
    elif findings.trial.data.selection != "complete":
        steps.append("Repeat the study on a source that contains every market.")
    return [*steps, "Test the unchanged strategy on markets that open after this study."]
