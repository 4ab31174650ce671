"""Predict the market's direction from two lagged returns, with the last year as the test set.

python examples/market_direction.py [Smarket.csv]
"""

import sys

import numpy as np
import polars as pl

from oddsmith.data_loaders import read_table
from oddsmith.models import Logistic, classification_metrics

if sys.argv[1:]:
    days = read_table(sys.argv[1])
else:
    print("Simulated data: a random walk, which is not predictable.")
    returns = pl.Series(np.random.default_rng(0).normal(size=1_250))
    lags = {"Lag1": returns.shift(1), "Lag2": returns.shift(2)}
    days = pl.DataFrame({"Year": 2001 + np.arange(1_250) // 250, "Today": returns, **lags})

is_last_year = pl.col("Year") == pl.col("Year").max()
train = days.filter(~is_last_year)
test = days.filter(is_last_year)
model = Logistic(alpha=0).fit(train["Lag1", "Lag2"], train["Today"] >= 0)
is_rise = test["Today"] >= 0
scores = classification_metrics(is_rise, model.predict_proba(test["Lag1", "Lag2"])[:, 1])
print(model.summary().select("term", "coefficient", "t", "p"))
print(f"Right on {scores['accuracy']:.1%} of days. Always predicting a rise: {is_rise.mean():.1%}.")
