"""`explore`, an overview of a data set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import polars as pl

from oddsmith._core.output_directory import stage_output
from oddsmith.charts import Figure, labelled_bars, name_axis, number_axis
from oddsmith.charts.exhibit import Exhibit
from oddsmith.charts.layers import make_date_axis, make_layer
from oddsmith.charts.number_format import assign_bins
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.metadata import DataDescription
from oddsmith.reports.document.nodes import Block, Cover, Document, Paragraph, make_line
from oddsmith.reports.document.placeholders import make_exhibit_block
from oddsmith.reports.exhibits import inputs
from oddsmith.reports.formats.page import render_page
from oddsmith.reports.template_values import describe_selection
from oddsmith.reports.user_exhibits import make_exhibit_name
from oddsmith.results.data_summary import (
    compute_market_calibration,
    compute_market_lifetimes,
    summarize_categories,
)

# The upper edge of each histogram bin, by label.
_LIFETIME_BINS: dict[str, float] = {
    "under 2 days": 2,
    "2–7 days": 7,
    "7–30 days": 30,
    "30–90 days": 90,
    "90–365 days": 365,
    "longer": float("inf"),
}
_VOLUME_BINS = {
    "under $1k": 1e3,
    "$1k–10k": 1e4,
    "$10k–100k": 1e5,
    "$100k–1M": 1e6,
    "$1M–10M": 1e7,
    "more": float("inf"),
}


@dataclass(frozen=True, repr=False)
class Exploration:
    """The figures and tables that describe a data set. A notebook displays them."""

    description: DataDescription
    _exhibits: list[Exhibit]

    @property
    def subtitle(self) -> str:
        """A one-line description of the data."""
        return f"{'SIMULATED, ' if self.description.simulated else ''}{self.description}"

    def get_exhibits(self) -> dict[str, Exhibit]:
        """Return each figure and table, by name."""
        suffix = " (simulated)" if self.description.simulated else ""
        return {
            make_exhibit_name(exhibit.title): replace(exhibit, title=exhibit.title + suffix)
            for exhibit in self._exhibits
        }

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write explore.html to the directory `folder`, and return its path."""
        cover = Cover(make_line("Data overview"), make_line(self.subtitle))
        blocks: list[Block] = [Paragraph(make_line(describe_selection(self.description)))]
        blocks += [make_exhibit_block(*item) for item in self.get_exhibits().items()]
        html = render_page(Document(cover, blocks, self.description.simulated))
        with stage_output(Path(folder)) as staging_directory:
            (staging_directory / "explore.html").write_text(html, encoding="utf-8")
        return Path(folder, "explore.html")

    def _repr_html_(self) -> str:
        return "".join(exhibit.to_notebook_html() for exhibit in self.get_exhibits().values())


def explore(data: MarketData) -> Exploration:
    """Summarise the coverage, categories, lifetimes, volume and calibration of some markets.

    Args:
        data: The markets, from `load`.

    Returns:
        An overview that a notebook displays. Its method `save` writes explore.html to a directory.

    Examples:
        >>> from tempfile import mkdtemp
        >>> from oddsmith.data_loaders import load
        >>> explore(load("simulated", n_markets=50)).save(mkdtemp()).name
        'explore.html'
    """
    description = data.describe()
    exclusion_table = inputs.build_exclusion_table(data.exclusions, description)
    return Exploration(description, [*filter(None, _iter_exhibits(data)), exclusion_table])


def _iter_exhibits(data: MarketData) -> Iterator[Exhibit | None]:
    yield _build_coverage_figure(data)
    yield inputs.build_category_table(summarize_categories(data))
    markets = compute_market_lifetimes(data)
    median_days, median_volume = markets.select(pl.col("days", "dollars").median()).row(0)
    caption = f"The median market traded for {median_days:.0f} days."
    yield _build_histogram("Lifetimes", caption, markets["days"], _LIFETIME_BINS)
    if "volume_usd" not in data.missing_columns:
        caption = f"The median market traded ${median_volume:,.0f}."
        yield _build_histogram("Volume", caption, markets["dollars"], _VOLUME_BINS)
    yield inputs.build_market_calibration_figure(compute_market_calibration(data))


def _build_coverage_figure(data: MarketData) -> Figure:
    weeks = data.bars.group_by(pl.col("time").dt.truncate("1w")).agg(
        markets=pl.col("market").n_unique()
    )
    busiest_week, market_count = weeks.sort("markets", "time").row(-1)
    caption = f"The busiest week, of {busiest_week:%Y-%m-%d}, had {market_count:,} markets trading."
    area_layer = make_layer(
        {"type": "area", "opacity": 0.7},
        x=make_date_axis(),
        y=number_axis("markets", "Markets trading in the week"),
    )
    return Figure("Coverage", caption, weeks.sort("time"), [area_layer])


def _build_histogram(title: str, caption: str, values: pl.Series, bins: dict[str, float]) -> Figure:
    """Plot the number of markets whose `values` are in each of `bins`."""
    bin_label = assign_bins(pl.col(values.name), bins)
    counts = values.to_frame().group_by(bin=bin_label).len("markets").sort("bin")
    layers = labelled_bars(
        "markets", name_axis("bin", list(bins)), number_axis("markets", "Markets"), ","
    )
    return Figure(title, caption, counts.cast({"bin": pl.String}), layers, 500, 190)
