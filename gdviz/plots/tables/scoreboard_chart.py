"""The scoreboard as an exportable plot."""

from collections.abc import Hashable, Iterator
from functools import partial

from PySide6.QtCore import QRectF

from gdviz.experiment.runs.comparison import RunScore, score_run
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.tables.layout import TableLayout, choose_layout
from gdviz.plots.tables.scores import lay_out_scores
from gdviz.plots.tables.table_chart import TableChart


class ScoreboardChart(TableChart):
    """Chart that tabulates the final metrics of each run."""

    title = "Scoreboard"
    uses_playhead = False  # it lists the runs itself and shows only final values

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        return self.scene.series_list

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[list[RunScore]]:
        yield [score_run(series.run) for series in self.scene.series_list]

    def paint_background(self, canvas: Canvas, layer: list[RunScore] | None) -> None:
        if layer:
            layout_fn, area = partial(lay_out_scores, self.scene, layer), canvas.area
            _, scale = choose_layout([layout_fn], area.width(), area.height(), self.scale_range)
            layout_fn(table_layout := TableLayout(area.width() / scale, area.height() / scale))
            self.paint_table(canvas, table_layout, scale)
