"""Every use that indicators make of polars beyond its documented, stable API.

An `Indicator` must be accepted wherever polars takes an expression, as in `pl.when(rsi() < 30)`. It
therefore subclasses `pl.Expr`, which polars does not promise to support, and appears to polars as a
column with a unique name. oddsmith finds those names in the final expression, and computes them.

pyproject.toml sets an upper bound on the polars version because of this module. Its tests check
each assumption.
"""

import copyreg
import io
import json
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import polars as pl
from polars.expr.whenthen import ChainedThen, Then


class ExpressionProxy(pl.Expr):
    """A base class whose instances are proxies for the result of `to_expression`, called at each use."""

    def to_expression(self) -> pl.Expr:
        """Return the plain expression that polars receives for this object."""
        raise NotImplementedError

    @property
    def _pyexpr(self) -> Any:  # type: ignore[override]
        return self.to_expression()._pyexpr


def attach_reference(name: str, reference: Callable[[str], str]) -> pl.Expr:
    """Return `pl.col(name)`, such that every expression derived from it keeps `reference` alive.

    `reference` must return its argument. It is stored in Rust, where the garbage collector cannot
    see it, so whatever it refers to must store expressions only after `strip_references`.
    """
    return pl.col(name).name.map(reference)


def strip_references(expression: pl.Expr, names: Collection[str]) -> pl.Expr:
    """Undo `attach_reference` for the columns `names`.

    polars can only remove all renaming at once. An expression with an inner alias, which may name
    the field of a struct, therefore keeps its references. They change no value.
    """
    text = str(expression)
    other_text = text
    for name in names:
        other_text = other_text.replace(f'col("{name}").name.map()', "")
    if other_text == text:
        return expression
    if ".alias(" not in other_text and ".name." not in other_text:
        return expression.meta.undo_aliases()
    alias = expression.meta.output_name(raise_if_undetermined=False)
    if alias is not None and text.endswith(f'.alias("{alias}")'):
        return strip_references(expression.meta.pop()[0], names).alias(alias)
    return expression


def register_reducer(reducer: Callable[[Any], Any]) -> None:
    """Make `pickle` and `copy` call `reducer` for each type that an operation on a column returns."""
    for expression_type in (pl.Expr, Then, ChainedThen):
        copyreg.pickle(expression_type, reducer)


def restore_expression(expression_type: type[pl.Expr], state: bytes) -> pl.Expr:
    """Create an expression from the result of its `__getstate__`."""
    expression = expression_type.__new__(expression_type)
    expression.__setstate__(state)
    return expression


def is_row_wise(expression: pl.Expr) -> bool | None:
    """Return whether each value depends only on its row, or None if polars cannot tell."""
    try:
        return expression.meta.is_row_separable()  # polars marks this method as unstable.
    except pl.exceptions.PolarsError:  # The expression calls a Python function.
        return None


def has_over_call(expression: pl.Expr) -> bool:
    """Return whether `expression` calls `.over()`. Only its string representation shows that."""
    return ".over(" in str(expression)


def format_expression(expression: pl.Expr, format_column: Callable[[str], str]) -> str:
    """Format `expression` without type annotations, and with `format_column` applied to each column.

    The result is used only as a name. No computed value depends on it.
    """
    text = re.sub(r'col\("([^"]*)"\)', lambda match: format_column(match[1]), str(expression))
    return re.sub(r"dyn \w+: |[\[\]]", "", text).removeprefix(".")


def replace_with_column(expression: pl.Expr, subexpression: pl.Expr, name: str) -> pl.Expr:
    """Return `expression` with `subexpression` replaced by `pl.col(name)`.

    polars can decompose an expression but cannot rebuild one, so this edits its serialized JSON.
    """
    old_json = subexpression.meta.serialize(format="json")
    new_json = pl.col(name).meta.serialize(format="json")
    edited_json = expression.meta.serialize(format="json").replace(old_json, new_json)
    return pl.Expr.deserialize(io.StringIO(edited_json), format="json")


class ExpressionTree(NamedTuple):
    """An operation with its inputs and options. `operation` is "" if it is not recognised."""

    operation: str
    inputs: list[ExpressionTree]
    options: dict[str, Any]


def parse_expression_tree(expression: pl.Expr) -> ExpressionTree:
    """Convert `expression` to a tree, through its JSON serialization."""
    try:
        return _parse_subtree(json.loads(expression.meta.serialize(format="json")))
    except pl.exceptions.PolarsError:  # A Python function cannot be serialized to JSON.
        return ExpressionTree("", [], {})


def _parse_subtree(serialized: Any) -> ExpressionTree:
    match serialized:
        case {"Column": name}:
            return ExpressionTree("Column", [], {"name": name})
        case {"Literal": {"Dyn": {"Int": value} | {"Float": value}}}:
            return ExpressionTree("Literal", [], {"value": value})
        case {"Literal": {"Scalar": {"Null": _}}}:
            return ExpressionTree("Literal", [], {"value": None})
        case {"BinaryExpr": {"left": left, "op": name, "right": right}}:
            return ExpressionTree(name, [_parse_subtree(left), _parse_subtree(right)], {})
        case {"Ternary": operands}:
            inputs = [_parse_subtree(operands[key]) for key in ("predicate", "truthy", "falsy")]
            return ExpressionTree("Ternary", inputs, {})
        case {"Cast": {"expr": operand, "dtype": {"Literal": "Float64"}}}:
            return ExpressionTree("AsFloat", [_parse_subtree(operand)], {})
        case {
            "Function": {
                "input": [{"Literal": {"Dyn": {"Int": 0}}}, "Len"],
                "function": {"Range": {"IntRange": {"step": 1}}},
            }
        }:
            return ExpressionTree("RowNumber", [], {})
        case {"Function": {"input": arguments, "function": function}}:
            name, options = _parse_function(function)
            return ExpressionTree(name, list(map(_parse_subtree, arguments)), options)
    return ExpressionTree("", [], {})


def _parse_function(serialized: Any) -> tuple[str, dict[str, Any]]:
    match serialized:
        case str(name) | {"Boolean": str(name)} | {"TemporalExpr": {"TimeStamp": str(name)}}:
            return name, {}
        case {"Pow": "Sqrt" | "Generic" as kind}:
            return "Sqrt" if kind == "Sqrt" else "Power", {}
        case {"Diff": "Ignore"} | {"CumSum": {"reverse": False}} | {"CumMax": {"reverse": False}}:
            return next(iter(serialized)), {}
        case {"FillNullWithStrategy": {"Forward": None}}:
            return "ForwardFill", {}
        case {"Clip": options} | {"Round": {"mode": "HalfToEven"} as options}:
            return next(iter(serialized)), options
        case {
            "RollingExpr": {
                "function": kind,
                "options": {"center": False, "weights": None} as options,
            }
        }:
            return f"Rolling{kind}", options
        case {
            "EwmMean": {
                "options": {"adjust": False, "min_samples": 1, "ignore_nulls": False} as options
            }
        }:
            return "EwmMean", options
    return "", {}
