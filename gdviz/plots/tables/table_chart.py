"""Base class of the plots that are tables."""

from PySide6.QtCore import QRectF

from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.canvas import Canvas, preserve_painter_state
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.tables.layout import TableLayout


class TableChart(Chart):
    """A chart that draws a `TableLayout` and has no axes."""

    is_navigable = False
    # An image cannot scroll, so the minimum is low; larger text would exceed the title's size.
    scale_range = (0.3, 1.4)

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        return bounds.adjusted(6, 6, -self.right_margin, -4)

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        """Do nothing: a table has no axes."""

    def paint_table(self, canvas: Canvas, table_layout: TableLayout, scale: float) -> None:
        """Draw `table_layout` at `scale` from the top-left corner of the plot area."""
        with preserve_painter_state(canvas.painter):
            canvas.painter.translate(canvas.area.topLeft())
            canvas.painter.scale(scale, scale)
            table_layout.paint(canvas, self.scene.get_selected_series(self.view).color)
