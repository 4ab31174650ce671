"""The interface of a pool of worker processes, and the pool on this machine."""

import importlib
import os
import pickle
import re
import sys
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from oddsmith._core.files import prepare_directory
from oddsmith._core.user_modules import isolate_imports
from oddsmith.research.worker import Payload, run_task

IDLE_TIMEOUT_SECONDS = 300
_THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)

# In the client: the executors of finished sweeps, by their thread limit.
_IDLE_EXECUTORS: defaultdict[int, list[ProcessPoolExecutor]] = defaultdict(list)
# In a worker: at most one payload, by its file.
_LOADED_PAYLOADS: dict[Path, Payload] = {}
_PAYLOAD_SCOPE = ExitStack()


class Slot(NamedTuple):
    """Capacity for one trial at a time. The slots of one `worker` share its memory."""

    worker: str
    number: int


class WorkerLostError(Exception):
    """A worker exited before it returned a response. The message gives the cause."""


class TaskFuture(Protocol):
    """What the futures of loky and Dask have in common."""

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...


class WorkerPool(Protocol):
    """Runs each task in a given slot, so that a crash can be attributed to a trial."""

    # Whether the workers can see other files than the client.
    is_remote: bool

    def get_slots(self) -> list[Slot]:
        """Return the slots of the workers that are alive."""

    def submit(self, slot: Slot, payload: Payload, pickled_task: bytes) -> TaskFuture:
        """Start `run_task` in `slot`, or raise `WorkerLostError`."""

    def get_response(self, slot: Slot, future: Any) -> bytes:
        """Return the result of a finished `future`, or raise `WorkerLostError`."""

    def close(self) -> None:
        """Cancel the running tasks, and free what the workers hold."""


class ProcessPool:
    """Local processes, which a later sweep reuses because starting one takes seconds.

    Each has its own executor, because loky stops all of an executor's processes if one exits.
    They load payloads from files, because loky replaces a process that is idle or has grown.
    """

    is_remote = False

    def __init__(self, process_count: int) -> None:
        self._process_count = process_count
        self._thread_limit = max(cpu_count() // process_count, 1)
        self._executors: dict[Slot, ProcessPoolExecutor] = {}
        self._futures: dict[Slot, Future[bytes]] = {}
        self._payload_files: dict[Slot, tuple[Payload, Path]] = {}
        self._directory = TemporaryDirectory(prefix="oddsmith-", ignore_cleanup_errors=True)

    def get_slots(self) -> list[Slot]:
        return [Slot("localhost", number) for number in range(self._process_count)]

    def submit(self, slot: Slot, payload: Payload, pickled_task: bytes) -> TaskFuture:
        path = self._write_payload(slot, payload)
        if slot not in self._executors:
            self._executors[slot] = self._acquire_executor()
        executor = self._executors[slot]
        try:
            self._futures[slot] = executor.submit(_run_local_task, path, pickled_task)
        except BrokenExecutor as error:
            raise self._remove_process(slot, error) from error
        # loky wakes its monitor thread before it replaces an idle process. Unless it is woken again,
        # it does not monitor the new process, and a crash leaves the future pending forever.
        with executor._shutdown_lock:
            executor._executor_manager_thread_wakeup.wakeup()
        return self._futures[slot]

    def get_response(self, slot: Slot, future: Future[bytes]) -> bytes:
        try:
            response = future.result()
        except BrokenExecutor as error:
            raise self._remove_process(slot, error) from error
        del self._futures[slot]
        return response

    def close(self) -> None:
        for slot, executor in self._executors.items():
            if slot in self._futures:
                executor.shutdown(kill_workers=True)
                continue
            with suppress(BrokenExecutor):
                executor.submit(_unload_payload)
                _IDLE_EXECUTORS[self._thread_limit].append(executor)
        self._directory.cleanup()

    def _get_environment(self) -> dict[str, str]:
        return dict.fromkeys(_THREAD_LIMIT_VARIABLES, str(self._thread_limit)) | os.environ

    def _acquire_executor(self) -> ProcessPoolExecutor:
        with suppress(IndexError):
            return _IDLE_EXECUTORS[self._thread_limit].pop()
        return ProcessPoolExecutor(1, timeout=IDLE_TIMEOUT_SECONDS, env=self._get_environment())

    def _write_payload(self, slot: Slot, payload: Payload) -> Path:
        """Return the file of `payload` and this process's state. It is deleted with `payload`."""
        path = next((x for other, x in self._payload_files.values() if other is payload), None)
        if path is None:
            path = Path(self._directory.name, uuid.uuid4().hex)
            with prepare_directory(path.parent), path.open("wb") as file:
                pickle.dump((payload, Path.cwd(), sys.path, self._get_environment()), file)
            weakref.finalize(payload, path.unlink, missing_ok=True)
        self._payload_files[slot] = payload, path
        return path

    def _remove_process(self, slot: Slot, error: BrokenExecutor) -> WorkerLostError:
        self._executors.pop(slot).shutdown(kill_workers=True)
        exit_code = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
        detail = f" with {exit_code[1]}" if exit_code else ""
        return WorkerLostError(f"A worker process was terminated{detail}")


def _run_local_task(payload_path: Path, pickled_task: bytes) -> bytes:
    """In a worker, run a task with the client's working directory, import path and environment."""
    if payload_path not in _LOADED_PAYLOADS:
        _unload_payload()
        payload, directory, import_path, environment = pickle.loads(payload_path.read_bytes())
        # The user's modules may be edited before the next sweep, so they are unloaded with this one.
        _PAYLOAD_SCOPE.enter_context(isolate_imports())
        os.chdir(directory)
        sys.path[:] = import_path
        os.environ.clear()
        os.environ.update(environment)
        importlib.invalidate_caches()
        _LOADED_PAYLOADS[payload_path] = payload
    return run_task(_LOADED_PAYLOADS[payload_path], pickled_task)


def _unload_payload() -> None:
    _LOADED_PAYLOADS.clear()
    _PAYLOAD_SCOPE.close()
