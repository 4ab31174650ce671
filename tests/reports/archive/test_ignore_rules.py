import subprocess

import pytest

from oddsmith import OddsmithError
from oddsmith.reports.archive.ignore_rules import find_ignored_files
from tests.helpers import write_files

RULES = {".gitignore": "/data/\n*.log\n!data/a.csv\n", "sub/.gitignore": "!keep.log\n"}
IGNORED = {"data/a.csv", "a.log", "sub/ü b.log"}
NOT_IGNORED = {"a.py", ":a.py", "sub/keep.log", "sub/data/a.csv"}


def find_ignored_paths(root, paths):
    ignored = find_ignored_files([root / path for path in paths], root)
    return {file.relative_to(root).as_posix() for file in ignored}


@pytest.mark.parametrize("setup", ["repository", "no repository", "no git"])
def test_gitignore_files_apply_in_every_setup(setup, tmp_path, monkeypatch):
    write_files(tmp_path, RULES | dict.fromkeys(IGNORED | NOT_IGNORED, ""))
    if setup == "repository":
        subprocess.run(["git", "init", "-q", tmp_path], check=True)
    if setup == "no git":
        monkeypatch.setenv("PATH", "")
    assert find_ignored_paths(tmp_path, IGNORED | NOT_IGNORED) == IGNORED


def test_global_rules_apply_without_repository(tmp_path, global_ignore_file):
    global_ignore_file.write_text("local_*\n")
    assert find_ignored_paths(tmp_path, ["local_keys.py", "a.py"]) == {"local_keys.py"}


def test_rules_of_enclosing_repository_apply_to_tracked_files(tmp_path, global_ignore_file):
    paths = ["tracked.py", "excluded.py", "global.py", "a.py"]
    write_files(tmp_path / "team", dict.fromkeys(paths, ""))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    subprocess.run(["git", "add", "."], cwd=tmp_path, check=True)
    write_files(tmp_path, {".gitignore": "team/tracked.py", ".git/info/exclude": "excluded.py"})
    global_ignore_file.write_text("global.py\n")
    assert find_ignored_paths(tmp_path / "team", paths) == set(paths) - {"a.py"}


def test_unreadable_repository_raises(tmp_path, monkeypatch):
    write_files(tmp_path, {".git": "gitdir: missing"})
    with pytest.raises(OddsmithError, match="git cannot list the ignored files"):
        find_ignored_paths(tmp_path, ["a.py"])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OddsmithError, match="git is not on PATH"):
        find_ignored_paths(tmp_path, ["a.py"])
