"""The implementation of `oddsmith sweep`, `runs`, `compare`, `rerun` and `explain`."""

import re
from pathlib import Path
from typing import Any

from oddsmith._core.console import show_progress
from oddsmith._core.errors import OddsmithError
from oddsmith._core.overrides import parse_list
from oddsmith._core.project import find_project
from oddsmith._core.serialization import compute_digest
from oddsmith.backtest.result import open_run
from oddsmith.charts import Table, dollars
from oddsmith.cli.request import RunRequest, parse_value
from oddsmith.cli.run_commands import make_run_path
from oddsmith.data_loaders.holdout_log import count_holdout_accesses
from oddsmith.reports.run_page import validate_output_directory
from oddsmith.research import Range, compare, rerun, sweep, trials


def sweep_and_save(
    request: RunRequest, vary: list[str], output_directory: Path | None, **options: Any
) -> None:
    """Run a parameter sweep, and print its result.

    Args:
        request: The base strategy and settings.
        vary: The arguments of `--vary`, one per dimension of the search space.
        output_directory: By default, a directory in runs/ that is derived from the arguments.
        **options: Keyword arguments of `sweep`, including `random` and `seed`.
    """
    search_space = dict(map(_parse_dimension, vary))
    # An identical command maps to the same directory, so it resumes from its checkpoint.
    settings_text = repr((request.data, request.costs, request.run_settings, request.strategy))
    digest = compute_digest(settings_text, vary, options["random"], options["seed"])[:8]
    directory = output_directory or make_run_path(request.strategy, f"sweep-{digest}")
    validate_output_directory(directory)
    data = request.data.load_and_explain()
    with show_progress():
        result = sweep(
            request.strategy, data, search_space, out=directory, **(request.options | options)
        )
    print(f"{result}\n\nReport: {directory / 'report.html'}")


def print_trials() -> None:
    """Print the current project's trials and its number of holdout accesses."""
    project = find_project()
    table = trials(project)
    styles = {"pnl": "+,.2f", "pnl_p": ".3f", "sharpe": ".2f", "r2_os": "+.3%"}
    print(Table("Trials", "", table, styles).to_text() if table.height else "No trials yet.")
    print(f"\nTrials: {table.height}. Holdout accesses: {count_holdout_accesses(project)}.")


def print_comparison(runs: list[str]) -> None:
    """Print a table that compares `runs`, which are directories or trial ids."""
    print(Table("Runs", "", compare(runs)).to_text())


def rerun_and_verify(run_directory: Path, source: str | None) -> None:
    """Reproduce the run in `run_directory`, loading its data from `source` unless that is None."""
    with show_progress():
        result = rerun(run_directory, data=source)
    print(f"The same numbers: {dollars(result.pnl)} in {result.fills.height:,} fills.")


def explain_market(run_directory: Path, market_id: str, plot_path: Path | None) -> None:
    """Explain the bets in `market_id` of a saved run, and plot them to `plot_path` if it is set."""
    if plot_path is not None and plot_path.exists():
        raise OddsmithError(f"{plot_path} already exists.", "pass a new file to --plot.")
    result = open_run(run_directory)
    print(result.explain(market_id))
    if plot_path is not None:
        result.plot(market_id).save(plot_path)


def _parse_dimension(text: str) -> tuple[str, list[Any] | Range]:
    """Parse the `text` of one `--vary`: KEY=A,B,C or KEY=LOW..HIGH, with an optional ":log"."""
    key, separator, values = (part.strip() for part in text.partition("="))
    if not (key and separator and values):
        raise OddsmithError(
            f"--vary must have the form KEY=A,B,C; got {text!r}.",
            "write it like --vary window=3d,7d.",
        )
    range_match = re.fullmatch(r"([^,(]+?)\.\.(.+?)(:log)?", values)
    if range_match:
        bounds = parse_value(range_match[1]), parse_value(range_match[2])
        if not all(isinstance(bound, int | float) for bound in bounds):
            raise OddsmithError(
                f"The bounds of a --vary range must be numbers; got {values!r}.",
                "list the values instead: 3d,5d,7d.",
            )
        return key, Range(*bounds, log=bool(range_match[3]))
    return key, [parse_value(value) for value in parse_list(values)]
