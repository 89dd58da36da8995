"""Rendered formulas with their metrics, drawn pixel-aligned on screen and as outlines in vector output."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import QByteArray, QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QPaintEngine, QPainter
from PySide6.QtSvg import QSvgRenderer

from gdviz.plots.drawing.typesetting import render_latex

ITALIC_OVERHANG = 3  # pixels by which a final italic letter extends beyond the bounding box


class FormulaImage(NamedTuple):
    """A formula rendered to SVG, with its origin on the baseline."""

    svg: bytes
    top: float
    width: float
    height: float

    def paint(self, painter: QPainter, box: QRectF) -> None:
        """Draw the formula scaled to `box`."""
        if box.width() < 1:  # the column has no width
            return
        if painter.paintEngine().type() != QPaintEngine.Type.Raster:
            _create_renderer(self).render(painter, box)
            return
        device = painter.deviceTransform()
        image = _rasterize_formula(self, round(device.m11() * box.width() / self.width, 4))
        snapped_pixel = QPointF(device.map(box.topLeft()).toPoint())  # pixel alignment avoids blurring
        corner = device.inverted()[0].map(snapped_pixel)
        painter.drawImage(QRectF(corner, image.size().toSizeF() / device.m11()), image)


FormulaImages = Mapping[str, FormulaImage]  # keyed by LaTeX source


def render_formula(latex: str, color: str) -> FormulaImage:
    """Render a formula to SVG and measure it. The first call is slow, so avoid the GUI thread.

    Parameters
    ----------
    latex
        LaTeX source, without math delimiters.
    color
        Text color, as an SVG color string.
    """
    svg = render_latex(latex, color)
    _, top, width, height = map(float, re.findall(rb'viewBox="([^"]*)"', svg)[0].split())
    return FormulaImage(svg, top, width + ITALIC_OVERHANG, height)


def render_formulas(formulas: Iterable[str], color: str) -> FormulaImages:
    """Return a mapping from each of `formulas` to its `FormulaImage`.

    Parameters
    ----------
    formulas
        LaTeX sources.
    color
        Text color, as an SVG color string.
    """
    return {latex: render_formula(latex, color) for latex in formulas}


def _create_renderer(formula_image: FormulaImage) -> QSvgRenderer:
    renderer = QSvgRenderer(QByteArray(formula_image.svg))
    renderer.setViewBox(
        QRectF(renderer.viewBoxF().left(), formula_image.top, formula_image.width, formula_image.height)
    )
    return renderer


@lru_cache(maxsize=256)
def _rasterize_formula(formula_image: FormulaImage, scale: float) -> QImage:
    box = QRectF(0, 0, formula_image.width * scale, formula_image.height * scale)
    image = QImage(box.toAlignedRect().size(), QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        _create_renderer(formula_image).render(painter, box)
    return image
