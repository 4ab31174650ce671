"""Sources for a user's tables: a file, a directory of files, or in-memory frames."""

from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from oddsmith._core.console import track_progress, track_stage
from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import is_hidden, list_files_recursively
from oddsmith.data_loaders.metadata import Location
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import FileSource, InputFiles, Source, StoredSource
from oddsmith.data_loaders.sources.stores import Store
from oddsmith.data_loaders.user_tables import readers
from oddsmith.data_loaders.user_tables.pipeline import read_tables
from oddsmith.data_loaders.user_tables.polymarket import is_gamma
from oddsmith.data_loaders.user_tables.raw import RawTable


class SelectedFiles(NamedTuple):
    """Relative paths in a directory: price tables, market metadata tables, and all other files."""

    prices: list[Path]
    metadata: list[Path]
    ignored: list[Path]


class TableDirectory(StoredSource):
    """A local directory of files in no known layout."""

    @classmethod
    def can_read(cls, store: Store, settings: DataSettings) -> bool:
        return True

    def read(self, settings: DataSettings) -> SourceTables:
        directory, selected = self._select_files(settings)
        return read_files(directory, selected, settings, self.store.name)

    def list_input_files(self, settings: DataSettings) -> InputFiles:
        directory, selected = self._select_files(settings)
        included = [directory / path for path in (*selected.prices, *selected.metadata)]
        return InputFiles(included, selected.ignored)

    def _select_files(self, settings: DataSettings) -> tuple[Path, SelectedFiles]:
        directory = self.store.fetch(["*"])
        paths = list_files_recursively(directory)
        if "winners" in settings.table_paths:
            winners_path = Path(settings.winners).expanduser().resolve()
            paths = [path for path in paths if path.resolve() != winners_path]
        relative_paths = [path.relative_to(directory) for path in paths]
        return directory, select_files(relative_paths, settings, str(directory))


class TableFile(FileSource):
    """One Parquet, CSV, xlsx or JSON file."""

    path: str

    def read(self, settings: DataSettings) -> SourceTables:
        path = Path(self.path).expanduser()
        with track_stage("Reading files"):
            price_table = readers.read_file(path)
            return read_tables([price_table], _read_winners(settings), settings, path.name)

    def list_input_files(self, settings: DataSettings) -> InputFiles:
        return InputFiles([Path(self.path).expanduser()])

    def location(self) -> Location:
        return self.path


class _InMemory(Source):
    def get_option_names(self) -> set[str]:
        return set()

    def location(self) -> Location:
        return None


class Frame(_InMemory):
    """A polars or pandas frame, or a `datasets.Dataset`, whose column roles are inferred."""

    table: Any

    def read(self, settings: DataSettings) -> SourceTables:
        table = readers.read_frame(self.table, "market", "the frame of prices")
        return read_tables([table], _read_winners(settings), settings, "your frame")


class ExactFrames(_InMemory):
    """Frames with oddsmith's standard column names."""

    bars: pl.DataFrame
    markets: pl.DataFrame | None = None

    def read(self, settings: DataSettings) -> SourceTables:
        return SourceTables.from_frames(
            self.bars, self.markets, name="your frames", extra_columns=settings.extra_columns
        )


def select_files(
    paths: list[Path], settings: DataSettings, location: str, allowed_paths: set[Path] | None = None
) -> SelectedFiles:
    """Classify `paths`, the files at `location`.

    A price table must match `settings.files`, and be in `allowed_paths` unless that is None.
    """
    visible_paths = [path for path in paths if not is_hidden(path)]
    metadata_paths = [path for path in visible_paths if _is_metadata_table(path)]
    price_paths = [
        path
        for path in visible_paths
        if fnmatch(path.as_posix(), settings.files or "*")
        and readers.is_table(path)
        and not _is_metadata_table(path)
        and (allowed_paths is None or path in allowed_paths)
    ]
    if not price_paths:
        raise OddsmithError(
            f"There are no Parquet files or other tables of prices in {location}.",
            "pass the directory that contains polymarket/markets, or one of CSV, xlsx or JSON files.",
        )
    used_paths = {*price_paths, *metadata_paths}
    ignored_paths = [path for path in visible_paths if path not in used_paths]
    return SelectedFiles(price_paths, metadata_paths, ignored_paths)


def read_files(
    directory: Path,
    selected: SelectedFiles,
    settings: DataSettings,
    source_name: str,
    tables: list[RawTable] | None = None,
) -> SourceTables:
    """Read the `selected` files in `directory`. Pass `tables` if the prices are already read."""
    if tables is None:
        paths = track_progress(selected.prices, "Reading files")
        tables = [
            readers.read_file(directory / path, table_name)
            for path, table_name in zip(paths, _make_table_names(selected.prices), strict=True)
        ]
    metadata_tables = [readers.read_file(directory / path) for path in selected.metadata]
    metadata_tables += [*filter(is_gamma, tables), *_read_winners(settings)]
    price_tables = [table for table in tables if not is_gamma(table)]
    ignored = [f"the file {path.as_posix()}" for path in selected.ignored]
    return read_tables(price_tables, metadata_tables, settings, source_name, ignored)


def _is_metadata_table(path: Path) -> bool:
    if not readers.is_table(path):
        return False
    return readers.split_name_and_suffix(path)[0].lower() in ("winners", "markets")


def _make_table_names(paths: list[Path]) -> list[str]:
    """Name each of `paths` by its stem. Add its directory, then its suffix, if that is ambiguous."""
    stems = [readers.split_name_and_suffix(path)[0] for path in paths]
    long_names = [(path.parent / stem).as_posix() for path, stem in zip(paths, stems, strict=True)]
    stem_counts = Counter(stems)
    long_name_counts = Counter(long_names)
    names = []
    for path, stem, long_name in zip(paths, stems, long_names, strict=True):
        if stem_counts[stem] == 1:
            names.append(stem)
        else:
            names.append(long_name if long_name_counts[long_name] == 1 else path.as_posix())
    return names


def _read_winners(settings: DataSettings) -> list[RawTable]:
    if settings.winners is None:
        return []
    return [readers.read_raw_table(settings.winners, "The frame of winners")]
