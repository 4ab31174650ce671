"""Apply the user's filters to a source's markets."""

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.cleaning.exclusions import Exclusions
from oddsmith.data_loaders.filters import MarketFilter, iter_criteria
from oddsmith.data_loaders.settings import DataSettings


def filter_markets(
    markets: pl.DataFrame, settings: DataSettings, exclusions: Exclusions, source_name: str
) -> pl.DataFrame:
    """Return the `markets` that pass the filters in `settings`, and count the rest in `exclusions`.

    No filter reads a bar. A null value meets no criterion. Errors name `source_name`.
    """
    listed_at = pl.coalesce(name for name in ("created_at", "opened_at") if name in markets)
    markets = markets.with_columns(
        pl.col("category").str.strip_chars().str.to_lowercase(), listed_at=listed_at
    )
    filters = (settings.include_filter, settings.exclude_filter, *settings.exclude.values())
    for market_filter in filters:
        _validate_filter(market_filter, markets, source_name)

    include_rules = [
        (criterion.predicate, criterion.mismatch_reason)
        for criterion in iter_criteria(settings.include_filter)
    ]
    if settings.question is not None:
        question = pl.col("question").str.to_lowercase()
        matches = question.str.contains(settings.question.lower(), literal=True)
        include_rules.append((matches, "question does not match"))
    exclude_rules = [
        (criterion.predicate, criterion.match_reason)
        for criterion in iter_criteria(settings.exclude_filter)
    ]
    for group_name, group_filter in settings.exclude.items():
        predicates = (criterion.predicate for criterion in iter_criteria(group_filter))
        exclude_rules.append((pl.all_horizontal(predicates), f"are {group_name}"))

    for predicate, reason in include_rules:
        markets = exclusions.filter_rows(markets, predicate, "markets", reason)
    for predicate, reason in exclude_rules:
        markets = exclusions.filter_rows(markets, ~predicate.fill_null(False), "markets", reason)
    return markets.drop("listed_at")


def _validate_filter(market_filter: MarketFilter, markets: pl.DataFrame, source_name: str) -> None:
    """Reject a criterion that no market can match: it would exclude all `markets`, or none."""
    categories = markets["category"].drop_nulls().unique().sort().to_list()
    unknown_categories = [
        name for name in market_filter.categories or () if name.lower() not in categories
    ]
    if unknown_categories:
        raise OddsmithError(
            f"{source_name} has no market in category {unknown_categories[0].lower()!r}.",
            f"choose from {', '.join(categories)}."
            if categories
            else "it has no categories, so remove that filter.",
        )
    requested_ids = pl.Series(market_filter.ids, dtype=pl.String)
    unknown_ids = requested_ids.filter(~requested_ids.is_in(markets["market_id"].implode()))
    if len(unknown_ids):
        raise OddsmithError(
            f"{source_name} has no usable market with the id {unknown_ids[0]!r} "
            f"(unknown ids: {len(unknown_ids):,}).",
            f"remove them. Its ids look like {markets['market_id'][0]!r}.",
        )
    if (market_filter.words or market_filter.pattern) and markets["question"].is_null().all():
        raise OddsmithError(
            f"{source_name} has no questions.", "remove the filters on words and patterns."
        )
    if market_filter.uses_length and markets["scheduled_end"].is_null().all():
        raise OddsmithError(
            f"{source_name} has no scheduled ends.", "remove min_length and max_length."
        )
