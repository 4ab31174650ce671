"""What a worker process receives, runs and returns."""

import pickle
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import cloudpickle

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.snapshot import ReadRequest, ReadSnapshot, SnapshotMiss
from oddsmith._core.user_modules import register_user_modules_by_value
from oddsmith.research.trial import Trial, TrialResult


class Payload:
    """The pickled trials of one data set. A worker loads them once, so they share its caches.

    Attributes:
        tables: On a worker, the client's tables that it has received.
    """

    def __init__(self, content: bytes) -> None:
        self.tables: dict[ReadRequest, Any] = {}
        self._content = content
        self._trials: dict[int, Trial] | None = None
        self._lock = Lock()

    @classmethod
    def from_trials(cls, trials: Mapping[int, Trial]) -> Payload:
        try:
            with register_user_modules_by_value():
                return cls(cloudpickle.dumps(trials))
        except (pickle.PicklingError, TypeError) as error:
            raise OddsmithError(
                f"Cannot send the strategy to a worker process: {summarize_error(error)}.",
                "create that object inside a method, or pass --workers 1 without --cluster.",
            ) from error

    def load_trial(self, index: int) -> Trial:
        with self._lock:
            if self._trials is None:
                self._trials = pickle.loads(self._content)
            return self._trials[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return Payload, (self._content,)


class Task(NamedTuple):
    """A request to run the trial at `index`, with any `tables` that the worker was missing."""

    trial_index: int
    hash_inputs: bool
    tables: dict[ReadRequest, Any]


class Response(NamedTuple):
    """The `result` of a task, or else the `missing_request` that only the client can read."""

    result: TrialResult | None
    missing_request: ReadRequest | None
    directory: str


def run_task(payload: Payload, pickled_task: bytes) -> bytes:
    """Run a pickled `Task` and return a pickled `Response`. Dask would traverse other types."""
    task: Task = pickle.loads(pickled_task)
    trial = payload.load_trial(task.trial_index)
    payload.tables.update(task.tables)
    snapshot = ReadSnapshot(payload.tables, is_replica=True)
    result = None
    with suppress(SnapshotMiss):
        result = trial.run(snapshot, hash_inputs=task.hash_inputs)
    if snapshot.missing_request is not None:  # A bare `except` may have caught the miss.
        result = None
    sys.stdout.flush()  # Else a callback's output would appear only when the worker exits.
    directory = f"{socket.gethostname()}:{Path.cwd()}"
    return cloudpickle.dumps(Response(result, snapshot.missing_request, directory))
