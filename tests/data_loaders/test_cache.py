import os

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError
from oddsmith.data_loaders import Simulation, cache, load
from oddsmith.data_loaders.user_tables import readers


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_SOURCE_BYTES", 0)
    monkeypatch.setenv("ODDSMITH_CACHE", str(tmp_path / "cache"))
    Simulation(n_markets=30).write(tmp_path / "simulated")
    return tmp_path / "simulated"


def test_cache_hit_returns_same_data_without_scanning(directory, monkeypatch):
    first_load = load(directory)
    monkeypatch.delattr("oddsmith.data_loaders.sources.quant_bench._scan_directory")
    second_load = load(directory)
    for name in ("bars", "markets", "resolutions", "exclusions"):
        assert_frame_equal(getattr(second_load, name), getattr(first_load, name))
    assert second_load.describe() == first_load.describe()
    assert second_load.end == first_load.end
    assert second_load.examples == first_load.examples


def test_cache_key_tracks_files_and_settings_and_old_entries_are_evicted(directory, monkeypatch):
    old_fingerprint = load(directory).fingerprint
    Simulation(n_markets=30, seed=1).write(directory)
    fingerprints = [
        load(directory, start=f"2023-{month:02}-15").fingerprint for month in range(4, 13, 2)
    ]
    assert old_fingerprint not in (load(directory).fingerprint, *fingerprints)
    assert len(set(fingerprints)) > 2
    assert len(list((directory.parent / "cache/data").iterdir())) == 7
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 0)
    load(directory, point_in_time=False)
    assert len(list((directory.parent / "cache/data").iterdir())) == 1


def test_load_survives_corrupt_or_unwritable_cache(directory, monkeypatch):
    first_load = load(directory)
    next(directory.parent.glob("cache/data/*/bars.arrow")).write_text("truncated")
    assert_frame_equal(load(directory).bars, first_load.bars)
    monkeypatch.setenv("ODDSMITH_CACHE", str(directory / ".oddsmith-files.json"))
    assert_frame_equal(load(directory).bars, first_load.bars)


def test_eviction_preserves_user_files(directory, monkeypatch):
    user_files = [
        directory.parent / "cache/data" / name
        for name in ("thesis/a.csv", "0123456789abcdef/a.csv", "b.csv")
    ]
    for file in user_files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("user data")
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 0)
    load(directory)
    assert all(file.exists() for file in user_files)


def test_cache_rebuilds_partly_zeroed_entry(directory):
    expected = load(directory).bars.clone()
    with next(directory.parent.glob("cache/data/*/bars.arrow")).open("r+b") as file:
        file.seek(20_000)
        file.write(bytes(4_096))
    assert_frame_equal(load(directory).bars, expected)


def test_cache_detects_changes_in_symlinked_directory(directory):
    link = directory / "polymarket/bars_daily"
    link_target = directory.parent / "link_target"
    link.rename(link_target)
    link.symlink_to(link_target)
    bars = pl.read_parquet(file := next(link_target.iterdir()))
    bars[:500].write_parquet(file)
    with pytest.raises(OddsmithError, match="may be incomplete"):
        load(directory)
    partial_load = load(directory, allow_partial=True)
    bars[500:].write_parquet(link_target / "rest.parquet")
    assert load(directory, allow_partial=True).markets.height > partial_load.markets.height


@pytest.fixture
def csv_directory(directory):
    """A directory with a CSV file of prices. Its parent has a file of winners."""
    csv_directory = directory.parent / "csv_directory"
    csv_directory.mkdir()
    (csv_directory / "prices.csv").write_text(
        "market,date,price\na,2024-01-01,0.4\na,2024-01-02,0.6\n"
    )
    (directory.parent / "payouts.csv").write_text("market,payout\na,1\n")
    return csv_directory


def replace_preserving_stat(file, old, new):
    """Replace `old` with `new` in `file`, preserving its size and modification time."""
    status = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("name", ["", "prices.csv"])
def test_cache_of_user_files_is_valid_until_content_changes(csv_directory, name, monkeypatch):
    winners = csv_directory.parent / "payouts.csv"
    first_load = load(csv_directory / name, winners=winners)
    with monkeypatch.context() as patch:
        patch.delattr("oddsmith.data_loaders.sources.local_tables.read_tables")
        second_load = load(csv_directory / name, winners=winners)
    assert second_load.describe() == first_load.describe()
    assert second_load.explain() == first_load.explain()
    assert_frame_equal(second_load.to_frame(), first_load.to_frame())

    replace_preserving_stat(csv_directory / "prices.csv", "0.4", "0.3")
    assert load(csv_directory / name, winners=winners).bars["close"].to_list() == [0.3, 0.6]
    replace_preserving_stat(winners, "a,1", "a,0")
    assert load(csv_directory / name, winners=winners).resolutions["payout"].to_list() == [0]


def test_cache_detects_new_file_in_directory(csv_directory):
    load(csv_directory)
    (csv_directory / "notes.docx").write_text("notes")
    assert "notes.docx" in load(csv_directory).explain()
    (csv_directory / "more.csv").write_text("market,date,price\nb,2024-01-01,0.2\n")
    assert load(csv_directory).markets["market_id"].to_list() == ["a", "b"]


def test_cache_skips_file_modified_during_load(csv_directory, monkeypatch):
    file = csv_directory / "prices.csv"
    read_file = readers.read_file

    def save_and_read(path):
        replace_preserving_stat(file, "0.4", "0.3")
        return read_file(path)

    with monkeypatch.context() as patch:
        patch.setattr(readers, "read_file", save_and_read)
        assert load(file).bars["close"][0] == 0.3
    replace_preserving_stat(file, "0.3", "0.4")
    assert load(file).bars["close"][0] == 0.4


def test_cache_preserves_order_of_extra_columns(csv_directory):
    (csv_directory / "prices.csv").write_text("market,date,price,x,y\na,2024-01-01,0.4,1,2\n")
    for names in (["x", "y"], ["y", "x"]):
        assert list(load(csv_directory, extra_columns=names).extra_columns) == names
