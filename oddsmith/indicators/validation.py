"""Validation that the data has the columns and markets that an indicator reads."""

from collections.abc import Sequence

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.events import require_events
from oddsmith.data_loaders.schema import LOOK_AHEAD_COLUMNS
from oddsmith.indicators.base import Indicator
from oddsmith.indicators.graph import Node
from oddsmith.indicators.grid import get_readable_columns


def validate_required_data(nodes: Sequence[Node], data: MarketData) -> None:
    """Raise if one of `nodes` reads a look-ahead column, or anything that is not in `data`."""
    readable_columns = get_readable_columns(data)
    missing_in_source = data.missing_columns
    for node in nodes:
        name = node.indicator.name
        look_ahead_columns = sorted(node.columns.intersection(LOOK_AHEAD_COLUMNS))
        if look_ahead_columns:
            raise OddsmithError(
                f"{name} has look-ahead bias: it reads {look_ahead_columns[0]!r}, which is known "
                "only in hindsight.",
                'use a column that was known at the time, such as "scheduled_end".',
            )
        unknown_columns = sorted(node.columns - readable_columns)
        if unknown_columns:
            error = make_unknown_name_error("column", unknown_columns[0], readable_columns)
            raise OddsmithError(
                f"{name}: {error.problem}",
                f"{error.hint} To use another column of your data, load it with extra_columns=[…].",
            )
        if "event_id" in node.direct_columns:
            require_events(data, name)
        _validate_lookup_keys(node.indicator, data)
        missing_columns = node.columns & missing_in_source
        if missing_columns:
            # Name the indicator that the user called, not an intermediate node inside it.
            called_nodes = (
                other
                for other in nodes
                if other.indicator.call and other.required_columns >= missing_columns
            )
            raise OddsmithError(
                f"{next(called_nodes, node).indicator.name} needs "
                f"{', '.join(sorted(missing_columns))}, which the data ({data.source}) does not have.",
                "use indicators that need only prices, or a source with volume.",
            )


def _validate_lookup_keys(indicator: Indicator, data: MarketData) -> None:
    """Raise if no market matches the `lookup_keys` of `indicator`, which would be silently null."""
    if indicator.lookup_keys is None:
        return
    column, requested = indicator.lookup_keys
    available = data.markets[column].drop_nulls()
    if not available.is_in(pl.Series(requested, dtype=pl.String).implode()).any():
        example = f" The data has values such as {available[0]!r}." if len(available) else ""
        raise OddsmithError(
            f"{indicator.name} matches no market: it looks up {column} values such as "
            f"{next(iter(requested), None)!r}.{example}",
            "check the spelling, and that no filter or holdout split has excluded those markets.",
        )
