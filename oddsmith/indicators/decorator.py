"""The `indicator` decorator, which converts a function to an indicator factory."""

import functools
import inspect
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, overload
from weakref import WeakValueDictionary

import polars as pl

from oddsmith._core.durations import spell_out_durations
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.indicators.base import (
    GROUP_KEYS,
    FactoryCall,
    Indicator,
    Scope,
    as_indicator,
    is_scalar,
)

DURATION_PATTERN = r"\d+[wdhm]"

# The factories by name, which the parser calls for text such as "momentum(3d)". A later definition
# replaces a user-defined one of the same name. Factories refer to their indicators weakly.
INDICATOR_FACTORIES: dict[str, Callable[..., Indicator]] = {}


class CallCache:
    """The live indicators of one function, so that equal calls share one and it is computed once."""

    def __init__(self, namespace: uuid.UUID) -> None:
        self._namespace = namespace
        self._indicators: WeakValueDictionary[str, Indicator] = WeakValueDictionary()

    def get_or_create(self, arguments: str, create: Callable[[str], Indicator]) -> Indicator:
        """Return the indicator for the `repr` of `arguments`, or call `create` with its key."""
        cached = self._indicators.get(arguments)
        if cached is None:
            # The key outlives the indicator, so columns that are cached by key stay usable.
            cached = create(f"indicator:{uuid.uuid5(self._namespace, arguments).hex}")
            self._indicators[arguments] = cached
        return cached

    def __reduce__(self) -> tuple[Any, ...]:
        return CallCache, (self._namespace,)


@dataclass
class IndicatorDecorator:
    """The decorator that `indicator(...)` returns. Its fields are that function's parameters."""

    formula: str = ""
    scope: Scope = "market"
    latex: str = ""
    title: str = ""

    def __call__[**P](self, function: Callable[P, pl.Expr]) -> Callable[P, Indicator]:
        cache = CallCache(uuid.uuid4())
        signature = inspect.signature(function)

        @functools.wraps(function)
        def make_indicator(*args: P.args, **kwargs: P.kwargs) -> Indicator:
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            create = functools.partial(self._create_indicator, function, make_indicator, call)
            arguments = list(call.arguments.values())
            if not all(map(is_scalar, arguments)):
                return create()
            return cache.get_or_create(repr(arguments), create)

        registered = INDICATOR_FACTORIES.get(function.__name__)
        if registered is None or not _is_built_in(registered):
            INDICATOR_FACTORIES[function.__name__] = make_indicator
        return make_indicator

    def _create_indicator(
        self,
        function: Callable[..., pl.Expr],
        factory: Callable[..., Indicator],
        call: inspect.BoundArguments,
        key: str | None = None,
    ) -> Indicator:
        # An expression argument becomes a separate indicator, which is evaluated per market.
        for parameter, argument in call.arguments.items():
            if isinstance(argument, pl.Expr):
                call.arguments[parameter] = as_indicator(argument)
        built_in = _is_built_in(function)
        if built_in:
            _validate_argument_types(function.__name__, call)
        arguments = [argument for argument in call.arguments.values() if argument is not None]
        argument_text = ", ".join(_format_argument(argument, built_in) for argument in arguments)
        name = f"{function.__name__}({argument_text})" if argument_text else function.__name__
        base_title = self.title or function.__name__.replace("_", " ").capitalize()
        first_paragraph = (inspect.getdoc(function) or "").split("\n\n")[0]
        return Indicator(
            name,
            functools.partial(function, *call.args, **call.kwargs),
            formula=self.formula,
            intuition=" ".join(first_paragraph.split()),
            title=_format_title(base_title, arguments),
            latex=self.latex,
            scope=self.scope,
            built_in=built_in,
            key=key,
            call=FactoryCall(factory, call, name),
        )


@overload
def indicator[**P](function: Callable[P, pl.Expr], /) -> Callable[P, Indicator]: ...
@overload
def indicator(
    *, formula: str = "", scope: Scope = "market", latex: str = "", title: str = ""
) -> IndicatorDecorator: ...
def indicator(
    function: Any = None,
    /,
    *,
    formula: str = "",
    scope: Scope = "market",
    latex: str = "",
    title: str = "",
) -> Any:
    """Define an indicator from a function that returns a polars expression.

    By default, the expression is evaluated for one market at a time, on a regular time grid. Use
    `periods` to convert a duration to a number of rows. The first paragraph of the function's
    docstring becomes the indicator's intuition.

    Args:
        function: The decorated function, when the decorator is used without parentheses.
        formula: The definition, in one line of plain text.
        scope: Which rows are evaluated together. The default, "market", is one market's time grid.
            The others include only traded bars in the universe: those of one market ("bars"), of
            all markets at one time ("across"), of one category at one time ("category"), or of one
            event, in no particular order ("event").
        latex: The formula in LaTeX, without dollar signs, for reports.
        title: The display name in reports. The default is derived from the function's name.

    Returns:
        A function with the same parameters that returns an `Indicator`.

    Examples:
        >>> from oddsmith.indicators import periods
        >>> @indicator(formula="p(t) − min p over the window")
        ... def rebound(window="7d"):
        ...     "The rise of the price from its recent low."
        ...     return pl.col("close") - pl.col("close").rolling_min(periods(window))
        >>> rebound("3d").name, rebound("3d").lookback, rebound().needs
        ('rebound(3d)', '3 days', {'close'})
    """
    if scope not in GROUP_KEYS:
        raise make_unknown_name_error("scope", scope, GROUP_KEYS)
    decorator = IndicatorDecorator(formula, scope, latex, title)
    return decorator if function is None else decorator(function)


def _is_built_in(function: Callable[..., Any]) -> bool:
    return function.__module__.startswith("oddsmith.indicators.")


def _validate_argument_types(name: str, call: inspect.BoundArguments) -> None:
    """Raise if `call` passes a scalar for an expression, or a non-number for a float."""
    for parameter, argument in call.arguments.items():
        annotation = call.signature.parameters[parameter].annotation
        if annotation is pl.Expr and not isinstance(argument, pl.Expr):
            expected_type = "an indicator"
        elif annotation is float and isinstance(argument, str | pl.Expr | None):
            expected_type = "a number"
        else:
            continue
        raise OddsmithError(
            f"The parameter {parameter} of {name} must be {expected_type}; got {argument!r}.",
            "`oddsmith indicators` lists the parameters of each indicator.",
        )


def _format_title(base_title: str, arguments: list[Any]) -> str:
    """Append `arguments` to `base_title`, as in "Momentum (3 days)"."""
    labels = [
        argument.title or argument.name
        if isinstance(argument, Indicator)
        else spell_out_durations(str(argument))
        for argument in arguments
    ]
    return f"{base_title} ({', '.join(labels)})" if labels else base_title


def _format_argument(argument: Any, built_in: bool) -> str:
    """Format `argument` for a name. A `built_in` name must parse, so it quotes non-durations."""
    needs_quotes = isinstance(argument, str) and not re.fullmatch(DURATION_PATTERN, argument)
    return repr(argument) if built_in and needs_quotes else str(argument)
