"""Export of a scene in the format given by the file extension."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.documents.file_format import save_document
from gdviz.export.script import write_script
from gdviz.export.writers.options import (
    FORMATS,
    LABEL_OPTIONS,
    PLOT,
    SECONDS,
    SIZE,
    STEP,
    THEME,
    ZOOM,
    check_pixels,
    get_format,
)
from gdviz.export.writers.trajectory import write_trajectory
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.time_mapping import compute_eased_playhead
from gdviz.utils import atomic
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

if TYPE_CHECKING:
    from gdviz.plots.figure import Page


@dataclass(frozen=True)
class ExportRequest:
    """What to export. An image shows the document's view at its playhead; an animation, every step."""

    scene: Scene
    document: Document
    plot: str = PLOT.default
    size: tuple[int, int] = SIZE.default
    zoom: float = ZOOM.default
    theme: str = THEME.default
    seconds: float = SECONDS.default

    @classmethod
    def from_options(
        cls, scene: Scene, document: Document, extension: str, options: Mapping[str, Any]
    ) -> ExportRequest:
        """Create a request from validated `options`.

        Without a "step" option, an image shows the final step and a .gdviz file keeps its playhead.
        """
        layout_options = dict(options)
        labels = {
            option.name: layout_options.pop(option.name)
            for option in LABEL_OPTIONS
            if option.name in layout_options
        }
        view = replace(document.view, **labels)
        playhead = document.playhead
        step = layout_options.pop(STEP.name, None)
        if step is not None:
            playhead = _step_to_playhead(step, scene, view)
        elif FORMATS[extension].is_rendered:
            playhead = scene.get_duration(view.align)
        return cls(scene, replace(document, view=view, playhead=playhead), **layout_options)

    def build_page(self, is_still: bool = True) -> Page:
        """Return the page to render, with its layers computed; `is_still` is False for an animation."""
        from gdviz.plots.figure import Page

        view = self.document.view
        if is_still and self.document.playhead >= self.scene.get_duration(view.align):
            # These overlays show the next step, which does not exist.
            view = replace(view, arrows=False, batch_contour=False)
        page = Page(self.scene, view, self.plot, self.size, self.theme)
        page.compute_layers()
        return page


def _step_to_playhead(step: int, scene: Scene, view: View) -> float:
    """Convert `step` of the selected run to a playhead; it may exceed that run's end if another is longer."""
    duration = scene.get_duration(view.align)
    series = scene.get_selected_series(view) if scene.series_list else None
    last_step = (
        max(int(series.convert_time_to_steps(duration, view.align)), series.run.steps) if series else 0
    )
    if step > last_step:
        raise InputError(f"step must be at most {last_step:,} (the final step), got {step:,}.", STEP.name)
    return float(series.convert_steps_to_time(step, view.align)) if series else 0.0


def export_scene(request: ExportRequest, path: Path) -> None:
    """Write `request` to `path` atomically. Safe to call from any thread.

    Parameters
    ----------
    request : ExportRequest
        The scene and its layout.
    path : Path
        Output file, whose extension selects the format. Unchanged on failure.

    Raises
    ------
    InputError
        If `path` or the image size is invalid, or there is no run to export.
    """
    extension, scene = get_format(path), request.scene
    check_pixels(extension, request.size, request.zoom)
    atomic.check_writable(path)
    atomic.check_output_path(path, request.document.experiment.table_path)
    if extension == "gdviz":
        save_document(request.document, scene.setup, path)
    elif FORMATS[extension].is_rendered:
        with atomic.open_atomic(path) as file:
            render_export(request, extension, file)
    elif scene.series_list:
        write_fn = write_script if extension == "py" else write_trajectory
        write_fn(scene.get_selected_series(request.document.view).run, path)
    else:
        raise InputError("There is no run to export yet: a fit needs at least two points.")


def render_export(request: ExportRequest, extension: str, file: BinaryIO) -> None:
    """Render `request` to `file` as an image or animation in the format `extension`."""
    scene, view, zoom = request.scene, request.document.view, request.zoom
    is_animation = SECONDS in FORMATS[extension].options
    page = request.build_page(is_still=not is_animation)
    if is_animation:
        from gdviz.export.writers.animations import write_animation

        duration, linear_threshold = scene.get_duration(view.align), scene.get_linear_threshold(view.align)
        write_animation(
            lambda fraction: page.render_image(
                compute_eased_playhead(fraction, duration, linear_threshold), zoom
            ),
            request.seconds,
            extension,
            file,
        )
    else:
        from gdviz.export.writers.images import encode_image

        file.write(encode_image(page, request.document.playhead, extension, request.size, zoom))
        report_progress(1)
