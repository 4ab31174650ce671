"""The append-only local archive of the data downloaded from Polymarket."""

from pathlib import Path

import polars as pl

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.files import get_cache_directory, write_atomically
from oddsmith._core.serialization import compute_digest
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.sources.live.client import get_override_url
from oddsmith.data_loaders.sources.live.responses import MARKET_SCHEMA, TRADE_SCHEMA

FORMAT_VERSION = 1
_INTERVAL = {"since": pl.Int64(), "until": pl.Int64()}  # In epoch seconds.
TABLE_SCHEMAS = {
    # A market gets a new row whenever one of its fields changes.
    "markets": MARKET_SCHEMA,
    # At time `until`, all events that end after `since` were listed, or only `event_slug` if set.
    "listings": pl.Schema({"event_slug": pl.String(), **_INTERVAL}),
    "trades": TRADE_SCHEMA,
    # The interval in which a market's stored trades are complete, and its volume at the end of it.
    "spans": pl.Schema({"market_id": pl.String(), **_INTERVAL, "dollars": pl.Float64()}),
    "results": pl.Schema({"market_id": pl.String(), "payout": pl.Float64(), "resolved_at": TIME}),
}
# Polymarket can edit these later, so only the first stored value is free of look-ahead.
POINT_IN_TIME_COLUMNS = ("question", "category", "created_at", "scheduled_end", "event_end")


class Archive:
    """A sequence of numbered segments, each a directory with one Parquet file for each table."""

    def __init__(self) -> None:
        override_url = get_override_url()
        name = "polymarket" if override_url is None else f"stand-in-{compute_digest(override_url)}"
        self.directory = get_cache_directory() / name / f"v{FORMAT_VERSION}"

    def append(self, **tables: pl.DataFrame) -> None:
        """Append `tables` atomically, as one segment. The caller must hold the directory's lock."""
        non_empty_tables = {name: table for name, table in tables.items() if table.height}
        if non_empty_tables:
            number = max((int(segment.name) for segment in self._list_segments()), default=0) + 1
            with write_atomically(self.directory / f"{number:08}") as segment:
                segment.mkdir()
                for name, table in non_empty_tables.items():
                    table.select(*TABLE_SCHEMAS[name]).write_parquet(segment / f"{name}.parquet")

    def read(self, name: str, predicate: pl.Expr | bool = True) -> pl.DataFrame:
        """Return the rows of table `name` that satisfy `predicate`, oldest first."""
        paths = [segment / f"{name}.parquet" for segment in self._list_segments()]
        paths = [path for path in paths if path.exists()]
        if not paths:
            return TABLE_SCHEMAS[name].to_frame()
        try:
            return pl.scan_parquet(paths, glob=False).filter(predicate).collect()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise OddsmithError(
                f"The archive in {self.directory} is corrupt ({summarize_error(error)}).",
                "delete that directory; the next load downloads the data again.",
            ) from error

    def read_latest(self, name: str) -> pl.DataFrame:
        """Return each market's most recent row in table `name`."""
        return self.read(name).unique("market_id", keep="last", maintain_order=True)

    def read_markets(self) -> pl.DataFrame:
        """Return each market's latest fields, but the earliest of `POINT_IN_TIME_COLUMNS`."""
        earliest = pl.col(POINT_IN_TIME_COLUMNS).first(ignore_nulls=True)
        latest = pl.exclude(POINT_IN_TIME_COLUMNS).last()
        return self.read("markets").group_by("market_id").agg(earliest, latest).sort("market_id")

    def _list_segments(self) -> list[Path]:
        return sorted(self.directory.glob("[0-9]" * 8))
