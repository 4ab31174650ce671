"""Evaluation of an expression that reads a table of signals, and possibly indicators too."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import LOOK_AHEAD_COLUMNS
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.evaluation import cast_to_float, evaluate_indicators
from oddsmith.indicators.grid import get_readable_columns
from oddsmith.indicators.polars_internals import is_row_wise, replace_with_column


def evaluate_at_signals(
    expression: pl.Expr, signals: pl.DataFrame, rows: pl.Series, data: MarketData
) -> pl.Series:
    """Return the value of `expression` for each row of `signals`, as a float.

    A subexpression that reads only `data` is evaluated as in any rule. One that reads a column of
    `signals` is grouped by time, so that a mean or a rank cannot include later signals.

    Args:
        expression: An expression of indicators, data columns and the columns of `signals`.
        signals: A table with one row per signal.
        rows: The index of each signal's bar in `data.universe()`.
        data: The market data.
    """
    indicator = as_indicator(expression)
    formula = indicator.build(data.bar_length).expression
    signal_columns = set(signals.columns) - {"time"}
    known_columns = {*signals.columns, *get_readable_columns(data), *LOOK_AHEAD_COLUMNS}
    unknown_columns = sorted(indicator.needs - known_columns)
    if unknown_columns:
        choices = known_columns.difference(LOOK_AHEAD_COLUMNS)
        raise make_unknown_name_error("column", unknown_columns[0], choices)
    if not _has_any_column(formula, signal_columns) and indicator.needs - {"time"}:
        return cast_to_float(evaluate_indicators([indicator], data)[0].gather(rows))

    # `formula` names these indicators only by key, so this list keeps them alive.
    windows = [(part, as_indicator(part)) for part in _iter_data_windows(formula, signal_columns)]
    for part, window in windows:
        formula = replace_with_column(formula, part, window.key)
    built = as_indicator(formula).build(data.bar_length)
    inputs = {source.key: source for source in built.inputs}
    inputs |= {name: as_indicator(pl.col(name)) for name in built.columns - set(signals.columns)}
    input_values = evaluate_indicators(list(inputs.values()), data)
    table = signals.with_columns(
        column.gather(rows).alias(name) for name, column in zip(inputs, input_values, strict=True)
    )
    if is_row_wise(formula):
        return _evaluate_formula(formula, table)
    values = _evaluate_formula(formula.over("time"), table)
    values_in_reverse_order = _evaluate_formula(formula.over("time"), table.reverse()).reverse()
    if not np.allclose(values, values_in_reverse_order, equal_nan=True):
        raise OddsmithError(
            f"{indicator.name} depends on the order of one bar's signals, which belong to "
            "different markets.",
            "apply shifts and rolling windows to indicators only, and give tied values equal ranks.",
        )
    return values


def _has_any_column(expression: pl.Expr, columns: set[str]) -> bool:
    return not columns.isdisjoint(expression.meta.root_names())


def _iter_data_windows(expression: pl.Expr, signal_columns: set[str]) -> Iterator[pl.Expr]:
    """Yield the largest subexpressions that read several rows, and none of `signal_columns`."""
    if is_row_wise(expression):
        return
    if _has_any_column(expression, signal_columns):
        for subexpression in expression.meta.pop():
            yield from _iter_data_windows(subexpression, signal_columns)
    elif set(expression.meta.root_names()) - {"time"}:
        yield expression


def _evaluate_formula(formula: pl.Expr, table: pl.DataFrame) -> pl.Series:
    return cast_to_float(table.with_columns(value=formula)["value"])
