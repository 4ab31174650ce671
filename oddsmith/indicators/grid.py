"""The regular time grid on which rolling windows are computed.

A market's grid has a row for each bar interval from its first bar to its last. An interval without
trades has no bar, and its row is called idle.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.indexing import split_market_batches
from oddsmith.data_loaders.schema import STANDARD_COLUMNS, TIME

BATCH_ROWS = 150_000


@dataclass
class GridBatch:
    """The time grid of a batch of complete markets.

    Attributes:
        data: The market data that the batch is part of.
        bars: The bars of the batch's markets.
        universe_range: The rows of `data.universe()` that `bars` contains.
        bar_rows: The grid row of each bar. `compute_layout` sets this and the next two.
        market_offsets: The first grid row of each market, followed by the number of grid rows.
        universe_indices: The indices of the `bars` that are in the universe.
    """

    data: MarketData
    bars: pl.DataFrame
    universe_range: range

    def compute_layout(self) -> None:
        """Set `bar_rows`, `market_offsets` and `universe_indices`."""
        markets = self.bars["market"].to_numpy()
        self._bar_times = self.bars["time"].to_physical().to_numpy()
        is_last_bar = np.append(markets[1:] != markets[:-1], True)
        self._rows_per_bar = np.where(
            is_last_bar, 1, np.diff(self._bar_times, append=0) // self.data.bar_length
        )
        stop_rows = np.cumsum(self._rows_per_bar)
        self.bar_rows = stop_rows - self._rows_per_bar
        self.market_offsets = np.append(0, stop_rows[is_last_bar])
        self.universe_indices = np.flatnonzero(self.bars["in_universe"].to_numpy())

    def read_floats(self, name: str) -> np.ndarray:
        """Return the column `name` of the bars or of their markets, as one float per bar."""
        values = (
            self.bars[name]
            if name in self.bars
            else self.data.markets[name].gather(self.bars["market"])
        )
        return np.array(values.to_physical().to_numpy(), dtype=np.float64)

    def get_row_indices(self) -> np.ndarray:
        return np.arange(self.market_offsets[-1])

    def compute_row_numbers(self) -> np.ndarray:
        """Return the index of each grid row within its market."""
        first_rows = np.repeat(self.market_offsets[:-1], np.diff(self.market_offsets))
        return np.subtract(self.get_row_indices(), first_rows, dtype=np.float64)

    def compute_times(self) -> np.ndarray:
        """Return the time of each grid row in microseconds, which a float64 represents exactly."""
        bar_length = self.data.bar_length
        origins = self.fill_forward(self._bar_times - self.bar_rows * bar_length)
        return (origins + self.get_row_indices() * bar_length).astype(np.float64)

    def fill_forward(self, bar_values: np.ndarray) -> np.ndarray:
        """Expand `bar_values` to the grid, repeating each value in the idle rows after it."""
        return np.repeat(bar_values, self._rows_per_bar)

    def fill_with(self, bar_values: np.ndarray, idle_values: np.ndarray) -> np.ndarray:
        """Expand `bar_values` to the grid, taking idle rows from the grid column `idle_values`."""
        column = idle_values.copy()
        column[self.bar_rows] = bar_values
        return column

    def fill_with_zeros(self, bar_values: np.ndarray) -> np.ndarray:
        return self.fill_with(bar_values, np.broadcast_to(0.0, self.market_offsets[-1]))

    def build_frame(self, columns: set[str], carried: list[pl.Series]) -> pl.DataFrame:
        """Build the grid as a table. In an idle row, prices are the last close and volumes are 0.

        Args:
            columns: The data columns to include.
            carried: More columns, aligned with `data.universe()`, to forward-fill onto the grid.
        """
        self.compute_layout()
        latest_bar = self.fill_forward(np.arange(self.bars.height))
        idle_values = get_idle_values(self.data)
        bar_columns = {"market", "close"} | (columns & set(self.bars.columns)) - {"time"}
        grid = self.bars.select(bar_columns)[latest_bar].with_columns(
            traded=self.bar_rows[latest_bar] == self.get_row_indices()
        )
        expressions = [
            pl.when("traded").then(name).otherwise(idle_values[name]).alias(name)
            for name in bar_columns & idle_values.keys()
        ]
        expressions += [
            self.data.lookup(name) for name in columns - bar_columns if name in self.data.markets
        ]
        if "time" in columns:
            times = pl.Series("time", self.compute_times()).cast(pl.Int64).cast(TIME)
            expressions.append(pl.lit(times))
        if carried:
            in_universe = self.bars["in_universe"]
            rows = pl.Series(self.universe_range.start + in_universe.cum_sum().cast(pl.Int64) - 1)
            rows = rows.set(~in_universe, None).gather(latest_bar)
            expressions += [pl.lit(series.gather(rows)) for series in carried]
        return grid.with_columns(pl.col("market").set_sorted(), *expressions)

    def select_universe_rows(self, grid: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `grid` that are bars in the universe."""
        return grid[self.bar_rows[self.universe_indices]]


def iter_grid_batches(data: MarketData) -> Iterator[GridBatch]:
    """Yield the markets of `data` in batches, so that the complete grid is never in memory."""
    markets = data.bars["market"].to_numpy()
    times = data.bars["time"].to_physical().to_numpy()
    offsets = np.concatenate([[0], np.flatnonzero(markets[1:] != markets[:-1]) + 1, [len(markets)]])
    grid_sizes = (times[offsets[1:] - 1] - times[offsets[:-1]]) // data.bar_length + 1
    universe_start = 0
    for batch in split_market_batches(grid_sizes, BATCH_ROWS):
        bars = data.bars[int(offsets[batch.start]) : int(offsets[batch.stop])]
        universe_stop = universe_start + int(bars["in_universe"].sum())
        yield GridBatch(data, bars, range(universe_start, universe_stop))
        universe_start = universe_stop


def get_readable_columns(data: MarketData) -> set[str]:
    """Return the columns of `data` that an indicator may read."""
    return {*data.bars.columns, *data.markets.columns, "traded"}


def get_idle_values(data: MarketData) -> dict[str, pl.Expr]:
    """Return the value of each column in an idle row. Columns not listed are forward-filled."""
    bar_columns = STANDARD_COLUMNS | data.extra_columns
    zeros = {name: pl.lit(0) for name, column in bar_columns.items() if column.merge == "sum"}
    return dict.fromkeys(("open", "high", "low", "vwap"), pl.col("close")) | zeros
