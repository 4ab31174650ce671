"""Evaluation of indicators in stages: windows on the time grid, and the rest on traded bars."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from math import isfinite
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith._core.console import track_stage
from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.parallel import parallel_map
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.universe import filter_universe
from oddsmith.indicators.base import GROUP_KEYS, Indicator, as_indicator
from oddsmith.indicators.compiled.compiler import Program, run_program
from oddsmith.indicators.graph import RULE_FILTERED_SCOPES, Node, build_graph
from oddsmith.indicators.grid import GridBatch, iter_grid_batches
from oddsmith.indicators.look_ahead import check_nodes
from oddsmith.indicators.validation import validate_required_data


def compute(indicators: Iterable[pl.Expr], data: MarketData, *, check: bool = True) -> pl.DataFrame:
    """Compute indicators for every bar in the universe.

    Args:
        indicators: Indicators or polars expressions, with distinct names.
        data: The market data, from `load`.
        check: Whether to run the look-ahead check. Pass False to compute an expression that reads
            later bars on purpose, such as a label for exploratory analysis.

    Returns:
        A table with `market_id`, `time` and one column per indicator. NaN and ±∞ become null.

    Raises:
        LookAheadError: If `check` is true and an indicator depends on later bars.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> compute([momentum("3d") > 0], load(n_markets=5)).columns
        ['market_id', 'time', 'momentum(3d) > 0']
    """
    converted = [as_indicator(expression) for expression in indicators]
    validate_unique_names(converted, reserved=("market_id", "time"))
    keys = data.universe("market_id", "time")
    return keys.hstack(evaluate_indicators(converted, data, check=check))


def validate_unique_names(indicators: Sequence[Indicator], reserved: Iterable[str] = ()) -> None:
    """Raise if two `indicators` have the same name, or if one has a `reserved` name."""
    used_names = set(reserved)
    for indicator in indicators:
        if indicator.name in used_names:
            raise OddsmithError(
                f"Column names must be unique; got {indicator.name!r} twice.",
                'remove one indicator, or rename it with .alias("…").',
            )
        used_names.add(indicator.name)


def evaluate_indicators(
    indicators: Sequence[Indicator], data: MarketData, *, check: bool = True
) -> list[pl.Series]:
    """Return the values of `indicators`, aligned with `data.universe()`. NaN and ±∞ become null.

    With `check`, new indicators are checked for look-ahead, and their columns are cached.
    """
    if not check or not indicators:
        return _evaluate_unchecked(indicators, data)
    column_cache = data.cache.get_column_cache()
    with column_cache.lock, track_stage("Computing indicators"):
        uncached = [item for item in indicators if item.key not in column_cache.columns]
        check_look_ahead(uncached, data)
        columns = _compute_columns(indicators, data, column_cache.columns)
        column_cache.store(columns)
    return [columns[indicator.key].alias(indicator.name) for indicator in indicators]


def evaluate_at_rows(
    indicators: Sequence[Indicator], data: MarketData, rows: np.ndarray
) -> list[pl.Series]:
    """Return the values of `indicators` at `rows` of `data.universe()`, skipping unneeded bars."""
    nodes = build_graph(indicators, data.bar_length).nodes
    if not all(node.has_grid_scope for node in nodes) or not len(rows):
        return [values.gather(rows) for values in _evaluate_unchecked(indicators, data)]
    unique_rows, inverse_indices = np.unique(rows, return_inverse=True)
    is_requested = np.zeros(int(data.bars["in_universe"].sum()), dtype=bool)
    is_requested[unique_rows] = True
    subset = filter_universe(data, is_requested)
    # A bar is needed if the next requested bar belongs to the same market.
    next_market = pl.when("in_universe").then("market").backward_fill()
    is_needed = subset.bars.select(next_market == pl.col("market")).to_series()
    if 3 * is_needed.sum() < len(is_needed):  # Otherwise the copy would cost more than it saves.
        subset = replace(subset, bars=subset.bars.filter(is_needed))
    return [values.gather(inverse_indices) for values in _evaluate_unchecked(indicators, subset)]


def can_look_ahead(indicators: Sequence[Indicator], data: MarketData) -> bool:
    """Return whether `indicators` contain a node that the look-ahead check has to test."""
    return any(node.can_look_ahead for node in build_graph(indicators, data.bar_length).nodes)


def can_read_external_data(indicators: Sequence[Indicator], data: MarketData) -> bool:
    """Return whether user-defined `indicators` read an extra column, or a key for a lookup."""
    columns = {"market", "market_id", "question", "event_id", "time", *data.extra_columns}
    columns -= {"bid", "ask"}
    nodes = build_graph(indicators, data.bar_length).nodes
    return any(node.columns & columns for node in nodes if not node.indicator.built_in)


def check_look_ahead(
    indicators: Sequence[Indicator], data: MarketData, sample_factor: int = 1
) -> None:
    """Raise `LookAheadError` if any of `indicators` depends on later bars of `data`.

    `sample_factor` multiplies the number of sampled markets and the number of cutoff times.
    """
    nodes = build_graph(indicators, data.bar_length).nodes
    check_nodes(nodes, data, _evaluate_unchecked, sample_factor)


def cast_to_float(values: pl.Series) -> pl.Series:
    """Cast an indicator's numeric or boolean `values` to Float64. True becomes 1."""
    if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
        raise OddsmithError(
            f"{values.name} has the type {values.dtype}, but numbers are needed.",
            'compare or cast it, as in pl.col("category") == "sports".',
        )
    return values.cast(pl.Float64)


def _evaluate_unchecked(indicators: Sequence[Indicator], data: MarketData) -> list[pl.Series]:
    columns = _compute_columns(indicators, data, {})
    return [columns[indicator.key].alias(indicator.name) for indicator in indicators]


def _compute_columns(
    indicators: Sequence[Indicator], data: MarketData, cached: Mapping[str, pl.Series]
) -> dict[str, pl.Series]:
    """Return the columns of `indicators` and their dependencies by key, reusing those `cached`."""
    outputs, nodes = build_graph(indicators, data.bar_length)
    validate_required_data(nodes, data)
    cached = {**cached, **_compute_compiled_columns(outputs, data, cached)}
    sorter = _sort_nodes(
        outputs, lambda node: [] if node.key in cached else _get_dependencies(node)
    )
    columns: dict[str, pl.Series] = {}
    deferred: list[Node] = []
    while sorter.is_active():
        ready = sorter.get_ready()
        stage = [node for node in ready if node.key in cached or not _needs_grid(node)]
        deferred += [node for node in ready if node.key not in cached and _needs_grid(node)]
        if stage:
            columns |= {node.key: cached[node.key] for node in stage if node.key in cached}
            uncached = [node for node in stage if node.key not in cached]
            columns |= _evaluate_on_bars(uncached, data, columns)
        else:  # Grid nodes are deferred until nothing else is ready, so that few grids are built.
            stage = deferred
            deferred = []
            columns |= _on_grid(stage, data, columns)
        sorter.done(*stage)
    return columns


def _compute_compiled_columns(
    outputs: list[Node], data: MarketData, cached: Mapping[str, pl.Series]
) -> dict[str, pl.Series]:
    """Return, by key, the columns of the `outputs` and dependencies that the compiler supports."""
    program = Program(data)

    def visit_node(node: Node) -> list[Node]:
        return [] if node.key in cached or program.add_output(node) else _get_dependencies(node)

    _sort_nodes(outputs, visit_node)
    return run_program(program)


def _sort_nodes(
    outputs: Iterable[Node], get_dependencies: Callable[[Node], list[Node]]
) -> TopologicalSorter[Node]:
    """Return a prepared topological sorter of `outputs` and their transitive dependencies."""
    dependencies: dict[Node, list[Node]] = {}
    stack = list(outputs)
    while stack:
        node = stack.pop()
        if node not in dependencies:
            dependencies[node] = get_dependencies(node)
            stack += dependencies[node]
    sorter = TopologicalSorter(dependencies)
    sorter.prepare()
    return sorter


def _needs_grid(node: Node) -> bool:
    return node.has_grid_scope and not node.is_row_wise


def _get_dependencies(node: Node) -> list[Node]:
    """Return the nodes that must be evaluated on the traded bars before `node`."""
    return _plan_grid_stage([node]).precomputed_inputs if _needs_grid(node) else node.inputs


class _GridStage(NamedTuple):
    """The layers of nodes to evaluate on the grid, and their inputs from other scopes."""

    layers: list[list[Node]]
    precomputed_inputs: list[Node]


def _plan_grid_stage(outputs: Sequence[Node]) -> _GridStage:
    sorter = _sort_nodes(
        outputs, lambda node: [item for item in node.inputs if item.has_grid_scope]
    )
    layers = []
    while sorter.is_active():
        layers.append(list(sorter.get_ready()))
        sorter.done(*layers[-1])
    inputs = dict.fromkeys(item for layer in layers for node in layer for item in node.inputs)
    return _GridStage(layers, [node for node in inputs if not node.has_grid_scope])


def _evaluate_on_bars(
    nodes: list[Node], data: MarketData, computed: dict[str, pl.Series]
) -> dict[str, pl.Series]:
    """Evaluate `nodes`, whose inputs are in `computed`, on the bars of `data.universe()`."""
    direct_results = {
        node.key: node.indicator.compute_from_data(data)
        for node in nodes
        if node.indicator.compute_from_data
    }
    nodes = [node for node in nodes if node.key not in direct_results]
    if not nodes:
        return {key: values.alias(key) for key, values in direct_results.items()}
    names = {name for node in nodes for name in (*GROUP_KEYS[node.indicator.scope], *node.columns)}
    names |= {"allowed"} & set(data.bars.columns)
    inputs = {source.key: computed[source.key] for node in nodes for source in node.inputs}
    bars = data.universe(*names - {"traded"}).with_columns(**inputs, traded=True)
    bars = _add_node_columns(nodes, bars)
    return bars.select(*(node.key for node in nodes), **direct_results).to_dict()


def _on_grid(
    nodes: list[Node], data: MarketData, computed: dict[str, pl.Series]
) -> dict[str, pl.Series]:
    """Evaluate `nodes` on the time grid of `data`. Inputs of other scopes are in `computed`."""
    layers, precomputed_inputs = _plan_grid_stage(nodes)
    names = {name for layer in layers for node in layer for name in node.columns}

    def evaluate_batch(batch: GridBatch) -> pl.DataFrame:
        grid = batch.build_frame(names, [computed[node.key] for node in precomputed_inputs])
        for layer in layers:
            grid = _add_node_columns(layer, grid)
        return batch.select_universe_rows(grid.select(node.key for node in nodes))

    return pl.concat(parallel_map(evaluate_batch, iter_grid_batches(data))).to_dict()


def _add_node_columns(nodes: list[Node], frame: pl.DataFrame) -> pl.DataFrame:
    """Add a column for each of `nodes` to `frame`, which contains their inputs."""
    try:
        query = frame.lazy().with_columns(
            _apply_grouping(node, "allowed" in frame).alias(node.key) for node in nodes
        )
        frame = query.collect(engine="in-memory")
    except pl.exceptions.PolarsError as error:
        for node in nodes[:-1]:
            _add_node_columns([node], frame)  # Raises if this node is the one that failed.
        raise OddsmithError(
            f"{nodes[-1].indicator.name} cannot be computed: {summarize_error(error)}.",
            "the expression must return one value per row, and suit the types of its columns.",
        ) from error
    float_columns = (frame[node.key] for node in nodes if frame[node.key].dtype.is_float())
    non_finite = pl.col(column.name for column in float_columns if not isfinite(column.sum()))
    frame = frame.with_columns(pl.when(non_finite.is_finite()).then(non_finite))
    user_window_keys = [node.key for node in nodes if node.can_look_ahead]
    return frame.with_columns(
        _remove_rounding_error(key) for key in user_window_keys if frame[key].dtype == pl.Float64
    )


def _remove_rounding_error(name: str) -> pl.Expr:
    """Round the column `name`, so that a rule cannot mistake a rolling sum's error for a move."""
    value = pl.col(name)
    has_price_scale = value.abs().is_between(1e-4, 1)
    return (
        pl.when(value.abs() < 1e-14)
        .then(0.0)
        .when(has_price_scale)
        .then(value.round(12))
        .otherwise(value)
        .alias(name)
    )


def _apply_grouping(node: Node, has_universe_rules: bool) -> pl.Expr:
    """Return the expression of `node`, grouped by the keys of its scope."""
    if node.is_row_wise:
        return node.expression
    keys = GROUP_KEYS[node.indicator.scope]
    if has_universe_rules and node.indicator.scope in RULE_FILTERED_SCOPES:
        grouped: pl.Expr = pl.when("allowed").then(node.expression.over(*keys, "allowed"))
    else:
        grouped = node.expression.over(keys)
    if keys[-1] in ("market", "time"):
        return grouped
    # Markets with a null category or event do not form a group.
    return pl.when(pl.col(keys[-1]).is_not_null()).then(grouped)
