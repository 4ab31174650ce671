"""The import graph has no cycle, and only entry points look for the project."""

from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import oddsmith
from oddsmith import OddsmithError, find_project, strategies
from oddsmith.backtest import check, run
from oddsmith.data_loaders import load
from oddsmith.reports import report
from oddsmith.research import compare, rerun, sweep, trials

MAX_MODULES_PER_DIRECTORY = 18


def test_import_graph_has_no_cycle():
    graph = grimp.build_graph("oddsmith", cache_dir=None)  # It includes late and type-only imports.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("oddsmith.engine.kernel") < order.index("oddsmith.backtest.runner")


def test_directories_stay_under_module_limit():
    counts = Counter(file.parent for file in Path(oddsmith.__file__).parent.rglob("*.py"))
    assert [path for path, count in counts.items() if count > MAX_MODULES_PER_DIRECTORY] == []


def test_entry_points_use_only_project_argument(tmp_path, monkeypatch):
    selected = tmp_path / "selected"
    other = tmp_path / "other"
    for directory, stake in ((selected, 7), (other, 9)):
        directory.mkdir()
        settings = (
            f"[tool.oddsmith.run]\nstake = {stake}\n[tool.oddsmith.data]\nn_markets = {stake}0"
        )
        (directory / "pyproject.toml").write_text(settings)
    monkeypatch.chdir(other)
    project = find_project(selected)
    rule = strategies.get("momentum")

    data = load(project=project, holdout_share=0.5, cohort="held_out")
    result = run(rule, data, project=selected)
    result.save(tmp_path / "run")
    check(rule, data, project=project)
    sweep(rule, data, {"data.seed": [0, 1]}, project=project)
    rerun(tmp_path / "run", project=project)
    report(result, tmp_path / "out", formats="html", project=project)

    assert (data.markets.height, result.findings.run.stake) == (70, 7)
    assert compare(trials(project)["id"], project=project).width == 1 + 2
    assert (selected / "report.md").exists()
    assert (selected / "trials/openings").is_dir()
    assert [path.name for path in other.iterdir()] == ["pyproject.toml"]


def test_load_rejects_directory_outside_project(tmp_path):
    with pytest.raises(OddsmithError, match="project"):
        load(project=tmp_path)
