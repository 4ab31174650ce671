"""The built-in strategies, one per module. Copy a module as a template for your own strategy."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.overrides import flatten_settings
from oddsmith._core.project import find_project
from oddsmith._core.settings import collect_nested_parameters
from oddsmith._core.user_modules import load_definition
from oddsmith.backtest import Strategy
from oddsmith.backtest.strategy.rule import as_strategy

__all__ = ["find", "get", "names"]


def names() -> list[str]:
    """List the built-in strategies.

    Returns:
        Their names, in alphabetical order.

    Examples:
        >>> "buy_favourites" in names()
        True
    """
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def get(name: str) -> Strategy:
    """Return a built-in strategy.

    Args:
        name: One of `names()`.

    Returns:
        The strategy with its default settings. Use `with_params` to change them.

    Examples:
        >>> get("buy_favourites").with_params(low=0.9).low
        0.9
    """
    if name not in names():
        raise make_unknown_name_error("strategy", name, names())
    strategy: Strategy = import_module(f"{__name__}.{name}").strategy
    return strategy.with_params(name=name, origin=name)


def find(name: str, root: Path | None = None) -> Strategy:
    """Return a built-in strategy, or load a strategy from a Python file.

    Args:
        name: One of `names()`, or the path of a .py file that defines the variable `strategy`.
        root: A directory that the file can import from, in addition to the file's directory. The
            default is the project root.

    Returns:
        The strategy. One from a file is named after the file, unless it sets a name.

    Examples:
        >>> from pathlib import Path
        >>> find("momentum", Path.cwd()).name
        'momentum'
    """
    if not name.lower().endswith(".py"):
        return get(name)
    strategy = as_strategy(load_definition(Path(name), "strategy", root or find_project().root))
    explicit_name = strategy.name if strategy.name != strategy.origin else None
    return strategy.with_params(name=explicit_name or Path(name).stem, origin=name)


def restore_strategy(
    settings: dict[str, Any], indicator_parameters: dict[str, Any], source: Path
) -> Strategy:
    """Load a saved strategy from its origin, and apply the saved settings that differ from it.

    Args:
        settings: The saved settings of the strategy, including `origin`.
        indicator_parameters: The saved arguments of its indicators, by dotted key.
        source: The directory with the saved copy of the user's source files.
    """
    origin = settings["origin"]
    if origin is None:
        raise OddsmithError(
            "This run's strategy was defined in a script or a notebook, so it cannot be reloaded.",
            "define it again, and pass it to oddsmith.research.rerun as strategy=....",
        )
    strategy = find(str(source / origin) if origin.endswith(".py") else origin, source)
    current = collect_nested_parameters(strategy)
    strategy = strategy.with_params(
        {
            key: value
            for key, value in indicator_parameters.items()
            if current.get(key, value) != value
        }
    )
    saved = flatten_settings(settings) | {"origin": strategy.origin}
    # The first pass changes each `kind`, which resets its nested settings. The second sets those.
    for _ in range(2):
        current = flatten_settings(strategy.model_dump(mode="json", fallback=repr))
        strategy = strategy.with_params(dict(_iter_overrides(saved, current)))
    return strategy


def _iter_overrides(saved: dict[str, Any], current: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the dotted keys and values that change the `current` settings to the `saved` ones.

    Features and universe rules are compared one by one, because not every indicator can be parsed
    from its name.
    """
    for key, saved_value in saved.items():
        current_value = current.get(key)
        if key in current and current_value == saved_value:
            continue
        field = key.rpartition(".")[2]
        if field == "universe" and current_value is not None:
            for rule_name, rule in saved_value.items():
                if current_value.get(rule_name, 0) != rule:
                    yield f"{key}.{rule_name}", rule
        elif (
            field == "features"
            and current_value is not None
            and len(current_value) == len(saved_value)
        ):
            for index, feature in enumerate(saved_value):
                if current_value[index] != feature:
                    yield f"{key}.{index}", feature
        else:
            yield key, saved_value
