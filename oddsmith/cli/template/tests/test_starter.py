from oddsmith.backtest import check
from oddsmith.data_loaders import load
from oddsmith.indicators import try_on

from indicators.rebound import rebound
from strategies.starter import strategy


def test_rebound_measures_rise_from_low():
    assert try_on(rebound("3d"), [0.4, 0.2, 0.3]) == [0, 0, 0.1]


def test_strategy_has_no_look_ahead():
    assert check(strategy, load("simulated", n_markets=300)).startswith("No look-ahead")
