"""Qt startup. Qt aborts the process if it cannot start, so its requirements are checked first."""

import ctypes
import locale
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gdviz.utils.errors import InputError

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

RENDERING_PACKAGES = "libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 libxkbcommon0 fonts-dejavu-core"
WINDOW_PACKAGES = (
    "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxcb-xkb1 libxkbcommon-x11-0 libx11-xcb1"
)
NO_DISPLAY_HINT = (
    "Start gdviz on a desktop or through ssh -X, or use a headless command: `gdviz run`, `gdviz export`, or "
    'in Python run.export("run.png"). A notebook displays a run as an image, and run.film() as a video.'
)

APPLICATION_NAME = "gdviz"  # the main window restyles only a QApplication with this name

_temporary_application_lock = threading.RLock()


def get_application(offscreen: bool, name: str = APPLICATION_NAME) -> QApplication:
    """Return the QApplication singleton, creating it if necessary.

    Parameters
    ----------
    offscreen : bool
        Create an application that only renders to files and needs no display.
    name : str
        Name of a newly created application.

    Raises
    ------
    InputError
        If a library, font or display is missing, or the host's Qt application is not a QApplication.
    """
    load_qt()
    from PySide6.QtGui import QFontDatabase
    from PySide6.QtWidgets import QApplication

    if isinstance(existing_application := QApplication.instance(), QApplication):
        return existing_application
    if existing_application is not None:
        raise InputError(
            f"gdviz needs a QApplication, but this program has a {type(existing_application).__name__}."
        )
    if not offscreen:
        with _hold_display_connection(), _preserve_locale():
            return QApplication([name])
    # Windows always has a display, and no fonts offscreen. A desktop's platform theme may also need a
    # display.
    platform = [] if sys.platform == "win32" else ["-platform", "offscreen", "-platformtheme", ""]
    with _preserve_locale():
        application = QApplication([name, *platform])
    if not QFontDatabase.families():
        application.shutdown()
        raise _make_missing_error("any font", RENDERING_PACKAGES)
    return application


@contextmanager
def use_application(offscreen: bool) -> Iterator[QApplication]:
    """Yield the host program's QApplication, or else a temporary one that is shut down on exit.

    If left running, it would prevent the host from creating its own, and an offscreen one would hide all
    windows.

    Parameters
    ----------
    offscreen : bool
        As in `get_application`.
    """
    with _temporary_application_lock:
        is_temporary = _get_application() is None
    if not is_temporary:
        yield get_application(offscreen)
        return
    with _temporary_application_lock:
        application = get_application(offscreen)
        try:
            yield application
        finally:
            application.shutdown()


def can_use_qt() -> bool:
    """Return whether the current thread may call `use_application`.

    The first thread to create a Qt object is Qt's main thread for the life of the process. If that is not
    Python's main thread, every window opened later hangs.
    """
    if threading.current_thread() is threading.main_thread():
        return True
    if not _temporary_application_lock.acquire(blocking=False):
        return False  # the main thread may shut down its temporary application at any time
    try:
        return _get_application() is not None
    finally:
        _temporary_application_lock.release()


def is_event_loop_running() -> bool:
    """Whether the caller is inside a Qt event loop, or IPython runs one between its inputs."""
    from PySide6.QtCore import QThread

    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    is_in_ipython = str(getattr(shell, "active_eventloop", None)).startswith("qt")
    return is_in_ipython or QThread.currentThread().loopLevel() > 0


def load_qt() -> None:
    """Import PySide6 and pyqtgraph, raising InputError if a system library is missing.

    Call this before importing any module that imports Qt.
    """
    try:
        import_module("PySide6.QtWidgets")
    except ImportError as error:
        raise _make_load_error(error, RENDERING_PACKAGES) from error
    if "pyqtgraph" not in sys.modules:
        # Without this variable, pyqtgraph uses PyQt if the host has imported it.
        with _set_environment_variable("PYQTGRAPH_QT_LIB", "PySide6"):
            import_module("pyqtgraph")
    if (binding := import_module("pyqtgraph").Qt.QT_LIB) != "PySide6":
        raise InputError(f"pyqtgraph was imported with {binding}. Set PYQTGRAPH_QT_LIB=PySide6 before that.")


def _get_application() -> object:
    """Return Qt's application object or None, without loading Qt."""
    is_loaded = sys.modules.get("PySide6.QtCore") is not None
    return import_module("PySide6.QtCore").QCoreApplication.instance() if is_loaded else None


@contextmanager
def _preserve_locale() -> Iterator[None]:
    """Restore the host's locale on exit, since QApplication calls `setlocale`."""
    previous_locale = locale.setlocale(locale.LC_ALL)
    try:
        yield
    finally:
        locale.setlocale(locale.LC_ALL, previous_locale)


@contextmanager
def _set_environment_variable(name: str, value: str) -> Iterator[None]:
    previous_value, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if previous_value is None:
            del os.environ[name]
        else:
            os.environ[name] = previous_value


def _make_load_error(error: Exception, packages: str) -> InputError:
    if library := re.match(r"(\S+\.so[.\d]*): cannot open", str(error)):
        return _make_missing_error(f"the system library {library[1]}", packages)
    if "PyQt6.QtCore" in sys.modules:
        return InputError(
            "PyQt6 has loaded another version of Qt than PySide6 needs, and a program can hold only one. "
            "Install the same version of both, or export a .gdviz file and draw it with `gdviz export`."
        )
    return InputError(
        f"Qt cannot be loaded: {error}. Reinstall it: pip install --force-reinstall PySide6-Essentials"
    )


def _make_missing_error(dependency: str, packages: str) -> InputError:
    return InputError(
        f"Qt cannot find {dependency}. Install it; on Debian or Ubuntu: sudo apt install {packages}"
    )


@contextmanager
def _hold_display_connection() -> Iterator[None]:
    """Open and hold a connection to the display that Qt will use; raise InputError if there is none.

    It stays open until Qt has connected, because an X server resets when its last client disconnects.
    """
    displays = {"xcb": ("DISPLAY", _connect_x), "wayland": ("WAYLAND_DISPLAY", _connect_wayland)}
    requested_platforms = os.environ.get("QT_QPA_PLATFORM") or ";".join(displays)
    platforms = [name.partition(":")[0].removesuffix("-egl") for name in requested_platforms.split(";")]
    if sys.platform != "linux" or not set(platforms) <= displays.keys():
        yield
        return
    errors = []
    with ExitStack() as connections:
        for platform in platforms:
            variable, connect_fn = displays[platform]
            if not os.environ.get(variable):
                continue
            try:
                _load_plugin(platform)
                if connect_fn(connections):
                    break
                message = f"The display {variable}={os.environ[variable]} does not respond."
                errors.append(InputError(f"{message} {NO_DISPLAY_HINT}"))
            except OSError as error:
                errors.append(_make_load_error(error, WINDOW_PACKAGES))
        else:
            raise errors[0] if errors else InputError(f"There is no display. {NO_DISPLAY_HINT}")
        yield


def _load_plugin(platform: str) -> None:
    from PySide6.QtCore import QLibraryInfo

    plugins = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms")
    for plugin in plugins.glob(f"libq{platform}.so"):
        ctypes.CDLL(str(plugin))


def _connect_x(connections: ExitStack) -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    connections.callback(xcb.xcb_disconnect, connection)
    return not xcb.xcb_connection_has_error(connection)


def _connect_wayland(connections: ExitStack) -> bool:
    wayland = ctypes.CDLL("libwayland-client.so.0")
    wayland.wl_display_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(wayland.wl_display_connect(None))
    if connection:
        connections.callback(wayland.wl_display_disconnect, connection)
    return bool(connection)
