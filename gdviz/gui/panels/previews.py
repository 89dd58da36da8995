"""Previews on the data plot of the item hovered in the adjacent panel."""

from functools import partial

from gdviz.gui.panels.plot_view import PlotView
from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.theme import with_opacity
from gdviz.plots.fit.chart import FitChart
from gdviz.plots.network.chart import NetworkChart
from gdviz.plots.network.unit_preview import paint_enlarged_unit
from gdviz.utils.arrays import Floats


def show_hover_preview(source: PlotView, data_view: PlotView, coords: Floats | None) -> None:
    """Overlay `data_view` with a preview of the item at `coords` in `source`; None clears it."""
    data_view.overlay = None if coords is None else partial(_paint_preview, source, coords)
    data_view.viewport().update()


def _paint_preview(source: PlotView, coords: Floats, data_chart: Chart, canvas: Canvas) -> None:
    """Paint the fit for the loss-surface point at `coords`, or the enlarged network unit there."""
    chart = source.layer_cache.chart if source.layer_cache else None
    if not (
        chart
        and isinstance(data_chart, FitChart)
        and data_chart.objective
        and chart.scene is data_chart.scene
    ):
        return
    if isinstance(chart, NetworkChart):
        if (unit := chart.find_unit_at(coords)) and data_chart.snapshot:
            current_point = data_chart.snapshot.get_point(chart.series)
            paint_enlarged_unit(
                canvas, data_chart, chart.responses, current_point, unit, chart.get_unit_name(unit)
            )
    elif (point := chart.get_parameters_at(coords)) is not None:
        data_chart.paint_fit(canvas, point, with_opacity(data_chart.theme["text"], 0.55), 2)
