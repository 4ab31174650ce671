"""Parse outcomes and payouts in the format of Gamma, Polymarket's market API, and of Quant Bench."""

import ast
import json
from functools import cache

import polars as pl


def parse_list_pair(value: object) -> tuple[str | None, str | None]:
    """Return the two items of `value`, a list or its JSON or Python literal; else (None, None)."""
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value) if "'" in value else json.loads(value)
        except ValueError, SyntaxError:
            return None, None
    if not isinstance(value, list) or len(value) != 2:
        return None, None
    return str(value[0]), str(value[1])


def parse_list_pairs(texts: pl.Series) -> pl.DataFrame:
    """Apply `parse_list_pair` to `texts`, and return the items as the columns "0" and "1".

    The standard form `["a", "b"]` is split by polars, and only other forms are parsed in Python.
    """
    parts = texts.str.splitn('"', 5).struct.unnest()
    prefix, first_items, separator, second_items, suffix = parts.get_columns()
    has_escapes = texts.str.contains("\\", literal=True)
    is_standard = (prefix == "[") & separator.is_in([", ", ","]) & (suffix == "]") & ~has_escapes
    other_rows = (~is_standard.fill_null(False)).arg_true()
    pairs = list(map(cache(parse_list_pair), texts.gather(other_rows)))
    columns = []
    for outcome, items in enumerate((first_items, second_items)):
        parsed_items = pl.Series([pair[outcome] for pair in pairs], dtype=pl.String)
        columns.append(items.scatter(other_rows, parsed_items).alias(str(outcome)))
    return pl.DataFrame(columns)


def compute_gamma_payout(has_closing_time: pl.Expr) -> pl.Expr:
    """Derive the first outcome's payout from `closed`, `outcome_prices_0` and `outcome_prices_1`.

    Where `closed` is null, a market is closed if it `has_closing_time`, or a price of 0 or 1.
    """
    first_price = pl.col("outcome_prices_0").cast(pl.Float64, strict=False)
    second_price = pl.col("outcome_prices_1").cast(pl.Float64, strict=False)
    has_winner = pl.min_horizontal(first_price, second_price) <= 0.0005
    is_closed = pl.col("closed").fill_null(has_winner | has_closing_time)
    is_valid = first_price.is_between(0, 1) & ((first_price + second_price - 1).abs() < 1e-6)
    payout = pl.when(has_winner).then(first_price.round()).otherwise(first_price)
    return pl.when(is_closed & is_valid).then(payout)
