"""Display of lesson formulas, and validation that their LaTeX can be typeset."""

import math
import re
from xml.etree.ElementTree import Element, fromstring

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from gdviz.experiment.lessons.lesson import TextBlock
from gdviz.gui.state.worker import Worker
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.drawing.typesetting import import_ziamath
from gdviz.plots.tables.formulas import ITALIC_OVERHANG, FormulaImage, render_formula

SIDE_MARGIN, TOP_MARGIN = 12, 3  # pixels
MAX_FORMULA_SIZE = 5000  # pixels
MAX_COMPLEXITY = 6000  # of `_estimate_complexity`; typesetting cannot be interrupted


@guard_overrides
class FormulaWidget(QWidget):
    """A widget that displays a LaTeX formula, scaled down to fit its width."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        self.setAccessibleName("Formula")
        self._appearance, self._worker = appearance, Worker(self)
        self._formula_image: FormulaImage | None = None
        self._box = QRectF()

    def show_formula(self, formula: TextBlock) -> None:
        """Typeset `formula` on a worker thread and display it when ready."""
        color = self._appearance.theme.colors["text"]
        self.setAccessibleDescription(formula.text)
        self._set_image(None)  # the previous image belongs to other text
        self._worker.cancel()
        self._worker.submit(lambda: [_render_display_formula(formula, color)], self._set_image)

    def _set_image(self, formula_image: FormulaImage | None) -> None:
        self._formula_image = formula_image
        self._update_geometry()
        self.update()

    def _update_geometry(self) -> None:
        if formula_image := self._formula_image:
            scale = min(self._appearance.zoom, max(self.width() - 2 * SIDE_MARGIN, 1) / formula_image.width)
            self._box = QRectF(
                SIDE_MARGIN, TOP_MARGIN, formula_image.width * scale, formula_image.height * scale
            )
            self.setFixedHeight(math.ceil(self._box.bottom()) + TOP_MARGIN)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_geometry()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._formula_image:
            with QPainter(self) as painter:
                self._formula_image.paint(painter, self._box)


def _render_display_formula(formula: TextBlock, color: str) -> FormulaImage:
    return render_formula(rf"\displaystyle {formula.text}", color)


def _estimate_complexity(element: Element) -> float:
    """Return the estimated cost of typesetting the MathML `element`.

    Each nesting level can double the cost, and a bracket's cost grows with its height.
    """
    sizes = (element.get(name, "") for name in ("height", "depth", "minsize"))
    if any(re.search(r"(?<![.\d])\d{2}|\de\+?\d", size) for size in sizes):  # a size of ten units or more
        return math.inf
    is_single_group = element.tag.endswith("mrow") and len(element) == 1
    return (1 if is_single_group else 2) * sum(map(_estimate_complexity, element)) + 1


def can_typeset(formula: TextBlock) -> bool:
    """Return whether `formula` renders within `MAX_COMPLEXITY` and `MAX_FORMULA_SIZE`."""
    tex2mml = import_ziamath().tex.tex2mml
    try:
        if _estimate_complexity(fromstring(tex2mml(formula.text))) > MAX_COMPLEXITY:
            return False
        formula_image = _render_display_formula(formula, "black")
    except Exception:  # the typesetter has no single exception type for invalid LaTeX
        return False
    return (
        ITALIC_OVERHANG < formula_image.width < MAX_FORMULA_SIZE
        and 0 < formula_image.height < MAX_FORMULA_SIZE
    )
