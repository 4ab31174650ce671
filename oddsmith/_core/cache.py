"""Caches: on disk for small results such as rendered figures, and in memory for large ones."""

import json
import re
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from threading import Lock, RLock
from typing import Any

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import get_cache_directory, list_visible, write_atomically

MAX_CACHE_FILES = 2_000
_CHECKSUM_BYTES = 32


class ColumnCache:
    """Computed columns by key. Writers hold `lock`, so that no column is computed twice."""

    MAX_UNUSED_BYTES = 500_000_000

    def __init__(self) -> None:
        self.lock = RLock()
        self.columns: dict[str, Any] = {}

    def store(self, used_columns: dict[str, Any]) -> None:
        """Store `used_columns`, and evict the oldest of the others beyond `MAX_UNUSED_BYTES`."""
        unused = [(key, column) for key, column in self.columns.items() if key not in used_columns]
        while sum(column.estimated_size() for _, column in unused) > self.MAX_UNUSED_BYTES:
            del unused[0]
        self.columns = dict(unused) | used_columns


class MemoryCache:
    """A thread-safe LRU cache. It has few entries, since each can be as large as the data.

    Args:
        enabled: With False, it stores nothing.
        store_all: Store every result, as a sweep needs, and not only those marked `always`.
    """

    MAX_ENTRIES = 12

    def __init__(self, enabled: bool = False, store_all: bool = False) -> None:
        self.enabled = enabled
        self.store_all = enabled and store_all
        self._entries: OrderedDict[Hashable, tuple[Lock, Callable[[], Any]]] = OrderedDict()
        self._lock = Lock()
        self._column_cache = ColumnCache()

    def get_or_compute[T](
        self, key: Hashable, compute: Callable[[], T], *, always: bool = False
    ) -> T:
        """Return the result stored under `key`, or else that of `compute`."""
        if not (self.store_all or (self.enabled and always)):
            return compute()
        with self._lock:
            entry_lock, cached_compute = self._entries.setdefault(key, (Lock(), cache(compute)))
            self._entries.move_to_end(key)
            if len(self._entries) > self.MAX_ENTRIES:
                self._entries.popitem(last=False)
        with entry_lock:
            value: T = cached_compute()
        return value

    def get_column_cache(self) -> ColumnCache:
        """Return the shared column cache with `store_all`, and otherwise a new, empty one."""
        return self._column_cache if self.store_all else ColumnCache()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryCache, (self.enabled, self.store_all)  # Entries are not pickled.


def get_or_compute_bytes(key_parts: list[str], compute: Callable[[], bytes]) -> bytes:
    """Return the result of `compute`, cached on disk.

    Entries are never invalidated, so `key_parts` must include every input of `compute`.
    """
    file = get_cache_directory() / "parts" / sha256(json.dumps(key_parts).encode()).hexdigest()
    with suppress(OSError):
        entry = file.read_bytes()
        content = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] == sha256(content).digest():
            return content
    content = compute()
    with suppress(OSError, OddsmithError):  # A full or read-only disk only disables the cache.
        with write_atomically(file) as temporary_path:
            temporary_path.write_bytes(sha256(content).digest() + content)
        _evict_oldest_files(file.parent)
    return content


@cache
def hash_package_source() -> str:
    """Return the SHA-256 digest of all of oddsmith's Python files."""
    files = list_visible(Path(__file__).parents[1], "**/*.py")
    return sha256(b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)).hexdigest()


def _evict_oldest_files(directory: Path) -> None:
    files = [path for path in directory.iterdir() if re.fullmatch("[0-9a-f]{64}", path.name)]
    if len(files) > MAX_CACHE_FILES:
        for path in sorted(files, key=lambda path: path.stat().st_mtime)[: MAX_CACHE_FILES // 2]:
            path.unlink()
