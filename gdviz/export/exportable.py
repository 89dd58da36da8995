"""Export from the Python API, to a file or a notebook."""

import io
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from html import escape
from pathlib import Path
from typing import Any

from gdviz.experiment.documents.document import Document
from gdviz.experiment.runs.run import Run
from gdviz.export.child_process import call_in_subprocess
from gdviz.export.notebook import INLINE_SIZE, INLINE_ZOOM, ExportedFile, Media, MimeBundle
from gdviz.export.qt_application import can_use_qt, use_application
from gdviz.export.writers.options import FORMATS, SIZE, get_format, parse_export_options
from gdviz.utils.errors import InputError


class Exportable(ABC):
    """Base class that adds export and notebook display to runs, comparisons and checks."""

    @abstractmethod
    def _get_document_and_runs(self) -> tuple[Document, Sequence[Run]]:
        """Return the document to export and a finished run for each of its run configurations."""

    @abstractmethod
    def _get_caption(self) -> str:
        """Return the caption shown below the image in a notebook."""

    def export(self, path: str | os.PathLike[str], **options: Any) -> ExportedFile:
        """Write a file, as `gdviz export` does.

        Parameters
        ----------
        path : str or path-like
            Output file. The extension selects the format: png, svg, pdf, gif, mp4, csv, py or gdviz.
        **options
            `plot`, `step`, `size`, `zoom`, `theme`, `seconds`, `title`, `x_label` and `y_label`. An option
            that the format ignores causes a warning.

        Returns
        -------
        ExportedFile
            A path-like object that a notebook displays if it is an image or animation.

        Raises
        ------
        InputError
            If an option is invalid, `path` cannot be written, or Qt cannot be loaded.
        """
        path = Path(path).expanduser()
        extension = get_format(path)
        parsed_options = _parse_options(extension, options)
        _export(*self._get_document_and_runs(), extension, parsed_options, path)
        return ExportedFile(
            path.absolute(), min(parsed_options.get(SIZE.name, SIZE.default)[0], INLINE_SIZE[0])
        )

    def picture(self, **options: Any) -> Media:
        """Return a PNG image for display in a notebook, without writing a file.

        Parameters
        ----------
        **options
            As in `export`.

        Returns
        -------
        Media
            The encoded image, whose bytes are in `content`.

        Raises
        ------
        InputError
            If an option is invalid, or Qt cannot be loaded.
        """
        return self._render_media("png", {"zoom": INLINE_ZOOM, **options})

    def film(self, **options: Any) -> Media:
        """Return an MP4 animation that plays in a notebook, without writing a file.

        Parameters
        ----------
        **options
            As in `export`.

        Returns
        -------
        Media
            The encoded animation, whose bytes are in `content`.

        Raises
        ------
        InputError
            If an option is invalid, or Qt cannot be loaded.
        """
        return self._render_media("mp4", options)

    def _render_media(self, extension: str, options: dict[str, Any]) -> Media:
        parsed_options = _parse_options(extension, {SIZE.name: INLINE_SIZE, **options})
        content = _export(*self._get_document_and_runs(), extension, parsed_options, None)
        return Media(content, extension, parsed_options.get(SIZE.name, SIZE.default)[0])

    def _repr_mimebundle_(self, **_: Any) -> MimeBundle:
        caption = self._get_caption()
        try:
            image = self.picture()
        except InputError as error:  # a system library that Qt needs is missing
            return {"text/plain": f"{self!r}\n{caption}\nCannot render an image: {error}"}
        caption_html = f'<p style="max-width: {image.width}px; white-space: pre-wrap">{escape(caption)}</p>'
        return image.to_mime_bundle(caption_html) | {"text/plain": f"{self!r}\n{caption}"}


def _parse_options(extension: str, options: dict[str, Any]) -> dict[str, Any]:
    parsed_options, ignored_names = parse_export_options(extension, options)
    for name in ignored_names:
        warnings.warn(f"{name} has no effect on a {extension} file.", stacklevel=3)
    return parsed_options


def _export(
    document: Document, runs: Sequence[Run], extension: str, options: dict[str, Any], path: Path | None
) -> bytes:
    """Write to `path`, or return the content if `path` is None. Safe to call from any thread."""
    from gdviz.export.dispatch import ExportRequest, export_scene, render_export
    from gdviz.plots.scene.scene import build_scene

    needs_qt = FORMATS[extension].is_rendered
    if needs_qt and not can_use_qt():
        return call_in_subprocess(_export, document, runs, extension, options, path)
    request = ExportRequest.from_options(build_scene(runs), document, extension, options)
    buffer = io.BytesIO()
    with use_application(offscreen=True) if needs_qt else nullcontext():
        if path:
            export_scene(request, path)
        else:
            render_export(request, extension, buffer)
    return buffer.getvalue()
