"""Forecast the price change over five days from twenty indicators, with an elastic net."""

from oddsmith import indicators as ind
from oddsmith.backtest import Kelly, ModelStrategy
from oddsmith.models import ElasticNet, PriceChange, WalkForward

FEATURES = (
    ind.momentum("1d"),
    ind.momentum("3d"),
    ind.momentum("7d"),
    ind.log_odds_change("3d"),
    ind.sma_gap("14d"),
    ind.macd("3d", "10d"),
    ind.rsi("7d"),
    ind.stochastic("14d"),
    ind.volatility("7d"),
    ind.atr("7d"),
    ind.order_flow("3d"),
    ind.log_volume("7d"),
    ind.volume_surge("1d", "14d"),
    ind.vwap_gap("3d"),
    ind.staleness(),
    ind.favourite_pull(),
    ind.log_odds(),
    ind.entropy(),
    ind.age(),
    ind.time_to_end(),
)

strategy = ModelStrategy(
    features=FEATURES,
    target=PriceChange(horizon="5d"),
    model=ElasticNet(alpha="auto"),
    sizing=Kelly(fraction=0.01),
    walk_forward=WalkForward(min_train="180d", refit_every="30d"),
)
