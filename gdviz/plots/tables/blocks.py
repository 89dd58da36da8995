"""Building blocks of table layouts. Each is added to a column and advances that column's `top`."""

import re
import textwrap
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.plots.drawing.fonts import elide_distinctly, measure_text_width
from gdviz.plots.drawing.scales import format_display_number, format_to_width
from gdviz.plots.tables.formulas import FormulaImages
from gdviz.plots.tables.layout import LINE_HEIGHT, Pager, TableLayout

MAX_DIGITS = 6
# Pixels; fits four digits with a sign, or three with an exponent.
MIN_NUMBER_WIDTH = 62
FULL_NUMBER_WIDTH, WIDE_NUMBER_WIDTH = 78, 96  # pixels; fit five digits of most numbers, and six of any
MAX_NUMBER_WIDTH = 134  # pixels; rows are hard to read across wider columns
COLUMN_GAP, TITLE_GAP = 16, 6  # pixels between columns, and between column titles
PAGER_WIDTH = 40  # pixels, for both buttons
FORMULA_SCALE, MIN_FORMULA_SCALE = 0.92, 0.7


class TableRow(NamedTuple):
    """A labeled row of numbers."""

    label: str
    values: Iterable[float | None]  # None is an empty cell
    role: str = "text"
    marked_columns: Container[int] = ()  # indices of the columns drawn in the run's color


def format_cell(value: float, width: float) -> str:
    """Format `value` to fit in `width` pixels, or return a dash if it is not finite."""
    if not np.isfinite(value):
        return "–"
    is_count = abs(value) < 1000 and value == round(value)
    return (
        format_display_number(value)
        if is_count
        else format_to_width(value, (width - 7) / measure_text_width("0"), MAX_DIGITS)
    )


def split_terms(latex: str) -> list[str]:
    """Split `latex` before each plus or minus sign that is outside all brackets."""
    split_indices, depth = [0], 0
    for match in re.finditer(r"\\left.|\\right.|[({]|[)}]| [-+] ", latex):
        token = match.group()
        depth += token.startswith((r"\left", "(", "{")) - token.startswith((r"\right", ")", "}"))
        if token.startswith(" ") and depth == 0:
            split_indices.append(match.start())
    terms = (latex[start:end] for start, end in zip(split_indices, [*split_indices[1:], None], strict=True))
    return [rf"{{{term[1]}}}\ {term[3:]}" if index else term for index, term in enumerate(terms)]


def get_page_range(index: int, count: int, page_size: int) -> range:
    """Return the indices of the page that contains `index`, for `count` items in pages of `page_size`."""
    start = min(index // page_size * page_size, max(count - page_size, 0))
    return range(start, min(start + page_size, count))


@dataclass
class LayoutColumn:
    """A column of `table_layout`, filled from top to bottom; `top` is the next free y coordinate."""

    table_layout: TableLayout
    left: float
    width: float
    top: float = 0

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def remaining_lines(self) -> int:
        """The number of text lines that fit below `top`."""
        return int((self.table_layout.available_height - self.top - 4) // LINE_HEIGHT)

    def split_columns(self, right_width: float) -> tuple[LayoutColumn, LayoutColumn]:
        """Return a left and a right column, the latter `right_width` pixels wide."""
        return (
            LayoutColumn(self.table_layout, self.left, self.width - right_width - COLUMN_GAP, self.top),
            LayoutColumn(self.table_layout, self.right - right_width, right_width, self.top),
        )

    def add_text(self, text: str, role: str = "muted") -> None:
        """Add `text` in the theme color `role`, wrapped to the column width."""
        if not text:
            return
        char_count = int(len(text) * min(self.width / measure_text_width(text), 1))
        while (
            max(map(measure_text_width, lines := textwrap.wrap(text, max(char_count, 1)))) > self.width
            and char_count > 1
        ):
            char_count -= 1
        for line in lines:
            self.table_layout.add_text(self.left, self.top, line, role)
            self.top += LINE_HEIGHT

    def add_pager(self, field: str, text: str, previous_value: int, next_value: int) -> None:
        """Add a line with `text` and a pager for the view attribute `field`."""
        self.table_layout.add_text(self.right - PAGER_WIDTH, self.top, text, "muted", anchor=1)
        self.table_layout.pagers[field] = Pager(
            QRectF(self.right - PAGER_WIDTH, self.top, PAGER_WIDTH, LINE_HEIGHT), previous_value, next_value
        )
        self.top += LINE_HEIGHT

    def add_formulas(self, formulas: Iterable[str], formula_images: FormulaImages) -> None:
        """Add `formulas` in a flow layout, breaking between terms those that are wider than the column."""
        lines: list[list[tuple[float, float, str]]] = []
        x = self.width
        for formula in formulas:
            # A term is missing from `formula_images` until a worker has rendered it.
            terms = [term for term in split_terms(formula) if term in formula_images]
            if x + FORMULA_SCALE * sum(formula_images[term].width for term in terms) > self.width:
                x = self.width
            for term in terms:
                scale = min(FORMULA_SCALE, self.width / formula_images[term].width)
                self.table_layout.is_overflowing |= scale < MIN_FORMULA_SCALE
                if not lines or x + scale * formula_images[term].width > self.width:
                    lines, x = [*lines, []], 0
                lines[-1].append((x, scale, term))
                x += scale * formula_images[term].width
            x += COLUMN_GAP
        for line in lines:
            baseline = self.top + max(-formula_images[term].top * scale for _, scale, term in line)
            for x, scale, term in line:
                _, top, width, height = formula_image = formula_images[term]
                box = QRectF(self.left + x, baseline + top * scale, width * scale, height * scale)
                self.table_layout.add_formula(box, formula_image)
                self.top = max(self.top, box.bottom() + 2)

    def add_table(
        self,
        titles: Sequence[str],
        rows: Sequence[TableRow],
        label_width: float,
        min_column_width: float = MIN_NUMBER_WIDTH,
        spacing: float = 0,
    ) -> None:
        """Add a table of `rows`, with a header unless `titles` is empty.

        `label_width` is the width of the first column and `spacing` the extra gap between rows, in pixels.
        """
        cells = [list(row.values) for row in rows]
        column_width = min((self.width - label_width) / max(map(len, cells)), MAX_NUMBER_WIDTH)
        self.table_layout.is_overflowing |= column_width < min_column_width - 0.01
        edges = self.left + label_width + column_width * np.arange(1, max(map(len, cells)) + 1)
        if titles:
            self.table_layout.add_text(self.left, self.top, titles[0], "muted")
            for edge, title in zip(
                edges.tolist(), elide_distinctly(titles[1:], column_width - TITLE_GAP), strict=True
            ):
                self.table_layout.add_text(edge, self.top, title, "muted", anchor=1)
            self.table_layout.rules.append(
                QRectF(self.left, self.top + LINE_HEIGHT, edges[-1] - self.left, 1)
            )
            self.top += LINE_HEIGHT + 2
        for row, values in zip(rows, cells, strict=True):
            self.table_layout.add_text(self.left, self.top, row.label, "muted")
            for index, (edge, value) in enumerate(zip(edges.tolist(), values, strict=False)):
                role = "run" if index in row.marked_columns else row.role
                if value is not None:
                    self.table_layout.add_text(
                        edge, self.top, format_cell(value, column_width), role, anchor=1
                    )
            self.top += LINE_HEIGHT + spacing

    def add_constants(self, fixed_values: Mapping[str, float], changing_values: Mapping[str, float]) -> None:
        """Add name = value items in a flow layout; `changing_values` get a fixed width to avoid jitter."""
        items = [
            (f"{name} = {format_display_number(value, MAX_DIGITS)}", 0.0)
            for name, value in fixed_values.items()
        ]
        for name, value in changing_values.items():
            texts = format_cell(value, FULL_NUMBER_WIDTH), format_display_number(value, MAX_DIGITS)
            prefix = f"{name} = "
            items.append((prefix + min(texts, key=len), measure_text_width(prefix) + MIN_NUMBER_WIDTH))
        x = 0.0
        for text, reserved_width in items:
            width = reserved_width or measure_text_width(text)
            if x and x + width > self.width:
                x, self.top = 0, self.top + LINE_HEIGHT
            self.table_layout.add_text(self.left + x, self.top, text, "muted")
            x += width + 11
        self.top += LINE_HEIGHT * bool(items)


def measure_label_width(rows: Iterable[TableRow]) -> float:
    """Return the width in pixels of the widest label in `rows`."""
    return max(measure_text_width(row.label) for row in rows)
