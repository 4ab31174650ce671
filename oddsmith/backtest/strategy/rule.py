"""Rule strategies, whose target position is an expression."""

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith._core.user_modules import is_built_in
from oddsmith.backtest.strategy.base import Strategy, StrategyInputs, StrategyTraits
from oddsmith.backtest.strategy.positions import Positions, Unit
from oddsmith.data_loaders import MarketData
from oddsmith.engine.costs import Costs
from oddsmith.engine.settings import RunSettings
from oddsmith.indicators import Indicator
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.evaluation import cast_to_float, evaluate_indicators
from oddsmith.indicators.parser import Feature
from oddsmith.results import method


class RuleStrategy(Strategy):
    """A strategy whose target position, in stakes, is an expression.

    +1 holds the first outcome, −1 the second, 0 is flat, and null keeps the previous target. For a
    rule with parameters, subclass this, declare them as fields and override `position`. Like every
    `Strategy`, it also takes `name`, `origin` and `universe`.

    Attributes:
        rule: The expression for the position.
        unit: "stakes", or "shares" if the position is in shares.
        all_or_none: Whether the purchases in one event at one time must fill together or not at all.

    Examples:
        >>> from oddsmith.indicators import rsi
        >>> strategy = RuleStrategy(pl.when(rsi("7d") < 20).then(1), universe={"old": "age() >= 7"})
        >>> strategy.unit, list(strategy.universe)
        ('stakes', ['old'])
    """

    kind = "rule"
    positional = "rule"

    rule: Feature | None = None
    unit: Unit = "stakes"
    all_or_none: bool = False

    def position(self) -> pl.Expr:
        """Build the expression for the target position.

        Returns:
            The `rule` field, unless a subclass overrides this method.

        Examples:
            >>> from oddsmith.indicators import price
            >>> class BuyCheap(RuleStrategy):
            ...     max_price: float = 0.3
            ...     def position(self):
            ...         return pl.when(price() < self.max_price).then(1)
        """
        if self.rule is None:
            raise OddsmithError(
                f"{type(self).__name__} has no rule.", "pass rule=..., or override position()."
            )
        return self.rule

    def decide(self, data: MarketData, costs: Costs, account: RunSettings) -> Positions:
        (stakes,) = evaluate_indicators([self._get_position()], data)
        return Positions(data, cast_to_float(stakes), unit=self.unit, all_or_none=self.all_or_none)

    def expressions(self) -> list[Indicator]:
        return [self._get_position()]

    def get_inputs(self, run_settings: RunSettings) -> StrategyInputs:
        return StrategyInputs([self._get_position()])

    def get_traits(self) -> StrategyTraits:
        overrides_decide = not is_built_in(type(self).decide)
        return StrategyTraits(
            parts=(self,), has_user_code=overrides_decide, may_read_any_column=overrides_decide
        )

    def describe(self) -> list[str]:
        sentences = [method.describe_positions("a rule", self.unit)]
        if self.all_or_none:
            sentences.append("The purchases in one event fill together, or not at all.")
        return sentences

    def _build_expressions(self, run_settings: RunSettings) -> Indicator:
        return self._get_position()

    def _get_position(self) -> Indicator:
        frozen = self._frozen_expressions
        return as_indicator(self.position()) if frozen is None else frozen


def as_strategy(value: object) -> Strategy:
    """Return `value` if it is a `Strategy`, or wrap it in a `RuleStrategy` if it is an expression."""
    if isinstance(value, Strategy):
        return value
    if isinstance(value, pl.Expr):
        return RuleStrategy(rule=value)
    if isinstance(value, type) and issubclass(value, Strategy):
        raise OddsmithError(
            f"{value.__name__} is a class, not an instance.", f"instantiate it: {value.__name__}()."
        )
    raise OddsmithError(
        f"strategy must be a Strategy or a polars expression; got {type(value).__name__}.",
        "use a RuleStrategy, ModelStrategy or CallbackStrategy, or an expression for the position.",
    )
