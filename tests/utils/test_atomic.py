import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import pytest

from gdviz import InputError
from gdviz.utils import atomic

INVALID_FILE_NAME = "what?.png" if sys.platform == "win32" else "n" * 300


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "existing.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic.open_atomic(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(child.name, child.read_text()) for child in tmp_path.iterdir()] == [("existing.txt", "old")]


@pytest.mark.skipif(sys.platform == "win32", reason="links and modes are POSIX")
def test_write_preserves_symlink_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic.open_atomic(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(
    ("name", "reason"),
    [(".", "a directory"), ("absent/out.png", "directory does not exist"), (INVALID_FILE_NAME, "name")],
)
def test_unwritable_path_raises(name, reason, tmp_path):
    with pytest.raises(InputError, match=f"Cannot write .*: .*{reason}"):
        atomic.check_writable(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="SIGHUP is POSIX")
@pytest.mark.parametrize(
    ("name", "action", "status", "names"),
    [("SIGHUP", "SIG_DFL", -1, []), ("SIGTERM", "SIG_DFL", -15, []), ("SIGHUP", "SIG_IGN", 0, ["out"])],
)
def test_signal_propagates_and_removes_partial_file(name, action, status, names, tmp_path):
    program = f"""if True:
        import pathlib, signal, sys
        from gdviz.utils import atomic
        signal.signal(signal.{name}, signal.{action})
        with atomic.open_atomic(pathlib.Path(sys.argv[1])):
            signal.raise_signal(signal.{name})"""
    assert subprocess.call([sys.executable, "-c", program, tmp_path / "out"]) == status
    assert [path.name for path in tmp_path.iterdir()] == names


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks an open file")
def test_locked_file_raises_before_and_after_write(tmp_path):
    path = tmp_path / "open.csv"
    path.write_text("old")
    with path.open(), pytest.raises(InputError, match="open in another program"):
        atomic.check_writable(path)
    with ExitStack() as readers, pytest.raises(InputError, match="open in another"), atomic.open_atomic(path):
        readers.enter_context(path.open())
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("open.csv", "old")]


@pytest.mark.parametrize(("winerror", "reason"), [(5, "another"), (32, "another"), (None, "denied")])
def test_only_windows_sharing_violation_means_locked(winerror, reason, tmp_path, monkeypatch):
    error = PermissionError(13, "Permission denied")
    error.winerror = winerror
    monkeypatch.setattr(Path, "replace", Mock(side_effect=error))
    with pytest.raises(InputError, match=reason), atomic.open_atomic(tmp_path / "out"):
        pass
