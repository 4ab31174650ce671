import json
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest

from oddsmith import strategies


def make_set_options(assignments):
    return [argument for assignment in assignments for argument in ("--set", assignment)]


def read_summary(run_directory):
    return json.loads(Path(run_directory, "summary.json").read_text())


@pytest.mark.parametrize("strategy_name", ["buy_favourites", "elastic_net", "logistic_outcome"])
@pytest.mark.parametrize("has_resolved_at", [True, False])
def test_run_finds_no_edge_on_real_prices(run_cli, shared, strategy_name, has_resolved_at):
    source = shared / "polymarket-daily"
    if not has_resolved_at:
        shutil.copytree(source / "polymarket/bars_daily", "copy/bars_daily")
        markets = pl.read_parquet(source / "polymarket/markets").drop("resolved_at")
        markets.write_parquet("copy/markets/markets.parquet", mkdir=True)
        source = "copy"
    process = run_cli("run", strategy_name, "--data", source, "--out", "run")
    assert process.exit_code == 0
    summary = read_summary("run")
    assert summary["simulated"] is False
    assert summary["edge_found"] is False
    assert "Selection bias is uncorrected" in process.stdout
    market_pnls = pl.read_parquet("run/markets.parquet")["pnl"]
    assert market_pnls.sum() == pytest.approx(summary["pnl"], abs=0.005)


@pytest.mark.parametrize("strategy_name", strategies.names())
def test_run_accepts_real_prices_unless_strategy_needs_other_columns(
    run_cli, shared, strategy_name
):
    expected_errors = {"order_flow": "needs n_buys", "liquidity_provision": "highs and lows"}
    process = run_cli("run", strategy_name, "--data", shared / "polymarket-daily")
    if strategy_name in expected_errors:
        assert process.exit_code == 2
        assert expected_errors[strategy_name] in process.stderr
    else:
        assert process.exit_code == 0
        assert process.stdout.startswith("No edge")


@pytest.mark.parametrize("file_name", ["chart-export.csv", "trades.csv"])
def test_run_accepts_user_files(run_cli, shared, file_name):
    process = run_cli("run", "momentum", "--data", shared / "user-files" / file_name)
    assert process.exit_code == 0
    assert process.stdout.startswith("No edge")


def test_run_imports_sibling_module_named_models(run_cli):
    Path("project").mkdir()
    Path("project/models.py").write_text("WINDOW = '2d'")
    Path("project/idea.py").write_text(
        "from models import WINDOW\n"
        "from oddsmith.indicators import momentum\n"
        "strategy = momentum(WINDOW).sign()\n"
    )
    set_options = make_set_options(
        ["data.n_markets=40", "data.categories=politics,tech", "costs.fees=today", "run.stake=.5"]
    )
    data_options = ["--data", "simulated", "--freq", "hourly"]
    process = run_cli("run", "project/idea.py", *data_options, "--out", "run", *set_options)
    sys.modules.pop("models")
    assert process.exit_code == 0
    summary = read_summary("run")
    assert summary["name"] == "idea"
    assert summary["run"]["stake"] == 0.5
    assert summary["data"]["settings"]["categories"] == ["politics", "tech"]
    assert pl.read_parquet("run/fills.parquet")["fee"].sum() > 0


def test_run_rejects_unmanaged_report_before_loading_data(run_cli):
    Path("report.html").write_text("user text")
    process = run_cli("run", "elastic_net", "--data", "simulated", "--out", ".")
    assert process.exit_code == 2
    assert Path("report.html").read_text() == "user text"
    assert "Simulating" not in process.stderr


@pytest.mark.parametrize(
    "assignments",
    [
        *(
            f"model={kind}"
            for kind in "ols ridge lasso post_lasso pcr stepwise best_subset".split()
        ),
        "model=stepwise model.direction=backward model.rule=1se",
        "model.l1_ratio=auto",
        "model=ridge model.cv=purged",
        "model=ridge walk_forward.winsorise=0.01 walk_forward.interactions=true",
        "model=logistic target=outcome model.l1_ratio=1",
        "model=logistic target=direction sizing=flat model.class_weight=balanced",
    ],
)
def test_run_overrides_model_of_elastic_net(run_cli, assignments):
    base_assignments = [
        "data.underreaction=0.8",
        "walk_forward.min_train=400d",
        "walk_forward.refit_every=200d",
    ]
    set_options = make_set_options([*assignments.split(), *base_assignments])
    process = run_cli("run", "elastic_net", "--data", "simulated", "--out", "run", *set_options)
    assert process.exit_code == 0
    summary = read_summary("run")
    assert assignments.startswith(("model.", f"model={summary['strategy']['model']['kind']}"))
    assert -0.01 < summary["r2_os"] < 0.5
