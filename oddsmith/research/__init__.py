"""Parameter sweeps, saved runs and the trial history."""

from oddsmith.backtest.result import open_run
from oddsmith.research.parameter_sweep import sweep
from oddsmith.research.reproduction import rerun
from oddsmith.research.search_space import Range
from oddsmith.research.trial_history import compare, trials

__all__ = ["Range", "compare", "open_run", "rerun", "sweep", "trials"]
