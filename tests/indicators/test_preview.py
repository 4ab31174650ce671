import pytest

from oddsmith import OddsmithError
from oddsmith.indicators import momentum, order_flow, try_on


def test_try_on_ignores_project_settings(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.oddsmith.data]\ncategories = ["sports"]\n')
    monkeypatch.chdir(tmp_path)
    assert try_on(momentum("1d"), [0.5, 0.75]) == [None, 0.25]


def test_try_on_returns_none_for_day_without_bar():
    assert try_on(momentum("1d"), [0.4, None, 0.5]) == [None, None, 0.1]
    assert try_on(momentum("1d"), [0.4, 0.9, 0.5], volume=[1, 0, 1]) == [None, None, 0.1]


@pytest.mark.parametrize(
    ("close", "columns", "message"),
    [
        ([0.5, 0.75], {"volume": [1]}, "volume must have one value for each of the 2 days"),
        ([0.5], {"volum": [1]}, "did you mean 'volume'"),
        (0.5, {}, "close must be a non-empty list"),
        ([], {}, "close must be a non-empty list"),
        ([0.4, 0.5], {}, r"order_flow\(2d\) needs n_buys"),
    ],
)
def test_try_on_rejects_invalid_columns(close, columns, message):
    with pytest.raises(OddsmithError, match=message):
        try_on(order_flow("2d"), close, **columns)
