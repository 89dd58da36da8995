"""Controls for drawing points with the mouse."""

from PySide6.QtCore import QObject
from PySide6.QtGui import QIcon, QPixmap

from gdviz.gui.panels.gestures import PointMouseHandler
from gdviz.gui.widgets.basic import Picker, make_button
from gdviz.plots.base.chart import Chart
from gdviz.plots.fit.chart import FitChart

PICKER_WIDTH, SWATCH_SIZE = 112, 10  # pixels


class DrawingTools(QObject):
    """The Draw button and the class picker for new points."""

    def __init__(self, parent: QObject, mouse_handler: PointMouseHandler) -> None:
        super().__init__(parent)
        self._mouse_handler = mouse_handler
        self._chart: FitChart | None = None
        self.toggle_button = make_button(
            "Draw", "Click to add points. Drag one to move it, or right-click to delete it.", role="chip"
        )
        self.toggle_button.setCheckable(True)
        self.toggle_button.toggled.connect(self._refresh_controls)
        self.class_picker = Picker("Class of new points", "The class of the points that you draw next.")
        self.class_picker.setObjectName("compact-picker")
        self.class_picker.setFixedWidth(PICKER_WIDTH)
        self.class_picker.value_selected.connect(self._select_class)

    def set_chart(self, chart: Chart | None) -> None:
        """Attach the tools to `chart`, hiding them unless it supports adding points."""
        self._chart = chart if isinstance(chart, FitChart) and chart.can_add_points else None
        self.toggle_button.setVisible(self._chart is not None)
        self._refresh_controls()

    def reset_tools(self) -> None:
        """Leave drawing mode and select the first class."""
        self.toggle_button.setChecked(False)
        self._select_class(0)

    def _select_class(self, class_index: int) -> None:
        self._mouse_handler.new_point_class = class_index

    def _refresh_controls(self) -> None:
        chart, mouse_handler = self._chart, self._mouse_handler
        mouse_handler.is_drawing = self.toggle_button.isChecked()
        self.class_picker.setVisible(bool(chart and chart.requires_class and mouse_handler.is_drawing))
        if chart and not self.class_picker.isHidden():
            self.class_picker.set_choices(dict(enumerate((*chart.classes, "A new class"))))
            self.class_picker.show_value(min(mouse_handler.new_point_class, len(chart.classes)))
            for class_index in range(self.class_picker.count()):
                swatch = QPixmap(SWATCH_SIZE, SWATCH_SIZE)
                swatch.fill(chart.theme.get_class_color(class_index))
                self.class_picker.setItemIcon(class_index, QIcon(swatch))
