"""Table of one step: formulas and batch on the left, the update's values on the right."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gdviz.analysis.inspection.step import AFTER_LABEL, Explanation
from gdviz.experiment.documents.document import View
from gdviz.models.common.capabilities import Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.plots.drawing.fonts import measure_text_width
from gdviz.plots.tables.blocks import (
    COLUMN_GAP,
    FULL_NUMBER_WIDTH,
    MAX_NUMBER_WIDTH,
    MIN_NUMBER_WIDTH,
    TITLE_GAP,
    WIDE_NUMBER_WIDTH,
    LayoutColumn,
    TableRow,
    get_page_range,
    measure_label_width,
    split_terms,
)
from gdviz.plots.tables.formulas import FormulaImages
from gdviz.plots.tables.layout import LayoutFunction, TableLayout
from gdviz.utils.formatting import format_count

FORMULAS_FRACTION = 0.43  # minimum fraction of the width
MAX_UNPAGED_PARAMETERS = 8  # more parameters are not expected to fit on one page
MIN_BATCH_COLUMN_WIDTH = 56  # pixels; batch values need fewer digits
MIN_BATCH_ROWS = 2  # with fewer rows, the batch table is omitted


@dataclass(frozen=True)
class StepTable:
    """The content and layouts of the table that explains `step`."""

    step: Explanation
    view: View
    is_completed: bool  # the playhead is at the end of the run, so after this step

    def get_formulas(self) -> list[str]:
        """Return the LaTeX terms that the layouts need rendered."""
        full_formulas = filter(None, [self.step.run.objective.function_latex, *self.step.get_formulas()])
        return [term for formula in full_formulas for term in split_terms(formula)]

    def get_layouts(self, formula_images: FormulaImages) -> Sequence[LayoutFunction]:
        """Return the candidate layout functions, from most to least detailed."""
        objective = self.step.run.objective
        has_many_inputs = isinstance(objective, Supervised) and objective.rows.shape[1] > 2
        can_show_all = has_many_inputs and objective.parameter_count <= MAX_UNPAGED_PARAMETERS
        choices = [True, False] if can_show_all else [False]
        return [partial(self._lay_out_step, formula_images, show_all) for show_all in choices]

    @property
    def tracked_weight(self) -> int:
        """The index of the parameter that `view.weight` selects."""
        return self.view.weight % self.step.run.objective.parameter_count

    def build_rows(self, parameters: range) -> list[TableRow]:
        """Return the table rows for `parameters`; the data-units row is at the playhead, like the readout."""
        step = self.step
        rows = [
            TableRow(label, values[parameters], "accent" if label == AFTER_LABEL else "text")
            for label, values in step.build_rows()
        ]
        if step.run.objective.transform.is_identity or isinstance(step.run.objective, Layered):
            return rows
        params = step.params_after if self.is_completed else step.params_before
        data_units_row = TableRow("in data units", params[parameters], "muted")
        return [*rows, data_units_row] if self.is_completed else [data_units_row, *rows]

    def write_bug(self, page: LayoutColumn) -> None:
        """Add the description of the run's injected bug, if any, to `page`."""
        if override := self.step.run.config.step_override:
            page.add_text(f"{override.label}. {override.description}", "error")
            page.top += 3

    def write_hyperparameters(self, column: LayoutColumn) -> None:
        """Add the optimizer's hyperparameters and the step's scalars to `column`."""
        config, settings, scalars = self.step.run.config, self.step.get_settings(), self.step.scalars()
        if config.schedule.name == "constant" and not config.optimizer.has_line_search:
            settings = {"η": scalars.pop("η"), **settings}
        column.add_constants(settings, scalars)

    def to_text(self) -> str:
        """Return the step as text with ten significant digits, for pasting into a spreadsheet."""
        return str(self.step)

    def _lay_out_step(self, formula_images: FormulaImages, show_all: bool, table_layout: TableLayout) -> None:
        """Lay out the step in `table_layout`; `show_all` requires every parameter and input to fit."""
        objective, page = self.step.run.objective, LayoutColumn(table_layout, 0, table_layout.width)
        self.write_bug(page)
        if objective.function_latex:
            page.add_formulas([objective.function_latex], formula_images)
        label_width = measure_label_width(self.build_rows(range(1)))
        available_width = page.width * (1 - FORMULAS_FRACTION) - COLUMN_GAP - label_width
        if show_all:
            available_width = (
                page.width
                - COLUMN_GAP
                - label_width
                - self._row_number_width
                - (objective.rows.shape[1] + 1) * MIN_BATCH_COLUMN_WIDTH
            )
            table_layout.is_overflowing |= available_width < objective.parameter_count * MIN_NUMBER_WIDTH
        page_size = (
            objective.parameter_count
            if objective.parameter_count * MIN_NUMBER_WIDTH <= available_width
            else max(int(available_width // FULL_NUMBER_WIDTH), 2)
        )
        visible_indices = get_page_range(self.tracked_weight, objective.parameter_count, page_size)
        titles = [objective.parameter_names[index] for index in visible_indices]
        preferred_width = max(
            page.width / 7, FULL_NUMBER_WIDTH, *(measure_text_width(title) + TITLE_GAP for title in titles)
        )
        column_width = min(
            max(available_width / len(visible_indices), MIN_NUMBER_WIDTH), preferred_width, WIDE_NUMBER_WIDTH
        )
        left, right = page.split_columns(label_width + len(visible_indices) * column_width)
        right.add_table(["", *titles], self.build_rows(visible_indices), label_width)
        if len(visible_indices) < objective.parameter_count:
            range_text = (
                f"{visible_indices[0] + 1:,}–{visible_indices[-1] + 1:,} of {objective.parameter_count:,}"
            )
            right.add_pager(
                "weight",
                range_text,
                (visible_indices[0] - 1) % objective.parameter_count,
                (visible_indices[-1] + 1) % objective.parameter_count,
            )
        left.add_formulas(self.step.get_formulas(), formula_images)
        is_left_reserved = right.top <= left.top or (
            isinstance(objective, Supervised) and right.remaining_lines > MIN_BATCH_ROWS
        )
        self.write_hyperparameters(right if is_left_reserved else left)
        self._write_rows(left, visible_indices)

    @property
    def _row_number_width(self) -> float:
        """The width in pixels of the row number column."""
        objective = self.step.run.objective
        digit_count = len(str(objective.row_numbers[-1] + 1)) if isinstance(objective, Supervised) else 0
        return max(measure_text_width("row"), measure_text_width("0" * digit_count))

    def _write_rows(self, column: LayoutColumn, parameters: range) -> None:
        """Add as many batch rows as fit in `column`, with the inputs that correspond to `parameters`."""
        step, objective = self.step, self.step.run.objective
        column.top += 3
        max_rows = column.remaining_lines - 2  # excluding the header and the count of omitted items
        if not isinstance(objective, Supervised) or max_rows < min(step.batch_size, MIN_BATCH_ROWS):
            return
        max_inputs = int((column.width - self._row_number_width + 0.01) // MIN_BATCH_COLUMN_WIDTH) - 2
        if max_inputs < 1:
            column.table_layout.is_overflowing = True
            return
        batch = step.batch(max_rows)
        output, first_input = step.locate_parameter(
            parameters[0] if len(parameters) < objective.parameter_count else self.tracked_weight
        )
        inputs = get_page_range(first_input, len(batch.input_names), max_inputs)
        names = [batch.input_names[index] for index in inputs]
        rows = [
            TableRow(str(number), [*x[inputs], y[output], errors[output]])
            for number, x, y, errors in zip(
                batch.row_numbers, batch.inputs, batch.y, batch.errors, strict=True
            )
        ]
        column.width = min(column.width, self._row_number_width + (len(names) + 2) * MAX_NUMBER_WIDTH)
        column.add_table(
            ["row", *names, batch.y_names[output], batch.error_names[output]],
            rows,
            self._row_number_width,
            MIN_BATCH_COLUMN_WIDTH,
        )
        omitted_counts = {
            "more row": step.batch_size - len(rows),
            "more input": len(batch.input_names) - len(inputs),
        }
        note = ", ".join(format_count(count, noun) for noun, count in omitted_counts.items() if count)
        column.table_layout.is_overflowing |= measure_text_width(note) > column.width
        column.table_layout.add_text(column.right, column.top, note, "muted", 1)
