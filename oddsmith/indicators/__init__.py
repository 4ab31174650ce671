"""Features of a market's past, and the means to write your own."""

from oddsmith.indicators.across import rank, zscore
from oddsmith.indicators.definition import Indicator, indicator, periods
from oddsmith.indicators.evaluation import compute
from oddsmith.indicators.events import first_time
from oddsmith.indicators.liquidity import (
    log_volume,
    order_flow,
    staleness,
    trade_size,
    volume_surge,
    vwap_gap,
)
from oddsmith.indicators.odds import (
    age,
    entropy,
    favourite_price,
    log_odds,
    log_odds_change,
    price,
    time_to_end,
)
from oddsmith.indicators.trend import ema, macd, momentum, rsi, sma, sma_gap, stochastic
from oddsmith.indicators.variation import atr, volatility

__all__ = [
    "Indicator",
    "age",
    "atr",
    "compute",
    "ema",
    "entropy",
    "favourite_price",
    "first_time",
    "indicator",
    "log_odds",
    "log_odds_change",
    "log_volume",
    "macd",
    "momentum",
    "order_flow",
    "periods",
    "price",
    "rank",
    "rsi",
    "sma",
    "sma_gap",
    "staleness",
    "stochastic",
    "time_to_end",
    "trade_size",
    "volatility",
    "volume_surge",
    "vwap_gap",
    "zscore",
]
