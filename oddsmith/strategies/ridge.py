"""Forecast the price change over five days with Ridge, which shrinks correlated features together."""

from oddsmith.backtest import Flat, ModelStrategy
from oddsmith.indicators import bollinger, log_odds, momentum, order_flow, rsi, time_to_end
from oddsmith.models import PriceChange, Ridge

strategy = ModelStrategy(
    features=(
        momentum("1d"),
        momentum("7d"),
        rsi("7d"),
        bollinger("14d"),
        order_flow("3d"),
        log_odds(),
        time_to_end(),
    ),
    target=PriceChange(horizon="5d"),
    model=Ridge(alpha="auto"),
    sizing=Flat(),
)
