"""Column headers of the network diagram, with buttons that add and remove units and layers."""

from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF

from gdviz.models.mlp.options import MAX_LAYERS, MAX_UNITS
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import measure_text_width
from gdviz.plots.network.diagram import Diagram
from gdviz.utils.formatting import format_count

ROW_HEIGHT, BUTTON_SIZE = 22, 18  # pixels
MIN_INLINE_WIDTH = 64  # pixels; with less column spacing, the buttons get their own row


class Button(NamedTuple):
    """A button that adds or removes a unit or a layer."""

    box: QRectF
    sign: str
    tooltip: str
    layers: tuple[int, ...]  # hidden layer sizes after a click

    @property
    def is_allowed(self) -> bool:
        """Whether `layers` is non-empty and within `MAX_LAYERS` and `MAX_UNITS`."""
        return 1 <= len(self.layers) <= MAX_LAYERS and max(self.layers) <= MAX_UNITS


class ColumnHeaders:
    """The labels and buttons of a diagram's columns, and the layer count in the footer."""

    def __init__(self, diagram: Diagram, area: QRectF, has_buttons: bool) -> None:
        self._labels: list[tuple[QPointF, str]] = []
        self._buttons: list[Button] = []
        self.footer_left = area.right()  # left edge of the layer count in the footer
        sizes, y = diagram.layout.sizes, area.top() + ROW_HEIGHT / 2
        hidden_sizes, xs = sizes[1:-1], [column.x for column in diagram.columns]
        available_width = min(right_x - left_x for left_x, right_x in pairwise(xs)) - 4
        is_stacked = diagram.box.top() - area.top() > 1.5 * ROW_HEIGHT
        buttons_width = 2 * BUTTON_SIZE * (has_buttons and not is_stacked)
        is_verbose = measure_text_width(f"{max(hidden_sizes)} units") + buttons_width + 10 <= available_width
        for index, size in enumerate(hidden_sizes):
            text = format_count(size, "unit") if is_verbose else str(size)
            self._labels.append((QPointF(xs[index + 1], y), text))
            if has_buttons:
                center = QPointF(xs[index + 1], y + BUTTON_SIZE * is_stacked)
                decreased_layers, increased_layers = (
                    (*hidden_sizes[:index], *[size + step] * (size + step > 0), *hidden_sizes[index + 1 :])
                    for step in (-1, 1)
                )
                self._add_buttons(
                    center,
                    0 if is_stacked else measure_text_width(text) + 4 * is_verbose,
                    "unit",
                    decreased_layers,
                    increased_layers,
                )
        end_labels = (
            ("inputs", "outputs" if sizes[-1] > 1 else "output")
            if available_width >= MIN_INLINE_WIDTH
            else ("in", "out")
        )
        self._labels += [(QPointF(xs[0], y), end_labels[0]), (QPointF(xs[-1], y), end_labels[1])]
        if has_buttons:
            text, width = format_count(len(hidden_sizes), "layer"), measure_text_width("10 layers")
            center = QPointF(area.right() - 6 - BUTTON_SIZE - width / 2, area.bottom() - ROW_HEIGHT / 2)
            self._labels.append((center, text))
            self._add_buttons(center, width, "layer", hidden_sizes[:-1], (*hidden_sizes, hidden_sizes[-1]))
            self.footer_left = center.x() - width / 2 - BUTTON_SIZE

    @staticmethod
    def compute_height(width: float, layer_count: int, has_buttons: bool) -> float:
        """Return the header height in pixels for a diagram of `width` pixels and `layer_count` layers."""
        return ROW_HEIGHT + 2 + BUTTON_SIZE * (has_buttons and width / (layer_count + 0.7) < MIN_INLINE_WIDTH)

    def _add_buttons(
        self,
        center: QPointF,
        gap: float,
        noun: str,
        decreased_layers: tuple[int, ...],
        increased_layers: tuple[int, ...],
    ) -> None:
        box = QRectF(center.x() + gap / 2, center.y() - BUTTON_SIZE / 2, BUTTON_SIZE, BUTTON_SIZE)
        self._buttons.append(
            Button(box.translated(-gap - BUTTON_SIZE, 0), "−", f"remove a {noun}", decreased_layers)
        )
        self._buttons.append(Button(box, "+", f"add a {noun}", increased_layers))

    @property
    def buttons(self) -> list[Button]:
        """The enabled buttons."""
        return [button for button in self._buttons if button.is_allowed]

    @property
    def button_rects(self) -> list[QRectF]:
        """All button rectangles; the layer buttons come first, so that their indices are stable."""
        return [button.box for button in (*self._buttons[-2:], *self._buttons[:-2])]

    def find_button_at(self, pixel: QPointF) -> Button | None:
        """Return the enabled button at `pixel`, or None."""
        return next((button for button in self.buttons if button.box.contains(pixel)), None)

    def paint(self, canvas: Canvas) -> None:
        """Draw the labels and buttons on `canvas`."""
        for position, text in self._labels:
            canvas.draw_text(position.x(), position.y(), text, canvas.theme["muted"], 0.5)
        for button in self._buttons:
            color, center = canvas.theme["accent" if button.is_allowed else "border"], button.box.center()
            canvas.draw_text(center.x(), center.y() - 0.5, button.sign, color, 0.5, 15)
