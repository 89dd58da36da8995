"""Error messages for unreadable files. No reader is imported, so that startup checks are fast."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gdviz.utils.errors import InputError


def check_is_file(path: Path) -> None:
    """Raise InputError unless `path` is an existing regular file.

    Parameters
    ----------
    path : Path
        Not named in the message; `prefix_read_errors` adds the name.
    """
    with convert_os_errors():
        if not path.is_file():
            raise InputError(
                "it is a directory or a device, not a file" if path.exists() else "there is no such file"
            )


@contextmanager
def prefix_read_errors(name: str) -> Iterator[None]:
    """Prefix any InputError raised in the context with "Cannot read `name`: ".

    Parameters
    ----------
    name : str
        Display name of the file or other source.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {name}: {str(error).removesuffix('.')}.", error.option) from error


@contextmanager
def convert_os_errors() -> Iterator[None]:
    """Re-raise any OSError in the context as an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError((error.strerror or str(error)).lower()) from error
