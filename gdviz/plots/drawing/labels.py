"""Text labels on a plot, positioned to minimize overlap with obstacles in pixel coordinates."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.plots.drawing.canvas import NO_PEN, Canvas, get_edges
from gdviz.plots.drawing.fonts import SMALL_FONT_SIZE, measure_text_width
from gdviz.plots.drawing.theme import with_opacity
from gdviz.utils.arrays import Floats

LINE_HEIGHT, SMALL_LINE_HEIGHT, PADDING = 18, 13, 4  # pixels
LONG_SEGMENT_LENGTH = 8  # pixels; a label could cover such a segment without covering its endpoints
MAX_LONG_SEGMENTS = 150
MARKER_WEIGHT = 30  # covering a marker costs as much as covering this many line points


def sample_line_obstacles(pixels: Floats) -> Floats:
    """Return a polyline's vertices `pixels`, plus samples on its first long segments, as obstacles."""
    lengths = np.maximum(*np.abs(np.diff(pixels, axis=0)).T)
    long_segments = np.flatnonzero(lengths > LONG_SEGMENT_LENGTH)[:MAX_LONG_SEGMENTS]
    fractions = np.linspace(0, 1, 16)[:, None, None]
    return np.concatenate(
        [pixels, *(pixels[long_segments] * (1 - fractions) + pixels[long_segments + 1] * fractions)]
    )


def make_marker_obstacles(pixel: Floats) -> Floats:
    """Return the obstacle points for a start or minimum marker at `pixel`."""
    return np.tile(pixel, (MARKER_WEIGHT, 1))


def measure_label(text: str) -> tuple[float, float]:
    """Return the width and height in pixels of a label, including padding.

    Parameters
    ----------
    text
        Label text; lines after the first use the small font.
    """
    first_line, *other_lines = text.split("\n")
    width = max(
        [measure_text_width(first_line), *(measure_text_width(line, SMALL_FONT_SIZE) for line in other_lines)]
    )
    return width + 2 * PADDING, LINE_HEIGHT + SMALL_LINE_HEIGHT * len(other_lines)


def find_label_rect(
    area: QRectF, text: str, pixel: Floats, obstacles: Floats, occupied_rects: Sequence[QRectF] = ()
) -> QRectF:
    """Return the rectangle for the label `text` next to `pixel`.

    In order of priority, it avoids `occupied_rects`, lies inside `area` and covers the fewest `obstacles`.
    """
    width, height = measure_label(text)
    right_offset, left_offset, top_offset = 9.0, -9 - width, -4.0 - height
    offsets = [
        (right_offset, 4),
        (left_offset, top_offset),
        (right_offset, top_offset),
        (left_offset, 4),
        (-width / 2, 11),
        (-width / 2, top_offset - 7),
    ]
    offsets += [(right_offset + 3, -height / 2), (left_offset - 3, -height / 2)]
    boxes = [QRectF(x, y, width, height) for x, y in (pixel + offsets).tolist()]
    for box in boxes:
        box.moveLeft(max(min(box.left(), area.right() - width), area.left()))
    x, y = np.ascontiguousarray(obstacles.T)

    def score_overlap(box: QRectF) -> tuple[bool, int]:
        left, top, right, bottom = get_edges(box.adjusted(-4, -4, 4, 4))
        is_covered = (x > left) & (x < right) & (y > top) & (y < bottom)
        return not area.contains(box), int(np.count_nonzero(is_covered))

    return min(
        [box for box in boxes if not any(map(box.intersects, occupied_rects))] or boxes, key=score_overlap
    )


def paint_text_background(canvas: Canvas, box: QRectF, opacity: float = 0.85) -> None:
    """Fill `box` with a translucent background that keeps text readable over the plot."""
    canvas.painter.setPen(NO_PEN)
    canvas.painter.setBrush(with_opacity(canvas.theme["panel"], opacity))
    canvas.painter.drawRoundedRect(box, 4, 4)


def paint_label(canvas: Canvas, left: float, top: float, text: str) -> None:
    """Draw a label on a translucent background.

    Parameters
    ----------
    left, top
        Top-left corner, in pixels.
    text
        Label text; lines after the first use the small font.
    """
    (first_line, *other_lines), foreground = text.split("\n"), canvas.theme["text"]
    paint_text_background(canvas, QRectF(left, top, *measure_label(text)), 0.65)
    canvas.draw_text(left + PADDING, top + LINE_HEIGHT / 2, first_line, foreground)
    for index, line in enumerate(other_lines, 1):
        canvas.draw_text(
            left + PADDING, top + 10 + SMALL_LINE_HEIGHT * index, line, foreground, size=SMALL_FONT_SIZE
        )


def paint_label_beside(canvas: Canvas, pixel: Floats, text: str, obstacles: Floats) -> None:
    """Draw the label `text` next to `pixel`, where it covers the fewest `obstacles`.

    Parameters
    ----------
    pixel : ndarray of shape (2,)
        Labeled point, in pixels.
    obstacles : ndarray of shape (n_points, 2)
        Points to avoid, in pixels.
    """
    box = find_label_rect(canvas.area, text, pixel, obstacles)
    paint_label(canvas, box.left(), box.top(), text)
