"""The only module that imports vectorbt. It does so lazily, because the import takes seconds."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
import polars as pl
from numba import njit
from numba.core.dispatcher import Dispatcher
from numba.extending import overload

# vectorbt rejects a price of 0, at which a losing outcome settles.
MIN_PRICE = 1e-12


def execute_order(
    cash: float, held_shares: float, shares: float, price: float, fee: float
) -> tuple[float, float]:
    """Buy `shares` with vectorbt, or sell if `shares` is negative.

    vectorbt's fees and slippage are fractions of the notional, so the caller passes the final
    `price` and the `fee` in dollars.

    Returns:
        The new cash balance and the number of shares traded.
    """
    return _get_implementation()(cash, held_shares, shares, price, fee)


def build_portfolio(
    midnights: pl.Series,
    labels: pl.DataFrame,
    closes: pl.DataFrame,
    trades: pl.DataFrame,
    initial_cash: float,
) -> Any:
    """Build a daily `vectorbt.Portfolio` with shared cash from executed trades.

    Args:
        midnights: The timestamp of each row.
        labels: One row for each column of the portfolio.
        closes: `day`, `column` and `close`.
        trades: `day`, `column`, `shares`, `price` and `fee`, in chronological order.
        initial_cash: The opening balance.
    """
    import pandas as pd
    import vectorbt as vbt
    from vectorbt.portfolio import enums

    index = pd.DatetimeIndex(midnights.to_numpy(), name="time").tz_localize("UTC")
    close_matrix = np.full((len(index), labels.height), np.nan)
    close_matrix[closes["day"], closes["column"]] = closes["close"].clip(MIN_PRICE)
    close = pd.DataFrame(close_matrix, index, labels.to_pandas().set_index(labels.columns).index)
    close = close.ffill().bfill()

    orders = np.empty(trades.height, enums.order_dt)
    orders["id"] = range(len(orders))
    orders["col"] = trades["column"]
    orders["idx"] = trades["day"]
    orders["size"] = trades["shares"].abs()
    orders["price"] = trades["price"].clip(MIN_PRICE)
    orders["fees"] = trades["fee"]
    orders["side"] = np.where(trades["shares"] > 0, enums.OrderSide.Buy, enums.OrderSide.Sell)
    wrapper = vbt.ArrayWrapper.from_obj(close, freq="1D", group_by=True)
    empty_logs = np.empty(0, enums.log_dt)
    return vbt.Portfolio(
        wrapper, close, orders, empty_logs, np.array([initial_cash]), cash_sharing=True
    )


@overload(execute_order)
def _compile_execute_order(cash, held_shares, shares, price, fee):  # type: ignore[no-untyped-def]
    return _get_implementation()


@cache
def _get_implementation() -> Callable[[float, float, float, float, float], tuple[float, float]]:
    from vectorbt.portfolio import enums, nb

    buy_nb = _clone_kernel(nb.buy_nb)
    sell_nb = _clone_kernel(nb.sell_nb)
    order_state = enums.ExecuteOrderState
    long_only = enums.Direction.LongOnly

    def execute(cash, held_shares, shares, price, fee):  # type: ignore[no-untyped-def]
        before = order_state(cash, held_shares, 0.0, cash)
        if shares > 0:
            after, _ = buy_nb(before, shares, price, long_only, 0.0, fee)
        else:
            after, _ = sell_nb(before, -shares, price, long_only, 0.0, fee)
        return after.cash, after.position - held_shares

    return execute


@cache
def _clone_kernel(kernel: Any) -> Any:
    """Return a copy of vectorbt's `kernel` that is compiled as a function of this module.

    Loading cached machine code imports the module of every function in it. With the copy, only the
    process that compiles the engine imports vectorbt.
    """
    if not isinstance(kernel, Dispatcher):
        return kernel
    function = kernel.py_func
    referenced = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    helpers = {
        name: _clone_kernel(value)
        for name, value in referenced.items()
        if isinstance(value, Dispatcher)
    }
    namespace = function.__globals__ | helpers | {"__name__": __name__}
    return njit(FunctionType(function.__code__, namespace, argdefs=function.__defaults__))
