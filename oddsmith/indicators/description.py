"""The tables that describe a strategy's indicators in a report."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.data_loaders import MarketData
from oddsmith.indicators.base import Indicator
from oddsmith.indicators.evaluation import evaluate_indicators
from oddsmith.indicators.graph import Node, build_graph
from oddsmith.indicators.look_ahead import sample_markets

# These column names are stored with each run. `own` is true for a user-defined indicator.
DEFINITION_SCHEMA = {
    **dict.fromkeys(("name", "formula", "intuition"), pl.String),
    "own": pl.Boolean,
    **dict.fromkeys(("title", "latex"), pl.String),
    "used": pl.Boolean,
}


class IndicatorTables(NamedTuple):
    """A row of `DEFINITION_SCHEMA` for each indicator, and the correlation of each pair."""

    definitions: pl.DataFrame
    correlations: pl.DataFrame


def describe_indicators(expressions: Iterable[Indicator], data: MarketData) -> IndicatorTables:
    """Describe the named indicators in `expressions`, with correlations from a sample of `data`."""
    indicators = find_named_indicators(expressions, data)
    computable = filter_computable(indicators, data)
    computable_names = {indicator.name for indicator in computable}
    rows = [
        (
            indicator.name,
            indicator.formula,
            indicator.intuition,
            not indicator.built_in,
            indicator.title,
            indicator.latex,
            indicator.name in computable_names,
        )
        for indicator in indicators
    ]
    nodes = build_graph(computable, data.bar_length).nodes
    sample = sample_markets(data, nodes, np.random.default_rng(0), sample_factor=3)
    correlations = _compute_correlations(evaluate_indicators(computable, sample, check=False))
    return IndicatorTables(pl.DataFrame(rows, DEFINITION_SCHEMA, orient="row"), correlations)


def find_named_indicators(expressions: Iterable[Indicator], data: MarketData) -> list[Indicator]:
    """Return the named indicators in `expressions`: `a` and `b` for the anonymous `a / b > 0`."""
    outputs = build_graph(expressions, data.bar_length).outputs
    nodes = (node for output in outputs for node in _iter_named_nodes(output))
    return list({node.indicator.name: node.indicator for node in nodes}.values())


def filter_computable(indicators: Sequence[Indicator], data: MarketData) -> list[Indicator]:
    """Return the `indicators` whose columns are all in `data`. A model excludes the others."""
    missing_columns = data.missing_columns
    outputs = build_graph(indicators, data.bar_length).outputs
    return [
        indicator
        for indicator, node in zip(indicators, outputs, strict=True)
        if not node.required_columns & missing_columns
    ]


def _iter_named_nodes(node: Node) -> Iterator[Node]:
    """Yield `node` if it is named, and otherwise the named nodes that it combines."""
    indicator = node.indicator
    is_named = indicator.built_in or indicator.intuition or indicator.formula != indicator.name
    if is_named or not node.inputs:
        yield node
    else:
        for input_node in node.inputs:
            yield from _iter_named_nodes(input_node)


def _compute_correlations(columns: list[pl.Series]) -> pl.DataFrame:
    numeric = pl.DataFrame(columns).select(pl.selectors.numeric() | pl.selectors.boolean())
    non_constant = [
        column.fill_null(strategy="mean") for column in numeric.cast(pl.Float64) if column.std()
    ]
    matrix = np.atleast_2d(np.corrcoef(non_constant)) if non_constant else np.empty((0, 0))
    pairs = [
        (first.name, second.name, float(correlation))
        for first, row in zip(non_constant, matrix, strict=True)
        for second, correlation in zip(non_constant, row, strict=True)
    ]
    schema = {"first": pl.String, "second": pl.String, "correlation": pl.Float64}
    return pl.DataFrame(pairs, schema, orient="row")
