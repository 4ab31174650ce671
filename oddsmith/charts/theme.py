"""The Vega-Lite theme of every chart, with Okabe and Ito's colour-blind-safe palette."""

from typing import Any

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
SKY_BLUE = "#56B4E9"
PINK = "#CC79A7"
DARK_GREY = "#222222"
GREY = "#6b6b6b"
LIGHT_GREY = "#cfcfcf"
GRID_GREY = "#e8e8e8"
PALETTE = [BLUE, ORANGE, GREEN, RED, SKY_BLUE, PINK, DARK_GREY, "#999999"]
# Liberation Sans ships with the renderer and has Arial's metrics, so the layout is portable.
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"

CONFIG: dict[str, Any] = {
    "font": FONT,
    "background": "white",
    "view": {"stroke": None},
    "range": {"category": PALETTE},
    "mark": {"color": BLUE},
    "line": {"strokeWidth": 2},
    "text": {"color": DARK_GREY, "fontSize": 13},
    "bar": {"color": BLUE},
    "rule": {"color": GREY},
    "title": {"anchor": "start", "fontSize": 15, "color": DARK_GREY, "subtitleColor": GREY},
    "axis": {
        "labelFontSize": 13,
        "titleFontSize": 14,
        "titleFontWeight": "normal",
        "labelColor": DARK_GREY,
        "titleColor": DARK_GREY,
        "gridColor": GRID_GREY,
        "domainColor": GREY,
        "tickColor": GREY,
        "labelLimit": 260,
    },
    "axisX": {"grid": False, "tickCount": 6, "labelSeparation": 12},
    "axisY": {"domain": False, "ticks": False, "tickCount": 5, "labelPadding": 6},
    "legend": {
        "labelFontSize": 13,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "labelLimit": 240,
        "rowPadding": 4,
        "symbolOpacity": 1,
        "symbolStrokeWidth": 3,
    },
}
