"""Creation of the main window and its event loop."""

import atexit
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import TracebackType

import shiboken6
from PySide6.QtCore import QEvent, QEventLoop, QSettings, Qt, QThread, QTimer
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication, QDialog

from gdviz.experiment.documents.document import Document
from gdviz.experiment.documents.loader import DISAMBIGUATION_OPTIONS
from gdviz.export.qt_application import get_application, use_application
from gdviz.gui.dialogs.help import show_exception
from gdviz.gui.main_window import MainWindow
from gdviz.gui.state.computation import compile_formulas
from gdviz.gui.state.runtime_tuning import limit_interpreter_latency
from gdviz.gui.state.worker import Worker
from gdviz.gui.widgets.exception_guard import guard_method
from gdviz.gui.widgets.style import is_own_application
from gdviz.utils import atomic
from gdviz.utils.errors import InputError
from gdviz.utils.signals import handle_signals


def launch_window(opener: Callable[[], Document], lesson: Path | None = None) -> None:
    """Open the main window and block until it closes.

    Parameters
    ----------
    opener : callable
        Returns the initial document. Runs on a worker thread once the window is shown.
    lesson : Path, optional
        A lesson file to open instead of calling `opener`.

    Raises
    ------
    InputError
        If the initial document or lesson is invalid, which aborts the launch.
    """
    with use_application(offscreen=False) as app:
        window = _create_window(app)
        loop = QEventLoop()  # unlike `app.exec`, it can nest in a host's event loop and exits no other loop
        exceptions: list[BaseException] = []

        def abort_launch(exception: BaseException) -> None:
            exceptions.append(exception)
            if shiboken6.isValid(window):
                window.quit_controller.stop_workers()
            loop.quit()

        window.destroyed.connect(loop.quit)
        try:
            with (
                _install_handlers(window, abort_launch),
                _handle_file_open_events(app, window),
                limit_interpreter_latency(),
            ):
                _start_window(window, opener, lesson, abort_launch)
                if not exceptions:  # Ctrl+C may already have been pressed
                    loop.exec()
        finally:
            _destroy_window(window)
    if exceptions:
        raise exceptions[0]


def open_window(opener: Callable[[], Document]) -> None:
    """Open the main window and return immediately.

    The host program runs the event loop and handles uncaught exceptions.

    Parameters
    ----------
    opener : callable
        Returns the initial document. Runs on a worker thread.
    """
    window = _create_window(get_application(offscreen=False, name="python"))
    destroy = partial(_destroy_window, window)
    atexit.register(destroy)  # also keeps a reference to the window
    window.destroyed.connect(lambda: atexit.unregister(destroy))
    _start_window(window, opener, None, window.workspace.report_error)


def _create_window(app: QApplication) -> MainWindow:
    if app.thread() != QThread.currentThread():
        raise InputError("gdviz.show must be called on the thread that created the QApplication.")
    if is_own_application():
        app.setStyle("Fusion")
    window = MainWindow(QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "gdviz", "gdviz"))
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    window.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose, False)
    return window


def _destroy_window(window: MainWindow) -> None:
    if shiboken6.isValid(window):
        window.quit_controller.stop_workers()
        shiboken6.delete(window)  # pyqtgraph's scenes can crash the interpreter if destroyed at its exit


def _start_window(
    window: MainWindow,
    opener: Callable[[], Document],
    lesson: Path | None,
    abort_launch: Callable[[InputError], None],
) -> None:
    workspace = window.workspace

    def check_first_run() -> None:
        is_first = workspace.results is None and not workspace.history.can_undo
        # A saved file may contain an invalid run.
        is_saved = workspace.history.current.project.path is not None
        if (
            workspace.error
            and is_first
            and not is_saved
            and workspace.error.option not in DISAMBIGUATION_OPTIONS
        ):
            abort_launch(workspace.error)

    def open_initial_document() -> None:
        if lesson:
            window.lessons.open_lesson(lesson, abort_launch)
        else:
            window.files.load_document("Opening…", opener, abort_launch)

    def precompile_formulas() -> None:
        if workspace.run_summary:
            workspace.results_changed.disconnect(precompile_formulas)
            Worker(window).submit(compile_formulas, lambda _: None)

    workspace.results_changed.connect(precompile_formulas)
    workspace.error_changed.connect(check_first_run)
    window.tasks.idle.connect(workspace.open_default_if_empty)
    QTimer.singleShot(0, window, open_initial_document)
    window.show()
    window.activateWindow()


@contextmanager
def _install_handlers(window: MainWindow, abort_launch: Callable[[BaseException], None]) -> Iterator[None]:
    """Install exception and SIGINT handlers; restore them on exit, since a script may continue afterward."""
    error_dialogs: list[QDialog] = []

    def report_exception(
        exception_type: type[BaseException],
        exception: BaseException,
        exception_traceback: TracebackType | None,
    ) -> None:
        previous_hook(exception_type, exception, exception_traceback)
        modules = {frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(exception_traceback)}
        if not is_own_application() and not any(name.startswith("gdviz.gui.") for name in modules):
            return  # the exception came from a slot of the host program
        has_open_dialog = any(shiboken6.isValid(dialog) for dialog in error_dialogs)
        if isinstance(exception, InputError):
            window.workspace.report_error(exception)
        elif not has_open_dialog:  # an exception in painting recurs on every frame
            error_dialogs[:] = [show_exception(window, exception, window.files.save_document_as)]

    previous_hook, sys.excepthook = sys.excepthook, report_exception
    signal_timer = QTimer(window, interval=100)  # Python runs signal handlers only while executing bytecode
    signal_timer.timeout.connect(lambda: None)
    signal_timer.start()
    try:
        with (
            handle_signals([signal.SIGINT], lambda _: abort_launch(KeyboardInterrupt())),
            atomic.discard_temp_files_on_termination(),
        ):
            yield
    finally:
        sys.excepthook = previous_hook


@contextmanager
def _handle_file_open_events(app: QApplication, window: MainWindow) -> Iterator[None]:
    """Open in `window` the files that macOS sends to `app` as QFileOpenEvent (icon drop or Open With).

    An event filter would also work, but would route every event of every widget through Python.
    """

    @guard_method
    def handle_event(event: QEvent) -> bool:
        if not isinstance(event, QFileOpenEvent):
            return type(app).event(app, event)
        # Queued, so that at launch it is handled after the initial sample.
        QTimer.singleShot(0, window, partial(window.files.open_file, Path(event.file())))
        return True

    app.event = handle_event  # type: ignore[method-assign]
    try:
        yield
    finally:
        del app.event
