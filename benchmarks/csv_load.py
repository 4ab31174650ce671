"""Measure the time and peak memory of loading a large CSV file, against pandas.

python -m benchmarks.csv_load
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.error_rates.null_scenarios import simulate_trades, simulate_walks

MEASUREMENT_TEMPLATE = """
import sys, time
start = time.perf_counter()
{}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(time.perf_counter() - start, int(peak) / 1e3)
"""
ODDSMITH_CODE = "from oddsmith.data_loaders import load; load(sys.argv[1])"
PANDAS_CODE = """
import pandas as pd
rows = pd.read_csv(sys.argv[1], parse_dates=["timestamp"]).sort_values("timestamp")
days = rows.groupby(["market", "outcome", rows["timestamp"].dt.floor("D")])
days["price"].ohlc().join(days["size"].sum())
"""


def write_trades(file: Path) -> None:
    rng = np.random.default_rng(0)
    rows = simulate_trades(simulate_walks(rng, 1_000, per_day=90), rng, spread=0.02).bars
    rows.select(
        market="will-this-simulated-" + pl.col("market_id"),
        timestamp=pl.col("stamp").dt.strftime("%Y-%m-%d %H:%M:%S"),
        outcome=pl.lit("Yes"),
        side=pl.when(pl.col("n_buys") == 1).then(pl.lit("BUY")).otherwise(pl.lit("SELL")),
        price=pl.col("close").round(3),
        size=pl.col("volume").round(2),
    ).write_csv(file)


def measure_code(code: str, file: Path) -> list[float]:
    output = subprocess.check_output(
        [sys.executable, "-c", MEASUREMENT_TEMPLATE.format(code), file], text=True
    )
    return [float(number) for number in output.split()]


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        write_trades(file := Path(directory, "trades.csv"))
        size_megabytes = file.stat().st_size / 1e6
        print(
            f"| {size_megabytes:.0f} MB of simulated trades | Time | Peak memory | Times the file |"
            "\n|---|---|---|---|"
        )
        os.environ["ODDSMITH_CACHE"] = str(Path(directory, "cache"))
        for name, code in {
            "oddsmith": ODDSMITH_CODE,
            "oddsmith, cached": ODDSMITH_CODE,
            "pandas": PANDAS_CODE,
        }.items():
            seconds, peak_megabytes = measure_code(code, file)
            print(
                f"| {name} | {seconds:.1f} s | {peak_megabytes:,.0f} MB | "
                f"{peak_megabytes / size_megabytes:.1f} |"
            )
