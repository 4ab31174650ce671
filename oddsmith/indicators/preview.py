"""Evaluation of an indicator on a short list of prices, for checking it by hand."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.project import Project
from oddsmith.data_loaders import from_frames
from oddsmith.data_loaders.schema import PRICES, VOLUMES
from oddsmith.indicators.evaluation import compute

FIRST_DAY = date(2024, 1, 1)  # A Monday.
BAR_COLUMNS = (*PRICES, *VOLUMES, "vwap", "bid", "ask")
MARKET_COLUMNS = ("question", "category", "scheduled_end")


def try_on(indicator: pl.Expr, close: Sequence[float | None], **columns: Any) -> list[Any]:
    """Compute an indicator on one synthetic market with daily bars.

    The first day is Monday, 1 January 2024. The default volume is 100 shares a day. A day without
    a price or without volume has no bar, and therefore no value.

    Args:
        indicator: An indicator or a polars expression.
        close: The closing price of each day.
        columns: More bar columns of `from_frames`, such as `high`, `low` or `volume`, each as a list
            with one value per day; or the market's `question`, `category` or `scheduled_end`.

    Returns:
        The value on each day, rounded to four decimals, or None where it is missing.

    Examples:
        >>> from oddsmith.indicators import momentum
        >>> try_on(momentum("1d"), [0.40, 0.45, 0.43])
        [None, 0.05, -0.02]
    """
    metadata = {name: columns.pop(name) for name in MARKET_COLUMNS if name in columns}
    _validate_bar_columns({"close": close, **columns})
    if "volume_usd" not in columns:
        columns.setdefault("volume", 100)  # A first price of 0.5 without volume is a placeholder.
    days = [FIRST_DAY + timedelta(days=index) for index in range(len(close))]
    bars = pl.DataFrame({"market_id": "a", "stamp": days, "close": close, **columns}, strict=False)
    markets = pl.DataFrame({"market_id": "a", "created_at": FIRST_DAY, **metadata})
    # The filters or the holdout split of the user's project could exclude the market.
    empty_project = Project(Path.cwd())
    data = from_frames(bars, markets, project=empty_project, selection="complete")

    values_by_end_date = {
        time.date(): value for _, time, value in compute([indicator], data).rows()
    }
    values = [values_by_end_date.get(day + timedelta(days=1)) for day in days]
    # Adding 0.0 converts −0.0 to 0.0.
    return [round(value, 4) + 0.0 if isinstance(value, float) else value for value in values]


def _validate_bar_columns(columns: dict[str, Any]) -> None:
    for name, values in columns.items():
        if name not in BAR_COLUMNS:
            raise make_unknown_name_error("column", name, [*BAR_COLUMNS, *MARKET_COLUMNS])
        if not isinstance(values, list | tuple | np.ndarray | pl.Series) or len(values) == 0:
            raise OddsmithError(
                f"{name} must be a non-empty list of numbers; got {values!r}.",
                "pass one number for each day.",
            )
        if len(values) != len(columns["close"]):
            raise OddsmithError(
                f"{name} must have one value for each of the {len(columns['close'])} days; "
                f"got {len(values)}.",
                "pass a list with the same length as close.",
            )
