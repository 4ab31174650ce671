"""The `Indicator` class: a polars expression with a name, a formula and an intuition."""

import operator
import uuid
from collections.abc import Callable, Mapping
from datetime import datetime
from inspect import BoundArguments
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from oddsmith._core.durations import MINUTE, format_duration
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.data_loaders import MarketData
from oddsmith.indicators.polars_internals import (
    format_expression,
    has_over_call,
    replace_with_column,
    strip_references,
)
from oddsmith.indicators.references import (
    ConstantExpression,
    RegisteredExpression,
    find_inputs,
)
from oddsmith.indicators.windows import enter_build_context

Scope = Literal["market", "row", "bars", "across", "category", "event"]
# The columns by which rows are grouped before an expression of each scope is evaluated.
GROUP_KEYS: dict[Scope, tuple[str, ...]] = {
    "market": ("market",),
    "row": ("market",),
    "bars": ("market",),
    "across": ("time",),
    "category": ("time", "category"),
    "event": ("event_id",),
}

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
}
# The constructor arguments that a renamed, modified or unpickled indicator inherits.
_METADATA_FIELDS = (
    "formula",
    "intuition",
    "title",
    "latex",
    "scope",
    "built_in",
    "compute_from_data",
    "lookup_keys",
    "input_file",
)


class BuiltExpression(NamedTuple):
    """An indicator's expression for one bar length.

    Attributes:
        expression: A plain polars expression, in which each input is a column named by its key.
        inputs: The indicators that `expression` reads.
        columns: The data columns that `expression` reads.
        max_window: The longest window in `expression`, in microseconds.
    """

    expression: pl.Expr
    inputs: list[Indicator]
    columns: set[str]
    max_window: int


class FactoryCall(NamedTuple):
    """The call that created an indicator: the decorated function, its arguments and the name."""

    factory: Callable[..., Indicator]
    arguments: BoundArguments
    name: str

    def call_with(self, parameter: str, value: Any) -> Indicator:
        """Call the factory again, with `parameter` set to `value`."""
        arguments = self.arguments.signature.bind(*self.arguments.args, **self.arguments.kwargs)
        arguments.arguments[parameter] = value
        return self.factory(*arguments.args, **arguments.kwargs)


class Indicator(RegisteredExpression):
    """A named feature. It is a polars expression, so it combines with any other expression.

    Create one with the `indicator` decorator. `polars_internals` explains why polars accepts it as
    an expression. It is freed with the last variable or expression that uses it.

    Attributes:
        name: The call that created it, such as "momentum(3d)".
        make_expression: Builds its polars expression, once the bar length is known.
        formula: Its definition, in one line of plain text.
        intuition: Why it might predict prices.
        title: Its display name in reports.
        latex: Its formula in LaTeX, for reports.
        scope: Which rows are evaluated together; see `indicator`.
        built_in: Whether it is in the catalogue, and therefore known not to look ahead.
        key: The unique column name by which polars refers to it.
        call: The factory call that created it, if any.
        compute_from_data: A function that computes it from the whole `MarketData`, for the few
            indicators that need more than their group of rows.
        lookup_keys: A column of the markets table, and the values that the indicator looks up in it.
        input_file: The absolute path of the file that its values were read from, if any.

    Examples:
        >>> from oddsmith.indicators import momentum, volatility
        >>> scaled_momentum = momentum("3d") / volatility("7d")
        >>> scaled_momentum.name, scaled_momentum.needs
        ('momentum(3d) / volatility(7d)', {'close'})
    """

    def __init__(
        self,
        name: str,
        make_expression: Callable[[], pl.Expr],
        *,
        formula: str = "",
        intuition: str = "",
        title: str = "",
        latex: str = "",
        scope: Scope = "market",
        built_in: bool = False,
        key: str | None = None,
        call: FactoryCall | None = None,
        compute_from_data: Callable[[MarketData], pl.Series] | None = None,
        lookup_keys: tuple[str, tuple[str, ...]] | None = None,
        input_file: Path | None = None,
    ) -> None:
        self.formula = formula or name
        self.intuition = intuition
        self.title = title
        self.latex = latex
        self.scope = scope
        self.built_in = built_in
        self.call = call
        self.compute_from_data = compute_from_data
        self.lookup_keys = lookup_keys
        self.input_file = input_file
        self._name = name
        self._make_expression = make_expression  # Deferred until the bar length is known.
        self._build_cache: dict[int, BuiltExpression] = {}
        super().__init__(key or f"indicator:{uuid.uuid4().hex}")

    @property
    def name(self) -> str:  # type: ignore[override]
        """The call that created it, such as "momentum(3d)"."""
        return self._name

    @property
    def needs(self) -> set[str]:
        """The data columns that it and its input indicators read."""
        return {
            column
            for indicator, built in self._build_recursively({}).values()
            for column in built.columns | get_grouping_columns(indicator.scope)
        }

    @property
    def input_files(self) -> set[Path]:
        """The absolute paths of the files that it and its input indicators were read from."""
        builds = self._build_recursively({}).values()
        return {indicator.input_file for indicator, _ in builds if indicator.input_file}

    @property
    def lookback(self) -> str | None:
        """The total length of its longest chain of nested windows, such as "5 days", or None."""
        lookbacks: dict[str, int] = {}
        for key, (_, built) in self._build_recursively({}).items():
            input_lookback = max((lookbacks[source.key] for source in built.inputs), default=0)
            lookbacks[key] = built.max_window + input_lookback
        return format_duration(lookbacks[self.key]) if lookbacks[self.key] else None

    def alias(self, name: str) -> Indicator:
        """Return a copy of the indicator with another name.

        Args:
            name: The new column name, which is also its title in reports.

        Returns:
            An indicator with the same values.

        Examples:
            >>> from oddsmith.indicators import momentum
            >>> momentum("3d").alias("trend").name
            'trend'
        """
        metadata = self._get_metadata()
        metadata["title"] = name
        return Indicator(name, self._make_expression, call=self.call, **metadata)

    def parameters(self) -> dict[str, Any]:
        """Return the scalar arguments of the indicator and of its nested indicators.

        Returns:
            Each argument's value, by the dotted key that `with_params` accepts.

        Examples:
            >>> from oddsmith.indicators import macd, momentum, rank
            >>> (macd("3d", "9d") / rank(momentum("2d"))).parameters()
            {'0.fast': '3d', '0.slow': '9d', '1.value.window': '2d'}
        """
        parameters: dict[str, Any] = {}
        for name, argument in self._get_arguments().items():
            if isinstance(argument, Indicator):
                nested = argument.parameters()
                parameters |= {f"{name}.{key}": value for key, value in nested.items()}
            elif is_scalar(argument):
                parameters[name] = argument
        return parameters

    def with_params(self, changes: Mapping[str, Any] | None = None, /, **named: Any) -> Indicator:
        """Return a copy of the indicator with some arguments changed.

        Args:
            changes: New values by the keys of `parameters()`. A unique suffix of a key is enough,
                such as "window" for "value.window".
            named: More new values, as keyword arguments.

        Returns:
            The modified indicator. The original is unchanged.

        Examples:
            >>> from oddsmith.indicators import momentum, rank
            >>> rank(momentum("3d")).with_params(window="7d")
            rank(momentum(7d))
        """
        modified = self
        for key, value in {**(changes or {}), **named}.items():
            modified = modified._with_argument(self._resolve_key(key), value)
        return modified

    def build(self, bar_length: int) -> BuiltExpression:
        """Build the expression for bars of `bar_length` microseconds."""
        # Only built-ins are read from the cache: a user-defined function may read mutable state.
        if self.built_in and bar_length in self._build_cache:
            return self._build_cache[bar_length]
        try:
            with enter_build_context(bar_length) as context:
                expression = _validate_expression(self._make_expression())
        except OddsmithError as error:
            raise error.with_location(self.name) from None
        inputs = find_inputs(expression, Indicator)
        input_keys = {source.key for source in inputs}
        columns = set(expression.meta.root_names()) - input_keys
        stripped = strip_references(expression, input_keys)
        built = BuiltExpression(stripped, inputs, columns, context.max_window)
        self._build_cache[bar_length] = built
        return built

    def _build_recursively(
        self, builds: dict[str, tuple[Indicator, BuiltExpression]]
    ) -> dict[str, tuple[Indicator, BuiltExpression]]:
        """Add its transitive inputs and then itself to `builds`, once for each key. Return `builds`."""
        if self.key not in builds:
            built = self.build(MINUTE)  # Every window is a multiple of one minute.
            for indicator in built.inputs:
                indicator._build_recursively(builds)
            builds[self.key] = (self, built)
        return builds

    def _resolve_key(self, key: str) -> str:
        """Return the only key of `parameters()` that equals `key` or ends with it."""
        parameters = self.parameters()
        if key in parameters:
            return key
        matches = [full_key for full_key in parameters if full_key.endswith(f".{key}")]
        if not matches:
            raise make_unknown_name_error(f"parameter of {self.name}:", key, parameters)
        if len(matches) > 1:
            choices = [f"{full_key} (now {parameters[full_key]})" for full_key in matches]
            raise OddsmithError(
                f"The key {key!r} is ambiguous: it matches {len(matches)} parameters of {self.name}.",
                f"instead of {key}, write {' or '.join(choices)}.",
            )
        return matches[0]

    def _get_arguments(self) -> dict[str, Any]:
        """Return the arguments of the factory call or, without one, the inputs by index."""
        if self.call is not None:
            return dict(self.call.arguments.arguments)
        return {str(index): source for index, source in enumerate(self.build(MINUTE).inputs)}

    def _with_argument(self, key: str, value: Any) -> Indicator:
        name, _, nested_key = key.partition(".")
        old_argument = self._get_arguments()[name]
        new_argument = old_argument._with_argument(nested_key, value) if nested_key else value
        if self.call is not None:
            modified = self.call.call_with(name, new_argument)
            return modified if self.name == self.call.name else modified.alias(self.name)
        expression = replace_with_column(
            self.build(MINUTE).expression, pl.col(old_argument.key), new_argument.key
        )
        metadata = self._get_metadata()
        metadata["formula"] = self.formula.replace(old_argument.name, new_argument.name)
        return Indicator(
            self.name.replace(old_argument.name, new_argument.name),
            ConstantExpression(expression, find_inputs(expression, Indicator)),
            **metadata,
        )

    def _get_metadata(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in _METADATA_FIELDS}

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self.name, self._make_expression, self._get_metadata(), self.key)
        return _restore_indicator, arguments

    def __deepcopy__(self, memo: dict[int, Any]) -> Indicator:
        return self

    # The inherited operators would give the same values. These overrides give readable names too.

    def __add__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "+", other)

    def __radd__(self, other: Any) -> pl.Expr:
        return combine_operands(other, "+", self)

    def __sub__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "-", other)

    def __rsub__(self, other: Any) -> pl.Expr:
        return combine_operands(other, "-", self)

    def __mul__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "*", other)

    def __rmul__(self, other: Any) -> pl.Expr:
        return combine_operands(other, "*", self)

    def __truediv__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "/", other)

    def __rtruediv__(self, other: Any) -> pl.Expr:
        return combine_operands(other, "/", self)

    def __gt__(self, other: Any) -> pl.Expr:
        return combine_operands(self, ">", other)

    def __ge__(self, other: Any) -> pl.Expr:
        return combine_operands(self, ">=", other)

    def __lt__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "<", other)

    def __le__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "<=", other)

    def __and__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "&", other)

    def __or__(self, other: Any) -> pl.Expr:
        return combine_operands(self, "|", other)


def as_indicator(value: object) -> Indicator:
    """Convert `value`, any polars expression, to an indicator that is evaluated per market."""
    if isinstance(value, Indicator):
        return value
    if not isinstance(value, pl.Expr):
        name = getattr(value, "__name__", None)
        raise OddsmithError(
            f"{name or value!r} is not an indicator or a polars expression.",
            f"call it: {name}()."
            if name
            else 'pass one such as momentum("3d") or pl.col("close").',
        )
    inputs = find_inputs(value, Indicator)
    names_by_key = {source.key: source.name for source in inputs}
    expression = strip_references(value, names_by_key)
    unaliased = expression.meta.undo_aliases()
    formula = format_expression(unaliased, lambda column: names_by_key.get(column, column))
    name = formula if expression.meta.eq(unaliased) else expression.meta.output_name()
    title = "" if name == formula else name
    return Indicator(name, ConstantExpression(expression, inputs), formula=formula, title=title)


def combine_operands(left: object, symbol: str, right: object) -> pl.Expr:
    """Apply the binary operator `symbol` to `left` and `right`.

    The result is an indicator with a name such as "momentum(3d) > 0", unless an operand is a plain
    polars expression.
    """
    operation: Callable[..., pl.Expr] = _OPERATORS[symbol]
    operands = (left, right)
    if any(isinstance(item, pl.Expr) and not isinstance(item, Indicator) for item in operands):
        # A plain expression may aggregate, so it must stay in the enclosing scope.
        return operation(_unwrap_indicator(left), _unwrap_indicator(right))
    inputs = [operand for operand in operands if isinstance(operand, Indicator)]
    expression = operation(
        *(pl.col(item.key) if isinstance(item, Indicator) else item for item in operands)
    )
    name = f" {symbol} ".join(map(_format_operand, operands))
    return Indicator(name, ConstantExpression(expression, inputs))


def get_grouping_columns(scope: Scope) -> set[str]:
    """Return the columns that `scope` groups by, except the keys `market` and `time`."""
    return set(GROUP_KEYS[scope]) - {"market", "time"}


def is_scalar(argument: object) -> bool:
    """Return whether `argument` is a string, a number or None."""
    return isinstance(argument, str | int | float | None)


def _format_operand(operand: object) -> str:
    text = repr(str(operand)) if isinstance(operand, str | datetime) else str(operand)
    return f"({text})" if " " in text and not text.startswith("'") else text


def _validate_expression(expression: object) -> pl.Expr:
    """Return `expression`, the result of an indicator function, as a plain polars expression."""
    if not isinstance(expression, pl.Expr):
        raise OddsmithError(
            f"The function must return a polars expression; got {type(expression).__name__}.",
            'return an expression such as pl.col("close").diff().',
        )
    unwrapped: pl.Expr = _unwrap_indicator(expression)
    if has_over_call(unwrapped):
        raise OddsmithError(
            "The expression must not call .over(): oddsmith groups the rows by its scope.",
            'remove the call. To compare markets at one time, use @indicator(scope="across").',
        )
    return unwrapped


def _unwrap_indicator(value: Any) -> Any:
    """Return the column expression of `value` if it is an indicator, and otherwise `value`."""
    return value.to_expression() if isinstance(value, Indicator) else value


def _restore_indicator(
    name: str, make_expression: Any, metadata: dict[str, Any], key: str
) -> Indicator:
    return Indicator(name, make_expression, key=key, **metadata)
