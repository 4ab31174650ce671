import polars as pl
import pytest

from oddsmith import strategies
from oddsmith.data_loaders import from_frames
from oddsmith.indicators import log_odds, momentum
from oddsmith.research import sweep
from tests.helpers import SPECIAL_TEXT, to_frames


@pytest.fixture(scope="session")
def special_text_result(effect_data):
    """A profitable sweep with special characters in every user-supplied string."""
    bars, markets = to_frames(effect_data)
    category = (
        pl.when(pl.col("category") == "sports").then(pl.lit(SPECIAL_TEXT)).otherwise("category")
    )
    data = from_frames(
        bars, markets.with_columns(question=SPECIAL_TEXT + pl.col("market_id"), category=category)
    )
    features = [(momentum() * 2).abs().alias(SPECIAL_TEXT), momentum(), log_odds()]
    strategy = strategies.get("ridge").with_params(name=SPECIAL_TEXT, features=features)
    return sweep(strategy, data, {"sizing.stakes": [1, 2], "target.horizon": ["3d", "5d"]})
