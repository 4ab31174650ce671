"""Summaries of format version 2 gain the typed fields of the current version."""

import json

import pytest

from oddsmith.backtest.evidence.challenges.registry import CHALLENGES
from oddsmith.results.storage import read_findings
from oddsmith.results.summary import from_summary
from oddsmith.stats.multiple_testing import MultipleTestingCorrection
from tests.compatibility.stored_project import ACCOUNTS, RUNS, STORED_DIRECTORY

PROJECT_ROOT = STORED_DIRECTORY / "project"
UNIVERSE_SENTENCE = (
    "Bets are entered only on bars that meet each of these rules: seasoned (age >= 1)."
)
SOURCE_REMEDY = 'use a source with every market, such as "polymarket-users"'
NEXT_STEPS = {
    "hindsight": 'Use a source with every market, such as "polymarket-users".',
    "decided prices": "Use finer bars, so that an order fills before the result is known.",
}


def read_stored_summary(name):
    summary = json.loads((PROJECT_ROOT / name / "summary.json").read_text(encoding="utf-8"))
    assert summary["format_version"] == 2
    return summary


@pytest.mark.parametrize("name", [*RUNS, *ACCOUNTS])
def test_migration_removes_label_from_verdict_explanation(name):
    verdict = read_findings(PROJECT_ROOT / name).verdict
    label = "No edge found" if name in RUNS else "Too early to tell"
    assert verdict.text == read_stored_summary(name)["verdict"]
    assert verdict.text == f"{label}: {verdict.explanation}"


@pytest.mark.parametrize("other_failures", ["", " It also fails: decided prices, wider spread."])
def test_migration_removes_remedy_from_verdict_explanation(other_failures):
    finding = "the strategy made $83.79 after costs (p = 0.010), but selection bias is uncorrected."
    remedy = f"{SOURCE_REMEDY}; or, if yours is complete, pass --set data.selection=complete"
    summary = read_stored_summary("runs/rule") | {
        "verdict": f"No edge proven: {finding} To settle it, {remedy}.{other_failures}",
        "verdict_code": "unproven",
    }
    assert from_summary(summary).verdict.explanation == finding + other_failures


@pytest.mark.parametrize("name", RUNS)
def test_migration_adds_next_step_to_challenges(name):
    challenges = read_findings(PROJECT_ROOT / name).challenges
    assert {challenge.name: challenge.next_step for challenge in challenges} == NEXT_STEPS


@pytest.mark.parametrize("challenge", CHALLENGES, ids=lambda challenge: challenge.name)
def test_migration_removes_command_hint_from_next_step(challenge):
    expected = challenge.create_result(None, None, passed=False)
    summary = read_stored_summary("runs/rule")
    summary["challenges"] = [expected.model_dump(exclude={"next_step"})]
    assert from_summary(summary).challenges == [expected]


def test_migration_splits_model_method_into_sentences():
    assert read_findings(PROJECT_ROOT / "runs/model").method == [
        "The model (lasso) forecasts the change in price over 5 days.",
        "It is first fitted after 40 days, and again every 30 days.",
        "Each refit imputes, scales, tunes and trains on the labels that became known by then, "
        "and on nothing else.",
        "A bet is entered where the price is between 0.03 and 0.97 and the forecast's edge beats "
        "the costs.",
        'It is sized by the rule "top_n", and left after the horizon unless renewed.',
        UNIVERSE_SENTENCE,
    ]


@pytest.mark.parametrize("name", ["runs/rule", "runs/sweep", "runs/held_out", *ACCOUNTS])
def test_migration_preserves_rule_method(name):
    assert read_findings(PROJECT_ROOT / name).method == [
        "Positions are set by a rule, in stakes of either outcome, at each traded bar.",
        UNIVERSE_SENTENCE,
    ]


@pytest.mark.parametrize("name", ["runs/model", "runs/rule", "runs/sweep"])
def test_migration_infers_effective_trials_that_reproduce_corrected_p_value(name):
    summary = read_stored_summary(name)
    effective_trials = read_findings(PROJECT_ROOT / name).effective_trials
    expected = pytest.approx(summary["pnl_p_corrected"], rel=1e-9)
    assert 1 <= effective_trials <= summary["n_trials"]
    assert 1 - (1 - summary["pnl_p"]) ** effective_trials == expected
    correction = MultipleTestingCorrection.from_trial_count(effective_trials)
    assert correction.adjust_p_value(summary["pnl_p"]) == expected


@pytest.mark.parametrize("name", ["runs/held_out", *ACCOUNTS])
def test_migration_uses_independent_trials_without_p_value(name):
    findings = read_findings(PROJECT_ROOT / name)
    assert findings.pnl_p is None
    assert findings.effective_trials == read_stored_summary(name)["independent_trials"]
