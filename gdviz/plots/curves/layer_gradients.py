"""The chart of each layer's gradient magnitude over a run, which shows vanishing and exploding gradients."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.models.mlp.capabilities import Layered
from gdviz.plots.curves.time_chart import Line, TimeChart
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.scales import LogScale
from gdviz.plots.drawing.theme import Theme, blend_colors
from gdviz.plots.scene.downsampling import Curve, DownsampledRun
from gdviz.plots.scene.scene import Scene
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.budgets import RUN_BUDGET

MAX_POINTS, MIN_POINTS = 400, 40
GRADIENT_PASS_COUNT = 2  # a forward and a backward pass
SMOOTHING_FRACTION = 0.12  # half-width of the window, as a fraction of the step index
DECADE_RANGE = 16  # decades below the largest value; float64 precision, below which a gradient has no effect


class GradientMagnitudes(NamedTuple):
    """The RMS gradient of each layer at sampled steps of a run."""

    run: DownsampledRun
    steps: Ints
    magnitudes: Floats  # shape (n_steps, n_layers)


def _smooth_magnitudes(steps: Ints, magnitudes: Floats) -> Floats:
    """Smooth the mini-batch noise in `magnitudes`, leaving the first steps and zeros unchanged."""
    is_near = np.abs(steps - steps[:, None]) <= SMOOTHING_FRACTION * steps[:, None]
    exponents = is_near @ np.log10(magnitudes.clip(1e-300)) / is_near.sum(axis=1, keepdims=True)
    return np.where(magnitudes > 0, 10 ** exponents.clip(None, 300), 0)


class LayerGradientsChart(TimeChart):
    """The RMS gradient of each layer of the selected run over time."""

    title = "Gradient by layer"
    lines_may_overlap = False
    is_navigable = False

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.y_axis = Axis("RMS gradient", LogScale())
        assert isinstance(scene.objective, Layered)
        self._layer_names = [
            *(f"layer {number}" for number in range(1, scene.objective.layout.layer_count)),
            "output",
        ]
        self.reserve_label_margin((name, "0") for name in self._layer_names)

    def get_default_limits(self) -> AxisLimits:
        return self.time_range, (-3, 0)

    def get_layer_limits(self, layer: GradientMagnitudes) -> AxisLimits:
        y_values = self.y_axis.scale.transform_values(layer.magnitudes[layer.magnitudes > 0])
        if layer.run is not self.selected_series.downsampled or not len(y_values):
            return self.get_default_limits()
        return self.time_range, pad_range(
            y_values.clip(y_values.max() - 2 * DECADE_RANGE), 0.06, min_extent=1
        )

    def get_legend_entries(self, layer: GradientMagnitudes | None) -> list[LegendEntry]:
        smoothing_notes = [LegendEntry("smoothed")] if self.selected_series.run.batches.is_noisy else []
        return smoothing_notes + self.get_sampling_notes(is_sampled=True)

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        return self.selected_series.downsampled

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[GradientMagnitudes]:
        downsampled, approximation = self.selected_series.downsampled, self.scene.approximation
        point_count = RUN_BUDGET // (GRADIENT_PASS_COUNT * approximation.evaluation_cost)
        path = downsampled.path.downsample_to(int(np.clip(point_count, MIN_POINTS, MAX_POINTS)))
        network = self.scene.objective.subsampled
        assert isinstance(network, Layered)
        magnitudes = np.nan_to_num(network.compute_layer_gradient_rms(path.values))
        yield GradientMagnitudes(
            downsampled,
            path.steps,
            _smooth_magnitudes(path.steps, magnitudes) if downsampled.run.batches.is_noisy else magnitudes,
        )

    def paint_background(self, canvas: Canvas, layer: GradientMagnitudes | None) -> None:
        lines = []
        if layer and layer.run is self.selected_series.downsampled:
            y_min = 10 ** canvas.limits[1][0]  # a zero gradient is drawn along the bottom edge
            for index, (name, magnitudes) in enumerate(
                zip(self._layer_names, layer.magnitudes.T, strict=True)
            ):
                color = blend_colors(
                    self.theme.get_run_color(self.selected_series.color),
                    self.theme["text"],
                    index / max(len(self._layer_names) - 1, 1),
                )
                curve = Curve(layer.steps, magnitudes.clip(y_min))
                lines.append(
                    Line(self.selected_series, curve, color, 1.7, name, "" if magnitudes[-1] else "0")
                )
        self.paint_lines(canvas, lines)
