"""Repeatable reads: inside a snapshot, each file is read once, in the client process."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_active_snapshot: ContextVar[ReadSnapshot | None] = ContextVar("active_snapshot", default=None)


class ReadRequest(NamedTuple):
    """A call of a module-level function that reads a file. It can be pickled."""

    function: Callable[..., Any]
    arguments: tuple[Hashable, ...]


class SnapshotMiss(BaseException):
    """A replica lacks a value. Not an `Exception`, so that user code cannot handle it by mistake."""


@dataclass
class ReadSnapshot:
    """The result of each read request so far.

    Attributes:
        values: The results, by request.
        is_replica: Whether this is a worker's copy, which must not read the worker's files.
        missing_request: The last request that a replica had no value for.
    """

    values: dict[ReadRequest, Any] = field(default_factory=dict)
    is_replica: bool = False
    missing_request: ReadRequest | None = None

    def read(self, request: ReadRequest) -> Any:
        """Return the first result of `request`. A replica without one raises `SnapshotMiss`."""
        if request in self.values:
            return self.values[request]
        if self.is_replica:
            self.missing_request = request
            raise SnapshotMiss
        return self.values.setdefault(request, request.function(*request.arguments))

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Route `read_through_snapshot` to this snapshot, in the current thread."""
        token = _active_snapshot.set(self)
        try:
            yield
        finally:
            _active_snapshot.reset(token)


def read_through_snapshot[T](function: Callable[..., T], *arguments: Hashable) -> T:
    """Return `function(*arguments)`, from the active snapshot if there is one."""
    snapshot = _active_snapshot.get()
    if snapshot is None:
        return function(*arguments)
    return snapshot.read(ReadRequest(function, arguments))
