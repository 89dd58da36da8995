"""Chart of a classifier's confusion matrix at the playhead."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gdviz.experiment.documents.document import View
from gdviz.plots.base.model_chart import FULL_FLOP_BUDGET
from gdviz.plots.drawing.axes import Axis, paint_border, paint_vertical_label
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE, elide_text, measure_text_width
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.fit.chart import FitChart, format_percent, predict_classes, sample_rows
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.progress import report_progress

FLOPS_PER_ROW = 600  # cost of fetching and counting one row, in multiplications
MIN_ROWS = 200
CHUNK_SIZE = 2**14  # rows between cancellation checks
HEADER_HEIGHT, FOOTER_HEIGHT, MATRIX_GAP, MIN_NAME_WIDTH = 22, 38, 16, 22  # pixels
MAX_CELL_WIDTH, MAX_CELL_HEIGHT = 110, 80
FONT_SIZES = (15, 13, 11, 10, 9, 8)


class ConfusionMatrix(NamedTuple):
    """The confusion matrix of one data split."""

    name: str
    counts: Ints  # (actual, predicted)
    row_count: int  # rows in the split; `counts` may cover only a sample

    def get_headings(self) -> list[str]:
        """Return alternative headings, from longest to shortest."""
        sample_count = int(self.counts.sum())
        if sample_count < self.row_count:
            return [
                f"{self.name}: {sample_count:,} of {self.row_count:,} rows",
                f"{self.name}, a sample",
                "sample",
            ]
        accuracy_text = f"{self.name}: {format_percent(self.counts.trace() / sample_count)}"
        return [f"{accuracy_text} of {sample_count:,} correct", accuracy_text, self.name]


class ConfusionChart(FitChart):
    """The confusion matrices of the training and test splits."""

    title = "Confusion matrix"
    is_navigable = False

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        name = "class" if self.dataset.y_name.isdecimal() else self.dataset.y_name
        self.x_axis, self.y_axis = Axis(f"predicted {name}"), Axis(f"actual {name}")

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        return bounds.adjusted(4, 2, -10, 0)

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        pass

    def choose_resolution(self, area: QRectF, flop_budget: float) -> int:
        """Return the number of rows to count within `flop_budget`; a static image counts all rows."""
        if self.objective is None or flop_budget >= FULL_FLOP_BUDGET:
            return len(self.dataset)
        return min(
            max(int(flop_budget / (self.parameter_count + FLOPS_PER_ROW)), MIN_ROWS),
            len(self.dataset),
        )

    def evaluate_model(
        self, snapshot: Snapshot, limits: AxisLimits, resolution: int
    ) -> list[ConfusionMatrix]:
        assert self.objective is not None
        point = snapshot.get_point(self.scene.get_selected_series(self.view))
        splits = {"train": self.objective.train, "test": self.objective.test}
        fraction = resolution / len(self.dataset)
        return [
            ConfusionMatrix(
                name,
                self._count_predictions(point, sample_rows(rows, int(np.ceil(fraction * len(rows))))),
                len(rows),
            )
            for name, rows in splits.items()
            if len(rows)
        ]

    def _count_predictions(self, point: Floats, rows: Floats) -> Ints:
        assert self.objective is not None
        class_count = len(self.classes)
        counts = np.zeros(class_count**2, np.int64)
        for start in range(0, len(rows), CHUNK_SIZE):
            chunk = rows[start : start + CHUNK_SIZE]
            predictions = predict_classes(self.objective.predict_outputs(point, chunk[:, :-1]))
            counts += np.bincount(chunk[:, -1].astype(int) * class_count + predictions, minlength=len(counts))
            report_progress()
        return counts.reshape(class_count, class_count)

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        if self.objective is None:
            return
        matrices: list[ConfusionMatrix] = self.get_values(canvas, snapshot)
        area, class_count, muted_color = canvas.area, len(self.classes), self.theme["muted"]
        name_width = _measure_max_width(self.classes)
        cell_width = (area.width() - name_width - 30 - MATRIX_GAP) / len(matrices) / class_count
        row_names = column_names = list(self.classes)
        # Number the classes if their names do not fit, because elided names could be identical.
        if name_width > np.clip(cell_width - 3, MIN_NAME_WIDTH, MAX_CELL_WIDTH - 3):
            column_names = [str(number) for number in range(1, class_count + 1)]
            row_names = [
                f"{elide_text(name, area.width() / 5, TICK_FONT_SIZE)} ({number})"
                for number, name in enumerate(self.classes, 1)
            ]
            name_width = _measure_max_width(row_names)
        margin, gaps = name_width + 30, MATRIX_GAP * (len(matrices) - 1)
        height = min(max(area.height() - HEADER_HEIGHT - FOOTER_HEIGHT, 8), MAX_CELL_HEIGHT * class_count)
        width = min(
            max(area.width() - margin - gaps - 4, 8) / len(matrices),
            MAX_CELL_WIDTH * class_count,
            2.5 * height,
        )
        height = min(height, 1.3 * width)
        total_width = width * len(matrices) + gaps
        left = round(area.center().x() + (margin - total_width) / 2)
        top = round(area.center().y() + (HEADER_HEIGHT - FOOTER_HEIGHT - height) / 2)
        choices = list(zip(*(matrix.get_headings() for matrix in matrices), strict=True))
        headings = next(
            (texts for texts in choices if max(map(measure_text_width, texts)) <= width), choices[-1]
        )
        for index, matrix in enumerate(matrices):
            box = QRectF(left + index * (width + MATRIX_GAP), top, width, height)
            canvas.draw_text(box.left() + width / 2, top - 11, headings[index], self.theme["text"], 0.5)
            self._paint_matrix(canvas, matrix, box)
            _paint_column_labels(canvas, column_names, box.left(), width, top + height + 11)
        for class_index in range(0, class_count, int(np.ceil(TICK_FONT_SIZE * class_count / height))):
            name = row_names[class_index]
            canvas.draw_text(
                left - 6,
                top + (class_index + 0.5) * height / class_count,
                name,
                muted_color,
                1,
                TICK_FONT_SIZE,
            )
        canvas.draw_text(
            left + total_width / 2,
            top + height + 28,
            elide_text(self.x_axis.label, total_width),
            muted_color,
            0.5,
        )
        paint_vertical_label(
            canvas, left - margin + 8, top + height / 2, self.y_axis.label, area.height() - 20
        )

    def _paint_matrix(self, canvas: Canvas, matrix: ConfusionMatrix, box: QRectF) -> None:
        theme, class_count = self.theme, len(self.classes)
        width, height = box.width() / class_count, box.height() / class_count
        # Size the font for the largest possible count, so that it is constant during the run.
        totals = matrix.counts.sum(axis=1)
        candidate_sizes = (
            font_size
            for font_size in FONT_SIZES
            if measure_text_width(f"{totals.max():,}", font_size) <= width - 1.5
        )
        size = next((font_size for font_size in candidate_sizes if font_size <= height - 2), 0)
        correct_color = theme.get_run_color(self.scene.get_selected_series(self.view).color)
        for true_class, predicted_class in np.argwhere(matrix.counts).tolist():
            count = int(matrix.counts[true_class, predicted_class])
            cell = QRectF(
                box.left() + predicted_class * width, box.top() + true_class * height, width, height
            )
            base_color = correct_color if true_class == predicted_class else theme["muted"]
            color = _get_cell_color(base_color, count / totals[true_class])
            canvas.painter.fillRect(cell, color)
            if size:
                canvas.draw_text(cell.center().x(), cell.center().y(), f"{count:,}", theme["text"], 0.5, size)
        fractions = np.arange(1, class_count)[:, None] / class_count
        horizontal_lines = [
            [(box.left(), y), (box.right(), y)] for (y,) in box.top() + fractions * box.height()
        ]
        vertical_lines = [
            [(x, box.top()), (x, box.bottom())] for (x,) in box.left() + fractions * box.width()
        ]
        canvas.draw_segments(np.array(horizontal_lines + vertical_lines), theme["border"], min(1, width / 12))
        paint_border(canvas, box)


def _measure_max_width(names: Sequence[str]) -> float:
    return max(measure_text_width(name, TICK_FONT_SIZE) for name in names)


def _paint_column_labels(canvas: Canvas, names: list[str], left: float, width: float, y: float) -> None:
    """Draw as many of `names` as fit in `width` pixels, at a regular stride."""
    cell_width = width / len(names)
    for class_index in range(0, len(names), int(np.ceil((_measure_max_width(names) + 2) / cell_width))):
        canvas.draw_text(
            left + (class_index + 0.5) * cell_width,
            y,
            names[class_index],
            canvas.theme["muted"],
            0.5,
            TICK_FONT_SIZE,
        )


def _get_cell_color(color: QColor, fraction: float) -> QColor:
    """Return `color` with an opacity that grows with `fraction`.

    The range keeps a single row visible and the text of a full cell readable.
    """
    return with_opacity(color, 0.14 + 0.44 * fraction)
