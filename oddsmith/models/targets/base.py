"""The base class of targets, which defines labels, benchmark, offset, fair price and holding period."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, SerializeAsAny

from oddsmith._core.durations import parse_duration, spell_out_durations
from oddsmith._core.errors import OddsmithError, require_columns
from oddsmith._core.serialization import Record
from oddsmith._core.settings import Settings
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import TIME
from oddsmith.indicators import Indicator


class Benchmark(NamedTuple):
    """The forecast that the market price implies, with one value for each row in use.

    Attributes:
        price: The close.
        forecast: The expected label if that price is fair.
        price_per_unit: The change in fair price per unit of difference between a model's forecast
            and `forecast`.

    Examples:
        A fair price is expected not to change:

        >>> Benchmark(price=np.array([0.3, 0.8]), forecast=np.zeros(2)).price_per_unit
        1.0
    """

    price: np.ndarray
    forecast: np.ndarray
    price_per_unit: np.ndarray | float = 1.0


class BenchmarkContext(Protocol):
    """The argument of `Target.benchmark`. Each array has one value for each row in use.

    The rows in use are the bars of `data.universe()` that pass `where` and the strategy's universe rules.

    Attributes:
        data: The market data.
        price: The close.
        label: The label, or NaN if it is unknown. It is future data: never use it as a forecast.

    Examples:
        A target whose label is a future price uses the current price as its benchmark:

        >>> def benchmark(self, study: BenchmarkContext) -> Benchmark:
        ...     return Benchmark(study.price, study.price)
    """

    data: MarketData
    price: np.ndarray
    label: np.ndarray

    def forecast_from_controls(self, model: Any) -> np.ndarray:
        """Run a walk-forward of `model` on the target's `controls()` only, without winsorising.

        Args:
            model: An estimator, such as `Logistic()`.

        Returns:
            The out-of-sample forecasts, with NaN before the first fit.
        """

    def compute_prevailing_mean(self, values: pl.Series) -> np.ndarray:
        """Compute the weighted mean of `values` over the rows whose labels were known at each row's time.

        Args:
            values: One value for each bar of `data.universe()`, known when that bar's label is.

        Returns:
            The expanding mean, with NaN until the first label is known.
        """


class TargetDescription(Record):
    """A target's metadata for reports. A saved run stores it, and so opens without the target's code."""

    name: str
    settings: dict[str, Any]
    subject: str
    is_probability: bool
    benchmark: str
    holding_period: str | None
    caveat: str | None
    label_is_payout: bool = False
    controls: list[str] = Field(default_factory=list)
    latex: str | None = None

    def __str__(self) -> str:
        return self.name


class Target(Settings):
    """The base class of targets. A subclass implements `label`, `holding_period` and `subject`.

    The other methods assume that the label is a price change. Override them for other labels.

    Attributes:
        is_probability: Labels are between 0 and 1, so a classifier can forecast them.
        label_is_payout: All rows of a market share one label, which makes tuning and the
            significance test more conservative.
        knows_size: The fair price measures the size of the edge, which Kelly sizing requires.
        benchmark_name: A short name for the benchmark of R²_OS.
        caveat: A warning that is shown with each result.
        latex: The label's formula, for reports.

    Examples:
        >>> from oddsmith.models import PriceChange
        >>> class Return(Target):
        ...     def label(self, data):
        ...         moves = PriceChange("5d").moves(data)
        ...         return moves.select("known_at", label=pl.col("exit") / pl.col("entry") - 1)
        ...
        ...     def holding_period(self):
        ...         return "5d"
        ...
        ...     def subject(self):
        ...         return "the five-day return"
        ...
        ...     def fair_price(self, forecast, benchmark):
        ...         return benchmark.price * (1 + forecast)
        >>> print(Return())
        Return(5d)
    """

    is_probability: ClassVar[bool] = False
    label_is_payout: ClassVar[bool] = False
    knows_size: ClassVar[bool] = True
    benchmark_name: ClassVar[str] = "market"
    caveat: ClassVar[str | None] = None
    latex: ClassVar[str | None] = None

    @abstractmethod
    def label(self, data: MarketData) -> pl.DataFrame:
        """Compute the label of each bar.

        Args:
            data: The market data.

        Returns:
            One row for each bar of `data.universe()`, with `label`, `known_at` and optionally
            `weight`. `known_at` is the earliest time at which the label can be computed. Refits
            train on the label from that time on.
        """

    @abstractmethod
    def holding_period(self) -> str | None:
        """Return how long a bet is held, such as "5d", or None to hold it until settlement."""

    @abstractmethod
    def subject(self) -> str:
        """Return the phrase that completes the sentence "The model forecasts …" in reports."""

    def controls(self) -> list[Indicator]:
        """Return the control variables, which are added to the features of every model."""
        return []

    def benchmark(self, study: BenchmarkContext) -> Benchmark:
        """Compute the forecast that the market price implies.

        Args:
            study: The prices and labels of the rows in use.

        Returns:
            The benchmark of R²_OS. The default forecasts a label of 0.
        """
        if not (study.label < 0).any():
            raise OddsmithError(
                f"{self} has no benchmark: the default forecast of 0 assumes that the label is a "
                "change, but no label is negative.",
                "make the label a change, or implement benchmark(study). For a label that is a "
                "price, return Benchmark(study.price, study.price).",
            )
        return Benchmark(study.price, np.zeros(len(study.price)))

    def offset(self, price: np.ndarray) -> np.ndarray | None:
        """Return a base forecast at each `price`, or None.

        The model fits a correction to the offset, so a penalty shrinks the forecast toward it.
        """
        return None

    def possible(self, forecast: np.ndarray, price: np.ndarray) -> np.ndarray:
        """Clip each `forecast` to the range that is feasible at its `price`."""
        return forecast.clip(0, 1) if self.is_probability else forecast

    def fair_price(self, forecast: np.ndarray, benchmark: Benchmark) -> np.ndarray:
        """Convert each `forecast` to a fair price of the first outcome, relative to `benchmark`."""
        return benchmark.price + benchmark.price_per_unit * (forecast - benchmark.forecast)

    def labels(self, data: MarketData) -> pl.DataFrame:
        """Call `label` and validate its result.

        Args:
            data: The market data.

        Returns:
            `label`, `known_at` and `weight`. The first two are null if the label is not known by
            the end of `data`.
        """
        table = self.label(data)
        require_columns(table.columns, ("label", "known_at"), f"The table of labels of {self}")
        table = table.select(
            pl.col("label").cast(pl.Float64),
            pl.col("known_at").cast(TIME),
            weight=pl.col("weight").cast(pl.Float64) if "weight" in table else 1.0,
        )
        self._validate_labels(table, data.universe("time").to_series())
        is_known = pl.col("label").is_finite() & (pl.col("known_at") <= data.end)
        return table.with_columns(pl.when(is_known).then(pl.col("label", "known_at")))

    def describe(self) -> TargetDescription:
        holding_period = self.holding_period()
        if holding_period is not None:
            parse_duration(holding_period)  # Raises if it is not a valid duration.
        return TargetDescription(
            name=str(self),
            settings=self.model_dump(mode="json", fallback=repr),
            subject=spell_out_durations(self.subject()),
            is_probability=self.is_probability,
            benchmark=self.benchmark_name,
            holding_period=holding_period,
            caveat=self.caveat,
            label_is_payout=self.label_is_payout,
            controls=[control.name for control in self.controls()],
            latex=self.latex if getattr(self, "start", "fill") == "fill" else None,
        )

    def _validate_labels(self, table: pl.DataFrame, bar_times: pl.Series) -> None:
        if table.height != len(bar_times):
            raise OddsmithError(
                f"{self} returned {table.height:,} labels for {len(bar_times):,} bars.",
                "return one row for each row of data.universe(), in the same order, with nulls for "
                "unknown labels.",
            )
        if ((table["known_at"] < bar_times) & table["label"].is_not_null()).any():
            raise OddsmithError(
                f"{self} returned a label whose known_at is before the time of its bar.",
                "set known_at to the time of the last price or payout that the label depends on.",
            )
        if table["weight"].has_nulls() or not table["weight"].is_between(0, 1e300).all():
            raise OddsmithError(
                f"{self} returned a weight that is missing, negative or infinite.",
                "give each row a weight of 0 or more, or omit the weight column.",
            )

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.holding_period() or ''})"


# The type of a settings field that takes a target or its `kind`.
AnyTarget = Annotated[SerializeAsAny[Target], BeforeValidator(Target.from_kind)]
