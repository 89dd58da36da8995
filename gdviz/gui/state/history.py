"""Undo and redo, and tracking of unsaved changes."""

from collections import deque
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import Experiment

MAX_UNDO_DEPTH = 500
LARGE_TABLE_ROWS = 100_000
MAX_LARGE_TABLES = 3  # limits the memory of the undo stack; older tables can be reopened


@dataclass(eq=False)
class Project:
    """The identity, across edits, of a synthetic dataset, table, drawing or saved experiment."""

    path: Path | None = None  # the .gdviz file
    saved_experiment: Experiment | None = None  # as opened or last saved
    saved_points: object = None
    digest: str = ""  # SHA-256 of the file at `path` as opened or last saved
    source_path: Path | None = None  # the table file; the experiment drops this path once a point is edited
    # The table was restored from a recovery copy and no longer matches its file.
    is_table_detached: bool = False
    is_lesson: bool = False
    run_setup_id: object = field(default_factory=object)  # shared with projects that inherit these runs

    @classmethod
    def from_document(cls, document: Document, is_lesson: bool = False) -> Self:
        """Create the project for a newly opened `document`."""
        table_path = document.experiment.table_path
        return cls(
            document.path,
            document.experiment,
            digest=document.digest,
            source_path=table_path and table_path.absolute(),
            is_lesson=is_lesson,
        )


@dataclass(frozen=True)
class HistoryEntry:
    """One undo state: an experiment and the project it belongs to."""

    experiment: Experiment
    project: Project = field(default_factory=Project)
    has_drawn_points: bool = False  # points were edited with the mouse

    @property
    def is_unsaved(self) -> bool:
        """Whether the experiment differs from its file or, without a file, has unsaved drawn points."""
        if self.project.path:
            return self.experiment != self.project.saved_experiment
        return self.has_drawn_points and self.experiment.source is not self.project.saved_points

    @property
    def is_edited(self) -> bool:
        """Whether the experiment has any edit. Even one that needs no prompt on quit is autosaved."""
        return self.experiment != self.project.saved_experiment

    @property
    def has_unsaved_table(self) -> bool:
        """Whether the data is a table that is stored in no file, such as pasted cells."""
        table, project = self.experiment.table, self.project
        return (
            table is not None and (table.path is None or project.is_table_detached) and project.path is None
        )

    @property
    def has_run_setup(self) -> bool:
        """Whether the user configured several runs that are stored in no file, excluding a lesson's own."""
        project, run_count = self.project, len(self.experiment.run_configs)
        if (
            project.is_lesson
            and project.saved_experiment
            and len(project.saved_experiment.run_configs) == run_count
        ):
            return False
        return run_count > 1 and self.is_edited and project.path is None

    @property
    def is_kept_on_quit(self) -> bool:
        """Whether the recovery copy is retained on quit instead of prompting to save."""
        return (self.has_unsaved_table or self.has_run_setup) and not self.is_unsaved


class UndoHistory:
    """The undo and redo stacks, and the unsaved entries of previously open projects."""

    def __init__(self) -> None:
        self.current = HistoryEntry(Experiment())
        self.is_initialized = False  # while False, `current` is a placeholder for the document being opened
        self._undo_stack: deque[HistoryEntry] = deque(maxlen=MAX_UNDO_DEPTH)
        self._redo_stack: list[HistoryEntry] = []
        self._undo_group: object = None
        self._unsaved_entries: dict[Project, HistoryEntry] = {}

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def push(self, history_entry: HistoryEntry, undo_group: object = None) -> None:
        """Make `history_entry` current. Consecutive edits with the same `undo_group` are undone together."""
        if self.is_initialized and (undo_group is None or undo_group is not self._undo_group):
            self._undo_stack.append(self.current)
        self._redo_stack.clear()
        self._set_current(history_entry)
        self._undo_group, self.is_initialized = undo_group, True
        is_new_project = self._undo_stack and history_entry.project is not self._undo_stack[-1].project
        if history_entry.experiment.table and is_new_project:
            self._evict_large_tables()

    def _evict_large_tables(self) -> None:
        tables = dict.fromkeys(
            entry.experiment.table for entry in (self.current, *reversed(self._undo_stack))
        )
        large_tables = [table for table in tables if table and len(table) > LARGE_TABLE_ROWS]
        evicted_tables = large_tables[MAX_LARGE_TABLES:]
        self._undo_stack = deque(
            (entry for entry in self._undo_stack if entry.experiment.table not in evicted_tables),
            MAX_UNDO_DEPTH,
        )

    def push_edit(
        self, experiment: Experiment, undo_group: object = None, is_point_edit: bool = False
    ) -> None:
        """Push `experiment` as an edit of the current project; `is_point_edit` marks its points as drawn."""
        has_drawn_points = is_point_edit or (
            self.current.has_drawn_points and experiment.source is self.current.experiment.source
        )
        self.push(replace(self.current, experiment=experiment, has_drawn_points=has_drawn_points), undo_group)

    def undo(self) -> None:
        """Move to the previous entry. `can_undo` must be true."""
        self._redo_stack.append(self.current)
        self._set_current(self._undo_stack.pop())

    def redo(self) -> None:
        """Move to the next entry. `can_redo` must be true."""
        self._undo_stack.append(self.current)
        self._set_current(self._redo_stack.pop())

    def get_unsaved_entries(self) -> list[HistoryEntry]:
        """Return the current entry if it is unsaved, then the unsaved entries of other projects."""
        return [entry for entry in (self.current, *self._unsaved_entries.values()) if entry.is_unsaved]

    def get_recoverable_entries(self) -> list[HistoryEntry]:
        """Return the entries that need a recovery copy, with the current one last.

        A Python objective cannot be serialized, and its runs must not be restored on other data.
        """
        current = self.current
        is_included = self.is_initialized and (current.is_edited or current.has_unsaved_table)
        entries = [*self._unsaved_entries.values(), *([current] if is_included else [])]
        return [entry for entry in entries if entry.experiment.objective is None]

    def _set_current(self, history_entry: HistoryEntry) -> None:
        previous = self.current
        drops_runs = (
            previous.has_run_setup and previous.project.run_setup_id is not history_entry.project.run_setup_id
        )
        if previous.is_unsaved or previous.has_unsaved_table or drops_runs:
            self._unsaved_entries[previous.project] = previous
        self._unsaved_entries.pop(history_entry.project, None)
        self.current, self._undo_group = history_entry, None
