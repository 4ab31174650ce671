"""Select the project files that the zip needs. No other file is packed."""

import ast
import fnmatch
import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import list_visible
from oddsmith._core.overrides import flatten_settings, parse_list
from oddsmith._core.project import Project
from oddsmith._core.settings import Settings
from oddsmith.data_loaders.user_tables.readers import is_table
from oddsmith.reports.archive.ignore_rules import find_ignored_files
from oddsmith.results.run_record import RunRecord

MAX_FILE_BYTES = 10_000_000
MAX_INPUT_BYTES = 100_000_000
PYTHON_VERSION = ".python-version"
GIT_IGNORED = "git ignores it"
_CREDENTIALS = "it is named like a file of credentials"
_NOT_LISTED = "it is not listed, and no run names it"
_TOOL_FILE_NAME = re.compile(r"__pycache__|node_modules|.*\.egg-info")
_GENERATED_MARKERS = ("pyvenv.cfg", "conda-meta", "fills.parquet", ".oddsmith-files.json")
# A path with a suffix. A bare "*.csv" would match every table of the project.
_FILE_PATTERN = re.compile(r"(?=.{1,200}$).*\w.*\.(?!py$)[A-Za-z]\w*")
_SOURCE_SUFFIXES = (".py", ".ipynb", ".r", ".rmd", ".qmd")
_METADATA_NAME = re.compile(
    r"pyproject\.toml|requirements\.txt|(README|LICENSE)(\.md|\.txt|\.rst)?"
)
# Such a file may hold a bare password, which no detector can tell from a word.
_CREDENTIALS_NAME = re.compile(
    r"(.*[-_.])?(secrets?|credentials?|passwords?|token|keys?|apikey)(\.(txt|json|toml|ya?ml|ini))?"
    r"|.*\.(pem|p12|pfx|env)",
    re.IGNORECASE,
)


class ZipSettings(Settings):
    """The table [tool.oddsmith.zip].

    Attributes:
        include: Further files, directories or glob patterns, relative to the project root.
    """

    include: Annotated[tuple[str, ...], BeforeValidator(parse_list)] = ()


@dataclass
class FileSelection:
    """The files to pack, and the reason for each exclusion.

    Attributes:
        files: Absolute paths.
        excluded: The reason for each file or directory that is needed or listed, but not packed.
        unused: The reason for each of the project's other files.
        missing_inputs: The inputs of the runs that are incomplete in `files`.
    """

    files: list[Path] = field(default_factory=list)
    excluded: dict[Path, str] = field(default_factory=dict)
    unused: dict[Path, str] = field(default_factory=dict)
    missing_inputs: list[Path] = field(default_factory=list)


def select_files(
    results: Sequence[RunRecord], project: Project, include: Iterable[str], output_directory: Path
) -> FileSelection:
    """Select the source, the settings, the trial records, the runs' inputs and the listed files."""
    root = project.root
    skipped = {root / "runs", output_directory}
    project_paths = list(_iter_paths(root, skipped)) if project.is_declared else []
    project_files = list(filter(Path.is_file, project_paths))
    inputs = {path: _list_input(path) for path in _find_inputs(results, root, project_files)}
    patterns = [*ZipSettings(**project.get_defaults("zip")).include, *include]
    included = [file for pattern in patterns for file in _expand_pattern(pattern, root)]

    required = [file for file in project_files if _is_project_source(file, project)]
    if project.is_declared and (root / PYTHON_VERSION).is_file():
        required.append(root / PYTHON_VERSION)
    required += [file for files in inputs.values() for file in files]
    # Listing a file lifts these limits, but not those of `find_private_files`.
    excluded = _apply_limits(required, inputs)
    for file in included:
        excluded.pop(file, None)
    candidates = sorted({*required, *included})
    excluded |= {
        file: "it is outside the project" for file in candidates if root not in file.parents
    }
    excluded |= find_private_files([file for file in candidates if root in file.parents], root)
    return FileSelection(
        files=[file for file in candidates if file not in excluded],
        excluded=excluded,
        unused={
            path: _CREDENTIALS if _CREDENTIALS_NAME.fullmatch(path.name) else _NOT_LISTED
            for path in sorted(set(project_paths).difference(candidates))
        },
        missing_inputs=[
            path for path, files in inputs.items() if not files or excluded.keys() & files
        ],
    )


def find_private_files(files: Iterable[Path], project_root: Path) -> dict[Path, str]:
    """Return the reason for each of `files` that is never packed: hidden, a link, or git-ignored."""
    reasons = {}
    others = []
    for file in files:
        parts = (
            file.relative_to(project_root).parts if project_root in file.parents else [file.name]
        )
        if any(part.startswith(".") and part != PYTHON_VERSION for part in parts):
            reasons[file] = "it is hidden"
        elif file.resolve() != file:
            reasons[file] = "it is a symbolic link"
        else:
            others.append(file)
    return reasons | dict.fromkeys(find_ignored_files(others, project_root), GIT_IGNORED)


def _iter_paths(top: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """Yield the visible files below `top`. An environment, a run or a report is one path."""
    for path in list_visible(top):
        if _TOOL_FILE_NAME.fullmatch(path.name) or path in skipped:
            continue
        is_directory = path.is_dir(follow_symlinks=False)
        if is_directory and not any((path / marker).exists() for marker in _GENERATED_MARKERS):
            yield from _iter_paths(path, skipped)
        else:
            yield path


def _list_files(path: Path) -> list[Path]:
    return list(filter(Path.is_file, _iter_paths(path) if path.is_dir() else [path]))


def _is_project_source(file: Path, project: Project) -> bool:
    if file.parent.parent == project.trials_directory and file.suffix == ".json":
        return True
    is_metadata = file.parent == project.root and _METADATA_NAME.fullmatch(file.name)
    return bool(is_metadata) or file.suffix.lower() in _SOURCE_SUFFIXES


def _find_inputs(results: Sequence[RunRecord], root: Path, project_files: list[Path]) -> list[Path]:
    """Return the files and directories that the runs read.

    A run records what oddsmith read for it. What its own code read, with `pl.read_csv` for example,
    is found by the file names in that code and in its settings.
    """
    recorded: set[str] = set()
    names: set[str] = set()
    for result in results:
        findings = result.findings
        recorded.update(findings.trial.data.list_local_files(root), findings.provenance.input_files)
        settings = flatten_settings(findings.trial.strategy)
        if isinstance(findings.trial.data.location, dict):
            settings |= findings.trial.data.location
        names.update(value for value in settings.values() if isinstance(value, str))
        names.update(name for code in result.sources.values() for name in _find_strings(code))
    paths = {name.replace("\\", "/") for name in names if _FILE_PATTERN.fullmatch(name)}
    patterns = (fnmatch.translate("*/" + re.sub(r"^[*./]*/", "", path)) for path in paths)
    matches = re.compile("|".join(patterns) or "$.").match
    named = [file for file in project_files if matches(file.as_posix())]
    recorded.update(path for path in paths if not path.startswith("/") and (root / path).is_file())
    return sorted({*named, *(Path(os.path.normpath(root / path)) for path in recorded)})


def _find_strings(code: str) -> Iterator[str]:
    with suppress(SyntaxError):  # A file that was edited while the run was in progress.
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
            elif isinstance(node, ast.JoinedStr):  # An f-string, as a glob pattern.
                yield "".join(
                    str(x.value) if isinstance(x, ast.Constant) else "*" for x in node.values
                )


def _list_input(path: Path) -> list[Path]:
    return [file for file in _list_files(path) if file == path or is_table(file)]


def _expand_pattern(pattern: str, root: Path) -> list[Path]:
    is_literal = (root / pattern).exists()
    matches = [pattern] if is_literal else glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    paths = [Path(os.path.normpath(root / match)) for match in matches]
    if not paths or not all(path.is_relative_to(root) for path in paths):
        raise OddsmithError(
            f"The zip's include pattern {pattern!r} matches no file inside {root}.",
            "write it relative to that directory, and copy outside files into it.",
        )
    return [file for path in paths for file in _list_files(path)]


def _apply_limits(files: list[Path], inputs: dict[Path, list[Path]]) -> dict[Path, str]:
    sizes = {file: file.lstat().st_size for file in files}
    reasons = {
        file: f"it is over {MAX_FILE_BYTES // 10**6} MB"
        for file, size in sizes.items()
        if size > MAX_FILE_BYTES
    }
    for input_files in inputs.values():
        if sum(sizes[file] for file in input_files) > MAX_INPUT_BYTES:
            reasons |= dict.fromkeys(input_files, f"it is over {MAX_INPUT_BYTES // 10**6} MB")
    credentials = (file for file in files if _CREDENTIALS_NAME.fullmatch(file.name))
    return reasons | dict.fromkeys(credentials, _CREDENTIALS)
