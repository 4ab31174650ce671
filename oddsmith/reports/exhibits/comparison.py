"""Exhibits that compare several runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from oddsmith.charts import Table
from oddsmith.charts.number_format import deduplicate_names, format_count, format_setting
from oddsmith.reports.exhibits.names import format_setting_key, get_feature_titles
from oddsmith.reports.exhibits.trading import describe_pnl
from oddsmith.results.run_record import RunRecord
from oddsmith.results.summary_text import build_forward_table
from oddsmith.results.trials import TrialRecord, build_correction
from oddsmith.stats.multiple_testing import MultipleTestingCorrection
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL

MAX_LISTED_DIFFERENCES = 3
_SPLIT_LABELS = {"held_out": "holdout"}


class ComparedRun(NamedTuple):
    """A backtest under the multiple-testing correction of its trial family.

    Attributes:
        trial_count: The number of trials that the correction covers.
    """

    result: RunRecord
    record: TrialRecord
    adjusted_p_value: float | None
    trial_count: int

    @property
    def has_edge(self) -> bool:
        p_value = self.adjusted_p_value
        return self.result.edge_found and p_value is not None and p_value < SIGNIFICANCE_LEVEL


def compare_runs(results: Sequence[RunRecord]) -> list[ComparedRun]:
    """Adjust the p-values of `results` with one correction for each trial family.

    Paper accounts are skipped, because they are not trials. The list is empty unless at least
    two backtests remain.
    """
    backtests = [result for result in results if result.findings.forward is None]
    if len(backtests) < 2:
        return []
    runs = [
        (result, TrialRecord.from_metrics(result.findings.trial, result)) for result in backtests
    ]
    # Holdout runs form a separate family, as they do in each verdict.
    families = defaultdict(list)
    for result, record in runs:
        families[record.family].append((result, record))
    corrections = {family: _select_correction(members) for family, members in families.items()}
    compared_runs = []
    for result, record in runs:
        correction, trial_count = corrections[record.family]
        p_value = correction.adjust_p_value(record.pnl_p)
        compared_runs.append(ComparedRun(result, record, p_value, trial_count))
    return compared_runs


def is_holdout_run(result: RunRecord) -> bool:
    return result.findings.trial.data.settings.cohort == "held_out"


def build_comparison_table(results: Sequence[RunRecord]) -> Table | None:
    runs = compare_runs(results)
    if not runs:
        return None
    rows = [
        (
            name,
            run.record.pnl,
            run.record.sharpe,
            run.record.r2_os,
            run.record.pnl_p,
            run.adjusted_p_value,
            "yes" if run.has_edge else "no",
        )
        for name, run in zip(_make_run_names([run.result for run in runs]), runs, strict=True)
    ]
    styles = {
        "P&L ($)": "+,.0f",
        "Sharpe": ".2f",
        "R²_OS": "+.3%",
        "Raw p": "p",
        "Adjusted p": "p",
    }
    schema = {"Run": str, **dict.fromkeys(styles, float), "Edge": str}
    finding = f"An edge is found in {sum(run.has_edge for run in runs)} of these {len(runs)} runs"
    trial_counts = {
        run.record.family: format_count(run.trial_count, "trial")
        + (" on the holdout split" if is_holdout_run(run.result) else "")
        for run in runs
    }
    caption = f"{finding}. The p-values are adjusted for {' and for '.join(trial_counts.values())}."
    data = pl.DataFrame(rows, schema, orient="row")
    return Table("Runs compared", caption, data, styles, finding=finding)


def build_forward_test_table(results: Sequence[RunRecord]) -> Table | None:
    """Compare the first paper account in `results` with its backtest."""
    for result in results:
        if result.findings.forward is not None:
            return build_forward_table(result.findings, result.findings.forward)
    return None


def build_holdout_table(results: Sequence[RunRecord]) -> Table | None:
    """Compare the first holdout backtest in `results` with the first one on each other split."""
    findings_by_split = {
        result.findings.trial.data.settings.cohort: result.findings
        for result in reversed(results)
        if result.findings.forward is None
    }
    holdout = findings_by_split.get("held_out")
    if holdout is None:
        return None
    rows = [
        (
            _SPLIT_LABELS.get(split, split),
            findings.trial.n_markets_traded,
            findings.trial.pnl,
            findings.performance.return_per_dollar,
            findings.trial.sharpe,
            findings.trial.r2_os,
            findings.evidence.pnl_p_corrected,
        )
        for split, findings in sorted(findings_by_split.items())
    ]
    styles = {"Markets": ",", "P&L ($)": "+,.0f", "Return on stake": "+.1%", "Sharpe": ".2f"}
    styles |= {"R²_OS": "+.3%", "p": "p"}
    schema = {"Split": str, **dict.fromkeys(styles, float), "Markets": int}
    conclusion = "confirms an edge" if holdout.verdict.edge_found else "proves no edge"
    finding = f"The holdout split {conclusion}"
    caption = f"{finding}. The strategy {describe_pnl(holdout.trial.pnl)} on it."
    data = pl.DataFrame(rows, schema, orient="row")
    return Table("Holdout result", caption, data, styles, finding=finding)


def _select_correction(
    runs: list[tuple[RunRecord, TrialRecord]],
) -> tuple[MultipleTestingCorrection, int]:
    """Return the correction that covers the most trials, and its trial count.

    That is the stored correction of one of `runs`, unless `runs` themselves are more trials.
    """
    evidence = max(
        (result.findings.evidence for result, _ in runs), key=lambda evidence: evidence.n_trials
    )
    records = list({record.id: record for _, record in runs}.values())
    if evidence.n_trials < len(records):
        return build_correction(records), len(records)
    return MultipleTestingCorrection.from_trial_count(evidence.effective_trials), evidence.n_trials


def _make_run_names(results: Sequence[RunRecord]) -> list[str]:
    """Name each run. A repeated name gets the settings that differ from its first run's."""
    names = [result.findings.trial.name for result in results]
    all_settings = [_format_settings(result) for result in results]
    run_names = []
    for name, settings in zip(names, all_settings, strict=True):
        reference = all_settings[names.index(name)]
        keys = [key for key in settings if key in reference and settings[key] != reference[key]]
        # If a component such as the model differs, its nested settings are redundant.
        keys = [key for key in keys if not any(key.startswith(f"{parent}.") for parent in keys)]
        differences = [
            f"{format_setting_key(key)} {settings[key]}" for key in keys[:MAX_LISTED_DIFFERENCES]
        ]
        run_names.append(f"{name}, with {', '.join(differences)}" if differences else name)
    return deduplicate_names(run_names)


def _format_settings(result: RunRecord) -> dict[str, str]:
    settings = TrialRecord.from_metrics(result.findings.trial).flatten_all_settings()
    features = settings.pop("features", [])
    titles = get_feature_titles(result)
    texts = {"number of features": str(len(features)), "data": result.findings.trial.data.source}
    for key, value in settings.items():
        texts[key] = _SPLIT_LABELS.get(str(value)) or format_setting(value)
    for index, name in enumerate(features):
        texts[f"features.{index}"] = titles.get(name, name)
    return texts
