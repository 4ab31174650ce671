import pytest

from oddsmith import OddsmithError
from oddsmith._core.files import write_atomically


def test_write_atomically_leaves_no_file_on_failure(tmp_path):
    with (
        pytest.raises(OddsmithError, match="Cannot write"),
        write_atomically(tmp_path / "a") as temporary_path,
    ):
        temporary_path.write_text("partial")
        raise OSError(28, "No space left on device")
    assert list(tmp_path.iterdir()) == []
