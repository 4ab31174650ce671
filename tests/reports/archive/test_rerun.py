"""A reader of the zip can repeat its runs, wherever the project was located."""

import shutil
from pathlib import Path
from zipfile import ZipFile

from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.reports import report
from oddsmith.research import rerun
from tests.helpers import write_files

FILES = {
    "pyproject.toml": "[tool.oddsmith.run]\nstake = 100\n",
    ".gitignore": "/data/\n",
    "data/prices.csv": "market,date,price\n"
    + "".join(f"a,2024-01-0{day},0.{day + 4}\n" for day in range(1, 6)),
    "winners.csv": "market_id,winner\na,Yes\n",
    "polls.csv": "released,lead\n2023-12-01,1\n",
    "idea.py": "from pathlib import Path\nfrom oddsmith.indicators import outside\n"
    "strategy = outside(Path(__file__).parent / 'polls.csv', 'lead', published='released')\n",
}


def test_rerun_from_zip_reproduces_run_on_local_files(tmp_path, monkeypatch):
    project_root = tmp_path / "project"
    zip_directory = tmp_path / "extracted"
    write_files(project_root, FILES)
    monkeypatch.chdir(project_root)
    data = load(project_root / "data/prices.csv", winners=project_root / "winners.csv")
    result = run(strategies.find("idea.py", project_root), data)
    files = report(result, "report", zip_name="submission")
    assert "is missing data that the runs read: data/prices.csv." in files.notices[-1]

    ZipFile(files[-1]).extractall(zip_directory)
    assert "- data/prices.csv" in (zip_directory / "README.md").read_text(encoding="utf-8")
    shutil.move(project_root / "data", zip_directory / "code")
    monkeypatch.chdir(zip_directory / "code")
    shutil.rmtree(project_root)
    assert rerun(Path("../runs/1-idea")).pnl == result.pnl > 0


def test_configured_paths_resolve_from_project_root_in_any_working_directory(tmp_path, monkeypatch):
    project_root = tmp_path / "project"
    files = FILES | {
        "pyproject.toml": '[tool.oddsmith.data]\nsource = "data/prices.csv"\nwinners = "winners.csv"\n',
        "notebooks/winners.csv": "market_id,winner\na,No\n",
    }
    write_files(project_root, files)
    monkeypatch.chdir(project_root / "notebooks")
    assert load(winners="winners.csv").resolutions["payout"].to_list() == [0]
    assert load().resolutions["payout"].to_list() == [1]
    result = run(strategies.find("../idea.py", project_root), load())
    result.save(project_root / "runs/idea")
    for directory in (project_root / "notebooks", tmp_path):
        monkeypatch.chdir(directory)
        assert rerun(project_root / "runs/idea").pnl == result.pnl > 0
