"""Run a sweep's trials on threads, local processes or a Dask cluster."""

import logging
import pickle
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from joblib import Parallel, cpu_count, delayed

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.parallel import limit_blas_threads
from oddsmith._core.snapshot import ReadSnapshot
from oddsmith.research.checkpoint import Checkpoint
from oddsmith.research.dask_pool import DaskPool
from oddsmith.research.pools import ProcessPool, Slot, TaskFuture, WorkerLostError, WorkerPool
from oddsmith.research.trial import Trial, TrialFailure, TrialResult
from oddsmith.research.trial_queue import TrialQueue, group_trials
from oddsmith.research.worker import Payload, Response, Task
from oddsmith.results.trials import TrialRecord

logger = logging.getLogger(__name__)

WORKER_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.2
# A trial fails once this many workers have exited while they ran it.
MAX_CRASHES_PER_TRIAL = 2
# The sweep stops if this many trials, and one more for each slot, crash before any finishes.
MAX_INITIAL_CRASHES = 4
# Each miss restarts the trial, so one that reads more tables runs on the client.
MAX_SNAPSHOT_MISSES = 3
CRASH_HINT = (
    "the usual cause is a lack of memory. Use fewer workers or less data, or try one trial with "
    "`oddsmith run`."
)

type IndexedResult = tuple[int, TrialResult]


def run_trials(
    trials: Mapping[int, Trial],
    snapshot: ReadSnapshot,
    checkpoint: Checkpoint,
    worker_count: int | None,
    cluster: Any,
) -> Generator[IndexedResult]:
    """Yield the index and result of each trial as it finishes."""
    if not trials:
        return
    worker_count = worker_count or cpu_count()
    if worker_count < 0:  # As in joblib: -1 is all cores, and -2 all but one.
        worker_count = max(cpu_count() + 1 + worker_count, 1)
    # Threads share all caches, but Python code holds the global interpreter lock.
    runs_python = any(trial.backtest.strategy.get_traits().runs_python for trial in trials.values())
    if cluster is None and not (runs_python and worker_count > 1):
        yield from _run_in_threads(trials, snapshot, checkpoint, worker_count)
        return
    pool = ProcessPool(worker_count) if cluster is None else DaskPool(cluster)
    with closing(pool):
        yield from Dispatcher(trials, snapshot, checkpoint, pool).run()


def _run_in_threads(
    trials: Mapping[int, Trial], snapshot: ReadSnapshot, checkpoint: Checkpoint, thread_count: int
) -> Iterator[IndexedResult]:
    def run_trial(index: int) -> IndexedResult:
        return index, trials[index].run(snapshot, hash_inputs=checkpoint.accepts(trials[index]))

    parallel = Parallel(thread_count, "threading", return_as="generator_unordered", batch_size=1)
    with limit_blas_threads():
        yield from parallel(delayed(run_trial)(x) for group in group_trials(trials) for x in group)


class _Assignment(NamedTuple):
    trial_index: int
    future: TaskFuture


class Dispatcher:
    """Feeds a pool one trial per slot, supplies the client's tables, and recovers from crashes.

    A trial whose worker exits is retried after all others, with no other trial on its worker.
    """

    def __init__(
        self,
        trials: Mapping[int, Trial],
        snapshot: ReadSnapshot,
        checkpoint: Checkpoint,
        pool: WorkerPool,
    ) -> None:
        self._trials = trials
        self._snapshot = snapshot
        self._checkpoint = checkpoint
        self._pool = pool
        self._crash_counts = {i: checkpoint.load_crash_count(trial) for i, trial in trials.items()}
        self._queue = TrialQueue({i: x for i, x in trials.items() if not self._crash_counts[i]})
        self._retries = [index for index, count in self._crash_counts.items() if count]
        self._assignments: dict[Slot, _Assignment] = {}
        self._done_futures: SimpleQueue[tuple[Slot, TaskFuture]] = SimpleQueue()
        self._payloads: WeakValueDictionary[int, Payload] = WeakValueDictionary()
        self._miss_counts: Counter[int] = Counter()
        self._results: list[IndexedResult] = []
        self._crash_causes: list[str] = []
        self._max_slot_count = 0
        self._has_response = False
        self._has_warned_of_files = False

    def run(self) -> Iterator[IndexedResult]:
        """Yield the index and result of each trial as it finishes."""
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while self._queue or self._retries or self._assignments:
            slots = self._pool.get_slots()
            self._max_slot_count = max(self._max_slot_count, len(slots))
            for slot in self._assignments.keys() - slots:
                cause = f"The worker {slot.worker} was terminated or disconnected"
                self._handle_crash(self._assignments.pop(slot).trial_index, cause)
            if slots:
                self._assign_trials(slots)
            elif time.monotonic() > deadline:
                self._handle_empty_pool()
            self._receive_response()
            while self._results:
                yield self._results.pop()
            if slots:
                deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS

    def _assign_trials(self, slots: list[Slot]) -> None:
        for slot in slots:
            if slot in self._assignments:
                continue
            if self._queue:
                self._submit(slot, self._queue.pop(slot))
            elif self._retries and all(x.worker != slot.worker for x in self._assignments):
                index = min(self._retries, key=self._crash_counts.__getitem__)
                self._retries.remove(index)
                self._submit(slot, index)

    def _submit(self, slot: Slot, index: int, *, send_tables: bool = False) -> None:
        trial = self._trials[index]
        hash_inputs = self._checkpoint.accepts(trial) or self._must_compare_inputs(trial)
        task = Task(index, hash_inputs, self._snapshot.values if send_tables else {})
        try:
            future = self._pool.submit(slot, self._get_payload(trial), pickle.dumps(task))
        except WorkerLostError as error:
            self._handle_crash(index, str(error))
            return
        self._assignments[slot] = _Assignment(index, future)
        future.add_done_callback(lambda done: self._done_futures.put((slot, done)))

    def _get_payload(self, trial: Trial) -> Payload:
        data = trial.backtest.data
        payload = self._payloads.get(id(data))
        if payload is None:
            trials = {i: other for i, other in self._trials.items() if other.backtest.data is data}
            payload = self._payloads[id(data)] = Payload.from_trials(trials)
        return payload

    def _receive_response(self) -> None:
        try:
            slot, future = self._done_futures.get(timeout=POLL_INTERVAL_SECONDS)
        except Empty:
            return
        if slot not in self._assignments or self._assignments[slot].future is not future:
            return  # Its worker has already been reported as lost.
        index = self._assignments.pop(slot).trial_index
        try:
            response: Response = pickle.loads(self._pool.get_response(slot, future))
        except WorkerLostError as error:
            self._handle_crash(index, str(error))
            return
        except OddsmithError:
            raise
        except Exception as error:  # A trial's own errors are in its response.
            raise OddsmithError(
                f"The worker {slot.worker} cannot load the strategy: "
                f"{type(error).__name__}: {summarize_error(error)}.",
                "install the libraries that it imports on the workers, or pass --workers 1 "
                "without --cluster.",
            ) from error
        self._has_response = True
        if response.result is None:
            self._handle_miss(slot, index, response)
        else:
            self._add_result(
                index, self._validate_result(index, response.result, response.directory)
            )

    def _handle_miss(self, slot: Slot, index: int, response: Response) -> None:
        """Resubmit the trial with the client's tables, or else run it on the client."""
        self._miss_counts[index] += 1
        if response.missing_request and self._miss_counts[index] <= MAX_SNAPSHOT_MISSES:
            # If the read fails, the strategy must get the error: it may handle it.
            with suppress(Exception):
                self._snapshot.read(response.missing_request)
            if response.missing_request in self._snapshot.values:
                self._submit(slot, index, send_tables=True)
                return
        self._add_result(index, self._run_on_client(index))

    def _must_compare_inputs(self, trial: Trial) -> bool:
        return self._pool.is_remote and trial.calls_user_functions

    def _validate_result(self, index: int, result: TrialResult, directory: str) -> TrialResult:
        """Return `result`, or the client's own if the worker may have read other files."""
        trial = self._trials[index]
        if not self._pool.is_remote:
            return result
        if isinstance(result.outcome, TrialFailure):
            is_valid = not (trial.calls_user_functions or trial.has_untracked_inputs)
        else:
            is_valid = not self._must_compare_inputs(trial) or (
                result.input_hash == trial.compute_input_hash()
            )
        if is_valid:
            return result._replace(worker_directory=directory)
        result = self._run_on_client(index)
        if isinstance(result.outcome, TrialRecord) and not self._has_warned_of_files:
            self._has_warned_of_files = True
            logger.warning(
                "The worker in %s does not read the client's values, so such trials run on the "
                "client. Read files with read_table or outside to have them sent to the workers.",
                directory,
            )
        return result

    def _run_on_client(self, index: int) -> TrialResult:
        trial = self._trials[index]
        return trial.run(self._snapshot, hash_inputs=self._checkpoint.accepts(trial))

    def _add_result(self, index: int, result: TrialResult) -> None:
        self._results.append((index, result))

    def _handle_crash(self, index: int, cause: str) -> None:
        self._crash_counts[index] += 1
        self._checkpoint.save_crash_count(self._trials[index], self._crash_counts[index])
        self._crash_causes.append(cause)
        if self._crash_counts[index] >= MAX_CRASHES_PER_TRIAL:
            self._fail_trial(index, cause)
            return
        self._retries.append(index)
        logger.warning("%s during trial %d, which is retried last.", cause, index + 1)
        if self._has_response:
            return
        if len(self._crash_causes) >= MAX_INITIAL_CRASHES + self._max_slot_count:
            raise OddsmithError(
                f"{cause}. {len(self._crash_causes)} trials have lost their worker, and none has "
                "finished.",
                CRASH_HINT,
            )
        self._queue.shuffle()  # Adjacent trials tend to share the setting that causes a crash.

    def _fail_trial(self, index: int, cause: str) -> None:
        error = f"{cause}. This trial has lost {self._crash_counts[index]} workers"
        self._add_result(index, TrialResult(TrialFailure(error=error, hint=CRASH_HINT)))

    def _handle_empty_pool(self) -> None:
        """Raise, unless all that is left are trials that failed in an earlier run of the sweep."""
        has_failed = [self._crash_counts[i] >= MAX_CRASHES_PER_TRIAL for i in self._retries]
        if self._queue or not all(has_failed):
            cause = f"{self._crash_causes[-1]}. " if self._crash_causes else ""
            raise OddsmithError(
                f"{cause}The Dask scheduler has had no workers for {WORKER_TIMEOUT_SECONDS} seconds.",
                "start some with `dask worker ADDRESS`, or leave out --cluster to use this "
                "machine's cores.",
            )
        while self._retries:
            self._fail_trial(self._retries.pop(), "No worker is left")
