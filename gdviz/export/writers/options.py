"""Export formats and options, shared by the export dialog and the CLI."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gdviz.experiment.options import MAX_STEPS
from gdviz.plots.scene.names import PLOTS, THEMES
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import Choice, Number, Option, parse_number

MIN_SIDE, MAX_SIDE = 100, 16_000
MAX_IMAGE_PIXELS = 150_000_000
MAX_ANIMATION_PIXELS = 4096 * 2304  # the largest frame that players are expected to support
# Limits of H.264 level 5.2, the highest that common decoders support, in macroblocks of 16 by 16 pixels.
MACROBLOCK_SIDE, MAX_MP4_MACROBLOCKS = 16, 36_864
MAX_MP4_SIDE = MACROBLOCK_SIDE * math.isqrt(8 * MAX_MP4_MACROBLOCKS)


@dataclass(frozen=True)
class SizeOption(Option):
    """An option whose value is a width and a height in pixels."""

    def parse(self, value: Any) -> tuple[int, int]:
        parts = re.split(r"[xX×*,]", value) if isinstance(value, str) else value
        sides = [parse_number(part) for part in parts] if isinstance(parts, list | tuple) else []
        if len(sides) != 2 or not all(MIN_SIDE <= side <= MAX_SIDE and side.is_integer() for side in sides):
            limits = f"each from {MIN_SIDE} to {MAX_SIDE:,}"
            raise self.make_error(value, f"a width and a height such as 1280x720, {limits}")
        return int(sides[0]), int(sides[1])

    def format_value(self, value: Any) -> str:
        return "{}x{}".format(*value)


PLOT = Choice("plot", "Plot", "all", "One plot, or the data, the surface and the loss together.", PLOTS)
STEP = Number("step", "Step", None, "The step that an image shows.", high=MAX_STEPS, is_integer=True)
SIZE = SizeOption(
    "size", "Size", (1600, 900), "The width and height of an image or animation, in pixels at zoom 1."
)
ZOOM = Number("zoom", "Zoom", 1.0, "Scales the width and height, with text and lines.", 0.1, 16)
THEME = Choice("theme", "Theme", "light", "The colours of an image or animation.", THEMES)
SECONDS = Number("seconds", "Seconds", 8.0, "The duration of an animation.", 0.1, 600)
LABEL_OPTIONS = (  # each is a field of `View`
    Option("title", "Title", None, "A title in place of the plot's own, or a heading over all plots."),
    Option("x_label", "X axis", None, "The name of the horizontal axis; among all plots, of the data's."),
    Option("y_label", "Y axis", None, "The name of the vertical axis; among all plots, of the data's."),
)
EXPORT_OPTIONS = {option.name: option for option in (PLOT, STEP, SIZE, ZOOM, THEME, SECONDS, *LABEL_OPTIONS)}


class Format(NamedTuple):
    """An export file format."""

    label: str
    options: tuple[Option, ...] = ()  # the options that affect this format
    max_pixels: int | None = None

    @property
    def is_rendered(self) -> bool:
        """Whether the format is an image or animation, which Qt renders."""
        return PLOT in self.options


_IMAGE_OPTIONS = (PLOT, STEP, SIZE, ZOOM, THEME, *LABEL_OPTIONS)
_ANIMATION_OPTIONS = (PLOT, SIZE, ZOOM, THEME, SECONDS, *LABEL_OPTIONS)
FORMATS = {
    "png": Format("PNG image", _IMAGE_OPTIONS, MAX_IMAGE_PIXELS),
    "svg": Format("SVG vector image", _IMAGE_OPTIONS),
    "pdf": Format("PDF vector image", _IMAGE_OPTIONS),
    "gif": Format("GIF animation", _ANIMATION_OPTIONS, MAX_ANIMATION_PIXELS),
    "mp4": Format("MP4 animation", _ANIMATION_OPTIONS, MAX_ANIMATION_PIXELS),
    "csv": Format("Trajectory as CSV"),
    "py": Format("Python script"),
    "gdviz": Format("Saved experiment", (STEP,)),
}


def get_format(path: Path) -> str:
    """Return the lowercase extension of `path`; raise InputError unless it is a key of `FORMATS`."""
    extension = path.suffix.lower().removeprefix(".")
    if extension not in FORMATS:
        raise InputError(f"Cannot write {path}: its extension must be one of {', '.join(FORMATS)}.")
    return extension


def parse_export_options(
    extension: str, explicit_options: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Parse and validate export options for a format.

    Parameters
    ----------
    extension : str
        A key of `FORMATS`.
    explicit_options : mapping
        Values of None are skipped.

    Returns
    -------
    options : dict
        The parsed options that affect the format.
    ignored_names : list of str
        The names of the others.

    Raises
    ------
    InputError
        If an option is unknown or invalid, "step" does not apply, or the image is too large.
    """
    if unknown_names := explicit_options.keys() - EXPORT_OPTIONS.keys():
        raise InputError(
            f"Unknown export option {min(unknown_names)!r:.60}. Valid options: {', '.join(EXPORT_OPTIONS)}."
        )
    parsed_options = {
        name: EXPORT_OPTIONS[name].parse(value)
        for name, value in explicit_options.items()
        if value is not None
    }
    ignored_names = [
        name for name in parsed_options if EXPORT_OPTIONS[name] not in FORMATS[extension].options
    ]
    if STEP.name in ignored_names:
        raise InputError(f"step applies to an image, but {extension} contains the whole run.", STEP.name)
    check_pixels(
        extension, parsed_options.get(SIZE.name, SIZE.default), parsed_options.get(ZOOM.name, ZOOM.default)
    )
    return {name: value for name, value in parsed_options.items() if name not in ignored_names}, ignored_names


def check_pixels(extension: str, size: tuple[int, int], zoom: float) -> None:
    """Raise InputError if `size` times `zoom` exceeds the pixel limits of the format `extension`."""
    width, height = (round(side * zoom) for side in size)
    max_pixels = FORMATS[extension].max_pixels
    if max_pixels and (width * height > max_pixels or max(width, height) > MAX_SIDE):
        raise InputError(
            f"zoom and size make {width:,} by {height:,} pixels, but {extension} takes at most "
            f"{max_pixels:,} in total and {MAX_SIDE:,} per side.",
            "zoom",
        )
    if extension == "mp4":
        _check_h264_level(width, height)


def _check_h264_level(width: int, height: int) -> None:
    even_sides = [side // 2 * 2 for side in (width, height)]  # rounded down to even, as when encoding
    macroblock_count = math.prod(math.ceil(side / MACROBLOCK_SIDE) for side in even_sides)
    if macroblock_count > MAX_MP4_MACROBLOCKS or max(even_sides) > MAX_MP4_SIDE:
        raise InputError(
            f"zoom and size make {width:,} by {height:,} pixels, but mp4 (H.264 level 5.2) takes at most "
            f"{MAX_MP4_SIDE:,} per side and {MAX_MP4_MACROBLOCKS:,} blocks of 16 by 16, as in 4096x2304.",
            "zoom",
        )
