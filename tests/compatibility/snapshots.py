"""Reduce a result to numbers, codes and keys, and compare it with a recording."""

import json
import math
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

DIRECTORY = Path(__file__).parent
# Iterative solvers and vectorised sums differ between machines in the last digits.
RELATIVE_TOLERANCE = 1e-6
ABSOLUTE_TOLERANCE = 1e-8

# Prose may be reworded, and versions change with each release. "*" is any list index.
EXCLUDED_SUMMARY_PATHS = {
    "format_version",
    "versions",
    "verdict",
    "notes",
    "method",
    "data.source",
    "challenges.*.assumption",
    "challenges.*.reason",
    "challenges.*.remedy",
    "target_description.subject",
    "target_description.caveat",
}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path, entries):
    """Write the dict `entries` with one entry per line, so that a diff names what changed."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8", newline="\n")


def remove_prose(value, path=()):
    """Return a copy of the summary `value` without `EXCLUDED_SUMMARY_PATHS`."""
    if isinstance(value, list):
        return [remove_prose(item, (*path, "*")) for item in value]
    if isinstance(value, dict):
        return {
            key: remove_prose(item, (*path, key))
            for key, item in value.items()
            if ".".join((*path, key)) not in EXCLUDED_SUMMARY_PATHS
        }
    return value


def find_differences(actual, expected, path="value"):
    """List the paths at which `actual` differs from `expected`. A dict may gain keys."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        differences = [f"{path}.{key} is missing" for key in expected if key not in actual]
        pairs = [(key, actual[key], expected[key]) for key in expected if key in actual]
    elif isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        differences = []
        pairs = zip(range(len(expected)), actual, expected, strict=True)
    elif is_equal(actual, expected):
        return []
    else:
        return [f"{path} is {actual!r}, expected {expected!r}"]
    for key, actual_item, expected_item in pairs:
        differences += find_differences(actual_item, expected_item, f"{path}.{key}")
    return differences


def is_equal(actual, expected):
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(
            actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE
        )
    return actual == expected


def assert_table_matches(actual, expected):
    """Assert that `actual` has the columns, types and rows of `expected`. It may gain columns."""
    assert_frame_equal(
        actual.select(expected.columns),
        expected,
        rel_tol=RELATIVE_TOLERANCE,
        abs_tol=ABSOLUTE_TOLERANCE,
    )


def read_schemas(directory):
    """Map each Parquet file in `directory` to its column names and types."""
    return {
        path.name: {
            name: str(dtype.base_type()) for name, dtype in pl.read_parquet_schema(path).items()
        }
        for path in sorted(directory.glob("*.parquet"))
    }
