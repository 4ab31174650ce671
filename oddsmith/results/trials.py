"""Records of every trial in a project, for the verdict's multiple-testing correction.

Each record is a separate file with a random suffix, so records from any number of processes and
machines merge in git without conflict. The files of one trial start with its id.
"""

import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import list_visible
from oddsmith._core.overrides import flatten_settings
from oddsmith._core.project import Project
from oddsmith._core.serialization import Record, compute_digest, read_versioned_json, write_json
from oddsmith.data_loaders.metadata import DataDescription
from oddsmith.engine.costs import Costs
from oddsmith.engine.ledger import Ledger
from oddsmith.engine.settings import RunSettings
from oddsmith.results.findings import TrialMetrics
from oddsmith.results.migrations import migrate_trial_record
from oddsmith.stats.multiple_testing import MultipleTestingCorrection

TRIAL_VERSION = 2


class TrialRecord(Record):
    """The stored settings and metrics of one trial.

    Attributes:
        id: The same for a rerun with the same settings, data and result, under any name.
        first_day, daily_pnl: These give the correlation between trials. A record of version 1
            has neither, and counts as independent.
    """

    id: str
    recorded_at: str
    name: str
    simulated: bool
    pnl: float
    pnl_p: float | None
    sharpe: float | None
    n_fills: int
    r2_os: float | None
    data: DataDescription
    strategy: dict[str, Any]
    costs: Costs
    run: RunSettings
    first_day: date | None = None
    daily_pnl: list[float] = Field(default_factory=list)

    @classmethod
    def from_metrics(cls, metrics: TrialMetrics, ledger: Ledger | None = None) -> Self:
        """Return the record of a trial. Without a `ledger`, it has no daily P&L."""
        trial_id = compute_digest(
            metrics.strategy | {"name": None, "origin": None},
            metrics.costs.model_dump(mode="json"),
            metrics.run.model_dump(mode="json"),
            (metrics.data.fingerprint, metrics.data.settings.cohort),
            (f"{metrics.pnl:.2f}", metrics.n_fills),
        )
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(
            **dict(metrics),
            r2_os=metrics.r2_os,
            id=trial_id,
            recorded_at=now,
            first_day=None if ledger is None else ledger.days["date"][0],
            daily_pnl=[] if ledger is None else ledger.days["pnl"].round(2).to_list(),
        )

    @property
    def family(self) -> str:
        """The group of trials that are corrected together. Simulated trials are a separate group."""
        cohort = self.data.settings.cohort
        return f"simulated_{cohort}" if self.simulated else cohort

    def flatten_all_settings(self) -> dict[str, Any]:
        """Return all settings, by the keys that `--set` takes."""
        strategy_settings = flatten_settings(self.strategy)
        settings = {
            key: strategy_settings[key]
            for key in strategy_settings
            if key.rpartition(".")[2] not in ("name", "origin")
        }
        for prefix, part in {
            "data.": self.data.settings,
            "costs.": self.costs,
            "run.": self.run,
        }.items():
            settings |= flatten_settings(part.model_dump(mode="json"), prefix)
        return settings


def record_trial(trial: TrialRecord, project: Project) -> None:
    """Store `trial` in a declared `project`, unless its id is already recorded."""
    directory = project.trials_directory / trial.family
    if project.is_declared and not any(directory.glob(f"{trial.id}-*.json")):
        content = {"format_version": TRIAL_VERSION, **trial.model_dump(mode="json")}
        write_json(directory / f"{trial.id}-{uuid.uuid4().hex[:12]}.json", content)


def find_comparable_trials(
    trial: TrialRecord, others: Iterable[TrialRecord], project: Project
) -> list[TrialRecord]:
    """Return `trial`, the `others`, and the recorded trials of its family, each once."""
    recorded = (
        _read_records(list_visible(project.trials_directory / trial.family, "*.json"))
        if project.is_declared
        else []
    )
    by_id = {record.id: record for record in (*recorded, *others, trial)}
    return [by_id[key] for key in sorted(by_id)]


def build_correction(trials: Sequence[TrialRecord]) -> MultipleTestingCorrection:
    """Return the multiple-testing correction for `trials`, given their daily P&L."""
    dated_trials = [trial for trial in trials if trial.first_day is not None]
    return MultipleTestingCorrection(
        stack_daily_pnls(dated_trials), extra_trial_count=len(trials) - len(dated_trials)
    )


def stack_daily_pnls(trials: Sequence[TrialRecord]) -> np.ndarray:
    """Return an array of days by trials, with 0 outside each trial's period."""
    days = [(trial.first_day or date.min).toordinal() for trial in trials]
    starts = [day - min(days) for day in days]
    ends = [start + len(trial.daily_pnl) for start, trial in zip(starts, trials, strict=True)]
    table = np.zeros((max(ends), len(trials)))
    for column, trial in enumerate(trials):
        table[starts[column] : ends[column], column] = trial.daily_pnl
    return table


def read_trial_records(project: Project) -> list[TrialRecord]:
    """Return each trial's earliest record, oldest first."""
    if not project.is_declared:
        raise OddsmithError(
            "Trials are recorded in a project, and the working directory is not in one.",
            "start one with `oddsmith init DIR`, and work inside it.",
        )
    files = list_visible(project.trials_directory, "*/*.json")
    return _read_records(path for path in files if path.parent.name != "openings")


def _read_records(files: Iterable[Path]) -> list[TrialRecord]:
    records = []
    for path in sorted(files):
        content = read_versioned_json(path, TRIAL_VERSION)
        try:
            records.append(TrialRecord(**migrate_trial_record(content)))
        except (KeyError, TypeError, ValueError) as error:
            raise OddsmithError(
                f"{path} is not a complete trial record.", "restore the file from git."
            ) from error
    earliest_records: dict[str, TrialRecord] = {}
    for record in sorted(records, key=lambda record: record.recorded_at):
        earliest_records.setdefault(record.id, record)
    return list(earliest_records.values())
