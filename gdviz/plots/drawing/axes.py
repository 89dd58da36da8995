"""Axes, axis labels and colorbars."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPen

from gdviz.plots.drawing.canvas import NO_BRUSH, Canvas, preserve_painter_state, to_qimage
from gdviz.plots.drawing.fonts import (
    FONT_SIZE,
    SMALL_FONT_SIZE,
    TICK_FONT_SIZE,
    elide_text,
    measure_text_width,
)
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.scales import LinearScale, Ticks
from gdviz.utils.arrays import Pair

BOTTOM_MARGIN = 38  # pixels below the plot area, for the ticks and the label
COLORBAR_WIDTH = 62
LABEL_OFFSET = 28  # pixels from the bottom of the plot area to the center of the x label


@dataclass(frozen=True)
class Axis:
    """The label and scale of a plot axis."""

    label: str
    scale: LinearScale = field(default_factory=LinearScale)


def _compute_y_ticks(axis: Axis, span: Pair, height: float) -> Ticks:
    """Return the ticks of `axis` in `span`, omitting those whose label would overlap the one below."""
    visible_ticks: Ticks = []
    for position, text in sorted(axis.scale.compute_ticks(span, height / 34)):
        if (
            not visible_ticks
            or (position - visible_ticks[-1][0]) * height / (span[1] - span[0]) > TICK_FONT_SIZE + 2
        ):
            visible_ticks.append((position, text))
    return visible_ticks


def compute_plot_area(bounds: QRectF, y_axis: Axis, limits: AxisLimits, right_margin: float) -> QRectF:
    """Return `bounds` minus the margins for the axes and `right_margin`."""
    ticks = _compute_y_ticks(y_axis, limits[1], bounds.height() - BOTTOM_MARGIN - 6)
    max_label_width = max((measure_text_width(text, TICK_FONT_SIZE) for _, text in ticks), default=0)
    # Quantize the left margin, so that the plot area does not jitter during panning.
    area = bounds.adjusted(31 + 14 * np.ceil(max(max_label_width, 28) / 14), 6, -right_margin, -BOTTOM_MARGIN)
    return QRectF(area.left(), area.top(), max(round(area.width()), 8), max(round(area.height()), 8))


def compute_x_ticks(axis: Axis, span: Pair, width: float) -> Ticks:
    """Return as many ticks in `span` as fit in `width` pixels without overlapping labels."""
    best_ticks: Ticks = []
    for spacing in (55, 80, 120, 180, 280, 30):
        ticks, visible_ticks, previous_right = axis.scale.compute_ticks(span, width / spacing), [], -np.inf
        for position, text in ticks:
            x = (position - span[0]) * width / (span[1] - span[0])
            half_width = measure_text_width(text, TICK_FONT_SIZE) / 2
            if x - half_width > previous_right + 8:
                visible_ticks.append((position, text))
                previous_right = x + half_width
        if visible_ticks == ticks and len(visible_ticks) > 2:
            return visible_ticks
        best_ticks = max(best_ticks, visible_ticks, key=len)
    return best_ticks


def paint_axes(
    canvas: Canvas, bounds: QRectF, x_axis: Axis, y_axis: Axis, has_grid: bool, legend_width: float = 0
) -> None:
    """Draw the ticks, axis labels, border and, if `has_grid` is true, the grid lines.

    `legend_width` is the width in pixels of a legend in the same row as the x label.
    """
    area, limits, muted_color = canvas.area, canvas.limits, canvas.theme["muted"]
    lines = []
    for position, text in compute_x_ticks(x_axis, limits[0], area.width()):
        x, half_width = canvas.to_pixels((position, 0))[0], measure_text_width(text, TICK_FONT_SIZE) / 2
        canvas.draw_text(
            min(x, bounds.right() - half_width - 1),
            area.bottom() + 11,
            text,
            muted_color,
            0.5,
            TICK_FONT_SIZE,
        )
        lines.append([(int(x) + 0.5, area.top()), (int(x) + 0.5, area.bottom())])
    for position, text in _compute_y_ticks(y_axis, limits[1], area.height()):
        y = canvas.to_pixels((0, position))[1]
        canvas.draw_text(area.left() - 6, y, text, muted_color, 1, TICK_FONT_SIZE)
        lines.append([(area.left(), int(y) + 0.5), (area.right(), int(y) + 0.5)])
    if has_grid:
        canvas.draw_segments(np.array(lines), canvas.theme["grid"])
    is_too_wide = measure_text_width(x_axis.label) > area.width()
    label = elide_text(x_axis.label.partition(" (")[0] if is_too_wide else x_axis.label, area.width())
    if legend_width and bounds.left() + legend_width + 24 > area.center().x() - measure_text_width(label) / 2:
        canvas.draw_text(area.right(), area.bottom() + LABEL_OFFSET, label, muted_color, 1)
    else:
        canvas.draw_text(area.center().x(), area.bottom() + LABEL_OFFSET, label, muted_color, 0.5)
    paint_vertical_label(canvas, bounds.left() + 12, area.center().y(), y_axis.label, area.height() + 10)
    paint_border(canvas, area)


def fit_label(label: str, available_width: float) -> tuple[list[str], int]:
    """Return the lines and the font size with which `label` fits in `available_width` pixels.

    Tries a smaller font, a line break and dropping the parenthesized suffix before eliding.
    """
    if measure_text_width(label) <= available_width:
        return [label], FONT_SIZE
    for words in (label.split(), label.partition(" (")[0].split()):
        line_pairs = ([" ".join(words[:index]), " ".join(words[index:])] for index in range(1, len(words)))
        for lines in ([" ".join(words)], min(line_pairs, key=_measure_max_width, default=[label])):
            if _measure_max_width(lines) <= available_width:
                return lines, SMALL_FONT_SIZE
    return [elide_text(label, available_width, SMALL_FONT_SIZE)], SMALL_FONT_SIZE


def _measure_max_width(lines: list[str]) -> float:
    return max(measure_text_width(line, SMALL_FONT_SIZE) for line in lines)


def paint_vertical_label(canvas: Canvas, x: float, y: float, label: str, available_width: float) -> None:
    """Draw `label` rotated by 90° and centered at pixel (`x`, `y`)."""
    lines, size = fit_label(label[:300], available_width)
    with preserve_painter_state(canvas.painter):
        canvas.painter.translate(x, y)
        canvas.painter.rotate(-90)
        for index, line in enumerate(lines):
            canvas.draw_text(
                0, (index - (len(lines) - 1) / 2) * (size + 2), line, canvas.theme["muted"], 0.5, size
            )


def paint_border(canvas: Canvas, box: QRectF) -> None:
    """Draw a one-pixel border around `box`."""
    canvas.painter.setPen(QPen(canvas.theme["border"], 1))
    canvas.painter.setBrush(NO_BRUSH)
    canvas.painter.drawRect(box.adjusted(-0.5, -0.5, 0.5, 0.5))


def paint_colorbar(canvas: Canvas, colors: NDArray[np.uint8], ticks: Ticks, title: str) -> None:
    """Draw a colorbar to the right of the plot area.

    `colors` are ordered bottom to top, and the positions in `ticks` range from 0 to 1.
    """
    area, muted_color = canvas.area, canvas.theme["muted"]
    bar = QRectF(area.right() + 8, area.top(), 9, area.height())
    canvas.draw_image_in_rect(bar, to_qimage(colors[::-1, None]))
    paint_border(canvas, bar)
    previous_y = np.inf
    for position, text in sorted(ticks):
        y = float(np.clip(bar.bottom() - position * bar.height(), bar.top() + 4, bar.bottom() - 4))
        # Skip a label that would be truncated: it would read as a different number.
        if previous_y - y > 22 and measure_text_width(text, TICK_FONT_SIZE - 2) < COLORBAR_WIDTH - 19:
            size = (
                TICK_FONT_SIZE
                if measure_text_width(text, TICK_FONT_SIZE) < COLORBAR_WIDTH - 21
                else TICK_FONT_SIZE - 2
            )
            canvas.draw_text(bar.right() + 4, previous_y := y, text, muted_color, size=size)
    canvas.draw_text(bar.left() + 8, area.bottom() + 14, title, muted_color)
