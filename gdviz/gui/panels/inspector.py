"""The step inspector: the arithmetic of the step at the playhead, checkable with a calculator."""

from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QScrollArea, QWidget

from gdviz.gui.state.worker import Worker
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import make_button
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.tables.formulas import FormulaImages, render_formulas
from gdviz.plots.tables.inspector import TableFitter, build_step_table
from gdviz.plots.tables.layout import TableLayout
from gdviz.plots.tables.step import StepTable

MARGIN, TOP_MARGIN = 11, 3
MIN_SCALE = 0.75  # fraction of the default text size; a table that still does not fit is scrolled
REFERENCE_WIDTH = 900  # pixels; above this width, the table scales with its panel
PAGER_NOUNS = {"weight": "parameter", "row": "row of the batch"}


@guard_overrides
class TableLayoutWidget(QWidget):
    """A widget that paints a `TableLayout` directly, since its numbers change on every frame."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._appearance = appearance
        self.table_layout, self.scale, self.color_index = TableLayout(0, 0), 1.0, 0

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self._appearance.theme["panel"])
            painter.translate(MARGIN, TOP_MARGIN)
            painter.scale(self.scale, self.scale)
            self.table_layout.paint(
                Canvas(painter, self._appearance.theme, QRectF(self.rect()), ((0, 1), (0, 1))),
                self.color_index,
            )


@guard_overrides
class Inspector(QScrollArea):
    """A scrollable table of the current step, with buttons to page through parameters and rows."""

    def __init__(self, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__(widgetResizable=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAccessibleName("Step inspector")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._workspace, self._appearance = workspace, appearance
        self._typeset_worker, self._table_fitter = Worker(self), TableFitter()
        self._content: StepTable | None = None
        self._formula_key: tuple[str, ...] = ()
        self._formula_images: FormulaImages = {}
        self.table_widget = TableLayoutWidget(appearance)
        self.setWidget(self.table_widget)
        self.buttons = {}
        for field, noun in PAGER_NOUNS.items():
            for is_next, (arrow, direction) in enumerate([("◀", "previous"), ("▶", "next")]):
                page_button = make_button(
                    arrow,
                    f"Show the {direction} {noun}.",
                    partial(self._change_page, field, is_next),
                    role="small-link",
                )
                page_button.setAccessibleName(f"{direction.capitalize()} {noun}")
                page_button.setParent(self.table_widget)
                page_button.hide()
                self.buttons[field, is_next] = page_button

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Show the step of `snapshot`, typesetting its formulas on a worker thread if they changed."""
        view, color = self._workspace.view, self._appearance.theme.colors["text"]
        self._content = content = build_step_table(snapshot, view)
        if content:
            self.table_widget.color_index = snapshot.scene.get_selected_series(view).color
            formulas = content.get_formulas()
            if (color, *formulas) != self._formula_key:
                self._formula_key = color, *formulas
                self.setAccessibleDescription("; ".join(formulas))
                self._typeset_worker.submit(
                    lambda: [render_formulas(formulas, color)], self._set_formula_images
                )
        self._update_layout()

    def clear(self) -> None:
        """Release the current table."""
        self._content = None

    def to_text(self) -> str:
        """Return the current table as plain text, or "" if there is none."""
        return self._content.to_text() if self._content else ""

    def _set_formula_images(self, formula_images: FormulaImages) -> None:
        self._formula_images = formula_images
        self._update_layout()

    def _update_layout(self) -> None:
        table_widget, viewport_size = self.table_widget, self.maximumViewportSize()
        table_widget.table_layout = TableLayout(0, 0)
        if self._content:
            scale_range = MIN_SCALE, max(self._appearance.zoom, viewport_size.width() / REFERENCE_WIDTH)
            size = (
                max(self.viewport().width() - 2 * MARGIN, REFERENCE_WIDTH / 4),
                max(viewport_size.height() - TOP_MARGIN - 1, 1),
            )
            table_widget.table_layout, table_widget.scale = self._table_fitter.fit_table(
                self._content, self._formula_images, size, scale_range
            )
        table_widget.setMinimumHeight(TOP_MARGIN + int(table_widget.table_layout.height * table_widget.scale))
        for (field, is_next), page_button in self.buttons.items():
            if pager := table_widget.table_layout.pagers.get(field):
                box, width = pager.box, pager.box.width() * table_widget.scale / 2
                page_button.resize(int(width), page_button.sizeHint().height())
                center_y = TOP_MARGIN + box.center().y() * table_widget.scale
                page_button.move(
                    int(MARGIN + box.left() * table_widget.scale + is_next * width),
                    int(center_y - page_button.height() / 2) - 1,
                )
            page_button.setVisible(pager is not None)
        table_widget.update()

    def _change_page(self, field: str, is_next: int) -> None:
        pager = self.table_widget.table_layout.pagers[field]
        self._workspace.set_view(**{field: pager.next_value if is_next else pager.previous_value})

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._update_layout()
