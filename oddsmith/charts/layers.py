"""Builders of Vega-Lite axes, colour encodings and layers."""

from typing import Any

from oddsmith.charts.theme import BLUE, RED

Spec = dict[str, Any]


def number_axis(field: str, title: str | None, style: str | None = None, **scale: Any) -> Spec:
    """Build a quantitative axis.

    Args:
        field: The column to plot.
        title: The axis title, or None for no title.
        style: A d3 format for the tick labels, such as "$,.0f".
        scale: Properties of a Vega-Lite scale, such as `type="log"`.

    Returns:
        A Vega-Lite encoding for the `x` or `y` channel.

    Examples:
        >>> number_axis("pnl", "P&L", "$,.0f")["axis"]
        {'format': '$,.0f'}
    """
    axis = {"format": style} if style else {}
    return {"field": field, "type": "quantitative", "title": title, "axis": axis, "scale": scale}


def name_axis(field: str, order: list[Any], title: str | None = None, angle: int = 0) -> Spec:
    """Build a categorical axis.

    Args:
        field: The column to plot.
        order: The values of that column, in display order.
        title: The axis title, or None for no title.
        angle: The rotation of the labels, in degrees.

    Returns:
        A Vega-Lite encoding for the `x` or `y` channel.

    Examples:
        >>> name_axis("category", ["sports", "politics"])["scale"]
        {'domain': ['sports', 'politics']}
    """
    axis = {
        "labelAngle": angle,
        "labelLimit": 240,
        "labelOverlap": False,
        "ticks": False,
        "domain": False,
    }
    return {
        "field": field,
        "type": "ordinal",
        "title": title,
        "scale": {"domain": order},
        "axis": axis,
    }


def labelled_bars(field: str, labels: Spec, values: Spec, style: str) -> list[Spec]:
    """Build a horizontal bar chart: blue if positive and red if negative, with value labels.

    Args:
        field: The column of values.
        labels: The categorical axis, from `name_axis`.
        values: The quantitative axis, from `number_axis`.
        style: A d3 format for the value labels.

    Returns:
        The `layers` of a `Figure`.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.charts import Figure
        >>> data = pl.DataFrame({"category": ["sports", "politics"], "pnl": [120.0, -40.0]})
        >>> categories = name_axis("category", data["category"].to_list())
        >>> layers = labelled_bars("pnl", categories, number_axis("pnl", "P&L"), "$,.0f")
        >>> Figure("P&L by category", "Only sports made a profit.", data, layers)
        Figure(P&L by category: Only sports made a profit.)
    """
    colour = {"condition": {"test": f"datum.{field} < 0", "value": RED}, "value": BLUE}
    text_mark = {"type": "text", "align": "left", "dx": 5}
    text_layer = make_layer(
        text_mark, y=labels, x=values | {"field": "end"}, text={"field": field, "format": style}
    )
    text_layer["transform"] = [{"calculate": f"max(datum.{field}, 0)", "as": "end"}]
    return [make_layer("bar", y=labels, x=values, color=colour), text_layer]


def make_layer(mark: str | Spec, **encoding: Spec) -> Spec:
    """Build a layer that draws `mark`, with one keyword per `encoding` channel."""
    return {"mark": mark, "encoding": encoding}


def make_date_axis(field: str = "time") -> Spec:
    """Build a UTC time axis for the column `field`."""
    label_formats = {
        "month": "%b %Y",
        "quarter": "%b %Y",
        "year": "%b %Y",
        "week": "%d %b",
        "date": "%d %b",
    }
    return {
        "field": field,
        "type": "temporal",
        "title": None,
        "scale": {"type": "utc"},
        "axis": {"format": label_formats},
    }


def make_diverging_colour(field: str, title: str, limit: float) -> Spec:
    """Encode `field` as a colour: red at −`limit`, white at 0 and blue at `limit`."""
    scale = {"domain": [-limit, 0, limit], "range": [RED, "#f4f4f4", BLUE], "interpolate": "lab"}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale}


def make_category_colour(field: str, order: list[str]) -> Spec:
    """Encode each value of `field` as a colour, with the legend in `order`."""
    return {"field": field, "type": "nominal", "title": None, "scale": {"domain": order}}


def make_line_layer(x: Spec, y: Spec, field: str, order: list[str]) -> Spec:
    """Build one coloured line per value of `field`, with the legend in `order`."""
    return make_layer("line", x=x, y=y, color=make_category_colour(field, order))


def make_diagonal_line() -> Spec:
    """Build a dashed line from (0, 0) to (1, 1)."""
    return _make_dashed_rule(x={"datum": 0}, y={"datum": 0}, x2={"datum": 1}, y2={"datum": 1})


def make_reference_line(value: float, axis: str = "y") -> Spec:
    """Build a dashed line at `value` on `axis`, which is "x" or "y"."""
    return _make_dashed_rule(**{axis: {"datum": value}})


def _make_dashed_rule(**encoding: Spec) -> Spec:
    # With one dummy row, the rule is drawn once and not for each row of the figure's data.
    layer = make_layer({"type": "rule", "strokeDash": [4, 3]}, **encoding)
    return {"data": {"values": [{}]}, **layer}
