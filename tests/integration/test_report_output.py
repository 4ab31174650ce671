"""Saving a run or building a report never loses a result or a user's file."""

from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import polars as pl
import pytest

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import run
from oddsmith.backtest.result import open_run
from oddsmith.cli.run_commands import _create_run_directory
from oddsmith.data_loaders import from_frames, load
from oddsmith.reports import report, run_page
from tests.helpers import to_frames


@pytest.fixture(scope="module")
def results():
    return [run(strategies.get(name), load(n_markets=40)) for name in ("momentum", "always_no")]


def test_output_directory_rejects_second_run_and_keeps_documents(results, tmp_path):
    first_result, second_result = results
    first_result.save(tmp_path)
    report(tmp_path, tmp_path, formats="rmd")
    first_result.save(tmp_path)
    expected_files = sorted(tmp_path.rglob("*"))
    with pytest.raises(OddsmithError, match=r"report\.Rmd of another run"):
        second_result.save(tmp_path)
    with pytest.raises(OddsmithError, match="of another run"):
        report(second_result, tmp_path, formats="html")
    assert sorted(tmp_path.rglob("*")) == expected_files
    assert tmp_path / "report.Rmd" in expected_files


def test_save_writes_tables_when_rendering_fails(results, tmp_path, monkeypatch):
    monkeypatch.setattr(run_page, "render_page", lambda *_: 1 / 0)
    with pytest.raises(OddsmithError, match="tables are saved"):
        results[0].save(tmp_path)
    assert open_run(tmp_path).pnl == results[0].pnl


def test_concurrent_runs_get_distinct_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(max_workers=4) as executor:
        directories = set(executor.map(_create_run_directory, [strategies.get("momentum")] * 8))
    assert len(directories) == 8


def test_save_on_full_disk_raises_and_leaves_no_files(results, tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise pl.exceptions.ComputeError("parquet: No space left on device (os error 28)")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", raise_disk_full)
    with pytest.raises(OddsmithError, match="No space left"):
        results[0].save(tmp_path)
    assert not list(tmp_path.iterdir())


def test_report_accepts_control_characters_in_names(tmp_path):
    bars, markets = to_frames(load(n_markets=40))
    market_id = pl.col("market_id") + "\x0b\x00"
    markets = markets.with_columns(market_id, category=pl.lit("a\x01b"), question=pl.lit("c\x1bd"))
    result = run(strategies.get("momentum"), from_frames(bars.with_columns(market_id), markets))
    assert report(result, tmp_path)[0].stat().st_size > 10_000


def test_zip_contains_user_edited_files(results, tmp_path):
    report(results[0], tmp_path, zip_name="submission")
    (tmp_path / "slides.pptx").write_bytes(b"edited")
    (tmp_path / "report.md").write_text("# Ours")
    with pytest.raises(OddsmithError, match="has been edited"):
        report(results[0], tmp_path, formats="pptx")
    archive = ZipFile(report(results[0], tmp_path, zip_name="submission")[-1])
    assert archive.read("slides.pptx") == (tmp_path / "slides.pptx").read_bytes() == b"edited"
    assert archive.read("text/report.md") == (tmp_path / "report.md").read_bytes() == b"# Ours"
    contents = archive.read("contents.txt").decode()
    assert "by the authors:\n  slides.pptx\n  text/report.md" in contents
