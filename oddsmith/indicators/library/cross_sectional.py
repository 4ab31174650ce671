"""Cross-sectional indicators, which compare the markets in the universe that traded at one time."""

from functools import partial

import polars as pl

from oddsmith.data_loaders import MarketData
from oddsmith.indicators.base import Indicator
from oddsmith.indicators.decorator import indicator
from oddsmith.indicators.library.columns import close, compute_ratio, round_price
from oddsmith.indicators.library.trend import momentum


@indicator(
    formula="(rank of x − ½) / markets with a value, at one time",
    scope="across",
    latex=r"(\operatorname{rank} x - \frac{1}{2}) / N",
)
def rank(value: pl.Expr) -> pl.Expr:
    """The cross-sectional percentile rank, from 0 to 1. It is robust to outliers.

    Args:
        value: The indicator to rank.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute, price
        >>> ranks = compute([rank(price())], load("simulated", n_markets=50))["rank(price)"]
        >>> round(ranks.mean(), 6)
        0.5
    """
    return (value.rank() - 0.5) / value.count()


@indicator(
    formula="(x − mean x) / standard deviation of x, at one time",
    scope="across",
    latex=r"(x - \operatorname{mean} x) / \operatorname{sd} x",
    title="Z-score",
)
def zscore(value: pl.Expr) -> pl.Expr:
    """The cross-sectional z-score: how far a market's value is from those of the others.

    Args:
        value: The indicator to standardise.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute, price
        >>> scores = compute([zscore(price())], load("simulated", n_markets=50))["zscore(price)"]
        >>> abs(scores.mean()) < 1e-6
        True
    """
    return pl.when(value.is_not_null()).then(compute_ratio(value - value.mean(), value.std(ddof=0)))


@indicator(
    formula="x − mean x in the category, at one time",
    scope="category",
    latex=r"x - \operatorname{mean}_\text{category} x",
    title="Relative to the category",
)
def versus_category(value: pl.Expr) -> pl.Expr:
    """The category-neutral value, without the component that the whole category shares.

    Args:
        value: The indicator to compare with its category's mean.

    Examples:
        >>> from oddsmith.indicators import volatility
        >>> versus_category(volatility("7d")).scope
        'category'
    """
    return round_price(value - value.mean())


@indicator(formula="momentum(w) − its mean in the category, at one time")
def category_momentum(window: str = "3d") -> pl.Expr:
    """Idiosyncratic momentum: the part of a move that the rest of the category does not share.

    Args:
        window: The duration of the price change.

    Examples:
        >>> sorted(category_momentum("3d").needs)
        ['category', 'close']
    """
    return versus_category(momentum(window))


@indicator(formula="the latest p of another market")
def price_of(market_id: str) -> pl.Expr:
    """The price of a related market, which may lead this one. Null until it is in the universe.

    Args:
        market_id: The other market's id, as in `data.markets`.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute, price
        >>> data = load("simulated", n_markets=50)
        >>> gap = (price() - price_of(data.markets["market_id"][0])).alias("gap")
        >>> compute([gap], data).columns
        ['market_id', 'time', 'gap']
    """
    other_id = str(market_id)
    return Indicator(
        f"price_of({other_id!r})",
        lambda: close,
        scope="across",
        built_in=True,
        compute_from_data=partial(_compute_latest_price, other_id),
        lookup_keys=("market_id", (other_id,)),
    )


def _compute_latest_price(market_id: str, data: MarketData) -> pl.Series:
    bars = data.universe("market", "time", "close")
    other_bars = bars.filter(market=data.markets.filter(market_id=market_id)["market"].item())
    bar_counts = other_bars["time"].search_sorted(bars["time"], side="right")
    return pl.Series([None], dtype=pl.Float64).append(other_bars["close"]).gather(bar_counts)
