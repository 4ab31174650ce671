"""Collect the results of a sweep's trials, and store those that are known to be the client's."""

from collections.abc import Mapping
from math import isclose

from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project
from oddsmith._core.snapshot import ReadSnapshot
from oddsmith.research.checkpoint import Checkpoint
from oddsmith.research.trial import Trial, TrialFailure, TrialOutcome, TrialResult
from oddsmith.results.findings import TrialMetrics
from oddsmith.results.trials import TrialRecord, record_trial

PNL_TOLERANCE = 0.005


class ResultCollector:
    """Writes each result to the checkpoint and to the project's trial records.

    A trial with untracked inputs that ran on a cluster is held back until `verify_held_results`.

    Attributes:
        outcomes: Each finished trial's record or failure, by its index.
    """

    def __init__(
        self,
        trials: Mapping[int, Trial],
        snapshot: ReadSnapshot,
        checkpoint: Checkpoint,
        project: Project,
    ) -> None:
        self.outcomes: dict[int, TrialOutcome] = {}
        self._trials = trials
        self._snapshot = snapshot
        self._checkpoint = checkpoint
        self._project = project
        self._held_records: dict[str, dict[int, TrialRecord]] = {}

    def load_checkpoint(self) -> None:
        for index, trial in self._trials.items():
            if record := self._checkpoint.load_record(trial):
                self.outcomes[index] = record

    def add_result(self, index: int, result: TrialResult) -> None:
        trial = self._trials[index]
        self.outcomes[index] = result.outcome
        if isinstance(result.outcome, TrialFailure):
            return
        if trial.has_untracked_inputs and result.worker_directory is not None:
            self._held_records.setdefault(result.worker_directory, {})[index] = result.outcome
        else:
            record_trial(result.outcome, self._project)
        self._checkpoint.save_result(trial, result)

    def verify_held_results(self) -> None:
        """Repeat the best held trial of each worker directory here. If all agree, record them all."""
        for directory, records in self._held_records.items():
            index = find_best_index(records)
            outcome = self._trials[index].run(self._snapshot, hash_inputs=False).outcome
            _check_agreement(index, records[index], outcome, f"on the worker in {directory}")
        while self._held_records:
            for record in self._held_records.popitem()[1].values():
                record_trial(record, self._project)

    def verify_findings(self, index: int, record: TrialRecord, findings: TrialMetrics) -> None:
        """Raise, and clear the checkpoint, unless the report of a trial agrees with its `record`."""
        try:
            _check_agreement(index, record, findings, "in the sweep")
        except OddsmithError:
            for trial in self._trials.values():
                self._checkpoint.delete_entry(trial)
            raise


def find_best_index(records: Mapping[int, TrialRecord]) -> int:
    """Return the index of the record with the highest Sharpe ratio; the lowest index in a tie."""
    return max(sorted(records), key=lambda index: records[index].sharpe or float("-inf"))


def _check_agreement(
    index: int, record: TrialRecord, repeated: TrialOutcome | TrialMetrics, location: str
) -> None:
    if isinstance(repeated, TrialFailure):
        description = f"failed with {repeated.error}"
    elif repeated.n_fills == record.n_fills and isclose(
        repeated.pnl, record.pnl, abs_tol=PNL_TOLERANCE
    ):
        return
    else:
        description = f"made {repeated.pnl:,.2f} in {repeated.n_fills:,} fills"
    raise OddsmithError(
        f"Trial {index + 1} made {record.pnl:,.2f} in {record.n_fills:,} fills {location}, but "
        f"{description} when the client repeated it.",
        "read files with read_table or outside, which give every trial the client's table, and "
        "seed anything random. On a cluster, check that the workers have the client's files.",
    )
