"""File system helpers: listings without hidden files, atomic writes and directory locks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from oddsmith._core.errors import OddsmithError, summarize_error


def get_cache_directory() -> Path:
    """Return `$ODDSMITH_CACHE`, or else the platform's cache directory for oddsmith."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("ODDSMITH_CACHE") or user_cache_path("oddsmith"))


def is_hidden(relative_path: PurePath) -> bool:
    """Return whether `relative_path` is, or is inside, a hidden or system entry.

    These are dotfiles, such as macOS's `._name` AppleDouble files, the `__MACOSX` directory of
    its archives, and Office's lock files.
    """
    return any(part.startswith((".", "~$", "__MACOSX")) for part in relative_path.parts)


def list_visible(directory: Path, pattern: str = "*") -> list[Path]:
    """Return the sorted paths that match the glob `pattern` in `directory`, without hidden ones."""
    paths = directory.glob(pattern)
    return sorted(path for path in paths if not is_hidden(path.relative_to(directory)))


def list_files_recursively(directory: Path) -> list[Path]:
    """Return the visible files below `directory`, following symlinks but not their cycles."""
    files = []
    visited_directories = set()
    for parent, subdirectories, file_names in os.walk(directory, followlinks=True):
        visited_directories.add(Path(parent).resolve())
        subdirectories[:] = [
            name
            for name in subdirectories
            if not is_hidden(Path(name)) and Path(parent, name).resolve() not in visited_directories
        ]
        files += [Path(parent, name) for name in file_names if not is_hidden(Path(name))]
    return sorted(files)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, and rename it to `path` on success.

    Readers never see a partial write, and a failure leaves no temporary file behind.
    """
    with create_temporary_directory(path.parent) as temporary_directory:
        temporary_path = temporary_directory / path.name
        yield temporary_path
        temporary_path.replace(path)


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden directory in `parent`. It shares that file system, so renames are atomic."""
    with prepare_directory(parent), TemporaryDirectory(prefix=".oddsmith-", dir=parent) as name:
        yield Path(name)


@contextmanager
def prepare_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and convert I/O errors inside the block to `OddsmithError`."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except Exception as error:
        # Rust libraries report a full disk with their own exception types.
        is_io_error = isinstance(error, OSError) or "os error" in str(error)
        if isinstance(error, OddsmithError) or not is_io_error:
            raise
        reason = getattr(error, "strerror", None) or summarize_error(error)
        raise OddsmithError(
            f"Cannot write to {directory}: {reason}.",
            "close its files, free some disk space, or choose another output directory.",
        ) from error


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an inter-process lock on `directory`. The OS releases it if the process is killed."""
    from filelock import FileLock

    lock = FileLock(directory / ".lock")
    with prepare_directory(directory):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
