"""Calls in another working directory."""

import os
from functools import partial
from pathlib import Path

import pytest

from oddsmith._core.child_process import call_in_child_process
from oddsmith._core.errors import OddsmithError


def test_call_in_child_process_ignores_file_named_after_standard_module(tmp_path, monkeypatch):
    (tmp_path / "signal.py").write_text("raise SystemExit(7)")
    monkeypatch.syspath_prepend(tmp_path)
    assert call_in_child_process(Path.cwd, tmp_path) == tmp_path.resolve()


def test_call_in_child_process_reports_exit_code(tmp_path):
    with pytest.raises(OddsmithError, match="exited with code 3"):
        call_in_child_process(partial(os._exit, 3), tmp_path)
