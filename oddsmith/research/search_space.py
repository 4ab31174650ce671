"""The search space of a sweep, and the points that are taken from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith._core.errors import OddsmithError

MAX_TRIALS = 10_000


@dataclass(frozen=True)
class Range:
    """An interval for a random search to sample. It gives integers if both bounds are integers.

    Attributes:
        low: The lower bound.
        high: The upper bound.
        log: Sample uniformly on a logarithmic scale, which suits a penalty.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.research import sweep
        >>> data = load("simulated", n_markets=50)
        >>> space = {"threshold": Range(0.01, 0.2)}
        >>> sweep(strategies.get("momentum"), data, space, random=3, workers=1).trials.height
        3
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise OddsmithError(
                f"low must be less than high, and positive if log=True; got {self}.",
                "put the lower bound first, as in Range(0.01, 0.1).",
            )

    def rvs(self, random_state: np.random.RandomState) -> float:
        """Return one sample. scikit-learn's `ParameterSampler` requires this method name."""
        is_integer = isinstance(self.low, int) and isinstance(self.high, int)
        upper_bound = self.high + 1 if is_integer else self.high
        if self.log:
            value = math.exp(random_state.uniform(math.log(self.low), math.log(upper_bound)))
        else:
            value = random_state.uniform(self.low, upper_bound)
        return math.floor(value) if is_integer else float(f"{value:.4g}")


Space = Mapping[str, Sequence[Any] | Range]


def generate_points(space: Space, sample_count: int | None, seed: int) -> list[dict[str, Any]]:
    """Return the full grid of `space`, or up to `sample_count` distinct points drawn with `seed`."""
    from sklearn.model_selection import ParameterGrid, ParameterSampler

    # scikit-learn sorts the keys, so indexes as keys preserve the order of `space`.
    dimensions = {
        index: _validate_dimension(key, values, sample_count)
        for index, (key, values) in enumerate(space.items())
    }
    if not dimensions:
        raise OddsmithError(
            "space must have at least one setting to vary; got none.",
            "pass --vary window=3d,7d, for example.",
        )
    grid_size = math.prod(
        math.inf if isinstance(values, Range) else len(values) for values in dimensions.values()
    )
    trial_count = grid_size if sample_count is None else sample_count
    if not 1 <= trial_count <= MAX_TRIALS:
        raise OddsmithError(
            f"A sweep must have from 1 to {MAX_TRIALS:,} trials; got {trial_count:,}.",
            "vary fewer values, or sample the grid with --random.",
        )
    if sample_count is None:
        candidates = ParameterGrid(dimensions)
    else:  # Oversample, because a range can give duplicates.
        draw_count = min(20 * sample_count, grid_size)
        candidates = ParameterSampler(dimensions, draw_count, random_state=seed)

    distinct_points: dict[str, dict[str, Any]] = {}
    for candidate in candidates:
        point = {key: candidate[index] for index, key in enumerate(space)}
        distinct_points.setdefault(repr(point), point)
        if len(distinct_points) == trial_count:
            break
    return list(distinct_points.values())


def _validate_dimension(key: str, values: Any, sample_count: int | None) -> list[Any] | Range:
    if isinstance(values, Range) and sample_count is not None:
        return values
    is_sequence = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
    if not is_sequence or len(values) == 0:
        raise OddsmithError(
            f"The values of {key} must be a non-empty list, or a range if random is set; "
            f"got {values!r}.",
            "pass --vary window=3d,7d, or --vary threshold=0.01..0.1 --random 50.",
        )
    return [value.item() if isinstance(value, np.generic) else value for value in values]
