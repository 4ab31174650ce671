"""The markets under study. pyproject.toml sets the source and the holdout split."""

from oddsmith.data_loaders import MarketData, load


def load_markets() -> MarketData:
    return load(categories=["politics", "sports"])
