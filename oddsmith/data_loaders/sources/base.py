"""The base classes of market data sources."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from oddsmith._core.files import list_files_recursively
from oddsmith._core.settings import Settings
from oddsmith.data_loaders.metadata import Location
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.stores import Store


class Source(Settings):
    """The base class of all sources. Declare any options as fields, and implement `read`.

    `load` accepts an instance, or the path of a .py file that defines one as `source`.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.data_loaders import SourceTables, load
        >>> class OneMarket(Source):
        ...     def read(self, settings):
        ...         bars = pl.DataFrame({"market_id": "a", "stamp": ["2024-01-01"], "close": 0.4})
        ...         return SourceTables.from_frames(bars, name="one market")
        >>> load(OneMarket()).source
        'one market'
    """

    @abstractmethod
    def read(self, settings: DataSettings) -> SourceTables:
        """Read the raw markets and bars. `load` then cleans and filters them.

        Args:
            settings: The options of `load`. A source may use them to read less data.

        Returns:
            The tables, usually from `SourceTables.from_frames`, as in the class's example.
        """

    def get_option_names(self) -> set[str]:
        """Return the options of `load` that this source accepts in addition to `DataSettings`."""
        return set(type(self).model_fields)

    def location(self) -> Location:
        """Return the value that a saved run stores to reload this source, or None if it cannot."""
        return self.model_dump(mode="json", fallback=repr)


class InputFiles(NamedTuple):
    """The files that a source reads, and those that its load log only lists as ignored."""

    included: Sequence[Path] = ()
    ignored: Sequence[Path] = ()

    @classmethod
    def from_parquet_directory(cls, directory: Path) -> Self:
        return cls(
            [path for path in list_files_recursively(directory) if path.suffix == ".parquet"]
        )


class FileSource(Source):
    """A built-in source that depends only on files, so that its loads can be cached."""

    def list_input_files(self, settings: DataSettings) -> InputFiles:
        """Return all files that `read` uses with `settings`, or none if only `read` can tell."""
        return InputFiles()

    def get_option_names(self) -> set[str]:
        return set()


class StoredSource(FileSource):
    """Files in a directory or on the Hub, whose names identify their layout."""

    store: Store

    @classmethod
    @abstractmethod
    def can_read(cls, store: Store, settings: DataSettings) -> bool:
        """Return whether the files in `store` have this source's layout."""

    def location(self) -> Location:
        return self.store.location
