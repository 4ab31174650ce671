"""The entry points that load a source as `MarketData`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.project import Project, ProjectArgument, find_project
from oddsmith._core.signatures import expand_options
from oddsmith.data_loaders import cache
from oddsmith.data_loaders.cleaning.pipeline import build_market_data
from oddsmith.data_loaders.holdout_log import has_holdout_data, record_holdout_access
from oddsmith.data_loaders.market_data import MarketData, attach_location
from oddsmith.data_loaders.metadata import Location
from oddsmith.data_loaders.schema import parse_extra_columns
from oddsmith.data_loaders.settings import TABLE_OPTIONS, DataSettings
from oddsmith.data_loaders.source_tables import SourceTables
from oddsmith.data_loaders.sources.base import FileSource, Source
from oddsmith.data_loaders.sources.event_tables import add_events, resolve_table_path
from oddsmith.data_loaders.sources.local_tables import ExactFrames
from oddsmith.data_loaders.sources.registry import (
    NAMED_SOURCES,
    find_defined_source,
    infer_source,
    is_python_file,
)

# Options whose values are mappings, so that `--set data.columns.close=px` sets one item.
_NESTED_OPTIONS = ("columns", "extra_columns", "exclude")


@expand_options(DataSettings, allow_extra=True)
def load(source: Any = None, /, *, project: ProjectArgument = None, **options: Any) -> MarketData:
    """Load a source as one clean, point-in-time price series per market.

    Args:
        source: "quant-bench", "polymarket-users", "simulated", "polymarket" or an event's URL,
            a Hub id, a local directory or file, a polars or pandas frame, a `datasets.Dataset`, a
            `Source`, or a .py file that defines one. By default the project's, or else "simulated".
        project: The project whose pyproject.toml supplies the defaults. By default, the one that
            contains the working directory.
        options: The fields of `DataSettings`, and those of the source, such as `Simulation`.

    Returns:
        The validated bars, markets and resolutions.

    Examples:
        >>> load("simulated", n_markets=50, seed=1).markets.height
        50
    """
    project = find_project(project)
    requested = _get_project_source(project) if source is None else source
    defined_source = find_defined_source(requested, project)
    source_option_names = set() if defined_source is None else defined_source.get_option_names()
    # A `Source` instance is already configured, so the project's defaults must not override it.
    defaults = _get_defaults(project, set() if defined_source is requested else source_option_names)
    options = _expand_dotted_keys(defaults | options)
    source_options = {name: options.pop(name) for name in source_option_names & options.keys()}
    unknown_names = [name for name in options if name not in DataSettings.model_fields]
    if unknown_names:
        valid_names = {*DataSettings.model_fields, *source_option_names}
        raise make_unknown_name_error("data option", unknown_names[0], valid_names)
    settings = DataSettings(**options)
    if defined_source is None:
        resolved_source = infer_source(requested, settings)
    else:
        resolved_source = defined_source.with_params(source_options)

    table_paths = {
        name: resolve_table_path(path, project.root) for name, path in settings.table_paths.items()
    }
    settings = settings.model_copy(update=table_paths)
    data = _read_source(resolved_source, settings)
    if has_holdout_data(data, project):
        record_holdout_access(project, data.source)
    location = resolved_source.location() if settings.is_serializable else None
    if isinstance(location, str):
        location = _to_project_path(location, project)
    elif location is not None and is_python_file(requested):
        location = {**location, "defined_in": _to_project_path(str(requested), project)}
    stored_paths = {
        name: _to_project_path(str(path), project) for name, path in table_paths.items()
    }
    return attach_location(data, location, stored_paths)


@expand_options(DataSettings)
def from_frames(
    bars: pl.DataFrame,
    markets: pl.DataFrame | None = None,
    *,
    project: ProjectArgument = None,
    **options: Any,
) -> MarketData:
    """Build `MarketData` from frames with exactly these column names. `load` infers the names.

    Args:
        bars: `market_id`, `stamp` (any timestamp inside the bar) and `close`. Optional: `outcome`
            (0 or 1), `open`, `high`, `low`, `vwap`, `volume` (shares) or `volume_usd`, `n_trades`,
            `n_buys`, `n_sells`, and `bid` with `ask`.
        markets: `market_id`. Optional: `payout` (of the first outcome), `resolved_at`,
            `scheduled_end`, `created_at`, `question`, `category`, `event_id`, and that event's
            `one_winner` and `n_legs`.
        project: As in `load`.
        options: The fields of `DataSettings`.

    Returns:
        The validated bars, markets and resolutions.

    Examples:
        >>> import polars as pl
        >>> days = ["2024-01-01", "2024-01-02"]
        >>> bars = pl.DataFrame({"market_id": "a", "stamp": days, "close": [0.4, 0.7]})
        >>> from_frames(bars).bars["close"].to_list()
        [0.4, 0.7]
    """
    return load(ExactFrames(bars=bars, markets=markets), project=project, **options)


def reload(location: Location, options: Mapping[str, Any], project: Project) -> MarketData:
    """Load data again from its stored `location`, with all of its settings in `options`."""
    if location is None:
        raise OddsmithError(
            "This data came from frames, so it cannot be loaded again.",
            "pass the MarketData as an argument.",
        )
    options = _resolve_table_options(options, project)
    if isinstance(location, str):
        return load(_resolve_project_path(location, project), project=project, **options)
    source_options = dict(location)
    source_file = source_options.pop("defined_in", None)
    if source_file is None:
        return load(Source.from_kind(source_options), project=project, **options)
    del source_options["kind"]
    source_path = _resolve_project_path(source_file, project)
    return load(source_path, project=project, **{**source_options, **options})


def _read_source(source: Source, settings: DataSettings) -> MarketData:
    def build_data() -> MarketData:
        tables = source.read(settings)
        if not isinstance(tables, SourceTables):
            raise OddsmithError(
                f"{type(source).__name__}.read must return SourceTables; "
                f"got {type(tables).__name__}.",
                'return SourceTables.from_frames(bars, markets, name="…").',
            )
        if settings.event_table is not None:
            add_events(tables, settings)
        return build_market_data(tables, settings)

    if not isinstance(source, FileSource) or not settings.is_serializable:
        return build_data()
    return cache.get_or_build(source, settings, build_data)


def _get_project_source(project: Project) -> str | Path:
    return _resolve_project_path(project.get_defaults("data").get("source", "simulated"), project)


def _resolve_project_path(source: str, project: Project) -> str | Path:
    """Resolve a stored `source` against the root of `project`, not the working directory."""
    path = project.root / source
    return path if source not in NAMED_SOURCES and path.exists() else source


def _resolve_table_options(options: Mapping[str, Any], project: Project) -> dict[str, Any]:
    """Return stored `options` with their table paths resolved against the root of `project`."""
    names = (name for name in TABLE_OPTIONS if isinstance(options.get(name), str))
    return {**options, **{name: _resolve_project_path(options[name], project) for name in names}}


def _to_project_path(source: str, project: Project) -> str:
    """Make a local `source` relative to the root of `project`, so that it works in any checkout."""
    path = Path(source).expanduser().absolute()
    if source in NAMED_SOURCES or not path.exists():
        return source
    formatted_path = project.format_path(path)
    return f"./{formatted_path}" if formatted_path in NAMED_SOURCES else formatted_path


def _get_defaults(project: Project, source_option_names: set[str]) -> dict[str, Any]:
    """Return the data options of `project`, except those that only another source accepts."""
    defaults = _resolve_table_options(project.get_defaults("data"), project)
    defaults.pop("source", None)
    unknown_names = defaults.keys() - source_option_names - DataSettings.model_fields.keys()
    if unknown_names:
        for source_name in ("simulated", _get_project_source(project)):
            other_source = find_defined_source(source_name, project)
            if other_source is not None:
                for name in unknown_names & other_source.get_option_names():
                    defaults.pop(name, None)
    return defaults


def _expand_dotted_keys(options: dict[str, Any]) -> dict[str, Any]:
    """Convert {"columns.close": "px"} in `options` to {"columns": {"close": "px"}}."""
    expanded = dict(options)
    expanded["extra_columns"] = parse_extra_columns(expanded.get("extra_columns"))
    for key in options:
        option_name, separator, item_name = key.partition(".")
        if separator and option_name in _NESTED_OPTIONS:
            value = expanded.pop(key)
            items = expanded.get(option_name) or {}
            if option_name == "exclude" and "." in item_name:
                item_name, _, criterion = item_name.partition(".")
                value = {**dict(items.get(item_name) or {}), criterion: value}
            expanded[option_name] = {**items, item_name: value}
    return expanded
