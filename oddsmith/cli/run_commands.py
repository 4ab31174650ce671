"""The implementation of `oddsmith run`, `check` and `signals`."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from oddsmith._core.console import show_progress
from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import prepare_directory, write_atomically
from oddsmith.backtest import Strategy, check, run
from oddsmith.charts import Table
from oddsmith.cli.request import RunRequest
from oddsmith.paper import signals
from oddsmith.reports.run_page import validate_output_directory


def run_and_save(request: RunRequest, output_directory: Path | None) -> None:
    """Backtest `request`, and save the result to `output_directory` or to a new one in runs/."""
    validate_output_directory(output_directory or make_run_path(request.strategy, "new"))
    data = request.data.load_and_explain()
    with show_progress():
        result = run(request.strategy, data, **request.options)
        report_path = result.save(output_directory or _create_run_directory(request.strategy))
    print(f"{result}\n\nReport: {report_path}")


def check_strategy(request: RunRequest) -> None:
    """Print the result of the look-ahead check of `request`."""
    with show_progress():
        message = check(request.strategy, request.data.load(), **request.options)
    print(message)


def print_signals(request: RunRequest, csv_path: Path | None) -> None:
    """Print the current signals of `request`, and write them to `csv_path` unless it is None."""
    if csv_path is not None and (csv_path.suffix != ".csv" or csv_path.exists()):
        raise OddsmithError(
            f"--out must be a new .csv file; got {csv_path}.",
            "pass a .csv path that does not exist yet.",
        )
    data = request.data.extend_to_present().load_and_explain()
    with show_progress():
        current_signals = signals(request.strategy, data, **request.options)
    print(current_signals)
    if csv_path is not None:
        csv_text = Table("", "", current_signals.table).to_csv()
        with write_atomically(csv_path) as temporary_path:
            temporary_path.write_bytes(csv_text.encode("utf-8-sig"))


def make_run_path(strategy: Strategy, suffix: str) -> Path:
    """Return the path runs/NAME-`suffix`, where NAME is the sanitized name of `strategy`."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", strategy.name or strategy.kind)[:60]
    return Path("runs", f"{name}-{suffix}")


def _create_run_directory(strategy: Strategy) -> Path:
    """Create a timestamped directory. mkdir is atomic, so concurrent runs get different ones."""
    timestamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    attempt = 1
    while True:
        directory = make_run_path(strategy, f"{timestamp}-{attempt}" if attempt > 1 else timestamp)
        with prepare_directory(directory.parent), suppress(FileExistsError):
            directory.mkdir()
            return directory
        attempt += 1
