"""The compiled backend, with polars' evaluation of the same expressions as the reference."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import indicators, strategies
from oddsmith.data_loaders import load
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.compiled.compiler import Program
from oddsmith.indicators.graph import build_graph

DEFAULT_INDICATORS = [
    getattr(indicators, name)()
    for name, call in indicators.catalogue().select("name", "call").rows()
    if "(x" not in call and name not in ("mentions", "price_of")
]


@pytest.mark.parametrize("freq", ["daily", "hourly"])
def test_program_matches_polars_for_each_indicator(freq, monkeypatch):
    monkeypatch.setattr("oddsmith.indicators.grid.BATCH_ROWS", 3_000)
    data = load("simulated", n_markets=60, freq=freq, min_volume=1_000, seed=5)
    compiled = indicators.compute(DEFAULT_INDICATORS, data)
    monkeypatch.setattr(Program, "add_output", lambda self, node: False)
    expected = indicators.compute(DEFAULT_INDICATORS, data)
    assert_frame_equal(compiled, expected, rel_tol=1e-7, abs_tol=2e-9)


def test_add_output_accepts_built_in_and_rejects_user_defined_features(null_data):
    features = [*strategies.get("elastic_net").features, as_indicator(pl.col("close").diff())]
    nodes = build_graph(features, null_data.bar_length).outputs
    assert [Program(null_data).add_output(node) for node in nodes] == [True] * 20 + [False]
