import polars as pl

# One stake for each cent of edge after costs, capped at three stakes.
BY_EDGE = (100 * pl.col("edge")).clip(0, 3)
