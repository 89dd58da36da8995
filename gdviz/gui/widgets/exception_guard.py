"""Exception guards for Python methods that Qt calls. PySide6 corrupts memory if an exception propagates."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from PySide6.QtCore import QCoreApplication, QSize, Qt, QTimer

# Value returned to Qt when a method raises, by return type. Other types return None.
FALLBACK_VALUES: dict[object, object] = {
    bool: False,
    int: 0,
    QSize: QSize(),
    Qt.Orientation: Qt.Orientation(0),
}


def guard_method(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `method` to pass exceptions to `sys.excepthook` on the GUI thread after Qt's call returns."""
    fallback = FALLBACK_VALUES.get(method.__annotations__["return"])

    @wraps(method)
    def call_guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except Exception as exception:
            report = partial(sys.excepthook, type(exception), exception, exception.__traceback__)
            if application := QCoreApplication.instance():
                QTimer.singleShot(0, application, report)
            return fallback

    return call_guarded


def guard_overrides[Class: type](cls: Class) -> Class:
    """Apply `guard_method` to each Qt override in `cls`. Required on every class with such overrides."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("PySide6")]
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and name != "__init__" and any(name in vars(base) for base in bases):
            setattr(cls, name, guard_method(method))
    return cls
