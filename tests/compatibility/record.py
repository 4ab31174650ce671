"""Write the recordings that tests/compatibility compares against.

    python -m tests.compatibility.record

re-records the backtest results in expected/ from the current code. Run it only for a release that
changes results on purpose.

The other targets were recorded with release 0.2.0, by running this module in its checkout. They
state what that release promised and stored, so `inputs` and `stored` never overwrite a directory.
"""

import argparse
import os
import re
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from tests.compatibility.backtest_cases import CASES, EXPECTED_DIRECTORY, run_case, write_inputs
from tests.compatibility.public_api import describe_command_tree, describe_name
from tests.compatibility.snapshots import write_json
from tests.compatibility.stored_project import record_stored_project


def record_results(scratch_directory):
    metrics = {}
    frames = defaultdict(list)
    for name in CASES:
        metrics[name], tables = run_case(name, scratch_directory / name)
        for table_name, table in tables.items():
            frames[table_name].append(table.with_columns(case=pl.lit(name)))
    write_json(EXPECTED_DIRECTORY / "metrics.json", metrics)
    for table_name, tables in frames.items():
        path = EXPECTED_DIRECTORY / f"{table_name}.parquet"
        pl.concat(tables).write_parquet(path, compression_level=19)


def record_api(manual_directory):
    pages = sorted(manual_directory.glob("reference/*.md"))
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    paths = re.findall(r"^::: (.*)", text, re.MULTILINE)
    write_json(
        EXPECTED_DIRECTORY / "public_api.json", {path: describe_name(path) for path in paths}
    )
    commands = describe_command_tree()
    write_json(EXPECTED_DIRECTORY / "commands.json", commands)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "target", nargs="?", default="results", choices=["results", "api", "inputs", "stored"]
    )
    target = parser.parse_args().target
    manual_directory = Path("docs").resolve()
    EXPECTED_DIRECTORY.mkdir(exist_ok=True)
    with TemporaryDirectory() as name:
        scratch_directory = Path(name).resolve()
        os.environ["ODDSMITH_CACHE"] = str(scratch_directory / "cache")
        match target:
            case "results":
                record_results(scratch_directory)
            case "api":
                record_api(manual_directory)
            case "inputs":
                write_inputs()
            case "stored":
                record_stored_project(scratch_directory, manual_directory)


if __name__ == "__main__":
    main()
