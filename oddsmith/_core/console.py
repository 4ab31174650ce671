"""Console output: progress bars, and text that the encoding of stdout can represent."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# Transliterate these: without its minus sign, a loss would read as a profit.
_ASCII_EQUIVALENTS = str.maketrans(
    {"−": "-", "≥": ">=", "≤": "<=", "→": "->", "λ": "lambda", "Δ": "d"}
)
_active_progress: ContextVar[Progress | None] = ContextVar("active_progress", default=None)


def make_printable(text: str) -> str:
    """Replace the characters of `text` that stdout cannot encode, as in a pipe on Windows."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if encoding.lower().startswith("utf"):
        return text
    return text.translate(_ASCII_EQUIVALENTS).encode(encoding, "replace").decode(encoding)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the stages of this block on stderr: as bars on a terminal, and otherwise as lines."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        token = _active_progress.set(progress)
        try:
            yield
        finally:
            _active_progress.reset(token)


@contextmanager
def hide_progress() -> Iterator[None]:
    """Suppress the progress output of this block."""
    token = _active_progress.set(None)
    try:
        yield
    finally:
        _active_progress.reset(token)


def track_progress[T](items: Sequence[T], label: str) -> Iterator[T]:
    """Iterate over `items`, and report the progress as a stage named `label`."""
    progress = _active_progress.get()
    if progress is None:
        yield from items
        return
    if progress.disable:
        progress.console.out(f"{label} ...", highlight=False)
    task_id = progress.add_task(label, total=len(items))
    for item in items:
        yield item
        progress.advance(task_id)


@contextmanager
def track_stage(label: str) -> Iterator[None]:
    """Report this block as a single-step stage named `label`."""
    for _ in track_progress([None], label):
        yield
