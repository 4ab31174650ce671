"""Array conversion for numba kernels."""

import numpy as np
import polars as pl


def to_readonly_array(
    values: pl.Series | np.ndarray, dtype: type | None = np.float64
) -> np.ndarray:
    """Return `values` as a contiguous, read-only array of `dtype`.

    numba compiles a kernel again for each dtype, layout and writeable flag, so these are fixed.
    """
    array: np.ndarray = np.ascontiguousarray(values, dtype=dtype).view()
    array.flags.writeable = False
    return array
