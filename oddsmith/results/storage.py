"""A run on disk: summary.json, a Parquet file for each table, and the user's source files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.serialization import read_versioned_json
from oddsmith.models import Forecasts
from oddsmith.models.estimators.tuning_path import TuningPath
from oddsmith.models.walk_forward.labelled_rows import LabelledRows
from oddsmith.results.findings import Findings
from oddsmith.results.migrations import TABLES_ADDED_IN_VERSION_2, migrate_version_1_tables
from oddsmith.results.run_record import RunRecord
from oddsmith.results.summary import FORMAT_VERSION, from_summary, to_summary

SUMMARY_FILE = "summary.json"
SOURCE_DIRECTORY = "source"
TABLES = (
    "fills",
    "settlements",
    "orders",
    "equity",
    "markets",
    "bets",
    "bet_inputs",
    "baselines",
    "exclusions",
    "indicators",
    "correlations",
    "prices",
    "categories",
    "calibration",
)
# The file of each table of `Forecasts`.
MODEL_TABLES = {
    "table": "forecasts",
    "refits": "refits",
    "coefficients": "coefficients",
    "features": "features",
    "markets": "forecast_markets",
}
# The two files of each pair of tables that `Forecasts` may have.
SAMPLE_TABLES = ("sample_features", "sample_rows")
TUNING_TABLES = ("tuning_curve", "tuning_coefficients")
_ALL_TABLES = *TABLES, *MODEL_TABLES.values(), *SAMPLE_TABLES, *TUNING_TABLES, "trials"
RUN_FILES = [SUMMARY_FILE, *(f"{name}.parquet" for name in _ALL_TABLES)]


def write_run(result: RunRecord, directory: Path) -> None:
    """Write all that `read_run` reads into the empty `directory`."""
    tables = {name: getattr(result, name) for name in TABLES}
    if result.trials is not None:
        tables["trials"] = result.trials
    if result.forecasts is not None:
        tables |= {file: getattr(result.forecasts, name) for name, file in MODEL_TABLES.items()}
        tables |= dict(zip(SAMPLE_TABLES, result.forecasts.sample or (), strict=False))
        tables |= dict(zip(TUNING_TABLES, result.forecasts.tuning or (), strict=False))

    metadata = {"simulated": json.dumps(result.findings.trial.simulated)}
    for name, table in tables.items():
        table.write_parquet(directory / f"{name}.parquet", compression="snappy", metadata=metadata)

    for name, text in serialize_rerun_files(result).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


def serialize_rerun_files(result: RunRecord) -> dict[str, str]:
    """Return the text of a run's summary and source files, by their paths in its directory."""
    summary = to_summary(result.findings) | {"sources": list(result.sources)}
    sources = {f"{SOURCE_DIRECTORY}/{name}": code for name, code in result.sources.items()}
    return {SUMMARY_FILE: json.dumps(summary, indent=2, allow_nan=False) + "\n", **sources}


def read_run[T: RunRecord](directory: Path, record_type: type[T]) -> T:
    """Read the run that is saved in `directory`, as a `record_type`. No code is run."""
    findings, summary = _read_summary(directory)
    if summary["format_version"] == 1:
        names = (name for name in TABLES if name not in TABLES_ADDED_IN_VERSION_2)
        tables = migrate_version_1_tables({name: _read_table(directory, name) for name in names})
    else:
        tables = {name: _read_table(directory, name) for name in TABLES}
    return record_type(
        findings=findings,
        **tables,  # type: ignore[arg-type]
        sources=_read_sources(directory / SOURCE_DIRECTORY, summary.get("sources", [])),
        forecasts=_read_forecasts(directory, findings),
        trials=None if findings.sweep is None else _read_table(directory, "trials"),
    )


def read_findings(directory: Path) -> Findings:
    """Read the findings of the run in `directory`, without its tables."""
    findings, _ = _read_summary(directory)
    return findings


def get_source_directory(directory: Path) -> Path:
    """Return the directory of the user's source files in the saved run `directory`."""
    return directory / SOURCE_DIRECTORY


def _read_summary(directory: Path) -> tuple[Findings, dict[str, Any]]:
    summary = read_versioned_json(directory / SUMMARY_FILE, FORMAT_VERSION)
    try:
        return from_summary(summary), summary
    except (LookupError, TypeError, ValueError) as error:
        raise OddsmithError(
            f"{directory / SUMMARY_FILE} is not a complete summary ({summarize_error(error)}).",
            "copy the directory again, or rerun.",
        ) from error


def _read_table(directory: Path, name: str) -> pl.DataFrame:
    try:
        return pl.read_parquet(directory / f"{name}.parquet", glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise OddsmithError(
            f"{directory} has no readable {name}.parquet.", "copy the directory again, or rerun."
        ) from error


def _read_forecasts(directory: Path, findings: Findings) -> Forecasts | None:
    if findings.trial.model is None:
        return None
    sample, tuning = (
        [_read_table(directory, name) for name in pair]
        if (directory / f"{pair[0]}.parquet").exists()
        else []
        for pair in (SAMPLE_TABLES, TUNING_TABLES)
    )
    return Forecasts(
        target=findings.trial.model.target,
        schedule=findings.trial.model.schedule,
        scores=findings.trial.model.scores,
        rows=np.empty(0, dtype=int),
        simulated=findings.trial.simulated,
        sample=LabelledRows(*sample) if sample else None,
        sample_share=findings.trial.model.sample_share,
        tuning=TuningPath(*tuning) if tuning else None,
        fits=None,
        **{name: _read_table(directory, file) for name, file in MODEL_TABLES.items()},
    )


def _read_sources(directory: Path, names: list[str]) -> dict[str, str]:
    """Read the files `names`, but only those inside `directory`, since a summary can list any."""
    files = {
        path.relative_to(directory).as_posix(): path for path in sorted(directory.rglob("*.py"))
    }
    return {name: path.read_text(encoding="utf-8") for name, path in files.items() if name in names}
