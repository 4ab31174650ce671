"""The registry that finds an indicator by its key, for as long as an expression uses it.

The registry holds weak references. The strong references are in the expressions: see `attach_reference`.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary, ref

import polars as pl

from oddsmith.indicators.polars_internals import (
    ExpressionProxy,
    attach_reference,
    register_reducer,
    restore_expression,
)

# Unpickling makes several indicators with one key. They share a group, and each keeps it alive.
type CopyGroup = WeakValueDictionary[int, RegisteredExpression]

_GROUPS: WeakValueDictionary[str, CopyGroup] = WeakValueDictionary()
_GROUPS_LOCK = RLock()
_SEQUENCE_NUMBERS = itertools.count()


class RegisteredExpression(ExpressionProxy):
    """The base class of `Indicator`: a column named `key`, findable by that key while it is alive."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._reference: ref[IndicatorReference] | None = None
        with _GROUPS_LOCK:
            self._copy_group = _GROUPS.setdefault(key, WeakValueDictionary())
            self._copy_group[next(_SEQUENCE_NUMBERS)] = self

    def to_expression(self) -> pl.Expr:
        """Return its column as a plain polars expression, which keeps it alive."""
        # Expressions share one reference, because `meta.eq` compares it by identity.
        reference = self._reference() if self._reference else None
        if reference is None:
            reference = IndicatorReference(self.key, self)
            self._reference = ref(reference)
        return attach_reference(self.key, reference)


def find_indicator(key: str) -> RegisteredExpression | None:
    """Return the newest live indicator with `key`: an older copy may have outdated globals."""
    group = _GROUPS.get(key)
    return None if group is None else [None, *group.values()][-1]


def find_inputs[T: RegisteredExpression](expression: pl.Expr, input_type: type[T]) -> list[T]:
    """Return the instances of `input_type` that `expression` reads, each once, in order of appearance."""
    indicators = map(find_indicator, dict.fromkeys(expression.meta.root_names()))
    return [indicator for indicator in indicators if isinstance(indicator, input_type)]


@dataclass(frozen=True, eq=False)
class IndicatorReference:
    """The identity function on column names, with a strong reference to an indicator."""

    key: str
    indicator: RegisteredExpression | None

    def __call__(self, name: str) -> str:
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        # polars pickles each reference separately, which would copy a table for each of its uses.
        return _restore_reference, (self.key,)


def _restore_reference(key: str) -> IndicatorReference:
    return IndicatorReference(key, find_indicator(key))


@dataclass(frozen=True, eq=False)
class ConstantExpression:
    """Return `expression` when called, and keep alive the `inputs` that it names only by key."""

    expression: pl.Expr
    inputs: Sequence[RegisteredExpression]

    def __call__(self) -> pl.Expr:
        return self.expression


def _reduce_expression(expression: pl.Expr) -> tuple[Callable[..., pl.Expr], tuple[Any, ...]]:
    """Pickle the indicators of `expression` with it. Other expressions are pickled as by default."""
    inputs = find_inputs(expression, RegisteredExpression)
    if not inputs:
        return expression.__reduce_ex__(2)  # type: ignore[return-value]
    return _restore_with_inputs, (type(expression), expression.__getstate__(), inputs)


def _restore_with_inputs(
    expression_type: type[pl.Expr], state: bytes, inputs: list[RegisteredExpression]
) -> pl.Expr:
    """Unpickle an expression. The references in `state` find `inputs` in the registry."""
    return restore_expression(expression_type, state)


register_reducer(_reduce_expression)
