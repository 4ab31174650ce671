"""A chart with a caption, defined as a Vega-Lite specification and rendered offline."""

import json
import textwrap
from dataclasses import dataclass

import polars as pl

from oddsmith.charts.image import ImageExhibit, render_vega_lite
from oddsmith.charts.layers import Spec
from oddsmith.charts.theme import CONFIG


@dataclass(frozen=True, eq=False, repr=False)
class Figure(ImageExhibit):
    """A Vega-Lite chart with a title and a caption. A notebook displays it as an image.

    Attributes:
        title: The subject of the chart.
        caption: Its conclusion, in one sentence.
        data: The frame to plot.
        layers: Vega-Lite layers that refer to the columns of `data`, such as those that
            `labelled_bars` returns.
        width: The width of the plot area, in pixels.
        height: The height of the plot area, in pixels.
        finding: Its conclusion in a few words, for the title of a slide.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import mkdtemp
        >>> from oddsmith.models import plot_roc
        >>> plot_roc([0, 1], [0.2, 0.7]).save(Path(mkdtemp()) / "roc.png")
    """

    layers: list[Spec]
    width: int = 620
    height: int = 260

    @property
    def width_fraction(self) -> float:
        return 0.46 if self.width < 400 else 0.84

    def to_spec(self, *, with_title: bool = True) -> Spec:
        """Return the Vega-Lite specification. `altair.Chart.from_dict` opens it for editing."""
        rows = self.data.with_columns(
            pl.selectors.datetime().dt.epoch("ms"), pl.selectors.float().round_sig_figs(8)
        )
        heading = {"text": self.title, "subtitle": textwrap.wrap(self.caption, self.width // 6)}
        return {
            **({"title": heading} if with_title else {}),
            "width": self.width,
            "height": self.height,
            "data": {"values": json.loads(rows.write_json())},
            "layer": self.layers,
            "config": CONFIG,
        }

    def to_interactive_spec(self) -> Spec:
        """Return the specification with tooltips and, if the x axis is time, zoom."""
        first_layer, *other_layers = self.layers
        if first_layer.get("encoding", {}).get("x", {}).get("type") == "temporal":
            selection = {"type": "interval", "encodings": ["x"], "zoom": "wheel![event.ctrlKey]"}
            zoom = {"name": "zoom", "select": selection, "bind": "scales"}
            first_layer = first_layer | {"params": [zoom]}
        # Transparent points are the hover targets for the tooltips along a line.
        hover_points = {"point": {"opacity": 0, "size": 80}}
        mark_configs = {name: CONFIG.get(name, {}) | hover_points for name in ("line", "area")}
        config = CONFIG | mark_configs | {"mark": CONFIG["mark"] | {"tooltip": True}}
        spec = self.to_spec(with_title=False)
        return spec | {"layer": [first_layer, *other_layers], "config": config}

    def render(self, suffix: str, *, with_title: bool = True) -> bytes:
        return render_vega_lite(self.to_spec(with_title=with_title), suffix)
