"""Cross-validation splitters for hyperparameter tuning."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.model_selection import LeaveOneOut, ShuffleSplit, TimeSeriesSplit, check_cv

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError, make_unknown_name_error, require_columns

MAX_LEAVE_ONE_OUT_ROWS = 5_000
CV_NAMES = ("forward", "purged", "validation_set", "leave_one_out")
# For each value of `PurgedKFold.by`, the columns that identify a group, in order of precedence.
GROUP_COLUMNS = {"market": ["market_id"], "event": ["event_id", "market_id"]}

# The indices of the training rows and of the validation rows.
Fold = tuple[np.ndarray, np.ndarray]


class PurgedKFold(BaseEstimator):
    """K-fold splitter over blocks of time, which purges training rows whose labels overlap the block.

    From López de Prado (2018).

    Args:
        n_splits: The number of folds.
        embargo: Also exclude training rows for this duration after the block's last label is known.
        by: Also exclude the rows of each "market" or "event" that occurs in the block. None
            disables this.
        forward: Train only on labels that were known before the block.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import PriceChange, dataset
        >>> table = dataset([momentum("3d")], PriceChange("5d"), load(n_markets=50)).drop_nulls("label")
        >>> len(list(PurgedKFold(3, embargo="5d").split(table, groups=table)))
        3
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        embargo: str | None = "5d",
        by: str | None = "market",
        forward: bool = False,
    ) -> None:
        self.n_splits = n_splits
        self.embargo = embargo
        self.by = by
        self.forward = forward

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`. `X`, `y` and `groups` are ignored."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Generate the folds.

        Args:
            X: The features. Only the number of rows is used.
            y: Ignored.
            groups: A frame with each row's `time` and `known_at`, and the ids that `by` needs. The
                table from `dataset` has them all.

        Yields:
            The indices of the training rows and of the validation rows.
        """
        if not isinstance(groups, pl.DataFrame) or groups.height != len(X):
            raise OddsmithError(
                "PurgedKFold needs groups to be a frame with the time and known_at of each row.",
                "pass groups=table to fit, with the table from oddsmith.models.dataset(...).",
            )
        if not isinstance(self.n_splits, int) or self.n_splits < 2:
            raise OddsmithError(
                f"n_splits must be an integer of at least 2; got {self.n_splits!r}.",
                "use the default, n_splits=5.",
            )
        require_columns(groups.columns, ("time", "known_at"), "groups")
        timestamps = groups.select(pl.col("time", "known_at").dt.epoch("us"))
        if timestamps.null_count().sum_horizontal().item():
            raise OddsmithError(
                "groups has a null in time or known_at.", "drop the rows without a label."
            )
        time, known_at = (column.to_numpy() for column in timestamps)
        embargo = parse_duration(self.embargo) if self.embargo else 0
        group_codes = self._encode_groups(groups)
        first_block = 1 if self.forward else 0  # Block 0 has no earlier rows to train on.
        block_count = first_block + self.n_splits
        edges = np.quantile(time, np.linspace(0, 1, block_count + 1)[1:-1], method="lower")
        row_blocks = np.searchsorted(edges, time)
        for block_index in range(first_block, block_count):
            is_test = row_blocks == block_index
            if not is_test.any():
                continue
            is_train = (known_at <= time[is_test].min()) & ~is_test
            if not self.forward:
                is_train |= time > known_at[is_test].max() + embargo
            if group_codes is not None:
                test_counts = np.bincount(group_codes[is_test], minlength=group_codes.max() + 1)
                is_train &= (test_counts == 0)[group_codes]
            yield np.flatnonzero(is_train), np.flatnonzero(is_test)

    def _encode_groups(self, groups: pl.DataFrame) -> np.ndarray | None:
        """Return an integer code for the market or event of each row of `groups`."""
        if self.by is None:
            return None
        if self.by not in GROUP_COLUMNS:
            raise make_unknown_name_error("grouping", self.by, GROUP_COLUMNS)
        require_columns(groups.columns, GROUP_COLUMNS[self.by], "groups")
        id_columns = (groups[name] for name in GROUP_COLUMNS[self.by])
        ranks = (
            ids if ids.dtype == pl.UInt32 else ids.cast(pl.String).rank("dense")
            for ids in id_columns
        )
        # The first column gets even codes and the second odd ones, so they cannot collide.
        codes = pl.coalesce(2 * rank.cast(pl.Int64) + index for index, rank in enumerate(ranks))
        return pl.select(codes.fill_null(0)).to_series().to_numpy()


def iter_folds(cv: Any, row_count: int, y: np.ndarray, groups: Any) -> Iterator[Fold]:
    """Resolve an estimator's `cv` to a splitter, and split `row_count` rows with `y` and `groups`."""
    if cv is None or cv == "forward":
        if isinstance(groups, pl.DataFrame):
            cv = PurgedKFold(by=None, forward=True)
        else:
            cv = TimeSeriesSplit(min(5, row_count - 1))
    elif isinstance(cv, str):
        cv = {
            "purged": PurgedKFold(),
            "validation_set": ShuffleSplit(1, test_size=0.25, random_state=0),
            "leave_one_out": LeaveOneOut(),
        }[cv]
    if isinstance(cv, LeaveOneOut) and row_count > MAX_LEAVE_ONE_OUT_ROWS:
        raise OddsmithError(
            f"Leave-one-out takes at most {MAX_LEAVE_ONE_OUT_ROWS:,} rows; got {row_count:,}.",
            "use cv=10, which gives nearly the same estimate.",
        )
    return check_cv(cv).split(np.empty((row_count, 0)), y, groups)


def partition_by_membership(
    index_sets: list[np.ndarray], row_count: int
) -> list[tuple[np.ndarray, list[int]]]:
    """Partition `row_count` rows by how often they occur in each of `index_sets`.

    Returns:
        The row indices of each part, and its number of occurrences in each set. Rows that are in
        no set are omitted.
    """
    # Encode each row's occurrence counts as the digits of one mixed-radix integer.
    codes = np.zeros(row_count, dtype=np.int64)
    radices = []
    for indices in index_sets:
        counts = np.bincount(indices, minlength=row_count)
        radices.append(int(counts.max()) + 1)
        codes = codes * radices[-1] + counts
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return [
        (part, list(map(int, np.unravel_index(codes[part[0]], radices))))
        for part in parts
        if codes[part[0]]
    ]
