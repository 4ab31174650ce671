"""Conversion of the user's Markdown to a format-independent document."""
