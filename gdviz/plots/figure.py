"""Page layout for one or all plots, with titles and a run legend."""

from collections.abc import Callable

from PySide6.QtCore import QPointF, QRectF, QSize
from PySide6.QtGui import QImage, QPainter

from gdviz.experiment.documents.document import View
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.drawing.canvas import Canvas, preserve_painter_state
from gdviz.plots.drawing.fonts import elide_text, measure_text_width
from gdviz.plots.drawing.legend import LegendEntry, measure_entry_width, paint_legend_entry
from gdviz.plots.drawing.limits import UNIT_LIMITS
from gdviz.plots.drawing.scales import format_display_number
from gdviz.plots.drawing.theme import Theme, load_theme
from gdviz.plots.registry import apply_axis_labels, create_chart, resolve_plots
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.progress import report_progress

MARGIN, HEADING_HEIGHT, TITLE_HEIGHT, LEGEND_ROW_HEIGHT, POSITION_WIDTH = 10, 34, 28, 20, 170
# Logical area in pixels; smaller than the default page, so that text is legible on a slide.
LAYOUT_AREA = {"all": 1120 * 630, "one": 800 * 450}


def lay_out_run_legend(scene: Scene, theme: Theme, width: float) -> list[tuple[float, int, LegendEntry]]:
    """Lay out one legend entry per visible run of `scene`, wrapping into rows.

    Parameters
    ----------
    width
        Row width in pixels.

    Returns
    -------
    list of (x offset in pixels, row index, entry)
    """
    positioned_entries, x, row = [], 0.0, 0
    for series in (series for series in scene.series_list if series.visible):
        lr = None if series.is_external else series.run.lr
        name = (
            series.name
            if lr is None or "η" in series.name
            else f"{series.name}, η {format_display_number(lr)}"
        )
        entry = LegendEntry(name, "line", theme.get_run_color(series.color))
        if x and x + measure_entry_width(entry) > width:
            x, row = 0.0, row + 1
        positioned_entries.append((x, row, entry))
        x += measure_entry_width(entry) + 12
    return positioned_entries


def truncate_caption(caption: str, available_width: float, measure_width: Callable[[str], float]) -> str:
    """Drop trailing parts of `caption` until it fits; eliding could change how a number reads.

    Parameters
    ----------
    caption
        Parts separated by " · ".
    available_width
        Maximum width, in the units of `measure_width`.
    measure_width
        Function that returns the width of a string.
    """
    while caption and measure_width(caption) > available_width:
        caption = caption.rpartition(" · ")[0]
    return caption


class Page:
    """A page of charts. It has no widgets, so any thread can build and paint it."""

    def __init__(self, scene: Scene, view: View, plot: str, size: tuple[int, int], theme: str) -> None:
        self._scene, self._view, self._size, self._theme = scene, view, size, load_theme(theme)
        names = [page_plot.name for page_plot in resolve_plots(plot, scene)]
        self._scale = (size[0] * size[1] / LAYOUT_AREA["all" if len(names) > 1 else "one"]) ** 0.5
        self._content_rect = QRectF(0, 0, size[0] / self._scale, size[1] / self._scale).adjusted(
            MARGIN, MARGIN, -MARGIN, -MARGIN
        )
        charts = [create_chart(name, scene, view, self._theme) for name in names]
        self._has_footer = bool(scene.series_list) and any(chart.uses_playhead for chart in charts)
        self._legend_entries = (
            lay_out_run_legend(scene, self._theme, self._content_rect.width() - POSITION_WIDTH)
            * self._has_footer
        )
        row_count = int(self._legend_entries[-1][1]) + 1 if self._legend_entries else int(self._has_footer)
        self._footer_top = self._content_rect.bottom() - row_count * LEGEND_ROW_HEIGHT
        apply_axis_labels(charts[0], view)
        self._heading = view.title if len(charts) > 1 else ""
        if view.title and not self._heading:
            charts[0].title = view.title
        chart_area = self._content_rect.adjusted(
            0, HEADING_HEIGHT * bool(self._heading), 0, -row_count * LEGEND_ROW_HEIGHT - 2
        )
        self._charts = [
            (
                box,
                LayerCache(
                    chart, box.width(), max(box.height() - TITLE_HEIGHT, 10), chart.get_default_limits()
                ),
            )
            for chart, box in zip(charts, _lay_out_charts(len(charts), chart_area), strict=True)
        ]
        self._is_prepared = False

    def compute_layers(self) -> None:
        """Compute the charts' layers, such as surfaces and maps, on the first call."""
        for _, cache in () if self._is_prepared else self._charts:
            if cache.chart.get_layer_key(cache.limits, cache.area) is not None:
                for layer in cache.chart.compute_layers(cache.limits, cache.area):
                    report_progress()
                    cache.set_layer(layer)
        self._is_prepared = True

    def paint(self, painter: QPainter, playhead: float) -> None:
        """Draw the page at `playhead` with `painter`, as vector graphics."""
        self._paint_page(painter, playhead, LayerCache.paint_vectors)

    def render_image(self, playhead: float, zoom: float = 1.0) -> QImage:
        """Render the page at `playhead` to an image scaled by `zoom`."""
        image = QImage(QSize(*(round(side * zoom) for side in self._size)), QImage.Format.Format_RGB32)
        image.fill(self._theme["panel"])
        with QPainter(image) as painter:
            painter.scale(zoom, zoom)
            self._paint_page(painter, playhead, LayerCache.paint_raster)
        return image

    def _paint_page(
        self,
        painter: QPainter,
        playhead: float,
        paint_chart: Callable[[LayerCache, QPainter, Snapshot], None],
    ) -> None:
        self.compute_layers()
        snapshot = Snapshot.compute_exact(self._scene, self._view, playhead)
        with preserve_painter_state(painter):
            painter.fillRect(QRectF(0, 0, *self._size), self._theme["panel"])
            painter.scale(self._scale, self._scale)
            canvas = Canvas(painter, self._theme, self._content_rect, UNIT_LIMITS)
            for box, cache in self._charts:
                with preserve_painter_state(painter):
                    painter.translate(box.topLeft() + QPointF(0, TITLE_HEIGHT))
                    paint_chart(cache, painter, snapshot)
                self._paint_title(canvas, box, cache.chart.title, cache.chart.get_caption(snapshot))
            self._paint_margins(canvas, playhead)

    def _paint_title(self, canvas: Canvas, box: QRectF, title: str, caption: str) -> None:
        y, title = box.top() + TITLE_HEIGHT / 2, elide_text(title, box.width() - 12, 14, True)
        canvas.draw_text(box.left() + 6, y, title, self._theme["text"], size=14, bold=True)
        available_width = box.width() - measure_text_width(title, 14, True) - 36
        if caption := truncate_caption(caption, available_width, lambda text: measure_text_width(text, 13)):
            canvas.draw_text(
                box.right() - 14,
                y,
                caption,
                self._theme.get_run_color(self._scene.get_selected_series(self._view).color),
                1,
                13,
            )

    def _paint_margins(self, canvas: Canvas, playhead: float) -> None:
        """Draw the heading above the charts, and the run legend and `playhead` position below them."""
        area, theme = self._content_rect, self._theme
        if self._heading:
            heading = elide_text(self._heading, area.width() - 12, 19, True)
            canvas.draw_text(area.left() + 6, area.top() + 14, heading, theme["text"], size=19, bold=True)
        for x, row, entry in self._legend_entries:
            paint_legend_entry(
                canvas, area.left() + x, self._footer_top + (row + 0.6) * LEGEND_ROW_HEIGHT, entry
            )
        if self._has_footer:
            position = self._scene.format_position(self._view, playhead)
            canvas.draw_text(
                area.right() - 14, self._footer_top + 0.6 * LEGEND_ROW_HEIGHT, position, theme["muted"], 1, 11
            )


def _lay_out_charts(count: int, page: QRectF) -> list[QRectF]:
    """Return `count` chart rectangles in `page`; in landscape, the surface gets a full-height column."""
    left, top, width, height = page.left(), page.top(), page.width(), page.height()
    if count == 1:
        return [page]
    if width < height:
        return [QRectF(left, top + index * height / count, width, height / count) for index in range(count)]
    if count == 2:
        return [QRectF(left, top, 0.6 * width, height), QRectF(left + 0.6 * width, top, 0.4 * width, height)]
    left_width, upper_height = 0.45 * width, 0.57 * height
    return [
        QRectF(left, top, left_width, upper_height),
        QRectF(left + left_width + MARGIN, top, width - left_width - MARGIN, height),
        QRectF(left, top + upper_height, left_width, height - upper_height),
    ]
