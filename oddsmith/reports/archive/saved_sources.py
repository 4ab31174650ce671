"""The source files that runs have saved. They follow the same rules as the project's files."""

from collections.abc import Sequence
from pathlib import Path

from oddsmith.reports.archive.secret_scan import check_for_secrets
from oddsmith.reports.archive.selection import find_private_files
from oddsmith.results.run_record import RunRecord


def select_saved_sources(results: Sequence[RunRecord], project_root: Path) -> dict[str, str]:
    """Return the text of each saved file that is not private. The first run's version is used."""
    sources = {path: text for result in reversed(results) for path, text in result.sources.items()}
    private_files = find_private_files((project_root / path for path in sources), project_root)
    return {
        path: text for path, text in sources.items() if project_root / path not in private_files
    }


def check_saved_sources(sources: dict[str, str], project_root: Path) -> None:
    """Scan `sources` for secrets, and their current versions, in which lines may be marked."""
    current_files = (path for path in sources if (project_root / path).is_file())
    files = {path: (project_root / path).read_bytes() for path in current_files}
    check_for_secrets(files | label_edited_sources(sources, files, "source"))


def label_edited_sources(
    sources: dict[str, str], current_files: dict[str, bytes], prefix: str
) -> dict[str, bytes]:
    """Return the `sources` that differ from `current_files`, with `prefix` as their directory."""
    return {
        f"{prefix}/{path}": text.encode()
        for path, text in sources.items()
        if text.encode().splitlines() != current_files.get(path, b"").splitlines()
    }
