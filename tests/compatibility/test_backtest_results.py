"""Results equal the recordings in expected/. See record.py to change them on purpose."""

import polars as pl
import pytest

from oddsmith import strategies
from tests.compatibility.backtest_cases import (
    BUILT_IN_STRATEGIES,
    CASES,
    EXPECTED_DIRECTORY,
    TABLE_NAMES,
    run_case,
)
from tests.compatibility.snapshots import assert_table_matches, find_differences, read_json

EXPECTED_METRICS = read_json(EXPECTED_DIRECTORY / "metrics.json")


@pytest.mark.parametrize("name", CASES)
def test_run_matches_recording(name, tmp_path):
    metrics, tables = run_case(name, tmp_path)

    assert find_differences(metrics, EXPECTED_METRICS[name], name) == []
    for table_name in TABLE_NAMES:
        recording = pl.read_parquet(EXPECTED_DIRECTORY / f"{table_name}.parquet")
        expected = recording.filter(case=name).drop("case")
        assert (table_name in tables) == (expected.height > 0)
        if table_name in tables:
            assert_table_matches(tables[table_name], expected)


def test_recordings_cover_every_built_in_strategy():
    assert sorted(BUILT_IN_STRATEGIES) == strategies.names()


@pytest.mark.parametrize(
    ("actual", "difference_count"),
    [
        ({"pnl": 1.0 + 1e-9, "codes": ["a"], "added": 0}, 0),
        ({"pnl": 1.0001, "codes": ["a"]}, 1),
        ({"pnl": None, "codes": ["b"]}, 2),
        ({"codes": ["a", "b"]}, 2),
    ],
)
def test_find_differences_allows_only_rounding_and_new_keys(actual, difference_count):
    assert len(find_differences(actual, {"pnl": 1.0, "codes": ["a"]})) == difference_count
