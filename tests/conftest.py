from contextlib import ExitStack

import pytest
from hypothesis import settings

from oddsmith.data_loaders import load
from tests.fakes.polymarket import FakePolymarket, run_fake_server
from tests.helpers import SHARED_DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ODDSMITH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def null_data():
    return load("simulated", n_markets=400, days=420, seed=3)


@pytest.fixture(scope="session")
def effect_data():
    return load("simulated", n_markets=1500, underreaction=0.6, longshot_bias=0.4, seed=1)


@pytest.fixture(scope="session")
def shared():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data in ../shared/data is not on this machine")
    return SHARED_DATA


@pytest.fixture
def polymarket(monkeypatch, tmp_path):
    """Call it with simulated data to start a fake Polymarket server, with an empty cache."""
    with ExitStack() as servers:

        def serve(data, **options):
            server = FakePolymarket(data, **options)
            address = servers.enter_context(run_fake_server(server))
            monkeypatch.setenv("ODDSMITH_POLYMARKET", address)
            monkeypatch.setenv("ODDSMITH_CACHE", str(tmp_path / "cache"))
            return server

        yield serve
