import pickle
import re
from dataclasses import fields, replace

import numpy as np
import pytest

from oddsmith.data_loaders import MarketData, load
from oddsmith.data_loaders.universe import filter_universe, restrict_purchases
from tests.manual import ROOT


@pytest.fixture(scope="module")
def data():
    return load("simulated", n_markets=5)


def is_cached(data, *, always=False):
    first_result = data.get_or_compute("key", object, always=always)
    return data.get_or_compute("key", object, always=always) is first_result


def make_mask(data):
    return np.arange(data.universe().height) % 2 == 0


def test_get_or_compute_stores_according_to_cache_mode(data):
    assert not is_cached(data, always=True)
    assert not is_cached(data.with_cache())
    assert is_cached(data.with_cache(), always=True)
    assert is_cached(data.with_cache(store_all=True))
    assert not is_cached(data.with_cache(store_all=True).without_cache(), always=True)


@pytest.mark.parametrize(
    "derive",
    [
        pytest.param(lambda data: replace(data, bars=data.bars.head(3)), id="replace"),
        pytest.param(lambda data: data.until(data.bars["time"][3]), id="until"),
        pytest.param(lambda data: filter_universe(data, make_mask(data)), id="filter_universe"),
        pytest.param(
            lambda data: restrict_purchases(data, make_mask(data), []), id="restrict_purchases"
        ),
    ],
)
def test_derived_data_has_no_stale_entries(data, derive):
    original = data.with_cache(store_all=True)
    original.get_or_compute("key", lambda: "original")
    original.cache.get_column_cache().store({"key": original.bars["close"]})
    original_fingerprint = original.fingerprint

    derived = derive(original)

    assert derived.get_or_compute("key", lambda: "derived", always=True) == "derived"
    assert derived.cache.get_column_cache().columns == {}
    assert derived.fingerprint != original_fingerprint
    assert original.get_or_compute("key", lambda: "recomputed") == "original"


def test_restrict_purchases_preserves_store_all(data):
    mask = make_mask(data)
    assert is_cached(restrict_purchases(data.with_cache(store_all=True), mask, []))
    assert not is_cached(restrict_purchases(data.with_cache(), mask, []))


def test_pickle_preserves_cache_mode_and_drops_entries(data):
    original = data.with_cache(store_all=True)
    original.get_or_compute("other key", lambda: "original")
    restored = pickle.loads(pickle.dumps(original))
    assert restored.get_or_compute("other key", lambda: "restored") == "restored"
    assert is_cached(restored)


def test_public_members_match_reference():
    reference = (ROOT / "docs/reference/data_loaders.md").read_text(encoding="utf-8")
    documented = set(re.search(r"MarketData\n.*members: \[(.*)\]", reference)[1].split(", "))
    field_names = {field.name for field in fields(MarketData)}
    members = {name for name in vars(MarketData) if not name.startswith("_")} - field_names
    assert members == documented
    assert [name for name in members if not getattr(MarketData, name).__doc__] == []
    assert field_names == set(re.findall(r"^ +(\w+): ", MarketData.__doc__, re.MULTILINE))
