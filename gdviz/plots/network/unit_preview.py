"""Enlarged view of one unit's response, drawn over the fit chart."""

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.plots.base.model_chart import LIVE_FLOP_BUDGET
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE, elide_distinctly, elide_text
from gdviz.plots.drawing.labels import paint_label
from gdviz.plots.fit.chart import FitChart
from gdviz.plots.fit.grid import FeatureGrid
from gdviz.plots.network.activations import UnitResponses, paint_profile
from gdviz.plots.network.diagram import Unit
from gdviz.plots.scene.names import format_column_title
from gdviz.utils.arrays import Floats

COLOR_INTENSITY = 0.48  # low enough to keep the data points visible
POINT_COUNT_RANGE = 400, 10_000  # minimum and maximum number of evaluation points


def paint_enlarged_unit(
    canvas: Canvas, fit_chart: FitChart, responses: UnitResponses, point: Floats, unit: Unit, name: str
) -> None:
    """Draw the response of `unit` over the whole plot area of `fit_chart`.

    Parameters
    ----------
    canvas
        Canvas of `fit_chart`.
    point : ndarray of shape (n_parameters,)
        Network parameters in the optimizer's space.
    name
        Label of the unit.
    """
    area, theme = canvas.area, canvas.theme
    # Above the live budget, since this is drawn only while the cursor hovers over a unit.
    point_count = np.clip(responses.compute_max_points(4 * LIVE_FLOP_BUDGET), *POINT_COUNT_RANGE)
    canvas.painter.fillRect(area, theme["panel"])
    if not fit_chart.shows_features:
        resolution = responses.choose_resolution(LIVE_FLOP_BUDGET)
        values = responses.compute_responses(point, resolution)[unit.layer][unit.number]
        box = area.adjusted(16, 30, -16, -24)
        responses.paint_units(canvas, [box], values[None])
        if responses.has_bars:
            name += ": mean activation"
            _paint_bar_labels(canvas, box, fit_chart, values.shape[1])
    elif responses.is_field:
        grid = FeatureGrid(canvas.limits, int(point_count**0.5), int(point_count**0.5))
        values = responses.evaluate_inputs(point, grid.points, grid.rows)[unit.layer][unit.number]
        canvas.draw_grid_image(
            grid.limits, grid.render_signed_image(COLOR_INTENSITY * values.clip(-1, 1), theme)
        )
        fit_chart.paint_points(canvas)
    else:
        x = np.linspace(*canvas.limits[0], POINT_COUNT_RANGE[0])[:, None]
        values = responses.evaluate_inputs(point, x, 1)[unit.layer][unit.number]
        paint_profile(
            canvas, area.adjusted(0, 8, 0, -8), values[0], as_bars=False, opacity=0.7 * COLOR_INTENSITY
        )
        fit_chart.paint_points(canvas)
        name += ", normalised"
    paint_label(canvas, area.left() + 6, area.top() + 6, elide_text(name, area.width() - 20))


def _paint_bar_labels(canvas: Canvas, box: QRectF, fit_chart: FitChart, count: int) -> None:
    y, muted_color, width = box.bottom() + 12, canvas.theme["muted"], box.width() / count
    for index, name in enumerate(elide_distinctly(fit_chart.classes, width - 2, TICK_FONT_SIZE)):
        canvas.draw_text(box.left() + (index + 0.5) * width, y, name, muted_color, 0.5, TICK_FONT_SIZE)
    for side, level in () if fit_chart.classes else enumerate(("low", "high")):
        text = elide_text(
            f"rows of {level} {format_column_title(fit_chart.dataset.y_name)}",
            box.width() / 2 - 8,
            TICK_FONT_SIZE,
        )
        canvas.draw_text(box.left() + side * box.width(), y, text, muted_color, side, TICK_FONT_SIZE)
