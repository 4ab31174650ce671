import os

import pytest


@pytest.fixture(autouse=True)
def global_ignore_file(tmp_path_factory, monkeypatch):
    """Replace the user's git configuration with one whose excludes file starts empty."""
    directory = tmp_path_factory.mktemp("git")
    (directory / "ignore").touch()
    (directory / "config").write_text(f"[core]\nexcludesFile = {(directory / 'ignore').as_posix()}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(directory / "config"))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    return directory / "ignore"
