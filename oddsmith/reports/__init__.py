"""Reports, slides and HTML pages for results and for data."""

from oddsmith.reports.builder import report
from oddsmith.reports.data_overview import explore
from oddsmith.reports.user_exhibits import exhibit

__all__ = ["exhibit", "explore", "report"]
