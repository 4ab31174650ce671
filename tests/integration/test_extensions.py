"""Each kind of extension is one file on the public API, and works from a run to a report."""

import ast
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from pypdf import PdfReader

from oddsmith.research import open_run

EXTENSIONS = Path(__file__).parents[2] / "examples/extensions"


def run_command(directory, line):
    arguments = [sys.executable, "-m", "oddsmith", *line.split()]
    process = subprocess.run(arguments, cwd=directory, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr
    return " ".join(process.stdout.split())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("team")
    run_command(directory, "init .")
    shutil.copytree(EXTENSIONS, directory, dirs_exist_ok=True)
    (directory / "report.toml").write_text('exhibits = ["exhibits/weekdays.py"]')
    data = "--data data_loaders/league.py --set data.games=200 --set costs.half_spread=0"
    run_command(directory, f"run strategies/buzz.py {data} --set sizing.scale=20 --out runs/buzz")
    run_command(directory, f"run strategies/vote.py {data} --out runs/vote")
    return directory


@pytest.mark.parametrize("file", sorted(EXTENSIONS.rglob("*.py")), ids=lambda file: file.name)
def test_extension_imports_only_public_names(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("oddsmith"):
            assert {name.name for name in node.names} <= set(import_module(node.module).__all__)
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))


def test_open_run_needs_no_extension_code(project):
    buzz = open_run(project / "runs/buzz")
    vote = open_run(project / "runs/vote")
    assert buzz.summary["target"] == "log_odds_change"
    assert buzz.summary["strategy"]["sizing"] == {"kind": "square_root", "scale": 20}
    assert buzz.forecasts.r2_by("year")["forecasts"].sum() > 1_000
    assert "judge by P&L" in buzz.findings.notes[-1].text
    assert vote.summary["strategy"]["kind"] == "vote"
    assert min(buzz.fills.height, vote.fills.height) > 100
    assert vote.findings.data.source == "our league"
    assert vote.findings.simulated


@pytest.mark.parametrize("run", ["buzz", "vote"])
def test_rerun_reproduces_extension_run(project, run):
    assert (project / "runs" / run / "source/data_loaders/league.py").exists()
    assert run_command(project / "models", f"rerun ../runs/{run}").startswith("The same numbers")


def test_rerun_keeps_saved_options_of_named_source(project):
    assert run_command(project, "rerun runs/vote --data data_loaders/league.py").startswith(
        "The same"
    )


def test_report_uses_extension_descriptions(project):
    run_command(project, "report runs/buzz runs/vote --format pdf --format slides --out a")
    run_command(project, "report runs/vote --format html --out b")
    report, slides = (
        " ".join(" ".join(page.extract_text().split()) for page in PdfReader(file).pages)
        for file in (project / "a/report.pdf", project / "a/slides.pdf")
    )
    assert "the change in log-odds over 3 days" in report
    assert "square_root" in report
    assert "P&L by weekday (simulated)" in report
    assert "P&L by weekday" in slides
    assert "the majority of 3 momentum rules" in (project / "b/report.html").read_text("utf-8")


def test_sweep_varies_extension_settings(project):
    line = "sweep strategies/buzz.py --data data_loaders/league.py --out runs/sweep"
    run_command(project, f"{line} --vary data.games=100,150 --vary target.horizon=2d,4d")
    assert open_run(project / "runs/sweep").trials["r2_os"].n_unique() == 4
