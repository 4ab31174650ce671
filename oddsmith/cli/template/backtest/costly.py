"""Backtest with a half-spread of one cent and today's fees. Run: python -m backtest.costly"""

from oddsmith.backtest import Costs, run

from data_loaders.markets import load_markets
from strategies.starter import strategy

if __name__ == "__main__":
    print(run(strategy, load_markets(), costs=Costs(half_spread=0.01, fees="today")))
