import numpy as np
import pytest
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter

from gdviz.plots.drawing.canvas import MAX_VECTOR_DOTS, Canvas, preserve_painter_state
from gdviz.plots.drawing.limits import UNIT_LIMITS
from tests.plots.rendering import LIGHT_THEME


@pytest.mark.parametrize("zoom", [1, 1.5, 2])
def test_batched_dots_are_within_half_pixel(zoom):
    for position in np.random.default_rng(0).uniform(10, 30, (8, 2)):
        image = QImage(80, 80, QImage.Format.Format_RGBA8888_Premultiplied)
        image.fill(0)
        with QPainter(image) as painter:
            painter.scale(zoom, zoom)
            canvas = Canvas(painter, LIGHT_THEME, QRectF(0, 0, 40, 40), UNIT_LIMITS)
            canvas.draw_dots(np.tile(position, (MAX_VECTOR_DOTS + 1, 1)), 3, QColor("black"))
        opaque_pixels = np.argwhere(np.array(image.constBits()).reshape(80, 80, 4)[..., 3] > 250)[:, ::-1]
        assert (opaque_pixels.min(axis=0) + opaque_pixels.max(axis=0) + 1) / 2 == pytest.approx(
            position * zoom, abs=0.51
        )
        assert np.ptp(opaque_pixels, axis=0) + 1 == pytest.approx(6 * zoom, abs=2)


def test_painter_state_is_restored_on_cancellation():
    image = QImage(8, 8, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        with pytest.raises(KeyboardInterrupt), preserve_painter_state(painter):
            painter.setOpacity(0.5)
            raise KeyboardInterrupt
        assert painter.opacity() == 1
