"""Strategies, sizing, costs, and the event engine that turns them into a `Result`."""

from oddsmith.backtest.blend import Blend
from oddsmith.backtest.result import Result
from oddsmith.backtest.runner import check, run
from oddsmith.backtest.strategy.base import Strategy
from oddsmith.backtest.strategy.callbacks import CallbackStrategy
from oddsmith.backtest.strategy.model import ModelStrategy
from oddsmith.backtest.strategy.portfolio import Fill, Portfolio, Resolution
from oddsmith.backtest.strategy.positions import Positions
from oddsmith.backtest.strategy.rule import RuleStrategy
from oddsmith.backtest.strategy.sizing import Flat, Kelly, Sizing, Threshold, TopN
from oddsmith.engine.costs import Costs
from oddsmith.engine.settings import RunSettings
from oddsmith.results.explanation import Explanation
from oddsmith.results.findings import Verdict
from oddsmith.results.run_record import plot_equity

__all__ = [
    "Blend",
    "CallbackStrategy",
    "Costs",
    "Explanation",
    "Fill",
    "Flat",
    "Kelly",
    "ModelStrategy",
    "Portfolio",
    "Positions",
    "Resolution",
    "Result",
    "RuleStrategy",
    "RunSettings",
    "Sizing",
    "Strategy",
    "Threshold",
    "TopN",
    "Verdict",
    "check",
    "plot_equity",
    "run",
]
