"""Order execution and accounting, independent of the kind of strategy."""
