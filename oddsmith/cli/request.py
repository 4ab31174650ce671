"""Parsing of command-line arguments into a project, a data source and validated settings."""

import json
import re
import sys
from dataclasses import dataclass, replace
from typing import Any, Self

from oddsmith import strategies
from oddsmith._core.console import show_progress
from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project, find_project
from oddsmith.backtest import Costs, RunSettings, Strategy
from oddsmith.data_loaders import MarketData, load
from oddsmith.research.setting_overrides import SettingOverrides

_LITERALS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class DataRequest:
    """The data that a command loads. If `source` is None, it is the project's default source."""

    project: Project
    source: str | None
    options: dict[str, Any]

    @classmethod
    def from_arguments(
        cls, project: Project, source: str | None, freq: str | None, overrides: SettingOverrides
    ) -> Self:
        """Combine `--data` (`source`), `--freq` and the data `overrides` of `--set`."""
        if source == "" or (source is None and "source" not in project.get_defaults("data")):
            raise OddsmithError(
                "No data source was specified.", "pass --data quant-bench, or --data simulated."
            )
        return cls(project, source, overrides.data | ({"freq": freq} if freq else {}))

    def extend_to_present(self) -> Self:
        """Return a request for every open market, without the project's end date and holdout.

        Nothing is scored on this data, so loading it is not a holdout access.
        """
        data_defaults = {
            name: value
            for name, value in self.project.get_defaults("data").items()
            if name not in ("end", "holdout_after", "holdout_share")
        }
        tables = self.project.tables and self.project.tables | {"data": data_defaults}
        options = {"point_in_time": False} | self.options
        return replace(self, project=replace(self.project, tables=tables), options=options)

    def load(self) -> MarketData:
        return load(self.source, project=self.project, **self.options)

    def load_and_explain(self) -> MarketData:
        """Load the data, and print to stderr how a user's files were interpreted."""
        with show_progress():
            data = self.load()
        if len(data.reading) > 1:  # A single line only names a known layout.
            print(data.explain(), end="\n\n", file=sys.stderr)
        return data


@dataclass(frozen=True)
class RunRequest:
    """The strategy and settings of a command, validated before any data is loaded."""

    project: Project
    strategy: Strategy
    data: DataRequest
    costs: Costs
    run_settings: RunSettings

    @classmethod
    def parse(
        cls, strategy_name: str, source: str | None, freq: str | None, assignments: list[str]
    ) -> Self:
        """Resolve `strategy_name`, and apply the `--set` `assignments` to the project's defaults."""
        project = find_project()
        overrides = parse_assignments(assignments)
        return cls(
            project=project,
            strategy=strategies.find(strategy_name, project.root).with_params(overrides.strategy),
            costs=Costs(**project.get_defaults("costs") | overrides.costs),
            run_settings=RunSettings(**project.get_defaults("run") | overrides.run),
            data=DataRequest.from_arguments(project, source, freq, overrides),
        )

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `run`, `check` and `sweep`."""
        return {"project": self.project, "costs": self.costs, **dict(self.run_settings)}


def load_data(source: str | None, freq: str | None, assignments: list[str]) -> MarketData:
    """Load `source` for a command without a strategy. All `assignments` must start with "data."."""
    overrides = parse_assignments(assignments)
    invalid_keys = [*overrides.strategy, *overrides.costs, *overrides.run]
    if invalid_keys:
        raise OddsmithError(
            f"This command takes only data settings; got {invalid_keys[0]!r}.",
            'start the key with "data.", as in --set data.categories=sports.',
        )
    return DataRequest.from_arguments(find_project(), source, freq, overrides).load()


def parse_assignments(assignments: list[str]) -> SettingOverrides:
    """Parse the KEY=VALUE `assignments` of `--set`."""
    values = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not (key and separator):
            raise OddsmithError(
                f"--set must have the form KEY=VALUE; got {assignment!r}.",
                "write it like --set model.alpha=0.01.",
            )
        values[key] = parse_value(text)
    return SettingOverrides.from_values(values)


def parse_value(text: str) -> Any:
    """Parse `text` as a Boolean, None or JSON. Return any other text unchanged.

    >>> parse_value("True"), parse_value(".5"), parse_value("7d")
    (True, 0.5, '7d')
    """
    if text.lower() in _LITERALS:
        return _LITERALS[text.lower()]
    try:
        return json.loads(re.sub(r"^(-?)\.(?=\d)", r"\g<1>0.", text))
    except ValueError:
        return text
