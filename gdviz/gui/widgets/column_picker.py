"""The x column picker: clicking a name selects only that column; clicking its checkbox toggles it."""

from collections.abc import Mapping

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent

from gdviz.gui.widgets.basic import Picker, collapse_whitespace
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.utils.formatting import format_count

ALL_COLUMNS = "all"
CHECKBOX_WIDTH = 28


@guard_overrides
class ColumnPicker(Picker):
    """A picker whose `value_selected` emits a column name, a tuple of names or `ALL_COLUMNS`."""

    def __init__(self, name: str, tooltip: str) -> None:
        super().__init__(name, tooltip)
        self.checked_columns: tuple[str, ...] = ()
        self._titles: Mapping[str, str] = {}
        self._has_checkboxes = False
        for watched in (self.view(), self.view().viewport()):
            watched.installEventFilter(self)

    def show_columns(
        self, titles: Mapping[str, str], checked_columns: tuple[str, ...], allow_multiple: bool
    ) -> None:
        """List `titles` and mark `checked_columns`, with checkboxes if `allow_multiple` is true."""
        self.checked_columns, self._titles, self._has_checkboxes = checked_columns, titles, allow_multiple
        self.set_choices(
            {**titles, ALL_COLUMNS: "All usable columns"}
            if allow_multiple and ALL_COLUMNS not in titles
            else titles
        )
        checked_set = set(checked_columns)
        for index, name in enumerate(titles):
            state = Qt.CheckState.Checked if name in checked_set else Qt.CheckState.Unchecked
            self.setItemData(index, state if allow_multiple else None, Qt.ItemDataRole.CheckStateRole)
        if not self.view().isVisible():
            self.show_value(checked_columns[0] if checked_columns else None)
        self.setAccessibleDescription(self._format_checked_columns())
        self.update()

    def toggle_column(self, index: int) -> None:
        """Emit the selection with column `index` toggled, unless that would leave it empty."""
        new_selection = set(self.checked_columns) ^ {list(self._titles)[index]}
        if new_selection:
            self.value_selected.emit(tuple(name for name in self._titles if name in new_selection))

    def _format_checked_columns(self) -> str:
        return ", ".join(collapse_whitespace(self._titles.get(name, name)) for name in self.checked_columns)

    def get_display_text(self) -> str:
        elided_text = self.elide_text(full_text := self._format_checked_columns())
        return (
            elided_text
            if elided_text == full_text or len(self.checked_columns) < 2
            else format_count(len(self.checked_columns), "column")
        )

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Toggle a checkbox on click or Space while keeping the popup open."""
        index = -1
        if isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseButtonRelease:
            if event.position().x() < CHECKBOX_WIDTH:
                index = self.view().indexAt(event.position().toPoint()).row()
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.text() == " ":
            index = self.view().currentIndex().row()
        if self._has_checkboxes and 0 <= index < len(self._titles):
            self.toggle_column(index)
            return True
        return False
