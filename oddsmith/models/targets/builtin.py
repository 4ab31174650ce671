"""The built-in targets."""

from typing import Literal

import numpy as np
import polars as pl

from oddsmith._core.durations import format_duration, parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.settings import Duration
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import TIME
from oddsmith.indicators import Indicator, lean, log_odds, price, time_to_end
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.library.columns import compute_days_between
from oddsmith.models.targets.base import Benchmark, BenchmarkContext, Target

# With `Outcome(weight="length")`, the rows of a market of this scheduled length have a weight of 1.
REFERENCE_LENGTH_DAYS = 30


class PriceChange(Target):
    """The price change from entry to the first traded close at least `horizon` later.

    If the market settles first, the exit price is the payout.

    Attributes:
        horizon: The holding period.
        start: The entry price. "fill" is the next traded close, where an order would fill. "close"
            is the bar's own close, which rewards forecasts of bid-ask bounce that cannot be traded.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import dataset
        >>> table = dataset([momentum("3d")], PriceChange("5d"), load(n_markets=5))
        >>> (table["known_at"] - table["time"]).min().days >= 1
        True
    """

    positional = "horizon"
    latex = r"y_{i,t} = p_{i,t+1+h} - p_{i,t+1}"

    horizon: Duration = "5d"
    start: Literal["fill", "close"] = "fill"

    def label(self, data: MarketData) -> pl.DataFrame:
        return self.moves(data).select("known_at", label=pl.col("exit") - pl.col("entry"))

    def moves(self, data: MarketData) -> pl.DataFrame:
        """Compute the entry and exit prices, from which a user-defined target can derive its label.

        Args:
            data: The market data.

        Returns:
            One row for each bar of `data.universe()`, with `entry`, `exit` and `known_at`. Any
            function of the two prices is free of look-ahead with this `known_at`.
        """
        horizon = parse_duration(self.horizon)
        if horizon % data.bar_length:
            raise OddsmithError(
                f"horizon must be a whole number of bars of {format_duration(data.bar_length)}; got "
                f"{self.horizon}.",
                "use a multiple of the bar length, or load shorter bars.",
            )
        bars = data.universe("market", "time", "close")
        market = bars["market"].to_numpy()
        close = bars["close"].to_numpy()
        time = bars["time"].to_physical().to_numpy()
        settles_at = data.resolutions["settles_at"].to_physical().fill_null(0).to_numpy()[market]
        payout = data.resolutions["payout"].to_numpy()[market]

        # Exiting at the last close before the horizon would bias the label: that close misses a
        # slow drift, whereas a payout is never missed.
        exit_rows = data.find_first_bar_after(self.horizon)
        horizon_end = time + horizon
        settles_within_horizon = ~np.isnan(payout) & (settles_at <= horizon_end)
        exits_at_close = (exit_rows >= 0) & ~settles_within_horizon
        exit_price = np.where(exits_at_close, close[exit_rows], payout)
        known_at = np.where(exits_at_close, time[exit_rows], settles_at).clip(horizon_end)
        moves = pl.DataFrame(
            {
                "entry": close,
                "exit": pl.Series(exit_price, nan_to_null=True),
                "known_at": pl.Series(known_at).cast(TIME),
            }
        )
        if self.start == "close":
            return moves
        has_next_bar = bars["market"] == bars["market"].shift(-1)
        return moves.select(pl.when(has_next_bar).then(pl.all().shift(-1)))

    def holding_period(self) -> str:
        return self.horizon

    def subject(self) -> str:
        return f"the change in price over {self.horizon}"

    def benchmark(self, study: BenchmarkContext) -> Benchmark:
        return Benchmark(study.price, np.zeros(len(study.price)))

    def possible(self, forecast: np.ndarray, price: np.ndarray) -> np.ndarray:
        return forecast.clip(-price, 1 - price)


class Direction(Target):
    """A binary target: 1 if the `PriceChange` over `horizon` is positive, otherwise 0.

    Attributes:
        horizon: The holding period.
        start: The entry price: "fill" or "close", as in `PriceChange`.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import dataset
        >>> table = dataset([momentum("3d")], Direction("5d"), load(n_markets=5))
        >>> table["label"].drop_nulls().unique().sort().to_list()
        [0.0, 1.0]
    """

    positional = "horizon"
    is_probability = True
    knows_size = False
    latex = r"y_{i,t} = \mathbf{1}[p_{i,t+1+h} > p_{i,t+1}]"
    benchmark_name = "price, time"
    caveat = "Direction is partly predictable in a fair market: judge by P&L, not R²_OS."

    horizon: Duration = "5d"
    start: Literal["fill", "close"] = "fill"

    def label(self, data: MarketData) -> pl.DataFrame:
        return self._compute_price_changes(data).with_columns(label=pl.col("label") > 0)

    def holding_period(self) -> str:
        return self.horizon

    def subject(self) -> str:
        return f"whether the price rises over {self.horizon}"

    def controls(self) -> list[Indicator]:
        """Return functions of price and time to end, which predict direction even in a fair market."""
        end_proximity = 1 / (1 + time_to_end()).sqrt()
        terms = {
            "price": lean(),
            "log-odds": log_odds(),
            "p(1 − p)": price() * (1 - price()),
            "nearness of end": end_proximity,
            "price × nearness": lean() * end_proximity,
        }
        return [as_indicator(term.alias(f"benchmark: {name}")) for name, term in terms.items()]

    def benchmark(self, study: BenchmarkContext) -> Benchmark:
        """Forecast the probability of a rise for `study` with a logistic regression on the controls.

        Probabilities of 1 and 0 give fair prices that differ by twice the mean absolute price change.
        """
        from oddsmith.models.estimators.logistic import Logistic

        absolute_changes = self._compute_price_changes(study.data)["label"].abs()
        probability = study.forecast_from_controls(Logistic(alpha=1e-4))
        price_per_unit = 2 * study.compute_prevailing_mean(absolute_changes)
        return Benchmark(study.price, probability, price_per_unit)

    def _compute_price_changes(self, data: MarketData) -> pl.DataFrame:
        return PriceChange(horizon=self.horizon, start=self.start).label(data)


class Outcome(Target):
    """The payout of the first outcome. It is known at the later of settlement and the scheduled end.

    Attributes:
        weight: "length" weights each row by 30 days / scheduled length (by 1 without a scheduled
            end), so that long markets do not dominate short ones. "constant" weights rows equally.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import log_odds
        >>> from oddsmith.models import dataset
        >>> table = dataset([log_odds()], Outcome(), load(n_markets=5))
        >>> table.group_by("market_id").agg(pl.col("label").n_unique())["label"].max()  # One per market.
        1
    """

    is_probability = True
    label_is_payout = True
    latex = r"y_{i,t} = \text{payout}_i \in [0, 1]"

    weight: Literal["length", "constant"] = "length"

    def label(self, data: MarketData) -> pl.DataFrame:
        return self.compute_market_labels(data).drop("market")[data.universe("market").to_series()]

    def compute_market_labels(self, data: MarketData) -> pl.DataFrame:
        """Compute the `label`, `known_at` and `weight` that all bars of each `market` in `data` share."""
        length_weight = REFERENCE_LENGTH_DAYS / compute_days_between(
            "scheduled_end", "opened_at"
        ).clip(1)
        return data.markets.hstack(data.resolutions.drop("market")).select(
            "market",
            label="payout",
            known_at=pl.max_horizontal("settles_at", "scheduled_end"),
            weight=length_weight.fill_null(1) if self.weight == "length" else pl.lit(1.0),
        )

    def holding_period(self) -> None:
        return None

    def subject(self) -> str:
        return "each market's payout, as a correction to the market's own odds"

    def benchmark(self, study: BenchmarkContext) -> Benchmark:
        return Benchmark(study.price, study.price)

    def offset(self, price: np.ndarray) -> np.ndarray:
        return price
