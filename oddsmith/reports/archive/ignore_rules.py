"""Find the files that git's ignore rules exclude."""

import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pathspec import GitIgnoreSpec

from oddsmith._core.errors import OddsmithError
from oddsmith._core.serialization import read_text


def find_ignored_files(files: Iterable[Path], project_root: Path) -> set[Path]:
    """Return those of `files` that an ignore rule matches, whether or not git tracks them.

    Args:
        files: Absolute paths without symbolic links.
        project_root: The top directory for .gitignore files, where there is no repository.
    """

    @cache
    def find_work_tree(directory: Path) -> Path:
        ancestors = [directory, *directory.parents]
        default = project_root if project_root in ancestors else directory
        return next((ancestor for ancestor in ancestors if (ancestor / ".git").exists()), default)

    paths_by_work_tree: dict[Path, list[str]] = defaultdict(list)
    for file in files:
        work_tree = find_work_tree(file.parent)
        paths_by_work_tree[work_tree].append(file.relative_to(work_tree).as_posix())
    match_paths = _match_with_git if shutil.which("git") else _match_without_git
    return {
        work_tree / path
        for work_tree, paths in paths_by_work_tree.items()
        for path in match_paths(work_tree, paths)
    }


def _match_with_git(work_tree: Path, paths: list[str]) -> list[str]:
    # The prefix keeps git from reading a leading colon as pathspec syntax.
    request = b"".join(os.fsencode(f"./{path}\0") for path in paths)
    arguments = ["check-ignore", "--no-index", "--stdin", "-z"]
    with TemporaryDirectory() as git_directory:
        if not (work_tree / ".git").exists():  # An empty repository applies the global rules too.
            _run_git(work_tree, ["init", "--bare", "--quiet", git_directory])
            arguments = ["--git-dir", git_directory, "--work-tree", ".", *arguments]
        response = _run_git(work_tree, arguments, request)
    return os.fsdecode(response).split("\0")[:-1]


def _run_git(directory: Path, arguments: list[str], stdin: bytes = b"") -> bytes:
    process = subprocess.run(["git", *arguments], cwd=directory, input=stdin, capture_output=True)
    # check-ignore exits with 1 if nothing matches. A broken git also prints an error.
    if process.returncode not in (0, 1) or (process.returncode and process.stderr):
        message = process.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise OddsmithError(
            f"git cannot list the ignored files in {directory}: {message}",
            "run `git status` there, and fix the error that it reports.",
        )
    return process.stdout


def _match_without_git(work_tree: Path, paths: list[str]) -> list[str]:
    if (work_tree / ".git").exists():
        raise OddsmithError(
            f"{work_tree} is a git repository, but git is not on PATH to list its ignored files.",
            "install git from git-scm.com, and open a new terminal.",
        )

    @cache
    def read_rules(directory: Path) -> GitIgnoreSpec:
        file = work_tree / directory / ".gitignore"
        return GitIgnoreSpec.from_lines(read_text(file).splitlines() if file.is_file() else [])

    def is_ignored(path: Path, suffix: str = "") -> bool:
        if path.parent != Path() and is_ignored(path.parent, "/"):
            return True
        for directory in path.parents:  # The nearest file with a matching rule decides.
            result = read_rules(directory).check_file(
                path.relative_to(directory).as_posix() + suffix
            )
            if result.include is not None:
                return result.include
        return False

    return [path for path in paths if is_ignored(Path(path))]
