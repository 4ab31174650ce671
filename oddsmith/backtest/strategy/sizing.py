"""Position sizing: the number of stakes for each signal of a model."""

from abc import abstractmethod
from typing import Annotated, Any

import polars as pl
from pydantic import BeforeValidator, Field, SerializeAsAny

from oddsmith._core.errors import OddsmithError
from oddsmith._core.settings import Settings
from oddsmith.engine.settings import RunSettings
from oddsmith.indicators.parser import Feature
from oddsmith.models import Target


class Sizing(Settings):
    """The base class of sizing rules. A subclass implements `size`; the forecast sets the side.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.backtest import ModelStrategy
        >>> from oddsmith.indicators import momentum
        >>> class ByEdge(Sizing):
        ...     def size(self, account):
        ...         return 100 * pl.col("edge")  # One stake for each cent of edge.
        >>> ModelStrategy(features=[momentum("3d")], sizing=ByEdge()).sizing.kind
        'by_edge'
    """

    @abstractmethod
    def size(self, account: RunSettings) -> pl.Expr:
        """Build the expression that sizes each forecast whose gross edge exceeds its costs.

        It can read `time`, `forecast`, `price`, `fair_price`, `side` (1 or −1), `entry` (the price
        of that side plus costs), `edge` (that side's fair price minus `entry`), `kelly` (the Kelly
        fraction of wealth) and `event_kelly` (the sum of `kelly` over the event's signals).

        Args:
            account: The run's settings, such as `stake` and `initial_cash`.

        Returns:
            An expression for the number of stakes. 0 or null skips the forecast.
        """

    def check_target(self, target: Target) -> None:
        """Raise `OddsmithError` if this rule cannot size the forecasts of `target`."""


class Flat(Sizing):
    """The same number of stakes on every signal.

    Attributes:
        stakes: The number of stakes per signal.

    Examples:
        >>> from oddsmith.backtest import ModelStrategy
        >>> from oddsmith.indicators import momentum
        >>> ModelStrategy(features=[momentum("3d")], sizing=Flat(2)).sizing.stakes
        2.0
    """

    kind = "flat"
    positional = "stakes"

    stakes: float = Field(default=1.0, gt=0)

    def size(self, account: RunSettings) -> pl.Expr:
        return pl.lit(self.stakes)


class Threshold(Sizing):
    """A fixed number of stakes on each signal whose edge after costs is at least `min_edge`.

    Attributes:
        min_edge: The minimum edge, in dollars per share: 0.02 is two cents.
        stakes: The number of stakes per signal.

    Examples:
        >>> from oddsmith.backtest import ModelStrategy
        >>> from oddsmith.indicators import momentum
        >>> strategy = ModelStrategy(features=[momentum("3d")], sizing=Threshold(0.02))
        >>> strategy.with_params({"sizing.min_edge": 0.03}).sizing.min_edge
        0.03
    """

    kind = "threshold"
    positional = "min_edge"

    min_edge: float = Field(default=0.01, ge=0, lt=1)
    stakes: float = Field(default=1.0, gt=0)

    def size(self, account: RunSettings) -> pl.Expr:
        return pl.when(pl.col("edge") >= self.min_edge).then(self.stakes)


class TopN(Sizing):
    """A fixed number of stakes on the `n` largest edges at each time.

    Markets that tie at the cutoff split the remaining stakes equally.

    Attributes:
        n: The number of markets.
        stakes: The number of stakes per market.

    Examples:
        >>> from oddsmith.backtest import ModelStrategy
        >>> from oddsmith.indicators import momentum
        >>> ModelStrategy(features=[momentum("3d")], sizing=TopN(5)).sizing.n
        5
    """

    kind = "top_n"
    positional = "n"

    n: int = Field(default=10, ge=1)
    stakes: float = Field(default=1.0, gt=0)

    def size(self, account: RunSettings) -> pl.Expr:
        edge = pl.col("edge").round(12)
        larger_count = edge.rank("min", descending=True) - 1
        tied_count = edge.rank("max", descending=True) - larger_count
        fraction = (self.n - larger_count.cast(pl.Int64)) / tied_count
        return self.stakes * fraction.clip(0, 1)


class Kelly(Sizing):
    """Fractional Kelly sizing: `fraction` × initial cash × edge / (1 − entry).

    The Kelly criterion assumes one bet at a time and known probabilities. A strategy holds dozens at
    once, so `fraction` must be small: at 0.25, most bets are capped at `max_stakes`, whatever their
    edge.

    Simultaneous signals in an event with one winner hedge each other, so they are sized jointly.
    `max_stakes` then caps their total.

    Attributes:
        fraction: The fraction of the full Kelly bet.
        max_stakes: The maximum number of stakes per bet.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.backtest import RunSettings
        >>> signal = pl.DataFrame({"kelly": [0.1], "event_kelly": [0.1]})  # Full Kelly bets 10%.
        >>> signal.select(Kelly(0.01).size(RunSettings(initial_cash=100_000, stake=100))).item()
        1.0
    """

    kind = "kelly"
    positional = "fraction"

    fraction: float = Field(default=0.01, gt=0, le=1)
    max_stakes: float = Field(default=10.0, gt=0)

    def check_target(self, target: Target) -> None:
        if not target.knows_size:
            raise OddsmithError(
                f"Kelly sizing needs the size of a move, which the target {target} does not forecast.",
                "pass --set sizing=flat, or choose another target.",
            )

    def size(self, account: RunSettings) -> pl.Expr:
        event_kelly = pl.col("event_kelly")
        event_stakes = self.fraction * account.initial_cash * event_kelly / account.stake
        return event_stakes.clip(0, self.max_stakes) * (pl.col("kelly") / event_kelly)


class Custom(Sizing):
    """A user-defined expression over the columns of `Sizing.size` and any indicators.

    An aggregate such as `pl.col("edge").sum()` is computed over the signals of one timestamp.
    """

    kind = "custom"
    positional = "stakes"

    stakes: Feature

    def size(self, account: RunSettings) -> pl.Expr:
        return self.stakes


def _as_sizing(value: Any) -> Any:
    return Custom(stakes=value) if isinstance(value, pl.Expr) else Sizing.from_kind(value)


AnySizing = Annotated[SerializeAsAny[Sizing], BeforeValidator(_as_sizing)]
