"""Markets whose true prices are martingales. They share no code with oddsmith's simulator."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

from oddsmith.data_loaders import MarketData, from_frames

START = datetime(2023, 1, 2, tzinfo=UTC)
SPAN_DAYS = 730


@dataclass(frozen=True)
class SimulatedMarkets:
    """Markets, and a row of `bars` for each step of their lifetimes. `true` is the fair price."""

    markets: pl.DataFrame
    bars: pl.DataFrame

    def with_bars(self, **columns: Any) -> Self:
        return replace(self, bars=self.bars.with_columns(**columns))

    def with_markets(self, **columns: Any) -> Self:
        return replace(self, markets=self.markets.with_columns(**columns))

    def filter_markets(self, predicate: pl.Expr | np.ndarray) -> Self:
        markets = self.markets.filter(predicate)
        bars = self.bars.join(markets, on="market_id", how="semi", maintain_order="left")
        return replace(self, markets=markets, bars=bars)

    def with_slope(self, slope: float) -> Self:
        """Inject a bias: the true log-odds become `slope` times the quoted ones."""
        return self.with_bars(close=expit(logit(self.bars["true"].to_numpy()) / slope))

    def to_market_data(self, **options: Any) -> MarketData:
        return from_frames(self.bars.drop("true"), self.markets, **options)


def to_timestamps(days: np.ndarray) -> pl.Series:
    microseconds = START.timestamp() * 1e6 + np.asarray(days) * 86_400e6
    return pl.Series(microseconds.astype(np.int64)).cast(pl.Datetime("us", "UTC"))


def draw_lifetimes(
    rng: np.random.Generator, market_count: int, days: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each market's first day and its number of days."""
    length = rng.integers(days[0], days[1] + 1, market_count)
    return rng.integers(0, SPAN_DAYS - length), length


def index_steps(length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the market index and the step index of every step of every market."""
    market = np.repeat(np.arange(len(length)), length)
    return market, np.arange(len(market)) - (np.cumsum(length) - length)[market]


def simulate_walks(
    rng: np.random.Generator,
    market_count: int = 1_000,
    days: tuple[int, int] = (10, 60),
    per_day: int = 1,
    group_size: int = 1,
    correlation: float = 0.0,
) -> SimulatedMarkets:
    """Simulate markets that Yes wins if a Brownian motion ends above 0.

    Each `group_size` markets have the same dates, and moves with this `correlation`.
    """
    start, days_open = (
        np.repeat(part, group_size)
        for part in draw_lifetimes(rng, market_count // group_size, days)
    )
    length = days_open * per_day
    market, age = index_steps(length)
    group_noise = rng.normal(size=(market_count // group_size, length.max()))[
        market // group_size, age
    ]
    moves = correlation**0.5 * group_noise + (1 - correlation) ** 0.5 * rng.normal(size=len(market))
    cumulative_moves = np.cumsum(moves)
    level = rng.normal(0, 0.65, market_count) * length**0.5 - (cumulative_moves - moves)[age == 0]
    fair_price = ndtr(
        (cumulative_moves + level[market]) / np.sqrt(length[market] - age - 1 + 1e-12)
    )
    return _build_markets(rng, start, days_open, days_open, fair_price, per_day)


def simulate_deadlines(
    rng: np.random.Generator, story_count: int = 1_000, deadline_count: int = 1
) -> SimulatedMarkets:
    """Simulate markets that Yes wins once a story's news arrives, if it does by the deadline."""
    start, longest = draw_lifetimes(rng, story_count, (30, 360))
    hazard = rng.uniform(0.1, 1.2, story_count) / longest
    news = np.ceil(rng.exponential(1 / hazard)).astype(int)
    story, deadline_index = np.divmod(np.arange(story_count * deadline_count), deadline_count)
    scheduled = longest[story] * (deadline_index + 1) // deadline_count
    length = np.minimum(scheduled, news[story])
    market, age = index_steps(length)
    fair_price = 1 - np.exp(-hazard[story][market] * (scheduled[market] - age - 1))
    fair_price[age + 1 == news[story][market]] = 1
    simulated = _build_markets(rng, start[story], length, scheduled, fair_price, 1)
    return simulated.with_markets(event_id=pl.Series(story).cast(pl.String))


def _build_markets(
    rng: np.random.Generator,
    start: np.ndarray,
    days_open: np.ndarray,
    scheduled: np.ndarray,
    fair_price: np.ndarray,
    per_day: int,
) -> SimulatedMarkets:
    market, age = index_steps(days_open * per_day)
    ids = "sim-" + pl.int_range(len(start), eager=True).cast(pl.String).str.zfill(5)
    markets = {
        "market_id": ids,
        "created_at": to_timestamps(start),
        "scheduled_end": to_timestamps(start + scheduled),
        "resolved_at": to_timestamps(start + days_open),
        "payout": fair_price[np.cumsum(days_open * per_day) - 1].round(),
    }
    bars = {
        "market_id": ids.gather(market),
        "stamp": to_timestamps(start[market] + (age + 0.5) / per_day),
        "true": fair_price,
        "close": fair_price,
        "volume_usd": rng.lognormal(np.log(5e4 / per_day), 0.5, len(market)),
    }
    return SimulatedMarkets(pl.DataFrame(markets), pl.DataFrame(bars))


def simulate_trades(
    simulated: SimulatedMarkets,
    rng: np.random.Generator,
    spread: float,
    flow_persistence: float = 0.0,
) -> SimulatedMarkets:
    """Make each step a single trade, at the bid or the ask.

    Args:
        flow_persistence: The probability of a buy, less 0.5. Its sign flips about every 3 days.
    """
    fair_price = simulated.bars["true"].to_numpy()
    row_count = simulated.bars.height
    day = simulated.bars.select(pl.struct("market_id", pl.col("stamp").dt.date()).rle_id())
    day = day.to_series().to_numpy()
    flow_direction = np.where(np.cumsum(rng.random(day[-1] + 1) < 0.3) % 2, 1, -1)[day]
    is_buy = rng.random(row_count) < 0.5 + flow_persistence * flow_direction
    half_spread = np.minimum(spread / 2, np.minimum(fair_price, 1 - fair_price))
    price = np.where(is_buy, fair_price + half_spread, fair_price - half_spread)
    bars = simulated.bars.drop("volume_usd").with_columns(
        close=price,
        volume=rng.lognormal(np.log(2_000), 0.5, row_count),
        n_trades=1,
        n_buys=is_buy.astype(int),
        n_sells=(~is_buy).astype(int),
    )
    return replace(simulated, bars=bars)


def aggregate_daily_bars(trades: SimulatedMarkets) -> SimulatedMarkets:
    price = pl.col("close")
    size = pl.col("volume")
    days = trades.bars.group_by("market_id", pl.col("stamp").dt.truncate("1d"), maintain_order=True)
    bars = days.agg(
        pl.col("true", "close").last(),
        pl.col("volume", "n_trades", "n_buys", "n_sells").sum(),
        open=price.first(),
        high=price.max(),
        low=price.min(),
        vwap=((price * size).sum() / size.sum()).clip(price.min(), price.max()),
    )
    return replace(trades, bars=bars)
