"""Workers compute from the client's values, and losing one loses no other trial."""

import importlib
import os
import pickle
import signal
from pathlib import Path
from threading import Lock

import dask
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import CallbackStrategy, RuleStrategy
from oddsmith.data_loaders import read_table
from oddsmith.research import dispatch, pools, result_collector, sweep, trials
from oddsmith.research.pools import ProcessPool, WorkerLostError
from oddsmith.research.trial import Trial
from tests.research import table_routes as routes
from tests.research.table_routes import SINGLE_TRIAL, SPACE, compute_pnls, write_table

DATA = routes.load_data()
MOMENTUM = strategies.get("momentum")
STAKES = {"run.stake": [10, 20, 30, 40]}
# Only the client can evaluate these correctly: their functions open the file on each evaluation.
CLIENT_ONLY_ROUTES = ("indicator_function_direct_read", "array_function_direct_read")


class Crashing(CallbackStrategy):
    """Kills its worker: always with crash="always", and the first time with crash="once"."""

    crash: str = "never"
    client_pid: int = os.getpid()

    def on_bar(self, bar, portfolio):
        if self.crash != "never" and os.getpid() != self.client_pid:
            marker = Path("crashed")
            if self.crash == "always" or not marker.exists():
                marker.touch()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        portfolio.target(bar.market_id, 1)


class ManyTables(routes.TableCallback):
    def read_side(self):
        return sum(read_table(f"{number}.csv")["x"][0] for number in range(20)) / 20


class Locking(RuleStrategy):
    lock: object = None


class LazyImport(routes.TableCallback):
    def read_side(self):
        return importlib.import_module("lazy_helper").SIDE


def start_cluster(**options):
    return LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )


def start_thread_cluster(worker_count=1):
    return start_cluster(n_workers=worker_count, threads_per_worker=1, processes=False)


@pytest.fixture(autouse=True)
def client_directory(project):
    write_table(1)


@pytest.fixture(scope="module")
def shared_client():
    with (
        # Else the cluster closes a nanny that is restarting its worker 15 seconds after a crash.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        start_cluster(n_workers=1, threads_per_worker=2) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client, tmp_path):
    """A Dask client whose one worker process runs in the empty directory `worker`."""
    (tmp_path / "worker").mkdir()
    shared_client.wait_for_workers(1, timeout=120)
    shared_client.run(os.chdir, tmp_path / "worker")
    return shared_client


@pytest.fixture
def local_runs(monkeypatch):
    """The trials that have run in this process."""
    local_trials = []
    original_run = Trial.run

    def run_trial(trial, *arguments, **options):
        local_trials.append(trial)
        return original_run(trial, *arguments, **options)

    monkeypatch.setattr(Trial, "run", run_trial)
    return local_trials


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(dispatch, "WORKER_TIMEOUT_SECONDS", 0.1)


def test_cluster_result_equals_local_result(client):
    space = {"window": ["2d", "36h"], "data.seed": [1, 2]}
    remote = sweep(MOMENTUM, DATA, space, cluster=client.scheduler.address)
    assert_frame_equal(remote.trials, sweep(MOMENTUM, DATA, space).trials)
    assert remote.trials["error"].null_count() == 2


@pytest.mark.parametrize("route", routes.ROUTES)
def test_cluster_uses_client_table(route, client, local_runs, caplog):
    create_strategy = routes.ROUTES[route]
    expected = compute_pnls(create_strategy(), DATA, workers=1)
    assert compute_pnls(create_strategy(), DATA, SINGLE_TRIAL, cluster=client) == expected[:1]

    write_table(-1, "worker")
    local_runs.clear()
    assert compute_pnls(create_strategy(), DATA, cluster=client, out="out") == expected
    verification_count = 1 if route in routes.UNTRACKED_ROUTES else 0
    assert len(local_runs) == (2 if route in CLIENT_ONLY_ROUTES else verification_count)
    assert ("does not read the client's values" in caplog.text) == (route in CLIENT_ONLY_ROUTES)

    local_runs.clear()
    assert compute_pnls(create_strategy(), DATA, workers=1, out="out") == expected
    assert len(local_runs) == (2 if route in routes.UNTRACKED_ROUTES else 0)


def test_cluster_rejects_untracked_read_of_other_copy(client):
    write_table(-1, "worker")
    with pytest.raises(OddsmithError, match=r"on the worker in .*worker, but made"):
        sweep(routes.DirectReadCallback(), DATA, SPACE, cluster=client, out="out")
    assert trials().is_empty()
    assert not list(Path("out").glob(".finished/*"))

    write_table(1, "worker")
    compute_pnls(routes.DirectReadCallback(), DATA, cluster=client)
    assert trials().height == 2


def test_cluster_falls_back_to_client_for_missing_file(client):
    expected = compute_pnls(routes.DirectReadCallback(), DATA, workers=1)
    assert compute_pnls(routes.DirectReadCallback(), DATA, cluster=client) == expected


def test_cluster_reports_table_that_only_worker_has(client):
    write_table(1, "worker")
    Path(routes.TABLE).unlink()
    with pytest.raises(OddsmithError, match="There is no file polls"):
        sweep(routes.OutsideDecide(), DATA, SPACE, cluster=client)


def test_cluster_supplies_many_tables_to_one_trial(client):
    for number in range(20):
        Path(f"{number}.csv").write_text("at,x\n2020-01-01,1\n")
    expected = compute_pnls(routes.TableCallback(), DATA, STAKES, workers=1)
    assert compute_pnls(ManyTables(), DATA, STAKES, cluster=client) == expected


def test_cluster_rejects_worker_with_other_oddsmith(client, monkeypatch):
    monkeypatch.setattr("oddsmith._core.versions.hash_package_source", lambda: "other")
    with pytest.raises(OddsmithError, match=r"has oddsmith .* and the client .*hash other"):
        sweep(MOMENTUM, DATA, SPACE, cluster=client)


def test_cluster_rejects_unpicklable_strategy(client):
    with pytest.raises(OddsmithError, match=r"Cannot send the strategy.*lock"):
        sweep(Locking(rule="momentum(3d)", lock=Lock()), DATA, SPACE, cluster=client)


def test_cluster_skips_trial_that_always_kills_worker(client, monkeypatch):
    monkeypatch.setattr(dispatch, "WORKER_TIMEOUT_SECONDS", 120)  # For a slow restart.
    space = {"crash": ["always", "never"], "run.stake": [10]}
    table = sweep(Crashing(), DATA, space, cluster=client).trials
    assert "terminated or disconnected" in table["error"][0]
    assert table["pnl"][1] == compute_pnls(Crashing(), DATA, SINGLE_TRIAL, workers=1)[0]


def test_processes_retry_trial_of_killed_worker(caplog):
    retried_pnl, expected = compute_pnls(Crashing(), DATA, {"crash": ["once", "never"]}, workers=2)
    assert retried_pnl == expected
    assert "A worker process was terminated" in caplog.text
    assert trials().height == 2


def test_processes_use_current_working_directory(monkeypatch):
    first = compute_pnls(routes.DirectReadCallback(), DATA, SINGLE_TRIAL, workers=2)
    Path("other").mkdir()
    monkeypatch.chdir("other")
    write_table(-1)
    second = compute_pnls(routes.DirectReadCallback(), DATA, SINGLE_TRIAL, workers=2)
    assert second == compute_pnls(routes.DirectReadCallback(), DATA, SINGLE_TRIAL, workers=1)
    assert second != first


def test_processes_import_edited_module_again(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    pnls = []
    for side in ("1", "-1.0"):
        Path("lazy_helper.py").write_text(f"SIDE = {side}\n")
        pnls += compute_pnls(LazyImport(), DATA, SINGLE_TRIAL, workers=2)
    assert pnls[0] != pnls[1]


def test_processes_load_payload_again_after_replacement(monkeypatch):
    original_submit = ProcessPool.submit

    def submit(pool, slot, payload, task):
        if slot in pool._executors:  # As if loky had replaced the process.
            pool._executors[slot].submit(pools._unload_payload)
        return original_submit(pool, slot, payload, task)

    monkeypatch.setattr(ProcessPool, "submit", submit)
    expected = compute_pnls(routes.TableCallback(), DATA, STAKES, workers=1)
    assert compute_pnls(routes.TableCallback(), DATA, STAKES, workers=2) == expected


def test_sweep_stops_early_if_every_trial_crashes(monkeypatch):
    submitted_slots = []

    def submit(pool, slot, payload, task):
        submitted_slots.append(slot)
        raise WorkerLostError("A worker process was terminated")

    monkeypatch.setattr(ProcessPool, "submit", submit)
    with pytest.raises(OddsmithError, match="none has finished") as raised:
        sweep(Crashing(), DATA, {"run.stake": range(10, 110)}, workers=2)
    assert "memory" in raised.value.hint
    assert len(submitted_slots) == dispatch.MAX_INITIAL_CRASHES + 2


def test_scheduler_without_workers_raises(short_timeout):
    with start_thread_cluster(0) as cluster, pytest.raises(OddsmithError, match="no workers"):
        sweep(MOMENTUM, DATA, SPACE, cluster=cluster)


@pytest.mark.parametrize(
    ("component", "message"), [("worker", "no workers"), ("scheduler", "Lost the connection")]
)
def test_sweep_resumes_after_cluster_loss(component, message, local_runs, monkeypatch):
    monkeypatch.setattr(dispatch, "WORKER_TIMEOUT_SECONDS", 1)
    expected = compute_pnls(MOMENTUM, DATA, STAKES)
    records = []

    def stop_after_second_trial(record, project):
        records.append(record)
        if len(records) == 2:
            server = cluster.scheduler if component == "scheduler" else cluster.workers[0]
            cluster.sync(server.close)
            # Closing the cluster would wait 30 seconds for its scheduler.
            monkeypatch.setitem(dask.config.get("distributed.comm.timeouts"), "connect", "1s")

    with start_thread_cluster() as cluster, monkeypatch.context() as patch:
        patch.setattr(result_collector, "record_trial", stop_after_second_trial)
        with pytest.raises(OddsmithError, match=message) as raised:
            sweep(MOMENTUM, DATA, STAKES, cluster=cluster.scheduler_address, out="out")
    assert raised.value.__notes__ == [
        "2 of 4 trials had finished. Run the same command to resume from out."
    ]
    local_runs.clear()
    assert compute_pnls(MOMENTUM, DATA, STAKES, out="out") == expected
    assert len(local_runs) == 2


def test_resume_runs_crashed_trial_last(short_timeout, monkeypatch):
    """The only worker is not restarted, and the first trial always kills it."""
    original_submit = dispatch.DaskPool.submit

    def submit(pool, slot, payload, task):
        if pickle.loads(task).trial_index == 0:
            cluster.sync(cluster.workers[0].close)
        return original_submit(pool, slot, payload, task)

    monkeypatch.setattr(dispatch.DaskPool, "submit", submit)
    with start_thread_cluster() as cluster, pytest.raises(OddsmithError, match="terminated"):
        sweep(MOMENTUM, DATA, STAKES, cluster=cluster, out="out")
    with start_thread_cluster() as cluster:
        pnls = compute_pnls(MOMENTUM, DATA, STAKES, cluster=cluster, out="out")
    assert pnls == compute_pnls(MOMENTUM, DATA, STAKES)[1:]
