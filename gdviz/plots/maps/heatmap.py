"""Outcome heatmap, colorbar and messages shared by the learning-rate map and the basin map."""

import math
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gdviz.analysis.tuning.sweep import SweepStatus
from gdviz.plots.drawing.axes import paint_colorbar
from gdviz.plots.drawing.canvas import Canvas, to_qimage
from gdviz.plots.drawing.fonts import measure_text_width
from gdviz.plots.drawing.labels import paint_text_background
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.scales import LogScale, Ticks
from gdviz.plots.drawing.theme import Theme, blend_colors
from gdviz.plots.maps.sampling import OutcomeGrid
from gdviz.utils.formatting import format_count

Palette = NDArray[np.uint8]  # 256 RGBA colors, from the fewest steps to the most
MIN_DECADES = 0.35  # minimum span of the color scale, so that small differences are not exaggerated
MAX_DECADES = 4.5  # covers any step count; keeps a few near-zero losses from dominating the scale
EXTERNAL_PATH_MESSAGE = "An external path cannot be rerun,"
NO_MINIMUM_MESSAGE = "There is no known minimum to reach,"
MIN_LEGEND_FRACTION = 0.002  # of the map's cells


def build_palette(*colors: QColor | str) -> Palette:
    """Return a 256-entry palette that interpolates `colors`."""
    stops = colors if len(colors) > 1 else colors * 2
    return np.asarray(pg.ColorMap(None, stops).getLookupTable(nPts=256, alpha=True))


def get_gray(theme: Theme, strength: float) -> QColor:
    """Return the panel background of `theme` blended with gray by the fraction `strength`."""
    return blend_colors(theme["panel"], QColor("gray"), strength)


def get_failure_entries(theme: Theme, steps: int) -> list[LegendEntry]:
    """Return the legend entries for the statuses UNFINISHED and DIVERGED, in that order."""
    return [
        LegendEntry(f"not converged in {format_count(steps, 'step')}", "patch", get_gray(theme, 0.2)),
        LegendEntry("diverges", "patch", blend_colors(theme["danger_border"], theme["panel"], 0.2)),
    ]


class OutcomeImage:
    """A heatmap of `outcome_grid`, in which `categories` indexes `palettes` for each cell.

    The color scale is fitted to the cells whose status is at most `max_scaled_status`.
    """

    def __init__(
        self,
        outcome_grid: OutcomeGrid,
        palettes: Sequence[Palette],
        categories: np.ndarray,
        max_scaled_status: SweepStatus,
    ) -> None:
        self.outcome_grid, is_steps = outcome_grid, outcome_grid.metric == "steps"
        log_values = np.log10(
            np.nan_to_num(outcome_grid.outcomes[outcome_grid.metric]).clip(1 if is_steps else 1e-30)
        )
        scaled_values = log_values[outcome_grid.outcomes["status"] <= max_scaled_status]
        self._has_scale = len(scaled_values) > 0
        sample = scaled_values[:: len(scaled_values) // 20_000 | 1] if self._has_scale else [0]
        low, high = np.percentile(sample, [0.3, 99 if is_steps else 90]).tolist()
        high += max(MIN_DECADES - (high - low), 0) / 2
        high = min(high, math.log10(max(outcome_grid.steps, 3))) if is_steps else high
        self._log_range = low, high = float(np.clip(low, high - MAX_DECADES, high - MIN_DECADES)), high
        color_indices = ((log_values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
        self._image = to_qimage(
            np.concatenate(palettes).take(categories.astype(np.int32) * 256 + color_indices, axis=0)
        )
        self.fractions = np.bincount(categories.ravel(), minlength=len(palettes)) / categories.size

    def paint(self, canvas: Canvas) -> None:
        """Draw the heatmap on `canvas`."""
        canvas.draw_grid_image(self.outcome_grid.limits, self._image)

    def compute_ticks(self, height: float) -> Ticks:
        """Return the ticks of a colorbar of `height` pixels, with positions in [0, 1]."""
        low, high = self._log_range
        ticks = LogScale().compute_ticks(self._log_range, height / 40) if self._has_scale else []
        return [((position - low) / (high - low), text) for position, text in ticks]


def paint_outcome_colorbar(canvas: Canvas, colors: Palette, image: OutcomeImage | None) -> None:
    """Draw the colorbar of `image` in `colors`, if it has any ticks."""
    if image and (ticks := image.compute_ticks(canvas.area.height())):
        paint_colorbar(canvas, colors, ticks, image.outcome_grid.metric)


def paint_unavailable_message(canvas: Canvas, reason: str) -> None:
    """Draw `reason`, which explains why there is no map, at the center of the plot area."""
    x, y = canvas.area.center().toTuple()
    lines = [reason, "so there is no map."]
    width = max(map(measure_text_width, lines)) + 16
    paint_text_background(canvas, QRectF(x - width / 2, y - 20, width, 40))
    for line, offset in zip(lines, (-8, 8), strict=True):
        canvas.draw_text(x, y + offset, line, canvas.theme["muted"], 0.5)
