"""Hidden files, such as those that macOS leaves on a shared drive, change no result."""

import pytest

from oddsmith import strategies
from oddsmith._core.files import list_files_recursively, list_visible
from oddsmith._core.output_directory import stage_output
from oddsmith._core.project import find_project
from oddsmith.backtest import run
from oddsmith.data_loaders import Simulation, cache, load
from oddsmith.data_loaders.holdout_log import count_holdout_accesses, record_holdout_access
from oddsmith.results.trials import read_trial_records
from tests.data_loaders.sources.test_polymarket_users import write_polymarket_users

APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X\xff"


def add_hidden_files(directory):
    for path in list(directory.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(APPLE_DOUBLE)
        path.with_name(".DS_Store").write_bytes(APPLE_DOUBLE)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.oddsmith]\n")
    monkeypatch.chdir(tmp_path)
    return find_project()


def test_listing_ignores_hidden_paths_below_the_directory_only(tmp_path):
    root = tmp_path / ".cache"
    for name in ("a/x.csv", "a/._x.csv", "a/~$x.csv", ".checkpoints/x.csv", "__MACOSX/a/x.csv"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert list_visible(root, "**/*.csv") == [root / "a/x.csv"]
    assert list_files_recursively(root) == [root / "a/x.csv"]


def test_trial_records_ignore_hidden_files(project, null_data):
    strategy = strategies.get("momentum")
    run(strategy, null_data)
    expected = read_trial_records(project)
    assert len(expected) == 1
    add_hidden_files(project.root)
    run(strategy, null_data)
    assert read_trial_records(project) == expected


def test_count_openings_ignores_hidden_files(project):
    record_holdout_access(project, "simulated")
    add_hidden_files(project.root)
    assert count_holdout_accesses(project) == 1


def test_polymarket_users_ignores_hidden_files(tmp_path):
    expected = load(write_polymarket_users(tmp_path), freq="hourly").fingerprint
    add_hidden_files(tmp_path)
    assert load(tmp_path, freq="hourly").fingerprint == expected


def test_layout_detection_ignores_hidden_files(tmp_path):
    (tmp_path / "prices.csv").write_text("date,price\n2024-01-01,0.4\n2024-01-02,0.5\n")
    (tmp_path / "markets").mkdir()
    (tmp_path / "markets/.DS_Store").write_bytes(APPLE_DOUBLE)
    assert load(tmp_path).bars.height == 2


def test_cache_evicts_an_entry_that_contains_hidden_files(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_SOURCE_BYTES", 0)
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 0)
    monkeypatch.setenv("ODDSMITH_CACHE", str(tmp_path / "cache"))
    Simulation(n_markets=30).write(tmp_path / "data")
    load(tmp_path / "data")
    (entry,) = (tmp_path / "cache/data").iterdir()
    add_hidden_files(entry)
    load(tmp_path / "data", point_in_time=False)
    assert not entry.exists()


def test_staged_overwrites_outputs_that_have_apple_double_files(tmp_path):
    for text in ("first", "second"):
        with stage_output(tmp_path) as scratch:
            (scratch / "a.txt").write_text(text)
            (scratch / "._a.txt").write_bytes(APPLE_DOUBLE)
        (tmp_path / "._a.txt").write_bytes(APPLE_DOUBLE + b"edited by macOS")
    assert (tmp_path / "a.txt").read_text() == "second"
