import polars as pl
import pytest
from sklearn.linear_model import HuberRegressor
from sklearn.pipeline import make_pipeline

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import Costs, Flat, Kelly, Sizing, Threshold
from oddsmith.models import Outcome, PriceChange, Ridge


def test_with_params_replaces_kind_and_overrides_its_settings():
    original = strategies.get("elastic_net")
    modified = original.with_params(
        {"model.alpha": 3, "model": "ridge", "sizing": "threshold", "sizing.min_edge": 0.02},
        target="outcome",
    )
    assert isinstance(modified.model, Ridge)
    assert modified.model.alpha == 3
    assert modified.sizing == Threshold(0.02)
    assert modified.target == Outcome()
    assert original.model.alpha == "auto"
    assert original.sizing == Kelly(0.01)


def test_with_params_overrides_pipeline_step_without_mutating_original():
    original = strategies.get("elastic_net").with_params(model=make_pipeline(HuberRegressor()))
    modified = original.with_params({"model.huberregressor.epsilon": 2})
    assert original.model[0].epsilon == 1.35
    assert modified.model[0].epsilon == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"modle": "ridge"}, "did you mean 'model'"),
        ({"model": "rigde"}, "did you mean 'ridge'"),
        ({"model.alpah": 1}, "did you mean 'alpha'"),
        ({"model.alpha": -1}, "alpha cannot be -1"),
        ({"model.l1_ratio": 2}, "from 0 to 1"),
        ({"sizing.fraction": 7}, "fraction cannot be 7"),
        ({"sizing.fraction": float("nan")}, "fraction cannot be nan"),
        ({"target.horizon": "5 days"}, "not a duration"),
        ({"min_price.x": 1}, "no setting 'x'"),
        ({"target": "direction"}, "Kelly sizing needs the size of a move"),
        ({"model": "logistic"}, "--set target=outcome"),
        ({"features": [3]}, "not an indicator"),
    ],
)
def test_with_params_reports_cause_of_invalid_override(overrides, message):
    with pytest.raises(OddsmithError, match=message):
        strategies.get("elastic_net").with_params(overrides)


def test_settings_are_frozen_and_serialize_their_kind():
    with pytest.raises(ValueError, match="frozen"):
        Costs().half_spread = 0
    serialized = PriceChange("3d").model_dump()
    assert serialized == {"kind": "price_change", "horizon": "3d", "start": "fill"}
    assert strategies.get("elastic_net").with_params(target=serialized).target == PriceChange("3d")


def test_settings_subclass_registers_under_snake_case_name():
    class HalfStake(Sizing):
        def size(self, account):
            return pl.lit(0.5)

    strategy = strategies.get("elastic_net")
    assert strategy.with_params(sizing="half_stake").sizing == HalfStake()
    assert strategy.with_params(sizing="flat").sizing == Flat()
