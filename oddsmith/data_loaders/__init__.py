"""Load any source as validated, point-in-time `MarketData`."""

from oddsmith.data_loaders.filters import MarketFilter
from oddsmith.data_loaders.loader import from_frames, load
from oddsmith.data_loaders.market_data import MarketData
from oddsmith.data_loaders.schema import BarColumn
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import Source
from oddsmith.data_loaders.sources.live.source import Polymarket
from oddsmith.data_loaders.sources.simulator import Simulation
from oddsmith.data_loaders.user_tables.french import read_french
from oddsmith.data_loaders.user_tables.readers import read_table

__all__ = [
    "BarColumn",
    "DataSettings",
    "MarketData",
    "MarketFilter",
    "Polymarket",
    "Simulation",
    "Source",
    "SourceTables",
    "from_frames",
    "load",
    "read_french",
    "read_table",
]
