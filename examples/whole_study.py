"""A course project from universe to explanation: python examples/whole_study.py [SOURCE]

Without a source it runs on simulated markets, with an injected underreaction to news.
"""

import sys

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV

from oddsmith import indicators as ind
from oddsmith import strategies
from oddsmith.backtest import Blend, Kelly, ModelStrategy, RuleStrategy, plot_equity, run
from oddsmith.data_loaders import load
from oddsmith.models import Logistic, Outcome, PriceChange, Ridge, WalkForward
from oddsmith.research import open_run, sweep

# 1. The universe: everything but short crypto markets, once they are old enough and undecided.
SHORT_CRYPTO = {"short crypto": {"categories": "crypto", "max_length": "14d"}}
RULES = {"seasoned": "age() >= 3", "undecided": "0.05 < price() < 0.95"}
if len(sys.argv) > 1:
    data = load(sys.argv[1], exclude=SHORT_CRYPTO)
else:
    data = load("simulated", n_markets=900, underreaction=0.5, exclude=SHORT_CRYPTO)
print(data)


# 2. Indicators of our own, in numpy and in pandas.
@ind.window_indicator(formula="share of the days in w on which p rose, less those on which it fell")
def breadth(close, window="7d"):
    """Many small steps one way say more than one large step."""
    return np.sign(np.diff(close)).mean()


@ind.history_indicator(formula="p − median p over w", pandas=True)
def above_median(close, window="10d"):
    """News that is only partly priced in leaves the price above its recent median."""
    return close - close.rolling(ind.periods(window), min_periods=1).median()


FEATURES = [above_median(), breadth(), ind.slope("7d"), ind.variance_ratio("3d", "14d")]
FEATURES += [ind.is_weekend(), ind.favourite_pull()]

# 3. A linear model, and how much its first indicator's window matters.
linear = ModelStrategy(
    name="ridge", features=FEATURES, target=PriceChange("5d"), model=Ridge(), universe=RULES
)
best = sweep(linear, data, {"features.0.window": ["5d", "10d", "20d"]})
print(best.trials.drop("error"), best.exclusions.tail(4), sep="\n")

# 4. Any scikit-learn model. Its search gets purged folds inside each refit.
trees = HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=200)
search = GridSearchCV(trees, {"max_depth": [1, 3]}, cv=3)
boosted = linear.with_params(
    name="trees", model=search, walk_forward=WalkForward(refit_every="180d")
)
boosted_result = run(boosted, data)
print(boosted_result.importance())

# 5. A model and callbacks in one account, with a trailing stop.
blend = Blend([linear, strategies.get("breakout")], weights=[0.7, 0.3], name="blend")
blended = run(blend, data, trailing_stop=0.15)
print(blended, blended.pnl_by("year"), blended.pnl_by("side"), sep="\n")

# 6. Why was a bet made? A saved run can tell.
best.save("runs/whole-study")
saved = open_run("runs/whole-study")
if saved.markets.height:
    market = saved.markets.sort("pnl")["market_id"][-1]
    print(saved.explain(market))
    saved.plot(market).save("runs/best-market.png")
plot_equity([best, boosted_result, blended]).save("runs/three-strategies.png")

# 7. Events with one winner. These are always simulated, with quotes that sum to 0.92.
events = load("simulated", markets="candidates", overround=-0.08)
is_cheap = ind.event_is_whole() & (ind.event_price_sum() < 0.95)
every_candidate = RuleStrategy(pl.when(is_cheap).then(100), unit="shares", all_or_none=True)
print("Simulated events, every candidate:", run(every_candidate, events).pnl_by("year"))
odds = ModelStrategy(
    features=[ind.log_odds()], target=Outcome(), model=Logistic(), sizing=Kelly(), sum_to_one=True
)
print("Simulated events, a model:", run(odds, events).summary["verdict"])

# 8. The same account in vectorbt.
print(blended.to_vectorbt().stats()[["End Value", "Sharpe Ratio", "Max Drawdown [%]"]])
