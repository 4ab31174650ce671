"""The settings of a run: the account, its risk limits and its order rules."""

from pydantic import Field

from oddsmith._core.settings import Duration, Settings


class RunSettings(Settings):
    """The options of `run`. Amounts are in dollars.

    Attributes:
        initial_cash: The account's opening balance.
        stake: The value of a position of size 1 at the time of the decision.
        max_per_market: The maximum cost of the position in one market.
        max_total: The maximum total cost of all open positions.
        order_life: How long an order stays open before it expires.
        max_overspend: The maximum cost of a purchase, as a multiple of its cost at the decision.
        stop_loss: Exit a position when its price falls this far below the entry price.
        take_profit: Exit a position when its price rises this far above the entry price.
        trailing_stop: Exit a position when its price falls this far below its peak since the entry.
        seed: The random seed of the bootstrap and the placebo.

    Examples:
        >>> RunSettings(stake=50).initial_cash
        100000
    """

    kind = "run"

    initial_cash: float = Field(default=100_000, gt=0, le=1e10)
    stake: float = Field(default=100, gt=0)
    max_per_market: float | None = Field(default=None, gt=0)
    max_total: float | None = Field(default=None, gt=0)
    order_life: Duration = "3d"
    max_overspend: float = Field(default=1.25, ge=1)
    stop_loss: float | None = Field(default=None, gt=0, lt=1)
    take_profit: float | None = Field(default=None, gt=0, lt=1)
    trailing_stop: float | None = Field(default=None, gt=0, lt=1)
    seed: int = Field(default=0, ge=0)
