"""Select momentum and reversal windows with the Lasso, and trade each bar's ten largest edges."""

from oddsmith.backtest import ModelStrategy, TopN
from oddsmith.indicators import log_odds, momentum, sma_gap
from oddsmith.models import Lasso, PriceChange

WINDOWS = ("2d", "5d", "10d", "20d")

strategy = ModelStrategy(
    features=(*map(momentum, WINDOWS), *map(sma_gap, WINDOWS), log_odds()),
    target=PriceChange(horizon="5d"),
    model=Lasso(alpha="auto"),
    sizing=TopN(n=10),
)
