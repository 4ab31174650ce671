"""Estimators that work on arrays and do not depend on market data."""
