"""Market filters, which use only metadata that is known at listing time."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Annotated, Any, NamedTuple, Self

import polars as pl
from pydantic import AfterValidator, BeforeValidator, model_validator

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.overrides import parse_list
from oddsmith._core.settings import Duration, Settings


def _validate_pattern(pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        raise OddsmithError(
            f"{pattern!r} is not a regular expression that polars supports.",
            'escape a literal ( ) [ ] ? * + or $ with \\, or use "words".',
        ) from error
    return pattern


def _strip_items(items: tuple[str, ...]) -> tuple[str, ...]:
    if not all(item.strip() for item in items):
        raise OddsmithError(
            f"no item may be empty; got {list(items)!r}.", "remove the extra comma."
        )
    return tuple(item.strip() for item in items)


StringList = Annotated[tuple[str, ...], BeforeValidator(parse_list), AfterValidator(_strip_items)]
Pattern = Annotated[str, AfterValidator(_validate_pattern)]


class Criterion(NamedTuple):
    """A predicate on markets, and the exclusion reasons for a market that matches it or does not."""

    predicate: pl.Expr
    match_reason: str
    mismatch_reason: str


class MarketFilter(Settings):
    """A filter that matches the markets that meet all of its criteria.

    Attributes:
        categories: The category is one of these. Case-insensitive.
        words: The question contains one of these whole words or phrases. Case-insensitive.
        pattern: The question matches this regular expression. Case-insensitive.
        min_length: The minimum duration from listing to the scheduled end.
        max_length: The maximum duration from listing to the scheduled end.
        ids: The market id is one of these.

    Examples:
        >>> MarketFilter(categories="crypto", max_length="2d").categories
        ('crypto',)
    """

    categories: StringList | None = None
    words: StringList | None = None
    pattern: Pattern | None = None
    min_length: Duration | None = None
    max_length: Duration | None = None
    ids: StringList | None = None

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if (
            self.min_length
            and self.max_length
            and parse_duration(self.min_length) > parse_duration(self.max_length)
        ):
            raise OddsmithError(
                f"min_length must not exceed max_length; got min_length={self.min_length!r}, "
                f"max_length={self.max_length!r}.",
                "swap them.",
            )
        return self

    @property
    def uses_length(self) -> bool:
        return bool(self.min_length or self.max_length)


def iter_criteria(market_filter: MarketFilter) -> Iterator[Criterion]:
    """Yield the criteria of `market_filter`, for a table of markets that has `listed_at`.

    A predicate is null where the column that it reads is null.
    """
    question = pl.col("question")
    length = pl.col("scheduled_end") - pl.col("listed_at")
    if market_filter.categories is not None:
        predicate = pl.col("category").is_in([name.lower() for name in market_filter.categories])
        yield Criterion(predicate, "an excluded category", "another category")
    if market_filter.words is not None:
        predicate = has_words(question, market_filter.words)
        yield Criterion(predicate, "an excluded word", "none of the words")
    if market_filter.pattern is not None:
        predicate = question.str.contains(f"(?i){market_filter.pattern}")
        yield Criterion(predicate, "the excluded pattern", "not the pattern")
    if market_filter.min_length is not None:
        predicate = length >= timedelta(microseconds=parse_duration(market_filter.min_length))
        yield Criterion(predicate, "", f"not scheduled for {market_filter.min_length} or more")
    if market_filter.max_length is not None:
        predicate = length <= timedelta(microseconds=parse_duration(market_filter.max_length))
        yield Criterion(predicate, "", f"not scheduled for {market_filter.max_length} or less")
    if market_filter.ids is not None:
        predicate = pl.col("market_id").is_in(market_filter.ids)
        yield Criterion(predicate, "an excluded id", "another id")


def has_words(text: pl.Expr, words: Iterable[str]) -> pl.Expr:
    """Return whether `text` contains one of `words` as a whole word or phrase, ignoring case."""
    if not words:
        return pl.lit(False)
    return text.str.contains("(?i)" + "|".join(map(_build_word_pattern, words)))


def parse_named_filters(groups: Any) -> dict[str, MarketFilter]:
    """Build a filter from each group's criteria in `groups`. A value of None disables its group."""
    if not isinstance(groups, dict) or not all(
        isinstance(criteria, dict | MarketFilter | None) for criteria in groups.values()
    ):
        raise OddsmithError(
            f"it must map group names to criteria; got {groups!r}.",
            'write {"short_crypto": {"categories": "crypto", "max_length": "2d"}}, or '
            "--set data.exclude.short_crypto.categories=crypto. See also exclude_categories.",
        )
    filters = {
        name: MarketFilter(**dict(criteria))
        for name, criteria in groups.items()
        if criteria is not None
    }
    for name, market_filter in filters.items():
        if not list(iter_criteria(market_filter)):
            raise OddsmithError(
                f"The group {name!r} has no criterion.", "add one, such as categories or words."
            )
    return filters


def _build_word_pattern(word: str) -> str:
    prefix = r"\b" if re.match(r"\w", word[0]) else ""
    suffix = r"\b" if re.match(r"\w", word[-1]) else ""
    return prefix + r"\s+".join(map(pl.escape_regex, word.split())) + suffix
