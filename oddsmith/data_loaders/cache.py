"""A disk cache of cleaned `MarketData`, so that a repeated load only memory-maps a few files."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from hashlib import file_digest
from pathlib import Path

import polars as pl

from oddsmith._core.cache import hash_package_source
from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import get_cache_directory, list_visible, write_atomically
from oddsmith._core.serialization import compute_digest
from oddsmith.data_loaders.market_data import MarketData
from oddsmith.data_loaders.schema import BarColumn
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.sources.base import FileSource
from oddsmith.data_loaders.sources.event_tables import list_table_files
from oddsmith.data_loaders.user_tables.readers import is_table, validate_file

MIN_SOURCE_BYTES = 500_000
MAX_CACHE_BYTES = 3_000_000_000
_TABLE_NAMES = ("bars", "markets", "resolutions", "membership", "legs", "exclusions")
# Eviction recognises an entry by its file names, including the entries of earlier releases.
_METADATA_FILE = "facts.json"


def get_or_build(
    source: FileSource, settings: DataSettings, build: Callable[[], MarketData]
) -> MarketData:
    """Return the cached data for `source` and `settings`, or else call `build` and cache it."""
    key = _compute_key(source, settings)
    if key is None:
        return build()
    entry_directory = get_cache_directory() / "data" / key
    with suppress(OSError, ValueError, KeyError):
        return _read_entry(entry_directory, settings)
    data = build()
    with suppress(OSError, OddsmithError):  # A full or read-only disk must not fail the load.
        if _compute_key(source, settings) == key:  # A file may have changed while it was read.
            _evict_entries(entry_directory, data.bars.estimated_size())
            _write_entry(entry_directory, data)
    return data


def _compute_key(source: FileSource, settings: DataSettings) -> str | None:
    """Hash `settings`, the files of `source` and oddsmith's code, so that no entry can be stale.

    Return None if the files are too small to be worth caching, or if `source.read` will reject them.
    """
    input_files = source.list_input_files(settings)
    table_paths = [*list_table_files(settings.winners), *list_table_files(settings.event_table)]
    try:
        total_bytes = sum(path.stat().st_size for path in input_files.included)
        if not input_files.included or total_bytes < MIN_SOURCE_BYTES:
            return None
        versions = [_get_file_version(path) for path in (*input_files.included, *table_paths)]
    except OSError, OddsmithError:
        return None
    return compute_digest(
        versions,
        list(map(str, input_files.ignored)),
        source.kind,
        source.location(),
        settings.model_dump_json(),  # As text, because the order of columns and filters matters.
        hash_package_source(),
        pl.__version__,
    )


def _get_file_version(path: Path) -> list[int | str]:
    status = path.stat()
    absolute_path = str(path.absolute())
    if path.suffix == ".parquet" or not is_table(path):
        return [absolute_path, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    # Other formats are edited by hand, which may change neither the size nor the modification time.
    validate_file(path)
    with path.open("rb") as file:
        return [absolute_path, file_digest(file, "sha256").hexdigest()]


def _read_entry(entry_directory: Path, settings: DataSettings) -> MarketData:
    import pyarrow as pa

    metadata = json.loads((entry_directory / _METADATA_FILE).read_bytes())
    if metadata["checksums"] != _compute_checksums(entry_directory):
        raise ValueError(f"The cache entry {entry_directory} has the wrong checksum.")
    tables = {}
    for name in _TABLE_NAMES:
        mapped_file = pa.memory_map(str(entry_directory / f"{name}.arrow"))
        tables[name] = pl.DataFrame(pa.ipc.open_file(mapped_file).read_all())
    data = MarketData(
        **tables | {"bars": tables["bars"].set_sorted("market")},  # type: ignore[arg-type]
        source=metadata["source"],
        simulated=metadata["simulated"],
        selection=metadata["selection"],
        gated=metadata["gated"],
        filtered_by_suspect_end_dates=metadata["filtered_by_suspect_end_dates"],
        extra_columns={name: BarColumn(**rule) for name, rule in metadata["extra_columns"].items()},
        settings=settings,
        reading=tuple(metadata["reading"]),
        end=datetime.fromisoformat(metadata["end"]),
        examples={(unit, reason): texts for unit, reason, texts in metadata["examples"]},
    )
    vars(data)["fingerprint"] = metadata["fingerprint"]
    os.utime(entry_directory)  # Eviction orders the entries by this time.
    return data


def _write_entry(entry_directory: Path, data: MarketData) -> None:
    metadata = {
        "source": data.source,
        "simulated": data.simulated,
        "selection": data.selection,
        "gated": data.gated,
        "filtered_by_suspect_end_dates": data.filtered_by_suspect_end_dates,
        "reading": data.reading,
        "extra_columns": {name: rule.model_dump() for name, rule in data.extra_columns.items()},
        "end": data.end.isoformat(),
        "examples": [(*key, texts) for key, texts in data.examples.items()],
    }
    with (
        write_atomically(entry_directory) as staging_directory,
        ThreadPoolExecutor(max_workers=1) as executor,
    ):
        fingerprint_future = executor.submit(lambda: data.fingerprint)
        staging_directory.mkdir()
        for name in _TABLE_NAMES:
            table = getattr(data, name)
            table_path = staging_directory / f"{name}.arrow"
            table.write_ipc(table_path, record_batch_size=max(table.height, 1))
        metadata |= {
            "checksums": _compute_checksums(staging_directory),
            "fingerprint": fingerprint_future.result(),
        }
        (staging_directory / _METADATA_FILE).write_text(json.dumps(metadata), encoding="utf-8")


def _compute_checksums(entry_directory: Path) -> list[int]:
    import pyarrow as pa

    files = (pa.memory_map(str(entry_directory / f"{name}.arrow")) for name in _TABLE_NAMES)
    return [zlib.crc32(file.read_buffer()) for file in files]


def _evict_entries(new_entry: Path, required_bytes: float) -> None:
    """Remove a corrupt `new_entry`, and least recently used entries until `required_bytes` fit."""
    new_entry.parent.mkdir(parents=True, exist_ok=True)
    entries = filter(_is_cache_entry, new_entry.parent.iterdir())
    total_bytes = required_bytes
    for entry in sorted(entries, key=lambda path: -path.stat().st_mtime):
        if entry != new_entry:
            total_bytes += sum(file.stat().st_size for file in entry.iterdir())
        if total_bytes > MAX_CACHE_BYTES or entry == new_entry:
            shutil.rmtree(entry, ignore_errors=True)


def _is_cache_entry(path: Path) -> bool:
    """Return whether this module wrote `path`. The cache directory may hold a user's files too."""
    if path.is_symlink() or not path.is_dir() or not re.fullmatch("[0-9a-f]{16}", path.name):
        return False
    entry_file_names = {_METADATA_FILE, *(f"{name}.arrow" for name in _TABLE_NAMES)}
    return {file.name for file in list_visible(path)} <= entry_file_names
