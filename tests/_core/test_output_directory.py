from itertools import count
from pathlib import Path

import pytest

from oddsmith import OddsmithError
from oddsmith._core.output_directory import stage_output


def write_output(directory, **texts):
    with stage_output(directory, subject=str(texts)) as staging_directory:
        for name, text in texts.items():
            (staging_directory / name).write_text(text)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_stage_output_replaces_managed_files_and_keeps_user_files(tmp_path):
    write_output(tmp_path, a="1", stale="1")
    (tmp_path / "notes").write_text("user text")
    write_output(tmp_path, a="2")
    visible_files = {name: data for name, data in read_files(tmp_path).items() if name[0] != "."}
    assert visible_files == {"a": b"2", "notes": b"user text"}


@pytest.mark.parametrize("was_managed", [False, True])
def test_stage_output_never_replaces_file_that_user_wrote_or_edited(tmp_path, was_managed):
    if was_managed:
        write_output(tmp_path, a="1")
    (tmp_path / "a").write_text("user text")
    original_files = read_files(tmp_path)
    with pytest.raises(OddsmithError, match="not written by oddsmith"):
        write_output(tmp_path, a="2", b="2")
    assert read_files(tmp_path) == original_files


@pytest.mark.parametrize("interrupted_move_index", range(6))
def test_stage_output_rolls_back_on_interrupt(tmp_path, monkeypatch, interrupted_move_index):
    write_output(tmp_path, a="1", b="1")
    original_files = read_files(tmp_path)
    original_replace = Path.replace
    move_indices = count()

    def replace_or_interrupt(source, target):
        if next(move_indices) == interrupted_move_index:
            raise KeyboardInterrupt
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_output(tmp_path, a="2", b="2")
    assert read_files(tmp_path) == original_files


def test_stage_output_raises_if_parent_is_file(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OddsmithError, match="is a file"):
        write_output(tmp_path / "file" / "run", a="1")
