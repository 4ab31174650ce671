"""A numpy and numba backend for the built-in indicators. polars evaluates what it does not support.

polars has an overhead for each market in a grouped window, and computes every idle row of the grid.
This backend compiles each indicator's polars expression, so every formula is still written once.
"""
