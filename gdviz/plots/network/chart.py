"""Chart of a network at the playhead, with an image per unit and a line per weight."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPen

from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Options
from gdviz.models.mlp.capabilities import Layered
from gdviz.plots.base.model_chart import ModelChart
from gdviz.plots.drawing.canvas import NO_BRUSH, Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE, elide_distinctly, elide_text, measure_text_width
from gdviz.plots.drawing.legend import LegendEntry, measure_entry_width, paint_legend_entry
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.overlay import Overlay
from gdviz.plots.drawing.scales import format_display_number, format_fixed_width
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.network.activations import UnitResponses
from gdviz.plots.network.diagram import Diagram, LayerColumn, Unit
from gdviz.plots.network.headers import ColumnHeaders
from gdviz.plots.scene.names import format_column_title
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Ints

FOOTER_HEIGHT, SIDE_MARGIN = 22, 10  # pixels
MIN_GRID_CELL_SIZE = 4  # pixels; grid lines would dominate smaller mosaic cells
MAX_NAME_FRACTION = 0.16  # of the plot width
MAX_LINE_WIDTH = 4.6  # pixels, for the largest weight
WIDTH_LEVELS = 12  # distinct line widths, with one pen each
MAX_SEGMENTED_WIDTH = 3.2  # pixels; a thinner line can be drawn as segments without visible joins
MAX_POLYLINES = 6  # per line width
# Minimum magnitude drawn at full width, so that the growth of small weights is visible.
MIN_WEIGHT_SCALE = 2.0


class WeightLines(NamedTuple):
    """The weights or gradients that the lines show, and their quantized widths."""

    values: Floats  # one per parameter
    max_magnitude: float  # drawn at full width
    levels: Ints  # one per line, from −WIDTH_LEVELS to WIDTH_LEVELS


class NetworkChart(ModelChart):
    """Network diagram. Its coordinates are pixels, with y negated to point up as in other charts."""

    title = "Network"
    is_navigable = False

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        assert isinstance(scene.objective, Layered)
        assert scene.dataset is not None
        self.network: Layered = scene.objective
        self.dataset = scene.dataset
        self.series = scene.get_selected_series(view)
        self.layout, self.responses = self.network.layout, UnitResponses(self.network)
        self.tracked_weight = min(max(view.weight, 0), self.layout.parameter_count - 1)
        self._shows_gradients = view.network_lines == "gradients" and view.answers
        self._border_overlay = Overlay()
        self._lines: WeightLines | None = None

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        return bounds

    def fit_limits(self, limits: AxisLimits, area: QRectF) -> AxisLimits:
        """Lay out the diagram in `area` and return its limits; a chart has only one size at a time."""
        left, right = (
            min(max(measure_text_width(name) for name in names), MAX_NAME_FRACTION * area.width()) + 5
            for names in (self.input_names, self.output_names)
        )
        self._name_width = max(left, right) - 5
        if self.layout.sizes[-1] == 1:  # its name is drawn below it and needs a margin only if it is wider
            right = max(right - area.width() / (self.layout.layer_count + 2) / 2 - 2 * SIDE_MARGIN, 0) / 2
        inner_area = area.adjusted(SIDE_MARGIN + left, 0, -SIDE_MARGIN - right, 0)
        top = ColumnHeaders.compute_height(inner_area.width(), self.layout.layer_count, self.is_live)
        self.diagram = Diagram(
            self.layout, self._rankings, inner_area.adjusted(0, top, 0, -FOOTER_HEIGHT - 2)
        )
        self.headers = ColumnHeaders(self.diagram, area, self.is_live)
        return (0.0, area.width()), (-area.height(), 0.0)

    @cached_property
    def input_names(self) -> list[str]:
        return [format_column_title(name) for name in self.network.input_names]

    @cached_property
    def output_names(self) -> list[str]:
        classes = self.dataset.classes if self.network.class_count else None
        if not classes:
            return [format_column_title(self.dataset.y_name)]
        return [f"p({classes[1]})"] if len(classes) == 2 else list(classes)

    @cached_property
    def _rankings(self) -> list[Ints]:
        """Each layer's units, sorted by their effect on the next layer.

        Computed at the run's final step, so that the order is constant during playback.
        """
        layout, final_point = self.layout, self.series.run.get_stored_points()[1][-1]
        with np.errstate(all="ignore"):
            outgoing_norms = [
                np.abs(layout.get_weights(final_point, layer + 1)).sum(axis=0)
                for layer in range(layout.layer_count)
            ]
            pairs = zip(self.responses.compute_stds(final_point), [*outgoing_norms, np.zeros(1)], strict=True)
            importances = [np.nan_to_num(std * outgoing_norm) for std, outgoing_norm in pairs]
        layer, unit, source = layout.locate_parameter(self.tracked_weight)
        if self._highlights_tracked_weight:
            importances[layer][unit] = np.inf
        if self._highlights_tracked_weight and source is not None:
            importances[layer - 1][source] = np.inf
        return [np.argsort(-importance, kind="stable") for importance in importances]

    def get_caption(self, snapshot: Snapshot) -> str:
        return self.series.name if len(self.scene.series_list) > 1 else ""

    def choose_resolution(self, area: QRectF, flop_budget: float) -> int:
        return self.responses.choose_resolution(flop_budget)

    def evaluate_model(self, snapshot: Snapshot, limits: AxisLimits, resolution: int) -> list[Floats]:
        return self.responses.compute_responses(snapshot.get_point(self.series), resolution)

    def find_unit_at(self, point: Floats) -> Unit | None:
        """Return the unit at `point`, in chart coordinates, or None."""
        return self.diagram.find_unit_at(_to_pixel(point))

    def find_weight_at(self, point: Floats) -> int | None:
        """Return the parameter index at `point`: a line's weight, a unit's bias, or None."""
        if unit := self.find_unit_at(point):
            return self.layout.get_parameter_index(*unit, None) if unit.layer else None
        line = (
            self.diagram.find_line_at(_to_pixel(point), _to_line_widths(self._lines.levels))
            if self._lines
            else None
        )
        return None if line is None else int(self.diagram.weight_indices[line])

    def get_unit_name(self, unit: Unit) -> str:
        """Return the display name of `unit`: its input or output name, or its number and layer."""
        if unit.layer in (0, self.layout.layer_count):
            return (self.output_names if unit.layer else self.input_names)[unit.number]
        return f"unit {unit.number + 1} of layer {unit.layer}"

    def get_click_options(self, point: Floats) -> Options:
        button = self.headers.find_button_at(_to_pixel(point))
        return {"layers": button.layers} if button else {}

    def get_button_rects(self) -> list[QRectF]:
        return self.headers.button_rects

    def get_hover_text(self, point: Floats) -> str:
        """Return the description of the button, unit or weight at `point`."""
        if button := self.headers.find_button_at(_to_pixel(point)):
            return button.tooltip
        index, unit = self.find_weight_at(point), self.find_unit_at(point)
        if index is None or self._lines is None:
            return self.get_unit_name(unit) if unit else ""
        name = self.scene.objective.parameter_names[index]
        value = format_display_number(self._lines.values[index])
        value = f"the gradient along {name} is {value}" if self._shows_gradients else f"{name} = {value}"
        return f"{self.get_unit_name(unit) + ': ' if unit else ''}{value}; click to track it"

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        pass

    def paint_background(self, canvas: Canvas, layer: Any) -> None:
        text_color, muted_color = self.theme["text"], self.theme["muted"]
        inputs, outputs = self.diagram.columns[0], self.diagram.columns[-1]
        self.headers.paint(canvas)
        for name, tile in self._zip_named_tiles(inputs, self.input_names):
            canvas.draw_text(tile.left() - 5, tile.center().y(), name, text_color, 1)
        for name, tile in self._zip_named_tiles(outputs, self.output_names):
            if self.layout.sizes[-1] > 1:
                canvas.draw_text(tile.right() + 5, tile.center().y(), name, text_color)
            else:
                name = elide_text(self.output_names[0], 2 * (canvas.area.right() - tile.center().x()))
                canvas.draw_text(tile.center().x(), tile.bottom() + 12, name, text_color, 0.5)
        for column in (candidate for candidate in self.diagram.columns if len(candidate.mosaic_units)):
            overflow_text = (
                f"{len(column.mosaic_units):,} more"
                if self.diagram.pitch > 60
                else f"+{len(column.mosaic_units):,}"
            )
            canvas.draw_text(
                column.x, column.mosaic.top() - 8, overflow_text, muted_color, 0.5, TICK_FONT_SIZE - 1
            )

    def _zip_named_tiles(self, column: LayerColumn, names: list[str]) -> Iterator[tuple[str, QRectF]]:
        short_names = elide_distinctly([names[unit] for unit in column.units], self._name_width)
        return zip(short_names, column.tiles, strict=True)

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        lines = self._lines = self._compute_lines(snapshot)
        if lines:
            self._paint_lines(canvas, lines.levels)
        for column, values in zip(self.diagram.columns, self.get_values(canvas, snapshot), strict=True):
            self.responses.paint_units(canvas, column.tiles, values[column.units])
            if len(column.mosaic_units):
                side = column.mosaic.width() / column.mosaic_columns
                mosaic = self.responses.render_mosaic(
                    canvas, values, column.mosaic_units, column.mosaic_columns, side
                )
                canvas.draw_image_in_rect(column.mosaic, mosaic)
        self._border_overlay.paint(canvas, self._paint_borders)
        self._paint_footer(canvas, lines)

    def _compute_lines(self, snapshot: Snapshot) -> WeightLines | None:
        """Return the lines for `snapshot`, or None while a costly step's gradient is pending."""
        values, min_scale = snapshot.get_point(self.series), MIN_WEIGHT_SCALE
        if self._shows_gradients:
            explanation = snapshot.metrics.explanation if snapshot.metrics else None
            if explanation is None:
                return None
            values, min_scale = explanation.gradient, 0.0
        visible_values = np.nan_to_num(values[self.diagram.weight_indices])
        max_magnitude = max(float(np.abs(visible_values).max()), min_scale)
        levels = np.sign(visible_values) * np.ceil(
            np.abs(visible_values) / (max_magnitude or 1) * WIDTH_LEVELS
        )
        return WeightLines(values, max_magnitude, levels.astype(int))

    def _paint_lines(self, canvas: Canvas, levels: Ints) -> None:
        """Draw the lines in order of increasing width, with lower opacity the more there are."""
        min_opacity = float(np.clip(20 * self.layout.layer_count / len(levels), 0.25, 0.6))
        for level in sorted(np.unique(levels).tolist(), key=abs):
            color = self.theme.get_sign_color(level) if level else self.theme["points"]
            foreground = with_opacity(color, min_opacity + (0.95 - min_opacity) * (level / WIDTH_LEVELS) ** 2)
            self._draw_weight_curves(canvas, levels == level, foreground, float(_to_line_widths(level)))
        if (
            self._highlights_tracked_weight
            and (line := self.diagram.weight_indices == self.tracked_weight).any()
        ):
            width = max(float(_to_line_widths(levels[line][0])), 2.2)
            canvas.draw_polyline(self.diagram.curves[line][0], self.theme["panel"], width + 2)
            canvas.draw_polyline(
                self.diagram.curves[line][0], self.theme.get_run_color(self.series.color), width
            )

    @property
    def _highlights_tracked_weight(self) -> bool:
        """Whether to highlight the tracked weight. An export has no inspector, so it must be non-default."""
        return self.is_live or self.tracked_weight != View.weight

    def _draw_weight_curves(self, canvas: Canvas, mask: Any, color: QColor, width: float) -> None:
        is_thin = width * canvas.painter.worldTransform().m11() < MAX_SEGMENTED_WIDTH
        if self.is_live and (is_thin or mask.sum() > MAX_POLYLINES):
            canvas.draw_segments(self.diagram.segments[mask].reshape(-1, 2, 2), color, width)
        else:  # polylines take four times as long, but have no visible joins when wide
            for curve in self.diagram.curves[mask]:
                canvas.draw_polyline(curve, color, width)

    def _paint_borders(self, canvas: Canvas) -> None:
        for column in self.diagram.columns:
            canvas.draw_segments(
                np.array(list(_iter_mosaic_grid_lines(column))), with_opacity(self.theme["points"], 0.6)
            )
            for tile in column.tiles:
                self.paint_unit_border(canvas, tile, with_opacity(self.theme["muted"], 0.75), 1)
        layer, unit, source = self.layout.locate_parameter(self.tracked_weight)
        if source is None and self._highlights_tracked_weight:
            self.paint_unit_border(
                canvas,
                self.diagram.columns[layer].get_unit_rect(unit),
                self.theme.get_run_color(self.series.color),
                2.4,
            )

    @staticmethod
    def paint_unit_border(canvas: Canvas, box: QRectF, color: QColor, width: float) -> None:
        """Draw a rounded border of `width` pixels around `box`."""
        canvas.painter.setPen(QPen(color, width))
        canvas.painter.setBrush(NO_BRUSH)
        canvas.painter.drawRoundedRect(box.adjusted(-width / 2, -width / 2, width / 2, width / 2), 1.5, 1.5)

    def paint_hover(self, canvas: Canvas, point: Floats) -> None:
        """Highlight the unit or line at `point` and describe it in the footer, replacing the legend."""
        index, foreground, area = self.find_weight_at(point), self.theme["text"], canvas.area
        if text := self.get_hover_text(point):
            footer = QRectF(
                area.left(),
                area.bottom() - FOOTER_HEIGHT,
                self.headers.footer_left - area.left(),
                FOOTER_HEIGHT,
            )
            canvas.painter.fillRect(footer, self.theme["panel"])
            canvas.draw_text(
                footer.left() + SIDE_MARGIN,
                footer.center().y(),
                elide_text(text, footer.width() - SIDE_MARGIN),
                foreground,
            )
        if unit := self.find_unit_at(point):
            self.paint_unit_border(
                canvas, self.diagram.columns[unit.layer].get_unit_rect(unit.number), foreground, 2
            )
        elif index is not None:
            canvas.draw_polyline(
                self.diagram.curves[self.diagram.weight_indices == index][0], foreground, 1.6
            )

    def _paint_footer(self, canvas: Canvas, lines: WeightLines | None) -> None:
        """Draw as many legend entries as fit in the footer, from the left."""
        entries = [
            LegendEntry("positive", "line", self.theme.get_sign_color(1)),
            LegendEntry("negative", "line", self.theme.get_sign_color(-1)),
        ]
        if self._highlights_tracked_weight:
            entries.append(LegendEntry("tracked", "line", self.theme.get_run_color(self.series.color)))
        # Reserve the typical width of this entry, so that the following entries do not shift.
        placeholder_entry = LegendEntry("full width: 0.0000" if self._shows_gradients else "full width: 0.0")
        entries.append(
            scale_entry := LegendEntry(
                f"full width: {format_fixed_width(lines.max_magnitude, 2)}" if lines else ""
            )
        )
        if self.responses.has_bars:
            group_name = "class" if self.network.class_count else f"{self.output_names[0]} quantile"
            entries.append(LegendEntry(f"bars: mean by {group_name}"))
        if self.is_live:
            entries.append(LegendEntry("click a line"))
        x, y = canvas.area.left() + SIDE_MARGIN - 4, canvas.area.bottom() - FOOTER_HEIGHT / 2
        for entry in entries:
            width = max(
                measure_entry_width(entry), measure_entry_width(placeholder_entry) * (entry is scale_entry)
            )
            if x + width > self.headers.footer_left:
                break
            paint_legend_entry(canvas, x, y, entry)
            x += width + 2


def _to_pixel(point: Floats) -> QPointF:
    return QPointF(point[0], -point[1])


def _to_line_widths(levels: Any) -> Any:
    return np.maximum(np.abs(levels) * (MAX_LINE_WIDTH / WIDTH_LEVELS), 0.5)


def _iter_mosaic_grid_lines(column: LayerColumn) -> Iterator[list[tuple[float, float]]]:
    """Yield the border segments of the mosaic cells of `column`; the last row may be incomplete."""
    box, column_count, count = column.mosaic, column.mosaic_columns, len(column.mosaic_units)
    side, left, top = box.width() / column_count, box.left() - 0.5, box.top() - 0.5
    if side < MIN_GRID_CELL_SIZE:
        return
    for index in range(column_count + 1):
        rows = -(-(count - max(index - 1, 0)) // column_count)
        yield [(left + index * side, top), (left + index * side, top + rows * side)]
    for index in range(-(-count // column_count) + 1):
        cell_count = min(column_count, count - max(index - 1, 0) * column_count)
        yield [(left, top + index * side), (left + cell_count * side, top + index * side)]
