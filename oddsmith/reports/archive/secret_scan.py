"""Stop a build whose files contain credentials, unless the user has marked them as harmless."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from oddsmith._core.errors import OddsmithError
from oddsmith.reports.archive.secret_detectors import CREDENTIAL_WORD, Syntax, detect_secrets

PRAGMA = "pragma: allowlist secret"
MAX_LISTED_LOCATIONS = 50
# A JSON file up to this size is taken for settings, and a larger one for data.
MAX_SETTINGS_BYTES = 10_000
_BINARY_SUFFIXES = ".parquet .arrow .xls .xlsx .ods .gz .bz2 .xz .zip .npy .npz .pkl .joblib .rds"
_BINARY_SUFFIXES += " .png .jpg .jpeg .pdf .pptx .potx .docx"
_SYNTAX_BY_SUFFIX: dict[str, Syntax] = {
    **dict.fromkeys(".csv .tsv .json .jsonl .ndjson .html .svg".split(), "data"),
    **dict.fromkeys(".py .r .rmd .qmd .md .toml .tex .js .sql".split(), "code"),
}
_EMBEDDED_IMAGE = re.compile(r"base64,[A-Za-z0-9+/=]+")


def check_for_secrets(files: Mapping[str, bytes]) -> None:
    """Raise an error that names the file and line of each likely credential in `files`.

    A value on a line with the `PRAGMA` comment is harmless in every file. So one comment also
    covers the copies that runs have saved, and formats without comments.

    Args:
        files: The content of each file, by the path that the error shows.
    """
    texts = [text for path, content in files.items() for text in _extract_texts(path, content)]
    marked_lines = [
        line
        for _, text, _ in texts
        if PRAGMA in text
        for line in text.split("\n")
        if PRAGMA in line
    ]
    allowlist = "\n".join(marked_lines).replace(PRAGMA, "")
    kinds: dict[str, str] = {}
    for location, text, syntax in texts:
        line_number = 1
        previous_offset = 0
        for detection in sorted(detect_secrets(text, syntax), key=lambda item: item.offset):
            line_number += text.count("\n", previous_offset, detection.offset)
            previous_offset = detection.offset
            if not _contains_value(allowlist, detection.value):
                kinds.setdefault(f"{location}:{line_number}", detection.kind)
    if kinds:
        raise _create_error([f"  {location}: {kind}" for location, kind in kinds.items()])


def _contains_value(text: str, value: str) -> bool:
    pattern = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
    return value in text and re.search(pattern, text) is not None


def _extract_texts(path: str, content: bytes) -> Iterator[tuple[str, str, Syntax]]:
    """Yield the location, the text and the syntax of each part of a file."""
    suffix = PurePosixPath(path).suffix.lower()
    if suffix in _BINARY_SUFFIXES.split():
        return
    # Credentials are ASCII. Without NUL bytes, they read the same in UTF-8, UTF-16 and Latin-1.
    text = content.replace(b"\0", b"").decode("utf-8-sig", errors="replace")
    if suffix == ".ipynb":
        yield from _extract_cells(path, text)
    elif suffix == ".bib":  # Only the cited entries are packed, so line numbers would mislead.
        for entry in re.finditer(r"(?ms)^@\w+\{([^,\s]+).*?(?=^@|\Z)", text):
            yield f"{path}:{entry[1]}", entry[0], "data"
    elif (
        suffix == ".json" and len(content) <= MAX_SETTINGS_BYTES and '"format_version"' not in text
    ):
        yield path, text, "code"
    else:
        yield path, _EMBEDDED_IMAGE.sub("", text), _SYNTAX_BY_SUFFIX.get(suffix, "config")


def _extract_cells(path: str, text: str) -> list[tuple[str, str, Syntax]]:
    parts: list[tuple[str, str, Syntax]] = []
    try:
        for number, cell in enumerate(json.loads(text)["cells"], start=1):
            source = _EMBEDDED_IMAGE.sub("", "".join(cell["source"]))
            outputs = [
                "".join(lines)
                for output in cell.get("outputs", [])
                for name, lines in (output | output.get("data", {})).items()
                if name.startswith("text") or name in ("evalue", "traceback")
            ]
            parts.append((f"{path}:cell_{number}", source, "code"))
            syntax: Syntax = "sensitive_output" if CREDENTIAL_WORD.search(source) else "data"
            parts.append((f"{path}:cell_{number}_output", "\n".join(outputs), syntax))
    except (ValueError, KeyError, TypeError) as error:
        raise OddsmithError(
            f"{path} is not a valid notebook, so it cannot be scanned for secrets.",
            "open it in Jupyter and save it again, or add it to .gitignore.",
        ) from error
    return parts


def _create_error(lines: list[str]) -> OddsmithError:
    listed_lines = lines[:MAX_LISTED_LOCATIONS]
    if len(lines) > MAX_LISTED_LOCATIONS:
        listed_lines.append(f"  and {len(lines) - MAX_LISTED_LOCATIONS:,} more")
    return OddsmithError(
        "\n".join(["The build stopped, because these lines may contain secrets:", *listed_lines]),
        "read each secret from an environment variable, or add its file to .gitignore. A saved run "
        "keeps a copy of its source, so repeat the run after the edit. If a value is harmless, end "
        f"its line with the comment `# {PRAGMA}`. For a file without such comments, add the "
        f"line `# VALUE # {PRAGMA}` to pyproject.toml.",
    )
