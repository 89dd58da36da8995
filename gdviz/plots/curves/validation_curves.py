"""Charts of the optimal fit's losses and weights as functions of the penalty weight or the degree."""

from collections.abc import Hashable, Iterator
from typing import cast

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Options, omit_keys
from gdviz.experiment.validation_curves import (
    ValidationCurve,
    get_active_penalty,
    get_max_degree,
    sweep_degree,
    sweep_penalty,
)
from gdviz.models.common.supervised import SupervisedObjective
from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.axes import BOTTOM_MARGIN, Axis, compute_x_ticks, paint_axes
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE, elide_distinctly, elide_text, measure_text_width
from gdviz.plots.drawing.labels import measure_label, paint_label, paint_text_background
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.scales import LinearScale, LogScale, SymlogScale, Ticks, format_display_number
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.scene.scene import Scene
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.formatting import format_count, round_significant
from gdviz.utils.option_types import MAX_MAGNITUDE

LEFT_MARGIN = 80  # pixels for the ticks and axis label, shared by both subplots
SUBPLOT_GAP = 12
TOP_MARGIN_FRACTION = 0.14  # of the loss range, reserved for the label of the current value
LOG_SCALE_RATIO = 30  # a larger ratio of the largest value to a small one selects a log axis
MAX_LOSS_RATIO = 100  # relative to the baseline loss; larger losses are clipped
MIN_LOSS_RATIO = 1e-6  # relative to the baseline loss; a perfect fit must not stretch the axis
MAX_LABELED_WEIGHTS = 20


class _UnlabeledScale(LinearScale):
    """A scale with the lower subplot's ticks and no labels, used only for the grid."""

    def __init__(self, ticks: Ticks) -> None:
        super().__init__()
        self._ticks = [(position, "") for position, _ in ticks]

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        return self._ticks


class SweepChart(Chart):
    """Two subplots with a shared x-axis. The chart's y coordinate runs from 0 to 1 across both."""

    is_navigable = uses_playhead = False
    _option: str
    _label_index: int  # index of the line end at which the weights differ most

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        # The plot requires a linear model, which the sweeps refit with other options.
        self._supervised = cast(SupervisedObjective, scene.objective)
        self._color = theme.get_run_color(scene.get_selected_series(view).color)

    @property
    def _current_value(self) -> float:
        return float(getattr(self._supervised, self._option))

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        area = bounds.adjusted(
            LEFT_MARGIN, 6, -self.right_margin, -BOTTOM_MARGIN - self.build_legend(bounds).height
        )
        return QRectF(area.left(), area.top(), max(round(area.width()), 8), max(round(area.height()), 40))

    def get_legend_entries(self, layer: ValidationCurve | None) -> list[LegendEntry]:
        entries = [LegendEntry("train", "line", self._color)]
        if len(self._supervised.test):
            entries += [
                LegendEntry("test", "dashed", self._color),
                LegendEntry("lowest test", "star", self.theme["text"]),
            ]
        else:
            entries.append(LegendEntry("set a test fraction to see the test loss"))
        return entries + [LegendEntry("exactly 0", "ring", self.theme["text"])] * bool(self._supervised.l1)

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        other_options = omit_keys(self.scene.experiment.shared_options, {self._option, "start", "scale"})
        return (
            self.scene.dataset,
            self._option,
            repr(sorted(other_options.items())),
            self.get_default_limits(),
        )

    def describe_point(self, point: Floats, layer: ValidationCurve | None) -> str:
        if layer is None or layer.option != self._option:
            return ""
        index = int(np.abs(self.x_axis.scale.transform_values(layer.values) - point[0]).argmin())
        value_text = f"{self._option} {format_display_number(layer.values[index], 2)}"
        if np.isnan(layer.train_losses[index]):
            return f"{value_text}: no best fit"
        test_text = (
            "" if layer.test_losses is None else f", test {format_display_number(layer.test_losses[index])}"
        )
        weights = layer.weights[index][~np.isnan(layer.weights[index])]
        zeros_text = f"; {np.sum(weights == 0):,} of {format_count(len(weights), 'weight')} at 0"
        train_text = f"train {format_display_number(layer.train_losses[index])}"
        return f"{value_text}: {train_text}{test_text}{zeros_text if self._supervised.l1 else ''}"

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        """Store `bounds`; the axis ranges depend on the layer, so `paint_background` paints the axes."""
        self._bounds = bounds

    def paint_background(self, canvas: Canvas, layer: ValidationCurve | None) -> None:
        if layer is None or layer.option != self._option or np.isnan(layer.train_losses).all():
            has_no_optimum = layer is not None and layer.option == self._option
            center = canvas.area.center()
            text = "Some rows are separable, so no fit is best." if has_no_optimum else "Fitting…"
            canvas.draw_text(center.x(), center.y(), text, self.theme["muted"], 0.5)
            return
        coords = self.x_axis.scale.transform_values(layer.values)
        upper_plot = self._create_subplot(canvas, True, *self._build_loss_axis(layer))
        lower_plot = self._create_subplot(canvas, False, *self._build_weight_axis(layer))
        self._paint_losses(*upper_plot, coords, layer)
        self._paint_weights(*lower_plot, coords, layer)
        self._paint_current_value(upper_plot[0], lower_plot[0])
        self._paint_footnote(upper_plot[0], layer)

    def _create_subplot(
        self, parent: Canvas, is_upper: bool, y_axis: Axis, span: Pair
    ) -> tuple[Canvas, LinearScale]:
        area, bounds = parent.area, self._bounds
        height = (area.height() - SUBPLOT_GAP) // 2
        box = QRectF(area.left(), area.top() if is_upper else area.bottom() - height, area.width(), height)
        canvas = Canvas(parent.painter, self.theme, box, (parent.limits[0], span))
        ticks = compute_x_ticks(self.x_axis, parent.limits[0], area.width())
        x_axis = Axis("", _UnlabeledScale(ticks)) if is_upper else self.x_axis
        paint_axes(canvas, bounds, x_axis, y_axis, True, self.build_legend(bounds).inline_width)
        return canvas, y_axis.scale

    def _build_loss_axis(self, curve: ValidationCurve) -> tuple[Axis, Pair]:
        losses = np.r_[curve.train_losses, () if curve.test_losses is None else curve.test_losses]
        baseline_loss = self._supervised.baseline_loss or 1.0
        losses = losses[~np.isnan(losses)].clip(
            MIN_LOSS_RATIO * baseline_loss, MAX_LOSS_RATIO * baseline_loss
        )
        if losses.max() > LOG_SCALE_RATIO * losses.min():
            low, high = pad_range(np.log10(losses), 0.07)
            return Axis("best fit’s loss", LogScale()), (low, high + TOP_MARGIN_FRACTION * (high - low))
        return Axis("best fit’s loss"), (0.0, (1.07 + TOP_MARGIN_FRACTION) * float(losses.max()))

    def _build_weight_axis(self, curve: ValidationCurve) -> tuple[Axis, Pair]:
        weights = np.nan_to_num(curve.weights)
        magnitudes = np.abs(weights)
        # The linear range is set by the weight with the smallest peak, or by the best fit's largest weight if
        # smaller.
        peak_magnitudes = (
            magnitudes.max(axis=0)
            if curve.best_index is None
            else np.r_[magnitudes.max(axis=0), magnitudes[curve.best_index].max()]
        )
        linear_threshold = float(
            peak_magnitudes[peak_magnitudes > MIN_LOSS_RATIO**2 * peak_magnitudes.max()].min(
                initial=MAX_MAGNITUDE
            )
        )
        scale = (
            SymlogScale(linear_threshold)
            if magnitudes.max() > LOG_SCALE_RATIO * linear_threshold
            else LinearScale()
        )
        return Axis("weights", scale), pad_range(scale.transform_values(np.r_[weights.ravel(), 0.0]), 0.09)

    def _paint_losses(
        self, canvas: Canvas, scale: LinearScale, coords: Floats, curve: ValidationCurve
    ) -> None:
        with canvas.clip_to_area():
            for losses, dashed in ((curve.train_losses, False), (curve.test_losses, True)):
                if losses is not None:
                    line = _drop_nan_points(coords, scale.transform_values(losses))
                    canvas.draw_line(line, self._color, 2, dashed)
                    if self._option == "degree":
                        canvas.draw_dots(canvas.to_pixels(line), 2.6, self._color)
        if curve.test_losses is not None and (best_index := curve.best_index) is not None:
            with canvas.clip_to_area(margin=8):
                canvas.draw_symbol(
                    canvas.to_pixels(
                        (coords[best_index], scale.transform_values(curve.test_losses[best_index]))
                    ),
                    "star",
                    15,
                    self.theme["text"],
                )

    def _paint_weights(
        self, canvas: Canvas, scale: LinearScale, coords: Floats, curve: ValidationCurve
    ) -> None:
        y_values = scale.transform_values(curve.weights)
        has_many_weights = len(curve.weight_names) > MAX_LABELED_WEIGHTS
        color = with_opacity(self.theme["muted"], 0.45 if has_many_weights else 0.85)
        with canvas.clip_to_area():
            canvas.draw_hline(0, self.theme["border"])
            lines = [_drop_nan_points(coords, column) for column in y_values.T]
            polylines = [line for line in lines if len(line) > 1]
            if self._option == "degree":  # degrees are discrete, so the lines are only visual guides
                canvas.draw_lines(polylines, with_opacity(color, 0.15 if has_many_weights else 0.3))
                canvas.draw_dots(canvas.to_pixels(np.concatenate(lines)), 2.3, color)
            else:
                canvas.draw_lines(polylines, color, 1 if has_many_weights else 1.4)
            if self._supervised.l1:
                zeros = (curve.weights == 0).astype(int)
                becomes_zero = (np.diff(zeros, axis=0, prepend=0) > 0).any(axis=1)
                zero_pixels = canvas.to_pixels(
                    np.column_stack([coords[becomes_zero], np.zeros(becomes_zero.sum())])
                )
                canvas.draw_dots(zero_pixels, 3, self.theme["panel"], self.theme["text"])
        if not has_many_weights:
            self._paint_names(canvas, curve.weight_names, lines)

    def _paint_names(self, canvas: Canvas, names: tuple[str, ...], lines: list[Floats]) -> None:
        """Paint `names` at the ends of `lines`, largest weight first, skipping any that would overlap."""
        short_names = elide_distinctly(names, canvas.area.width() / 3, TICK_FONT_SIZE)
        ends = [
            (name, line[self._label_index])
            for name, line in zip(short_names, lines, strict=True)
            if len(line)
        ]
        occupied_ys: list[float] = []
        for text, end in sorted(ends, key=lambda named_end: -abs(named_end[1][1])):
            x, y = canvas.to_pixels(end).tolist()
            if all(abs(y - other_y) > TICK_FONT_SIZE for other_y in occupied_ys):
                occupied_ys.append(y)
                width = measure_text_width(text, TICK_FONT_SIZE) + 6
                left = x + 4 if self._label_index else x - width
                left = min(max(left, canvas.area.left() + 2), canvas.area.right() - width - 1)
                paint_text_background(canvas, QRectF(left, y - 6, width, 12))
                canvas.draw_text(left + 3, y, text, self.theme["text"], size=TICK_FONT_SIZE)

    def _paint_current_value(self, upper_plot: Canvas, lower_plot: Canvas) -> None:
        """Mark the option's current value, at the edge if it is outside the axis, as a zero penalty is."""
        area = upper_plot.area
        x = float(upper_plot.to_pixels((self.x_axis.scale.transform_values(self._current_value), 0))[0])
        text = f"current {format_display_number(self._current_value, 3)}"
        if area.left() <= x <= area.right():
            for subplot in (upper_plot, lower_plot):
                line = np.array([(x, subplot.area.top()), (x, subplot.area.bottom())])
                subplot.draw_polyline(line, with_opacity(self.theme["text"], 0.55), 1.2)
        else:
            text = f"← {text}" if x < area.left() else f"{text} →"
        width, _ = measure_label(text)
        left = x + 3 if x + 3 + width < area.right() else min(x, area.right()) - width - 3
        paint_label(upper_plot, max(left, area.left() + 2), area.top() + 2, text)

    def _paint_footnote(self, canvas: Canvas, curve: ValidationCurve) -> None:
        notes = [f"on {format_count(curve.sampled_rows, 'row')}"] * bool(curve.sampled_rows)
        if self._supervised.class_count and np.isnan(curve.train_losses).any():
            notes.append("no best fit where some rows are separable")
        area = canvas.area
        text = elide_text("; ".join(notes), area.width() - 12, TICK_FONT_SIZE)
        canvas.draw_text(area.right() - 5, area.bottom() - 9, text, self.theme["muted"], 1, TICK_FONT_SIZE)


class PenaltyChart(SweepChart):
    """The regularization path: losses and weights over the penalty weight."""

    title = "Regularisation path"
    _label_index = 0

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self._option = get_active_penalty(self._supervised)
        self.x_axis = Axis(f"{self._option.upper()} penalty", LogScale())

    def get_default_limits(self) -> AxisLimits:
        return (-6.0, 2.0), (0.0, 1.0)

    def get_layer_limits(self, layer: ValidationCurve) -> AxisLimits | None:
        low, high = np.log10(layer.values[[0, -1]]).tolist()
        return (low, high), (0.0, 1.0)

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[ValidationCurve]:
        return sweep_penalty(self._supervised)

    def get_click_options(self, point: Floats) -> Options:
        return {self._option: round_significant(10 ** float(np.clip(point[0], -300, 99)), 2)}


class DegreeChart(SweepChart):
    """The validation curve: losses and weights over the polynomial degree."""

    title = "Validation curve"
    x_axis = Axis("degree", LinearScale(min_step=1))
    _option, _label_index = "degree", -1

    def get_default_limits(self) -> AxisLimits:
        max_degree = get_max_degree(self._supervised)
        return (1 - 0.04 * max_degree, 1.12 * max_degree), (0.0, 1.0)

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[ValidationCurve]:
        return sweep_degree(self._supervised)

    def get_click_options(self, point: Floats) -> Options:
        return {"degree": int(np.clip(np.round(point[0]), 1, get_max_degree(self._supervised)))}


def _drop_nan_points(coords: Floats, y_values: Floats) -> Floats:
    return np.column_stack([coords, y_values])[~np.isnan(y_values)]
