"""Seeded, simulated markets whose prices are exactly fair unless an effect is injected.

A market resolves YES if news arrives before its deadline, or else if a latent Brownian motion x
ends above zero. With τ days left and news arriving at rate λ, the fair price is

    p = 1 − exp(−λτ) · Φ(−x / √τ).

The three kinds of market are special cases. A walk has no news. A deadline market has news, and an
x far below zero. A ladder has no news, and its x is an underlying price that all ladders share,
minus a strike. Candidates, of which exactly one wins, have a separate model in `simulated_events`.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from oddsmith._core.console import track_stage
from oddsmith._core.durations import DAY, parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.output_directory import stage_output
from oddsmith._core.serialization import compute_digest
from oddsmith.data_loaders.indexing import split_market_batches
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.selection_bias import Selection
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import Source
from oddsmith.data_loaders.sources.quant_bench import get_bars_table_name, read_quant_bench_frames
from oddsmith.data_loaders.sources.simulated_events import draw_win_probabilities

START_TIME = int(datetime(2023, 3, 6, tzinfo=UTC).timestamp()) * 1_000_000
KINDS = ("walk", "deadline", "ladder")
KIND_PROBABILITIES = (0.6, 0.25, 0.15)
CATEGORIES = ("politics", "sports", "economics", "culture", "geopolitics", "tech")
EVENT_SIZE = 5
UNDERREACTION_DAYS = 10
MAX_TOTAL_BUCKETS = 200_000_000


class Simulation(Source):
    """A source of simulated markets, with fair prices by default.

    Attributes:
        n_markets: The number of markets. Quant Bench has 36,831.
        days: The length of the simulated period. Every market resolves within it.
        markets: The kind of market: "walk", "deadline", "ladder", those three "mixed", or
            "candidates".
        missing_legs: For candidates, the fraction of legs that is missing from the source.
        overround: For candidates, the sum of an event's quotes minus 1. It may be negative.
        longshot_bias: Quoted log-odds are the fair log-odds divided by 1 + `longshot_bias`.
        underreaction: The fraction of a move that is priced in only over the next ten days.
        bounce: The bid-ask bounce: the maximum distance between a trade's price and the quote.
        events: Whether the table of markets has event ids.
        min_volume: Drop markets with less lifetime volume, in dollars, as Quant Bench does.
        seed: The random seed. The same seed gives the same data.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> load(Simulation(n_markets=30, longshot_bias=0.3)).simulated
        True
    """

    kind = "simulation"

    n_markets: int = Field(default=600, ge=1, le=1_000_000)
    days: int = Field(default=730, ge=10, le=3_650)
    markets: Literal["mixed", "walk", "deadline", "ladder", "candidates"] = "mixed"
    missing_legs: float = Field(default=0.0, ge=0, lt=1)
    overround: float = Field(default=0.0, ge=-0.5, le=0.5)
    longshot_bias: float = Field(default=0.0, ge=0, le=5)
    underreaction: float = Field(default=0.0, ge=0, le=1)
    bounce: float = Field(default=0.004, ge=0, le=0.05)
    events: bool = True
    min_volume: float = Field(default=0.0, ge=0)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _validate_candidate_options(self) -> Self:
        if self.markets != "candidates" and (self.missing_legs or self.overround):
            raise OddsmithError(
                "missing_legs and overround apply only to events with one winner; "
                f"got markets={self.markets!r}.",
                "pass --set data.markets=candidates.",
            )
        return self

    @property
    def name(self) -> str:
        """The source's name, with its injected effects and seed. Saved runs store it."""
        effect_sizes = {
            "longshot bias": self.longshot_bias,
            "underreaction": self.underreaction,
            "overround": self.overround,
        }
        effects = " and ".join(f"{name} {size:g}" for name, size in effect_sizes.items() if size)
        description = f"planted {effects}" if effects else "fair prices"
        return f"simulator ({description}, seed {self.seed})"

    @classmethod
    def quant_bench_size(cls) -> Simulation:
        """Return a simulation with about as many markets and bars as Quant Bench.

        Examples:
            >>> Simulation.quant_bench_size().n_markets
            36831
        """
        return cls(n_markets=36_831, days=1_057)

    def read(self, settings: DataSettings) -> SourceTables:
        with track_stage("Simulating markets"):
            tables = read_quant_bench_frames(*self.tables(settings.freq), settings, self.name)
        selection: Selection = "by_volume" if self.min_volume else "complete"
        return replace(tables, selection=selection, reading=["Simulated markets."])

    def tables(self, freq: str = "daily") -> tuple[pl.DataFrame, pl.DataFrame]:
        """Simulate the raw tables, with the Quant Bench columns.

        Args:
            freq: The bar length, such as "daily" or "hourly".

        Returns:
            The markets, and the bars of both tokens of each market.

        Examples:
            >>> markets, bars = Simulation(n_markets=10).tables()
            >>> markets.height, bars["token_id"].n_unique()
            (10, 20)
        """
        rng = np.random.default_rng(self.seed)
        parameters = _draw_market_parameters(self, rng, DAY // parse_duration(freq))
        bucket_count = parameters.actual_length.sum()
        if bucket_count > MAX_TOTAL_BUCKETS:
            raise OddsmithError(
                f"This simulation has {bucket_count:,} buckets; the limit is {MAX_TOTAL_BUCKETS:,}.",
                "lower n_markets, or use longer bars.",
            )
        payouts = np.empty(self.n_markets)
        batches = split_market_batches(parameters.actual_length, 1_000_000)
        if self.markets == "candidates":  # An event must not be split between two batches.
            starts = sorted({batch.start // EVENT_SIZE * EVENT_SIZE for batch in batches})
            batches = [range(start, stop) for start, stop in pairwise([*starts, self.n_markets])]
        bars = pl.concat(_draw_bars(self, parameters, batch, payouts, rng) for batch in batches)
        markets = _build_markets_table(self, parameters, payouts)
        if self.min_volume or self.missing_legs:
            lifetime_volumes = np.bincount(bars["market"], bars["volume_usd"], self.n_markets)
            is_included = pl.Series(lifetime_volumes >= self.min_volume)
            if self.missing_legs:
                is_included &= pl.Series(rng.random(self.n_markets) >= self.missing_legs)
            markets = markets.filter(is_included)
            bars = bars.filter(is_included.gather(bars["market"]))
        token_ids = _format_token_ids(pl.int_range(2 * self.n_markets, eager=True))
        token_id = token_ids.gather(bars["market"] * 2 + bars["outcome"]).alias("token_id")
        return markets, bars.select(token_id, pl.exclude("market", "outcome"))

    def write(self, folder: str | PathLike[str], freq: str = "daily") -> None:
        """Write the markets in the Quant Bench layout. They are labelled simulated when loaded.

        Args:
            folder: The output directory.
            freq: The bar length: "daily" or "hourly".

        Examples:
            >>> from tempfile import TemporaryDirectory
            >>> from oddsmith.data_loaders import load
            >>> with TemporaryDirectory() as directory:
            ...     Simulation(n_markets=10).write(f"{directory}/data")
            ...     load(f"{directory}/data").simulated
            True
        """
        tables = dict(zip(("markets", get_bars_table_name(freq)), self.tables(freq), strict=True))
        digest = compute_digest(self.model_dump(mode="json"), freq)
        with stage_output(Path(folder), digest) as staging_directory:
            for name, table in tables.items():
                directory = staging_directory / "polymarket" / name
                directory.mkdir(parents=True)
                # Quant Bench has shards of 10,000 rows.
                for index, shard in enumerate(table.iter_slices(10_000)):
                    shard.write_parquet(directory / f"{name}_{index:05}.parquet")


@dataclass
class _MarketParameters:
    """Values that are drawn once per market. Times and lengths count buckets from START_TIME.

    Attributes:
        news_rate: λ, per day.
        initial_latent: The first value of x.
        activity: A multiplier of the trade rate.
        underlying_increments: One value per bucket: the change in the price that ladders share.
    """

    buckets_per_day: int
    kind: np.ndarray
    event: np.ndarray
    category: np.ndarray
    start: np.ndarray
    scheduled_length: np.ndarray
    actual_length: np.ndarray
    has_news: np.ndarray
    news_rate: np.ndarray
    initial_latent: np.ndarray
    activity: np.ndarray
    underlying_increments: np.ndarray

    def to_timestamps(self, buckets: np.ndarray) -> pl.Series:
        return pl.Series(START_TIME + buckets * (DAY // self.buckets_per_day)).cast(TIME)


def _draw_market_parameters(
    settings: Simulation, rng: np.random.Generator, buckets_per_day: int
) -> _MarketParameters:
    market_count = settings.n_markets
    event = np.arange(market_count) // EVENT_SIZE
    event_count = event[-1] + 1
    probabilities = KIND_PROBABILITIES if settings.markets == "mixed" else (1, 0, 0)
    kind = np.array(KINDS)[rng.choice(len(KINDS), event_count, p=probabilities)][event]
    if settings.markets != "mixed":
        kind = np.full(market_count, settings.markets)
    event_days = rng.lognormal(np.log(26), 0.8, event_count).clip(3, settings.days // 2).astype(int)
    start_day = rng.integers(0, settings.days - event_days)[event]
    scheduled_days = event_days[event]
    strike_index = np.arange(market_count) % EVENT_SIZE - EVENT_SIZE // 2
    initial_z_score = np.select(
        [kind == "walk", kind == "ladder"],
        [rng.normal(0, 0.9, market_count), 0.6 * strike_index],
        -2.5,
    )
    news_rate = np.where(
        kind == "deadline", rng.uniform(0.1, 0.9, market_count) / scheduled_days, 0
    )
    with np.errstate(divide="ignore"):
        news_time = np.ceil(rng.exponential(size=market_count) / news_rate * buckets_per_day)
    scheduled_length = scheduled_days * buckets_per_day
    return _MarketParameters(
        buckets_per_day=buckets_per_day,
        kind=kind,
        event=event,
        category=np.where(kind == "ladder", "crypto", rng.choice(CATEGORIES, event_count)[event]),
        start=start_day * buckets_per_day,
        scheduled_length=scheduled_length,
        actual_length=np.minimum(scheduled_length, news_time).astype(int),
        has_news=news_time <= scheduled_length,
        news_rate=news_rate,
        initial_latent=initial_z_score * np.sqrt(scheduled_days),
        activity=rng.lognormal(0, 0.7, market_count),
        underlying_increments=rng.normal(0, buckets_per_day**-0.5, settings.days * buckets_per_day),
    )


def _draw_bars(
    settings: Simulation,
    parameters: _MarketParameters,
    batch: range,
    payouts: np.ndarray,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Draw the token bars of the markets in `batch`, and write their payouts to `payouts`."""
    buckets_per_day = parameters.buckets_per_day
    dt = 1 / buckets_per_day
    lengths = parameters.actual_length[batch]
    market = np.repeat(batch, lengths)
    first_row = np.repeat(np.cumsum(lengths) - lengths, lengths)
    age = np.arange(len(market)) - first_row
    bucket = parameters.start[market] + age
    increments = rng.normal(0, dt**0.5, len(market))
    is_ladder = (parameters.kind == "ladder")[market]
    increments = np.where(is_ladder, parameters.underlying_increments[bucket], increments)
    cumulative = np.cumsum(increments)
    latent = parameters.initial_latent[market] + cumulative - (cumulative - increments)[first_row]
    is_last = age == parameters.actual_length[market] - 1
    payouts[batch] = parameters.has_news[batch] | (latent[is_last] > 0)

    def apply_underreaction(values: np.ndarray) -> np.ndarray:
        return _apply_lag(values, market, settings.underreaction, buckets_per_day)

    priced_latent = apply_underreaction(latent) if settings.underreaction else latent
    if settings.markets == "candidates":
        candidate_prices = draw_win_probabilities(parameters.event[batch], lengths, rng)
        payouts[batch] = candidate_prices[-1, is_last]
        if settings.underreaction:
            candidate_prices = np.array([apply_underreaction(row) for row in candidate_prices])
        candidate_prices = (candidate_prices * (1 + settings.overround)).clip(0, 1)

    # Whether a token trades is independent of its future prices.
    trade_probability = 1 - np.exp(-parameters.activity * dt**0.46)
    traded_rows = np.flatnonzero(is_last | (rng.random(len(market)) < trade_probability[market]))
    idle_token = rng.choice((0, 1, -1), len(traded_rows), p=(0.13, 0.13, 0.74))
    token_bars = []
    for outcome in (0, 1):
        rows = traded_rows[is_last[traded_rows] | (idle_token != outcome)]
        market_keys = market[rows]
        days_left = (parameters.scheduled_length[market_keys] - age[rows] - 1) * dt
        if settings.markets == "candidates":
            prices = candidate_prices[:, rows]
        else:
            news_rate = parameters.news_rate[market_keys]
            prices = _draw_intrabar_prices(
                priced_latent[rows], increments[rows], days_left, news_rate, dt, rng
            )
        prices = _draw_trade_prices(prices, settings, rng)
        prices[-1, is_last[rows]] = payouts[market_keys[is_last[rows]]]
        prices = (1 - prices if outcome else prices).round(6)
        # Uncertain markets trade more, so a longshot that wins ends with more volume.
        uncertainty = 0.1 + 6 * prices[0] * (1 - prices[0])
        n_trades = 3 + rng.poisson(40 * uncertainty * parameters.activity[market_keys] * dt**0.56)
        n_buys = rng.binomial(n_trades, 0.5)
        vwap = prices.mean(axis=0)
        columns = {
            "market": market_keys,
            "outcome": outcome,
            "period_start": parameters.to_timestamps(bucket[rows]),
            "open": prices[0],
            "high": prices.max(axis=0),
            "low": prices.min(axis=0),
            "close": prices[-1],
            "vwap": vwap,
            "volume_usd": vwap * n_trades * rng.lognormal(np.log(400), 0.8, len(rows)),
            "n_trades": n_trades,
            "n_buys": n_buys,
            "n_sells": n_trades - n_buys,
        }
        token_bars.append(pl.DataFrame(columns).filter(pl.col("volume_usd") > 0))
    return pl.concat(token_bars).sort("market", "outcome", maintain_order=True)


def _apply_lag(
    values: np.ndarray, market: np.ndarray, fraction: float, buckets_per_day: int
) -> np.ndarray:
    """Spread `fraction` of each change in `values` over UNDERREACTION_DAYS, within each `market`."""
    window_size = UNDERREACTION_DAYS * buckets_per_day
    rolling_mean = pl.col("value").rolling_mean(window_size, min_samples=1).over("market")
    frame = pl.DataFrame({"market": market, "value": values})
    return values + fraction * (frame.select(rolling_mean).to_series().to_numpy() - values)


def _draw_intrabar_prices(
    latent: np.ndarray,
    increments: np.ndarray,
    days_left: np.ndarray,
    news_rate: np.ndarray,
    dt: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw the fair price after each third of a bar, on a Brownian bridge that ends at `latent`."""
    from scipy.special import ndtr

    first_third = latent - 2 * increments / 3 + rng.normal(0, (2 * dt / 9) ** 0.5, len(latent))
    second_third = (first_third + latent) / 2 + rng.normal(0, (dt / 6) ** 0.5, len(latent))
    time_to_end = days_left + np.array([[2 / 3], [1 / 3], [1e-12]]) * dt
    prices: np.ndarray = 1 - np.exp(-news_rate * time_to_end) * ndtr(
        -np.stack([first_third, second_third, latent]) / time_to_end**0.5
    )
    return prices


def _draw_trade_prices(
    fair_prices: np.ndarray, settings: Simulation, rng: np.random.Generator
) -> np.ndarray:
    """Apply the longshot bias and the bid-ask bounce in `settings` to `fair_prices`."""
    quotes = fair_prices
    if settings.longshot_bias:
        exponent = 1 / (1 + settings.longshot_bias)
        yes_weight = fair_prices**exponent
        quotes = yes_weight / (yes_weight + (1 - fair_prices) ** exponent)
    half_spread = np.minimum(settings.bounce, np.minimum(quotes, 1 - quotes) / 10)
    trade_prices: np.ndarray = quotes + half_spread * rng.choice((-1.0, 1.0), quotes.shape)
    return trade_prices


def _format_token_ids(indices: pl.Series) -> pl.Series:
    return "1" + indices.cast(pl.String).str.zfill(76)


def _build_markets_table(
    settings: Simulation, parameters: _MarketParameters, payouts: np.ndarray
) -> pl.DataFrame:
    keys = pl.int_range(settings.n_markets, eager=True)
    numbers = keys.cast(pl.String)
    first_tokens = _format_token_ids(2 * keys)
    second_tokens = _format_token_ids(2 * keys + 1)
    end_bucket = settings.days * parameters.buckets_per_day
    table = pl.DataFrame(
        {
            "id": "sim-" + numbers.str.zfill(7),
            "question": "Simulated " + pl.Series(parameters.kind) + " market " + numbers,
            "outcomes": '["Yes", "No"]',
            "outcome_prices": np.where(payouts == 1, '["1", "0"]', '["0", "1"]'),
            "clob_token_ids": '["' + first_tokens + '", "' + second_tokens + '"]',
            "closed": True,
            "category": parameters.category,
            "event_id": "event-" + pl.Series(parameters.event).cast(pl.String),
            "created_at": parameters.to_timestamps(parameters.start),
            "end_date": parameters.to_timestamps(parameters.start + parameters.scheduled_length),
            "resolved_at": parameters.to_timestamps(parameters.start + parameters.actual_length),
            "_fetched_at": parameters.to_timestamps(np.full(len(keys), end_bucket)),
            "simulated": True,
        }
    )
    if settings.markets == "candidates":
        table = table.with_columns(one_winner=True, n_legs=pl.len().over("event_id"))
    return table if settings.events else table.drop("event_id")
