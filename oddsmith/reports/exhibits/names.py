"""Display names for indicators, features and settings."""

import re

import polars as pl

from oddsmith.charts.number_format import deduplicate_names
from oddsmith.results.run_record import RunRecord

_POLARS_EXPRESSION = re.compile(r"\.\w+\(|^when\(")


def is_polars_expression(name: str) -> bool:
    """Return whether `name` is the source of a polars expression that has no alias."""
    return _POLARS_EXPRESSION.search(name) is not None


def get_feature_titles(result: RunRecord) -> dict[str, str]:
    """Map each indicator and feature of `result` to a title, such as "Momentum (3 days)"."""
    titles = {
        name: title for name, title in result.indicators.select("name", "title").rows() if title
    }
    names = result.indicators["name"].to_list()
    if result.forecasts is not None:
        names += [*result.forecasts.features["feature"], *result.forecasts.coefficients["feature"]]
    names = list(dict.fromkeys(names))
    expressions = [name for name in names if is_polars_expression(name) and name not in titles]
    titles |= {name: f"Expression {number}" for number, name in enumerate(expressions, 1)}

    # A derived feature, such as an interaction, contains the names of its indicators.
    longest_first = "|".join(map(re.escape, sorted(titles, key=len, reverse=True))) or "$^"
    pattern = re.compile(rf"(?<!\w)(?:{longest_first})(?!\w)")
    display_names = [pattern.sub(lambda match: titles[match[0]], name) for name in names]
    return dict(zip(names, deduplicate_names(display_names), strict=True))


def apply_feature_titles(table: pl.DataFrame, result: RunRecord, *columns: str) -> pl.DataFrame:
    """Replace the names in `columns` of `table` (by default "feature") with their titles."""
    return table.with_columns(pl.col(columns or "feature").replace(get_feature_titles(result)))


def format_setting_key(key: str) -> str:
    """Format a dotted `key` for display, with list indices counted from 1.

    Examples:
        >>> format_setting_key("features.0.window"), format_setting_key("walk_forward.refit_every")
        ('feature 1 window', 'walk forward refit every')
    """
    key = re.sub(r"(?<=\.)\d+", lambda match: str(int(match[0]) + 1), key)
    key = key.replace("features.", "feature ").replace("strategies.", "strategy ")
    return re.sub(r"[._]", " ", key.removeprefix("data.").removeprefix("run."))
