import polars as pl

from oddsmith.data_loaders import load


def test_paper_commands_run_from_signals_to_status(run_cli, polymarket, tmp_path):
    server = polymarket(load("simulated", n_markets=60, days=120))
    server.set_day(50)
    assert run_cli("data", "probe").stdout.count("works") == 5

    process = run_cli("signals", "momentum", "--data", "polymarket", "--out", "today.csv")
    assert "Fetching the trades of" in process.stderr
    assert "polymarket.com/event" in process.stdout

    process = run_cli("paper", "start", "momentum", "--data", "polymarket", "--out", "account")
    assert process.exit_code == 0
    ordered_market_ids = pl.read_parquet(tmp_path / "account" / "orders.parquet")["market_id"]
    assert set(ordered_market_ids) == set(pl.read_csv(tmp_path / "today.csv")["market_id"])

    server.set_day(51)
    assert "Too early to tell: in 1 day" in run_cli("paper", "step", "account").stdout
    assert "no new bar" in run_cli("paper", "step", "account").stdout
    status = run_cli("paper", "status", "account").stdout
    assert "Spread per share" in status
    assert "Open positions" in status

    server.outages = {"/time": 0}
    assert run_cli("data", "probe").exit_code == 1
    assert "Cannot read" in run_cli("paper", "step", "account").stderr
