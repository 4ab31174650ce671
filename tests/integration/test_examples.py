"""Each example runs on generated data, and on the real file where that is available."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXTBOOK_CASES = {
    "ridge_three_ways": ("Hitters.csv", "glmnet"),
    "credit_default": ("Default.csv", "'auc': 0.9"),
    "market_direction": ("Smarket.csv", "Right on 56.0%"),
    "capm_fama_french": ("F-F_Research_Data_Factors.csv", "alpha"),
    "welch_goyal": ("welch_goyal_annual.csv", "kitchen sink"),
}


@pytest.fixture
def run_example(monkeypatch, tmp_path, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", [path.stem for path in sorted(EXAMPLES.glob("*.py"))])
def test_example_runs_on_simulated_data(run_example, name):
    assert "simulated" in run_example(name).lower()


@pytest.mark.parametrize("name", TEXTBOOK_CASES)
def test_example_reproduces_textbook_result(run_example, shared, name):
    file, expected = TEXTBOOK_CASES[name]
    assert expected in run_example(name, shared / "textbook" / file)
