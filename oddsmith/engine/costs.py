"""Transaction costs: the spread, Polymarket's taker fee, and a volume cap."""

from datetime import timedelta
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field, ValidationInfo, field_validator

from oddsmith._core.errors import OddsmithError
from oddsmith._core.settings import Settings
from oddsmith.data_loaders import MarketData
from oddsmith.engine.spread import get_half_spreads
from oddsmith.venues.polymarket import POLYMARKET

# The floor of an estimated half-spread: half of the default tick.
MIN_HALF_SPREAD = 0.005
# For each field, its allowed strings and its maximum number.
_ALLOWED_VALUES = {"half_spread": (("auto",), 0.5), "fees": (("historical", "today"), 1)}


class Costs(Settings):
    """The transaction costs of a market order.

    Attributes:
        half_spread: "auto" trades at the bar's bid and ask. Without quotes, it pays the half-spread
            estimated from earlier bars, and at least 0.005. A number is a fixed cost per share.
            A half-spread that is not quoted is capped at min(p, 1 − p) / 4 at the price p.
        fees: The taker fee: the one in force at the time ("historical"), the current one ("today"),
            or the rate in shares × rate × p × (1 − p).
        max_volume_share: The maximum fraction of a bar's volume to trade. None removes the cap.

    Examples:
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> rule = momentum("3d").sign()
        >>> data = load("simulated", n_markets=20)
        >>> run(rule, data, costs=Costs(half_spread=0.02)).pnl < run(rule, data, costs=Costs.none()).pnl
        True
    """

    half_spread: Literal["auto"] | float = "auto"
    fees: Literal["historical", "today"] | float = "historical"
    max_volume_share: float | None = Field(default=0.1, gt=0, le=1)

    @field_validator("half_spread", "fees", mode="before")
    @classmethod
    def _validate_cost(cls, value: Any, field: ValidationInfo) -> Any:
        allowed_strings, max_value = _ALLOWED_VALUES[str(field.field_name)]
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if value in allowed_strings or (is_number and 0 <= value <= max_value):
            return value
        choices = ", ".join(f'"{choice}"' for choice in allowed_strings)
        raise OddsmithError(
            f"must be {choices} or a number between 0 and {max_value}; got {value!r}.",
            f'omit {field.field_name} to use the default, "{allowed_strings[0]}".',
        )

    @classmethod
    def none(cls) -> Costs:
        """Create costs with no spread, no fee and no volume cap.

        Returns:
            The costs of frictionless trading.

        Examples:
            >>> Costs.none().half_spread
            0.0
        """
        return cls(half_spread=0, fees=0, max_volume_share=None)

    def describe(self, *, has_volume: bool = True) -> str:
        """Describe the costs in one sentence. The volume cap is omitted unless `has_volume`."""
        if self.half_spread == "auto":
            spread_text = "the quoted spread, or else one estimated from earlier bars,"
        elif self.half_spread:
            spread_text = f"a half-spread of up to {self.half_spread} a share"
        else:
            spread_text = "no spread"
        fee_text = {
            "historical": "the taker fee in force at the time",
            "today": "today's taker fee",
            0.0: "no fee",
        }.get(self.fees, f"a fee at the rate {self.fees}")
        text = f"It pays {spread_text} and {fee_text}"
        if self.max_volume_share and has_volume:
            text += f", and takes at most {self.max_volume_share:.0%} of a bar's volume"
        return f"{text}."

    def get_bar_costs(self, data: MarketData) -> pl.DataFrame:
        """Return the cached trading terms of each bar in the universe of `data`.

        `to_ask` and `to_bid` are the distances from the close to the first outcome's ask and bid,
        and are null for an empty side. The other columns are `half_spread`, the arguments of
        `compute_taker_fee`, and `capacity` in shares.
        """
        return data.get_or_compute(self, partial(self._compute_bar_costs, data), always=True)

    def _compute_bar_costs(self, data: MarketData) -> pl.DataFrame:
        fraction = self.max_volume_share
        capacity = pl.col("volume") * fraction if fraction else pl.lit(None, pl.Float64)
        bars = data.universe("market", "time", "volume")
        capacities = bars.with_columns(capacity=capacity.fill_null(np.inf)).select("capacity")
        return self._compute_spreads(data).hstack(self._compute_fees(data, bars)).hstack(capacities)

    def _compute_spreads(self, data: MarketData) -> pl.DataFrame:
        close = pl.col("close")
        assumed = pl.lit(self.half_spread)
        if self.half_spread == "auto":
            assumed = pl.lit(pl.Series(get_half_spreads(data).point_in_time)).clip(MIN_HALF_SPREAD)
        capped = pl.min_horizontal(assumed, close / 4, (1 - close) / 4)
        unquoted = pl.col("half_spread")
        if self.half_spread != "auto" or "bid" not in data.extra_columns:
            table = data.universe("close").select(half_spread=capped)
            return table.with_columns(to_ask=unquoted, to_bid=unquoted)
        bid = pl.col("bid")
        ask = pl.col("ask")
        table = data.universe("market", "close", "bid", "ask").with_columns(half_spread=capped)
        return table.select(
            half_spread=pl.when(bid <= ask).then((ask - bid) / 2).otherwise(unquoted),
            to_ask=pl.when(~is_quoted()).then(unquoted).when(ask < 1).then(ask - close),
            to_bid=pl.when(~is_quoted()).then(unquoted).when(bid > 0).then(close - bid),
        )

    def _compute_fees(self, data: MarketData, bars: pl.DataFrame) -> pl.DataFrame:
        """Return the fee terms of `bars`. A live market's terms override the venue's defaults."""
        default_fees = self._compute_default_fees(data, bars)
        if not data.is_live or not isinstance(self.fees, str):
            return default_fees
        market_fees = data.terms.select("fee_rate", "fee_power", fee_on_value=pl.lit(0, pl.UInt8))
        bar_fees = market_fees[bars["market"]]
        has_terms = bar_fees["fee_rate"].is_not_null()
        return pl.DataFrame(
            column.zip_with(has_terms, default_fees[column.name]) for column in bar_fees
        )

    def _compute_default_fees(self, data: MarketData, bars: pl.DataFrame) -> pl.DataFrame:
        if self.fees == "historical":
            return POLYMARKET.get_fee_terms(_add_scheduled_length(data), bars)
        rate = pl.lit(self.fees)
        if self.fees == "today":
            rate = pl.lit(POLYMARKET.get_current_fee_rates(data.markets)).gather("market")
        exponents = {"fee_power": pl.lit(1, pl.UInt8), "fee_on_value": pl.lit(0, pl.UInt8)}
        return bars.with_columns(fee_rate=rate, **exponents).select("fee_rate", *exponents)


def is_quoted() -> pl.Expr:
    """Return an expression for whether a bar's `bid` and `ask` are valid. One side may be empty.

    Quotes are invalid if they are crossed, or stale: unchanged while the close moved outside them.
    """
    bid = pl.col("bid")
    ask = pl.col("ask")
    close = pl.col("close")
    is_repeated = bid.eq_missing(bid.shift()) & ask.eq_missing(ask.shift())
    is_stale = is_repeated & ((close > ask + 1e-9) | (close < bid - 1e-9)).fill_null(False)
    is_stale &= pl.col("market").eq_missing(pl.col("market").shift())
    return (bid.is_not_null() | ask.is_not_null()) & (bid <= ask).fill_null(True) & ~is_stale


def _add_scheduled_length(data: MarketData) -> pl.DataFrame:
    """Return `data.markets` with `scheduled_length`, from the latest possible listing time."""
    opened_at = pl.col("opened_at")
    # A market that opened at the start of a bar may have been listed at any time in that bar.
    is_rounded = opened_at.dt.epoch("us") % data.bar_length == 0
    bar_end = opened_at + timedelta(microseconds=data.bar_length)
    listed_at = pl.when(is_rounded).then(bar_end).otherwise(opened_at)
    return data.markets.with_columns(scheduled_length=pl.col("scheduled_end") - listed_at)
