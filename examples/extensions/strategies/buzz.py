"""A model strategy with a user-defined target, sizing and data column."""

import polars as pl

from oddsmith.backtest import ModelStrategy
from oddsmith.indicators import momentum
from oddsmith.models import OLS, WalkForward

from backtest.square_root import SquareRoot
from models.log_odds_change import LogOddsChange

strategy = ModelStrategy(
    features=[momentum("2d"), pl.col("posts").diff().alias("buzz")],
    target=LogOddsChange(),
    model=OLS(),
    sizing=SquareRoot(),
    walk_forward=WalkForward(min_train="20d"),
)
