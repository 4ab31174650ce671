"""Project discovery: the nearest directory whose pyproject.toml has a [tool.oddsmith] table."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.serialization import read_toml

TABLE_NAMES = ("data", "universe", "costs", "run", "zip")


@dataclass(frozen=True)
class Project:
    """A project's root directory and its default settings. `find_project` returns one.

    Outside any project, it represents the working directory: it has no defaults, and no trials
    are recorded.

    Attributes:
        root: The directory of pyproject.toml. User-defined modules are imported from it.
        tables: The tables under `[tool.oddsmith]` by name, or None outside any project.

    Examples:
        >>> from pathlib import Path
        >>> project = Project(Path("research"), {"run": {"stake": 50}})
        >>> project.get_defaults("run"), project.get_defaults("costs")
        ({'stake': 50}, {})
    """

    root: Path
    tables: dict[str, dict[str, Any]] | None = None

    @property
    def is_declared(self) -> bool:
        """Whether the pyproject.toml in `root` has a `[tool.oddsmith]` table."""
        return self.tables is not None

    @property
    def trials_directory(self) -> Path:
        """The directory in which a declared project records its trials."""
        return self.root / "trials"

    def format_path(self, path: Path) -> str:
        """Format an absolute `path` for storage: relative to `root` if it is inside the project."""
        path = path.parent.resolve() / path.name
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def get_defaults(self, table_name: str) -> dict[str, Any]:
        """Return the default settings in one table under `[tool.oddsmith]`.

        Args:
            table_name: "data", "universe", "costs", "run" or "zip".

        Returns:
            A copy of the table, or an empty dict if the project does not define it.
        """
        return dict((self.tables or {}).get(table_name, {}))


ProjectArgument = Project | str | PathLike[str] | None


def find_project(where: ProjectArgument = None) -> Project:
    """Find the project that contains a directory.

    Functions with a `project` parameter, such as `load` and `run`, resolve it with this function.

    Args:
        where: The directory from which to search upward; by default the working directory.
            A `Project` is returned unchanged.

    Returns:
        The nearest project whose pyproject.toml has a `[tool.oddsmith]` table. If there is none
            and `where` is None, an undeclared project for the working directory.

    Raises:
        OddsmithError: If `where` is a path outside any project, or pyproject.toml is invalid.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as root:
        ...     _ = Path(root, "pyproject.toml").write_text("tool.oddsmith.run.stake = 50")
        ...     find_project(Path(root, "strategies")).get_defaults("run")
        {'stake': 50}
    """
    # Only entry points call this, once. They pass the project to the functions that need it.
    if isinstance(where, Project):
        return where
    directory = Path(where or Path.cwd()).resolve()
    project = find_enclosing_project(directory)
    if project is None and where is not None:
        raise OddsmithError(
            f"{where} is in no project: no pyproject.toml in or above it has a [tool.oddsmith] table.",
            "check the path, or create a project with `oddsmith init DIR`.",
        )
    return project or Project(directory)


def find_enclosing_project(directory: Path) -> Project | None:
    """Return the nearest declared project in or above `directory`, or None."""
    for candidate in (directory.resolve(), *directory.resolve().parents):
        tables = _read_tables(candidate / "pyproject.toml")
        if tables is not None:
            return Project(candidate, tables)
    return None


def _read_tables(file: Path) -> dict[str, dict[str, Any]] | None:
    if not file.is_file():
        return None
    tables = read_toml(file).get("tool", {}).get("oddsmith")
    for name, table in (tables or {}).items():
        if name not in TABLE_NAMES or not isinstance(table, dict):
            description = f"table under [tool.oddsmith] in {file}:"
            raise make_unknown_name_error(description, name, TABLE_NAMES)
    return tables
