"""Forecast the five-day price change, and bet where the forecast exceeds the costs."""

from oddsmith.backtest import ModelStrategy, run
from oddsmith.data_loaders import load
from oddsmith.indicators import log_odds, momentum, order_flow, sma_gap, time_to_end
from oddsmith.models import PriceChange

from backtest.sizing import BY_EDGE
from indicators.rebound import rebound
from models.cautious import make_elastic_net

strategy = ModelStrategy(
    features=[
        rebound("7d"),
        momentum("3d"),
        sma_gap("14d"),
        order_flow("3d"),
        log_odds(),
        time_to_end(),
    ],
    target=PriceChange("5d"),
    model=make_elastic_net(),
    sizing=BY_EDGE,
)

if __name__ == "__main__":
    print(run(strategy, load()))
