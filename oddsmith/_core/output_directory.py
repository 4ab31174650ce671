"""Atomic writes to an output directory that never overwrite a user's file.

A manifest records the SHA-256 digest of each file that oddsmith wrote. A file is *managed* while
it matches its digest, and only managed files are replaced or deleted. The manifest also records a
*subject*: an identifier of the run, or the set of runs, that the files describe.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import create_temporary_directory, list_visible
from oddsmith._core.parallel import parallel_map

MANIFEST_NAME = ".oddsmith-files.json"
MANIFEST_VERSION = 1
# The deliverables. Every other output file supports one of them.
DOCUMENT_PATTERN = r"[^/]*\.(pdf|zip|Rmd|pptx)|report\.html|summary\.json"
# These describe no run, so they are retained when the subject changes.
STANDALONE_FILES = {"explore.html"}


def check_writable(directory: Path, file_names: Iterable[str], subject: str | None = None) -> None:
    """Raise if writing `file_names` to `directory` would overwrite an unmanaged file.

    With a `subject`, also raise if a document about another subject would not be replaced.
    """
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    if not existing_path.is_dir():
        raise OddsmithError(
            f"{existing_path} is a file, not a directory.", "choose another output directory."
        )
    recorded_digests, old_subject = _read_manifest(directory)
    new_names = set(file_names)
    for name in sorted(new_names):
        if (directory / name).exists() and not _is_managed(directory, name, recorded_digests):
            raise OddsmithError(
                f"{directory / name} was not written by oddsmith, or has been edited since.",
                "move it, or choose another output directory.",
            )
    stale_documents = [
        name
        for name in sorted(recorded_digests.keys() - new_names)
        if re.fullmatch(DOCUMENT_PATTERN, name) and (directory / name).exists()
    ]
    if stale_documents and subject not in (None, old_subject):
        raise OddsmithError(
            f"{directory} contains {', '.join(stale_documents)} of another run.",
            "choose another output directory, move those files, or build their formats too.",
        )


def list_unmanaged_files(directory: Path) -> list[Path]:
    """Return the top-level files of `directory` that a user created or edited."""
    recorded_digests, _ = _read_manifest(directory)
    files = filter(Path.is_file, list_visible(directory))
    return [path for path in files if not _is_managed(directory, path.name, recorded_digests)]


@contextmanager
def stage_output(directory: Path, subject: str | None = None) -> Iterator[Path]:
    """Yield a staging directory, and move its files into `directory` on success.

    Args:
        directory: The output directory.
        subject: Identifies what the new files describe. If it differs from the manifest's, the
            managed files are deleted. With None, they are retained.
    """
    check_writable(directory, [])
    with create_temporary_directory(directory) as temporary_directory:
        staging_directory = temporary_directory / "new"
        staging_directory.mkdir()
        yield staging_directory
        _publish_files(directory, staging_directory, temporary_directory / "old", subject)


def _publish_files(
    directory: Path, staging_directory: Path, backup_directory: Path, subject: str | None
) -> None:
    """Move obsolete files to `backup_directory`, then the staged files into `directory`."""
    # Outputs may be dotfiles, but macOS moves an AppleDouble file together with its main file.
    files = sorted(
        path for path in staging_directory.rglob("*") if path.is_file() and not path.match("._*")
    )
    file_names = (path.relative_to(staging_directory).as_posix() for path in files)
    new_digests = dict(zip(file_names, parallel_map(_hash_file, files), strict=True))
    check_writable(directory, new_digests, subject)

    recorded_digests, old_subject = _read_manifest(directory)
    is_same_subject = subject in (None, old_subject)
    retained_digests = {
        name: digest
        for name, digest in recorded_digests.items()
        if name not in new_digests and (is_same_subject or name in STANDALONE_FILES)
    }
    manifest = {
        "format_version": MANIFEST_VERSION,
        "subject": subject or old_subject,
        "sha256": retained_digests | new_digests,
    }
    (staging_directory / MANIFEST_NAME).write_text(json.dumps(manifest, indent=1), encoding="utf-8")

    obsolete_names = [
        name
        for name in recorded_digests.keys() - retained_digests
        if _is_managed(directory, name, recorded_digests)
    ]
    if (directory / MANIFEST_NAME).exists():
        obsolete_names.append(MANIFEST_NAME)
    moves = [(directory / name, backup_directory / name) for name in obsolete_names]
    moves += [
        (staging_directory / name, directory / name) for name in (MANIFEST_NAME, *new_digests)
    ]
    _move_with_rollback(moves)


def _move_with_rollback(moves: list[tuple[Path, Path]]) -> None:
    started_moves = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started_moves.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started_moves):
            if not source.exists():
                target.replace(source)
        raise


def _read_manifest(directory: Path) -> tuple[dict[str, str], str | None]:
    """Return the recorded digests by file name, and the subject."""
    try:
        manifest = json.loads((directory / MANIFEST_NAME).read_bytes())
        return dict(manifest["sha256"]), manifest.get("subject")
    except OSError, ValueError, KeyError, TypeError:
        return {}, None  # Without a readable manifest, no file is managed.


def _is_managed(directory: Path, name: str, recorded_digests: dict[str, str]) -> bool:
    path = directory / name
    is_inside = path.resolve().is_relative_to(directory.resolve())
    return is_inside and path.is_file() and recorded_digests.get(name) == _hash_file(path)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
