"""Evaluate a strategy's inputs, and detect user code that could read untracked ones."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.settings import Settings
from oddsmith._core.user_modules import is_built_in
from oddsmith.backtest.strategy.base import Strategy
from oddsmith.backtest.strategy.universe import apply_universe_rules
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.universe import get_purchase_mask
from oddsmith.engine.settings import RunSettings
from oddsmith.indicators import Indicator
from oddsmith.indicators.description import filter_computable
from oddsmith.indicators.evaluation import evaluate_indicators

# Attributes that a subclass can override without adding an untracked input: `freeze` stores the
# results of the first three, and the others change no decision.
TRACKED_OVERRIDES = frozenset(
    {"position", "indicators", "size"}
    | {"expressions", "describe", "compute_bet_inputs", "check_target", "kind", "positional"}
)
# Matches the string form of the polars operations that take a Python function.
_PYTHON_CALL = re.compile(r"(python_udf|rolling_map|fold|reduce)\(")


def evaluate_inputs(
    strategy: Strategy, data: MarketData, run_settings: RunSettings
) -> Iterator[pl.Series]:
    """Yield the values of the universe rules and inputs of `strategy`, as `decide` gets them."""
    data = apply_universe_rules(data, strategy.get_universe_rules())
    if strategy.get_universe_rules():
        yield pl.Series(get_purchase_mask(data))
    inputs = strategy.get_inputs(run_settings)
    yield from evaluate_indicators(filter_computable(inputs.indicators, data), data)
    for formula in inputs.signal_formulas:
        built = formula.build(data.bar_length)
        text = built.expression.meta.serialize(format="json")
        for index, indicator in enumerate(built.inputs):  # Keys differ between processes.
            text = text.replace(indicator.key, f"input:{index}")
        yield pl.Series([text])
        yield from evaluate_indicators(built.inputs, data)
    for part in inputs.parts:
        yield from evaluate_inputs(part, data, run_settings)


def calls_user_functions(strategy: Strategy, bar_length: int, run_settings: RunSettings) -> bool:
    """Return whether evaluating the inputs calls a user's function, which could read a file."""
    inputs = strategy.get_inputs(run_settings)
    indicators = [
        *strategy.get_universe_rules().values(),
        *inputs.indicators,
        *inputs.signal_formulas,
    ]
    return _contains_user_function(indicators, bar_length) or any(
        calls_user_functions(part, bar_length, run_settings) for part in inputs.parts
    )


def has_untracked_formulas(strategy: Strategy, bar_length: int, run_settings: RunSettings) -> bool:
    """Return whether a signal formula calls Python, so that its text does not determine it."""
    inputs = strategy.get_inputs(run_settings)
    expressions = (formula.build(bar_length).expression for formula in inputs.signal_formulas)
    return any(map(_has_python_call, expressions)) or any(
        has_untracked_formulas(part, bar_length, run_settings) for part in inputs.parts
    )


def contains_untracked_code(value: Any) -> bool:
    """Return whether a setting holds user code whose result `evaluate_inputs` does not yield."""
    match value:
        case None | str() | int() | float() | np.number() | range() | pl.Expr():
            return False
        case tuple() | list() | np.ndarray():
            return any(map(contains_untracked_code, value))
        case dict():
            return any(map(contains_untracked_code, value.values()))
        case Settings():
            # A field that a subclass adds has an effect only through a method that it overrides.
            bases = [base for base in type(value).__mro__ if is_built_in(base)]
            fields = {name for base in bases for name in getattr(base, "model_fields", ())}
            return _has_untracked_override(type(value)) or any(
                contains_untracked_code(getattr(value, name)) for name in fields
            )
    is_built_in_estimator = is_built_in(type(value)) and hasattr(value, "get_params")
    return not is_built_in_estimator or contains_untracked_code(value.get_params())


def _has_untracked_override(settings_type: type) -> bool:
    bases = settings_type.__mro__
    built_in_names = {name for base in bases if is_built_in(base) for name in vars(base)}
    return any(
        not is_built_in(next(base for base in bases if name in vars(base)))
        for name in built_in_names - TRACKED_OVERRIDES
        if not name.startswith(("__", "_abc_", "model_"))  # Python and pydantic set these.
    )


def _contains_user_function(indicators: Iterable[Indicator], bar_length: int) -> bool:
    queue = list(indicators)
    visited_keys = set()
    while queue:
        indicator = queue.pop()
        if indicator.key in visited_keys:
            continue
        visited_keys.add(indicator.key)
        built = indicator.build(bar_length)
        is_function = indicator.call is not None or _has_python_call(built.expression)
        if is_function and not indicator.built_in:
            return True
        queue += built.inputs
    return False


def _has_python_call(expression: pl.Expr) -> bool:
    return _PYTHON_CALL.search(str(expression)) is not None
