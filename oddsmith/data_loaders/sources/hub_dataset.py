"""Hub data sets without a dedicated reader. The `datasets` library resolves configs and splits."""

from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from oddsmith._core.errors import OddsmithError, make_unknown_name_error, summarize_error
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import StoredSource
from oddsmith.data_loaders.sources.hub_download import MAX_DOWNLOAD_BYTES
from oddsmith.data_loaders.sources.local_tables import read_files, select_files
from oddsmith.data_loaders.sources.stores import HubRepository, Store
from oddsmith.data_loaders.user_tables import readers
from oddsmith.data_loaders.user_tables.column_mapping import map_columns
from oddsmith.data_loaders.user_tables.raw import RawTable

DATASET_CARD = "README.md"


class HubTables(StoredSource):
    """A Hub data set whose tables are parsed like a user's files."""

    store: HubRepository

    @classmethod
    def can_read(cls, store: Store, settings: DataSettings) -> bool:
        return isinstance(store, HubRepository)

    def read(self, settings: DataSettings) -> SourceTables:
        paths = [Path(name) for name in self.store.listing.sizes]
        config_files = self._list_config_files(settings)
        selected = select_files(paths, settings, self.store.name, config_files)
        patterns = [escape(path.as_posix()) for path in (*selected.prices, *selected.metadata)]
        hint = (
            "select a subset with --set data.config=NAME, data.split=NAME or "
            'data.files="a/*.parquet".'
        )
        self.store.validate_download_size(patterns, MAX_DOWNLOAD_BYTES, hint)
        directory = self.store.fetch(patterns)
        price_tables = self._read_shards(directory, selected.prices, settings)
        return read_files(directory, selected, settings, self.store.name, price_tables)

    def _list_config_files(self, settings: DataSettings) -> set[Path] | None:
        """Return the files of the config and split in `settings`, or None if all files apply."""
        card = (
            (self.store.fetch([DATASET_CARD]) / DATASET_CARD).read_bytes()
            if self.store.has_files(DATASET_CARD)
            else b""
        )
        is_requested = settings.config or settings.split
        if not is_requested and (settings.files or b"configs:" not in card):
            return None
        from datasets import get_dataset_config_names, load_dataset_builder

        # Empty placeholder files let `datasets` resolve the patterns without a download.
        with TemporaryDirectory() as temporary_directory:
            root = Path(temporary_directory).resolve()
            for path in (root / name for name in self.store.listing.sizes):
                if readers.is_table(path) and path.resolve().is_relative_to(root):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.touch()
            (root / DATASET_CARD).write_bytes(card)
            try:
                configs = get_dataset_config_names(str(root))
                if settings.config not in (None, *configs):
                    raise make_unknown_name_error(
                        f"config of {self.store.location}", str(settings.config), configs
                    )
                splits = load_dataset_builder(str(root), settings.config).config.data_files
            except OddsmithError:
                raise
            except (ValueError, OSError) as error:
                raise OddsmithError(
                    f"Cannot determine which files of {self.store.location} to read: "
                    f"{summarize_error(error)}.",
                    'choose a config on its page, and pass --set data.config=NAME; or data.files="a/*.csv".',
                ) from error
        if settings.split not in (None, *splits):
            raise make_unknown_name_error(
                f"split of {self.store.location}", str(settings.split), list(map(str, splits))
            )
        selected_splits = [settings.split] if settings.split else splits
        return {Path(file).relative_to(root) for split in selected_splits for file in splits[split]}

    def _read_shards(
        self, directory: Path, paths: list[Path], settings: DataSettings
    ) -> list[RawTable] | None:
        """Read `paths` with `load_dataset` if they are Parquet shards of one table; else return None.

        Other files are read one by one: a file's name may be its market id, and `datasets` would
        parse a 77-digit id in a CSV file as a number.
        """
        if any(path.suffix != ".parquet" for path in paths):
            return None
        shards = [readers.read_file(directory / path) for path in paths]
        roles = map_columns(shards[0], settings.columns or {}, strict=False)
        has_market_column = "token_id" in roles or (roles.key and "file" not in roles.key)
        if not has_market_column or any(shard.types != shards[0].types for shard in shards):
            return None
        from datasets import load_dataset

        dataset = load_dataset(
            "parquet", data_files=[escape(str(directory / path)) for path in paths]
        )
        return [readers.read_frame(dataset, "market", self.store.location)]
