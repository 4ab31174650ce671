import subprocess
import sys
from pathlib import Path

import pytest


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "oddsmith", "--help"]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "demo" in process.stdout
    assert "typer" in imported_modules
    assert not imported_modules & {"numpy", "polars", "sklearn", "numba"}


def test_demo_prints_verdict_first(run_cli):
    process = run_cli("demo")
    assert process.exit_code == 0
    assert process.stdout.startswith("[SIMULATED] Edge found")
    assert "Refitting" in process.stderr
    assert len(list(Path("runs").glob("*/report.html"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("elastic --data simulated", "did you mean 'elastic_net'"),
        ("absent.py --data simulated", "There is no file"),
        ("elastic_net --data absent", "There is no directory or file absent"),
        ("elastic_net --data simulated --set alpha", "must have the form KEY=VALUE"),
        ("elastic_net --data simulated --set costs.spread=0", "did you mean 'half_spread'"),
        ("elastic_net --data simulated --set run.stake=-1", "stake cannot be -1"),
        ("elastic_net --data simulated --set data.source=x", "Unknown"),
        ("elastic_net --data simulated --freq weekly", "not a duration"),
        ("buy_favourites --data simulated --set model=ridge", "Unknown BuyFavourites setting"),
    ],
)
def test_main_exits_2_with_hint_on_invalid_input(run_cli, arguments, message):
    process = run_cli("run", *arguments.split())
    assert process.exit_code == 2
    assert message in process.stderr
    assert "Hint: " in process.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nstrategy = 1 / 0", "ZeroDivisionError: division by zero\nIn idea.py, line 2"),
        ("strategy = (", "In idea.py, line 1"),
        ("x = 1", "does not define `strategy`"),
        ("strategy = 3", "must be a Strategy or a polars expression; got int"),
    ],
)
def test_main_reports_error_in_strategy_file(run_cli, source, message):
    Path("idea.py").write_text(source)
    process = run_cli("run", "idea.py", "--data", "simulated")
    assert process.exit_code == 2
    assert message in process.stderr


def test_main_reports_line_and_market_of_callback_error(run_cli):
    Path("idea.py").write_text(
        "from oddsmith.backtest import CallbackStrategy\n"
        "class Idea(CallbackStrategy):\n"
        "    def on_bar(self, bar, portfolio):\n"
        "        portfolio.target(bar.market_id, bar.clsoe)\n"
        "strategy = Idea()\n"
    )
    process = run_cli("check", "idea.py", "--data", "simulated")
    assert process.exit_code == 2
    assert "In idea.py, line 4: portfolio.target" in process.stderr
    assert "During on_bar, in market sim-" in process.stderr
