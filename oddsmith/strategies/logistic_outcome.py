"""Recalibrate the market's odds with a penalised logistic model, and hold each bet to settlement."""

from oddsmith import indicators as ind
from oddsmith.backtest import Kelly, ModelStrategy
from oddsmith.models import Logistic, Outcome

strategy = ModelStrategy(
    # Each market provides only one label, which is too little data for many features.
    features=(ind.log_odds(), ind.momentum("3d"), ind.sma_gap("14d"), ind.order_flow("3d")),
    target=Outcome(),
    model=Logistic(alpha="auto"),
    sizing=Kelly(fraction=0.01),
)
