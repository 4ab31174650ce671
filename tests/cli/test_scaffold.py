import json
import subprocess
import sys
import tomllib
from pathlib import Path

import start
from oddsmith.cli.scaffold import write_project


def test_init_project_runs_unmodified_and_passes_its_tests(run_cli, run_module):
    assert run_cli("init", "project").exit_code == 0
    directories = {"strategies", "indicators", "models", "backtest", "data_loaders", "tests"}
    expected_names = directories | {"pyproject.toml", "README.md", ".gitignore"}
    assert expected_names <= {path.name for path in Path("project").iterdir()}
    assert "2 passed" in run_module("project", "pytest")
    assert "P&L" in run_module("project", "backtest.costly")

    pyproject = Path("project/pyproject.toml")
    pyproject.write_text(pyproject.read_text().replace("stake = 100", "stake = 50"))
    run_module("project/strategies", "oddsmith", "run", "starter.py", "--out", "../run")
    summary = json.loads(Path("project/run/summary.json").read_text())
    assert summary["run"]["stake"] == 50
    assert summary["data"]["settings"]["holdout_share"] == 0.2
    assert summary["n_fills"] > 100


def test_init_overwrites_nothing(run_cli):
    Path("README.md").write_text("user text")
    assert run_cli("init", ".").exit_code == 2
    assert [path.name for path in Path().iterdir()] == ["README.md"]


def test_init_requires_same_python_as_oddsmith(run_cli):
    run_cli("init", "project")
    assert Path("project/.python-version").read_text().strip() == start.PYTHON_VERSION
    user_project = tomllib.loads(Path("project/pyproject.toml").read_text())["project"]
    oddsmith_project = tomllib.loads((start.ROOT / "pyproject.toml").read_text())["project"]
    assert user_project["requires-python"] == oddsmith_project["requires-python"]


def test_init_keeps_existing_python_version_file(run_cli):
    Path(".python-version").write_text("user-environment\n")
    assert run_cli("init", ".").exit_code == 0
    assert Path(".python-version").read_text() == "user-environment\n"


def test_init_project_never_resolves_oddsmith_from_index(tmp_path, monkeypatch):
    # Not `run_cli`: installing uv needs a stderr with a file descriptor, and capsys has none.
    write_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    uv = [start.get_uv(), "--offline", "--no-cache", "--quiet"]
    compile_command = [*uv, "pip", "compile", "--python", sys.executable, "--no-header"]
    assert subprocess.check_output([*compile_command, "pyproject.toml"]).strip() == b""
    # A sync would uninstall oddsmith, which is not among the dependencies.
    sync = subprocess.run([*uv, "sync", "--dry-run"], capture_output=True, encoding="utf-8")
    assert sync.returncode != 0
    assert "unmanaged" in sync.stderr
