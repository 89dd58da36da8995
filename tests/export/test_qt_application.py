import ctypes
import sys

import pytest

from gdviz import InputError
from gdviz.export import qt_application

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there always is a display")


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


def capture_error_message():
    with pytest.raises(InputError) as exc_info, qt_application._hold_display_connection():
        pass
    return str(exc_info.value)


def make_failing_loader(library, error_type):
    def load_library(name):
        raise error_type(f"{library}: cannot open shared object file: No such file or directory")

    return load_library


def test_missing_display_error_suggests_headless_commands():
    assert "There is no display" in capture_error_message() and "gdviz export" in capture_error_message()


def test_unreachable_display_error_names_display(monkeypatch, tmp_path):
    monkeypatch.setenv("DISPLAY", str(tmp_path / "gone"))
    monkeypatch.setattr(qt_application, "_load_plugin", lambda platform: None)
    assert f"DISPLAY={tmp_path / 'gone'} does not respond" in capture_error_message()


def test_missing_window_library_error_names_package(monkeypatch, tmp_path):
    monkeypatch.setenv("DISPLAY", str(tmp_path / "gone"))
    monkeypatch.setattr(ctypes, "CDLL", make_failing_loader("libxcb-cursor.so.0", OSError))
    assert (
        "libxcb-cursor.so.0" in capture_error_message()
        and "apt install libxcb-cursor0" in capture_error_message()
    )


def test_missing_rendering_library_error_names_package(monkeypatch):
    monkeypatch.setattr(qt_application, "import_module", make_failing_loader("libEGL.so.1", ImportError))
    with pytest.raises(InputError, match=r"libEGL\.so\.1.*apt install libegl1"):
        qt_application.get_application(offscreen=True)
