from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import Simulation, load
from tests.helpers import make_day, write_quant_bench


def test_check_reports_count_and_example_of_each_defect(run_cli, tmp_path):
    markets, bars = Simulation(n_markets=5).tables()
    first_bar = bars[:1]
    defective_bars = [
        bars[-1:].with_columns(high=0.1, low=0.2),
        first_bar,
        first_bar.with_columns(token_id=pl.lit("42")),
        first_bar.with_columns(period_start=make_day(999)),
        first_bar.with_columns(
            period_start=make_day(-999), close=0.5, high=0.5, low=0.5, volume_usd=0.0
        ),
    ]
    source = write_quant_bench(tmp_path, markets, pl.concat([bars[:-1], *defective_bars]))
    stdout = run_cli("data", "check", source).stdout
    for reason in ("exact duplicate", "stamped after resolution", "leading placeholder of 0.5"):
        assert f" 1 bars: {reason}\n             market sim-0000000 at 20" in stdout
    assert " 1 bars: of no listed market\n             token 42" in stdout
    assert " 1 suspect bars: high below low" in stdout


@pytest.mark.parametrize("file_name", ["clean.parquet", "clean.csv"])
def test_convert_round_trips_and_never_overwrites(run_cli, file_name):
    assert run_cli("data", "convert", "simulated", "--out", file_name).exit_code == 0
    converted_data = load(file_name)
    original_data = load("simulated")
    assert_frame_equal(converted_data.to_frame(), original_data.to_frame())
    assert converted_data.simulated
    assert load(original_data.to_dataset()).bars.height == original_data.bars.height
    original_content = Path(file_name).read_bytes()
    assert run_cli("data", "convert", "simulated", "--out", file_name).exit_code == 2
    assert Path(file_name).read_bytes() == original_content


def test_convert_reports_excluded_holdout_split(run_cli):
    Path("pyproject.toml").write_text("[tool.oddsmith.data]\nholdout_share = 0.3\n")
    process = run_cli("data", "convert", "simulated", "--out", "bars.parquet")
    assert "It excludes the holdout split" in process.stdout


@pytest.mark.parametrize("options", [{}, {"end": "2023-10-01"}])
def test_convert_preserves_pnl_of_source_with_volume_filter(run_cli, options):
    Simulation(n_markets=300).write("source")
    set_options = [f"--set=data.{name}={value}" for name, value in options.items()]
    process = run_cli("data", "convert", "source", "--out", "bars.parquet", *set_options)
    assert process.exit_code == 0
    strategy = strategies.get("buy_favourites")
    original_result = run(strategy, load("source", **options))
    converted_result = run(strategy, load("bars.parquet"))
    assert original_result.data.gated
    assert original_result.fills.height > 10
    assert converted_result.pnl == pytest.approx(original_result.pnl)
