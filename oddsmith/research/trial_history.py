"""List and compare a project's trials and runs."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project, ProjectArgument, find_project
from oddsmith.backtest import Result
from oddsmith.charts import dollars
from oddsmith.charts.number_format import format_number, format_setting
from oddsmith.results.storage import read_findings
from oddsmith.results.trials import TrialRecord, read_trial_records

TRIAL_COLUMNS = {
    **dict.fromkeys(("id", "recorded_at", "name", "family"), pl.String()),
    **dict.fromkeys(("pnl", "pnl_p", "sharpe", "r2_os"), pl.Float64()),
    "n_fills": pl.Int64(),
}


def trials(project: ProjectArgument = None) -> pl.DataFrame:
    """List the trials that a project has recorded.

    Args:
        project: The team's project. By default, the one that the working directory is in.

    Returns:
        One row per trial, oldest first, with its `id`, `name`, `family` and main metrics.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import mkdtemp
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> root = Path(mkdtemp())
        >>> size = (root / "pyproject.toml").write_text("[tool.oddsmith]")
        >>> result = run(strategies.get("always_no"), load("simulated", n_markets=20), project=root)
        >>> trials(root)["name"].to_list()
        ['always_no']
    """
    records = read_trial_records(find_project(project))
    rows = [[getattr(record, name) for name in TRIAL_COLUMNS] for record in records]
    return pl.DataFrame(rows, TRIAL_COLUMNS, orient="row")


def compare(
    runs: Iterable[Result | str | PathLike[str]], *, project: ProjectArgument = None
) -> pl.DataFrame:
    """Compare the metrics and settings of several runs.

    Args:
        runs: Results, directories of saved runs, or the ids of recorded trials.
        project: The team's project. By default, the one that the working directory is in.

    Returns:
        A text column for each run. The rows are the main metrics, then the settings that differ.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> data = load("simulated", n_markets=30)
        >>> compare([run(strategies.get(name), data) for name in ("momentum", "always_no")]).columns
        ['Run', '1. momentum', '2. always_no']
    """
    project = find_project(project)
    records = [_resolve_trial_record(run, project) for run in runs]
    rows = {
        "Data": [
            ("SIMULATED, " if record.simulated else "") + record.data.source for record in records
        ],
        "P&L": [dollars(record.pnl) for record in records],
        "Test of P&L > 0, alone": [format_number(record.pnl_p, "p") for record in records],
        "Sharpe ratio": [format_number(record.sharpe, ".2f") for record in records],
        "R²_OS": [format_number(record.r2_os, "+.3%") for record in records],
        "Fills": [format_number(record.n_fills, ",") for record in records],
    }
    settings = [record.flatten_all_settings() for record in records]
    for key in dict.fromkeys(key for values in settings for key in values):
        texts = [format_setting(values.get(key)) for values in settings]
        if len(set(texts)) > 1:
            rows[key] = texts
    names = [f"{number}. {record.name}" for number, record in enumerate(records, 1)]
    table = [(label, *cells) for label, cells in rows.items()]
    return pl.DataFrame(table, ["Run", *names], orient="row")


def _resolve_trial_record(run: Result | str | PathLike[str], project: Project) -> TrialRecord:
    if isinstance(run, Result):
        return TrialRecord.from_metrics(run.findings.trial)
    if Path(run).exists() or not project.is_declared:
        return TrialRecord.from_metrics(read_findings(Path(run)).trial)
    matches = [record for record in read_trial_records(project) if record.id.startswith(str(run))]
    if len(matches) != 1:
        raise OddsmithError(
            f"{run} is neither a directory nor the prefix of exactly one trial id; "
            f"it matches {len(matches)} ids.",
            "`oddsmith runs` lists the ids.",
        )
    return matches[0]
