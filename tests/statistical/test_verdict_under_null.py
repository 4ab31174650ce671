"""The verdict controls its error rate under the null hypothesis, and detects an injected effect."""

import numpy as np
import pytest

from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import Simulation, load
from oddsmith.indicators import log_odds, momentum, time_to_end
from tests.helpers import NO_COSTS

pytestmark = pytest.mark.slow

SEED_COUNT = 40


@pytest.mark.parametrize("kind", ["walk", "deadline", "ladder"])
def test_strategies_have_no_edge_under_null(kind):
    overrides = {
        "features": [momentum("1d"), log_odds(), time_to_end()],
        "walk_forward.refit_every": "90d",
    }
    candidates = [
        strategies.get("buy_favourites"),
        -momentum("1d").sign(),
        strategies.get("elastic_net").with_params(overrides, model="ridge"),
        strategies.get("logistic_outcome").with_params(overrides | {"model.alpha": 0.1}),
    ]
    datasets = [
        load(n_markets=250, markets=kind, events=False, seed=seed) for seed in range(SEED_COUNT)
    ]
    for strategy in candidates:
        summaries = [run(strategy, data, costs=NO_COSTS).summary for data in datasets]
        pnls = np.array([summary["pnl"] for summary in summaries])
        assert abs(pnls.mean()) < 3 * pnls.std() / SEED_COUNT**0.5
        # A true rate of 5% gives more than 5 of 40 once in 70 times.
        assert sum(summary["edge_found"] for summary in summaries) <= 5
        if "r2_os" in summaries[0]:
            assert np.mean([summary["r2_os"] for summary in summaries]) < 0.001
            assert sum(summary["clark_west_p"] < 0.05 for summary in summaries) <= 5


@pytest.mark.parametrize("name", ["buy_favourites", "elastic_net", "logistic_outcome"])
def test_verdict_detects_injected_effect(effect_data, name):
    summary = run(strategies.get(name), effect_data).summary
    assert summary["edge_found"]
    assert summary["pnl"] > 0
    assert summary["verdict"].startswith("Edge found")
    if "r2_os" in summary:
        assert summary["r2_os"] > 0
        assert summary["clark_west_p"] < 0.05


def test_verdict_is_unproven_with_uncorrected_selection_bias(tmp_path):
    Simulation(n_markets=1500, longshot_bias=0.8).write(tmp_path)
    filtered_result, unfiltered_result = (
        run(strategies.get("buy_favourites"), load(tmp_path, point_in_time=enabled))
        for enabled in (True, False)
    )
    assert filtered_result.edge_found
    assert not unfiltered_result.edge_found
    assert "selection bias is uncorrected" in unfiltered_result.summary["verdict"]
