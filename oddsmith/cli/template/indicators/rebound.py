import polars as pl

from oddsmith.indicators import indicator, periods


@indicator(formula="p − lowest p over w")
def rebound(window: str = "7d") -> pl.Expr:
    """The rise of the price from its recent low."""
    close = pl.col("close")
    return close - close.rolling_min(periods(window), min_samples=1)
