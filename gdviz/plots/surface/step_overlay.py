"""Overlay of one step on the loss surface: arrows, the mini-batch contour and Newton's quadratic."""

import numpy as np
from PySide6.QtGui import QColor

from gdviz.analysis.inspection.step import Explanation, compute_batch_loss
from gdviz.experiment.documents.document import View
from gdviz.objectives.projection import Plane
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.scene.quadratic import Quadratic
from gdviz.plots.scene.scene import RunSeries
from gdviz.plots.scene.snapshot import StepMetrics, has_quadratic_model
from gdviz.plots.surface.contours import SampleGrid
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import FRAME_BUDGET

GRADIENT_ARROW_LENGTH = 42  # pixels; this arrow shows only a direction, and the update arrow the magnitude
MIN_CELLS, MAX_CELLS = 16, 80
INNER_CONTOUR_FRACTIONS = (2 / 3, 1 / 3)  # relative to the size of the quadratic's contour through the point


def _count_batch_cells(run: Trainer, plane: Plane, view: View) -> int:
    """Return the grid cells per side for the mini-batch contour, or 0 if it is not drawn.

    It is omitted in a projection, where the projected point does not lie on it.
    """
    if not view.batch_contour or run.batches.is_full or plane.is_projection:
        return 0
    budget = FRAME_BUDGET // 5  # the rest of the frame is for the other charts
    if run.objective.curvature_range:  # the loss is quadratic, so a few evaluations determine it
        return MAX_CELLS if run.batches.cost <= budget else 0
    cell_count = min(int(np.sqrt(budget / run.batches.cost)), MAX_CELLS)
    return cell_count if cell_count >= MIN_CELLS else 0


def _has_gradient_arrow(plane: Plane) -> bool:
    """Return whether to draw the gradient; in data units it is not orthogonal to the contours."""
    return not plane.in_data_units


def get_step_legend_entries(series: RunSeries, plane: Plane, view: View, theme: Theme) -> list[LegendEntry]:
    """Return the legend entries of the elements that `paint_step` draws for `series`."""
    color, run = theme.get_run_color(series.color), series.run
    entries = [
        (view.arrows and _has_gradient_arrow(plane), LegendEntry("−gradient", "arrow", theme["text"])),
        (view.arrows, LegendEntry("update", "arrow", color)),
        (
            view.arrows and run.config.optimizer.has_momentum and not run.config.step_override,
            LegendEntry("momentum", "dashed-arrow", theme["muted"]),
        ),
        (_count_batch_cells(run, plane, view), LegendEntry("batch's contour", "dashed", color)),
        (has_quadratic_model(run), LegendEntry("Newton's quadratic", "thin", color)),
    ]
    return [entry for is_applicable, entry in entries if is_applicable]


def paint_step(canvas: Canvas, plane: Plane, metrics: StepMetrics, view: View, color: QColor) -> None:
    """Draw the arrows, mini-batch contour and quadratic model of the step in `metrics`."""
    explanation = metrics.explanation
    assert explanation is not None
    current_coords = plane.project_points(explanation.point_before)
    if not canvas.is_visible(canvas.to_pixels(current_coords)):
        return
    if cell_count := _count_batch_cells(explanation.run, plane, view):
        _paint_batch_contour(canvas, plane, explanation, cell_count, color)
    if metrics.quadratic:
        _paint_quadratic(canvas, plane, metrics.quadratic, color)
    if view.arrows:
        _paint_arrows(canvas, plane, explanation, color)


def _paint_arrows(canvas: Canvas, plane: Plane, explanation: Explanation, color: QColor) -> None:
    tail, tip = canvas.to_pixels(plane.project_points([explanation.point_before, explanation.point_after]))
    if explanation.momentum is not None:
        momentum_tip = canvas.to_pixels(plane.project_points(explanation.point_before + explanation.momentum))
        canvas.draw_arrow(tail, momentum_tip, canvas.theme["muted"], dashed=True)
    canvas.draw_arrow(tail, tip, color, 2.2)
    if not _has_gradient_arrow(plane):
        return
    with np.errstate(all="ignore"):
        direction = explanation.gradient / np.abs(explanation.gradient).max() * plane.coordinate_scale.max()
        projected_gradient = plane.project_points(direction) - plane.project_points(0 * direction)
        descent_direction = (
            projected_gradient / np.ptp(canvas.limits, axis=1) * (-canvas.area.width(), canvas.area.height())
        )
        # Shrink the arrow with the update, so that it vanishes when the run is stationary.
        length = min(GRADIENT_ARROW_LENGTH, 40 * float(np.linalg.norm(tip - tail)))
        canvas.draw_arrow(
            tail,
            tail + descent_direction / np.linalg.norm(descent_direction) * length,
            canvas.theme["text"],
            1.4,
        )


def _paint_batch_contour(
    canvas: Canvas, plane: Plane, explanation: Explanation, cell_count: int, color: QColor
) -> None:
    """Draw the mini-batch loss contour through the current point, to which the gradient is normal."""

    def compute_loss(coords: Floats) -> Floats:
        return compute_batch_loss(explanation.run, explanation.step, plane.inverse_transform(coords))

    plane_quadratic = Quadratic.from_function(
        compute_loss, plane.project_points(explanation.point_before), np.ptp(canvas.limits, axis=1) / 4
    )
    grid = SampleGrid.from_limits(
        canvas.limits, cell_count, plane_quadratic.find_valley(np.ptp(canvas.limits, axis=1))
    )
    losses = (plane_quadratic if explanation.run.objective.curvature_range else compute_loss)(
        grid.compute_points()
    )
    with np.errstate(all="ignore"):
        min_loss = min(losses.min(), plane_quadratic.value)
        contours = grid.compute_contours(
            np.sqrt(losses - min_loss), np.sqrt([plane_quadratic.value - min_loss])
        )
    canvas.draw_lines(contours, color, 1, dashed=True)


def _paint_quadratic(canvas: Canvas, plane: Plane, quadratic: Quadratic, color: QColor) -> None:
    """Draw the contours of `quadratic` and a cross at its stationary point, a minimum only if convex."""
    plane_quadratic = Quadratic.from_function(
        lambda coords: quadratic(plane.inverse_transform(coords)),
        plane.project_points(quadratic.center),
        np.ptp(canvas.limits, axis=1) / 4,
    )
    stationary_point = plane_quadratic.find_stationary_point()
    radius = np.ptp(canvas.limits, axis=1) + np.abs(stationary_point - plane_quadratic.center)
    canvas.draw_lines(
        outer_contours := plane_quadratic.compute_contour(plane_quadratic.value, radius), color, 1.2
    )
    if len(outer_contours) == 1:  # positive or negative definite, not a saddle
        canvas.fill_polygon(canvas.to_pixels(outer_contours[0]), with_opacity(color, 0.1))
        for fraction in INNER_CONTOUR_FRACTIONS:
            canvas.draw_line(
                stationary_point + fraction * (outer_contours[0] - stationary_point),
                with_opacity(color, 0.55),
            )
    if canvas.is_visible(pixel := canvas.to_pixels(stationary_point)):
        canvas.draw_symbol(pixel, "x", 10, color)
