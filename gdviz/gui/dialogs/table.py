"""A dialog that shows the loaded rows and the reason for each skipped one."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QHeaderView, QTableView, QWidget

from gdviz.data.dataset import Dataset
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import make_hbox, make_label, make_vbox, set_description
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.utils.formatting import format_count, format_number

if TYPE_CHECKING:
    from gdviz.data.table import Table

Index = QModelIndex | QPersistentModelIndex
ROOT_INDEX = QModelIndex()
MAX_CELL_LENGTH = 200
MAX_RESIZED_COLUMNS = 200  # columns resized to their titles; resizing thousands would block the GUI thread


@guard_overrides
class RowsModel(QAbstractTableModel):
    """A table model of line numbers, skip reasons and cells; without a `table`, of the dataset."""

    def __init__(
        self, table: Table | None, dataset: Dataset, only_skipped: bool, appearance: Appearance
    ) -> None:
        super().__init__()
        self._table, self._dataset, self._appearance = table, dataset, appearance
        self._row_filter = dataset.skipped_rows if only_skipped and table else None
        self.titles = [*dataset.feature_names, dataset.y_name]
        if table:
            axes = {column.name: "x" for column in dataset.x_columns} | {dataset.y_name: "y"}
            # Used columns come first, so they are visible in a wide table.
            self._column_order = sorted(
                range(len(table.columns)), key=lambda column_index: table.columns[column_index] not in axes
            )
            names = [table.columns[column_index] for column_index in self._column_order]
            self._is_column_used = [name in axes for name in names]
            annotated_names = (
                f"{name} ({axes[name]})" if axes.get(name, name) != name else name for name in names
            )
            self.titles = [table.line_unit, "skipped because", *annotated_names]

    def _get_source_row(self, view_row: int) -> int:
        return view_row if self._row_filter is None else int(self._row_filter[view_row])

    def _is_skipped(self, row_index: int) -> bool:
        skipped_rows = self._dataset.skipped_rows
        return (
            self._table is not None
            and row_index in skipped_rows[np.searchsorted(skipped_rows, row_index) :][:1]
        )

    def rowCount(self, parent: Index = ROOT_INDEX) -> int:
        return len(self._row_filter if self._row_filter is not None else self._table or self._dataset)

    def columnCount(self, parent: Index = ROOT_INDEX) -> int:
        return len(self.titles)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        if orientation == Qt.Orientation.Horizontal:
            return self.titles[section][:MAX_CELL_LENGTH]
        # Numbered as in the inspector, which does not count skipped rows.
        row_index = self._get_source_row(section)
        skipped_before = int(np.searchsorted(self._dataset.skipped_rows, row_index)) if self._table else 0
        return "" if self._is_skipped(row_index) else row_index - skipped_before + 1

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        row_index, column_index = self._get_source_row(index.row()), index.column()
        match role:
            case Qt.ItemDataRole.DisplayRole:
                return (
                    self._get_table_cell(self._table, row_index, column_index)
                    if self._table
                    else self._format_dataset_cell(row_index, column_index)
                )
            case Qt.ItemDataRole.BackgroundRole if self._is_skipped(row_index):
                return self._appearance.theme["danger"]
            case Qt.ItemDataRole.ForegroundRole if (
                self._table and column_index > 1 and not self._is_column_used[column_index - 2]
            ):
                return self._appearance.theme["muted"]
        return None

    def _get_table_cell(self, table: Table, row_index: int, column_index: int) -> int | str:
        if column_index == 0:
            return table.get_line_number(row_index)
        if column_index > 1:
            return table.get_cell(row_index, self._column_order[column_index - 2])[:MAX_CELL_LENGTH]
        return table.get_skip_reason(row_index, self._dataset) if self._is_skipped(row_index) else ""

    def _format_dataset_cell(self, row_index: int, column_index: int) -> str:
        dataset = self._dataset
        if column_index < len(dataset.feature_names):
            return format_number(dataset.features[row_index, column_index], 15)
        return (
            dataset.classes[int(dataset.y[row_index])][:MAX_CELL_LENGTH]
            if dataset.classes
            else format_number(dataset.y[row_index], 15)
        )


class TableDialog(QDialog):
    """A dialog that shows the rows of the current dataset, optionally only the skipped ones."""

    def __init__(self, window: QWidget, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__(window)
        self.setWindowTitle("Rows")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(900, 520)
        self._workspace, self._appearance = workspace, appearance
        self._render_key: object = None
        self.view = QTableView(wordWrap=False)
        self.view.setAccessibleName("Rows")
        self.view.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.view.verticalHeader().setDefaultSectionSize(23)
        self.view.horizontalHeader().setDefaultSectionSize(140)
        self.view.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.view.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.summary_label = make_label(role="muted")
        self.notes_label = make_label(role="note", word_wrap=True)
        self.only_skipped_checkbox = QCheckBox("Only the skipped rows")
        set_description(
            self.only_skipped_checkbox,
            self.only_skipped_checkbox.text(),
            "A line is skipped if it is not data, or if a column in use has no value in it.",
        )
        self.only_skipped_checkbox.toggled.connect(self._refresh_table)
        self.setLayout(
            make_vbox(
                make_hbox(self.summary_label, None, self.only_skipped_checkbox),
                self.notes_label,
                self.view,
                margins=(12,) * 4,
            )
        )
        workspace.scene_changed.connect(self._refresh_table)
        self._refresh_table()

    def _refresh_table(self) -> None:
        scene = self._workspace.scene
        dataset = (
            scene.dataset
            if scene and scene.dataset is not None
            else Dataset.from_points(np.empty(0), np.empty(0))
        )
        table = scene.experiment.table if scene else None
        has_reasons = table is not None and len(dataset.skipped_rows) > 0
        only_skipped = has_reasons and self.only_skipped_checkbox.isChecked()
        if self._render_key == (dataset, only_skipped):
            return
        self._render_key = dataset, only_skipped
        model = RowsModel(table, dataset, only_skipped, self._appearance)
        selection = self.view.selectionModel()
        self.view.setModel(model)
        self._model = model  # keep a reference; the view does not own its model
        if selection:
            selection.deleteLater()
        self.view.setColumnHidden(1, table is not None and not has_reasons)
        metrics, header = self.view.horizontalHeader().fontMetrics(), self.view.horizontalHeader()
        for column_index, title in enumerate(model.titles[:MAX_RESIZED_COLUMNS]):
            header.resizeSection(
                column_index, min(max(metrics.horizontalAdvance(title) + 24, 100 if table else 150), 280)
            )
        if table:
            header.resizeSection(0, 70)
            header.resizeSection(1, 330)
        notes = [table.note if table else "", *dataset.notes]
        self.notes_label.setText(" ".join(notes).strip())
        self.notes_label.setVisible(any(notes))
        self.only_skipped_checkbox.setVisible(has_reasons)
        self.summary_label.setText(
            f"{format_count(len(dataset), 'row')} used, {len(dataset.skipped_rows):,} skipped"
        )
