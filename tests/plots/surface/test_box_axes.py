"""The labels of the 3D plot's axes."""

from itertools import combinations, product

import pytest
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

import gdviz
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.limits import UNIT_LIMITS
from gdviz.plots.surface3d.axes import BoxAxes
from gdviz.plots.surface3d.camera import Camera
from tests.gui.layout_checks import RecordingPaintDevice
from tests.plots.rendering import LIGHT_THEME, RenderedChart

LABELS = ("direction 1", "direction 2", "loss (log)")


@pytest.mark.parametrize("size", [(300, 110), (400, 150), (520, 280)])
def test_labels_are_disjoint_and_inside_plot_area_for_any_pose(size):
    mesh, area = RenderedChart("3d", gdviz.fit(epochs=5), layer_index=0).layer.mesh, QRectF(0, 20, *size)
    for azimuth, elevation in product(range(-178, 180, 15), (3, 26, 42, 89)):
        device, camera = RecordingPaintDevice(), Camera(azimuth, elevation, 1, size, mesh.box_height)
        with QPainter(device) as painter:
            BoxAxes(Canvas(painter, LIGHT_THEME, area, UNIT_LIMITS), camera, mesh).paint_labels(LABELS)
        text_items = device.engine.text_items
        assert len(set(LABELS) & {text for text, _ in text_items}) >= (2 if size[1] > 200 else 1)
        for text, outline in text_items:
            assert area.contains(outline.boundingRect()), (azimuth, elevation, text)
        for (text_a, outline_a), (text_b, outline_b) in combinations(text_items, 2):
            assert not outline_a.intersects(outline_b), (azimuth, elevation, text_a, text_b)
