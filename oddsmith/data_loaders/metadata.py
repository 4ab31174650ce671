"""The description of its data that a saved run stores."""

from datetime import date
from pathlib import Path
from typing import Any

from oddsmith._core.serialization import Record
from oddsmith.charts.number_format import format_count
from oddsmith.data_loaders.selection_bias import Selection
from oddsmith.data_loaders.settings import DataSettings

# The `source` argument of `load`: a name, a path, or the settings of a `Source`. None for frames.
Location = str | dict[str, Any] | None


class DataDescription(Record):
    """The metadata of a `MarketData`. It prints as one line.

    Attributes:
        gated: Whether the volume filter was applied.
    """

    source: str
    simulated: bool
    location: Location
    fingerprint: str
    selection: Selection
    gated: bool
    n_markets: int
    n_bars: int
    first_bar: date
    last_bar: date
    settings: DataSettings

    @property
    def source_file(self) -> str | None:
        """The Python file of a user-defined source, or None."""
        return self.location.get("defined_in") if isinstance(self.location, dict) else None

    def list_local_files(self, root: Path) -> list[str]:
        """Return the local files and directories that were read, relative to the project `root`."""
        locations = [self.location, *self.settings.table_paths.values()]
        return [path for path in locations if isinstance(path, str) and (root / path).exists()]

    def resolve_location(self, moved_to: str | None) -> Location:
        """Return `moved_to`, or else the stored location. A user-defined source keeps its options."""
        if moved_to and moved_to.endswith(".py") and isinstance(self.location, dict):
            return self.location | {"defined_in": moved_to}
        return moved_to or self.location

    def __str__(self) -> str:
        return (
            f"{self.source}: {format_count(self.n_markets, 'market')}, {self.n_bars:,} "
            f"{self.settings.freq} bars, {self.first_bar} to {self.last_bar}"
        )
