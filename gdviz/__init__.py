"""Visualize gradient descent: `fit` trains, `check` tests your own loop, `show` opens the window."""

from gdviz.api import Check, Race, Run, check, fit, race, show
from gdviz.utils.errors import InputError
from gdviz.utils.version import __version__

__all__ = ["Check", "InputError", "Race", "Run", "__version__", "check", "fit", "race", "show"]
