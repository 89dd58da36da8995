"""Table of a network's step for one weight and row: chain-rule factors, forward pass and update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.analysis.inspection.backpropagation import BackpropTrace, ChainFactor
from gdviz.analysis.inspection.step import DATA_GRADIENT_LABEL, GRADIENT_LABEL, format_tsv_row
from gdviz.models.mlp.capabilities import Layered
from gdviz.plots.drawing.fonts import measure_text_width
from gdviz.plots.drawing.scales import SUPERSCRIPTS
from gdviz.plots.tables.blocks import (
    COLUMN_GAP,
    FULL_NUMBER_WIDTH,
    MIN_NUMBER_WIDTH,
    PAGER_WIDTH,
    WIDE_NUMBER_WIDTH,
    LayoutColumn,
    TableRow,
    format_cell,
    get_page_range,
    measure_label_width,
    split_terms,
)
from gdviz.plots.tables.formulas import FormulaImages
from gdviz.plots.tables.layout import LINE_HEIGHT, LayoutFunction, TableLayout
from gdviz.plots.tables.step import StepTable
from gdviz.utils.arrays import Floats
from gdviz.utils.formatting import format_subscript

PANEL_HEIGHT, MAX_PANEL_WIDTH, PANEL_GAP, CAPTION_FONT_SIZE = 58, 220, 13, 10
MAX_LISTED_PARAMETERS = 60  # up to this count, all weights and biases are listed if they fit
MIN_LISTED_UNITS = 8  # listing fewer units of a wider layer would only add clutter

# Detail of the forward pass: all weights, all activations, or only the values that the chain rule uses.
Detail = Literal["weights", "values", "chain"]


def format_superscript(layer: int) -> str:
    """Return the index `layer` as a parenthesized superscript."""
    return f"⁽{str(layer).translate(SUPERSCRIPTS)}⁾"


def _format_unit_range(units: range, count: int) -> str:
    """Return the range `units` as a subscript, or "" if it covers all `count` units."""
    return (
        "" if len(units) == count else f"{format_subscript(units[0] + 1)}₋{format_subscript(units[-1] + 1)}"
    )


@dataclass(frozen=True)
class BackpropagationTable(StepTable):
    """The step table of a network, which traces backpropagation for the tracked weight."""

    network: Layered

    @cached_property
    def _batch_index(self) -> int:
        return self.view.row % self.step.batch_size

    @property
    def _row_number(self) -> int:
        return int(self.network.row_numbers[self.step.get_batch_indices(1, self._batch_index)[0]]) + 1

    @cached_property
    def _backprop(self) -> BackpropTrace:
        return self.step.trace_backpropagation(self.tracked_weight, self._batch_index)

    def get_formulas(self) -> list[str]:
        update_terms = (term for formula in self.step.get_update_formulas() for term in split_terms(formula))
        return [*(factor.latex for factor in self._chain_factors), *update_terms]

    def get_layouts(self, formula_images: FormulaImages) -> Sequence[LayoutFunction]:
        # Each choice is (detail, with_formulas, spacing in pixels).
        choices: list[tuple[Detail, bool, int]] = [
            ("values", True, 4),
            ("chain", True, 4),
            ("chain", False, 2),
            ("chain", False, 0),
        ]
        if self.network.layout.parameter_count <= MAX_LISTED_PARAMETERS:
            choices[:0] = [
                ("weights", True, 4),
                ("weights", True, 0),
                ("weights", False, 0),
                ("values", False, 0),
            ]
        return [partial(self._lay_out_backpropagation, formula_images, *choice) for choice in choices]

    @property
    def _chain_factors(self) -> list[ChainFactor]:
        return [
            *self._backprop.factors,
            ChainFactor("row's gradient", self._backprop.latex, self._backprop.gradient),
        ]

    def _lay_out_backpropagation(
        self,
        formula_images: FormulaImages,
        detail: Detail,
        with_formulas: bool,
        spacing: int,
        table_layout: TableLayout,
    ) -> None:
        page = LayoutColumn(table_layout, 0, table_layout.width)
        self.write_bug(page)
        self._write_selectors(page)
        page.top += spacing
        self._write_chain(page, formula_images, PANEL_HEIGHT + 2 * spacing)
        page.top += spacing
        rows = self._build_update_rows()
        # Split a long update into two columns, so that it is no taller than the forward pass.
        row_groups = (
            [rows]
            if len(rows) <= (5 if detail == "chain" else max(page.remaining_lines - 1, 5))
            else [rows[: -(len(rows) // 2)], rows[-(len(rows) // 2) :]]
        )
        left, bottom = page, page.top
        for row_group in reversed(row_groups):
            label_width = measure_label_width(row_group)
            left, right = left.split_columns(label_width + FULL_NUMBER_WIDTH)
            left.width -= 2 * spacing
            right.add_table([], row_group, label_width, spacing=spacing / 2)
            bottom = max(bottom, right.top)
        if detail == "weights":
            self._write_units(left)
        elif detail == "values":
            self._write_layers(left)
        else:
            self._write_used_values(left, spacing / 2)
        page.top = max(bottom, left.top) + 2 + spacing / 2
        if with_formulas:
            self._write_sum(page)
            page.add_formulas(self.step.get_update_formulas(), formula_images)
        self.write_hyperparameters(page)

    def _write_selectors(self, page: LayoutColumn) -> None:
        index, count, size = self._batch_index, self.network.layout.parameter_count, self.step.batch_size
        replace(page, width=PAGER_WIDTH).add_pager(
            "weight", "", (self.tracked_weight - 1) % count, (self.tracked_weight + 1) % count
        )
        page.table_layout.add_text(page.left + PAGER_WIDTH + 2, page.top, self._backprop.title, "muted")
        longest_text = f"{self._backprop.title} on row {self.network.row_numbers[-1] + 1:,}  "
        if measure_text_width(longest_text) + 2 * PAGER_WIDTH > page.width:
            page.table_layout.is_overflowing = True
            page.top += LINE_HEIGHT
        replace(page).add_pager("row", f"on row {self._row_number:,}", (index - 1) % size, (index + 1) % size)
        page.top += LINE_HEIGHT + 3

    def _write_chain(self, page: LayoutColumn, formula_images: FormulaImages, height: float) -> None:
        """Add a panel for each chain-rule factor and one for their product, wrapping if necessary."""
        table_layout, chain, inset = page.table_layout, self._chain_factors, 1 + (height - PANEL_HEIGHT) / 4
        min_pitch = (
            max(measure_text_width(factor.caption, CAPTION_FONT_SIZE) for factor in chain) + 4 + PANEL_GAP
        )
        panels_per_row = max(int((page.width + PANEL_GAP) // min_pitch), 1)
        pitch = min((page.width + PANEL_GAP) / min(panels_per_row, len(chain)), MAX_PANEL_WIDTH)
        if panels_per_row < len(chain):
            pitch = page.width / panels_per_row  # leaves space for the operator at the end of a line
        for index, factor in enumerate(chain):
            row_index, column_index = divmod(index, panels_per_row)
            top, is_product = page.top + row_index * (height + 4), index == len(chain) - 1
            panel = QRectF(page.left + column_index * pitch + 0.5, top, pitch - PANEL_GAP - 1, height)
            center_x = panel.center().x()
            table_layout.panels.append((panel, is_product))
            table_layout.add_text(center_x, top + inset, factor.caption, "muted", 0.5, CAPTION_FONT_SIZE)
            if formula_image := formula_images.get(factor.latex):
                scale = min(
                    (panel.width() - 4) / formula_image.width,
                    (height - 2 * (LINE_HEIGHT + inset)) / formula_image.height,
                    1,
                )
                box = QRectF(0, 0, formula_image.width * scale, formula_image.height * scale)
                box.moveCenter(panel.center())
                table_layout.add_formula(box, formula_image)
            value = format_cell(factor.value, min(panel.width(), WIDE_NUMBER_WIDTH))
            table_layout.add_text(
                center_x, panel.bottom() - LINE_HEIGHT - inset, value, "run" if is_product else "text", 0.5
            )
            if not is_product:
                sign = "=" if index == len(chain) - 2 else "×"
                table_layout.add_text(
                    panel.right() + (PANEL_GAP + 1) / 2,
                    panel.center().y() - LINE_HEIGHT / 2,
                    sign,
                    "muted",
                    0.5,
                )
        page.top = panel.bottom() + 5

    def _build_update_rows(self) -> list[TableRow]:
        """Return the table rows of the update, which refer to the whole batch."""
        reduction_label = "batch's sum" if self.network.loss_spec.is_summed else "batch's mean"
        labels = (
            {GRADIENT_LABEL: f"{reduction_label} g"}
            if self.step.penalty_gradient is None
            else {DATA_GRADIENT_LABEL: reduction_label}
        )
        rows = self.build_rows(range(self.tracked_weight, self.tracked_weight + 1))
        return [row._replace(label=labels.get(row.label, row.label)) for row in rows]

    def _get_layer_symbol(self, layer: int) -> str:
        """Return the symbol for the activations of `layer`."""
        if layer == self.network.layout.layer_count:
            return "p" if self.network.class_count else "ŷ"
        return "h" + format_superscript(layer) if layer else "x"

    def _get_marked_unit(self, layer: int) -> int | None:
        """Return the unit of `layer` that the tracked weight connects, or None."""
        location = self._backprop.location
        return {location.layer - 1: location.source, location.layer: location.unit}.get(layer)

    def _get_main_unit(self, layer: int) -> int:
        """Return the unit of `layer` to prioritize: the marked unit, else the target class's output or 0."""
        marked_unit, is_output = self._get_marked_unit(layer), layer == self.network.layout.layer_count
        return int(self._targets.argmax()) * is_output if marked_unit is None else marked_unit

    def _write_used_values(self, column: LayoutColumn, spacing: float) -> None:
        """Add the tracked weight's input, its unit's values, and the network's output and target."""
        backprop, layout = self._backprop, self.network.layout
        weight_layer, output_layer = backprop.location.layer, layout.layer_count

        def build_row(label: str, name: str, layer: int, values: Floats) -> TableRow:
            unit = self._get_main_unit(layer)
            return TableRow(f"{label} {name}{format_subscript(unit + 1) * (len(values) > 1)}", [values[unit]])

        def build_activation_row(label: str, layer: int) -> TableRow:
            return build_row(label, self._get_layer_symbol(layer), layer, backprop.activations[layer])

        rows = []
        if backprop.location.source is not None:
            rows.append(build_activation_row("input", weight_layer - 1))
        if weight_layer < output_layer or self.network.class_count:
            symbol = "z" + format_superscript(weight_layer)
            rows.append(build_row("sum", symbol, weight_layer, backprop.preactivations[weight_layer]))
        if weight_layer < output_layer:
            rows.append(build_activation_row("unit", weight_layer))
        rows.append(build_activation_row("output", output_layer))
        rows.append(build_row("target", "y", output_layer, self._targets))
        column.width = min(column.width, measure_label_width(rows) + FULL_NUMBER_WIDTH)
        column.add_table([], rows, measure_label_width(rows), spacing=spacing)

    def _write_layers(self, column: LayoutColumn) -> None:
        """Add a table with rows per layer and a column per unit, marking the tracked weight's units."""
        backprop, layout = self._backprop, self.network.layout
        max_units = max(layout.sizes)
        label_width = measure_text_width(
            "h" + format_superscript(0) + _format_unit_range(range(max_units - 1, max_units), 0)
        )
        max_columns = max(int((column.width - label_width) // MIN_NUMBER_WIDTH), 1)
        column.table_layout.is_overflowing |= max_columns < min(max_units, MIN_LISTED_UNITS)
        rows = []
        for layer in range(layout.layer_count + 1):
            marked_unit, name = self._get_marked_unit(layer), self._get_layer_symbol(layer)
            units = get_page_range(self._get_main_unit(layer), layout.sizes[layer], max_columns)
            range_text = _format_unit_range(units, layout.sizes[layer])
            if name not in ("x", "ŷ"):  # these have no separate preactivation
                rows.append(
                    TableRow(
                        "z" + format_superscript(layer) + range_text, backprop.preactivations[layer][units]
                    )
                )
            rows.append(
                TableRow(
                    name + range_text,
                    backprop.activations[layer][units],
                    marked_columns=[] if marked_unit is None else [marked_unit - units[0]],
                )
            )
        rows.append(TableRow("y" + range_text, self._targets[units]))
        if max(layout.sizes[1:]) > 1:
            column.add_text("forward pass")
        column.width = min(column.width, label_width + max_units * FULL_NUMBER_WIDTH)
        column.add_table([], rows, label_width)

    def _write_units(self, column: LayoutColumn) -> None:
        """Add a table with a row per unit: weights, bias, preactivation z and activation."""
        backprop, layout, point = self._backprop, self.network.layout, self.step.point_before
        max_units = max(layout.sizes[:-1])
        rows = [TableRow("x", backprop.activations[0])]
        for layer in range(1, layout.layer_count + 1):
            empty_cells = [None] * (max_units - layout.sizes[layer - 1])
            for unit, (weights, bias) in enumerate(
                zip(layout.get_weights(point, layer), layout.get_biases(point, layer), strict=True)
            ):
                source = max_units if backprop.location.source is None else backprop.location.source
                marked_columns = [source] if (layer, unit) == backprop.location[:2] else []
                name = self._get_layer_symbol(layer) + format_subscript(unit + 1) * (layout.sizes[layer] > 1)
                rows.append(
                    TableRow(
                        name,
                        [
                            *weights,
                            *empty_cells,
                            bias,
                            backprop.preactivations[layer][unit],
                            backprop.activations[layer][unit],
                        ],
                        marked_columns=marked_columns,
                    )
                )
        rows.append(TableRow("y", [*[None] * (max_units + 2), backprop.y + (self.network.class_count > 2)]))
        titles = [
            "",
            *(f"w{format_subscript(source + 1)}" for source in range(max_units)),
            "bias",
            "z",
            "value",
        ]
        column.width = min(column.width, measure_label_width(rows) + (max_units + 3) * WIDE_NUMBER_WIDTH)
        column.add_table(titles, rows, measure_label_width(rows))

    @property
    def _targets(self) -> Floats:
        return self.step.encode_targets(np.array([self._backprop.y]))

    def _write_sum(self, page: LayoutColumn) -> None:
        """Add the terms of each backpropagated sum, if they fit on one line."""
        width = MIN_NUMBER_WIDTH + COLUMN_GAP
        for factor in self._backprop.factors:
            products = (f"{format_cell(w, width)} × {format_cell(error, width)}" for w, error in factor.terms)
            if 0 < len(factor.terms) * 2 * width < page.width - measure_text_width(factor.caption):
                page.add_text(f"{factor.caption} = {'  +  '.join(products)}")

    def to_text(self) -> str:
        backprop, step = self._backprop, self.step
        lines = [f"{backprop.title}, on row {self._row_number}", format_tsv_row("x", backprop.activations[0])]
        for layer in range(1, len(backprop.activations)):
            lines.append(format_tsv_row("z" + format_superscript(layer), backprop.preactivations[layer]))
            lines.append(format_tsv_row(self._get_layer_symbol(layer), backprop.activations[layer]))
        lines += [format_tsv_row("y", self._targets), ""]
        for factor in self._chain_factors:
            lines += (
                format_tsv_row("outgoing weight and its unit's error", np.array(term))
                for term in factor.terms
            )
            lines.append(format_tsv_row(factor.caption, np.array([factor.value])))
        return "\n".join([*lines, "", str(step)])
