"""The list of compared runs, with select, add, duplicate, rename, hide and remove actions."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QIcon, QMouseEvent, QPainter, QPen, QPixmap, QResizeEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QListWidget,
    QListWidgetItem,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from gdviz.experiment.experiment import Experiment, Options
from gdviz.experiment.runs.comparison import with_added_run
from gdviz.experiment.runs.run import Run
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import collapse_whitespace, set_description
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.drawing.scales import format_display_number

ROW_HEIGHT, SECOND_LINE_HEIGHT, DOT_WIDTH, PADDING = 25, 15, 26, 20
LR_ROLE = Qt.ItemDataRole.UserRole
MAX_NAME_LENGTH = 60


def make_color_icon(color: QColor, filled: bool = True) -> QIcon:
    """Return a circular icon in `color`, outlined only if `filled` is False."""
    pixmap = QPixmap(48, 48)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(color, 5))
        painter.setBrush(color if filled else Qt.BrushStyle.NoBrush)
        painter.drawEllipse(12, 12, 24, 24)
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # otherwise Qt tints it when selected
    return icon


def _wrap_name(name: str, lr_text: str, metrics: QFontMetrics, width: int) -> list[str]:
    """Split `name` into at most two lines that fit beside `lr_text` in `width` pixels, eliding the rest."""
    available_width, words = width - DOT_WIDTH - metrics.horizontalAdvance(lr_text) - PADDING, name.split(" ")
    first_line_word_count = (
        sum(
            metrics.horizontalAdvance(" ".join(words[: index + 1])) <= available_width
            for index in range(len(words))
        )
        or 1
    )
    lines = filter(None, (" ".join(words[:first_line_word_count]), " ".join(words[first_line_word_count:])))
    return [metrics.elidedText(line, Qt.TextElideMode.ElideRight, available_width + 1) for line in lines]


@guard_overrides
class LearningRateDelegate(QStyledItemDelegate):
    """An item delegate that draws the learning rate right-aligned and wraps the name to fit."""

    def initStyleOption(
        self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        super().initStyleOption(option, index)
        lines = _wrap_name(option.text, index.data(LR_ROLE) or "", option.fontMetrics, option.rect.width())
        option.text = "\N{LINE SEPARATOR}".join(lines)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        super().paint(painter, option, index)
        painter.setPen(option.palette.placeholderText().color())
        alignment = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        painter.drawText(option.rect.adjusted(0, 0, -6, 0), alignment, index.data(LR_ROLE) or "")


@guard_overrides
class RunsList(QListWidget):
    """A list widget with one item per run of the experiment."""

    def __init__(self, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__()
        set_description(
            self, "Runs", "Click a run to edit it, its dot to hide it, or double-click to rename it."
        )
        self._workspace, self._appearance = workspace, appearance
        self._render_key: object = None
        self.setIconSize(QSize(18, 18))
        self.setItemDelegate(LearningRateDelegate(self))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setEditTriggers(QAbstractItemView.EditTrigger.DoubleClicked)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.currentRowChanged.connect(self._select_run)
        self.itemChanged.connect(self._commit_name)
        workspace.project_changed.connect(self._stop_renaming)
        for signal in (workspace.edited, workspace.scene_changed, appearance.changed):
            signal.connect(self._refresh_items)
        self._refresh_items()

    def add_run(self) -> None:
        """Append a run with default options and select it."""
        self._append_run({})

    def duplicate_run(self) -> None:
        """Append a copy of the selected run and select it."""
        self._append_run(self._workspace.experiment.run_configs[self._workspace.view.selected].options)

    def _append_run(self, options: Options) -> None:
        self._workspace.edit_experiment(lambda experiment: with_added_run(experiment, options))
        self._workspace.set_view(selected=len(self._workspace.experiment.run_configs) - 1)

    def rename_run(self) -> None:
        """Open the name editor of the selected run."""
        if self.isVisible() and self.state() != self.State.EditingState:
            self.editItem(self.currentItem())

    def _stop_renaming(self) -> None:
        """Discard an in-progress rename, since its run belonged to the previous project."""
        if self.state() == self.State.EditingState:
            self.reset()
            self._refresh_items()

    def toggle_hidden(self) -> None:
        """Toggle the visibility of the selected run."""
        run_index = self._workspace.view.selected
        self._workspace.edit_experiment(
            lambda experiment: experiment.with_run_config(
                run_index, visible=not experiment.run_configs[run_index].visible
            )
        )

    def remove_run(self) -> None:
        """Remove the selected run."""
        run_index = self._workspace.view.selected
        self._workspace.edit_experiment(
            lambda experiment: experiment.with_run_configs(
                experiment.run_configs[:run_index] + experiment.run_configs[run_index + 1 :]
            )
        )

    def start_comparison(self, build_experiment: Callable[[Run], Experiment]) -> None:
        """Replace the runs with those that `build_experiment` derives from the selected run."""
        if (series := self._workspace.selected_series) and self._workspace.is_up_to_date:
            self._workspace.edit_experiment(
                lambda experiment: replace(experiment, run_configs=build_experiment(series.run).run_configs)
            )
            self._workspace.set_view(selected=0, detail_tab="scoreboard")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        if (
            event.button() == Qt.MouseButton.LeftButton
            and event.position().x() < DOT_WIDTH
            and self.count() > 1
        ):
            self.toggle_hidden()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._refresh_items()

    def _select_run(self, run_index: int) -> None:
        if run_index >= 0:
            self._workspace.set_view(selected=run_index)

    def _commit_name(self, item: QListWidgetItem) -> None:
        run_index, name = self.row(item), collapse_whitespace(item.text())[:MAX_NAME_LENGTH]
        self._render_key = None
        self._workspace.edit_experiment(lambda experiment: experiment.with_run_config(run_index, name=name))

    def _refresh_items(self) -> None:
        workspace, theme = self._workspace, self._appearance.theme
        experiment, scene = workspace.experiment, workspace.scene
        series_list = (
            scene.series_list
            if scene and workspace.shows_current_project and not workspace.is_waiting
            else ()
        )
        rows = []
        for run_index, run_config in enumerate(experiment.run_configs):
            name, lr_text = experiment.get_run_name(run_index), ""
            if run_index < len(series_list) and "η" not in name and experiment.is_applicable("lr", run_index):
                lr_text = f"η {format_display_number(series_list[run_index].run.config.lr)}"
            rows.append((name, lr_text, theme.get_run_color(run_config.colour), run_config.visible))
        self.blockSignals(True)
        if (rows, self.width()) != self._render_key:
            self._render_key = rows, self.width()
            while self.count() > len(rows):
                self.takeItem(self.count() - 1)
            self.addItems([""] * (len(rows) - self.count()))
            for run_index, (name, lr_text, color, visible) in enumerate(rows):
                item = self.item(run_index)
                item.setText(name)
                item.setData(LR_ROLE, lr_text)
                item.setIcon(make_color_icon(color, visible))
                has_two_lines = len(_wrap_name(name, lr_text, self.fontMetrics(), self.width())) > 1
                item.setSizeHint(QSize(0, ROW_HEIGHT + SECOND_LINE_HEIGHT * has_two_lines))
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            self.setFixedHeight(
                sum(self.item(run_index).sizeHint().height() for run_index in range(len(rows))) + 1
            )
        self.setCurrentRow(workspace.view.selected)
        self.blockSignals(False)
