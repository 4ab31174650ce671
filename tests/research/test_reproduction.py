import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.research import open_run, rerun, sweep

MOMENTUM = strategies.get("momentum")
STRATEGY_WITH_DATA_FILE = """
from pathlib import Path
import polars as pl

strategy = pl.lit(int(Path(__file__).with_name("size.txt").read_text()))
"""


def test_saved_run_opens_and_reruns(effect_data, tmp_path):
    overrides = {
        "model": "lasso",
        "model.alpha": [0.01, 0.001],
        "sizing": "top_n",
        "target.horizon": "3d",
    }
    result = run(strategies.get("elastic_net").with_params(overrides), effect_data, stake=7)
    result.save(tmp_path)
    saved_result = open_run(tmp_path)
    assert saved_result.summary == result.summary
    assert str(saved_result) == str(result)
    assert_frame_equal(saved_result.pnl_by("price"), result.pnl_by("price"))
    assert_frame_equal(saved_result.forecasts.r2_by("category"), result.forecasts.r2_by("category"))
    assert {path.suffix for path in tmp_path.rglob("*.*")} <= {".json", ".parquet", ".html", ".py"}
    assert_frame_equal(rerun(tmp_path).fills, result.fills)
    with pytest.raises(OddsmithError, match="The data has changed"):
        rerun(tmp_path, data=load())
    with pytest.raises(OddsmithError, match="The rerun made"):
        rerun(tmp_path, strategy=MOMENTUM)


def test_saved_run_raises_if_unrepeatable_corrupt_or_newer(null_data, tmp_path):
    run(pl.lit(1), null_data).save(tmp_path)
    with pytest.raises(OddsmithError, match="defined in a script"):
        rerun(tmp_path)
    (tmp_path / "fills.parquet").write_text("truncated")
    with pytest.raises(OddsmithError, match=r"no readable fills\.parquet"):
        open_run(tmp_path)
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(OddsmithError, match="newer oddsmith"):
        open_run(tmp_path)


def test_rerun_of_sweep_preserves_correction(tmp_path):
    result = sweep(MOMENTUM, load(n_markets=200), {"threshold": [0.02, 0.1, 0.2]}, out=tmp_path)
    summary = rerun(tmp_path).summary
    assert summary["n_trials"] == 3
    assert summary["pnl_p_corrected"] == approx(result.summary["pnl_p_corrected"])


def test_rerun_ignores_hidden_files_in_saved_source(project):
    (project / "sized.py").write_text(STRATEGY_WITH_DATA_FILE)
    (project / "size.txt").write_text("2")
    result = run(strategies.find("sized.py"), load(n_markets=30))
    result.save("saved")
    # macOS adds such files to archives. Only the project's copy of the code can read size.txt.
    shutil.copy("sized.py", "saved/source/._sized.py")
    assert rerun("saved").pnl == result.pnl
