"""Resolve a name, a path or a frame to a `Source`."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project
from oddsmith._core.user_modules import load_definition
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.sources import polymarket_users, quant_bench
from oddsmith.data_loaders.sources.base import Source, StoredSource
from oddsmith.data_loaders.sources.hub_dataset import HubTables
from oddsmith.data_loaders.sources.live.source import Polymarket
from oddsmith.data_loaders.sources.local_tables import Frame, TableDirectory, TableFile
from oddsmith.data_loaders.sources.simulator import Simulation
from oddsmith.data_loaders.sources.stores import HubRepository, LocalDirectory, Store
from oddsmith.data_loaders.user_tables.readers import COMPRESSION_SUFFIXES, TABLE_SUFFIXES

NAMED_SOURCES: dict[str, Callable[[], Source]] = {
    "simulated": Simulation,
    "polymarket": Polymarket,
    "quant-bench": quant_bench.QuantBench.from_hub,
    "polymarket-users": polymarket_users.PolymarketUsers.from_hub,
    quant_bench.REPO: quant_bench.QuantBench.from_hub,
    polymarket_users.REPO: polymarket_users.PolymarketUsers.from_hub,
}
# The first layout that can read a directory or a Hub data set is used. The last accepts any.
LAYOUTS: tuple[type[StoredSource], ...] = (
    quant_bench.QuantBench,
    polymarket_users.PolymarketUsers,
    HubTables,
    TableDirectory,
)


def find_defined_source(argument: object, project: Project) -> Source | None:
    """Return the source that `argument` is, names, or defines as a .py file in `project`.

    Return None if `argument` is data, such as a frame or a table's path. See `infer_source`.
    """
    if isinstance(argument, Source):
        return argument
    if isinstance(argument, type):
        raise OddsmithError(
            f"{argument.__name__} is a class.", f"pass an instance: {argument.__name__}()."
        )
    if isinstance(argument, str) and argument in NAMED_SOURCES:
        return NAMED_SOURCES[argument]()
    if not is_python_file(argument):
        return Polymarket.from_url(argument) if isinstance(argument, str) else None
    source = load_definition(Path(str(argument)), "source", project.root)
    if not isinstance(source, Source):
        raise OddsmithError(
            f"`source` in {argument} must be an instance of a Source; got {type(source).__name__}.",
            "subclass oddsmith.data_loaders.Source, and end the file with source = MySource().",
        )
    return source


def infer_source(argument: object, settings: DataSettings) -> Source:
    """Return the source that reads `argument`: a frame, a file, a directory or a Hub id."""
    if not isinstance(argument, str | PathLike):
        return Frame(table=argument)
    if Path(argument).expanduser().is_file():
        return TableFile(path=str(argument))
    store = _open_store(argument)
    layout = next(layout for layout in LAYOUTS if layout.can_read(store, settings))
    return layout(store=store)


def is_python_file(argument: object) -> bool:
    return isinstance(argument, str | PathLike) and str(argument).lower().endswith(".py")


def _open_store(location: str | PathLike[str]) -> Store:
    path = Path(location).expanduser()
    if path.is_dir():
        return LocalDirectory(str(location))
    if isinstance(location, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", location):
        has_table_suffix = path.suffix in (*TABLE_SUFFIXES, *COMPRESSION_SUFFIXES)
        is_mistyped_path = Path(path.parts[0]).exists() or has_table_suffix
        if not is_mistyped_path:
            return HubRepository(location)
    raise OddsmithError(
        f"There is no directory or file {location}.",
        'set --data to a path, a Hub id, "quant-bench", "polymarket", "polymarket-users" or '
        '"simulated".',
    )
