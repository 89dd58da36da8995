"""GIF and MP4 encoding. Frames are streamed, so memory use does not depend on the duration."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import repeat
from typing import BinaryIO

import av
import numpy as np
from av.container import OutputContainer
from av.filter import Graph
from av.filter.context import FilterContext
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, VideoReformatter
from av.video.stream import VideoStream
from PySide6.QtGui import QImage

from gdviz.utils.progress import report_progress

FrameRenderer = Callable[[float], QImage]  # maps a fraction of the duration to a frame
FrameConverter = Callable[[av.VideoFrame], av.VideoFrame]

FRAME_RATES = {"gif": 20, "mp4": 30}  # frames per second; GIF delays are in hundredths of a second
# Fraction of the duration that holds the last frame, so that it is visible before the animation loops.
FINAL_HOLD_FRACTION = 0.1
PALETTE_SAMPLE_TIMES = (0.0, 0.3, 0.6, 1.0)
MP4_HEADER_BYTES = 2048
MP4_INDEX_BYTES_PER_FRAME = 48  # one entry in each sample table takes 45 bytes in total


def write_animation(render_frame: FrameRenderer, seconds: float, extension: str, file: BinaryIO) -> None:
    """Encode `seconds` of frames from `render_frame` to `file` in the format `extension`, "gif" or "mp4"."""
    fps = FRAME_RATES[extension]
    frame_count = max(round(seconds * fps), 2)
    # Reserving the index at the start gives FFmpeg's `faststart` layout, which plays while downloading. The
    # flag itself reopens the output by name, which an in-memory file does not have.
    options = {"moov_size": str(MP4_HEADER_BYTES + MP4_INDEX_BYTES_PER_FRAME * frame_count)}
    container = av.open(
        file, "w", format=extension, container_options=options if extension == "mp4" else None
    )
    try:
        add_stream = _add_gif_stream if extension == "gif" else _add_mp4_stream
        stream, convert_frame = add_stream(container, render_frame, fps)
        for frame_index, image in enumerate(_iter_images(render_frame, frame_count)):
            report_progress(frame_index / frame_count)
            frame = _to_video_frame(image, stream.cctx.width, stream.cctx.height)
            frame.pts, frame.time_base = frame_index, Fraction(1, fps)
            container.mux(stream.encode(convert_frame(frame)))
        container.mux(stream.encode(None))
    except BaseException:
        with suppress(av.FFmpegError, OSError):  # on a full disk, close() also fails and would mask the cause
            container.close()
        raise
    container.close()
    report_progress(1)


def _iter_images(render_frame: FrameRenderer, frame_count: int) -> Iterator[QImage]:
    animated_count = max(round(frame_count * (1 - FINAL_HOLD_FRACTION)) - 1, 1)
    for frame_index in range(animated_count):
        yield render_frame(frame_index / animated_count)
    yield from repeat(render_frame(1), frame_count - animated_count)


def _to_video_frame(image: QImage, width: int | None = None, height: int | None = None) -> av.VideoFrame:
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)
    return av.VideoFrame.from_ndarray(pixels[:height, :width], "bgra")


def _add_mp4_stream(
    container: OutputContainer, render_frame: FrameRenderer, fps: int
) -> tuple[VideoStream, FrameConverter]:
    # 4:2:0 chroma subsampling needs even dimensions, so an odd row or column of the margin is cropped.
    first_image = render_frame(0)
    width, height = first_image.width() // 2 * 2, first_image.height() // 2 * 2
    quality = {"crf": "18", "preset": "veryfast"}
    stream = container.add_stream("libx264", fps, quality, width=width, height=height, pix_fmt="yuv420p")
    codec = stream.cctx
    codec.thread_type = "FRAME"  # encode a frame while the next ones are rendered
    # Without color space metadata, players guess and shift the runs' colors.
    codec.colorspace, codec.color_primaries = Colorspace.ITU709, ColorPrimaries.BT709
    codec.color_trc = ColorTrc.IEC61966_2_1
    return stream, partial(VideoReformatter().reformat, format="yuv420p", dst_colorspace=Colorspace.ITU709)


def _add_gif_stream(
    container: OutputContainer, render_frame: FrameRenderer, fps: int
) -> tuple[VideoStream, FrameConverter]:
    """Add a GIF stream to `container` and return it with its frame converter.

    It uses one global palette and no dithering, so static regions neither flicker nor add to the file size.
    """

    def add_source(graph: Graph, template: av.VideoFrame) -> FilterContext:
        time_base = Fraction(1, fps)
        return graph.add_buffer(
            width=template.width, height=template.height, format=template.format, time_base=time_base
        )

    samples = [_to_video_frame(render_frame(fraction)) for fraction in PALETTE_SAMPLE_TIMES]
    template, palette_graph = samples[0], Graph()
    palette_graph.link_nodes(
        add_source(palette_graph, template), palette_graph.add("palettegen"), palette_graph.add("buffersink")
    ).configure()
    for sample in (*samples, None):
        palette_graph.vpush(sample)
    palette = palette_graph.vpull()
    palette.pts = 0

    mapping_graph = Graph()
    frame_source, palette_source = add_source(mapping_graph, template), add_source(mapping_graph, palette)
    palette_filter = mapping_graph.add("paletteuse", "dither=none:diff_mode=rectangle")
    frame_source.link_to(palette_filter, 0, 0)
    palette_source.link_to(palette_filter, 0, 1)
    palette_filter.link_to(mapping_graph.add("buffersink"))
    mapping_graph.configure()
    palette_source.push(palette)
    palette_source.push(None)

    def convert_frame(frame: av.VideoFrame) -> av.VideoFrame:
        frame_source.push(frame)
        return mapping_graph.vpull()

    stream = container.add_stream("gif", fps, width=template.width, height=template.height, pix_fmt="pal8")
    return stream, convert_frame
