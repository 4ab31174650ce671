import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.research import compare, sweep, trials
from tests.helpers import make_day

MOMENTUM = strategies.get("momentum")
HOLDOUT_ACCESS_NOTE = "Holdout accesses in this project: 1"


def run_git(*arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def test_trial_count_includes_runs_and_sweeps_without_duplicates(project, effect_data):
    first_result = run(MOMENTUM, effect_data)
    assert run(MOMENTUM.with_params(name="renamed"), effect_data).summary["n_trials"] == 1
    sweep(MOMENTUM, effect_data, {"threshold": [0.03, 0.05, 0.08]})
    summary = run(MOMENTUM, effect_data).summary
    assert summary["n_trials"] == trials().height == 3
    assert 1 < summary["pnl_p_corrected"] / first_result.summary["pnl_p"] < 3
    id_prefix = trials().sort("n_fills")["id"][0][:6]
    assert compare([first_result, id_prefix]).row(-1) == ("threshold", "0.05", "0.08")


def test_trials_records_concurrent_runs(project, null_data):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda stake: run(MOMENTUM, null_data, stake=stake), [1, 2, 3, 3, 3, 4]))
    assert trials().height == 4


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_trial_records_merge_without_conflict(project, null_data):
    run_git("init", "-b", "main")
    run_git("add", ".")
    run_git("commit", "-m", "Create the project")
    for stake in (1, 2, 3):
        run_git("checkout", "-b", f"branch{stake}", "main")
        run(MOMENTUM, null_data)
        run(MOMENTUM, null_data, stake=stake)
        run_git("add", ".")
        run_git("commit", "-m", "Record trials")
    run_git("merge", "branch1", "branch2", "-m", "Merge")
    assert trials().height == run(MOMENTUM, null_data).summary["n_trials"] == 4


def test_holdout_share_splits_by_event_stably_and_logs_access(project):
    development_markets = load(n_markets=600).markets
    development_ids = set(development_markets["market_id"])
    assert development_markets["event_id"].value_counts()["count"].min() == 5
    assert development_markets.height == approx(420, abs=60)
    assert development_ids < set(load(n_markets=900, seed=1).markets["market_id"])
    assert not (project / "trials").exists()

    strategy = strategies.get("ridge").with_params({"model.alpha": 1})
    result = run(strategy, load(n_markets=600, cohort="held_out"))
    for table in (result.fills, result.forecasts.table):
        assert table.height > 0
        assert development_ids.isdisjoint(table["market_id"])
    assert f"{HOLDOUT_ACCESS_NOTE}." in result.summary["notes"][1]


def test_holdout_after_separates_development_and_holdout_periods():
    development_data = load(holdout_after="2024-06-01", cohort="development")
    assert development_data.bars["time"].max() == make_day(152)
    assert development_data.resolutions["settles_at"].max() <= make_day(152)

    holdout_data = load(holdout_after="2024-06-01", cohort="held_out")
    assert run(strategies.get("ridge"), holdout_data).forecasts.table["time"].min() == make_day(153)
    assert run(MOMENTUM, holdout_data).fills["decided_at"].min() >= make_day(153)


def test_disabling_holdout_logs_access(project):
    assert HOLDOUT_ACCESS_NOTE not in " ".join(run(MOMENTUM, load()).summary["notes"])
    assert HOLDOUT_ACCESS_NOTE in " ".join(run(MOMENTUM, load(holdout_share=0)).summary["notes"])
