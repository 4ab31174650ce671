"""The names and order of each market's two outcomes in a user's tables."""

import polars as pl

from oddsmith._core.errors import OddsmithError

STANDARD_PAIRS = [
    ("Yes", "No"),
    ("Up", "Down"),
    ("Over", "Under"),
    ("Ja", "Nein"),
    ("True", "False"),
    ("0", "1"),
]
FIRST_LABELS = [first.lower() for first, _ in STANDARD_PAIRS]
SECOND_LABELS = [second.lower() for _, second in STANDARD_PAIRS]
_OPPOSITES = {
    name.lower(): opposite for pair in STANDARD_PAIRS for name, opposite in (pair, pair[::-1])
}
_market_id = pl.col("market_id")
_label = pl.col("label")


def add_labels(series: pl.DataFrame) -> pl.DataFrame:
    """Add `label`, the lower-case outcome, and `has_unnamed_tokens` to `series`.

    If a market has several tokens and no outcome names, its token ids serve as the names.
    """
    token_id = pl.col("token_id")
    outcome = pl.col("outcome")
    has_unnamed_tokens = outcome.is_null().all() & (token_id.drop_nulls().n_unique() > 1)
    series = series.with_columns(
        has_unnamed_tokens=has_unnamed_tokens.over("market_id") & _market_id.is_not_null()
    ).with_columns(outcome=pl.when("has_unnamed_tokens").then(token_id).otherwise(outcome))
    has_outcome = outcome.is_not_null()
    incomplete = series.filter(
        _market_id.is_not_null(), ~has_outcome & has_outcome.any().over("market_id")
    )
    if incomplete.height:
        raise OddsmithError(
            f"The outcome is missing in some rows of market {incomplete['market_id'][0]}.",
            "fill in or remove those rows.",
        )
    return series.with_columns(label=outcome.str.to_lowercase())


def order_outcomes(metadata: pl.DataFrame, winners: pl.DataFrame) -> pl.DataFrame:
    """Determine each market's first and second outcome.

    An explicit order takes precedence, then `STANDARD_PAIRS`, then alphabetical order.

    Args:
        metadata: `market_id`, `outcome`, `outcome_index`, `first_outcome` and `second_outcome`.
        winners: `market_id` and the `outcome` that won, which may have no prices.

    Returns:
        `market_id`; `first_outcome` and `second_outcome`, null if unknown; and `is_ordered`, which
        is false if the order is only alphabetical.
    """
    explicit_orders = [
        metadata.select("market_id", outcome=name, index=pl.lit(index))
        for index, name in enumerate(("first_outcome", "second_outcome"))
    ]
    outcome_index = pl.col("outcome_index").replace_strict(
        {"0": 0, "1": 1}, default=None, return_dtype=pl.Int32
    )
    explicit_orders.append(metadata.select("market_id", "outcome", index=outcome_index))
    names = _merge_names([*explicit_orders, metadata.select("market_id", "outcome")])

    # Complete the pairs from standard winners, then opposites, then winners that have no prices.
    is_standard = pl.col("outcome").str.to_lowercase().is_in([*FIRST_LABELS, *SECOND_LABELS])
    standard_winners = winners.filter(is_standard).join(names, on="market_id", how="anti")
    names = _merge_names([names, standard_winners])
    opposites = names.filter(_market_id.is_unique()).select(
        "market_id", outcome=_label.replace_strict(_OPPOSITES, default=None)
    )
    names = _merge_names([names, opposites])
    other_winners = winners.join(names.filter(_market_id.is_unique()), on="market_id", how="semi")
    names = _merge_names([names, other_winners])

    sort_keys = [
        pl.col("index").fill_null(0.5),
        ~_label.is_in(FIRST_LABELS),
        _label.is_in(SECOND_LABELS),
        _label,
    ]
    is_ordered = (pl.col("index").is_not_null() | _label.is_in(FIRST_LABELS)).any()
    by_market = names.sort(sort_keys).group_by("market_id").agg("outcome", is_ordered=is_ordered)
    non_binary = by_market.filter(pl.col("outcome").list.len() > 2).sort("market_id")
    if non_binary.height:
        raise OddsmithError(
            f"Market {non_binary['market_id'][0]} has more than two outcomes: "
            f"{', '.join(non_binary['outcome'][0].head(5))}.",
            "if each is a separate market, pass --set data.columns.market_id=NAME with their "
            "column, or with several comma-separated columns.",
        )
    return by_market.select(
        "market_id",
        "is_ordered",
        first_outcome=pl.col("outcome").list.get(0, null_on_oob=True),
        second_outcome=pl.col("outcome").list.get(1, null_on_oob=True),
    )


def is_second_outcome() -> pl.Expr:
    """Return an expression for whether a row's `label` is its market's `second_outcome`."""
    return (_label == pl.col("second_outcome").str.to_lowercase()).fill_null(False)


def _merge_names(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `tables` into one row for each market and case-insensitive outcome."""
    names = pl.concat(tables, how="diagonal_relaxed").drop_nulls(["market_id", "outcome"])
    by_label = names.group_by("market_id", label=pl.col("outcome").str.to_lowercase())
    return by_label.agg(pl.col("outcome").min(), pl.col("index").min())
