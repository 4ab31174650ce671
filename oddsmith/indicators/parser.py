"""The parser for indicator text, as in `--set` and pyproject.toml. The text is never executed."""

import ast
import inspect
import re
from functools import reduce
from typing import Annotated, Any

import polars as pl
from pydantic import BeforeValidator, PlainSerializer, TypeAdapter

from oddsmith._core.durations import DAY, parse_duration
from oddsmith._core.errors import OddsmithError, make_unknown_name_error, summarize_error
from oddsmith.data_loaders.timestamps import UtcDatetime
from oddsmith.indicators.base import Indicator, as_indicator, combine_operands
from oddsmith.indicators.decorator import DURATION_PATTERN, INDICATOR_FACTORIES

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_SYMBOLS |= {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_SYMBOLS |= {ast.And: "&", ast.Or: "|"}
# The keywords have lower precedence than comparisons, so a > 1 & b > 2 is not a > (1 & b) > 2.
_LOGICAL_KEYWORDS = {"&": " and ", "|": " or ", "~": " not "}
# A quoted string, a duration or a logical operator.
_TOKEN_PATTERN = re.compile(rf"""("[^"]*"|'[^']*')|(?<![\w.])({DURATION_PATTERN})\b|([&|~])""")
_DURATION_INDICATORS = ("age", "time_to_end", "scheduled_length", "staleness", "half_life")
_TIME_COLUMNS = ("time", "opened_at", "scheduled_end")
_SYNTAX_HINT = "write an expression such as 0.1 < price() < 0.9 and volatility(7d) < 0.05."


def parse(text: str) -> Indicator:
    """Parse an indicator from text.

    The text may contain indicators, columns, numbers, durations, quoted strings, `+ - * /`,
    comparisons, `and`, `or`, `not` and `abs`. It is never executed as Python.

    Args:
        text: An expression such as "0.1 < price() < 0.9 and age() > 2w".

    Returns:
        The indicator that `text` describes.

    Raises:
        OddsmithError: If `text` has invalid syntax or calls an unknown indicator.

    Examples:
        >>> parse("0.1 < price < 0.9 and abs(momentum(3d)) > 0.02")
        0.1 < price < 0.9 and abs(momentum(3d)) > 0.02
    """
    try:
        tree = ast.parse(_TOKEN_PATTERN.sub(_translate_token, text).strip(), mode="eval")
        return _require_indicator(_convert_node(tree.body), repr(text))
    except OddsmithError:  # It is a ValueError, and already names the cause.
        raise
    except SyntaxError:
        raise OddsmithError(f"Cannot parse {text!r} as an indicator.", _SYNTAX_HINT) from None
    except RecursionError, MemoryError:  # Python's parser raises the latter on a stack overflow.
        raise OddsmithError(
            f"Indicator text is nested too deeply; got {len(text):,} characters.",
            "shorten it, or define the indicator in Python.",
        ) from None
    except (ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise OddsmithError(
            f"Cannot parse {text!r} as an indicator: {summarize_error(error)}.", _SYNTAX_HINT
        ) from None


def as_feature(value: object) -> Indicator:
    """Convert `value`, which is text or a polars expression, to an indicator."""
    return parse(value) if isinstance(value, str) else as_indicator(value)


# The type of a setting that accepts an indicator, an expression or text, and serializes its name.
Feature = Annotated[pl.Expr, BeforeValidator(as_feature), PlainSerializer(str)]


def _translate_token(token: re.Match[str]) -> str:
    """Translate a match of `_TOKEN_PATTERN` to Python syntax."""
    string, duration, symbol = token.groups()
    return string or (f'"{duration}"' if duration else _LOGICAL_KEYWORDS[symbol])


def _convert_node(node: ast.expr) -> Any:
    """Convert the syntax tree `node` to an indicator or a scalar."""
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.Name(id="true" | "false" as literal):
            return literal == "true"
        case ast.Name(id=name) if name in INDICATOR_FACTORIES:
            return _call_factory(name, [], {})
        case ast.Name(id=name):
            return as_indicator(pl.col(name))
        case ast.Call(func=ast.Name(id="abs"), args=[argument], keywords=[]):
            operand = _convert_to_indicator(argument)
            return Indicator(f"abs({operand})", operand.abs)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
            kwargs = {str(keyword.arg): _convert_node(keyword.value) for keyword in keywords}
            return _call_factory(name, list(map(_convert_node, arguments)), kwargs)
        case ast.UnaryOp(op=ast.Not(), operand=argument):
            operand = _convert_to_indicator(argument)
            return Indicator(f"not ({operand})", operand.not_)
        case ast.UnaryOp(op=ast.USub(), operand=argument):
            return _apply_operator(-1, ast.Mult(), _convert_node(argument))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _SYMBOLS:
            return _apply_operator(_convert_node(left), operator, _convert_node(right))
        case ast.BoolOp():
            return _convert_boolean_operation(node)
        case ast.Compare(ops=operators) if all(type(item) in _SYMBOLS for item in operators):
            return _convert_comparison(node)
    raise OddsmithError(
        f"Unsupported syntax in indicator text: {ast.unparse(node)}.",
        f"{_SYNTAX_HINT} Define anything more complex in Python.",
    )


def _convert_boolean_operation(node: ast.BoolOp) -> Indicator:
    operands = list(map(_convert_to_indicator, node.values))
    keyword = type(node.op).__name__.lower()
    names = (
        f"({operand})" if re.search(r" (and|or) |^not ", operand.name) else operand.name
        for operand in operands
    )
    return _wrap_with_name(f" {keyword} ".join(names), _reduce_operands(node.op, operands))


def _convert_comparison(node: ast.Compare) -> Any:
    operands = list(map(_convert_node, [node.left, *node.comparators]))
    comparisons = list(map(_apply_operator, operands, node.ops, operands[1:], strict=False))
    conjunction = _reduce_operands(ast.And(), comparisons)
    if len(comparisons) == 2 and comparisons[0].name.endswith(f" {operands[1]}"):
        chained_name = comparisons[0].name.removesuffix(str(operands[1])) + comparisons[1].name
        return _wrap_with_name(chained_name, conjunction)
    return conjunction


def _convert_to_indicator(node: ast.expr) -> Indicator:
    return _require_indicator(_convert_node(node), ast.unparse(node))


def _require_indicator(value: Any, source_text: str) -> Indicator:
    if not isinstance(value, Indicator):
        raise _make_constant_error(source_text)
    return value


def _make_constant_error(source_text: str) -> OddsmithError:
    return OddsmithError(f"{source_text} contains no indicator or column.", _SYNTAX_HINT)


def _call_factory(name: str, args: list[Any], kwargs: dict[str, Any]) -> Indicator:
    if name not in INDICATOR_FACTORIES:
        public_names = [key for key in INDICATOR_FACTORIES if not key.startswith("_")]
        raise make_unknown_name_error("indicator", name, public_names)
    factory = INDICATOR_FACTORIES[name]
    try:
        call = inspect.signature(factory).bind(*args, **kwargs)
        for parameter, argument in call.arguments.items():
            expects_string = call.signature.parameters[parameter].annotation is str
            if expects_string and isinstance(argument, Indicator):
                raise OddsmithError(
                    f"The parameter {parameter} of {name} must be a string; got {argument}.",
                    f"quote it: '{argument}'.",
                )
        return factory(*args, **kwargs)
    except TypeError as error:
        raise OddsmithError(
            f"{name}: {error}.", "`oddsmith indicators` lists the parameters of each indicator."
        ) from None


def _wrap_with_name(name: str, indicator: Indicator) -> Indicator:
    return Indicator(name, lambda: indicator)


def _reduce_operands(operator: ast.AST, operands: list[Any]) -> Any:
    return reduce(lambda left, right: _apply_operator(left, operator, right), operands)


def _apply_operator(left: Any, operator: ast.AST, right: Any) -> Any:
    symbol = _SYMBOLS[type(operator)]
    if _is_time_column(left) or _is_time_column(right):
        return _compare_times(left, symbol, right)
    left_operand = _coerce_string(left, right)
    right_operand = _coerce_string(right, left)
    if isinstance(left_operand, Indicator) or isinstance(right_operand, Indicator):
        return combine_operands(left_operand, symbol, right_operand)
    if symbol == "*" and left_operand == -1 and not isinstance(right_operand, str):
        return -right_operand
    raise _make_constant_error(f"{left_operand!r} {symbol} {right_operand!r}")


def _coerce_string(operand: Any, other_operand: Any) -> Any:
    """Convert a string `operand` to suit `other_operand`: to lower case, or to a number of days."""
    if not isinstance(operand, str):
        return operand
    if str(other_operand) == "category":
        return operand.lower()
    if not re.fullmatch(DURATION_PATTERN, operand):
        return operand
    if str(other_operand).partition("(")[0] not in _DURATION_INDICATORS:
        raise OddsmithError(
            f"{operand} is a duration, but {other_operand} is not.",
            "write a number without a unit. Durations can be combined only with "
            f"{', '.join(_DURATION_INDICATORS)}.",
        )
    return parse_duration(operand) / DAY


def _is_time_column(operand: Any) -> bool:
    return isinstance(operand, Indicator) and operand.name in _TIME_COLUMNS


def _compare_times(left: Any, symbol: str, right: Any) -> Any:
    try:
        operands = [
            item if _is_time_column(item) else TypeAdapter(UtcDatetime).validate_python(str(item))
            for item in (left, right)
        ]
    except ValueError:
        operands = []
    if not operands or symbol in "+-*/&|":
        raise OddsmithError(
            f"A timestamp can only be compared with another timestamp; got {left} {symbol} {right}.",
            "write time > '2025-01-01'. For a duration, use age, time_to_end or scheduled_length.",
        )
    return combine_operands(operands[0], symbol, operands[1])
