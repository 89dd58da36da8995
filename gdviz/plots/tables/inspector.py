"""The table of the step at the playhead, fitted to a size, for the inspector and the `step` plot."""

from collections.abc import Hashable

from gdviz.analysis.inspection.step import Explanation
from gdviz.experiment.documents.document import View
from gdviz.models.mlp.capabilities import Layered
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.tables.backpropagation import BackpropagationTable
from gdviz.plots.tables.formulas import FormulaImages
from gdviz.plots.tables.layout import LayoutChoice, TableLayout, choose_layout
from gdviz.plots.tables.step import StepTable


def build_step_table(snapshot: Snapshot, view: View) -> StepTable | None:
    """Return the table of the selected run's step in `snapshot`, or None if there is no step.

    Parameters
    ----------
    view
        Selects the tracked weight and the batch row.
    """
    if not (snapshot.metrics and (explanation := snapshot.metrics.explanation)):
        return None
    is_completed, objective = snapshot.metrics.step > explanation.step, explanation.run.objective
    if isinstance(objective, Layered):
        return BackpropagationTable(explanation, view, is_completed, objective)
    return StepTable(explanation, view, is_completed)


def format_step_title(explanation: Explanation, step: int) -> str:
    """Return the title of the table for `explanation`.

    Parameters
    ----------
    step
        Step number to display.
    """
    title = f"Step {step} → {step + 1}" if explanation.run.steps < 1000 else f"Step {step:,}"
    return f"{title}, scaled" if explanation.is_scaled else title


class TableFitter:
    """A cache of a table's layout choice and scale, which keeps it stable and cheap across steps."""

    def __init__(self) -> None:
        self._key: Hashable = None
        self._layout_choice = LayoutChoice(0, 1.0)

    def fit_table(
        self,
        table: StepTable,
        formula_images: FormulaImages,
        size: tuple[float, float],
        scale_range: tuple[float, float],
    ) -> tuple[TableLayout, float]:
        """Lay out `table` in `size` pixels; return the layout and its scale, within `scale_range`."""
        layouts = table.get_layouts(formula_images)
        key = table.step.run, table.tracked_weight, tuple(formula_images), size, scale_range
        if key != self._key:
            self._key, self._layout_choice = key, choose_layout(layouts, *size, scale_range)
        layout_index, scale = self._layout_choice
        layouts[layout_index](table_layout := TableLayout(size[0] / scale, size[1] / scale))
        return table_layout, scale
