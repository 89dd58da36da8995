"""The inspector's table as an exportable plot."""

from gdviz.experiment.documents.document import View
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.theme import Theme
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.tables.formulas import render_formulas
from gdviz.plots.tables.inspector import TableFitter, build_step_table, format_step_title
from gdviz.plots.tables.table_chart import TableChart


class StepChart(TableChart):
    """Chart that shows the table of the step at the playhead."""

    title = "This step"

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self._table_fitter = TableFitter()

    def get_caption(self, snapshot: Snapshot) -> str:
        table = build_step_table(snapshot, self.view)
        return format_step_title(table.step, table.step.step) if table else "No step was taken"

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: None) -> None:
        if table := build_step_table(snapshot, self.view):
            formula_images = render_formulas(table.get_formulas(), self.theme.colors["text"])
            size = canvas.area.width(), canvas.area.height()
            self.paint_table(
                canvas, *self._table_fitter.fit_table(table, formula_images, size, self.scale_range)
            )
