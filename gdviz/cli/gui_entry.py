"""`gdviz-window`: the entry point for shortcuts and file associations, which have no console."""

from contextlib import redirect_stderr
from io import StringIO

from gdviz import cli
from gdviz.export.qt_application import get_application

EXIT_INPUT_ERROR = 2


def main() -> int:
    """Run the CLI, show any input error in a dialog, and return the exit status."""
    with redirect_stderr(StringIO()) as captured_stderr:
        status = cli.main()
    if status == EXIT_INPUT_ERROR:
        get_application(offscreen=False)
        from gdviz.gui.dialogs.help import show_startup_error

        show_startup_error(captured_stderr.getvalue().strip().removeprefix("gdviz: "))
    return status
