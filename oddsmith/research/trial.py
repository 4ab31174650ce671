"""Run one trial of a sweep, and hash the values that it read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import polars as pl

from oddsmith._core.console import hide_progress
from oddsmith._core.errors import summarize_error
from oddsmith._core.serialization import Record, compute_digest
from oddsmith._core.snapshot import ReadSnapshot
from oddsmith.backtest.evaluation import compute_trial_metrics
from oddsmith.backtest.execution import Backtest
from oddsmith.results.trials import TrialRecord


class TrialFailure(Record):
    """Why a trial could not be run."""

    error: str
    hint: str = "try one with `oddsmith run` to see the full message."

    @classmethod
    def from_exception(cls, error: Exception) -> Self:
        return cls(error=f"{type(error).__name__}: {summarize_error(error)}")


type TrialOutcome = TrialRecord | TrialFailure


class TrialResult(NamedTuple):
    """The outcome of a trial.

    Attributes:
        input_hash: The hash of the values that it read, if that was requested and is known.
        worker_directory: For a trial that ran on a cluster, the host and working directory.
    """

    outcome: TrialOutcome
    input_hash: str | None = None
    worker_directory: str | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """A backtest with a frozen strategy, and what its result can depend on.

    Attributes:
        calls_user_functions: Its input values can differ between two evaluations or two hosts.
        has_untracked_inputs: It runs user code that can read more than its input values.
    """

    backtest: Backtest
    calls_user_functions: bool
    has_untracked_inputs: bool

    @classmethod
    def from_backtest(cls, backtest: Backtest) -> Self:
        """Build the expressions of `backtest` here, so that no worker reads their files."""
        strategy = backtest.strategy.freeze(backtest.run_settings)
        frozen = Backtest(strategy, backtest.data, backtest.costs, backtest.run_settings)
        return cls(frozen, frozen.calls_user_functions(), frozen.has_untracked_inputs())

    def compute_input_hash(self) -> str | None:
        """Return a hash of the input values in this process, or None if they raise an error."""
        try:
            with hide_progress():
                return hash_columns(self.backtest.evaluate_inputs())
        except Exception:  # `run` reports the error, if the strategy evaluates that input.
            return None

    def run(self, snapshot: ReadSnapshot, *, hash_inputs: bool) -> TrialResult:
        """Execute the backtest, with `read_table` served from `snapshot`."""
        with snapshot.activate(), hide_progress():
            # The data caches these columns, so the execution gets the values that were hashed.
            input_hash = self.compute_input_hash() if hash_inputs else None
            try:
                execution = self.backtest.execute()
                record = TrialRecord.from_metrics(
                    compute_trial_metrics(self.backtest, execution), execution.ledger
                )
            except Exception as error:  # One bad setting must not stop the other trials.
                return TrialResult(TrialFailure.from_exception(error))
            # An evicted column or a signal formula is built again, perhaps from an edited file.
            if input_hash and self.calls_user_functions and self.compute_input_hash() != input_hash:
                input_hash = None
            return TrialResult(record, input_hash)


def hash_columns(columns: Iterable[pl.Series]) -> str:
    """Return a hash of the types, values and row order of `columns`, for one polars version."""
    parts = []
    for column in columns:
        # Categorical codes depend on what else the process has read.
        values = column.cast(pl.String) if column.dtype == pl.Categorical else column
        row_hashes = values.to_frame("value").with_row_index().hash_rows().to_numpy()
        parts.append((str(column.dtype), len(column), int(row_hashes.sum())))
    return compute_digest(parts)
