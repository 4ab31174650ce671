"""Figures that are built from tables alone, so that a saved run can plot them without an estimator."""

import numpy as np
import polars as pl

from oddsmith.charts import Figure, number_axis, theme
from oddsmith.charts.layers import Spec, make_diagonal_line, make_layer, make_line_layer
from oddsmith.models.estimators.tuning_path import TuningPath

MAX_HIGHLIGHTED_FEATURES = 7


def build_coefficient_path_figure(tuning: TuningPath) -> Figure:
    """Plot each coefficient in `tuning` against the tuned parameter, with the largest in colour."""
    parameter = tuning.parameter
    selected_value = tuning.get_parameter_value("chosen")
    magnitude = pl.col("coefficient").abs()
    magnitudes = tuning.coefficients.group_by("feature", maintain_order=True).agg(
        selected=magnitude.filter(pl.col(parameter) == selected_value).first(),
        mean=magnitude.mean(),
    )
    ranking = magnitudes.sort("selected", "mean", descending=True, maintain_order=True)
    highlighted_features = ranking["feature"].head(MAX_HIGHLIGHTED_FEATURES).to_list()
    data = tuning.coefficients
    if parameter == "alpha":  # A logarithmic axis cannot show 0.
        data = data.filter(pl.col(parameter) > 0)

    x_axis = build_parameter_axis(data[parameter])
    y_axis = number_axis("coefficient", "Per standard deviation")
    background = make_layer(
        {"type": "line", "color": theme.LIGHT_GREY}, x=x_axis, y=y_axis, detail={"field": "feature"}
    )
    highlighted = make_line_layer(x_axis, y_axis, "feature", highlighted_features)
    highlighted["transform"] = [{"filter": {"field": "feature", "oneOf": highlighted_features}}]
    caption = (
        f"At the selected {parameter} of {selected_value:.3g}, {(magnitudes['selected'] > 0).sum()} "
        f"of {magnitudes.height} coefficients are not zero."
    )
    layers = [background, highlighted, build_vertical_marker(x_axis, selected_value, "selected")]
    return Figure("Coefficient paths", caption, data, layers, width=500)


def compute_calibration_error(bin_table: pl.DataFrame) -> float:
    """Compute the weighted mean of |observed − forecast| over a `bin_table` from `calibration`."""
    absolute_errors = (bin_table["observed"] - bin_table["forecast"]).abs()
    return float(np.average(absolute_errors, weights=bin_table["weight"]))


def build_calibration_figure(bin_table: pl.DataFrame) -> Figure:
    """Plot a `bin_table` from `calibration`, with the diagonal for reference."""
    line = make_layer(
        {"type": "line", "point": {"size": 60}},
        x=number_axis("forecast", "Forecast probability", domain=[0, 1]),
        y=number_axis("observed", "Observed frequency", domain=[0, 1]),
    )
    caption = (
        "On average, a bin's forecast probability was "
        f"{100 * compute_calibration_error(bin_table):.1f} percentage points from the observed frequency."
    )
    return Figure(
        "Calibration", caption, bin_table, [make_diagonal_line(), line], width=340, height=340
    )


def build_parameter_axis(values: pl.Series) -> Spec:
    """Build the axis for the `values` of a tuned parameter, which is identified by the series' name."""
    scale = {"domain": [values.min(), values.max()], "nice": False}
    if values.name == "alpha":
        title = "λ, as alpha on scikit-learn's scale"
        return number_axis(values.name, title, ".2~g", type="log", **scale)
    title = "Components" if values.name == "n_components" else "Features"
    return number_axis(values.name, title, "d", **scale)


def build_vertical_marker(x_axis: Spec, value: float, label: str, row: int = 0) -> Spec:
    """Build a dashed line at `value` on `x_axis`, with its `label` in text `row` above the plot."""
    text = {"type": "text", "text": label, "y": -8 - 16 * row, "dx": -4, "align": "right"}
    if (
        value == x_axis["scale"]["domain"][0]
    ):  # At the left edge, the text would overlap the y axis.
        text |= {"dx": 4, "align": "left"}
    marks: list[Spec] = [{"type": "rule", "strokeDash": [4, 3]}, text]
    return {
        "data": {"values": [{x_axis["field"]: value}]},
        "layer": [make_layer(mark, x=x_axis) for mark in marks],
    }
