"""A project's log of accesses to its holdout split."""

import uuid
from datetime import UTC, datetime

from oddsmith._core.files import list_visible
from oddsmith._core.project import Project
from oddsmith._core.serialization import write_json
from oddsmith.data_loaders.holdout import assign_holdout
from oddsmith.data_loaders.market_data import MarketData
from oddsmith.data_loaders.settings import DataSettings

FORMAT_VERSION = 1
_LOG_DIRECTORY_NAME = "openings"


def has_holdout_data(data: MarketData, project: Project) -> bool:
    """Return whether `data` includes part of the holdout split of `project`.

    That happens with `cohort="held_out"`, and with settings that hold out less than the project's.
    """
    if data.settings.cohort == "held_out":
        return True
    defaults = project.get_defaults("data")
    project_settings = DataSettings(
        **{name: defaults[name] for name in defaults if name.startswith("holdout")}
    )
    cutoff = project_settings.holdout_after
    if cutoff and (data.bars["time"] > cutoff).any():
        return True
    project_fraction = project_settings.holdout_share
    return (
        data.settings.holdout_share < project_fraction
        and assign_holdout(data.markets, data.bars, project_fraction).any()
    )


def record_holdout_access(project: Project, source: str) -> None:
    """Log in `project`, if it is declared, that the holdout split of `source` was loaded."""
    if project.is_declared:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"format_version": FORMAT_VERSION, "recorded_at": now, "source": source}
        log_directory = project.trials_directory / _LOG_DIRECTORY_NAME
        write_json(log_directory / f"{uuid.uuid4().hex}.json", entry)


def count_holdout_accesses(project: Project) -> int:
    """Return how many times `project` has loaded its holdout split."""
    return len(list_visible(project.trials_directory / _LOG_DIRECTORY_NAME, "*.json"))
