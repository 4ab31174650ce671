import subprocess
import sys
from types import SimpleNamespace

import pytest

from oddsmith.cli.app import main


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """Run the `oddsmith` command in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["oddsmith", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(exit_code=exit_info.value.code, stdout=stdout, stderr=stderr)

    return run


@pytest.fixture
def run_module():
    """Run `python -m` in a subprocess, assert that it succeeds, and return its stdout."""

    def run(working_directory, *arguments):
        command = [sys.executable, "-m", *arguments]
        process = subprocess.run(
            command, cwd=working_directory, capture_output=True, encoding="utf-8"
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run
