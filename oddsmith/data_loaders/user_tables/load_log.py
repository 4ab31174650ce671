"""The log lines that describe how a user's tables were interpreted."""

from collections import Counter
from collections.abc import Iterable, Iterator

from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.user_tables.column_parser import find_time_of_day_column
from oddsmith.data_loaders.user_tables.layout import TableLayout
from oddsmith.data_loaders.user_tables.price_series import has_end_timestamps

MAX_LISTED_NAMES = 8
MAX_LISTED_LAYOUTS = 3
_ROLE_LABELS = {"stamp": "time", "volume": "shares", "volume_usd": "dollars"}


def format_names(names: Iterable[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` distinct `names`, and count the rest."""
    distinct_names = list(dict.fromkeys(names))
    omitted_count = len(distinct_names) - MAX_LISTED_NAMES
    suffix = f", and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(distinct_names[:MAX_LISTED_NAMES]) + suffix


def describe_layouts(layouts: list[TableLayout], settings: DataSettings) -> Iterator[str]:
    """Yield one line for each of the most frequent distinct `layouts`."""
    counts = Counter(_describe_layout(layout, settings) for layout in layouts)
    for description, count in counts.most_common(MAX_LISTED_LAYOUTS):
        yield f"{count:,} {'table' if count == 1 else 'tables'} of {description}."
    if len(counts) > MAX_LISTED_LAYOUTS:
        yield f"Other layouts: {len(counts) - MAX_LISTED_LAYOUTS}."


def iter_ignored_items(layouts: list[TableLayout]) -> Iterator[str]:
    """Yield a description of each column and sheet in `layouts` that was not read."""
    for layout in layouts:
        time_column = find_time_of_day_column(layout.table, layout.mapping["stamp"])
        unused_columns = layout.mapping.list_unused_columns(layout.table)
        yield from (f"the column {name}" for name in unused_columns if name != time_column)
        yield from layout.table.ignored


def _describe_layout(layout: TableLayout, settings: DataSettings) -> str:
    mapping = layout.mapping
    if layout.is_wide:
        return f"{layout.description}: time from {mapping['stamp']}"
    market_source = " and ".join(mapping.key) or mapping.columns.get("token_id", "the file's name")
    exact_matches = [
        role for role, name in mapping.columns.items() if role == name and role not in _ROLE_LABELS
    ]
    clauses = [f"market from {market_source}"]
    clauses += [
        f"{_ROLE_LABELS.get(role, role)} from {name}"
        for role, name in mapping.columns.items()
        if role not in exact_matches
    ]
    if "close" not in mapping or layout.row_type == "book":
        clauses.append("close from the midpoint of bid and ask")
    if has_end_timestamps(layout, settings):
        clauses.append("timestamps at the end of each bar")
    if exact_matches:
        clauses.append(f"also {', '.join(exact_matches)}")
    return f"{layout.description}: {'; '.join(clauses)}"
