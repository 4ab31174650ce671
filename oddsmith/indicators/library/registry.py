"""The catalogue of built-in indicators, generated from their definitions."""

import inspect
from collections.abc import Callable

import polars as pl

from oddsmith.indicators.base import Indicator
from oddsmith.indicators.library import (
    calendar,
    cross_sectional,
    entries,
    events,
    liquidity,
    odds,
    trend,
    volatility,
)

FAMILIES = {
    "Trend, momentum and reversal": trend,
    "Volatility": volatility,
    "Volume and liquidity": liquidity,
    "Prediction markets": odds,
    "Across markets": cross_sectional,
    "Events": events,
    "Calendar": calendar,
    "Entries": entries,
}


def catalogue() -> pl.DataFrame:
    """List the built-in indicators.

    In formulas, p is the close, w is the window and x is an indicator passed as an argument.

    Returns:
        A table with one row per indicator: its `family`, `name`, `call` (the signature), `formula`,
        `intuition` and `needs` (the data columns that it reads).

    Examples:
        >>> catalogue().filter(name="momentum")["formula"].item()
        'p(t) − p(t − w)'
    """
    rows = [
        (family, name, *_describe_factory(name, member))
        for family, module in FAMILIES.items()
        for name, member in vars(module).items()
        if getattr(member, "__module__", "") == module.__name__ and not name.startswith("_")
    ]
    columns = ["family", "name", "call", "formula", "intuition", "needs"]
    return pl.DataFrame(rows, columns, orient="row")


def _describe_factory(name: str, factory: Callable[..., Indicator]) -> tuple[str, str, str, str]:
    """Return the `call`, `formula`, `intuition` and `needs` of the built-in `factory`."""
    parameters = inspect.signature(factory).parameters.values()
    required = [parameter for parameter in parameters if parameter.default is parameter.empty]
    example = factory(*(item.name if item.annotation is str else pl.lit(True) for item in required))
    arguments = [item.name if item.annotation is str else "x" for item in required]
    arguments += [f"{item.name}={item.default!r}" for item in parameters if item not in required]
    call = f"{name}({', '.join(arguments)})".replace("'", '"')
    return call, example.formula, example.intuition, ", ".join(sorted(example.needs))
