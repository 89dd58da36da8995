"""Atomic file writes."""

import os
import shutil
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import BufferedWriter
from pathlib import Path

from gdviz.utils.errors import InputError
from gdviz.utils.signals import TERMINATION_SIGNALS, handle_signals

# Windows reports a file that another process has open as access denied, or as a sharing or lock violation.
WINDOWS_IN_USE_ERRORS = (5, 32, 33)

_temp_files: dict[Path, BufferedWriter] = {}


@contextmanager
def open_atomic(path: Path) -> Iterator[BufferedWriter]:
    """Open a temporary file that replaces `path` only if the block exits without an exception."""
    with _open_temp_file(path) as (target, temp_path, file):
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        if target.exists():
            shutil.copymode(target, temp_path)
        _replace_file(temp_path, target)


def check_writable(path: Path) -> None:
    """Raise InputError if `open_atomic` would reject `path`, to fail before a long computation."""
    with _open_temp_file(path):
        pass


def check_output_path(output_path: Path, input_path: Path | None) -> None:
    """Raise InputError if `output_path` and `input_path` are the same file, links included."""
    with suppress(OSError):
        if input_path is not None and output_path.samefile(input_path):
            raise InputError(f"Output path {output_path} would overwrite input file {input_path}.")


def discard_temp_files() -> None:
    """Delete all open temporary files, for a process that is about to exit without unwinding."""
    for temp_path in list(_temp_files):
        _discard_temp_file(temp_path)


def discard_temp_files_on_termination() -> AbstractContextManager[None]:
    """Return a context in which SIGTERM and SIGHUP delete the temporary files before terminating."""

    def handle_termination(signal_number: int) -> None:
        discard_temp_files()
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    return handle_signals(TERMINATION_SIGNALS, handle_termination)


@contextmanager
def _open_temp_file(path: Path) -> Iterator[tuple[Path, Path, BufferedWriter]]:
    try:
        target = Path(os.path.realpath(path))  # preserves a symlink
        _check_replaceable(target)
        temp_path = target.with_name(f".gdviz-{os.urandom(6).hex()}.part")
        with discard_temp_files_on_termination():
            try:
                _temp_files[temp_path] = temp_path.open("xb")
                yield target, temp_path, _temp_files[temp_path]
            finally:
                _discard_temp_file(temp_path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {(error.strerror or str(error)).lower()}.") from error


def _check_replaceable(target: Path) -> None:
    if not target.parent.is_dir():
        raise OSError("its directory does not exist")
    # `exists` would also suppress the error for a name that is invalid on Windows.
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(target.stat().st_mode):
            raise OSError("it is a directory or a device, not a file")
        if not os.access(target, os.W_OK):
            raise OSError("it is read-only")
        if sys.platform == "win32":
            _replace_file(target, target)  # a no-op that fails if the file is in use


def _replace_file(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except PermissionError as error:
        if getattr(error, "winerror", None) in WINDOWS_IN_USE_ERRORS:
            raise OSError("it is open in another program; close it there, or choose another name") from error
        raise


def _discard_temp_file(temp_path: Path) -> None:
    with suppress(OSError):
        if file := _temp_files.get(temp_path):
            file.raw.close()  # not flushed, since the disk may be full; Windows cannot delete an open file
        temp_path.unlink(missing_ok=True)
    _temp_files.pop(temp_path, None)  # last, so that a signal handler still finds it until it is deleted
