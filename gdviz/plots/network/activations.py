"""Images of each network unit's activation as a function of the inputs.

With two features the image is a field over both. Otherwise it is a profile: the activation along the single
feature or, with more features, its mean per class or per bin of y.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage

from gdviz.models.mlp.capabilities import Layered
from gdviz.plots.base.model_chart import LIVE_FLOP_BUDGET
from gdviz.plots.drawing.canvas import NO_PEN, Canvas, to_polygon, to_qimage
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.theme import with_opacity
from gdviz.plots.fit.chart import MAX_DOTS, sample_rows
from gdviz.plots.fit.grid import FeatureGrid
from gdviz.utils.arrays import Floats, Ints

FLOPS_PER_UNIT = 80  # cost of one activation and its color, in multiplications
COLOR_INTENSITY = 0.85  # of unit colors, so that the weight lines stand out
GRID_SIZE_RANGE = 12, 112  # points per side of a field
MAX_LIVE_GRID_SIZE = 40  # during playback
PROFILE_POINT_RANGE = 16, 64
MEAN_SAMPLE_SIZE = 300  # fixed, so that the bars do not change when the image is refined
STD_SAMPLE_SIZE = 64
MIN_PROFILE_SIZE = 5  # pixels; a smaller mosaic cell is filled with color only
Y_BIN_COUNT = 8


class UnitResponses:
    """Evaluation and drawing of the units' responses, normalized to [−1, 1].

    Each layer's responses have shape (units, rows, columns); a profile has one row.
    """

    def __init__(self, network: Layered) -> None:
        self.network = network
        self._rows = sample_rows(network.train, MAX_DOTS)
        self.feature_count = self._rows.shape[1] - 1
        self.is_field, self.has_bars = self.feature_count == 2, self.feature_count > 2
        self.limits: AxisLimits = pad_range(self._rows[:, 0], 0.05), pad_range(self._rows[:, 1], 0.05)
        self._mean_sample = sample_rows(self._rows, MEAN_SAMPLE_SIZE)
        self._y_range = pad_range(self._rows[:, -1], 0)

    def compute_max_points(self, flop_budget: float) -> float:
        """Return the number of inputs that can be evaluated within `flop_budget`."""
        layout = self.network.layout
        return flop_budget / (layout.parameter_count + FLOPS_PER_UNIT * sum(layout.sizes))

    def choose_resolution(self, flop_budget: float) -> int:
        """Return the points per side or per profile within `flop_budget`, or the row count to average."""
        point_count = self.compute_max_points(flop_budget)
        if self.is_field:
            max_size = GRID_SIZE_RANGE[1] if flop_budget > LIVE_FLOP_BUDGET else MAX_LIVE_GRID_SIZE
            return int(np.clip(point_count**0.5, GRID_SIZE_RANGE[0], max_size))
        return MEAN_SAMPLE_SIZE if self.has_bars else int(np.clip(point_count, *PROFILE_POINT_RANGE))

    def compute_stds(self, point: Floats) -> list[Floats]:
        """Return each layer's per-unit standard deviation over sampled rows, for the parameters `point`."""
        return [
            activations.std(axis=0)
            for activations in self.network.compute_activations(
                point, sample_rows(self._rows, STD_SAMPLE_SIZE)[:, :-1]
            )
        ]

    def compute_responses(self, point: Floats, resolution: int) -> list[Floats]:
        """Return each layer's responses for the parameters `point`, as fields, profiles or bars."""
        if self.has_bars:
            rows = self._mean_sample
            layers = self._normalize_signed(self.network.compute_activations(point, rows[:, :-1]))
            bin_weights = self._compute_bin_weights(rows[:, -1])
            with np.errstate(invalid="ignore"):
                return [(bin_weights @ layer).T[:, None] for layer in layers]
        if self.is_field:
            return self.evaluate_inputs(
                point, FeatureGrid(self.limits, resolution, resolution).points, resolution
            )
        return self.evaluate_inputs(point, np.linspace(*self.limits[0], resolution)[:, None], 1)

    def evaluate_inputs(self, point: Floats, x: Floats, rows: int) -> list[Floats]:
        """Return each layer's normalized activations on inputs `x`, with shape (units, `rows`, -1)."""
        layers = self._normalize_signed(self.network.compute_activations(point, x))
        return [layer.T.reshape(layer.shape[1], rows, -1) for layer in layers]

    def _compute_bin_weights(self, y: Floats) -> Floats:
        """Return averaging weights of shape (n_bars, n_rows) that group the rows by class or bin of `y`."""
        bar_count = self.network.class_count or Y_BIN_COUNT
        groups = y if self.network.class_count else np.sort(y).searchsorted(y) * bar_count // len(y)
        membership = groups == np.arange(bar_count)[:, None]
        return np.asarray(membership / membership.sum(axis=1, keepdims=True).clip(1))

    def _normalize_signed(self, layers: Sequence[Floats]) -> list[Floats]:
        """Scale the activations of `layers` to about [−1, 1].

        Hidden units are never scaled up, so a weak response looks pale. Inputs are scaled so that a uniform
        distribution spans ±1.
        """
        inputs, *hidden_layers, output = layers
        output = output.reshape(len(output), -1)
        class_count = self.network.class_count
        low, high = (0, 1) if class_count == 2 else (-1, 1) if class_count else self._y_range
        with np.errstate(all="ignore"):
            return [
                inputs / np.sqrt(3 * np.mean(inputs**2, axis=0)),
                *(
                    activations
                    if self.network.activation.output_range
                    else activations / np.abs(activations).max(axis=0).clip(1)
                    for activations in hidden_layers
                ),
                (output - low) * (2 / (high - low)) - 1,
            ]

    def paint_units(self, canvas: Canvas, boxes: Sequence[QRectF], values: Floats) -> None:
        """Draw each unit's response in `values` into the corresponding rectangle of `boxes`."""
        if self.is_field:
            fields = canvas.theme.map_signed_values(COLOR_INTENSITY * values[:, ::-1].clip(-1, 1))
            for box, colors in zip(boxes, fields, strict=True):
                canvas.draw_image_in_rect(box, to_qimage(colors))
            return
        for box, (profile,) in zip(boxes, values, strict=True):
            canvas.painter.fillRect(box, canvas.theme["panel"])
            paint_profile(canvas, box.adjusted(0, 1, 0, -1), profile, self.has_bars)

    def render_mosaic(
        self, canvas: Canvas, values: Floats, units: Ints, column_count: int, side: float
    ) -> QImage:
        """Render the responses of `units` as a grid of `column_count` columns of `side`-pixel cells."""
        rows, cell_size = ceil(len(units) / column_count), ceil(side * canvas.painter.deviceTransform().m11())
        row_indices, column_indices = (
            ((np.arange(cell_size) + 0.5) * count / cell_size).astype(int) for count in values.shape[1:]
        )
        cells = np.zeros((rows * column_count, cell_size, cell_size))
        cells[: len(units)] = values[np.ix_(units, row_indices[::-1], column_indices)].clip(-1, 1)
        if not self.is_field and cell_size >= MIN_PROFILE_SIZE:
            # Fill the pixels between the center line and the profile.
            heights = (cell_size / 2 - np.arange(cell_size) - 0.5)[:, None]
            coverage = (np.abs(cells) * cell_size / 2 - np.abs(heights) + 0.5).clip(0, 1)
            cells = np.sign(cells) * coverage * (cells * heights >= 0)
        mosaic = (
            cells.reshape(rows, column_count, cell_size, cell_size)
            .swapaxes(1, 2)
            .reshape(rows * cell_size, -1)
        )
        return to_qimage(canvas.theme.map_signed_values(COLOR_INTENSITY * mosaic))


def paint_profile(canvas: Canvas, box: QRectF, values: Floats, as_bars: bool, opacity: float = 0.85) -> None:
    """Draw `values` in [−1, 1] as bars or a filled curve, with zero at the vertical center of `box`."""
    values = np.nan_to_num(values).clip(-1, 1)
    if as_bars:
        fractions = ((np.arange(len(values))[:, None] + [0.1, 0.1, 0.9, 0.9]) / len(values)).ravel()
        values = (values[:, None] * [0, 1, 1, 0]).ravel()
    else:
        fractions, values = np.r_[0, np.linspace(0, 1, len(values)), 1], np.r_[0, values, 0]
    x, center_y = box.left() + fractions * box.width(), box.center().y()
    canvas.painter.fillRect(QRectF(box.left(), center_y - 0.5, box.width(), 1), canvas.theme["border"])
    canvas.painter.setPen(NO_PEN)
    for sign in (-1, 1):
        heights = np.maximum(sign * values, 0)
        if heights.any():
            canvas.painter.setBrush(with_opacity(canvas.theme.get_sign_color(sign), opacity))
            canvas.painter.drawPolygon(
                to_polygon(np.column_stack([x, center_y - sign * box.height() / 2 * heights]))
            )
