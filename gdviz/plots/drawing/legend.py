"""Legend entries and notes below a plot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPen

from gdviz.plots.drawing.axes import BOTTOM_MARGIN, LABEL_OFFSET
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE, elide_distinctly, elide_text, measure_text_width

ENTRY_HEIGHT, ENTRY_GAP, MAX_ENTRY_WIDTH = 17, 6, 340  # pixels
NAME_WIDTHS = (MAX_ENTRY_WIDTH, 160, 110, 80, 56, 40, 24)  # tried in order until the legend's height fits
MAX_HEIGHT_FRACTION = 0.2  # of the chart height
LINE_MARKERS = ("line", "thin", "dashed", "arrow", "dashed-arrow")


class LegendEntry(NamedTuple):
    """A legend entry, or a note if `marker` is empty.

    `marker` is line, thin, dashed, dot, ring, arrow, dashed-arrow, patch, or a pyqtgraph symbol.
    """

    text: str
    marker: str = ""
    color: QColor = QColor()
    is_name: bool = False  # the text comes from the data, so its length is unbounded


def _get_marker_width(entry: LegendEntry) -> float:
    """Return the width in pixels reserved for the marker of `entry`."""
    return 28 if entry.marker in LINE_MARKERS else 20 if entry.marker else 4


def measure_entry_width(entry: LegendEntry) -> float:
    """Return the width of `entry` in pixels, including its marker."""
    width = measure_text_width(entry.text, TICK_FONT_SIZE)
    return _get_marker_width(entry) + (min(width, MAX_ENTRY_WIDTH) if entry.marker else width) + 4


def paint_legend_entry(canvas: Canvas, x: float, y: float, entry: LegendEntry) -> None:
    """Draw the marker and text of `entry`.

    Parameters
    ----------
    x, y
        Left edge and vertical center of the entry, in pixels.
    """
    if not entry.marker:
        canvas.draw_text(
            x + _get_marker_width(entry), y, entry.text, canvas.theme["muted"], size=TICK_FONT_SIZE
        )
        return
    ends = np.array([[x + 4, y], [x + 22, y]])
    if entry.marker in ("dot", "ring"):
        canvas.painter.setPen(QPen(entry.color, 1.2))
        canvas.painter.setBrush(canvas.theme["panel"] if entry.marker == "ring" else entry.color)
        canvas.painter.drawEllipse(QRectF(x + 7, y - 3, 6, 6))
    elif entry.marker == "patch":
        canvas.painter.fillRect(QRectF(x + 4, y - 5, 12, 10), entry.color)
    elif entry.marker.endswith("arrow"):
        canvas.draw_arrow(ends[0], ends[1], entry.color, dashed=entry.marker != "arrow")
    elif entry.marker in LINE_MARKERS:
        canvas.draw_polyline(
            ends, entry.color, 2.4 if entry.marker == "line" else 1.3, entry.marker == "dashed"
        )
    else:
        canvas.draw_symbol(
            np.array([x + 10, y]),
            entry.marker,
            12 if entry.marker == "star" else 8,
            entry.color,
            edge_width=0,
        )
    text = elide_text(entry.text, MAX_ENTRY_WIDTH, TICK_FONT_SIZE)
    canvas.draw_text(x + _get_marker_width(entry), y, text, canvas.theme["text"], size=TICK_FONT_SIZE)


class Legend:
    """A legend below the plot area: beside the x label if it fits, else in rows under it."""

    def __init__(self, entries: Sequence[LegendEntry], bounds: QRectF, available_width: float) -> None:
        self._bounds = bounds.adjusted(2, 0, -2, 0)
        max_rows = max(MAX_HEIGHT_FRACTION * bounds.height() // ENTRY_HEIGHT, 2)
        candidate_widths = (
            name_width
            for name_width in NAME_WIDTHS
            if len(self._wrap_rows(_elide_names(entries, name_width))) <= max_rows
        )
        self._name_width = next(candidate_widths, NAME_WIDTHS[-1])
        entries = _elide_names(entries, self._name_width)
        width = _measure_row_width(entries)
        self.inline_width = width if width <= available_width else 0.0  # width used in the x label's row
        self._row_count = 0 if self.inline_width else len(self._wrap_rows(entries))
        self.height = ENTRY_HEIGHT * self._row_count

    def _wrap_rows(self, entries: Sequence[LegendEntry]) -> list[list[LegendEntry]]:
        rows: list[list[LegendEntry]] = []
        for entry in entries:
            if not rows or _measure_row_width([*rows[-1], entry]) > self._bounds.width():
                rows.append([])
            rows[-1].append(entry)
        return rows

    def paint(self, canvas: Canvas, entries: Sequence[LegendEntry]) -> None:
        """Draw `entries`, which may be fewer than those that the layout was computed for."""
        bounds = self._bounds
        y = bounds.bottom() - self.height - BOTTOM_MARGIN + LABEL_OFFSET
        for index, row in enumerate(
            self._wrap_rows(_elide_names(entries, self._name_width)), 0 if self.inline_width else 1
        ):
            x = (
                bounds.left()
                if self.inline_width
                else max(bounds.center().x() - _measure_row_width(row) / 2, bounds.left())
            )
            for entry in row:
                text = elide_text(entry.text, bounds.right() - x - _get_marker_width(entry), TICK_FONT_SIZE)
                paint_legend_entry(canvas, x, y + index * ENTRY_HEIGHT, entry._replace(text=text))
                x += measure_entry_width(entry) + ENTRY_GAP


def _elide_names(entries: Sequence[LegendEntry], width: float) -> list[LegendEntry]:
    names = iter(elide_distinctly([entry.text for entry in entries if entry.is_name], width, TICK_FONT_SIZE))
    return [entry._replace(text=next(names)) if entry.is_name else entry for entry in entries]


def _measure_row_width(entries: Sequence[LegendEntry]) -> float:
    return sum(map(measure_entry_width, entries)) + ENTRY_GAP * len(entries[1:])
