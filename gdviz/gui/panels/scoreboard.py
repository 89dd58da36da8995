"""A table that compares the metrics of the runs."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QSizePolicy, QTableWidget, QTableWidgetItem, QWidget

from gdviz.analysis.diagnostics.diagnosis import STATUS_LABELS, Status
from gdviz.experiment.runs.comparison import RunScore
from gdviz.export.writers.delimited import escape_formula
from gdviz.gui.controls.run_list import make_color_icon
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import BUSY_DELAY_MS, make_label, make_vbox
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.tables.scores import Metric, format_footnote, get_metrics

TEXT_COLUMNS = ("Run", "Status")  # precede the numeric columns
PADDING, ICON_WIDTH = 14, 22  # pixels
NAME_WIDTH_FRACTION = 0.3  # of the table width; a longer name wraps instead of displacing a column


@guard_overrides
class NumericCell(QTableWidgetItem):
    """A table cell that sorts by `number`, with None last."""

    def __init__(self, text: str, number: float | None) -> None:
        super().__init__(text)
        self._sort_key = (number is None, number or 0)
        self.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

    def __lt__(self, other: QTableWidgetItem) -> bool:
        return isinstance(other, NumericCell) and self._sort_key < other._sort_key


@guard_overrides
class Scoreboard(QWidget):
    """A sortable table with one row per run and one column per metric."""

    def __init__(self, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__()
        self._workspace, self._appearance = workspace, appearance
        self._metrics: list[Metric] = []
        self._scores: list[RunScore] = []
        self.table = table = QTableWidget(0, len(TEXT_COLUMNS))
        table.setShowGrid(False)
        table.setTabKeyNavigation(False)
        table.setAccessibleName("Scoreboard")
        table.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        table.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        table.verticalHeader().hide()
        table.verticalHeader().setMinimumSectionSize(PADDING)
        table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        table.horizontalHeader().setMinimumSectionSize(PADDING)
        table.horizontalHeader().sortIndicatorChanged.connect(self._fit_columns)
        table.itemClicked.connect(self._select_run)
        for watched in (table.viewport(), table, table.horizontalHeader()):
            watched.installEventFilter(self)
        table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)  # the table scrolls
        self._note = make_label(role="note", word_wrap=True)
        self.setLayout(layout := make_vbox(table, self._note, spacing=2, margins=(8, 0, 8, 4)))
        layout.setStretch(0, 1)
        self._clear_timer = QTimer(self, interval=BUSY_DELAY_MS, singleShot=True)
        self._clear_timer.timeout.connect(self.clear)
        workspace.project_changed.connect(self.clear)

    def clear(self) -> None:
        """Remove all rows and show the placeholder note."""
        self._scores = []
        self.table.setRowCount(0)
        self._note.setText("The metrics appear once every run has ended.")

    def _select_run(self, item: QTableWidgetItem) -> None:
        name = self.table.item(item.row(), 0)
        if name and self._workspace.is_up_to_date:
            self._workspace.set_view(selected=name.data(Qt.ItemDataRole.UserRole))

    def refresh_table(self) -> None:
        """Fill the table from the workspace's results, or schedule clearing it if they are pending."""
        results, table = self._workspace.results, self.table
        if results is None or (results.scene.series_list and not results.summaries):
            # Keep the previous values briefly, to avoid flicker during a drag.
            if not self._clear_timer.isActive():
                self._clear_timer.start()
            return
        self._clear_timer.stop()
        self._metrics = get_metrics(results.scene)
        self._scores = [summary.score for summary in results.summaries]
        table.setSortingEnabled(False)
        table.setRowCount(len(self._scores))
        table.setColumnCount(len(TEXT_COLUMNS) + len(self._metrics))
        headings = [
            *((title, "") for title in TEXT_COLUMNS),
            *((metric.title, metric.help) for metric in self._metrics),
        ]
        for column_index, (title, tooltip) in enumerate(headings):
            table.setHorizontalHeaderItem(column_index, header := QTableWidgetItem(title))
            header.setToolTip(tooltip)
            header.setTextAlignment(Qt.AlignmentFlag.AlignRight if tooltip else Qt.AlignmentFlag.AlignLeft)
        for row_index, (series, score) in enumerate(
            zip(results.scene.series_list, self._scores, strict=True)
        ):
            name = QTableWidgetItem(
                make_color_icon(self._appearance.theme.get_run_color(series.color)), series.name
            )
            name.setData(Qt.ItemDataRole.UserRole, row_index)
            metric_cells = (
                NumericCell(metric.format_score(score), metric.get_value(score)) for metric in self._metrics
            )
            status_cell = QTableWidgetItem(STATUS_LABELS[Status(score.status)].heading)
            for column_index, cell in enumerate([name, status_cell, *metric_cells]):
                table.setItem(row_index, column_index, cell)
        table.setSortingEnabled(True)
        self._fit_columns()

    def _fit_columns(self) -> None:
        """Resize the columns, hiding low-priority ones in a narrow panel so that none is clipped."""
        table, available_width = self.table, self.table.viewport().width()
        for column_index in range(table.columnCount()):
            table.showColumn(column_index)
            table.setColumnWidth(column_index, self._measure_column_width(column_index))
        name_width = table.columnWidth(0)
        other_width = sum(map(table.columnWidth, range(1, table.columnCount())))
        visible_metrics = list(self._metrics)
        for metric in sorted(self._metrics, key=lambda candidate: -candidate.drop_priority):
            if (
                metric.drop_priority
                and other_width + min(name_width, NAME_WIDTH_FRACTION * available_width) > available_width
            ):
                column_index = len(TEXT_COLUMNS) + self._metrics.index(metric)
                other_width -= table.columnWidth(column_index)
                table.hideColumn(column_index)
                visible_metrics.remove(metric)
        table.setColumnWidth(
            0,
            int(min(name_width, max(available_width - other_width, NAME_WIDTH_FRACTION * available_width))),
        )
        line_count = -(-name_width // max(table.columnWidth(0), 1))
        table.verticalHeader().setDefaultSectionSize(line_count * table.fontMetrics().height() + PADDING // 2)
        hint = " A wider panel shows more columns." * (visible_metrics != self._metrics)
        if self._scores:
            self._note.setText((format_footnote(visible_metrics, self._scores) + hint).strip())

    def _measure_column_width(self, column_index: int) -> int:
        """Return the column's width in pixels; Qt's size hint reserves a sort arrow in every column."""
        table, header = self.table, self.table.horizontalHeader()
        cells = (table.item(row_index, column_index) for row_index in range(table.rowCount()))
        widths = [
            table.fontMetrics().horizontalAdvance(cell.text()) + ICON_WIDTH * (column_index == 0)
            for cell in cells
            if cell
        ]
        title = [*TEXT_COLUMNS, *(metric.title for metric in self._metrics)][column_index]
        arrow_width = ICON_WIDTH * (header.sortIndicatorSection() == column_index)
        return max([*widths, header.fontMetrics().horizontalAdvance(title) + arrow_width]) + PADDING

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_resized = isinstance(event, QResizeEvent) and event.size().width() != event.oldSize().width()
        if (is_resized and watched is self.table.viewport()) or event.type() == QEvent.Type.FontChange:
            self._fit_columns()
        return False

    def to_tsv(self) -> str:
        """Return the table as tab-separated text for a spreadsheet, including hidden columns."""
        table, column_indices = self.table, range(self.table.columnCount())
        cell_rows = [[table.horizontalHeaderItem(column_index) for column_index in column_indices]]
        cell_rows += [
            [table.item(table_row, column_index) for column_index in column_indices]
            for table_row in range(table.rowCount())
        ]
        texts = [[_to_clipboard_text(cell) for cell in table_row if cell] for table_row in cell_rows]
        return "\n".join(
            [*("\t".join(table_row) for table_row in texts), format_footnote(self._metrics, self._scores)]
        )


def _to_clipboard_text(cell: QTableWidgetItem) -> str:
    """Return the text of `cell` for a spreadsheet: a parsable number, or text with formulas escaped."""
    text = cell.text()
    return (
        text.replace(",", "").replace("−", "-").replace(" %", "%")
        if isinstance(cell, NumericCell)
        else escape_formula(text)
    )
