"""The settings that select which bars and markets to load, and how to parse them."""

from datetime import datetime
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from oddsmith._core.durations import DAY, parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.settings import Duration, Settings
from oddsmith.data_loaders.filters import (
    MarketFilter,
    Pattern,
    StringList,
    iter_criteria,
    parse_named_filters,
)
from oddsmith.data_loaders.schema import BarColumn, parse_extra_columns
from oddsmith.data_loaders.selection_bias import Selection
from oddsmith.data_loaders.timestamps import UtcDatetime

# A column name, a composite key of several names, or None to ignore the role.
ColumnChoice = str | tuple[str, ...] | None
WinnerMeaning = Literal["first", "row", "index"]

# The options whose value may be the path of a table.
TABLE_OPTIONS = ("winners", "event_table")


def _to_optional_path(table: Any) -> str | None:
    return str(table) if isinstance(table, str | PathLike) else None


class DataSettings(Settings):
    """The options of `load`.

    Attributes:
        freq: The bar length: "daily", "hourly", or a duration that divides a day.
        categories: Include only these categories. Case-insensitive.
        question: Include only markets whose question contains this text. Case-insensitive.
        words: Include only markets whose question has one of these whole words or phrases.
        pattern: Include only markets whose question matches this regular expression.
        min_length: The minimum duration from a market's listing to its scheduled end.
        max_length: The maximum duration from a market's listing to its scheduled end.
        ids: Include only these market ids.
        exclude_categories: Exclude these categories.
        exclude_words: Exclude markets whose question has one of these words.
        exclude_pattern: Exclude markets whose question matches this regular expression.
        exclude_ids: Exclude these market ids.
        exclude: Named groups of markets to exclude. A market is in a group if it meets all of the
            criteria, as in {"short_crypto": {"categories": "crypto", "max_length": "2d"}}.
        event_table: A table of `market_id` and `event_id`, or "polymarket-users" to use that data
            set's events and resolution times.
        start: Include only bars that end after this time (UTC).
        end: Include only what is known by this time. A market that resolves later stays open.
        selection: How the markets were selected, overriding the source. "complete" declares that
            no market was excluded for its outcome.
        true_ends: Declares that each scheduled end was known in advance, and is not a closing time.
        allow_partial: Accept a Quant Bench directory that appears to be missing files.
        point_in_time: Correct for the source's selection bias with the volume filter.
        holdout_after: Hold out everything after this time.
        holdout_share: Hold out this fraction of events, the same ones in every run.
        cohort: "development" excludes the holdout split. "held_out" evaluates on it: models still
            train on all data known at the time, but only the holdout is scored and traded.
        extra_columns: More numeric bar columns to load: a list of names, or a mapping from each
            name to a `BarColumn` or its `merge` rule, as in {"tweets": "sum"}.
        columns: The column for each role, as in {"close": "px"}. None ignores a role. `market_id`
            may be several columns, with "file" for the file's name.
        winners: A second table, with `market_id` and `winner`.
        winner: The winning outcome of a single market, or the winning market of a chart export.
        winner_means: The meaning of flags or numbers in a column of winners: whether the "first"
            outcome won, whether the outcome of that "row" won, or the winner's "index".
        trust_winners: Accept winners that the last prices contradict.
        layout: What one row represents. With "book" it is a level of an order book. A "wide" table
            has one column per market.
        stamped: Whether a timestamp is "inside" its bar, or at its "end".
        bar_span: The length of bars that are timestamped at their start, if longer than `freq`.
        cents: Whether prices range from 0 to 100.
        decimal: The decimal separator, "." or ",", for an ambiguous number such as 1.234.
        day_first: Whether 01/02/2024 is the first of February.
        timezone: The time zone of naive timestamps; by default UTC.
        files: A glob pattern for the files to read, in a directory or a Hub data set.
        config: The configuration of a Hub data set; by default, its default configuration.
        split: The split of a Hub data set; by default all splits.

    Examples:
        >>> DataSettings(freq="hourly", categories="sports, politics").categories
        ('sports', 'politics')
    """

    kind = "data"

    freq: Duration = "daily"
    categories: StringList | None = None
    question: str | None = None
    words: StringList | None = None
    pattern: Pattern | None = None
    min_length: Duration | None = None
    max_length: Duration | None = None
    ids: StringList | None = None
    exclude_categories: StringList | None = None
    exclude_words: StringList | None = None
    exclude_pattern: Pattern | None = None
    exclude_ids: StringList | None = None
    exclude: Annotated[dict[str, MarketFilter], BeforeValidator(parse_named_filters)] = Field(
        default_factory=dict
    )
    event_table: Annotated[Any, PlainSerializer(_to_optional_path)] = None
    start: UtcDatetime | None = None
    end: UtcDatetime | None = None
    selection: Selection | None = None
    true_ends: bool = False
    allow_partial: bool = False
    point_in_time: bool = True
    holdout_after: UtcDatetime | None = None
    holdout_share: float = Field(default=0.0, ge=0, lt=1)
    cohort: Literal["development", "held_out"] = "development"
    extra_columns: Annotated[dict[str, BarColumn], BeforeValidator(parse_extra_columns)] = Field(
        default_factory=dict
    )
    columns: dict[str, ColumnChoice] | None = None
    winners: Annotated[Any, PlainSerializer(_to_optional_path)] = None
    winner: str | None = None
    winner_means: WinnerMeaning | None = None
    trust_winners: bool = False
    layout: Literal["prices", "trades", "book", "wide"] | None = None
    stamped: Literal["inside", "end"] | None = None
    bar_span: Duration | None = None
    cents: bool | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    timezone: str | None = None
    files: str | None = None
    config: str | None = None
    split: str | None = None

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if DAY % parse_duration(self.freq):
            raise OddsmithError(
                f"freq {self.freq!r} does not divide a day.",
                'use a value such as "daily", "hourly" or "6h".',
            )
        if self.start and self.end and self.start >= self.end:
            raise OddsmithError(
                f"start must be before end; got start={self.start:%Y-%m-%d}, "
                f"end={self.end:%Y-%m-%d}.",
                "swap them, or widen the range.",
            )
        if self.cohort == "held_out" and not (self.holdout_after or self.holdout_share):
            raise OddsmithError(
                'cohort="held_out" requires a holdout split, and none is defined.',
                "set data.holdout_after or data.holdout_share.",
            )
        _ = self.include_filter  # Constructing it validates min_length and max_length.
        return self

    @property
    def include_filter(self) -> MarketFilter:
        """The criteria that a market must all meet to be included."""
        return MarketFilter(**{name: getattr(self, name) for name in MarketFilter.model_fields})

    @property
    def exclude_filter(self) -> MarketFilter:
        """The criteria of which any one excludes a market."""
        names = "categories", "words", "pattern", "ids"
        return MarketFilter(**{name: getattr(self, f"exclude_{name}") for name in names})

    @property
    def has_include_filter(self) -> bool:
        return bool(self.question or list(iter_criteria(self.include_filter)))

    @property
    def filters_by_length(self) -> bool:
        filters = (self.include_filter, *self.exclude.values())
        return any(market_filter.uses_length for market_filter in filters)

    @property
    def cutoff(self) -> datetime | None:
        """The latest time that may be loaded: `end`, or the start of an excluded holdout."""
        holdout_start = self.holdout_after if self.cohort == "development" else None
        return min(filter(None, (self.end, holdout_start)), default=None)

    @property
    def is_serializable(self) -> bool:
        """Whether JSON can store all settings. It cannot store a frame of winners or events."""
        return all(
            table is None or _to_optional_path(table) for table in (self.winners, self.event_table)
        )

    @property
    def table_paths(self) -> dict[str, str]:
        """The options among TABLE_OPTIONS whose values are paths."""
        paths = {name: _to_optional_path(getattr(self, name)) for name in TABLE_OPTIONS}
        return {name: path for name, path in paths.items() if path is not None}
