"""Map of the selected run's steps to converge, by learning rate and main hyperparameter."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.analysis.tuning.sweep import MAX_CELL_STEPS, SweepStatus
from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Options
from gdviz.optimizers import OPTIMIZERS
from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.axes import COLORBAR_WIDTH, Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.labels import paint_label_beside
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, contains_points
from gdviz.plots.drawing.scales import LinearScale, LogScale, Ticks, format_display_number
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.maps.heatmap import (
    EXTERNAL_PATH_MESSAGE,
    MIN_LEGEND_FRACTION,
    NO_MINIMUM_MESSAGE,
    OutcomeImage,
    build_palette,
    get_failure_entries,
    get_gray,
    paint_outcome_colorbar,
    paint_unavailable_message,
)
from gdviz.plots.maps.sampling import OutcomeGrid, iter_outcome_grids, make_config_key
from gdviz.plots.scene.scene import Scene
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.formatting import format_count, format_number

# Ordered from the fewest steps to the most; the fastest runs are brightest in both themes.
SPEED_COLORS = {
    "light": ("#fffbd6", "#c9e9c2", "#86c7c4", "#6a9cc8", "#6b76b4"),
    "dark": ("#d9e6a8", "#7dbb9b", "#458d96", "#345f88", "#2b3563"),
}


class LogParameterScale(LogScale):
    """A logarithmic scale for learning rates and unbounded hyperparameters."""

    limits = (-290.0, 99.0)

    def inverse_transform(self, positions: Any) -> Any:
        """Map axis `positions` to hyperparameter values."""
        return 10.0**positions

    def to_rounded_value(self, position: float) -> float:
        """Return the value at axis `position`, rounded to 3 significant digits."""
        return float(format_number(self.inverse_transform(position), 3))


class DecayScale(LinearScale):
    """A scale for decay factors: 0.9, 0.99 and 0.999 average over 10, 100 and 1000 steps.

    Zero has its own band at the bottom, so that it is visible and clickable.
    """

    limits = (-0.1, 6.0)

    def transform_values(self, values: Any) -> Any:
        return -np.log10(1 - values)

    def inverse_transform(self, positions: Any) -> Any:
        """Map axis `positions` to decay factors; negative positions map to 0."""
        return 1 - 10.0 ** -np.maximum(positions, 0)

    def to_rounded_value(self, position: float) -> float:
        """Return the decay factor at axis `position`, with more decimals the closer it is to 1."""
        return round(float(self.inverse_transform(position)), 2 + int(max(position, 0) + 0.5))

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        if span[1] - span[0] < 1:
            values = [
                value
                for value, _ in super().compute_ticks(
                    tuple(self.inverse_transform(np.array(span))), max_count
                )
            ]
        else:
            complements = (1, 0.5, 0.2) if 3 * (span[1] - span[0]) <= max_count + 1 else (1,)
            values = [1 - complement / 10**power for power in range(7) for complement in complements]
        ticks = ((float(self.transform_values(value)), format_display_number(value, 12)) for value in values)
        return [tick for tick in ticks if span[0] <= tick[0] <= span[1]]


class LearningRateMapChart(Chart):
    """Heatmap of run outcomes over the learning rate and the optimizer's first hyperparameter."""

    title = "Steps to converge"
    has_grid = False
    right_margin = COLORBAR_WIDTH

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self._series = scene.get_selected_series(view)
        config = self._series.run.config
        objective, optimizer = scene.objective, config.optimizer
        self._uses_loss = not scene.minima  # without a known minimum, runs are compared by loss
        self._unavailable_reason = ""
        if self._series.is_external:
            self._unavailable_reason = EXTERNAL_PATH_MESSAGE
        elif optimizer.has_line_search:
            self._unavailable_reason = f"{optimizer.label} computes its own step size,"
        elif not (optimizer.settings or optimizer.is_per_coordinate):
            self._unavailable_reason = f"{optimizer.label} has only a learning rate,"
        elif self._uses_loss and not objective.is_bounded_below:
            self._unavailable_reason = NO_MINIMUM_MESSAGE
        self.title = "Loss by learning rate" if self._uses_loss else self.title
        self._is_vanilla = not optimizer.settings
        if self._is_vanilla:
            config = replace(config, optimizer=OPTIMIZERS["momentum"], settings=(0.0,))
        self._config, self._setting = config, config.optimizer.settings[0]
        self._speed_palette = build_palette(*SPEED_COLORS[theme.name])
        self._lr_scale = LogParameterScale()
        self._setting_scale = DecayScale() if self._setting.high == 1 else LogParameterScale()
        label = self._setting.label
        label = label[0].lower() + label[1:]
        note = " (0 is none)" if config.optimizer.name in ("momentum", "nesterov") else ""
        self.x_axis, self.y_axis = (
            Axis("learning rate η", self._lr_scale),
            Axis(label + note, self._setting_scale),
        )
        # NaN is a damping value set to auto.
        current_setting = config.lr / 10 if math.isnan(config.settings[0]) else config.settings[0]
        self._current_coords = np.array(
            [
                np.clip(scale.transform_values(value), *scale.limits)
                for scale, value in self._zip_scales(config.lr, current_setting)
            ]
        )

    def _zip_scales(self, lr: Any, setting: Any) -> tuple[tuple[LogParameterScale | DecayScale, Any], ...]:
        return (self._lr_scale, lr), (self._setting_scale, setting)

    def get_limits_key(self) -> Hashable:
        return self.scene.objective, self._config.optimizer.name

    def get_default_limits(self) -> AxisLimits:
        """Return limits from slow to divergent learning rates that include the run's own values."""
        objective, optimizer = self.scene.objective, self._config.optimizer
        lr, setting = self._current_coords.tolist()
        typical_lr = lr
        if optimizer.is_proportional and objective.curvature_range:
            typical_lr = math.log10(0.4 / objective.curvature_range[1])
        elif optimizer.is_proportional and objective.suggested_lr:
            typical_lr = math.log10(objective.suggested_lr)
        upper_margin = 1.5 if optimizer.is_proportional and optimizer.name != "qhm" else 2.5
        lr_range = min(typical_lr - 2, lr - 0.3), max(typical_lr + upper_margin, lr + 0.3)
        if isinstance(self._setting_scale, DecayScale):
            # On a quadratic, the optimal momentum averages over about sqrt(condition number) steps.
            min_curvature, max_curvature = objective.curvature_range or (1, 1)
            condition_number = min(max_curvature / min_curvature, 1e10) if min_curvature > 0 else 1
            return lr_range, (
                DecayScale.limits[0],
                max(2.05, setting + 0.3, math.log10(condition_number) / 2 + 0.3),
            )
        low, high = (lr_range[0] - 1, lr_range[1] - 0.5) if optimizer.is_proportional else (-10, 3)
        return lr_range, (min(low, setting - 0.5), max(high, setting + 0.5))

    def can_reuse_limits(self, limits: AxisLimits) -> bool:
        return bool(contains_points(limits, self._current_coords))

    def fit_limits(self, limits: AxisLimits, area: QRectF) -> AxisLimits:
        lr_range = _shift_into_limits(limits[0], self._lr_scale.limits)
        return lr_range, _shift_into_limits(limits[1], self._setting_scale.limits)

    def _get_option_values(self, point: Floats) -> list[float]:
        return [
            scale.to_rounded_value(float(np.clip(position, *scale.limits)))
            for scale, position in self._zip_scales(*point)
        ]

    def get_click_options(self, point: Floats) -> Options:
        if self._unavailable_reason:
            return {}
        lr, setting = self._get_option_values(point)
        if self._is_vanilla and not setting:
            return {"lr": lr}
        return {"optimizer": self._config.optimizer.name, "lr": lr, self._setting.name: setting}

    def describe_point(self, point: Floats, layer: OutcomeImage | None) -> str:
        if self._unavailable_reason:
            return ""
        lr, setting = self._get_option_values(point)
        symbol = self._setting.label.split()[-1]
        coords_text = f"η {format_display_number(lr)}, {symbol} {format_display_number(setting, 9)}"
        outcome = layer.outcome_grid.get_outcome(point) if layer else None
        if layer is None or outcome is None:
            return coords_text
        is_global = (
            0 <= outcome["minimum"] < layer.outcome_grid.global_minimum_count
            or outcome["status"] == SweepStatus.CONVERGED
        )
        location = (
            "the minimum" if is_global else "a local minimum" if outcome["minimum"] >= 0 else "a plateau"
        )
        return f"{coords_text}: {layer.outcome_grid.describe_outcome(outcome, location)}"

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        base_config = replace(self._config, lr=0.0, settings=self._config.settings[1:])
        return (
            (make_config_key(self.scene.objective, base_config), limits, self.theme)
            if not self._unavailable_reason
            else None
        )

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[OutcomeImage]:
        start = self._series.downsampled.path.values[0]

        def build_cells(points: Floats) -> Floats:
            values = (scale.inverse_transform(positions) for scale, positions in self._zip_scales(*points.T))
            return np.column_stack([np.tile(start, (len(points), 1)), *values])

        for outcome_grid in iter_outcome_grids(self.scene.objective, self._config, limits, build_cells):
            yield self._render_image(outcome_grid)

    def _get_status_entries(self, steps: int) -> list[LegendEntry]:
        """Return the legend entries of all statuses except CONVERGED."""
        return [
            LegendEntry("stalled", "patch", self.theme["warning_border"]),
            LegendEntry("near a minimum", "patch", get_gray(self.theme, 0.42)),
            *get_failure_entries(self.theme, steps),
        ]

    def _render_image(self, outcome_grid: OutcomeGrid) -> OutcomeImage:
        palettes = [
            self._speed_palette,
            *(build_palette(entry.color) for entry in self._get_status_entries(outcome_grid.steps)),
        ]
        statuses, minimum_indices = outcome_grid.outcomes["status"], outcome_grid.outcomes["minimum"]
        if outcome_grid.metric == "loss":
            return OutcomeImage(
                outcome_grid,
                palettes,
                np.where(statuses == SweepStatus.DIVERGED, statuses, 0),
                SweepStatus.STEP_LIMIT,
            )
        categories = np.where(
            (statuses == SweepStatus.NEAR_MINIMUM) & (minimum_indices >= outcome_grid.global_minimum_count),
            SweepStatus.STEP_LIMIT,
            statuses,
        )
        return OutcomeImage(outcome_grid, palettes, categories, SweepStatus.CONVERGED)

    def get_legend_entries(self, layer: OutcomeImage | None) -> list[LegendEntry]:
        if self._unavailable_reason:
            return []
        if self._uses_loss:
            steps_entry = LegendEntry(
                f"after {format_count(layer.outcome_grid.steps if layer else self._config.steps, 'step')}"
            )
            return [
                steps_entry,
                self._get_status_entries(0)[-1],
                *self.get_sampling_notes(layer is None or layer.outcome_grid.is_subsampled),
            ]
        if layer is None or layer.outcome_grid.metric == "loss":
            return self._get_status_entries(MAX_CELL_STEPS) + self.get_sampling_notes(is_sampled=True)
        entries = compress(
            self._get_status_entries(layer.outcome_grid.steps), layer.fractions[1:] > MIN_LEGEND_FRACTION
        )
        return [*entries, *self.get_sampling_notes(layer.outcome_grid.is_subsampled)]

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        if not self._unavailable_reason:
            super().paint_axes(canvas, bounds)

    def paint_background(self, canvas: Canvas, layer: OutcomeImage | None) -> None:
        if self._unavailable_reason:
            paint_unavailable_message(canvas, self._unavailable_reason)
            return
        with canvas.clip_to_area():
            if layer:
                layer.paint(canvas)
            self._paint_marker(canvas)
        paint_outcome_colorbar(canvas, self._speed_palette, layer)

    def _paint_marker(self, canvas: Canvas) -> None:
        area, pixel = canvas.area, canvas.to_pixels(self._current_coords)
        x, y = pixel.tolist()
        if canvas.is_visible(pixel):
            guides = np.array([[pixel, (area.left(), y)], [pixel, (x, area.bottom())]])
            canvas.draw_segments(guides, with_opacity(self.theme["text"], 0.45), dashed=True)
        canvas.draw_current_point(pixel, self.theme.get_run_color(self._series.color), 6.5)
        if canvas.is_visible(pixel):
            paint_label_beside(canvas, pixel, "this run", pixel[None])


def _shift_into_limits(span: Pair, limits: Pair) -> Pair:
    """Return `span` shifted minimally to lie within `limits`, and shrunk only if necessary."""
    (low, high), (lower_limit, upper_limit) = span, limits
    if low < lower_limit:
        return lower_limit, min(lower_limit + high - low, upper_limit)
    return (max(upper_limit - (high - low), lower_limit), upper_limit) if high > upper_limit else span
