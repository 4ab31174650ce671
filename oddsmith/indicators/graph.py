"""The dependency graph of indicators: each node is an expression whose inputs are other nodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from oddsmith.indicators.base import GROUP_KEYS, Indicator, get_grouping_columns
from oddsmith.indicators.polars_internals import is_row_wise

# The scopes that are evaluated on the time grid. The others are evaluated on traded bars only.
GRID_SCOPES = ("market", "row")
# The scopes that exclude the bars that fail a strategy's universe rules.
RULE_FILTERED_SCOPES = ("bars", "across", "category")


@dataclass(frozen=True, eq=False)
class Node:
    """An indicator, built for one bar length.

    Attributes:
        indicator: The indicator that the node computes.
        expression: Its expression, in which each input is a column named by its key.
        inputs: The nodes that `expression` reads.
        columns: The data columns that `expression` reads directly.
    """

    indicator: Indicator
    expression: pl.Expr
    inputs: list[Node]
    columns: set[str]

    @property
    def key(self) -> str:
        return self.indicator.key

    @property
    def has_grid_scope(self) -> bool:
        return self.indicator.scope in GRID_SCOPES

    @property
    def is_row_wise(self) -> bool:
        """Whether each value depends only on its row. If polars cannot tell, the scope decides."""
        inferred = is_row_wise(self.expression) and self.indicator.compute_from_data is None
        return self.indicator.scope == "row" if inferred is None else inferred

    @property
    def can_look_ahead(self) -> bool:
        """Whether it is user-defined and may read other rows than the current one."""
        return not (self.indicator.built_in or is_row_wise(self.expression))

    @property
    def is_per_market(self) -> bool:
        """Whether a market's values are independent of all other markets."""
        groups_by_market = GROUP_KEYS[self.indicator.scope] == ("market",)
        return groups_by_market and all(node.is_per_market for node in self.inputs)

    @property
    def direct_columns(self) -> set[str]:
        """The data columns that its expression reads or groups by, excluding those of its inputs."""
        return self.columns | get_grouping_columns(self.indicator.scope)

    @property
    def required_columns(self) -> set[str]:
        """The data columns that it or any of its inputs reads."""
        return self.direct_columns.union(*(node.required_columns for node in self.inputs))


class IndicatorGraph(NamedTuple):
    """The node of each requested indicator, and all nodes in topological order."""

    outputs: list[Node]
    nodes: list[Node]


def build_graph(indicators: Iterable[Indicator], bar_length: int) -> IndicatorGraph:
    """Build the graph of `indicators` for bars of `bar_length`. A shared input has one node."""
    nodes: dict[str, Node] = {}
    outputs = [_add_node(indicator, bar_length, nodes) for indicator in indicators]
    return IndicatorGraph(outputs, list(nodes.values()))


def _add_node(indicator: Indicator, bar_length: int, nodes: dict[str, Node]) -> Node:
    # A recursive closure would be a reference cycle, and keep `nodes` until the next collection.
    if indicator.key not in nodes:
        built = indicator.build(bar_length)
        inputs = [_add_node(source, bar_length, nodes) for source in built.inputs]
        nodes[indicator.key] = Node(indicator, built.expression, inputs, built.columns)
    return nodes[indicator.key]
