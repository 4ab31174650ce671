"""A run's tables and findings, their storage, trial records and the verdict."""
