"""Errors, durations, settings, atomic writes and progress. No numeric library is imported here."""
