import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.oddsmith.data]\nholdout_share = 0.3\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path
