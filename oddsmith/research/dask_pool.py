"""A pool of the workers of a Dask cluster."""

import logging
import time
from concurrent.futures import CancelledError
from typing import Any

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.versions import get_code_versions
from oddsmith.research.pools import Slot, TaskFuture, WorkerLostError
from oddsmith.research.worker import Payload, run_task

CONNECT_TIMEOUT_SECONDS = 10
REQUEST_TIMEOUT_SECONDS = 60
REFRESH_INTERVAL_SECONDS = 0.5


class DaskPool:
    """Pins each task to a worker. Otherwise Dask would retry a trial that kills workers on others.

    Args:
        cluster: A Dask client, or what `Client` takes, such as a scheduler's address.
    """

    is_remote = True

    def __init__(self, cluster: Any) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise OddsmithError("Dask is not installed.", 'run pip install ".[cluster]".') from None
        self._owns_client = not isinstance(cluster, Client)
        self._client = cluster
        try:
            if self._owns_client:
                self._client = Client(
                    cluster, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
                )
        except (OSError, ValueError) as error:
            raise OddsmithError(
                f"Cannot reach the Dask scheduler {cluster}: {summarize_error(error)}.",
                "check its address, or leave out --cluster to use this machine's cores.",
            ) from error
        self._thread_counts: dict[str, int] = {}
        self._next_refresh_time = 0.0
        self._scattered: dict[Slot, tuple[Payload, Any]] = {}
        self._demand_future: Any = None

    def get_slots(self) -> list[Slot]:
        self._check_connection()
        if time.monotonic() >= self._next_refresh_time:
            self._refresh_workers()
        counts = self._thread_counts.items()
        return [Slot(address, number) for address, count in counts for number in range(count)]

    def submit(self, slot: Slot, payload: Payload, pickled_task: bytes) -> TaskFuture:
        try:
            scattered = self._scatter(slot, payload)
            return self._client.submit(
                run_task, scattered, pickled_task, workers=[slot.worker], pure=False
            )
        except (CancelledError, KeyError, OSError) as error:  # KeyError: the address is unknown.
            raise self._remove_worker(slot.worker) from error

    def get_response(self, slot: Slot, future: Any) -> bytes:
        from distributed import KilledWorker

        try:
            return future.result(timeout=REQUEST_TIMEOUT_SECONDS)
        except (CancelledError, KilledWorker, TimeoutError) as error:
            raise self._remove_worker(slot.worker) from error

    def close(self) -> None:
        from distributed.utils import silence_logging_cmgr

        # Dask cancels the tasks that depend on a future once it is cancelled.
        futures = [future for _, future in self._scattered.values()]
        self._scattered.clear()
        self._demand_future = None
        if self._owns_client:
            # A client that is closed while it reconnects logs a traceback.
            with silence_logging_cmgr(logging.CRITICAL):
                self._client.close()
        elif futures and self._client.status == "running":
            self._client.cancel(futures)

    def _scatter(self, slot: Slot, payload: Payload) -> Any:
        """Return a future of `payload` on the worker of `slot`, sending it unless it is there."""
        for other_slot, (other_payload, future) in self._scattered.items():
            if (
                other_slot.worker == slot.worker
                and other_payload is payload
                and not future.cancelled()
            ):
                break
        else:
            future = self._client.scatter(payload, workers=[slot.worker], hash=False)
        self._scattered[slot] = payload, future
        return future

    def _refresh_workers(self) -> None:
        try:
            thread_counts = self._client.nthreads(callback_timeout=REQUEST_TIMEOUT_SECONDS)
        except (OSError, CancelledError) as error:
            raise _create_connection_error(summarize_error(error)) from error
        new_addresses = sorted(thread_counts.keys() - self._thread_counts.keys())
        for address in self._check_versions(new_addresses):
            del thread_counts[address]
        self._thread_counts = thread_counts
        self._next_refresh_time = time.monotonic() + REFRESH_INTERVAL_SECONDS
        if not thread_counts and self._demand_future is None:
            # An adaptive cluster starts a worker only when it has a task.
            self._demand_future = self._client.submit(int, pure=False)

    def _check_versions(self, addresses: list[str]) -> list[str]:
        """Raise unless the workers have the client's versions. Return the unreachable ones."""
        if not addresses:
            return []
        try:
            responses = self._client.run(get_code_versions, workers=addresses, on_error="return")
        except (OSError, CancelledError) as error:
            raise _create_connection_error(summarize_error(error)) from error
        expected = get_code_versions()
        unreachable = [x for x in addresses if isinstance(responses.get(x, OSError()), OSError)]
        for address, versions in responses.items():
            if address in unreachable or versions == expected:
                continue
            if isinstance(versions, BaseException):
                difference = f"cannot import this version of oddsmith ({summarize_error(versions)})"
            else:
                name = next(name for name in expected if versions.get(name) != expected[name])
                difference = f"has {name} {versions.get(name)}, and the client {expected[name]}"
            raise OddsmithError(
                f"The Dask worker {address} {difference}.",
                "install the client's versions on the workers, and restart them.",
            )
        return unreachable

    def _remove_worker(self, address: str) -> WorkerLostError:
        self._check_connection()
        self._thread_counts.pop(address, None)
        self._scattered = {x: entry for x, entry in self._scattered.items() if x.worker != address}
        return WorkerLostError(f"The Dask worker {address} was terminated or disconnected")

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise _create_connection_error(f"the client's status is {self._client.status!r}")


def _create_connection_error(cause: str) -> OddsmithError:
    return OddsmithError(
        f"Lost the connection to the Dask scheduler: {cause}.",
        "restart the scheduler, or leave out --cluster to use this machine's cores.",
    )
