"""Reading, writing and hashing of JSON, TOML and text."""

import hashlib
import json
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.files import write_atomically


class Record(BaseModel):
    """Immutable, typed values that oddsmith computes. Values that a user sets are `Settings`."""

    model_config = ConfigDict(frozen=True, defer_build=True)


def write_json(path: Path, content: object) -> None:
    """Write `content` to `path` atomically. NaN and infinity are rejected."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, allow_nan=False) + "\n", encoding="utf-8")


def read_versioned_json(file: Path, max_version: int) -> dict[str, Any]:
    """Read the JSON object in `file`. Raise if its `format_version` exceeds `max_version`."""
    try:
        content: dict[str, Any] = json.loads(file.read_bytes())
        is_newer = content["format_version"] > max_version
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OddsmithError(
            f"Cannot read {file} as an oddsmith record ({summarize_error(error)}).",
            "pass the directory of a saved run, or restore the file from git.",
        ) from error
    if is_newer:
        raise OddsmithError(
            f"{file} was written by a newer oddsmith: format_version must be at most "
            f"{max_version}; got {content['format_version']}.",
            "upgrade oddsmith to open it.",
        )
    return content


def read_toml(file: Path) -> dict[str, Any]:
    """Parse a UTF-8 TOML `file`, with or without a byte-order mark."""
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise OddsmithError(
            f"Cannot read {file}: {error}.", "correct it, and save it as UTF-8."
        ) from error


def read_text(file: Path) -> str:
    """Read a UTF-8 text `file`, with or without a byte-order mark."""
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise OddsmithError(
            f"Cannot read {file}: {getattr(error, 'strerror', 'it is not UTF-8')}.",
            "check the path, and save the file as UTF-8.",
        ) from error


def compute_digest(*values: Any) -> str:
    """Hash JSON-serializable `values` to 16 hex digits. The order of dict keys has no effect."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
