"""The assumptions that indicators make about polars. Run these before raising its version bound."""

import weakref

import polars as pl
import pytest

from oddsmith.indicators.polars_internals import (
    ExpressionProxy,
    attach_reference,
    format_expression,
    has_over_call,
    is_row_wise,
    replace_with_column,
    restore_expression,
    strip_references,
)

x = pl.col("x")
FRAME = pl.DataFrame({"x": [1, 2], "y": [10, 20]})


def test_expression_proxy_is_accepted_as_column():
    class ColumnProxy(ExpressionProxy):
        def to_expression(self):
            return pl.col("y")

    proxy = ColumnProxy()
    assert FRAME.select(pl.when(proxy > 15).then(proxy + x)).to_series().to_list() == [None, 22]


OPERATIONS = [
    lambda column: column.abs() + column,
    lambda column: column.shift().alias("previous"),
    lambda column: pl.when(column > 1).then(column),
    lambda column: pl.when(column > 1).then(0).when(column < 2).then(column),
]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_attach_reference_lasts_as_long_as_the_derived_expression(operation):
    def return_name(name):
        return name

    weak_reference = weakref.ref(return_name)
    expression = operation(attach_reference("x", return_name))
    del return_name
    assert weak_reference() is not None
    assert FRAME.select(expression).equals(FRAME.select(operation(x)))
    assert is_row_wise(expression) == is_row_wise(operation(x))
    stripped = strip_references(expression, ["x"])
    del expression
    assert weak_reference() is None
    assert stripped.meta.eq(operation(x))


@pytest.mark.parametrize("field", [x.alias("x_2"), x.name.suffix("_2")])
def test_strip_references_preserves_inner_aliases(field):
    expression = pl.struct(attach_reference("x", str), field).alias("pair")
    stripped = strip_references(expression, ["x"])
    assert FRAME.select(stripped)["pair"][0] == {"x": 1, "x_2": 1}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_restore_expression_inverts_getstate(operation):
    expression = operation(x)
    assert restore_expression(type(expression), expression.__getstate__()).meta.eq(expression)


def test_is_row_wise_rejects_windows_and_aggregations():
    assert is_row_wise((x + 1).abs())
    assert not any(map(is_row_wise, (x.shift(), x - x.mean(), x.cum_sum(), x.map_batches(abs))))


def test_has_over_call_detects_grouping():
    assert has_over_call(1 + x.sum().over("y"))
    assert not has_over_call(x.sum())


def test_format_expression_formats_column_names():
    assert format_expression(x.abs() > 2, str.upper) == "(X.abs()) > (2)"


def test_replace_with_column_replaces_subexpression():
    replaced = replace_with_column(x + x.shift(), x.shift(), "y")
    assert FRAME.select(replaced).to_series().to_list() == [11, 22]
