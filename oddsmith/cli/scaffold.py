"""The implementation of `oddsmith init`, which copies the project template."""

from pathlib import Path

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import prepare_directory
from oddsmith._core.output_directory import check_writable

TEMPLATE_DIRECTORY = Path(__file__).parent / "template"
# Under their real names, these would configure the tools in oddsmith's own repository.
TARGET_NAMES = {
    "gitignore": ".gitignore",
    "project.toml": "pyproject.toml",
    "python-version": ".python-version",
}


def write_project(directory: Path) -> None:
    """Copy the template into `directory`. Raise, and write nothing, if a file would be replaced."""
    sources = [
        path for path in TEMPLATE_DIRECTORY.rglob("*") if path.is_file() and path.suffix != ".pyc"
    ]
    source_by_target = {}
    for source in sorted(sources):
        target_name = TARGET_NAMES.get(source.name, source.name)
        relative_path = source.relative_to(TEMPLATE_DIRECTORY).with_name(target_name)
        source_by_target[directory / relative_path] = source
    # `uv python pin` or `pyenv local` may have selected the environment that runs this command.
    if (directory / ".python-version").is_file():
        del source_by_target[directory / ".python-version"]
    for target in source_by_target:
        check_writable(target.parent, [])
        if target.exists():
            raise OddsmithError(f"{target} already exists.", "pass a new or an empty directory.")
    with prepare_directory(directory):
        for target, source in source_by_target.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
