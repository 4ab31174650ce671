"""The fee schedule and order constraints of a venue."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import polars as pl


class FeeRule(NamedTuple):
    """The taker fee of a set of markets, from one date on.

    Attributes:
        effective_from: The rule applies to bars after this time.
        rates: The fee rate by category. An unlisted category has the rate of "other", if any.
        power, on_value: The exponents of the fee formula; see `compute_taker_fee`.
        market_filter: Selects the covered markets by `question`, `category`, `event_id`,
            `opened_at` and `scheduled_length`. None selects all.
    """

    effective_from: datetime
    rates: dict[str, float]
    power: int = 1
    on_value: int = 0
    market_filter: pl.Expr | None = None

    def get_rates(self, markets: pl.DataFrame) -> pl.Series:
        """Return the fee rate for each row of `markets`; null where the rule does not apply."""
        rate = pl.col("category").replace_strict(
            self.rates, default=self.rates.get("other"), return_dtype=pl.Float64
        )
        if self.market_filter is not None:
            rate = pl.when(self.market_filter).then(rate)
        return markets.select(rate).to_series()


@dataclass(frozen=True)
class Venue:
    """An exchange for prediction markets.

    Attributes:
        name: Its display name.
        fee_rules: Oldest first; a later rule overrides an earlier one. Before the first, there
            were no fees.
        tick: The minimum price increment.
        fine_tick: The increment for prices within `fine_tick_threshold` of 0 or 1.
        size_decimals: The lot size, as the number of decimals in an order's shares.
        minimum_shares: The minimum order size.
    """

    name: str
    fee_rules: tuple[FeeRule, ...]
    tick: float
    fine_tick: float
    fine_tick_threshold: float
    size_decimals: int
    minimum_shares: float

    def get_fee_terms(self, markets: pl.DataFrame, bars: pl.DataFrame) -> pl.DataFrame:
        """Return the `fee_rate`, `fee_power` and `fee_on_value` in effect for each row of `bars`.

        `bars` has the columns `time` and `market`, a row index into `markets`.
        """
        rate = pl.lit(0.0)
        power = pl.lit(1, pl.UInt8)
        on_value = pl.lit(0, pl.UInt8)
        last_time = bars.select(pl.col("time").max()).item()
        for rule in (rule for rule in self.fee_rules if rule.effective_from < last_time):
            rule_rate = pl.lit(rule.get_rates(markets)).gather("market")
            in_effect = pl.when((pl.col("time") > rule.effective_from) & rule_rate.is_not_null())
            rate = in_effect.then(rule_rate).otherwise(rate)
            power = in_effect.then(pl.lit(rule.power, pl.UInt8)).otherwise(power)
            on_value = in_effect.then(pl.lit(rule.on_value, pl.UInt8)).otherwise(on_value)
        terms = {"fee_rate": rate, "fee_power": power, "fee_on_value": on_value}
        return bars.with_columns(**terms).select(*terms)

    def get_current_fee_rates(self, markets: pl.DataFrame) -> pl.Series:
        """Return the fee rate for each row of `markets` under the latest rule."""
        return self.fee_rules[-1].get_rates(markets)
