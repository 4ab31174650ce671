"""Names, parameters and commands of release 0.2.0 still exist. Optional ones may be added."""

import numpy as np
import polars as pl
import pytest

from oddsmith import strategies
from oddsmith.backtest import CallbackStrategy, Costs, RuleStrategy, RunSettings, run
from oddsmith.data_loaders import load
from oddsmith.indicators import momentum
from oddsmith.models import Lasso
from oddsmith.paper import signals
from tests.compatibility.backtest_cases import EXPECTED_DIRECTORY
from tests.compatibility.public_api import describe_command, describe_name
from tests.compatibility.snapshots import find_differences, read_json

EXPECTED_API = read_json(EXPECTED_DIRECTORY / "public_api.json")
EXPECTED_COMMANDS = read_json(EXPECTED_DIRECTORY / "commands.json")


@pytest.fixture(scope="module")
def data():
    return load("simulated", n_markets=20, days=60)


def find_new_required_names(actual, expected):
    """List the parameters or options in `actual` that a caller of `expected` does not pass."""
    return [
        name
        for name, description in actual.items()
        if name not in expected
        and description["required"]
        and not description.get("kind", "").startswith("VAR_")
    ]


@pytest.mark.parametrize("path", EXPECTED_API)
def test_public_name_keeps_signature(path):
    actual = describe_name(path)
    expected = EXPECTED_API[path]

    assert find_differences(actual, expected, path) == []
    if "parameters" in expected:
        assert find_new_required_names(actual["parameters"], expected["parameters"]) == []
    for name, parameters in expected.get("members", {}).items():
        if parameters != "attribute":
            assert find_new_required_names(actual["members"][name], parameters) == []


@pytest.mark.parametrize("command", EXPECTED_COMMANDS)
def test_command_keeps_arguments_and_options(command):
    actual = describe_command(command)
    expected = EXPECTED_COMMANDS[command]

    assert find_differences(actual, expected, f"oddsmith {command}") == []
    assert find_new_required_names(actual["options"], expected["options"]) == []


@pytest.mark.parametrize(
    ("key", "kinds"),
    [
        ("model", "ols ridge lasso elastic_net post_lasso best_subset stepwise pcr"),
        ("sizing", "flat threshold top_n kelly"),
        ("target", "price_change direction outcome"),
    ],
)
def test_with_params_selects_class_by_kind(key, kinds):
    for kind in kinds.split():
        strategy = strategies.get("ridge").with_params({key: kind})
        assert getattr(strategy, key).kind == kind


def test_with_params_accepts_nested_keys():
    changes = {
        "features.0.window": "5d",
        "model.alpha": 10,
        "target.horizon": "3d",
        "walk_forward.window": "365d",
    }
    strategy = strategies.get("ridge").with_params(changes)

    assert strategy.features[0].parameters() == {"window": "5d"}
    assert strategy.model.alpha == 10
    assert strategy.target.horizon == "3d"
    assert strategy.walk_forward.window == "365d"


def test_estimator_exposes_fitted_attributes():
    features = np.random.default_rng(0).normal(size=(50, 2))
    model = Lasso(alpha=0.01).fit(features, 1 + features[:, 0])

    assert model.alpha_ == 0.01
    assert model.predict(features) == pytest.approx(model.intercept_ + features @ model.coef_)


def test_callback_receives_documented_attributes(data):
    bars = []

    class BarRecorder(CallbackStrategy):
        def indicators(self):
            return {"change": momentum("1d")}

        def on_bar(self, bar, portfolio):
            portfolio.memory[bar.market_id] = bar.time
            bars.append(bar)

    run(BarRecorder(), data)

    for name in ("market_id", "time", "open", "high", "low", "close", "volume", "change"):
        assert hasattr(bars[0], name), name


def test_positions_expose_stakes_and_forecasts(data):
    positions = RuleStrategy(pl.lit(1)).decide(data, Costs(), RunSettings())

    assert positions.stakes.tolist() == [1] * data.universe().height
    assert positions.forecasts is None


def test_signals_table_keeps_columns(data):
    table = signals(strategies.get("momentum"), data).table

    assert {"outcome", "price", "shares", "limit"} <= set(table.columns)
