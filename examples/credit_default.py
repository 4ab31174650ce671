"""Logistic regression on a rare event: odds ratios, a threshold, ROC and calibration.

python examples/credit_default.py [Default.csv]
"""

import sys

import numpy as np
import polars as pl

from oddsmith import models
from oddsmith.data_loaders import read_table

if sys.argv[1:]:
    table = read_table(sys.argv[1]).with_columns(pl.col("default") == "Yes")
else:
    print("Simulated data.")
    rng = np.random.default_rng(0)
    balance = rng.gamma(4, 200, 10_000)
    default = rng.logistic(size=10_000) < balance / 200 - 10
    table = pl.DataFrame({"balance": balance, "default": default})

x = table.select(balance_in_hundreds=pl.col("balance") / 100)
y = table["default"]
train_size = table.height // 2
model = models.Logistic(alpha=0).fit(x[:train_size], y[:train_size])
print(model.summary().select("term", "coefficient", "p", "odds_ratio", "odds_low", "odds_high"))

actual = y[train_size:]
probability = model.predict_proba(x[train_size:])[:, 1]
for threshold in (0.5, 0.2):
    print(threshold, models.confusion_matrix(actual, probability, threshold=threshold))
print(models.classification_metrics(actual, probability))
models.plot_roc(actual, probability).save("roc.png")
models.plot_calibration(actual, probability).save("calibration.png")
