import json

import polars as pl
from pytest import approx

from oddsmith import strategies
from oddsmith.backtest import run

REQUIRED_COLUMNS = {
    "fills": "market_id decided_at filled_at outcome shares price fee",
    "settlements": "market_id time outcome shares payout",
    "equity": "time cash equity",
    "forecasts": "market_id time forecast benchmark actual weight",
}


def test_save_writes_required_columns_consistent_with_summary(effect_data, tmp_path):
    page_file = run(strategies.get("elastic_net"), effect_data).save(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    tables = {name: pl.read_parquet(tmp_path / f"{name}.parquet") for name in REQUIRED_COLUMNS}
    for name, columns in REQUIRED_COLUMNS.items():
        assert set(columns.split()) <= set(tables[name].columns)
    fills, settlements, equity, forecasts = tables.values()
    total_cost = (fills["shares"] * fills["price"] + fills["fee"]).sum()
    total_payout = (settlements["shares"] * settlements["payout"]).sum()
    assert summary["pnl"] == approx(total_payout - total_cost, abs=0.005)
    assert summary["final_equity"] == equity["equity"][-1] == approx(100_000 + summary["pnl"])
    assert summary["pnl_before_costs"] > summary["pnl"]
    squared_error = ((forecasts["actual"] - forecasts["forecast"]) ** 2).sum()
    assert summary["r2_os"] == approx(1 - squared_error / (forecasts["actual"] ** 2).sum())
    assert summary["format_version"] == 3
    assert summary["simulated"] is True
    assert summary["n_fills"] == fills.height
    html = page_file.read_text(encoding="utf-8")
    for heading in "SIMULATED Equity Drawdown squared-error Coefficients Exclusions".split():
        assert heading in html


def test_save_without_trades_writes_nulls_and_removes_stale_forecasts(null_data, tmp_path):
    run(strategies.get("elastic_net"), null_data).save(tmp_path)
    run(pl.lit(0), null_data).save(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["pnl"] == 0
    assert summary["sharpe"] is None
    assert summary["pnl_p"] is None
    assert "loosen the rule" in summary["notes"][1]
    assert not (tmp_path / "forecasts.parquet").exists()
