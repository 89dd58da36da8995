"""Charts rendered as in the window, with their texts and symbols recorded for assertions."""

import numpy as np
from PySide6.QtGui import QImage, QPainter

from gdviz.experiment.documents.document import View
from gdviz.experiment.runs.comparison import merge_runs
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.registry import create_chart
from gdviz.plots.scene.scene import Scene, build_scene
from gdviz.plots.scene.snapshot import Snapshot

LIGHT_THEME = load_theme("light")


def make_comparison_scene(*runs):
    setup = Setup.from_experiment(merge_runs(list(runs)))
    return build_scene([Run(setup, index).run_to_end() for index in range(len(runs))])


class RecordingCanvas(Canvas):
    def draw_text(self, x, y, text, *args, **kwargs):
        self.rendered_chart.texts[text] = x, y
        super().draw_text(x, y, text, *args, **kwargs)

    def draw_symbol(self, pixel, name, *args, **kwargs):
        self.rendered_chart.symbols.append((name, self.rendered_chart.to_coords(*pixel)))
        super().draw_symbol(pixel, name, *args, **kwargs)


class RenderedChart(LayerCache):
    def __init__(self, plot, source, limits=None, layer_index=-1, size=(520, 280), **view):
        """`layer_index` is the index of the layer to use, by default the last."""
        scene = source if isinstance(source, Scene) else build_scene([source])
        chart = create_chart(plot, scene, View(**view), LIGHT_THEME)
        super().__init__(chart, *size, limits or chart.get_default_limits())
        self.size, self.texts, self.symbols = size, {}, []
        if chart.get_layer_key(self.limits, self.area) is not None:
            rendered_layers = chart.compute_layers(self.limits, self.area)
            self.set_layer(next(rendered_layers) if layer_index == 0 else list(rendered_layers)[layer_index])

    def create_canvas(self, painter):
        canvas = RecordingCanvas(painter, LIGHT_THEME, self.area, self.limits)
        canvas.rendered_chart = self
        return canvas

    def render_at(self, *playheads):
        """Render at each of `playheads` in order, or at the end of the run if there are none."""
        scene, view = self.chart.scene, self.chart.view
        image = QImage(*self.size, QImage.Format.Format_RGBA8888)
        with QPainter(image) as painter:
            for playhead in playheads or [scene.get_duration("steps")]:
                self.paint_raster(painter, Snapshot.compute_exact(scene, view, playhead))
        self.pixels = np.array(image.constBits()).reshape(*self.size[::-1], 4)[..., :3].astype(int)
        return self

    def has_text(self, substring):
        return any(substring in text for text in self.texts)

    def get_run_mask(self, run_index):
        """Return a mask of the plot area's pixels that have the color of run `run_index`."""
        box = self.area.toRect()
        plot_pixels = self.pixels[box.top() : box.bottom(), box.left() : box.right()]
        return np.abs(plot_pixels - LIGHT_THEME.get_run_color(run_index).getRgb()[:3]).sum(axis=2) < 60

    def find_symbols(self, symbol):
        return [coords for name, coords in self.symbols if name == symbol]
