"""The sentences that describe a strategy's method. Each list item is one sentence."""

from collections.abc import Mapping

from oddsmith._core.durations import spell_out_durations
from oddsmith.models import WalkForward
from oddsmith.models.targets.base import TargetDescription


def describe_positions(means: str, unit: str = "stakes") -> str:
    """Return the sentence for a strategy whose positions are set by `means`, such as "a rule"."""
    return f"Positions are set by {means}, in {unit} of either outcome, at each traded bar."


def describe_model(model_kind: str, target: TargetDescription, schedule: WalkForward) -> list[str]:
    """Return the sentences on what a model forecasts, and when it is refitted."""
    window = f"in the last {spell_out_durations(schedule.window)}" if schedule.window else "by then"
    return [
        f"The model ({model_kind.replace('_', ' ')}) forecasts {target.subject}.",
        f"It is first fitted after {spell_out_durations(schedule.min_train)}, and again every "
        f"{spell_out_durations(schedule.refit_every)}.",
        f"Each refit imputes, scales, tunes and trains on the labels that became known {window}, "
        "and on nothing else.",
    ]


def describe_bets(
    min_price: float, max_price: float, sizing_kind: str, target: TargetDescription
) -> list[str]:
    """Return the sentences on when a model's bets are entered, and how they are sized and closed."""
    holding = (
        "left after the horizon unless renewed" if target.holding_period else "held to settlement"
    )
    sizings = {"flat": "of a fixed size", "kelly": "sized by a fraction of Kelly's rule"}
    sizing = sizings.get(sizing_kind, f'sized by the rule "{sizing_kind}"')
    return [
        f"A bet is entered where the price is between {min_price:g} and {max_price:g} and the "
        "forecast's edge beats the costs.",
        f"It is {sizing}, and {holding}.",
    ]


def describe_rules(rules: Mapping[str, object]) -> list[str]:
    """Return the sentence on a strategy's universe `rules`, if it has any."""
    if not rules:
        return []
    items = "; ".join(f"{name} ({rule})" for name, rule in rules.items())
    return [f"Bets are entered only on bars that meet each of these rules: {items}."]
