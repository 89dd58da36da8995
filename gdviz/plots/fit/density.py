"""Density image for datasets too large for a scatter plot."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.plots.drawing.canvas import Canvas, to_qimage
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.theme import to_rgba
from gdviz.utils.arrays import Floats
from gdviz.utils.progress import report_progress

CELL_SIZE = 2  # pixels
CHUNK_SIZE = 2**18  # rows between cancellation checks


@dataclass(frozen=True)
class Density:
    """A 2D histogram of the data over `limits`."""

    limits: AxisLimits
    counts: Floats  # shape (rows, columns), bottom row first

    @classmethod
    def from_points(cls, x: Floats, y: Floats, limits: AxisLimits, area: QRectF) -> Density:
        """Bin the points (`x`, `y`) within `limits` into cells of `CELL_SIZE` pixels of `area`."""
        columns, rows = (max(int(side / CELL_SIZE), 1) for side in (area.width(), area.height()))
        (left, right), (bottom, top) = limits
        counts = np.zeros(rows * columns)
        for start in range(0, len(x), CHUNK_SIZE):
            column = (x[start : start + CHUNK_SIZE] - left) * (columns / (right - left))
            row = (y[start : start + CHUNK_SIZE] - bottom) * (rows / (top - bottom))
            is_visible = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
            cell_indices = row[is_visible].astype(int) * columns + column[is_visible].astype(int)
            counts += np.bincount(cell_indices, minlength=len(counts))
            report_progress()
        return cls(limits, counts.reshape(rows, columns))

    def paint(self, canvas: Canvas) -> None:
        """Draw the histogram on `canvas`, with opacity increasing with the count."""
        colors = np.empty((*self.counts.shape, 4), np.uint8)
        colors[:] = to_rgba(canvas.theme["muted"])
        # A minimum opacity keeps single rows visible, because outliers matter most.
        colors[..., 3] = (self.counts > 0) * (70 + 160 * np.sqrt(self.counts / max(self.counts.max(), 1)))
        canvas.draw_image_in_limits(self.limits, to_qimage(colors))
