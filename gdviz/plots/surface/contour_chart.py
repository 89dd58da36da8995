"""Contour plot of the loss over a parameter plane, with the runs' paths."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.plots.drawing.axes import paint_colorbar
from gdviz.plots.drawing.canvas import Canvas, to_qimage
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.theme import to_rgba, with_opacity
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.surface.contours import ContourLayer, compute_contour_layers
from gdviz.plots.surface.parameter_chart import ParameterChart
from gdviz.plots.surface.step_overlay import get_step_legend_entries, paint_step
from gdviz.utils.arrays import Floats


class SurfaceChart(ParameterChart):
    """The loss over a plane, drawn as a color image with contour lines."""

    title = "Loss surface"

    def describe_point(self, point: Floats, layer: Any) -> str:
        return self.describe_loss(point)

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        return self.plane.key, self.scene.is_preview, limits

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[ContourLayer]:
        return compute_contour_layers(self.scene, self.plane, limits, self.optimum)

    def get_legend_entries(self, layer: ContourLayer | None) -> list[LegendEntry]:
        entries = (
            get_step_legend_entries(self.selected_series, self.plane, self.view, self.theme)
            if self.highlighted_series
            else []
        )
        if self.arc_series and self.view.answers:
            entries.append(LegendEntry("oscillating steps are drawn as arcs"))
        return entries + self.get_sampling_notes(layer is None or layer.is_sampled)

    def paint_background(self, canvas: Canvas, layer: ContourLayer | None) -> None:
        with canvas.clip_to_area():
            if layer:
                self._paint_contours(canvas, layer)
            self.paint_markers(
                canvas, self.get_markers(layer.is_sampled, layer.losses) if layer else self.get_markers(True)
            )
        paint_colorbar(
            canvas, self.theme.surface_colormap, layer.norm.compute_ticks() if layer else [], "loss"
        )

    def _paint_contours(self, canvas: Canvas, layer: ContourLayer) -> None:
        grid, is_undefined = layer.grid, np.isnan(layer.normalized_losses)
        colors = self.theme.surface_colormap.take(
            np.where(is_undefined, 0, layer.normalized_losses * 255).astype(np.uint8), axis=0
        )
        colors[is_undefined] = to_rgba(self.theme["inset"])
        canvas.draw_image(
            to_qimage(colors), grid.to_coords(np.array([-0.5, -0.5])), grid.column_step, grid.row_step
        )
        canvas.draw_lines(layer.contours, with_opacity(self.theme["text"], 0.24), 0.8)

    def paint_step_overlay(self, canvas: Canvas, snapshot: Snapshot) -> None:
        if (
            self.highlighted_series
            and snapshot.metrics
            and snapshot.get_explanation(self.selected_series)
            and not snapshot.is_skipping_steps
        ):
            paint_step(
                canvas,
                self.plane,
                snapshot.metrics,
                self.view,
                self.theme.get_run_color(self.selected_series.color),
            )
