"""Page encoding as PNG, SVG or PDF. Qt renders to memory because it does not report a full disk."""

import re
from html import escape

from PySide6.QtCore import QBuffer, QMarginsF, QRect, QSize, QSizeF
from PySide6.QtGui import QFont, QFontInfo, QImageWriter, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

from gdviz.plots.figure import Page
from gdviz.utils.errors import InputError

PIXELS_PER_INCH, POINTS_PER_INCH = 96, 72
METERS_PER_INCH = 0.0254
FALLBACK_FONTS = "Helvetica, Arial, sans-serif"  # no wider than system default fonts, so labels still fit


def encode_image(page: Page, playhead: float, extension: str, size: tuple[int, int], zoom: float) -> bytes:
    """Return `page` at `playhead` encoded in the format `extension`, at `size` times `zoom` pixels."""
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    if extension == "png":
        image = page.render_image(playhead, zoom)
        # Scale the DPI with `zoom`, so the image keeps its physical size in a document.
        dots_per_meter = round(zoom * PIXELS_PER_INCH / METERS_PER_INCH)
        image.setDotsPerMeterX(dots_per_meter)
        image.setDotsPerMeterY(dots_per_meter)
        if not QImageWriter(buffer, b"png").write(image):
            raise InputError("There is not enough memory for an image of this size.", "zoom")
    else:
        zoomed_size = QSize(*(round(side * zoom) for side in size))
        device = (
            _create_svg_device(buffer, zoomed_size)
            if extension == "svg"
            else _create_pdf_device(buffer, zoomed_size)
        )
        with QPainter(device) as painter:
            painter.setRenderHint(QPainter.RenderHint.LosslessImageRendering)  # otherwise a PDF embeds JPEGs
            painter.scale(device.width() / size[0], device.height() / size[1])
            page.paint(painter, playhead)
    content = bytes(buffer.data().data())
    return _add_fallback_fonts(content) if extension == "svg" else content


def _add_fallback_fonts(svg: bytes) -> bytes:
    """Return `svg` with portable font families. Qt writes a system-specific alias, such as Sans Serif."""
    families = f"font-family=\"'{escape(QFontInfo(QFont()).family())}', {FALLBACK_FONTS}\"".encode()
    # Cannot match text content, where Qt escapes quotes.
    return re.sub(rb'font-family="[^"]*"', lambda _: families, svg)


def _create_svg_device(buffer: QBuffer, size: QSize) -> QPaintDevice:
    device = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # the default version does not support clipping
    device.setOutputDevice(buffer)
    device.setResolution(PIXELS_PER_INCH)
    device.setSize(size)
    device.setViewBox(QRect(0, 0, size.width(), size.height()))
    device.setTitle("Gradient descent")
    device.setDescription("Drawn by gdviz")
    return device


def _create_pdf_device(buffer: QBuffer, size: QSize) -> QPaintDevice:
    device = QPdfWriter(buffer)
    device.setResolution(PIXELS_PER_INCH)
    points = QSizeF(size) * (POINTS_PER_INCH / PIXELS_PER_INCH)
    device.setPageSize(QPageSize(points, QPageSize.Unit.Point, "", QPageSize.SizeMatchPolicy.ExactMatch))
    device.setPageMargins(QMarginsF())
    device.setTitle("Gradient descent")
    device.setCreator("gdviz")
    return device
