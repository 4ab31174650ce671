import os
import time

import pytest

from oddsmith.research import pools


def test_process_pool_detects_crash_of_worker_restarted_after_idle_timeout(monkeypatch):
    monkeypatch.setattr(pools, "IDLE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(pools, "_IDLE_EXECUTORS", {1: []})
    monkeypatch.setattr(pools, "_run_local_task", lambda _, task: os._exit(1) if task else task)
    start_processes = pools.ProcessPoolExecutor._adjust_process_count

    def start_processes_slowly(executor):
        time.sleep(0.2)  # Lets loky's monitor thread list the processes before the new one exists.
        start_processes(executor)

    monkeypatch.setattr(pools.ProcessPoolExecutor, "_adjust_process_count", start_processes_slowly)
    pool = pools.ProcessPool(os.cpu_count())
    slot = pool.get_slots()[0]
    payload = set()  # Any object that supports pickling and weak references.
    try:
        assert pool.get_response(slot, pool.submit(slot, payload, b"")) == b""
        while pool._executors[slot]._processes:
            time.sleep(0.05)
        time.sleep(1)  # Lets the monitor thread join the idle process and wait again.
        future = pool.submit(slot, payload, b"crash")
        assert future.exception(timeout=15) is not None
        with pytest.raises(pools.WorkerLostError, match="was terminated"):
            pool.get_response(slot, future)
    finally:
        pool.close()
