"""The values that placeholders resolve to: numbers, texts, equations and exhibits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.charts import dollars
from oddsmith.charts.exhibit import Exhibit
from oddsmith.charts.number_format import format_number
from oddsmith.reports import template_values
from oddsmith.reports.equations import get_equations
from oddsmith.reports.exhibits.registry import (
    BUILTIN_EXHIBIT_NAMES,
    MULTI_RUN_EXHIBITS,
    SINGLE_RUN_EXHIBITS,
    SWEEP_EXHIBITS,
)
from oddsmith.reports.user_exhibits import BuiltExhibit
from oddsmith.results.run_record import RunRecord


class NotApplicableError(Exception):
    """The placeholder `name` is valid, but these runs have no value for it: r2_os for a rule."""

    def __init__(self, name: str, *, is_exhibit: bool = False) -> None:
        self.name = name
        self.is_exhibit = is_exhibit


@dataclass(eq=False)
class ReportContext:
    """The runs of one report. A `run` argument is a number from 1, or one of `run_names`.

    Attributes:
        results: The runs. The first is the main run.
        run_names: The directory name of each saved run, or the strategy name of an unsaved one.
        user_exhibits: The user-defined exhibits of the main run, by name.
    """

    results: Sequence[RunRecord]
    run_names: Sequence[str] = ()
    user_exhibits: Mapping[str, BuiltExhibit] = field(default_factory=dict)
    _exhibit_cache: dict[tuple[str, int], Exhibit | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if conflicts := self.user_exhibits.keys() & BUILTIN_EXHIBIT_NAMES:
            raise OddsmithError(
                f"{min(conflicts)} is the name of a built-in exhibit.",
                "give your exhibit another title.",
            )
        self._exhibit_names = (*BUILTIN_EXHIBIT_NAMES, *self.user_exhibits)
        self._get_texts = cache(self._build_texts)

    @property
    def simulated(self) -> bool:
        """Whether any run used simulated data."""
        return any(result.findings.trial.simulated for result in self.results)

    def get_text(self, name: str) -> str:
        """Return the main run's text for the placeholder `name`."""
        return str(self._get_texts(0)[name])

    def get_value(self, name: str, run: object) -> tuple[float | str | list[str] | None, str]:
        """Return the value of the placeholder `name` for `run`, and its default format.

        The value is None for a number that is undefined, such as a Sharpe ratio without trades.
        """
        run_index = self._find_run_index(run)
        numbers = template_values.get_numbers(self.results[run_index])
        texts = self._get_texts(run_index)
        if name in numbers:
            default_format = "," if isinstance(numbers[name], int) else ",.2f"
            return numbers[name], template_values.NUMBER_FORMATS.get(name, default_format)
        if texts.get(name) is not None:
            return texts[name], ""
        if name in texts or name in template_values.MODEL_NUMBER_NAMES:
            raise NotApplicableError(name)
        if name in self._exhibit_names:
            raise OddsmithError(f"{name} is an exhibit.", f'write {{{{ exhibit("{name}") }}}}.')
        known_names = [*numbers, *texts, "key_figures", "references"]
        raise make_unknown_name_error("placeholder", name, known_names)

    def get_equation(self, name: str, run: object) -> str:
        """Return the LaTeX of the equation `name` for `run`."""
        equations = get_equations(self.results[self._find_run_index(run)].findings)
        if name not in equations:
            raise make_unknown_name_error("equation", name, equations)
        if (latex := equations[name]) is None:
            raise NotApplicableError(name)
        return latex

    def get_key_metrics(self, run: object) -> list[tuple[str, str]]:
        """Return the label and the formatted value of each metric on the cover, for `run`."""
        findings = self.results[self._find_run_index(run)].findings
        trial = findings.trial
        # The return and the drawdown are both relative to the entire account.
        metrics = [
            ("P&L after costs", dollars(trial.pnl)),
            (f"Return on ${trial.initial_cash:,.0f}", format_number(trial.total_return, "+.2%")),
            ("Maximum drawdown", format_number(trial.max_drawdown, ".2%")),
            ("Sharpe ratio", format_number(trial.sharpe, ".2f")),
            ("Bets", f"{findings.performance.n_bets:,}"),
            ("Win rate", format_number(findings.performance.win_rate, ".0%")),
            ("Test of P&L > 0", format_number(findings.evidence.pnl_p_corrected, "p")),
        ]
        if trial.model is None:
            return [*metrics, ("Markets traded", f"{trial.n_markets_traded:,}")]
        r2_label = f"R²_OS vs {trial.model.target.benchmark}"
        return [*metrics, (r2_label, format_number(trial.r2_os, "+.3%"))]

    def get_exhibit(self, name: str, run: object = 1) -> tuple[str, Exhibit]:
        """Return the file stem of the exhibit `name` for `run`, and the exhibit.

        `name` can also be the function name of a user-defined exhibit. For every run but the
        first, the stem ends in the run's number.
        """
        name = next(
            (key for key, built in self.user_exhibits.items() if built.function_name == name), name
        )
        if name not in self._exhibit_names:
            raise make_unknown_name_error("exhibit", name, self._exhibit_names)
        run_index = self._find_run_index(run)
        if (name, run_index) not in self._exhibit_cache:
            self._exhibit_cache[name, run_index] = self._build_exhibit(name, run_index)
        exhibit = self._exhibit_cache[name, run_index]
        if exhibit is None:
            raise NotApplicableError(name, is_exhibit=True)
        return f"{name}_{run_index + 1}" if run_index else name, exhibit

    def get_all_exhibits(self) -> dict[str, Exhibit]:
        """Return every exhibit that applies to the main run, by name."""
        exhibits = {}
        for name in self._exhibit_names:
            with suppress(NotApplicableError):
                exhibits[name] = self.mark_if_simulated(self.get_exhibit(name)[1])
        return exhibits

    def mark_if_simulated(self, exhibit: Exhibit) -> Exhibit:
        """Append "(simulated)" to the title of `exhibit` if any run used simulated data."""
        return replace(exhibit, title=f"{exhibit.title} (simulated)") if self.simulated else exhibit

    def validate_reference(self, prefix: str, name: str) -> None:
        """Raise NotApplicableError if the target of @`prefix`:`name` does not apply."""
        if prefix == "eq" and name in get_equations(self.results[0].findings):
            self.get_equation(name, 1)
        elif prefix in ("fig", "tbl") and name in self._exhibit_names:
            self.get_exhibit(name)

    def _build_texts(self, run_index: int) -> template_values.Texts:
        texts = template_values.get_texts(self.results[run_index])
        return texts if run_index else texts | template_values.get_verdict_overrides(self.results)

    def _build_exhibit(self, name: str, run_index: int) -> Exhibit | None:
        result = self.results[run_index]
        if name in self.user_exhibits:
            built = self.user_exhibits[name]
            return built.definition(result) if run_index else built.exhibit
        if name in MULTI_RUN_EXHIBITS:
            return MULTI_RUN_EXHIBITS[name](self.results)
        if name in SWEEP_EXHIBITS and run_index == 0:
            return self._build_sweep_exhibit(name)
        return SINGLE_RUN_EXHIBITS[name](result)

    def _build_sweep_exhibit(self, name: str) -> Exhibit | None:
        """Build `name` from the first sweep, and note if it has another strategy or source."""
        sweep = next((result for result in self.results if result.findings.sweep is not None), None)
        if sweep is None or (exhibit := SWEEP_EXHIBITS[name](sweep)) is None:
            return None
        trial = sweep.findings.trial
        main_trial = self.results[0].findings.trial
        if (trial.name, trial.data.source) == (main_trial.name, main_trial.data.source):
            return exhibit
        note = f"This sweep is from another study: {trial.name} on {trial.data.source}."
        return replace(
            exhibit,
            caption=f"{exhibit.caption} {note}",
            finding=f"{trial.name}: {exhibit.headline}",
        )

    def _find_run_index(self, run: object) -> int:
        if isinstance(run, int) and 1 <= run <= len(self.results):
            return run - 1
        if run in self.run_names:
            return self.run_names.index(run)
        choices = (f'{number} or "{name}"' for number, name in enumerate(self.run_names, 1))
        raise OddsmithError(
            f"There is no run {run!r}.",
            f"choose from {', '.join(choices)}, or pass more runs to the command.",
        )
