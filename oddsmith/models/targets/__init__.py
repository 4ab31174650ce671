"""Targets: the quantities that a model forecasts."""
