"""Display formats for numbers, counts, bins and settings."""

from typing import Any

import polars as pl


def dollars(amount: float) -> str:
    """Format a dollar amount as reports do.

    Args:
        amount: The amount, in dollars.

    Returns:
        The amount with thousands separators, two decimals and, if negative, a minus sign.

    Examples:
        >>> dollars(-1234.5)
        '−$1,234.50'
    """
    return f"{'−' if round(amount, 2) < 0 else ''}${abs(amount):,.2f}"


def format_p_value(p_value: float) -> str:
    """Format `p_value` as "p = 0.040" or "p < 0.001"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def format_number(value: float | None, style: str) -> str:
    """Format a number that may be undefined.

    Args:
        value: The number, or None.
        style: A Python format specification, "$" for dollars, "$g" for dollars without ".00",
            or "p" for a p-value.

    Examples:
        >>> format_number(-0.125, "+.1%"), format_number(0.04, "p"), format_number(None, "$")
        ('−12.5%', 'p = 0.040', 'undefined')
    """
    if value is None:
        return "insufficient data" if style == "p" else "undefined"
    if style == "$":
        return dollars(value)
    if style == "$g":
        return dollars(value).removesuffix(".00")
    if style == "p":
        return format_p_value(value)
    return format(value, style).replace("-", "−")


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun`, in the singular or the plural.

    >>> format_count(1, "market"), format_count(1200, "bet")
    ('1 market', '1,200 bets')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def assign_bins(value: pl.Expr, upper_edges: dict[str, float]) -> pl.Expr:
    """Label `value` with the first key of `upper_edges` whose edge exceeds it, or else the last.

    The result is an enum, so the labels sort in the order of the bins.
    """
    bin_index = pl.sum_horizontal(value >= edge for edge in list(upper_edges.values())[:-1])
    labels = pl.Series(list(upper_edges), dtype=pl.Enum(list(upper_edges)))
    return pl.when(value.is_not_null()).then(pl.lit(labels).gather(bin_index))


def format_setting(value: Any) -> str:
    """Format the `value` of a setting for a table cell.

    >>> format_setting(["sports", "tech"]), format_setting(None)
    ('sports, tech', '–')
    """
    if value is None or value == {}:
        return "–"
    if isinstance(value, dict):
        return "; ".join(
            f"{key}: {format_setting(item)}" for key, item in value.items() if item is not None
        )
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def deduplicate_names(names: list[str]) -> list[str]:
    """Append the position in `names`, counted from 1, to each name that is repeated.

    >>> deduplicate_names(["ridge", "rule", "rule"])
    ['ridge', 'rule 2', 'rule 3']
    """
    return [
        name if names.count(name) == 1 else f"{name} {position}"
        for position, name in enumerate(names, 1)
    ]
