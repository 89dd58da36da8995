"""Table layouts as lists of positioned items, which can be measured before painting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPen

from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import FONT_SIZE, measure_text_width
from gdviz.plots.drawing.theme import with_opacity
from gdviz.plots.tables.formulas import FormulaImage
from gdviz.utils.arrays import Pair

LINE_HEIGHT = 16
COMBINING_HAT = "\u0302"
MIN_LEGIBLE_FRACTION = 0.9  # of the preferred scale; text shrinks this far to fit a more detailed layout
LARGE_SCALE = 1.3  # legible on a projector; more detail is preferred to a larger scale
SHRINK_FACTOR = 0.96  # scale factor between fitting attempts


class TextItem(NamedTuple):
    """A positioned line of text."""

    left: float
    top: float
    text: str
    role: str  # a theme color role, or "run"
    size: int

    @property
    def box(self) -> QRectF:
        """The bounding rectangle of the text."""
        return QRectF(self.left, self.top, measure_text_width(self.text, self.size), LINE_HEIGHT)


class Pager(NamedTuple):
    """The space reserved for two buttons that set a view attribute to its previous or next value."""

    box: QRectF
    previous_value: int
    next_value: int


@dataclass
class TableLayout:
    """The positioned texts, formulas and decorations of a table."""

    width: float
    available_height: float  # `height` is the height actually used
    height: float = 0
    is_overflowing: bool = False  # an item is wider than its available width
    texts: list[TextItem] = field(default_factory=list)
    formulas: list[tuple[QRectF, FormulaImage]] = field(default_factory=list)
    rules: list[QRectF] = field(default_factory=list)
    panels: list[tuple[QRectF, bool]] = field(default_factory=list)  # the flag selects the run's color
    dots: list[tuple[Pair, int]] = field(default_factory=list)  # center and run color index
    pagers: dict[str, Pager] = field(default_factory=dict)

    def add_text(
        self, x: float, top: float, text: str, role: str = "text", anchor: float = 0, size: int = FONT_SIZE
    ) -> None:
        """Add `text` at `x` and `top`; `anchor` is 0 to align left, 0.5 to center and 1 to align right."""
        self.texts.append(
            TextItem(x - (anchor and anchor * measure_text_width(text, size)), top, text, role, size)
        )
        self.height = max(self.height, top + LINE_HEIGHT)

    def add_formula(self, box: QRectF, formula_image: FormulaImage) -> None:
        """Add `formula_image`, scaled to `box`."""
        self.formulas.append((box, formula_image))
        self.height = max(self.height, box.bottom())

    @property
    def is_within_bounds(self) -> bool:
        """Whether the items fit both `width` and `available_height`."""
        return self.height <= self.available_height and not self.is_overflowing

    def paint(self, canvas: Canvas, color_index: int) -> None:
        """Draw all items on `canvas`, using run color `color_index` for highlighted ones."""
        painter, theme = canvas.painter, canvas.theme
        run_color = theme.get_run_color(color_index)
        for box, is_marked in self.panels:
            painter.setPen(QPen(with_opacity(run_color, 0.5) if is_marked else theme["border"], 1))
            painter.setBrush(with_opacity(run_color, 0.1) if is_marked else theme["window"])
            painter.drawRoundedRect(box, 6, 6)
        for rule in self.rules:
            painter.fillRect(rule, theme["border"])
        painter.setPen(Qt.PenStyle.NoPen)
        for center, index in self.dots:
            painter.setBrush(theme.get_run_color(index))
            painter.drawEllipse(QPointF(*center), 4, 4)
        for box, formula_image in self.formulas:
            formula_image.paint(painter, box)
        for left, top, text, role, size in self.texts:
            color = run_color if role == "run" else theme[role]
            canvas.draw_text(left, top + LINE_HEIGHT / 2, text.removesuffix(COMBINING_HAT), color, size=size)
            if text.endswith(COMBINING_HAT):  # many fonts draw a combining circumflex beside its letter
                canvas.draw_text(
                    left + measure_text_width(text[0], size) / 2, top + LINE_HEIGHT / 2, "ˆ", color, 0.5, size
                )


LayoutFunction = Callable[[TableLayout], None]


class LayoutChoice(NamedTuple):
    """The index and scale of the layout selected by `choose_layout`."""

    layout_index: int
    scale: float


def choose_layout(
    layouts: Sequence[LayoutFunction], width: float, height: float, scale_range: tuple[float, float]
) -> LayoutChoice:
    """Choose the first of `layouts` that fits legibly, at its largest scale; else shrink the last.

    `scale_range` is the minimum and maximum allowed scale.
    """
    min_scale, max_scale = scale_range

    def can_fit(layout_fn: LayoutFunction, scale: float) -> bool:
        layout_fn(table_layout := TableLayout(width / scale, height / scale))
        return table_layout.is_within_bounds

    legible_scale, last_index = MIN_LEGIBLE_FRACTION * min(max_scale, LARGE_SCALE), len(layouts) - 1
    index = next((i for i in range(last_index) if can_fit(layouts[i], legible_scale)), last_index)
    scale, lower_bound = max_scale, min_scale if index == last_index else legible_scale
    while scale > lower_bound and not can_fit(layouts[index], scale):
        scale *= SHRINK_FACTOR
    return LayoutChoice(index, max(scale, lower_bound))
