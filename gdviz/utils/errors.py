"""The exception type for errors that are shown to users."""

from typing import Any


class InputError(ValueError):
    """Invalid input, with a user-facing message. `option` names the option to change, if any."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without `__init__`, whose signature varies by subclass, for use in process pools."""
        return ValueError.__new__, (type(self), *self.args), vars(self)
