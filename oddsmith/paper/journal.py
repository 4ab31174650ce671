"""The append-only record of a paper account.

journal/account.json has the frozen settings, and journal/code the frozen source files.
journal/steps has a numbered directory for each step, with its new data and ledger rows.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.files import write_atomically
from oddsmith._core.serialization import (
    Record,
    compute_digest,
    read_text,
    read_versioned_json,
    write_json,
)
from oddsmith.backtest import Costs, RunSettings
from oddsmith.data_loaders import BarColumn
from oddsmith.data_loaders.metadata import DataDescription

JOURNAL_VERSION = 1
FillMode = Literal["book", "bars"]


class FrozenSettings(Record):
    """The settings that were fixed when the account started.

    Attributes:
        code: A digest of each of the user's source files.
        home: The project root, relative to the account's directory if that is inside it.
        daily_pnl, return_per_dollar: The backtest's means.
    """

    strategy: dict[str, Any]
    indicator_parameters: dict[str, Any]
    code: dict[str, str]
    costs: Costs
    run: RunSettings
    fills: FillMode
    data: DataDescription
    extra_columns: dict[str, BarColumn]
    home: str
    daily_pnl: float
    return_per_dollar: float | None


class Step(Record):
    """One step, at which the strategy knew all up to `end`.

    Attributes:
        ran_at: By the venue's clock, or else by this machine's.
        late_bars: The bars that the source added after their step had run. They are not used.
    """

    end: datetime
    ran_at: datetime
    late_bars: int = 0


@dataclass
class Journal:
    """The `journal` directory of an account."""

    directory: Path

    @classmethod
    def open(cls, account_directory: Path) -> Journal:
        if not (account_directory / "journal" / "account.json").is_file():
            raise OddsmithError(
                f"{account_directory} is not a paper account.",
                "name the directory that `oddsmith paper start` wrote.",
            )
        return cls(account_directory / "journal")

    @classmethod
    def create(cls, directory: Path, frozen: FrozenSettings, code: dict[str, str]) -> Journal:
        """Write a journal without steps in the new `directory`, with the source files in `code`."""
        write_json(directory / "account.json", _serialize_record(frozen))
        for name, text in code.items():
            (directory / "code" / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / "code" / name).write_text(text, encoding="utf-8")
        return cls(directory)

    @cached_property
    def frozen(self) -> FrozenSettings:
        return FrozenSettings.model_validate(
            read_versioned_json(self.directory / "account.json", JOURNAL_VERSION)
        )

    def verify_code(self) -> Path:
        """Return the directory of the frozen source files, or raise if one has changed."""
        for name, expected in self.frozen.code.items():
            file = self.directory / "code" / name
            if compute_digest(read_text(file)) != expected:
                raise OddsmithError(
                    f"{file} has changed since the account started.",
                    "undo that. To try the change, start another account with it.",
                )
        return self.directory / "code"

    def read_steps(self) -> list[Step]:
        files = (directory / "step.json" for directory in self._list_step_directories())
        return [Step.model_validate(read_versioned_json(file, JOURNAL_VERSION)) for file in files]

    def read_table(self, name: str) -> pl.DataFrame:
        """Return the rows that all steps have added to the table `name`, oldest first."""
        try:
            files = [directory / f"{name}.parquet" for directory in self._list_step_directories()]
            return pl.read_parquet(files, glob=False)
        except (OSError, ValueError, pl.exceptions.PolarsError) as error:
            raise self._create_corruption_error(summarize_error(error)) from error

    def append_step(self, step: Step, tables: dict[str, pl.DataFrame]) -> None:
        """Write `step` and its `tables` atomically. The caller holds the account's lock."""
        with write_atomically(
            self.directory / "steps" / f"{len(self._list_step_directories()):06}"
        ) as directory:
            write_json(directory / "step.json", _serialize_record(step))
            for name, table in tables.items():
                table.write_parquet(directory / f"{name}.parquet")

    def _list_step_directories(self) -> list[Path]:
        directories = sorted(self.directory.glob("steps/" + "[0-9]" * 6))
        if directories and int(directories[-1].name) != len(directories) - 1:
            raise self._create_corruption_error("a step is missing")
        return directories

    def _create_corruption_error(self, reason: str) -> OddsmithError:
        return OddsmithError(
            f"The journal in {self.directory} is damaged ({reason}).", "restore it from a copy."
        )


def _serialize_record(record: Record) -> dict[str, Any]:
    return {"format_version": JOURNAL_VERSION, **record.model_dump(mode="json")}
