"""The data as an account saw it. Late or revised data never changes the past."""

from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Self

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project
from oddsmith.data_loaders import BarColumn, DataSettings, MarketData
from oddsmith.data_loaders.cleaning.exclusions import Exclusions
from oddsmith.data_loaders.loader import reload
from oddsmith.data_loaders.metadata import DataDescription
from oddsmith.data_loaders.schema import TIME
from oddsmith.paper.journal import FrozenSettings, Journal

_time = pl.col("time")
_settles_at = pl.col("settles_at")


@dataclass(frozen=True)
class MarketSnapshot:
    """The tables of `MarketData`, keyed by `market_id`, since row numbers change between loads."""

    bars: pl.DataFrame
    markets: pl.DataFrame
    terms: pl.DataFrame
    resolutions: pl.DataFrame
    legs: pl.DataFrame

    @classmethod
    def from_data(cls, data: MarketData, end: datetime) -> Self:
        """Return the part of `data` that was known at `end`."""
        name = data.lookup("market_id")
        bars = data.bars.filter(_time <= end).select(name, pl.exclude("market"))
        known_markets = bars.select("market_id").unique()
        markets = data.markets.drop("market").join(known_markets, "market_id", "semi")
        # A file may name a winner and no time. Once that market has stopped trading, it settles.
        has_stopped = ~pl.col("market").is_in(data.bars.filter(_time >= end)["market"].implode())
        resolutions = data.resolutions.drop_nulls("payout").filter(
            (_settles_at <= end) | has_stopped
        )
        resolutions = resolutions.select(name, "payout", _settles_at.clip(upper_bound=end))
        legs = data.legs.join(markets, "event_id", "semi").filter(
            (pl.col("listed_at") <= end).fill_null(True)
        )
        return cls(
            bars, markets, data.terms.join(known_markets, "market_id", "semi"), resolutions, legs
        )

    @classmethod
    def from_journal(cls, journal: Journal) -> Self:
        return cls(**{part.name: journal.read_table(part.name) for part in fields(cls)})

    def align_outcomes(self, old: Self, rules: dict[str, BarColumn]) -> Self:
        """Return a copy with each market's outcomes ordered as in `old`. A file's order can change."""
        first, second, old_first, old_second = (
            pl.col(f"{side}_outcome{when}") for when in ("", "_was") for side in ("first", "second")
        )
        changed = self.markets.join(old.markets, "market_id", suffix="_was").filter(
            first != old_first
        )
        renamed = changed.filter(~((second == old_first) | (first == old_second)).fill_null(False))
        renamed = renamed.filter(second.ne_missing(old_second))
        if renamed.height:
            row = renamed.row(0, named=True)
            raise OddsmithError(
                f"The first outcome of {row['market_id']} was {row['first_outcome_was']}, "
                f"and is now {row['first_outcome']}.",
                "give it its old name again.",
            )
        swapped = changed.filter((second == old_first) | (first == old_second))["market_id"]
        is_swapped = pl.when(pl.col("market_id").is_in(swapped.implode()))
        mirrored = {
            name: is_swapped.then(rule.mirror_values(name)).otherwise(name)
            for name, rule in rules.items()
        }
        payout = is_swapped.then(1 - pl.col("payout")).otherwise("payout")
        return replace(
            self,
            bars=self.bars.with_columns(**mirrored),
            resolutions=self.resolutions.with_columns(payout=payout),
        )

    def diff(self, old: Self, old_end: datetime, bar_duration: timedelta) -> Self:
        """Return the rows that are not in `old`, which covers the time up to `old_end`."""
        if self.bars.columns != old.bars.columns:
            raise OddsmithError(
                f"The bars have the columns {', '.join(self.bars.columns)}, "
                f"and had {', '.join(old.bars.columns)}.",
                "give the source its old columns again, or start another account.",
            )
        # A market that is first seen while open has no selection bias, so no volume filter applies.
        bars = (
            self.bars.filter(_time > old_end).with_columns(in_universe=True).cast(old.bars.schema)
        )
        bars = bars.join(old.resolutions, "market_id", "anti", maintain_order="left")
        markets = self.markets.join(old.markets, "market_id", "anti").join(
            bars, "market_id", "semi"
        )
        known_markets = pl.concat([old.markets, markets])
        resolutions = self.resolutions.join(old.resolutions, "market_id", "anti").join(
            known_markets, "market_id", "semi"
        )
        return type(self)(
            bars=bars,
            markets=markets,
            terms=self.terms.join(markets, "market_id", "semi"),
            resolutions=resolutions.with_columns(_settles_at.clip(old_end + bar_duration)),
            legs=self._find_new_legs(old, known_markets, old_end + bar_duration),
        )

    def _find_new_legs(
        self, old: Self, known_markets: pl.DataFrame, earliest: datetime
    ) -> pl.DataFrame:
        """Return the new legs. One that joins a known event counts only from `earliest`."""
        legs = self.legs.join(known_markets, "event_id", "semi")
        legs = legs.join(old.legs, ["event_id", "market_id"], "anti", nulls_equal=True)
        flags = old.legs.group_by("event_id").agg(was=pl.col("one_winner").first())
        listed_at = pl.col("listed_at")
        old_flag = pl.col("was")
        delayed_listed_at = listed_at.fill_null(earliest).clip(earliest)
        return (
            legs.join(flags, "event_id", "left")
            .with_columns(
                listed_at=pl.when(old_flag.is_null()).then(listed_at).otherwise(delayed_listed_at),
                one_winner=old_flag.fill_null(pl.col("one_winner")),
            )
            .drop("was")
        )

    def concat(self, new: Self) -> Self:
        tables = zip(self.get_tables().values(), new.get_tables().values(), strict=True)
        return type(self)(*(pl.concat(pair) for pair in tables))

    def get_tables(self) -> dict[str, pl.DataFrame]:
        return dict(vars(self))

    def to_market_data(self, frozen: FrozenSettings, end: datetime) -> MarketData:
        markets = self.markets.sort("market_id").with_row_index("market")
        keys = markets.select("market", "market_id")

        def align_to_markets(table: pl.DataFrame) -> pl.DataFrame:
            return keys.join(table, "market_id", "left", maintain_order="left")

        bars = self.bars.join(keys, "market_id").select("market", pl.exclude("market", "market_id"))
        null_time = pl.lit(None, TIME)
        return MarketData(
            bars=bars.sort("market", "time"),
            markets=markets,
            resolutions=align_to_markets(self.resolutions).drop("market_id"),
            membership=markets.select(joins_at="opened_at", trusted_from=null_time, held_out=False),
            legs=self.legs,
            terms=align_to_markets(self.terms).drop("market") if self.terms.height else self.terms,
            exclusions=Exclusions().to_frame(),
            settings=frozen.data.settings,
            extra_columns=frozen.extra_columns,
            source=frozen.data.source,
            simulated=frozen.data.simulated,
            selection="complete",
            gated=False,
            end=end,
        )


def remove_end_limits(settings: DataSettings) -> DataSettings:
    """Return `settings` without an end or a holdout. Only later bars are scored, so none leaks."""
    return settings.model_copy(
        update={"end": None, "holdout_after": None, "holdout_share": 0.0, "cohort": "development"}
    )


def load_current_data(description: DataDescription, project: Project, *, gated: bool) -> MarketData:
    """Reload the described source as it is now. Unless `gated`, skip the volume filter."""
    options = dict(remove_end_limits(description.settings))
    if not gated:
        options["point_in_time"] = False
    return reload(description.location, options, Project(project.root))


def find_last_bar_end(data: MarketData) -> datetime:
    """Return the end of the last complete bar of `data`."""
    if data.is_live:
        return data.end
    times = data.bars["time"].filter(data.bars["time"] <= datetime.now(UTC))
    if times.is_empty():
        raise OddsmithError(
            f"No bar of {data.source} has ended yet.", "check its dates and time zone."
        )
    end: datetime = times.top_k(1).item()
    return end
