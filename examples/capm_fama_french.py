"""Factor regressions: the CAPM alpha of the value factor, and a strategy's exposure to three factors.

python examples/capm_fama_french.py [F-F_Research_Data_Factors.csv]
"""

import sys
from datetime import date

import numpy as np
import polars as pl

from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load, read_french
from oddsmith.models import factor_regression

if sys.argv[1:]:
    factors = read_french(sys.argv[1])
else:
    print("Simulated factors.")
    months = pl.date_range(date(1990, 1, 1), date(2025, 12, 1), "1mo", eager=True)
    factor_returns = np.random.default_rng(0).normal(0.004, 0.04, (3, len(months)))
    columns = dict(zip(("Mkt-RF", "SMB", "HML"), factor_returns, strict=True))
    factors = pl.DataFrame({"date": months, **columns, "RF": 0.002})

print("HML regressed on the market:")
print(factor_regression(factors["date", "HML"], factors, "capm", excess=True, errors="hac"))

print("buy_favourites on simulated markets, regressed on three factors:")
result = run(strategies.get("buy_favourites"), load("simulated"))
print(factor_regression(result.returns("monthly"), factors, "ff3"))
