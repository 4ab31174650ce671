"""Overrides of nested settings, addressed by dotted keys such as "model.alpha"."""

import copy
import re
from collections.abc import Iterable, Mapping
from typing import Any

from oddsmith._core.errors import OddsmithError, make_unknown_name_error


def flatten_settings(serialized: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert `serialized` settings to the dotted keys that `with_params` and `--set` accept.

    >>> flatten_settings({"kind": "model", "sizing": {"kind": "top_n", "n": 5}})
    {'sizing': 'top_n', 'sizing.n': 5}
    """
    flat_settings: dict[str, Any] = {}
    for name, value in serialized.items():
        if _is_serialized_settings(value):
            if value["kind"] != name:  # "walk_forward=walk_forward" would be redundant.
                flat_settings[prefix + name] = value["kind"]
            flat_settings |= flatten_settings(value, f"{prefix}{name}.")
        elif isinstance(value, list) and value and all(map(_is_serialized_settings, value)):
            flat_settings |= flatten_settings(to_indexed_dict(value), f"{prefix}{name}.")
        elif name != "kind":
            flat_settings[prefix + name] = value
    return flat_settings


def parse_list(value: Any) -> Any:
    """Convert a number or comma-separated text to a list. Return any other `value` unchanged.

    A comma inside brackets or quotes is not a separator.

    >>> parse_list("macd(3d, 7d), 'a, b', 12"), parse_list(12)
    (['macd(3d, 7d)', "'a, b'", '12'], [12])
    """
    if isinstance(value, int | float):
        return [value]
    if not isinstance(value, str):
        return value
    items = [""]
    bracket_depth = 0
    for token in re.findall(r"""\B"[^"]*"|\B'[^']*'|.""", value, re.DOTALL):
        bracket_depth += (token in "([") - (token in ")]")
        if token == "," and bracket_depth <= 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items]


def to_indexed_dict(values: Iterable[Any]) -> dict[str, Any]:
    """Key `values` by "0", "1" and so on, as dotted keys address the items of a sequence."""
    return {str(index): value for index, value in enumerate(values)}


def apply_overrides(value: Any, name: str, overrides: dict[str, Any]) -> Any:
    """Return a copy of `value` with `overrides` applied.

    Args:
        value: A dict, a tuple, an object with `with_params`, or a scikit-learn estimator.
        name: The dotted key of `value`, for error messages.
        overrides: New values, by dotted keys that are relative to `value`.
    """
    if isinstance(value, dict):
        return _override_dict(value, name, overrides)
    if isinstance(value, tuple):
        return _override_tuple(value, name, overrides)
    if hasattr(value, "with_params"):
        return value.with_params(overrides)
    if hasattr(value, "set_params"):
        return _override_estimator(value, overrides)
    raise OddsmithError(f"{name} has no setting {next(iter(overrides))!r}.", f"set {name} itself.")


def _override_dict(items: dict[str, Any], name: str, overrides: dict[str, Any]) -> dict[str, Any]:
    """Copy `items`. A key without a dot sets an item, and one with a dot overrides part of it."""
    new_items = items | {key: value for key, value in overrides.items() if "." not in key}
    for item_name in dict.fromkeys(key.partition(".")[0] for key in overrides if "." in key):
        if item_name not in new_items:
            raise make_unknown_name_error(f"item of {name}:", item_name, new_items)
        item_overrides = {
            key.partition(".")[2]: value
            for key, value in overrides.items()
            if key.startswith(f"{item_name}.")
        }
        new_items[item_name] = apply_overrides(
            new_items[item_name], f"{name}.{item_name}", item_overrides
        )
    return new_items


def _override_tuple(
    values: tuple[Any, ...], name: str, overrides: dict[str, Any]
) -> tuple[Any, ...]:
    items = to_indexed_dict(values)
    unknown_keys = [key for key in overrides if key.partition(".")[0] not in items]
    if unknown_keys:
        choices = [f"{index} for {getattr(item, 'name', item)}" for index, item in items.items()]
        raise OddsmithError(
            f"{name}.{unknown_keys[0]} has no valid index into {name}.",
            f"indices count from 0: {', '.join(choices)}.",
        )
    return tuple(_override_dict(items, name, overrides).values())


def _override_estimator(estimator: Any, overrides: dict[str, Any]) -> Any:
    parameters = {key.replace(".", "__"): value for key, value in overrides.items()}
    valid_names = estimator.get_params()
    for name in parameters:
        if name not in valid_names:
            raise make_unknown_name_error(f"{type(estimator).__name__} setting", name, valid_names)
    return copy.deepcopy(estimator).set_params(**parameters)


def _is_serialized_settings(value: Any) -> bool:
    return isinstance(value, dict) and "kind" in value
