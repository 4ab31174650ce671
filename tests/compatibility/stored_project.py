"""Build the project and the live archive in stored_0_2_0/, and helpers to continue them."""

import os
import re
import shutil
from contextlib import chdir, contextmanager
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from oddsmith import paper, strategies
from oddsmith.backtest import Blend, run
from oddsmith.data_loaders import load
from oddsmith.reports import report
from oddsmith.research import open_run, sweep, trials
from tests.compatibility.backtest_cases import simulate_bars
from tests.compatibility.snapshots import DIRECTORY, read_schemas, remove_prose, write_json
from tests.fakes.polymarket import FakePolymarket, run_fake_server

STORED_DIRECTORY = DIRECTORY / "stored_0_2_0"
RUNS = ("runs/model", "runs/rule", "runs/sweep", "runs/held_out")
ACCOUNTS = ("paper/file", "paper/live")
STEP_DAYS = (42, 43, 45)
NEXT_STEP_DAY = 50
LIVE_START = "2020-01-01"

PROJECT_FILES = {
    "pyproject.toml": """\
[tool.oddsmith.data]
holdout_share = 0.3

[tool.oddsmith.universe]
seasoned = "age() >= 1"

[tool.oddsmith.costs]
fees = "today"

[tool.oddsmith.run]
stake = 50
""",
    "indicators/rebound.py": '''\
import polars as pl

from oddsmith.indicators import indicator, periods


@indicator(formula="p − lowest p over w")
def rebound(window="7d"):
    """Distance of the close from its rolling minimum."""
    close = pl.col("close")
    return close - close.rolling_min(periods(window), min_samples=1)
''',
    "strategies/rebound_rule.py": """\
import polars as pl

from oddsmith.backtest import RuleStrategy

from indicators.rebound import rebound


class ReboundRule(RuleStrategy):
    threshold: float = 0.03

    def position(self):
        return pl.when(rebound("3d") > self.threshold).then(1).otherwise(0)


strategy = ReboundRule()
""",
}


@contextmanager
def serve_polymarket(bars_path, cache_directory):
    """Serve the markets in `bars_path` on loopback. Call it outside a project."""
    server = FakePolymarket(load(bars_path))
    with (
        run_fake_server(server) as address,
        patch.dict(os.environ, ODDSMITH_POLYMARKET=address, ODDSMITH_CACHE=str(cache_directory)),
    ):
        yield server


def find_archive(cache_directory):
    """Return the fake server's archive, whose directory name depends on the server's port."""
    (directory,) = {path.parents[2] for path in cache_directory.glob("*/v*/*/trades.parquet")}
    return directory


def write_feed(data, day):
    """Write the first `day` days of `data` to the file that the account paper/file reads."""
    end = data.bars["time"].min() + timedelta(days=day)
    data.until(end).to_frame().write_parquet("feed.parquet")


def describe_result(result):
    """Return the metrics of `result` and the row count of each table."""
    names = ("fills", "orders", "settlements", "equity", "markets", "bets", "bet_inputs", "prices")
    return {
        "summary": remove_prose(result.summary),
        "row_counts": {name: getattr(result, name).height for name in names},
    }


def list_exhibits(output_directory):
    files = [*output_directory.glob("figures/*.svg"), *output_directory.glob("tables/*.csv")]
    return sorted(path.stem for path in files)


def save_runs():
    changes = {"walk_forward.min_train": "40d", "features": ["momentum(3d)", "log_odds()"]}
    model = strategies.get("lasso").with_params(changes)
    rule = strategies.find("strategies/rebound_rule.py")
    data = load("bars.parquet", selection="by_volume")
    run(model, data).save("runs/model")
    run(rule, data).save("runs/rule")
    sweep(rule, data, {"threshold": [0.02, 0.05, 0.08]}, workers=1, out="runs/sweep")
    run(rule, load("bars.parquet", selection="by_volume", cohort="held_out")).save("runs/held_out")


def start_accounts(data, server):
    first_day, *later_days = STEP_DAYS
    write_feed(data, first_day)
    server.set_day(first_day)
    paper.start(strategies.find("strategies/rebound_rule.py"), load("feed.parquet"), "paper/file")
    paper.start(strategies.get("momentum"), load("polymarket", start=LIVE_START), "paper/live")
    for day in later_days:
        write_feed(data, day)
        server.set_day(day)
        for account in ACCOUNTS:
            paper.step(account)


def run_new_trial():
    """Run one more trial in the stored project, whose p-value depends on the stored trials."""
    blend = Blend([strategies.get("momentum"), strategies.get("time_decay")])
    return run(blend, load("bars.parquet", selection="by_volume"))


def record_stored_project(scratch_directory, manual_directory):
    """Write stored_0_2_0/, and what the running release computes from it."""
    project = scratch_directory / "project"
    cache_directory = scratch_directory / "live_cache"
    for name, text in PROJECT_FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, encoding="utf-8")
    bars = simulate_bars(n_markets=50, days=110, underreaction=0.7, seed=4)
    bars.write_parquet(project / "bars.parquet")
    data = load(project / "bars.parquet")

    with serve_polymarket(project / "bars.parquet", cache_directory) as server, chdir(project):
        save_runs()
        start_accounts(data, server)
        report([*RUNS, *ACCOUNTS], scratch_directory / "report", formats=["rmd", "slides"])
        # Each report.html is over 1 MB, and no code reads it.
        excluded = shutil.ignore_patterns("report.html", "__pycache__", "*.lock")
        shutil.copytree(project, STORED_DIRECTORY / "project", ignore=excluded)
        shutil.copytree(
            find_archive(cache_directory), STORED_DIRECTORY / "archive", ignore=excluded
        )

        expected = {name: describe_result(open_run(name)) for name in (*RUNS, *ACCOUNTS)}
        expected |= {f"{name} schemas": read_schemas(Path(name)) for name in (*RUNS, *ACCOUNTS)}
        expected["exhibits"] = list_exhibits(scratch_directory / "report")
        expected["documented exhibits"] = read_exhibit_names(manual_directory)
        expected["trials"] = trials().sort("id").to_dicts()
        expected["new trial"] = describe_result(run_new_trial())
        write_feed(data, NEXT_STEP_DAY)
        server.set_day(NEXT_STEP_DAY)
        expected |= {f"{name} next step": describe_result(paper.step(name)) for name in ACCOUNTS}
    write_json(STORED_DIRECTORY / "expected.json", expected)


def read_exhibit_names(manual_directory):
    text = (manual_directory / "reports.md").read_text(encoding="utf-8")
    table = text.partition("| Section | Exhibits |")[2].partition("\n\n")[0]
    return re.findall(r"`(\w+)`", table)
