"""The results of hyperparameter tuning, as tables."""

from typing import NamedTuple

import polars as pl


class TuningPath(NamedTuple):
    """Validation losses and coefficients along the tuned parameter, with the others held fixed.

    The first column of each table is the tuned parameter.

    Attributes:
        curve: Each candidate's validation `loss` and `standard_error`. Boolean columns mark the
            `minimum`, the simplest candidate within one standard error of it (`one_error`), and the
            selected candidate (`chosen`).
        coefficients: Each candidate's `coefficient` per standard deviation of each `feature`.
    """

    curve: pl.DataFrame
    coefficients: pl.DataFrame

    @property
    def parameter(self) -> str:
        """The name of the tuned parameter."""
        return self.curve.columns[0]

    def get_parameter_value(self, choice: str) -> float:
        """Return the parameter's value at `choice`: "minimum", "one_error" or "chosen"."""
        return float(self.curve.filter(choice)[self.parameter][0])
