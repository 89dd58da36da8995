"""The files of one recovery copy.

`ID.json` holds the experiment and `ID.table` the bytes of its table, so neither depends on the table's source
file. The window that owns the copy holds `ID.lock`. `ID.reopen` marks the project that was displayed on quit.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QLockFile

from gdviz.data.dataset import Dataset
from gdviz.experiment.documents.document import Document
from gdviz.experiment.documents.serialization import (
    deserialize_dataset,
    deserialize_experiment,
    deserialize_view,
    serialize_dataset,
    serialize_experiment,
    serialize_view,
)
from gdviz.gui.state.history import HistoryEntry, Project
from gdviz.utils import atomic
from gdviz.utils.errors import InputError

if TYPE_CHECKING:
    from gdviz.data.table import Table

# Qt cannot tell whether a process on another host is alive, and removes its lock only if a stale time is set.
# It never removes a stale lock that the operating system still holds, on any host.
STALE_LOCK_MS = 1


class RecoveryCopy:
    """The recovery files of one project. Any thread may call it, but not concurrently."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written_entry: HistoryEntry | None = None
        self._table_path, self.reopen_marker = path.with_suffix(".table"), path.with_suffix(".reopen")
        self._lock = QLockFile(str(path.with_suffix(".lock")))
        self._lock.setStaleLockTime(STALE_LOCK_MS)

    def try_lock(self) -> bool:
        """Try to lock the copy; return False only if another window owns it.

        On a full or read-only disk no lock file can be created, but the copy must still be restorable.
        """
        if self._lock.isLocked() or self._lock.tryLock(0):
            return True
        return self._lock.error() != QLockFile.LockError.LockFailedError

    def unlock(self) -> None:
        """Release the lock file."""
        self._lock.unlock()

    def delete(self) -> None:
        """Delete the copy's files, ignoring OSError, and release the lock."""
        for path in (self.path, self._table_path, self.reopen_marker):
            with suppress(OSError):
                path.unlink()
        self.unlock()

    def write(self, document: Document, history_entry: HistoryEntry) -> None:
        """Lock and write the copy, or raise InputError. Unlike saving, this runs no computation."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create {self.path.parent}: {str(error.strerror).lower()}.") from error
        self.try_lock()
        table = history_entry.experiment.table
        if table is not None and not self._table_path.exists():  # a project's table is immutable
            with atomic.open_atomic(self._table_path) as file:
                file.write(table.content)
        with atomic.open_atomic(self.path) as file:
            for chunk in json.JSONEncoder().iterencode(_serialize_project(document, history_entry)):
                file.write(chunk.encode())
        self.written_entry = history_entry

    def read(self) -> tuple[Document, HistoryEntry]:
        """Return the stored document and history entry; raise InputError if the copy is unreadable."""
        try:
            payload: dict[str, Any] = json.loads(self.path.read_bytes())
            source: Any = deserialize_dataset(payload["data"]) if "data" in payload else None
            if "table" in payload:
                source = self._read_table(payload["table"], payload["options"].get("encoding"))
            experiment = deserialize_experiment(payload, source)
            view = deserialize_view(payload["view"], len(experiment.run_configs))
            saved_path, source_path = (
                Path(payload[key]) if payload.get(key) else None for key in ("saved_as", "source_path")
            )
            project = Project(
                saved_path,
                saved_points=source if payload.get("has_saved_points") else None,
                digest=payload.get("digest", ""),
                source_path=source_path or experiment.table_path,
                is_table_detached=experiment.table is not None and _is_detached(experiment.table),
            )
            document = Document(experiment, view, float(payload["playhead"]), saved_path)
            return document, HistoryEntry(experiment, project, bool(payload["is_drawn"]))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"The unsaved work cannot be restored. {error}") from error

    def _read_table(self, payload: dict[str, Any], encoding: str | None) -> Table:
        from gdviz.data.reader import parse_table, read_table

        # A copy written by gdviz 2 has no "size" and stores only the table's path.
        content = self._table_path.read_bytes() if "size" in payload else None
        if content is not None and len(content) != payload["size"]:
            raise InputError(f"Its table has {len(content):,} bytes instead of {payload['size']:,}.")
        if content is not None and payload["path"] is None:
            return parse_table(content.decode())
        decimal_commas = payload.get("decimal_commas", False)
        return read_table(Path(payload["path"]), payload["sheet"], encoding, decimal_commas, content=content)


def _is_detached(table: Table) -> bool:
    """Return whether `table` was read from a file that has since been changed or removed."""
    if table.path is None:
        return False
    with suppress(OSError):
        return table.path.stat().st_size != len(table.content) or table.path.read_bytes() != table.content
    return True


def _serialize_project(document: Document, history_entry: HistoryEntry) -> dict[str, Any]:
    experiment, project = history_entry.experiment, history_entry.project
    payload = serialize_experiment(experiment) | {
        "view": serialize_view(document.view),
        "playhead": document.playhead,
        "saved_as": project.path and str(project.path.absolute()),
        "digest": project.digest,
        "source_path": project.source_path and str(project.source_path),
        "is_drawn": history_entry.has_drawn_points,
        "has_saved_points": experiment.source is project.saved_points,
    }
    if (table := experiment.table) is not None:
        payload["options"] = dict(experiment.shared_options)  # includes the column options
        payload["table"] = {
            "path": table.path and str(table.path.absolute()),
            "sheet": table.sheet,
            "decimal_commas": table.decimal_commas,
            "size": len(table.content),
        }
    elif isinstance(experiment.source, Dataset):
        payload["data"] = serialize_dataset(experiment.source)
    return payload
