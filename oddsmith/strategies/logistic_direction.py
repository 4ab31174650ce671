"""Forecast whether the price rises over five days, controlling for the price level."""

from oddsmith.backtest import ModelStrategy, Threshold
from oddsmith.indicators import momentum, order_flow, rsi, sma_gap
from oddsmith.models import Direction, Logistic

strategy = ModelStrategy(
    features=(momentum("3d"), sma_gap("14d"), rsi("7d"), order_flow("3d")),
    target=Direction(horizon="5d"),
    model=Logistic(alpha="auto"),
    sizing=Threshold(min_edge=0.005),
)
