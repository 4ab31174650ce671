"""Apply a strategy's universe rules."""

from collections.abc import Mapping

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.universe import get_purchase_mask, restrict_purchases
from oddsmith.indicators import Indicator
from oddsmith.indicators.evaluation import evaluate_indicators


def apply_universe_rules(data: MarketData, rules: Mapping[str, Indicator]) -> MarketData:
    """Return `data` with purchases restricted to the bars on which all `rules` are true.

    The other bars remain, because a position must still be marked to market and sold on them.
    """
    if not rules:
        return data
    rule_keys = tuple((name, rule.key) for name, rule in rules.items())
    return data.get_or_compute(("universe", rule_keys), lambda: _apply_rules(data, rules))


def _apply_rules(data: MarketData, rules: Mapping[str, Indicator]) -> MarketData:
    purchase_mask = pl.Series(get_purchase_mask(data))
    exclusions = []
    rule_values = evaluate_indicators(list(rules.values()), data)
    for (name, rule), values in zip(rules.items(), rule_values, strict=True):
        if values.dtype != pl.Boolean:
            raise OddsmithError(
                f"The universe rule {name!r}, {rule}, must be true or false; got {values.dtype}.",
                "write a comparison, such as age() >= 7.",
            )
        meets_rule = values.fill_null(False)
        excluded_count = int((purchase_mask & ~meets_rule).sum())
        purchase_mask &= meets_rule
        if not purchase_mask.any():
            raise OddsmithError(
                f"The universe rule {name!r}, {rule}, excludes all {excluded_count:,} remaining bars.",
                f"loosen it, or disable it with --set 'universe.{name}=none'.",
            )
        exclusions.append(("bars", f"fail the rule “{name}”: {rule}", excluded_count))

    markets = data.universe("market").to_series()
    excluded_market_count = markets.n_unique() - markets.filter(purchase_mask).n_unique()
    if excluded_market_count:
        exclusions.append(("markets", "never met the rules", excluded_market_count))
    return restrict_purchases(data, purchase_mask.to_numpy(), exclusions)
