import json
import shutil
from pathlib import Path

import pytest
from pytest import approx

from oddsmith.research import open_run, trials


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.oddsmith.data]\nholdout_share = 0.3\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contains_all_items(actual, expected):
    if isinstance(expected, dict):
        return all(contains_all_items(actual[key], value) for key, value in expected.items())
    return actual == expected


def test_open_run_migrates_format_version_1(project):
    stored = Path(__file__).parent / "stored_v1"
    opened = open_run(stored / "run")
    assert opened.pnl == approx(opened.markets["pnl"].sum())
    assert opened.trials.height == 2
    assert opened.forecasts.r2_os == approx(opened.forecasts.r2_by("year")["r2_os"].item())
    assert "SIMULATED" in opened.save("again").read_text(encoding="utf-8")
    before = json.loads((stored / "run/summary.json").read_text(encoding="utf-8"))
    assert before["data"].pop("selection") == "none"
    assert opened.summary["data"]["selection"] == "complete"
    assert contains_all_items(
        open_run("again").summary | {"format_version": 1, "sources": []}, before
    )
    assert opened.summary["verdict_code"] == "no_edge"
    assert opened.summary["note_codes"] == ["simulated", "few_trades", "orders_short"]
    assert "ridge" in opened.summary["method"][0]
    assert "5 days" in opened.summary["method"][0]
    shutil.copytree(stored / "trials", project / "trials")
    assert opened.pnl in trials()["pnl"]


def test_explain_reads_format_version_1():
    old = open_run(Path(__file__).parent / "stored_v1/run")
    explanation = old.explain(old.markets["market_id"][0])
    assert explanation.bets["pnl"].sum() == pytest.approx(old.markets["pnl"][0])
    assert explanation.bets["forecast"].is_not_null().all()
    assert "Bet 1" in str(explanation)
