"""The `oddsmith` command."""

from oddsmith.cli.app import main

__all__ = ["main"]
