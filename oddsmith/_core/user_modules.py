"""User-defined Python files: execution, import isolation, error locations and source capture."""

import importlib
import os
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

from oddsmith._core.errors import OddsmithError

_LIBRARY_PREFIXES = tuple(
    f"{directory}{os.sep}" for directory in (sys.prefix, sys.base_prefix, Path(__file__).parents[1])
)
# The module files that each script imported. A later script may evict them from `sys.modules`.
_dependencies_by_script: dict[Path, set[Path]] = {}
# The content of each user module at import time, to detect later edits.
_imported_sources: dict[Path, bytes] = {}


class SourceFiles(NamedTuple):
    """The user-defined source code of a run.

    Attributes:
        texts: The content of each file, by relative path.
        origin: The key in `texts` of the script that defines the strategy. A built-in name, or
            None, if there is no script.
    """

    texts: dict[str, str]
    origin: str | None


def run_file(path: Path, project_root: Path) -> dict[str, Any]:
    """Execute the Python file at `path`, and return its globals.

    It can import modules from its own directory and from `project_root`.
    """
    if not path.is_file():
        raise OddsmithError(
            f"There is no file {path}.", "check the path, relative to the working directory."
        )
    script = path.resolve()
    directories = [project_root.resolve(), script.parent]
    _prepare_imports(directories)
    namespace = runpy.run_path(str(script), run_name=f"oddsmith_file_{path.stem}")
    dependencies = _get_imported_files(directories)
    _imported_sources.update({file: file.read_bytes() for file in dependencies})
    _dependencies_by_script[script] = dependencies
    return namespace


def load_definition(path: Path, name: str, project_root: Path) -> object:
    """Execute the Python file at `path` with `run_file`, and return its global `name`."""
    namespace = run_file(path, project_root)
    if name not in namespace:
        raise OddsmithError(
            f"{path} does not define `{name}`.",
            f"end it with a line like {name} = My{name.title()}().",
        )
    return namespace[name]


def find_user_frame(error: BaseException) -> str | None:
    """Describe the innermost line of user code in the traceback of `error`, or return None."""
    frames = traceback.extract_tb(error.__traceback__)
    locations = [(frame.filename, frame.lineno, frame.line) for frame in frames]
    if isinstance(error, SyntaxError):
        locations.append((error.filename or "", error.lineno, (error.text or "").strip()))
    for file_name, line_number, source_line in reversed(locations):
        if is_user_file(Path(file_name)):
            return f"In {Path(file_name).name}, line {line_number}: {source_line}"
    return None


def collect_source_files(
    origin: str | None, project_root: Path, extra_files: Iterable[Path] = ()
) -> SourceFiles:
    """Read the user-defined files that a strategy may depend on.

    Args:
        origin: The path of the strategy's script, if it has one. The script is included, with the
            modules that were imported from its directory.
        project_root: The modules that were imported from this directory are included.
        extra_files: Further files to include, if they are user-defined.
    """
    files = _get_imported_files([project_root])
    files |= {path.resolve() for path in extra_files if is_user_file(path)}
    if origin is None or not origin.endswith(".py"):
        return SourceFiles(_read_sources(files, project_root), origin)
    script = Path(origin).resolve()
    files |= _get_imported_files([script.parent])
    files |= set(filter(Path.is_file, _dependencies_by_script.get(script, ())))
    if is_user_file(script):
        files.add(script)
    base_directory = project_root if script.is_relative_to(project_root) else script.parent
    relative_origin = script.relative_to(base_directory).as_posix()
    return SourceFiles(_read_sources(files, base_directory), relative_origin)


def is_built_in(class_or_function: Any) -> bool:
    """Return whether `class_or_function` is defined in oddsmith."""
    return str(class_or_function.__module__).startswith("oddsmith.")


def is_user_file(file: Path) -> bool:
    """Return whether `file` is Python source outside oddsmith, Python and installed libraries."""
    if "site-packages" in file.parts or str(file).startswith(_LIBRARY_PREFIXES):
        return False
    return file.suffix == ".py" and file.is_file()


@contextmanager
def isolate_imports() -> Iterator[None]:
    """Restore `sys.path` and the user modules on exit, so that a notebook keeps its own imports."""
    original_path = list(sys.path)
    original_modules = {name: sys.modules[name] for name in _get_importable_modules()}
    try:
        yield
    finally:
        for name in _get_importable_modules():
            del sys.modules[name]
        sys.path[:] = original_path
        sys.modules.update(original_modules)


@contextmanager
def register_user_modules_by_value() -> Iterator[None]:
    """Pickle user modules by value in this block, since a worker may hold outdated versions."""
    import cloudpickle

    modules = [sys.modules[name] for name in _get_importable_modules()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            with suppress(ValueError):  # One module may be in `sys.modules` under two names.
                cloudpickle.unregister_pickle_by_value(module)


def _prepare_imports(directories: list[Path]) -> None:
    """Put `directories` first in `sys.path`, and evict the modules that they would import anew."""
    importlib.invalidate_caches()
    module_files = _get_importable_modules()
    import_roots = {
        name: import_root
        for name in module_files
        if (import_root := _find_import_root(name, directories)) is not None
    }
    # An unchanged module may hold names from a stale one, so all of them are evicted.
    if any(_is_stale(module_files[name], path) for name, path in import_roots.items()):
        packages = {path.name.removesuffix(".py") for path in import_roots.values()}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
    new_entries = list(map(str, directories))
    sys.path[:] = [*new_entries, *(entry for entry in sys.path if entry not in new_entries)]


def _find_import_root(module_name: str, directories: list[Path]) -> Path | None:
    """Return the top-level file or package in `directories` that would provide `module_name`."""
    package = module_name.partition(".")[0]
    candidates = (
        directory / entry for directory in directories for entry in (f"{package}.py", package)
    )
    return next((path for path in candidates if path.exists()), None)


def _is_stale(file: Path, import_root: Path) -> bool:
    return not file.is_relative_to(import_root) or _imported_sources.get(file) != file.read_bytes()


def _get_user_modules() -> dict[str, Path]:
    """Return the file of each imported user module, by module name."""
    # Unlike attribute access, reading __dict__ does not trigger a module's lazy imports.
    file_names = {
        name: getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
    }
    candidates = {
        name: Path(file_name)
        for name, file_name in file_names.items()
        if isinstance(file_name, str) and not file_name.startswith(_LIBRARY_PREFIXES)
    }
    return {name: file for name, file in candidates.items() if is_user_file(file)}


def _get_importable_modules() -> dict[str, Path]:
    """Return the user modules, except `__main__` and multiprocessing's `__mp_main__`."""
    return {name: file for name, file in _get_user_modules().items() if not name.endswith("main__")}


def _get_imported_files(directories: list[Path]) -> set[Path]:
    files = _get_user_modules().values()
    return {file for file in files if any(map(file.is_relative_to, directories))}


def _read_sources(files: set[Path], base_directory: Path) -> dict[str, str]:
    return {
        path.relative_to(base_directory).as_posix(): decode_source(path.read_bytes())
        for path in sorted(files)
        if path.is_relative_to(base_directory)
    }
