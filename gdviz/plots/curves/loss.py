"""The training and test loss of each run over time."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.plots.curves.time_chart import Line, TimeChart
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.scales import LinearScale, LogScale, format_fixed_width
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.drawing.trails import Trail
from gdviz.plots.scene.downsampling import Curve, DownsampledRun
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats

TEST_POINT_COUNT = 150


class LossChart(TimeChart):
    """The training loss of each visible run, with the selected run's test and batch losses."""

    title = "Loss"

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.min_loss = scene.minima[0].loss if scene.minima else None
        losses = [series.downsampled.train_curve.values for series in scene.series_list]
        is_positive = all(values.min() >= 0 and values[0] > 0 for values in losses)
        self.is_log = view.log_loss and is_positive and (self.min_loss or 0) > -1e-12 * losses[0][0]
        self.y_axis = Axis("loss", LogScale() if self.is_log else LinearScale())
        self._shows_batches = (
            view.batch_losses
            and self.selected_series.visible
            and not self.selected_series.run.batches.is_full
        )
        self._test_curve = (
            self.selected_series.downsampled.test_curve if self.selected_series.visible else None
        )
        self._color = theme.get_run_color(self.selected_series.color)
        # Within one decade the ticks do not reveal the log scale.
        if self.is_log and np.ptp(self._default_limits[1]) < 1:
            self.y_axis = Axis("loss (log scale)", self.y_axis.scale)

    @cached_property
    def _default_limits(self) -> AxisLimits:
        """The default limits, which clip a diverging loss so that it does not compress the others."""
        initial_losses = np.array(
            [series.downsampled.train_curve.values[0] for series in self.scene.series_list]
        )
        curves = [series.downsampled.train_curve for series in self.series_list] + (
            [self._test_curve] if self._test_curve else []
        )
        losses = np.concatenate(
            [
                initial_losses,
                [self.min_loss] if self.min_loss is not None else [],
                *(curve.values for curve in curves),
            ]
        )
        if self.is_log:
            min_reached_loss = min(curve.values.min() for curve in curves) if curves else initial_losses.min()
            losses = losses.clip(
                max(initial_losses.max() * 1e-16, min_reached_loss / 100), initial_losses.max() * 1e3
            )
        else:
            loss_range = (
                np.ptp(np.r_[initial_losses, initial_losses[0] if self.min_loss is None else self.min_loss])
                or abs(initial_losses[0])
                or 1
            )
            losses = losses.clip(
                initial_losses.min() - 10 * loss_range, initial_losses.max() + 2 * loss_range
            )
        low, high = pad_range(self.y_axis.scale.transform_values(losses), 0.06)
        batch_margin = 0.25 * (high - low) * self._shows_batches
        return self.time_range, (low - batch_margin * self.is_log, high)

    def get_default_limits(self) -> AxisLimits:
        return self._default_limits

    def get_caption(self, snapshot: Snapshot) -> str:
        if not snapshot.metrics:
            return ""
        losses = {
            "loss" if self.scene.dataset is None else "train": snapshot.metrics.train_loss,
            "test": snapshot.metrics.test_loss,
        }
        return " · ".join(
            f"{name} {format_fixed_width(loss)}" for name, loss in losses.items() if loss is not None
        )

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        return self.selected_series.downsampled if self._shows_batches else None

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[tuple[DownsampledRun, Curve]]:
        yield self.selected_series.downsampled, self.selected_series.downsampled.compute_batch_losses()

    @property
    def _minimum_y(self) -> float | None:
        """The y coordinate of the minimum's line; None if it is hidden or below the axis limits."""
        if self.min_loss is None or not self.view.answers:
            return None
        minimum_y = float(self.y_axis.scale.transform_values(self.min_loss))
        return minimum_y if minimum_y > self._default_limits[1][0] else None

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        entries = (
            [LegendEntry("train", "line", self._color), LegendEntry("test", "dashed", self._color)]
            if self._test_curve
            else []
        )
        if self._shows_batches:
            entries.append(LegendEntry("mini-batch loss", "dot", with_opacity(self._color, 0.45)))
        if self._minimum_y is not None:
            entries.append(LegendEntry("minimum", "dashed", self.theme["muted"]))
        return entries + self.get_sampling_notes(
            any(series.downsampled.is_sampled for series in self.series_list)
        )

    def paint_background(self, canvas: Canvas, layer: tuple[DownsampledRun, Curve] | None) -> None:
        faded_color = with_opacity(self._color, 0.45)
        with canvas.clip_to_area():
            if layer and layer[0] is self.selected_series.downsampled:
                canvas.draw_dots(
                    canvas.to_pixels(self.transform_curve(self.selected_series, layer[1])), 1.4, faded_color
                )
            if self._minimum_y is not None:
                canvas.draw_hline(self._minimum_y, self.theme["muted"], 1.1, dashed=True)
            if self._test_curve and self.view.ahead:
                canvas.draw_line(self._test_line, faded_color, dashed=True)
        self.paint_lines(
            canvas,
            [
                Line(series, series.downsampled.train_curve, self.theme.get_run_color(series.color))
                for series in self.series_list
            ],
        )

    @cached_property
    def _test_line(self) -> Floats:
        """The test curve, downsampled along x because a dashed line is redrawn in full every frame."""
        assert self._test_curve is not None
        line = self.transform_curve(self.selected_series, self._test_curve)
        columns = (line[:, 0] / self.time_range[1] * TEST_POINT_COUNT).astype(int)
        return np.asarray(line[np.r_[True, columns[1:-1] != columns[:-2], True][: len(line)]])

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        if self._test_curve:
            test_trail = Trail(self._test_line[:, 0], canvas.to_pixels(self._test_line), self._color, 1.4)
            current_time = self.get_playhead_coord(snapshot)
            with canvas.clip_to_area():
                past_pixels = np.r_[
                    test_trail.pixels[test_trail.get_slice(0, current_time)],
                    [test_trail.interpolate_pixel(current_time)],
                ]
                canvas.draw_polyline(past_pixels, test_trail.color, test_trail.width, dashed=True)
        super().paint_snapshot(canvas, snapshot, layer)
