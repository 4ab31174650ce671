"""Relative paths resolve against the project root, from any working directory."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError, paper, strategies
from oddsmith._core.user_modules import find_user_frame
from oddsmith.data_loaders import Source, SourceTables, load
from oddsmith.paper.journal import Journal

STRATEGY = """
import polars as pl
from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import momentum, outside

class Polled(RuleStrategy):
    def position(self):
        size = pl.read_csv("size.csv").item()
        return size * outside("polls.csv", "lead", published="released") * momentum("2d").sign()

strategy = Polled()
"""
SOURCE = """
import polars as pl
from oddsmith.data_loaders import Source, SourceTables

class FileBars(Source):
    def read(self, settings):
        return SourceTables.from_frames(pl.read_parquet("bars.parquet"), name="bars")

source = FileBars()
"""


def write_bars(directory, day_count):
    bars = load("simulated", n_markets=30, days=60, seed=4).to_frame()
    bars = bars.filter(pl.col("stamp") < pl.col("stamp").min() + timedelta(days=day_count))
    bars.select("market_id", "stamp", "close").write_parquet(directory / "bars.parquet")


@pytest.fixture
def project_root(tmp_path, monkeypatch):
    """Create a project, and enter another directory that has files of the same names."""
    for name, value in (("project", 1), ("elsewhere", -2)):
        directory = tmp_path / name
        directory.mkdir()
        (directory / "size.csv").write_text(f"size\n{value}\n")
        (directory / "polls.csv").write_text(f"released,lead\n2020-01-01,{value}\n")
        write_bars(directory, 30)
    root = tmp_path / "project"
    (root / "pyproject.toml").write_text("[tool.oddsmith]")
    (root / "polled.py").write_text(STRATEGY)
    (root / "file_bars.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path / "elsewhere")
    return root


def test_step_reads_project_files_from_threads_without_chdir(project_root, monkeypatch):
    accounts = [project_root / "first", project_root / "second"]
    with chdir(project_root):
        paper.start(strategies.find("polled.py"), load("file_bars.py"), "reference")
        for account in accounts:
            shutil.copytree("reference", account)
        write_bars(project_root, 31)
        expected = paper.step("reference")
    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as executor:
        patch.setattr(os, "chdir", lambda path: pytest.fail(f"chdir({path}) was called"))
        results = list(executor.map(paper.step, accounts))
    assert expected.fills.height > 0
    for result in results:
        assert_frame_equal(result.fills, expected.fills)
        assert_frame_equal(result.orders, expected.orders)


def test_step_reloads_source_class_defined_in_calling_process(project_root):
    class NotebookBars(Source):
        def read(self, settings):
            return SourceTables.from_frames(pl.read_parquet("bars.parquet"), name="bars")

    with chdir(project_root):
        data = load(NotebookBars())
    account = project_root / "account"
    paper.start(strategies.get("momentum"), data, account, project=project_root)
    write_bars(project_root, 31)
    assert paper.step(account).findings.forward.steps == 2


def test_step_error_keeps_user_frame(project_root):
    with chdir(project_root):
        paper.start(strategies.find("polled.py"), load("bars.parquet"), "account")
    write_bars(project_root, 31)
    (project_root / "size.csv").unlink()
    with pytest.raises(FileNotFoundError) as raised:
        paper.step(project_root / "account")
    assert find_user_frame(raised.value).startswith("In polled.py, line 8: size =")
    assert len(Journal.open(project_root / "account").read_steps()) == 1


def test_step_ignores_data_file_in_working_directory(project_root):
    with chdir(project_root):
        paper.start(strategies.get("momentum"), load("bars.parquet"), "account")
    (project_root / "bars.parquet").unlink()
    with pytest.raises(OddsmithError, match=r"no directory or file bars\.parquet"):
        paper.step(project_root / "account")
