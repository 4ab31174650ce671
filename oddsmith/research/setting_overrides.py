"""Overrides of settings, by the dotted keys that `--set` and a sweep take."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class SettingOverrides:
    """New values, grouped by the settings that they override. Keys have no group prefix."""

    strategy: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    costs: dict[str, Any] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Group `values` by the prefix "data.", "costs." or "run.". Other keys are the strategy's.

        Examples:
            >>> SettingOverrides.from_values({"model.alpha": 1, "run.stake": 5})
            SettingOverrides(strategy={'model.alpha': 1}, data={}, costs={}, run={'stake': 5})
        """
        overrides = cls()
        groups = {"data": overrides.data, "costs": overrides.costs, "run": overrides.run}
        for key, value in values.items():
            prefix, _, nested_key = key.partition(".")
            if prefix in groups and nested_key:
                groups[prefix][nested_key] = value
            else:
                overrides.strategy[key] = value
        return overrides
