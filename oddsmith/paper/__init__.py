"""Today's signals, and a paper account that trades a frozen strategy forward. No real order is placed."""

from oddsmith.paper.account import start, status, step
from oddsmith.paper.signal_table import Signals, signals

__all__ = ["Signals", "signals", "start", "status", "step"]
