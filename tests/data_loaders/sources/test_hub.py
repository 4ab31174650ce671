"""Tests with the real Hub client. It runs in a subprocess, as it reads HF_ENDPOINT on import."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

from oddsmith._core.serialization import compute_digest
from oddsmith.data_loaders import Simulation, load
from oddsmith.data_loaders.sources.quant_bench import REPO, REVISION
from tests.data_loaders.sources.test_polymarket_users import write_polymarket_users
from tests.fakes.hub import FakeHub
from tests.helpers import write_quant_bench

SHARD = "polymarket/bars_daily/train-{:05}-of-00006.parquet"
LOAD_SCRIPT = """
import json, sys
from oddsmith import OddsmithError
from oddsmith.data_loaders import load
try:
    print(load(sys.argv[1], **json.loads(sys.argv[2])).bars.height)
except OddsmithError as error:
    print(error)
"""


class HubUnderTest(FakeHub):
    """A fake Hub that also runs client processes against itself.

    Attributes:
        expected_bar_count: What `load_in_subprocess` prints if it loads all of the served data.
    """

    def __init__(self, directory, cache_root):
        super().__init__(directory)
        self.expected_bar_count = str(load(directory).bars.height)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        self.environment = inherited | {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(cache_root / "hub_cache"),
            "NO_PROXY": "*",
            "ODDSMITH_CACHE": str(cache_root / "oddsmith_cache"),
        }

    def run_python(self, *arguments):
        command = [sys.executable, *arguments]
        process = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=120
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def load_in_subprocess(self, source="quant-bench", **options):
        """Load `source`, and return its bar count or the error message, as text."""
        return self.run_python("-c", LOAD_SCRIPT, source, json.dumps(options))


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start_server(directory):
        servers.append(HubUnderTest(directory, tmp_path))
        return servers[-1]

    yield start_server
    for server in servers:
        server.stop()


@pytest.fixture
def hub(serve, tmp_path):
    simulation = Simulation(n_markets=10)
    write_quant_bench(tmp_path / "hub", *simulation.tables("hourly"), "bars_hourly")
    return serve(write_quant_bench(tmp_path / "hub", *simulation.tables()))


@pytest.fixture
def users_hub(serve, tmp_path):
    return serve(write_polymarket_users(tmp_path / "hub"))


@pytest.fixture
def sharded_hub(serve, tmp_path):
    """Serve 30 markets with 6 shards of bars, in pages of 4 of the tree's 10 entries."""
    markets, bars = Simulation(n_markets=30).tables()
    (tmp_path / "hub/polymarket/markets").mkdir(parents=True)
    markets.write_parquet(tmp_path / "hub/polymarket/markets/part.parquet")
    for index, shard in enumerate(bars.sort("token_id").iter_slices(bars.height // 6 + 1)):
        shard.write_parquet(tmp_path / "hub" / SHARD.format(index), mkdir=True)
    server = serve(tmp_path / "hub")
    server.page_size = 4
    return server


def test_download_fetches_required_tables_once_at_pinned_revision(hub):
    assert hub.load_in_subprocess() == hub.expected_bar_count
    assert sorted(name.split("/")[1] for name in hub.downloaded) == ["bars_daily", "markets"]
    assert all(REVISION in path for path in hub.requests if "quant-bench" in path)
    hub.stop()
    assert hub.load_in_subprocess() == hub.expected_bar_count
    assert "Cannot download" in hub.load_in_subprocess(freq="hourly")


def test_download_retries_rate_limit_and_truncated_response(hub):
    hub.faults = {"markets/": [429], "bars_daily/": ["truncate"]}
    assert hub.load_in_subprocess() == hub.expected_bar_count
    assert not any(hub.faults.values())


def test_download_resumes_with_missing_files(hub):
    hub.faults = {"bars_daily/": [403]}
    assert "finished files are kept" in hub.load_in_subprocess()
    assert hub.load_in_subprocess() == hub.expected_bar_count
    assert len(hub.downloaded) == 2


def test_unpinned_repository_loads_offline_from_cache(hub):
    assert hub.load_in_subprocess("some/data") == hub.expected_bar_count
    assert "neither a local directory nor a Hub data set" in hub.load_in_subprocess(
        "nobody/nothing"
    )
    hub.stop()
    assert hub.load_in_subprocess("some/data") == hub.expected_bar_count


def test_download_reports_connection_error(hub):
    hub.stop()
    assert "check the connection" in hub.load_in_subprocess()


def test_load_reports_missing_table(hub):
    hub.files = {name: data for name, data in hub.files.items() if "bars_daily" not in name}
    assert "no Parquet files" in hub.load_in_subprocess()
    assert "bars_daily" in hub.load_in_subprocess()


def test_users_download_fetches_only_requested_days(users_hub):
    options = {"freq": "hourly", "start": "2023-03-10", "end": "2023-03-12"}
    count = users_hub.load_in_subprocess("polymarket-users", **options)
    assert int(count) > 0
    days = [f"ohlcv_1h/year=2023/month=03/day={day:02}/data.parquet" for day in (9, 10, 11)]
    assert sorted(users_hub.downloaded) == ["markets.parquet", *days, "predictions.parquet"]
    assert "ohlcv_1h  3 files" in users_hub.run_python("-m", "oddsmith", "data", "cached")
    users_hub.stop()
    assert users_hub.load_in_subprocess("polymarket-users", **options) == count


def test_users_download_retries_and_reports_missing_table(users_hub):
    users_hub.faults = {"predictions": [429], "ohlcv_1d": ["truncate"]}
    users_hub.files = {name: data for name, data in users_hub.files.items() if "5m" not in name}
    assert (
        users_hub.load_in_subprocess("vgregoire/polymarket-users") == users_hub.expected_bar_count
    )
    assert not any(users_hub.faults.values())
    assert "no table ohlcv_5m" in users_hub.load_in_subprocess("polymarket-users", freq="5m")


def test_generic_dataset_loads_with_column_mapping(serve, tmp_path):
    (tmp_path / "hub/data").mkdir(parents=True)
    (tmp_path / "hub/data/train.csv").write_text(
        "date,price,px\n2024-01-01,0.4,0.1\n2024-01-02,0.5,\n"
    )
    server = serve(tmp_path / "hub")
    assert server.load_in_subprocess("some/data", columns={"close": "px"}) == "1"
    server.stop()
    assert server.load_in_subprocess("some/data") == "2"


def test_download_completes_cache_of_another_program(serve, tmp_path):
    markets, bars = Simulation(n_markets=10).tables()
    directory = write_quant_bench(tmp_path / "hub", markets, bars[:100])
    bars[100:].write_parquet(directory / "polymarket/bars_daily/rest.parquet")
    hub = serve(directory)
    for name in ("markets", "bars_daily"):
        call = f"{REPO!r}, 'polymarket/{name}/part.parquet', repo_type='dataset', revision={REVISION!r}"
        no_xet = "import os; os.environ['HF_HUB_DISABLE_XET'] = '1'"
        hub.run_python("-c", f"{no_xet}; import huggingface_hub as h; h.hf_hub_download({call})")
    assert hub.load_in_subprocess() == hub.expected_bar_count
    assert len(hub.downloaded) == 3
    assert not any("xet-read-token" in path for path in hub.requests)


@pytest.mark.parametrize(
    ("access_error", "message"),
    [
        ("login", "login page"),
        ("GatedRepo", "is gated"),
        ("RevisionNotFound", "no longer has the revision"),
    ],
)
def test_download_reports_cause_of_access_error(hub, access_error, message):
    hub.access_error = access_error
    assert message in hub.load_in_subprocess()
    hub.access_error = None
    assert hub.load_in_subprocess() == hub.expected_bar_count


def test_out_of_range_bar_in_hub_source_is_dropped(hub, tmp_path):
    name = "polymarket/bars_daily/part.parquet"
    bars = pl.read_parquet(hub.files[name])
    bars[0].with_columns(high=1.0001).vstack(bars).write_parquet(tmp_path / "invalid.parquet")
    hub.files[name] = (tmp_path / "invalid.parquet").read_bytes()
    assert "an impossible high: 1" in hub.run_python(
        "-c", "from oddsmith.data_loaders import load; print(load('quant-bench').explain())"
    )


def test_users_download_is_pinned_and_checks_size_first(users_hub):
    users_hub.reported_size = 10**9
    assert "narrow data.start" in users_hub.load_in_subprocess("polymarket-users", freq="hourly")
    assert not any("ohlcv" in name for name in users_hub.downloaded)
    assert all("91ddb96" in path for path in users_hub.requests if "polymarket-users" in path)


def test_config_and_split_select_files(serve, tmp_path):
    card = "---\nconfigs:\n"
    for config, size in {"small": 1, "large": 3}.items():
        card += f"- config_name: {config}\n  data_files:\n"
        for split in ("train", "test"):
            card += f"  - split: {split}\n    path: {config}/{split}-*\n"
            dates = [f"2024-01-0{day + 1}" for day in range(size)]
            table = pl.DataFrame({"market": config + split, "date": dates, "price": 0.4})
            table.write_parquet(tmp_path / f"hub/{config}/{split}-0.parquet", mkdir=True)
    (tmp_path / "hub/README.md").write_text(card + "---\n")
    hub = serve(tmp_path / "hub")
    assert hub.load_in_subprocess("some/data", config="large", split="test") == "3"
    assert sorted(hub.downloaded) == ["README.md", "large/test-0.parquet"]
    assert "data.config=" in hub.load_in_subprocess("some/data")
    hub.stop()
    assert "small" in hub.load_in_subprocess("some/data", config="smal")


def test_listing_reads_every_page_once(sharded_hub):
    assert sharded_hub.load_in_subprocess() == sharded_hub.expected_bar_count
    assert sharded_hub.count_api_calls() == 1 + 3
    assert sharded_hub.load_in_subprocess() == sharded_hub.expected_bar_count
    assert sharded_hub.count_api_calls() == 1 + 3


def test_listing_retries_a_rate_limit_on_any_request(sharded_hub):
    sharded_hub.faults = {"/revision/": [429], "recursive=": [429], "cursor=8": [429]}
    assert sharded_hub.load_in_subprocess() == sharded_hub.expected_bar_count
    assert not any(sharded_hub.faults.values())
    assert sharded_hub.count_api_calls() == 4 + 3


def test_listing_retries_a_stalled_page(sharded_hub):
    sharded_hub.faults = {"cursor=4": ["stall"]}
    setup = "from oddsmith.data_loaders.sources import hub_listing; hub_listing.TIMEOUT_SECONDS = 1"
    assert (
        sharded_hub.run_python("-c", setup + LOAD_SCRIPT, "quant-bench", "{}")
        == sharded_hub.expected_bar_count
    )
    assert not any(sharded_hub.faults.values())


def test_listing_of_the_latest_commit_is_requested_only_when_it_changes(sharded_hub):
    assert sharded_hub.load_in_subprocess("some/data") == sharded_hub.expected_bar_count
    assert sharded_hub.load_in_subprocess("some/data") == sharded_hub.expected_bar_count
    assert sharded_hub.count_api_calls() == 4 + 1
    sharded_hub.commit = "1" * 40
    assert sharded_hub.load_in_subprocess("some/data") == sharded_hub.expected_bar_count
    assert sum(path.endswith(f"/tree/{sharded_hub.commit}") for path in sharded_hub.requests) == 3


@pytest.mark.parametrize(
    ("unlisted", "expected_path"),
    [
        ("README.md", "README.md"),
        ("polymarket/markets/part.parquet", "polymarket/markets/*"),
        (SHARD.format(5), SHARD.format(5)),
    ],
    ids=["sibling", "empty_directory", "shard"],
)
def test_incomplete_listing_is_rejected_and_not_cached(sharded_hub, unlisted, expected_path):
    sharded_hub.files["README.md"] = b"A data set."
    sharded_hub.unlisted = {unlisted}
    assert f"is incomplete: its 7 files omit {expected_path}." in sharded_hub.load_in_subprocess()
    sharded_hub.unlisted = set()
    assert sharded_hub.load_in_subprocess() == sharded_hub.expected_bar_count


def test_listing_accepts_shards_that_were_never_uploaded(sharded_hub):
    sharded_hub.files["samples/train-00001-of-00147.parquet"] = b"unused"
    assert sharded_hub.load_in_subprocess() == sharded_hub.expected_bar_count


def test_quant_bench_rejects_too_few_files_if_markets_lack_bars(sharded_hub):
    sharded_hub.files = {
        name.replace("-of-", "-"): data for name, data in sharded_hub.files.items()
    }
    sharded_hub.unlisted = {SHARD.format(index).replace("-of-", "-") for index in (4, 5)}
    assert "have no bars" in sharded_hub.load_in_subprocess()
    sharded_hub.unlisted = set()
    assert sharded_hub.load_in_subprocess() == sharded_hub.expected_bar_count


def test_unversioned_listing_and_the_load_cached_from_it_are_not_reused(sharded_hub, tmp_path):
    script = "from oddsmith.data_loaders import cache; cache.MIN_SOURCE_BYTES = 0" + LOAD_SCRIPT
    arguments = ("-c", script, "quant-bench", '{"allow_partial": true}')
    sizes = {name: len(data) for name, data in sharded_hub.files.items() if name != SHARD.format(5)}
    truncated = {"repo": REPO, "revision": REVISION, "sizes": sizes}
    cache_path = tmp_path / f"oddsmith_cache/listings/{compute_digest(REPO, REVISION)}.json"
    cache_path.parent.mkdir(parents=True)
    cache_path.write_text(json.dumps(truncated | {"format_version": 1}))
    assert int(sharded_hub.run_python(*arguments)) < int(sharded_hub.expected_bar_count)
    assert any((tmp_path / "oddsmith_cache/data").iterdir())
    cache_path.write_text(json.dumps(truncated))
    assert sharded_hub.run_python(*arguments) == sharded_hub.expected_bar_count
