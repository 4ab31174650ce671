import polars as pl

from oddsmith.indicators import indicator, periods


@indicator(formula="p − lowest p over w")
def rebound(window="7d"):
    """Distance of the close from its rolling minimum."""
    close = pl.col("close")
    return close - close.rolling_min(periods(window), min_samples=1)
