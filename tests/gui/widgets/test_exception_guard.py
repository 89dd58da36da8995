import importlib
import inspect
import pkgutil
from types import NoneType
from typing import Any, get_args

import shiboken6
from PySide6.QtCore import QEvent, QObject, QSize, QThread
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QApplication, QWidget

import gdviz
from gdviz.gui.widgets.exception_guard import FALLBACK_VALUES, guard_method, guard_overrides
from tests.gui.driver import wait_until


def find_qt_overrides():
    """Find every gdviz method that overrides a Qt method."""
    for module_info in pkgutil.walk_packages(gdviz.__path__, "gdviz."):
        if module_info.name.endswith("__main__"):
            continue
        for _, cls in inspect.getmembers(importlib.import_module(module_info.name), inspect.isclass):
            if cls.__module__ == module_info.name and issubclass(cls, shiboken6.Shiboken.Object):
                qt_base = next(base for base in cls.__mro__ if base.__module__.startswith("PySide6"))
                for name in vars(cls).keys() - {"__init__"}:
                    if inspect.isfunction(method := vars(cls)[name]) and hasattr(qt_base, name):
                        yield method


def test_every_override_is_guarded_with_fallback_return_value():
    methods = {method.__qualname__: method for method in find_qt_overrides()}
    assert {
        "Panel.resizeEvent",
        "RowsModel.data",
        "FlowLayout.itemAt",
        "NumericCell.__lt__",
    } <= methods.keys()
    wrapper = guard_method(methods["Panel.resizeEvent"]).__code__
    assert [name for name, method in methods.items() if method.__code__ is not wrapper] == []
    return_types = {method.__annotations__["return"] for method in methods.values()} - FALLBACK_VALUES.keys()
    assert [
        return_type
        for return_type in return_types
        if return_type not in (None, Any) and NoneType not in get_args(return_type)
    ] == []


@guard_overrides
class RaisingWidget(QWidget):
    def resizeEvent(self, event: QResizeEvent) -> None:
        raise ValueError("resize")

    def sizeHint(self) -> QSize:
        raise ValueError("size")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        raise ValueError("filter")


@guard_overrides
class RaisingThread(QThread):
    def run(self) -> None:
        raise ValueError("thread")


def test_override_exception_is_reported_asynchronously(qtbot):
    widget, thread = RaisingWidget(), RaisingThread()
    with qtbot.captureExceptions() as exceptions:
        widget.installEventFilter(widget)
        widget.adjustSize()
        QApplication.sendEvent(widget, QResizeEvent(QSize(5, 5), QSize()))
        widget.removeEventFilter(widget)
        thread.start()
        thread.wait()
        assert not exceptions
        wait_until(
            lambda: (
                {str(exception) for _, exception, _ in exceptions} == {"resize", "size", "filter", "thread"}
            ),
            10,
        )
