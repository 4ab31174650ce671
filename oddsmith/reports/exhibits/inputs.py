"""Exhibits of a run's inputs: its data, indicators and settings."""

from dataclasses import replace
from itertools import zip_longest

import polars as pl

from oddsmith.charts import Figure, Table, name_axis, theme
from oddsmith.charts.layers import make_diverging_colour, make_layer
from oddsmith.charts.number_format import format_count, format_number, format_setting
from oddsmith.data_loaders.metadata import DataDescription
from oddsmith.models import Forecasts
from oddsmith.models.analysis.figures import build_calibration_figure, compute_calibration_error
from oddsmith.reports.exhibits.names import (
    apply_feature_titles,
    get_feature_titles,
    is_polars_expression,
)
from oddsmith.results.labels import get_label
from oddsmith.results.run_record import RunRecord
from oddsmith.results.trials import TrialRecord

MAX_CATEGORIES = 8
MAX_HEATMAP_INDICATORS = 20
MAX_ANNOTATED_INDICATORS = 10
_CATEGORY_HEADINGS = {
    "category": "Category",
    "markets": "Markets",
    "bars": "Bars",
    "days": "Median days",
    "dollars": "Median volume ($)",
    "payout": "First outcome won",
}


def build_exclusion_table(exclusions: pl.DataFrame, description: DataDescription) -> Table:
    """Tabulate the counts in `exclusions`, followed by the loaded totals in `description`."""
    markets_first = exclusions.sort(pl.col("unit") != "markets", maintain_order=True)
    rows = [
        (unit.capitalize(), get_label(reason), count)
        for unit, reason, count in markets_first.rows()
    ]
    rows += [("Markets", "loaded", description.n_markets), ("Bars", "loaded", description.n_bars)]
    caption = f"{description.n_markets:,} markets were loaded from {description.source}."
    for _, reason, count in exclusions.filter(unit="markets").sort("count").tail(1).rows():
        caption += f" The largest exclusion is of {count:,} markets ({get_label(reason)})."
    data = pl.DataFrame(rows, ["Unit", "Reason", "Count"], orient="row")
    return Table("Exclusions", caption, data, finding=f"{description.n_markets:,} markets remain")


def build_category_table(summary: pl.DataFrame) -> Table | None:
    """Tabulate `summary`, which has a row for each category by size, and then the total."""
    if summary.is_empty():
        return None
    categories = summary.head(-1)
    total = summary.row(-1, named=True)
    has_multiple_categories = categories.height > 1
    data = pl.concat(
        [categories.head(MAX_CATEGORIES if has_multiple_categories else 0), summary.tail(1)]
    )
    data = data.select(column for column in data if column.count())
    caption = f"The median market traded for {total['days']:.0f} days."
    if has_multiple_categories:
        largest = categories.row(0, named=True)
        fraction = largest["markets"] / total["markets"]
        caption += (
            f" The largest category is “{largest['category']}”, with {fraction:.0%} of the markets."
        )
    if categories.height > MAX_CATEGORIES:
        caption += f" The largest {MAX_CATEGORIES} of {categories.height} are shown."
    styles = {"Median days": ".0f", "Median volume ($)": ",.0f", "First outcome won": ".0%"}
    finding = (
        f"We study {format_count(total['markets'], 'market')}, "
        f"with a median lifetime of {total['days']:.0f} days"
    )
    data = data.rename(_CATEGORY_HEADINGS, strict=False)
    return Table("Descriptive statistics", caption, data, styles, finding=finding)


def build_market_calibration_figure(bins: pl.DataFrame) -> Figure | None:
    """Plot the observed win rate in each of the price `bins` against its mean price."""
    if bins.height < 2:
        return None
    figure = build_calibration_figure(bins)
    error = f"{100 * compute_calibration_error(bins):.1f} percentage points"
    figure.layers[1]["encoding"]["x"]["title"] = "Price of the first outcome"
    figure.layers[1]["encoding"]["y"]["title"] = "Observed win rate"
    caption = (
        f"On average, the price of a bin differed from its observed win rate by {error}. "
        "Fair prices would lie near the dashed line."
    )
    finding = f"Prices differed from win rates by {error}"
    return replace(figure, title="Market calibration", caption=caption, finding=finding)


def build_indicator_table(result: RunRecord) -> Table | None:
    indicators = result.indicators.filter("used").sort("own", descending=True, maintain_order=True)
    if result.forecasts is not None:  # Format version 1 marks excluded features only here.
        excluded = result.forecasts.features.filter(pl.col("imputed_share").is_null())
        indicators = indicators.join(
            excluded, left_on="name", right_on="feature", how="anti", maintain_order="left"
        )
    if indicators.is_empty():
        return None
    finding = f"The strategy uses {format_count(indicators.height, 'indicator')}"
    caption = f"{finding}."
    if custom_count := indicators["own"].sum():
        caption += f" Of them, {custom_count} {'is' if custom_count == 1 else 'are'} custom."
    if excluded_count := result.indicators.height - indicators.height:
        caption += (
            f" We excluded {format_count(excluded_count, 'other')}, because the required columns "
            "are missing from the data."
        )
    formulas = [
        "see the appendix" if is_polars_expression(formula) else formula
        for formula in indicators["formula"]
    ]
    latex_by_formula = {
        formula: latex
        for formula, latex in zip(formulas, indicators["latex"], strict=True)
        if latex
    }
    name = pl.col("name") + pl.when("own").then(pl.lit(" (custom)")).otherwise(pl.lit(""))
    data = (
        apply_feature_titles(indicators, result, "name")
        .with_columns(Formula=pl.Series(formulas), Intuition=pl.col("intuition").replace("", None))
        .group_by("Formula", "Intuition", maintain_order=True)
        .agg(Indicator=name.str.join(", "))
        .select("Indicator", "Formula", "Intuition")
    )
    return Table("Indicators", caption, data, latex=latex_by_formula, finding=finding)


def build_indicator_statistics_table(result: RunRecord) -> Table | None:
    forecasts = result.forecasts
    if forecasts is None or forecasts.sample is None:
        return None
    features = forecasts.sample.features.drop(forecasts.target.controls).cast(pl.Float64)
    titles = get_feature_titles(result)
    rows = [
        (
            titles[feature.name],
            feature.mean(),
            feature.std(),
            feature.quantile(0.05),
            feature.median(),
            feature.quantile(0.95),
            feature.is_null().mean(),
        )
        for feature in features
    ]
    styles = dict.fromkeys(["Mean", "SD", "5%", "Median", "95%"], ",.3f") | {"Missing": ".0%"}
    data = pl.DataFrame(rows, {"Indicator": str, **dict.fromkeys(styles, float)}, orient="row")
    title, *_, missing_fraction = data.sort("Missing", maintain_order=True).row(-1)
    caption = f"The statistics cover {features.height:,} bars{describe_sample(forecasts)}. "
    if missing_fraction:
        caption += f"{title} is missing most often ({missing_fraction:.0%})."
    else:
        caption += "No value is missing."
    return Table("Indicator statistics", caption, data, styles)


def describe_sample(forecasts: Forecasts) -> str:
    """Return a clause for a caption if `forecasts` stores only a sample of its rows, or else ""."""
    fraction = forecasts.sample_share
    if fraction == 1:
        return ""
    return f", from a random sample of the markets that has {fraction:.0%} of all bars"


def build_expression_table(result: RunRecord) -> Table | None:
    formulas = dict(result.indicators.select("name", "formula").rows())
    rows = [(title, formulas.get(name, name)) for name, title in get_feature_titles(result).items()]
    rows = [(title, formula) for title, formula in rows if is_polars_expression(formula)]
    if not rows:
        return None
    data = pl.DataFrame(rows, ["Indicator", "Code"], orient="row")
    return Table("Expressions", "These indicators were written directly in polars.", data)


def build_correlation_figure(result: RunRecord) -> Figure | None:
    if result.correlations.height < 2:
        return None
    correlations = apply_feature_titles(result.correlations, result, "first", "second")
    titles = correlations["first"].unique(maintain_order=True).to_list()[:MAX_HEATMAP_INDICATORS]
    cells = correlations.filter(pl.col("first").is_in(titles), pl.col("second").is_in(titles))
    pairs = cells.filter(pl.col("first") < pl.col("second"))
    first, second, correlation = pairs.sort(pl.col("correlation").abs()).row(-1)
    caption = (
        f"In a sample of the markets, {first} and {second} are the most strongly correlated "
        f"({format_number(correlation, '+.2f')})."
    )
    axes = {"x": name_axis("first", titles, angle=-35), "y": name_axis("second", titles)}
    fill_colour = make_diverging_colour("correlation", "Correlation", 1)
    layers = [make_layer({"type": "rect", "stroke": "white"}, **axes, color=fill_colour)]
    if len(titles) <= MAX_ANNOTATED_INDICATORS:
        text = {"field": "correlation", "format": ".2f"}
        text_colour = {
            "condition": {"test": "abs(datum.correlation) > 0.7", "value": "white"},
            "value": theme.DARK_GREY,
        }
        layers.append(make_layer("text", **axes, text=text, color=text_colour))
    return Figure("Correlations", caption, cells, layers, 520, max(15 * len(titles), 210))


def build_settings_table(result: RunRecord) -> Table:
    trial = result.findings.trial
    settings = [
        (key, format_setting(value))
        for key, value in TrialRecord.from_metrics(trial).flatten_all_settings().items()
        if value not in (None, {}) and not key.endswith("features")
    ]
    settings += [
        ("data", trial.data.source),
        ("fingerprint", trial.data.fingerprint),
        ("oddsmith", result.findings.provenance.versions["oddsmith"]),
    ]
    row_count = (len(settings) + 1) // 2
    pairs = zip_longest(settings[:row_count], settings[row_count:], fillvalue=("", ""))
    rows = [(*left, *right) for left, right in pairs]
    # Column names must be unique, so the second pair has a trailing space.
    data = pl.DataFrame(rows, ["Setting", "Value", "Setting ", "Value "], orient="row")
    return Table("Settings", "With the data and the code, these reproduce the run.", data)
