"""Conversion of durations to row counts, while an indicator's expression is being built."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from oddsmith._core.durations import format_duration, parse_duration
from oddsmith._core.errors import OddsmithError


@dataclass
class BuildContext:
    """The bar length, and the longest window passed to `periods` so far, in microseconds."""

    bar_length: int
    max_window: int = 0


_current_context: ContextVar[BuildContext] = ContextVar("build_context")


@contextmanager
def enter_build_context(bar_length: int) -> Iterator[BuildContext]:
    """Make `periods` count bars of `bar_length` microseconds inside the `with` block."""
    context = BuildContext(bar_length)
    token = _current_context.set(context)
    try:
        yield context
    finally:
        _current_context.reset(token)


def periods(span: str) -> int:
    """Convert a duration to a number of time-grid rows. Call it inside an `@indicator` function.

    Args:
        span: A duration such as "6h", "7d" or "2w". It must be a multiple of the bar length.

    Returns:
        The number of bars in `span`: for "7d", 7 on daily bars and 168 on hourly bars.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.indicators import indicator, try_on
        >>> @indicator
        ... def change(window="1w"):
        ...     return pl.col("close").diff(periods(window))
        >>> try_on(change(), [0.4] * 7 + [0.5])[-2:]
        [None, 0.1]
    """
    context = _current_context.get(None)
    if context is None:
        raise OddsmithError(
            f"periods({span!r}) was called outside an indicator, where the bar length is unknown.",
            "move the expression into a function decorated with @indicator.",
        )
    duration = parse_duration(span)
    if duration % context.bar_length:
        raise OddsmithError(
            "The window must be a multiple of the bar length "
            f"({format_duration(context.bar_length)}); got {span!r}.",
            "change the window, or load shorter bars.",
        )
    context.max_window = max(context.max_window, duration)
    return duration // context.bar_length


def get_bar_length() -> int:
    """Return the bar length, in microseconds, of the current build context."""
    return _current_context.get().bar_length
