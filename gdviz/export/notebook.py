"""Images and animations for display in a notebook."""

import os
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gdviz.export.writers.options import FORMATS, get_format

INLINE_SIZE = (960, 540)  # pixels; fits the width of a notebook cell
INLINE_ZOOM = 1.5  # sharp on most screens at a small file size
INLINE_TYPES = {"png": "image/png", "svg": "image/svg+xml", "gif": "image/gif", "mp4": "video/mp4"}
MimeBundle = dict[str, str]  # keyed by MIME type, as Jupyter expects


@dataclass(frozen=True, repr=False)
class Media:
    """An encoded image or animation that a notebook can display."""

    content: bytes
    extension: str
    width: int

    def to_mime_bundle(self, caption: str = "") -> MimeBundle:
        """Return the Jupyter MIME bundle, with the HTML `caption` appended."""
        media_type, data = INLINE_TYPES[self.extension], b64encode(self.content).decode()
        source = f'src="data:{media_type};base64,{data}" width="{self.width}" style="max-width: 100%"'
        is_video = media_type.startswith("video")
        html = f"<video {source} controls autoplay loop muted></video>" if is_video else f"<img {source}>"
        return {"text/html": html + caption} | (
            {media_type: data} if self.extension in ("png", "gif") else {}
        )

    def _repr_mimebundle_(self, **_: Any) -> MimeBundle:
        return self.to_mime_bundle()

    def __repr__(self) -> str:
        return f"<{FORMATS[self.extension].label}, {len(self.content):,} bytes>"


@dataclass(frozen=True, repr=False)
class ExportedFile(os.PathLike[str]):
    """The path of an exported file. A notebook displays it if it is an image or animation."""

    path: Path
    width: int

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_mimebundle_(self, **_: Any) -> MimeBundle:
        extension = get_format(self.path)
        return (
            Media(self.path.read_bytes(), extension, self.width).to_mime_bundle()
            if extension in INLINE_TYPES
            else {}
        )

    def __repr__(self) -> str:
        return str(self.path)
