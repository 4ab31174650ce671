"""Helpers that the indicator tests share."""

import numpy as np
import polars as pl

from oddsmith.indicators import compute


def compute_list(expression, data):
    return compute([expression], data).to_series(2).to_list()


def compute_array(expression, data):
    return compute([expression], data).to_series(2).cast(pl.Float64).to_numpy()


def assert_same_values(actual, expected, data):
    np.testing.assert_allclose(
        compute_array(actual, data), compute_array(expected, data), atol=1e-8
    )
