"""Figures, tables and number formats, in one consistent style."""

from oddsmith.charts.figure import Figure
from oddsmith.charts.layers import labelled_bars, name_axis, number_axis
from oddsmith.charts.number_format import dollars
from oddsmith.charts.table import Table

__all__ = ["Figure", "Table", "dollars", "labelled_bars", "name_axis", "number_axis"]
