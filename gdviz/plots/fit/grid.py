"""Images and contours of a model's output on a grid of two features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from contourpy import LineType, contour_generator
from PySide6.QtGui import QImage

from gdviz.plots.drawing.canvas import to_qimage
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.theme import Theme, to_rgba
from gdviz.utils.arrays import Floats

MAX_OPACITY = 0.38  # class color at probability 1; low enough to keep the class's points visible


@dataclass(frozen=True)
class FeatureGrid:
    """A regular grid whose outermost points lie on `limits`, so that contours reach the plot's edge."""

    limits: AxisLimits
    columns: int
    rows: int

    @cached_property
    def points(self) -> Floats:
        """The grid points, of shape (rows * columns, 2), in row-major order from the bottom."""
        points = np.empty((self.rows, self.columns, 2))
        points[..., 0] = np.linspace(*self.limits[0], self.columns)
        points[..., 1] = np.linspace(*self.limits[1], self.rows)[:, None]
        return points.reshape(-1, 2)

    @cached_property
    def _cell_size(self) -> Floats:
        return np.asarray(np.ptp(self.limits, axis=1) / (self.columns - 1, self.rows - 1))

    def compute_contours(self, values: Floats, levels: list[float]) -> list[list[Floats]]:
        """Return the contour lines of `values` for each of `levels`, in data coordinates."""
        generator = contour_generator(z=values.reshape(self.rows, self.columns), line_type=LineType.Separate)
        corner = np.array(self.limits)[:, 0]
        return [
            [corner + np.asarray(line) * self._cell_size for line in generator.lines(level)]
            for level in levels
        ]

    def compute_boundaries(self, scores: Floats) -> list[Floats]:
        """Return the decision boundaries of the class `scores` as polylines."""
        if scores.shape[1] == 2:
            return self.compute_contours(scores[:, 1] - scores[:, 0], [0.0])[0]
        class_scores, predicted_classes = np.ascontiguousarray(scores.T), scores.argmax(axis=1)
        top_scores, second_scores = _find_top_two(class_scores)
        margins = (
            class_scores[class_index] - np.where(predicted_classes == class_index, second_scores, top_scores)
            for class_index in np.unique(predicted_classes)
        )
        return [line for margin in margins for line in self.compute_contours(margin, [0.0])[0]]

    def render_signed_image(self, values: Floats, theme: Theme) -> QImage:
        """Render `values` in [−1, 1] with the diverging colormap of `theme`."""
        return to_qimage(theme.map_signed_values(values.reshape(self.rows, self.columns)))

    def render_class_image(self, scores: Floats, theme: Theme) -> QImage:
        """Render the predicted class's color, with opacity proportional to its probability margin."""
        if scores.shape[1] == 2:
            return self.render_signed_image(MAX_OPACITY * np.tanh((scores[:, 1] - scores[:, 0]) / 2), theme)
        class_scores = np.ascontiguousarray(scores.T)
        top_scores, second_scores = _find_top_two(class_scores)
        margin = (1 - np.exp(second_scores - top_scores)) / np.exp(class_scores - top_scores).sum(axis=0)
        palette = np.array(
            [to_rgba(theme.get_class_color(class_index)) for class_index in range(len(class_scores))],
            np.uint8,
        )
        colors = palette[scores.argmax(axis=1)]
        colors[:, 3] = 255 * MAX_OPACITY * margin
        return to_qimage(colors.reshape(self.rows, self.columns, 4))


def _find_top_two(class_scores: Floats) -> tuple[Floats, Floats]:
    top_scores, second_scores = class_scores[0], np.full(class_scores.shape[1], -np.inf)
    for scores in class_scores[1:]:
        top_scores, second_scores = (
            np.maximum(top_scores, scores),
            np.maximum(second_scores, np.minimum(top_scores, scores)),
        )
    return top_scores, second_scores
