"""In-sample significance against out-of-sample R², for stocks and for prediction markets.

python examples/welch_goyal.py [welch_goyal_annual.csv]
"""

import sys

import numpy as np
import polars as pl

from oddsmith.data_loaders import load, read_table
from oddsmith.indicators import age, log_odds, momentum, order_flow
from oddsmith.models import PriceChange, welch_goyal, welch_goyal_series

if sys.argv[1:]:
    index = pl.col("Index")
    years = read_table(sys.argv[1]).with_columns(
        premium=((index + pl.col("D12")) / index.shift()).log() - pl.col("Rfree").log1p(),
        dp=(pl.col("D12") / index).log(),
        ep=(pl.col("E12") / index).log(),
    )
else:
    print("Simulated annual data, in which the equity premium is not predictable.")
    noise = np.random.default_rng(0).normal(size=(3, 150))
    years = pl.DataFrame({"premium": noise[0], "dp": noise[1].cumsum(), "ep": noise[2].cumsum()})
print(welch_goyal_series(years, "premium", ["dp", "ep"], min_train=20))

print("Simulated markets, with an injected momentum effect:")
data = load("simulated", n_markets=1_500, underreaction=0.4)
print(welch_goyal([momentum("3d"), order_flow("3d"), log_odds(), age()], PriceChange("5d"), data))
