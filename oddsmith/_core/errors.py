"""The exception for invalid input, and helpers that build its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class OddsmithError(ValueError):
    """The exception that oddsmith raises for invalid input.

    The command line prints it without a traceback, and exits with status 2.

    Attributes:
        problem: The cause of the error.
        hint: How to correct it.

    Examples:
        >>> from oddsmith.backtest import Costs
        >>> try:
        ...     Costs(spread=0.01)
        ... except OddsmithError as error:
        ...     print(error.problem)
        Unknown Costs setting 'spread'.
    """

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(problem, hint)
        self.problem = problem
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.problem}\nHint: {self.hint}"

    def with_location(self, location: object) -> OddsmithError:
        """Return a copy whose `problem` starts with `location`, such as a file and a line."""
        return OddsmithError(f"{location}: {self.problem}", self.hint)


def make_unknown_name_error(
    description: str, name: str, valid_names: Iterable[str]
) -> OddsmithError:
    """Build the error for a `name` that is not in `valid_names`, suggesting the closest match.

    `description` says what `name` should identify, such as "indicator".
    """
    choices = sorted(valid_names)
    close_matches = get_close_matches(name, choices, n=1)
    if not choices:
        hint = "omit it: there are none."
    elif close_matches:
        hint = f"did you mean {close_matches[0]!r}? Choose from {', '.join(choices)}."
    else:
        hint = f"choose from {', '.join(choices)}."
    return OddsmithError(f"Unknown {description} {name!r}.", hint)


def summarize_error(error: BaseException) -> str:
    """Return the first line of `error`, without the query plan or advice that libraries append."""
    return str(error).strip().split("\n")[0].rstrip(".") or type(error).__name__


def require_columns(
    columns: Iterable[str], required_columns: Iterable[str], location: object
) -> None:
    """Raise unless the `columns` of the table at `location` include all `required_columns`."""
    available_columns = list(columns)
    missing_columns = [name for name in required_columns if name not in available_columns]
    if missing_columns:
        raise OddsmithError(
            f"{location} has no column {', '.join(map(repr, missing_columns))}.",
            f"add or rename it. The available columns are: {', '.join(available_columns)}.",
        )
