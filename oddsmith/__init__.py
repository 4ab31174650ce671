"""Honest, fast backtests of trading strategies on prediction markets."""

from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project, find_project

__version__ = "0.2.0"
__all__ = ["OddsmithError", "Project", "__version__", "find_project"]
