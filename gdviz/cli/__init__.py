"""The `gdviz` command."""

from gdviz.cli.commands import main

__all__ = ["main"]
