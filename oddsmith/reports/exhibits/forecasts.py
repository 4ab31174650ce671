"""Exhibits of a model's fitting, tuning and forecast accuracy."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from oddsmith import models
from oddsmith._core.durations import parse_duration
from oddsmith.charts import Figure, Table, labelled_bars, name_axis, number_axis, theme
from oddsmith.charts.layers import (
    make_category_colour,
    make_date_axis,
    make_layer,
    make_line_layer,
    make_reference_line,
)
from oddsmith.charts.number_format import format_number
from oddsmith.models import Forecasts
from oddsmith.models.analysis import figures as model_figures
from oddsmith.reports.exhibits.names import apply_feature_titles
from oddsmith.results.run_record import RunRecord
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL

MAX_PLOTTED_COEFFICIENTS = 7
MAX_PLOTTED_REFITS = 10
MAX_RANKED_FEATURES = 8
MAX_ROWS_PER_GROUPING = 6
# The axis title of each hyperparameter that a built-in model tunes.
TUNED_PARAMETERS = {
    "alpha": "alpha, on scikit-learn's scale",
    "size": "Features",
    "n_components": "Components",
}
_GROUPING_LABELS = {"time_to_end": "Time to end", "year": "Year", "category": "Category"}


def get_benchmark_name(forecasts: Forecasts) -> str:
    return "the market" if forecasts.target.benchmark == "market" else "the benchmark"


def build_walk_forward_figure(result: RunRecord, forecasts: Forecasts) -> Figure:
    window = forecasts.schedule.window
    refit_times = forecasts.refits.drop_nulls("rows")["time"].to_list()
    data_start = datetime.combine(result.findings.trial.data.first_bar, datetime.min.time(), UTC)
    last_forecast_time = forecasts.table["time"].top_k(1).item()
    end_times = [*refit_times[1:], max(last_forecast_time, refit_times[-1])]
    positions = np.linspace(0, len(refit_times) - 1, MAX_PLOTTED_REFITS)
    indices = np.unique(positions.round().astype(int)).tolist()
    rows = []
    for index in indices:
        training_start = data_start
        if window:
            window_start = refit_times[index] - timedelta(microseconds=parse_duration(window))
            training_start = max(data_start, window_start)
        rows += [
            (index + 1, "training labels", training_start, refit_times[index]),
            (index + 1, "forecasts", refit_times[index], end_times[index]),
        ]
    data = pl.DataFrame(rows, ["refit", "part", "time", "until"], orient="row")
    bar_layer = make_layer(
        {"type": "bar", "height": {"band": 0.7}},
        x=make_date_axis(),
        x2={"field": "until"},
        y=name_axis("refit", [index + 1 for index in indices], "Refit"),
        color=make_category_colour("part", ["training labels", "forecasts"]),
    )
    caption = (
        f"Each of the {len(refit_times)} refits forecasts only the period after its training "
        "labels."
    )
    finding = "The model is trained only on labels that were already known"
    return Figure("Walk-forward scheme", caption, data, [bar_layer], 520, 190, finding=finding)


def build_tuning_figure(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    refits = forecasts.refits
    varied_parameters = [
        name
        for name in TUNED_PARAMETERS
        if name in refits and refits[name].drop_nulls().n_unique() > 1
    ]
    if not varied_parameters or not refits[varied_parameters[0]].dtype.is_numeric():
        return None
    parameter = varied_parameters[0]
    data = refits.select("time", value=parameter).drop_nulls()
    values = data["value"].to_numpy()
    caption = (
        f"Validation selected {parameter} between {values.min():.3g} and {values.max():.3g}, "
        f"and {values[-1]:.3g} at the last refit."
    )
    scale = {"type": "log"} if parameter == "alpha" and values.min() else {}
    y_axis = number_axis("value", TUNED_PARAMETERS[parameter], "~g", **scale)
    mark = {"type": "line", "interpolate": "step-after"}
    layers = [make_layer(mark, x=make_date_axis(), y=y_axis)]
    return Figure("Tuning", caption, data, layers, height=230)


def build_coefficient_history_figure(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    if not forecasts.coefficients["coefficient"].abs().sum():
        return None
    coefficients = apply_feature_titles(forecasts.coefficients, result)
    magnitudes = coefficients.group_by("feature").agg(size=pl.col("coefficient").abs().mean())
    nonzero = magnitudes.filter(pl.col("size") > 0).sort("size", "feature", descending=True)
    features = nonzero["feature"].head(MAX_PLOTTED_COEFFICIENTS).to_list()
    caption = (
        f"{features[0]} has the largest mean absolute coefficient. {nonzero.height} of "
        f"{magnitudes.height} features were nonzero at some refit"
    )
    is_truncated = nonzero.height > len(features)
    caption += f"; the largest {len(features)} are shown." if is_truncated else "."
    y_axis = number_axis("coefficient", "Per standard deviation")
    line_layer = make_line_layer(make_date_axis(), y_axis, "feature", features)
    has_few_refits = coefficients["time"].n_unique() < 3
    line_layer["mark"] = {"type": "line", "point": True} if has_few_refits else "line"
    data = coefficients.filter(pl.col("feature").is_in(features)).drop("cents")
    return Figure("Coefficients over time", caption, data, [line_layer], width=500)


def build_r2_table(result: RunRecord, forecasts: Forecasts) -> Table | None:
    if forecasts.r2_os is None:
        return None
    forecast_count = forecasts.table["actual"].count()
    rows: list[tuple[object, ...]] = [("All", forecast_count, forecasts.r2_os)]
    rows += [(f"Price {name}", *metrics) for name, *metrics in forecasts.r2_by("price").rows()]
    # Against the mean, a probability forecast would be credited with the market's skill.
    if not forecasts.target.is_probability:
        label = "All, against the prevailing mean"
        rows.append((label, forecast_count, forecasts.scores.r2_os_vs_mean))
    finding = _describe_skill(forecasts)
    p_value = format_number(forecasts.scores.clark_west_p, "p")
    caption = f"{finding}. The Clark-West test gives: {p_value}."
    data = pl.DataFrame(rows, ["Rows", "Forecasts", "R²_OS"], orient="row")
    return Table("Out-of-sample R²", caption, data, {"R²_OS": "+.3%"}, finding=finding)


def build_grouped_r2_table(result: RunRecord, forecasts: Forecasts) -> Table | None:
    if forecasts.r2_os is None:
        return None
    is_large = pl.col("forecasts").rank("ordinal", descending=True) <= MAX_ROWS_PER_GROUPING
    rows = [
        (f"{label}: {name}", *metrics)
        for grouping, label in _GROUPING_LABELS.items()
        for name, *metrics in forecasts.r2_by(grouping).filter(is_large).rows()
    ]
    data = pl.DataFrame(rows, ["Rows", "Forecasts", "R²_OS"], orient="row")
    caption = (
        f"The model beat its benchmark in {(data['R²_OS'] > 0).sum()} of {data.height} groups."
    )
    return Table("R²_OS by group", caption, data, {"R²_OS": "+.3%"})


def build_validation_curve(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    path = forecasts.tuning
    if path is None:
        return None
    loss = pl.col("loss")
    data = path.curve.select(path.parameter, excess=(loss / loss.min() - 1).fill_nan(0))
    if path.parameter == "alpha":  # Its axis is logarithmic.
        data = data.filter(pl.col("alpha") > 0)
    name = _get_parameter_name(path.parameter)
    best_value = path.get_parameter_value("minimum")
    one_error_value = path.get_parameter_value("one_error")
    selected_value = path.get_parameter_value("chosen")
    caption = (
        f"At the last refit, the loss was lowest where {name} is {best_value:.3g}. The simplest "
        f"model within one standard error of that has {one_error_value:.3g}. The refit used "
        f"{selected_value:.3g}."
    )
    x_axis = model_figures.build_parameter_axis(data[path.parameter])
    layers = [
        make_layer("line", x=x_axis, y=number_axis("excess", "Loss above the minimum", ".3~%")),
        model_figures.build_vertical_marker(x_axis, best_value, "minimum"),
        model_figures.build_vertical_marker(x_axis, one_error_value, "one standard error", 1),
    ]
    finding = f"Validation selected {selected_value:.3g} for {name}"
    return Figure("Validation curve", caption, data, layers, height=210, finding=finding)


def build_coefficient_path_figure(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    path = forecasts.tuning
    if path is None:
        return None
    coefficients = apply_feature_titles(path.coefficients, result)
    selected_value = path.get_parameter_value("chosen")
    selected = coefficients.filter(pl.col(path.parameter) == selected_value).unique("feature")
    caption = (
        f"At the last refit, {_get_parameter_name(path.parameter)} is {selected_value:.3g}, and "
        f"{(selected['coefficient'] != 0).sum()} of {selected.height} coefficients are nonzero."
    )
    figure = model_figures.build_coefficient_path_figure(path._replace(coefficients=coefficients))
    return replace(figure, caption=caption, height=220)


def build_squared_error_figure(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    r2_os = forecasts.r2_os
    if r2_os is None:
        return None
    caption = (
        "The line rises while the model beats its benchmark. In total, the model's squared error "
        f"was {abs(r2_os):.3%} {'lower' if r2_os > 0 else 'higher'}."
    )
    y_axis = number_axis("gain", "Benchmark's error − model's")
    return Figure(
        "Cumulative squared-error difference",
        caption,
        forecasts.compute_squared_error_gain(),
        [make_layer("line", x=make_date_axis(), y=y_axis), make_reference_line(0)],
        height=200,
        finding=_describe_skill(forecasts),
    )


def build_calibration_figure(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    scored = forecasts.table.select("actual", "forecast", "weight").drop_nulls()
    if scored["forecast"].n_unique() < 2:
        return None
    if forecasts.target.is_probability:
        bins = models.calibration(scored["actual"], scored["forecast"], weight=scored["weight"])
        return model_figures.build_calibration_figure(bins)
    data = _compute_decile_means(scored["forecast"].to_numpy(), scored["actual"].to_numpy())
    top_forecast, top_actual = (format_number(mean, "+.2f") for mean in data.row(-1))
    bottom_forecast, bottom_actual = (format_number(mean, "+.2f") for mean in data.row(0))
    caption = (
        f"In the top decile of forecasts ({top_forecast} cents) the price moved {top_actual}; in "
        f"the bottom decile ({bottom_forecast}), {bottom_actual}. The dashed line is perfect "
        "calibration."
    )
    x_axis = number_axis("forecast", "Mean forecast in each decile, cents")
    y_axis = number_axis("actual", "Mean change, cents")
    dashed_line = {"type": "line", "strokeDash": [4, 3], "color": theme.GREY}
    layers = [
        make_layer(dashed_line, x=x_axis, y=y_axis | {"field": "forecast"}),
        make_layer({"type": "point", "filled": True, "size": 90, "opacity": 1}, x=x_axis, y=y_axis),
    ]
    return Figure("Calibration", caption, data, layers)


def build_effect_size_figure(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    if forecasts.coefficients.is_empty() or result.findings.evidence.trade_cost is None:
        return None
    effects = apply_feature_titles(result.effects(), result)
    data = effects.filter(pl.col("cents").abs() >= 0.005).head(MAX_RANKED_FEATURES)
    if data.is_empty():
        return None
    feature, effect_cents, cost_cents = data.row(0)
    caption = (
        f"At the last refit, one standard deviation of {feature} was worth "
        f"{abs(effect_cents):.2f} cents, and a bet cost {cost_cents:.2f}."
    )
    return _build_ranking_figure(
        "Effects against costs", caption, data, "cents", "Cents per standard deviation", "+.2f"
    )


def build_importance_figure(result: RunRecord, forecasts: Forecasts) -> Figure | None:
    """Rank features by permutation importance, or without it by their mean absolute effect."""
    if "importance" in forecasts.features:
        table = forecasts.importance().rename({"importance": "size"})
        axis_title = "Permutation importance, in out-of-sample R²"
        style = ".3%"
        explanation = "A bar is the R²_OS that is lost when the indicator is shuffled."
    else:
        table = forecasts.coefficients.group_by("feature").agg(size=pl.col("cents").abs().mean())
        axis_title = "Cents of fair price per standard deviation"
        style = ".3f"
        explanation = (
            "A bar is the indicator's absolute effect on the fair price, averaged over the refits."
        )
    table = table.filter(~pl.col("feature").is_in(forecasts.target.controls), pl.col("size") > 0)
    ranking = apply_feature_titles(table, result).sort("size", "feature", descending=True)
    if ranking.is_empty():
        return None
    caption = f"{_describe_top_feature(ranking)}. {explanation}"
    if ranking.height > MAX_RANKED_FEATURES:
        caption += f" The largest {MAX_RANKED_FEATURES} are shown."
    data = ranking.head(MAX_RANKED_FEATURES)
    return _build_ranking_figure("Feature importance", caption, data, "size", axis_title, style)


def _get_parameter_name(parameter: str) -> str:
    """Return the name of the tuned `parameter` in the report's text and equations."""
    names = {"alpha": "λ", "n_components": "the number of components"}
    return names.get(parameter, "the number of features")


def _describe_skill(forecasts: Forecasts) -> str:
    r2_os = forecasts.r2_os or 0
    p_value = forecasts.scores.clark_west_p
    if r2_os <= 0:
        verb = "did not beat"
    elif p_value is not None and p_value < SIGNIFICANCE_LEVEL:
        verb = "beat"
    else:
        verb = "did not significantly beat"
    benchmark = get_benchmark_name(forecasts)
    return f"The model {verb} {benchmark}: R²_OS is {format_number(r2_os, '+.3%')}"


def _describe_top_feature(ranking: pl.DataFrame) -> str:
    return f"{ranking['feature'][0]} is the most important feature"


def _compute_decile_means(forecast: np.ndarray, actual: np.ndarray) -> pl.DataFrame:
    """Return the means of `forecast` and `actual`, in cents, for each decile of `forecast`."""
    subsample = forecast[:: 1 + len(forecast) // 200_000]
    deciles = np.searchsorted(np.quantile(subsample, np.arange(1, 10) / 10), forecast)
    counts = np.bincount(deciles)
    means = [
        100 * np.bincount(deciles, values)[counts > 0] / counts[counts > 0]
        for values in (forecast, actual)
    ]
    return pl.DataFrame(means, ["forecast", "actual"], orient="col")


def _build_ranking_figure(
    title: str, caption: str, data: pl.DataFrame, field: str, axis_title: str, style: str
) -> Figure:
    """Plot the column `field` of `data` as a bar for each feature, labelled in `style`."""
    feature_axis = name_axis("feature", data["feature"].to_list())
    value_axis = number_axis(field, axis_title, "~%" if "%" in style else None)
    layers = labelled_bars(field, feature_axis, value_axis, style)
    height = 30 + 22 * data.height
    return Figure(title, caption, data, layers, 460, height, finding=_describe_top_feature(data))
