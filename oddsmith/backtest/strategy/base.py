"""The base class of all strategies, and what a strategy declares about itself."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field, PrivateAttr, field_validator

from oddsmith._core.errors import OddsmithError
from oddsmith._core.settings import Settings
from oddsmith._core.user_modules import is_built_in
from oddsmith.backtest.strategy.positions import Decisions
from oddsmith.data_loaders import MarketData
from oddsmith.engine.costs import Costs
from oddsmith.engine.settings import RunSettings
from oddsmith.indicators import Indicator
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.description import filter_computable, find_named_indicators
from oddsmith.indicators.evaluation import evaluate_at_rows
from oddsmith.indicators.parser import Feature
from oddsmith.results import method
from oddsmith.results.bets import create_inputs_table


@dataclass(frozen=True, eq=False, kw_only=True)
class StrategyTraits:
    """How sweeps and challenges must treat a strategy. The defaults are safe for any `decide`.

    Attributes:
        parts: The strategy itself, then all strategies nested in it.
        runs_python: Whether it mostly executes Python code, so that a sweep uses processes.
        has_user_code: Whether it runs user code, other than expressions, that could look ahead.
        may_read_any_column: Whether it can read columns that `expressions` and `get_inputs` omit.
        forecast_key: Equal for strategies with the same forecasts, which a sweep then reuses.
    """

    parts: tuple[Strategy, ...]
    runs_python: bool = False
    has_user_code: bool = True
    may_read_any_column: bool = True
    forecast_key: Hashable = None


class StrategyInputs(NamedTuple):
    """The expressions that a strategy evaluates, in addition to its universe rules.

    Attributes:
        indicators: Evaluated on each bar of the universe.
        signal_formulas: Evaluated on a model's signals, so they have no values in advance.
        parts: Strategies that it runs, each with its own universe rules.
    """

    indicators: Sequence[Indicator] = ()
    signal_formulas: Sequence[Indicator] = ()
    parts: Sequence[Strategy] = ()


class Strategy(Settings):
    """The base class of all strategies. A subclass declares fields and implements `decide`.

    Attributes:
        name: The title of its reports.
        origin: The built-in name or the file that defines it, from which a saved run is rerun.
        universe: Universe rules by name, each an expression or its text, as in
            {"old": "age() >= 7"}. The strategy trains and buys only on bars that meet every rule.
            A value of None disables the project's rule of that name.

    Examples:
        >>> from oddsmith.backtest import Positions, run
        >>> from oddsmith.data_loaders import load
        >>> class AlwaysFirst(Strategy):
        ...     def decide(self, data, costs, account):
        ...         return Positions(data, [1] * data.universe().height)
        >>> run(AlwaysFirst(), load("simulated", n_markets=20)).fills["outcome"].unique().to_list()
        [0]
    """

    name: str | None = None
    origin: str | None = None
    universe: dict[str, Feature | None] = Field(default_factory=dict)

    # Set by `freeze`. `with_params` does not copy it.
    _frozen_expressions: Any = PrivateAttr(default=None)

    @field_validator("universe", mode="before")
    @classmethod
    def _validate_universe(cls, rules: object) -> object:
        if not isinstance(rules, dict):
            raise OddsmithError(
                f"must be a dict in which each rule has a name; got {type(rules).__name__}.",
                'write {"old": "age() > 7"}, or --set "universe.old=age() > 7".',
            )
        return rules

    @abstractmethod
    def decide(self, data: MarketData, costs: Costs, account: RunSettings) -> Decisions:
        """Compute the target positions. `run` then places the orders.

        Args:
            data: The market data, with the universe rules applied.
            costs: The transaction costs of the run.
            account: The run's settings, such as `stake` and `initial_cash`.

        Returns:
            `Positions`, with a value for each row of `data.universe()`.
        """

    def expressions(self) -> Sequence[pl.Expr]:
        """List the indicators and rules that the strategy computes.

        Returns:
            The expressions that reports list and that `check` tests for look-ahead.
        """
        return []

    def describe(self) -> list[str]:
        """Describe the strategy for the Method section of a report.

        Returns:
            Sentences, each of which is also a bullet point on a slide.
        """
        return [method.describe_positions(f'a strategy of the kind "{self.kind}"')]

    def compute_bet_inputs(
        self, rows: np.ndarray, data: MarketData, decisions: Decisions
    ) -> pl.DataFrame:
        """Return the indicator values at `rows` of the universe, in `create_inputs_table`'s format."""
        named_indicators = find_named_indicators(map(as_indicator, self.expressions()), data)
        table = pl.DataFrame(
            evaluate_at_rows(filter_computable(named_indicators, data), data, rows)
        )
        numeric = table.select(pl.selectors.numeric() | pl.selectors.boolean()).cast(pl.Float64)
        values = numeric.to_numpy().reshape(len(rows), numeric.width)
        return create_inputs_table(numeric.columns, values, np.full(values.shape, np.nan))

    def get_universe_rules(self) -> dict[str, Indicator]:
        """Return the universe rules that are not disabled, by name."""
        rules = self.universe.items()
        return {name: as_indicator(rule) for name, rule in rules if rule is not None}

    def get_traits(self) -> StrategyTraits:
        """Return how sweeps and challenges must treat this strategy."""
        return StrategyTraits(parts=(self,))

    def get_inputs(self, run_settings: RunSettings) -> StrategyInputs:
        """Return what `decide` evaluates. A sweep identifies a trial by those values."""
        return StrategyInputs([as_indicator(expression) for expression in self.expressions()])

    def freeze(self, run_settings: RunSettings) -> Self:
        """Return a copy whose expressions are already built, from the files as they are now."""
        if not is_built_in(type(self).decide):  # It could call `model_copy`, which keeps them.
            return self
        frozen = self.model_copy()
        frozen._frozen_expressions = frozen._build_expressions(run_settings)
        return frozen

    def _build_expressions(self, run_settings: RunSettings) -> Any:
        """Call the method in which a subclass builds its expressions, for `freeze` to store."""
        return None
