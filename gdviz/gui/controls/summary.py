"""The sidebar's data summary."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from gdviz.data.dataset import Dataset
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import make_button, make_label, make_vbox, set_description
from gdviz.gui.widgets.flow_layout import FlowLayout
from gdviz.utils.formatting import format_count, format_number

MAX_NOTES = 3  # the rest appear in the tooltip
ROWS_TOOLTIP = "See the rows as they were read, and why any were skipped."
CONDITION_TOOLTIP = (
    "The ratio of the largest to the smallest curvature; the larger, the more steps are needed."
)


class DataSummary(QWidget):
    """Labels for the dataset's size, the condition number and notes on the columns."""

    table_requested = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.row_count_button = make_button("", ROWS_TOOLTIP, self.table_requested.emit, "small-link")
        self.shape_label, self.condition_label = make_label(role="note"), make_label(role="note")
        self.notes_label = make_label(role="note", word_wrap=True)
        set_description(self.condition_label, "Condition number", CONDITION_TOOLTIP)
        counts = FlowLayout(
            self.row_count_button, self.shape_label, self.condition_label, spacing=4, right_align_last=True
        )
        self.setLayout(make_vbox(counts, self.notes_label, spacing=2))

    def refresh_labels(self) -> None:
        """Update the labels from the workspace's scene and results."""
        workspace = self._workspace
        scene, results = (
            (workspace.scene, workspace.results) if workspace.shows_current_project else (None, None)
        )
        dataset, notes = scene.dataset if scene else None, results.notes if results else ()
        self.row_count_button.setVisible(dataset is not None)
        if dataset is not None:
            skipped_text = f", {len(dataset.skipped_rows):,} skipped" if len(dataset.skipped_rows) else ""
            self.row_count_button.setText(format_count(len(dataset), "row") + skipped_text)
            self.row_count_button.setAccessibleName(self.row_count_button.text())
        self.shape_label.setText("" if dataset is None else _format_shape(dataset))
        overflow_notes = (
            [f"And {format_count(len(notes) - MAX_NOTES, 'more note')}."] if notes[MAX_NOTES:] else []
        )
        self.notes_label.setText(" ".join([*notes[:MAX_NOTES], *overflow_notes]))
        set_description(self.notes_label, "Notes on the columns", " ".join(notes))
        # Keep the previous value until a finished run's summary arrives, to avoid flicker during a drag.
        summary, series = workspace.run_summary, workspace.current_series
        if summary or not (series and series.run.stop_reason):
            condition_number = summary.condition_number if summary else None
            self.condition_label.setText(
                f"condition number {format_number(condition_number, 3)}" if condition_number else ""
            )
        for widget in (self.shape_label, self.condition_label, self.notes_label):
            widget.setVisible(bool(widget.text()))


def _format_shape(dataset: Dataset) -> str:
    feature_count = len(dataset.feature_names)
    parts = [format_count(feature_count, "feature")] if feature_count > 1 else []
    parts += [f"{len(dataset.classes)} classes"] if dataset.classes else []
    return " ".join(f"· {part}" for part in parts)
