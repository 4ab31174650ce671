"""Indicators defined by numpy or pandas functions."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.user_modules import find_user_frame
from oddsmith.indicators.base import Indicator
from oddsmith.indicators.decorator import IndicatorDecorator
from oddsmith.indicators.windows import enter_build_context, get_bar_length, periods

ArrayFunction = Callable[..., Any]


def window_indicator(
    function: ArrayFunction | None = None,
    /,
    *,
    pandas: bool = False,
    formula: str = "",
    latex: str = "",
    title: str = "",
) -> Any:
    """Define an indicator from a function that reduces a rolling `window` of bars to one number.

    Each parameter without a default names a column, such as `close` or `volume`, and receives that
    column's values on the time grid, oldest first. The indicator is null until the window is full.

    Args:
        function: The decorated function, when the decorator is used without parentheses. Its
            docstring becomes the indicator's intuition.
        pandas: Pass pandas Series indexed by bar time instead of numpy arrays.
        formula: The definition, in one line of plain text.
        latex: The formula in LaTeX, without dollar signs, for reports.
        title: The display name in reports.

    Returns:
        A function that takes the parameters that have defaults, and returns an `Indicator`. To
        replace a column with another indicator, pass that indicator by the column's name.

    Examples:
        >>> @window_indicator(formula="the largest |Δp| over w")
        ... def largest_move(close, window="7d"):
        ...     "The size of the largest recent price change."
        ...     return np.abs(np.diff(close)).max()
        >>> largest_move("3d").name
        'largest_move(3d)'
    """
    decorator = IndicatorDecorator(formula, latex=latex, title=title)
    decorate = functools.partial(_make_factory, decorator=decorator, pandas=pandas, is_rolling=True)
    return decorate if function is None else decorate(function)


def history_indicator(
    function: ArrayFunction | None = None,
    /,
    *,
    pandas: bool = False,
    formula: str = "",
    latex: str = "",
    title: str = "",
) -> Any:
    """Define an indicator from a function that maps one market's full history to a value per row.

    The function receives its columns as in `window_indicator`, but is called only once per market,
    which is much faster. It can read later rows, so the look-ahead check tests that it does not.

    Args:
        function: The decorated function, when the decorator is used without parentheses. Its
            docstring becomes the indicator's intuition.
        pandas: Pass pandas Series indexed by bar time instead of numpy arrays.
        formula: The definition, in one line of plain text.
        latex: The formula in LaTeX, without dollar signs, for reports.
        title: The display name in reports.

    Returns:
        A function that returns an `Indicator`, as for `window_indicator`.

    Examples:
        >>> @history_indicator(pandas=True)
        ... def above_median(close, window="10d"):
        ...     return close - close.rolling(periods(window)).median()
        >>> above_median().needs == {"close", "time"}
        True
    """
    decorator = IndicatorDecorator(formula, latex=latex, title=title)
    decorate = functools.partial(
        _make_factory, decorator=decorator, pandas=pandas, is_rolling=False
    )
    return decorate if function is None else decorate(function)


def _make_factory(
    function: ArrayFunction, *, decorator: IndicatorDecorator, pandas: bool, is_rolling: bool
) -> Callable[..., Indicator]:
    """Wrap `function` in a factory, in which its column parameters are optional keywords."""
    parameters = list(inspect.signature(function).parameters.values())
    columns = [parameter for parameter in parameters if parameter.default is parameter.empty]
    options = [parameter for parameter in parameters if parameter.default is not parameter.empty]
    is_variadic = any(item.kind in (item.VAR_KEYWORD, item.VAR_POSITIONAL) for item in parameters)
    has_window = any(option.name == "window" for option in options)
    if not columns or is_variadic or (is_rolling and not has_window):
        window_requirement = ', including "window"' if is_rolling else ""
        raise OddsmithError(
            f"{function.__name__} must take one or more columns, followed by parameters with "
            f"defaults{window_requirement}; got ({', '.join(map(str, parameters))}).",
            f'write def {function.__name__}(close, volume, window="7d").',
        )
    signature = inspect.Signature(
        [*options, *(column.replace(kind=column.KEYWORD_ONLY, default=None) for column in columns)]
    )

    @functools.wraps(function)
    def make_expression(*args: Any, **kwargs: Any) -> pl.Expr:
        arguments = dict(signature.bind(*args, **kwargs).arguments)
        overrides = {column.name: arguments.pop(column.name) for column in columns}
        fields = [
            (pl.col(name) if override is None else override.cast(pl.Float64)).alias(name)
            for name, override in overrides.items()
        ]
        if pandas and "time" not in overrides:
            fields.append(pl.col("time"))
        window_size = periods(arguments["window"]) if is_rolling else None
        adapter = _ArrayAdapter(
            function, list(overrides), arguments, pandas, window_size, get_bar_length()
        )
        return pl.struct(fields).map_batches(adapter, pl.Float64)

    make_expression.__signature__ = signature  # type: ignore[attr-defined]
    return decorator(make_expression)


@dataclass(frozen=True)
class _ArrayAdapter:
    """A polars batch function that calls the user-defined `function` on one market's time grid.

    It is called on each window of `window_size` rows or, if that is None, once on all rows.
    """

    function: ArrayFunction
    columns: list[str]
    options: dict[str, Any]
    pandas: bool
    window_size: int | None
    bar_length: int

    def __call__(self, market_rows: pl.Series) -> pl.Series:
        try:
            return self._compute_values(market_rows.struct.unnest())
        except OddsmithError as error:  # polars can propagate only errors with a single argument.
            message = f"{error.problem} {error.hint[0].upper()}{error.hint[1:]}"
            raise pl.exceptions.ComputeError(message) from None
        except Exception as error:
            user_frame = find_user_frame(error)
            location = f" {user_frame}." if user_frame else ""
            types = "pandas Series" if self.pandas else "numpy arrays, unless you pass pandas=True"
            raise pl.exceptions.ComputeError(
                f"{type(error).__name__}: {summarize_error(error)}.{location} "
                f"The function receives {types}"
            ) from error

    def _compute_values(self, table: pl.DataFrame) -> pl.Series:
        if table.is_empty():
            return pl.Series(dtype=pl.Float64)
        arrays = {name: self._extract_array(table, name) for name in self.columns}
        size = self.window_size
        # A constant price or a gap often causes a division by zero, which gives a missing value.
        with enter_build_context(self.bar_length), np.errstate(all="ignore"):
            if size is None:
                return self._to_series(self.function(**arrays, **self.options), table.height)
            values = [None] * min(size - 1, table.height)
            for stop in range(size, table.height + 1):
                window = {name: array[stop - size : stop].copy() for name, array in arrays.items()}
                values.append(self._validate_scalar(self.function(**window, **self.options)))
        return self._to_series(values, table.height)

    def _extract_array(self, table: pl.DataFrame, name: str) -> Any:
        column = table[name]
        if column.dtype.is_numeric():
            column = column.cast(pl.Float64)
        values = column.to_numpy(writable=True)
        if not self.pandas:
            return values
        import pandas as pd

        return pd.Series(values, pd.DatetimeIndex(table["time"].to_numpy(), tz="UTC"), name=name)

    def _validate_scalar(self, value: Any) -> Any:
        if np.ndim(value):
            raise OddsmithError(
                f"{self.function.__name__} must return a scalar for each window; got an array of "
                f"size {np.size(value)}.",
                "return one number, or use @history_indicator to return one for each row.",
            )
        return value

    def _to_series(self, values: Any, row_count: int) -> pl.Series:
        """Convert `values` to a float series, or raise unless they are `row_count` numbers."""
        name = self.function.__name__
        try:
            numbers = np.asarray(values, dtype=float)
        except TypeError, ValueError:
            raise OddsmithError(
                f"{name} returned non-numeric values.",
                "return numbers, with NaN for a missing value.",
            ) from None
        if numbers.shape != (row_count,):
            raise OddsmithError(
                f"{name} must return one value for each of the {row_count:,} rows; got an array of "
                f"shape {numbers.shape}.",
                "pad with NaN, as np.diff(x, prepend=np.nan) does. To compute one number from the "
                "latest rows, use @window_indicator.",
            )
        return pl.Series(numbers, nan_to_null=True)
