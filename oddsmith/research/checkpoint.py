"""Store each finished trial, so that an interrupted sweep can resume."""

from dataclasses import fields
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Literal

import polars as pl

from oddsmith._core.serialization import Record, compute_digest, write_json
from oddsmith._core.versions import get_code_versions
from oddsmith.data_loaders import MarketData
from oddsmith.research.trial import Trial, TrialResult, hash_columns
from oddsmith.results.trials import TrialRecord

DIRECTORY_NAME = ".finished"
# These fields of `MarketData` only describe how it was read.
_DESCRIPTIVE_FIELDS = ("exclusions", "examples", "reading")


class CheckpointEntry(Record):
    """The stored state of one trial.

    Attributes:
        input_hash: The hash of the values that `record` was computed from.
        crash_count: How many workers have exited while they ran the trial.
    """

    format_version: Literal[1] = 1
    record: TrialRecord | None = None
    input_hash: str | None = None
    crash_count: int = 0


class Checkpoint:
    """A file for each trial, named after its settings, its data and the versions of the code.

    Args:
        output_directory: That of the sweep. With None, nothing is stored.
    """

    def __init__(self, output_directory: str | PathLike[str] | None) -> None:
        self.directory = (
            None if output_directory is None else Path(output_directory, DIRECTORY_NAME)
        )
        self._get_versions = cache(get_code_versions)
        self._hash_data = cache(_hash_data)

    def accepts(self, trial: Trial) -> bool:
        """Return whether the result of `trial` can be stored."""
        return self.directory is not None and not trial.has_untracked_inputs

    def load_record(self, trial: Trial) -> TrialRecord | None:
        """Return the stored record of `trial`, if its input values are the same now."""
        entry = self._read_entry(trial)
        if entry.input_hash is None or not self.accepts(trial):
            return None
        return entry.record if entry.input_hash == trial.compute_input_hash() else None

    def load_crash_count(self, trial: Trial) -> int:
        return self._read_entry(trial).crash_count

    def save_result(self, trial: Trial, result: TrialResult) -> None:
        """Store `result` if it can be resumed. Otherwise delete the trial's older entry."""
        if isinstance(result.outcome, TrialRecord) and result.input_hash and self.accepts(trial):
            entry = CheckpointEntry(record=result.outcome, input_hash=result.input_hash)
            self._write_entry(trial, entry)
        else:
            self.delete_entry(trial)

    def save_crash_count(self, trial: Trial, crash_count: int) -> None:
        self._write_entry(trial, CheckpointEntry(crash_count=crash_count))

    def delete_entry(self, trial: Trial) -> None:
        if path := self._get_path(trial):
            path.unlink(missing_ok=True)

    def _read_entry(self, trial: Trial) -> CheckpointEntry:
        path = self._get_path(trial)
        try:
            return CheckpointEntry.model_validate_json(path.read_bytes() if path else "{}")
        except OSError, ValueError:  # A missing or damaged entry only means that the trial runs.
            return CheckpointEntry()

    def _write_entry(self, trial: Trial, entry: CheckpointEntry) -> None:
        if path := self._get_path(trial):
            write_json(path, entry.model_dump(mode="json"))

    def _get_path(self, trial: Trial) -> Path | None:
        if self.directory is None:
            return None
        backtest = trial.backtest
        settings = backtest.strategy, backtest.costs, backtest.run_settings
        key = compute_digest(
            self._get_versions(),
            self._hash_data(backtest.data),
            [type(part).__qualname__ for part in backtest.strategy.get_traits().parts],
            [part.model_dump(mode="json", fallback=repr) for part in settings],
        )
        return self.directory / f"{key}.json"


def _hash_data(data: MarketData) -> str:
    """Hash every field. `fingerprint` omits some, such as the legs of events with many winners."""
    parts: list[object] = []
    for field in fields(data):
        value = getattr(data, field.name)
        if not field.init or field.name in _DESCRIPTIVE_FIELDS:
            continue
        if isinstance(value, pl.DataFrame):
            frame = value.sort(pl.all()) if field.name == "legs" else value
            parts.append((frame.columns, hash_columns(frame)))
        else:
            parts.append(str(value))
    return compute_digest(parts)
