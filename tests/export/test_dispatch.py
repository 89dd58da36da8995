import io
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from xml.etree import ElementTree

import av
import numpy as np
import pandas as pd
import pytest
from PySide6.QtGui import QImage

import gdviz
from gdviz import InputError
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.documents.loader import open_document
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.export.dispatch import ExportRequest, export_scene
from gdviz.export.writers.animations import write_animation
from gdviz.export.writers.options import FORMATS, check_pixels
from gdviz.plots.scene.scene import build_scene
from gdviz.utils.progress import report_progress_to

SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def small_request():
    run = gdviz.fit(epochs=30, lr=0.1)
    return ExportRequest(build_scene([run]), Document(run.setup.experiment), size=(320, 180), seconds=0.5)


def decode_frames(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)]


def test_image_respects_size_zoom_and_theme(small_request, tmp_path):
    for theme, is_light in (("light", True), ("dark", False)):
        export_scene(replace(small_request, zoom=2.5, theme=theme), tmp_path / "plot.PNG")
        image = QImage(str(tmp_path / "plot.PNG"))
        assert (image.width(), image.height()) == (800, 450)
        assert (image.pixelColor(0, 0).lightness() > 128) == is_light


def test_svg_keeps_lines_and_text_as_vectors(small_request, tmp_path):
    export_scene(replace(small_request, zoom=2), tmp_path / "plot.svg")
    svg_root = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert svg_root.get("viewBox") == "0 0 640 360"
    assert {"temperature", "growth"} <= {text.text for text in svg_root.iter(f"{SVG_NAMESPACE}text")}
    assert len([*svg_root.iter(f"{SVG_NAMESPACE}path"), *svg_root.iter(f"{SVG_NAMESPACE}polyline")]) > 10


def test_pdf_has_one_page_of_requested_size_with_fonts(small_request, tmp_path):
    export_scene(small_request, tmp_path / "plot.pdf")
    content = (tmp_path / "plot.pdf").read_bytes()
    (box,) = re.findall(rb"/MediaBox \[(.*?)\]", content)
    assert [float(side) for side in box.split()] == [0, 0, 240, 135]
    assert b"/FontFile" in content and b"/DCTDecode" not in content


@pytest.mark.parametrize(("extension", "frame_count"), [("gif", 10), ("mp4", 15)])
def test_animation_spans_first_to_last_step(extension, frame_count, small_request, tmp_path):
    small_request = replace(
        small_request, document=replace(small_request.document, view=View(arrows=False))
    )  # a static image of the last step has no arrows
    for name, playhead in (("first", 0), ("last", 30)):
        export_scene(
            replace(small_request, document=replace(small_request.document, playhead=playhead)),
            tmp_path / f"{name}.png",
        )
    with ThreadPoolExecutor(1) as executor:
        executor.submit(export_scene, small_request, tmp_path / f"animation.{extension}").result()
    animation_frames, (first_frame,), (last_frame,) = (
        decode_frames(tmp_path / name) for name in (f"animation.{extension}", "first.png", "last.png")
    )

    def count_differing_pixels(frame_a, frame_b):
        """Count the pixels that differ in luma, the only channel that MP4 stores at full resolution."""
        return np.sum(np.abs((frame_a - frame_b) @ [0.2126, 0.7152, 0.0722]) > 30)

    assert len(animation_frames) == frame_count
    assert (
        count_differing_pixels(animation_frames[0], first_frame)
        < count_differing_pixels(first_frame, last_frame) / 10
        > count_differing_pixels(animation_frames[-1], last_frame)
    )


@pytest.mark.parametrize("extension", ["gif", "mp4"])
def test_animation_preserves_colors(extension, tmp_path):
    image = QImage(64, 64, QImage.Format.Format_RGB32)
    image.fill(0xFFD55E00)
    with (tmp_path / f"animation.{extension}").open("wb") as file:
        write_animation(lambda fraction: image, 0.1, extension, file)
    assert decode_frames(tmp_path / f"animation.{extension}")[0][32, 32] == pytest.approx(
        [0xD5, 0x5E, 0], abs=3
    )


def test_mp4_of_odd_size_is_cropped_to_even(small_request, tmp_path):
    export_scene(replace(small_request, size=(321, 181), seconds=0.1), tmp_path / "animation.mp4")
    assert decode_frames(tmp_path / "animation.mp4")[0].shape == (180, 320, 3)


class CancellationError(Exception):
    pass


@pytest.mark.parametrize("extension", FORMATS)
def test_cancellation_preserves_existing_file(extension, small_request, tmp_path):
    def cancel_after_midpoint(fraction=0):
        if fraction > 0.6:
            raise CancellationError

    path = tmp_path / f"out.{extension}"
    path.write_text("old")
    with pytest.raises(CancellationError), report_progress_to(cancel_after_midpoint):
        export_scene(small_request, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("extension", FORMATS)
def test_failed_write_raises_and_preserves_file(extension, small_request, tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"out.{extension}"
    export_scene(small_request, path)
    original_bytes, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(original_bytes) // 2, limits[1]))  # simulates a full disk
    try:
        with pytest.raises(InputError, match=r"Cannot write .*too large"):
            export_scene(small_request, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], original_bytes)


def test_input_file_is_not_overwritten(tmp_path):
    table_path = tmp_path / "table.csv"
    table_path.write_text("1,2\n2,5\n4,7\n")
    document = open_document(table_path)
    scene = build_scene([Run(Setup.from_experiment(document.experiment)).run_to_end()])
    with pytest.raises(InputError, match="would overwrite input file"):
        export_scene(ExportRequest(scene, document), table_path)
    assert table_path.read_text() == "1,2\n2,5\n4,7\n"


@pytest.mark.parametrize("zoom", [0.5, 1, 3.125])
def test_png_dpi_scales_with_zoom(zoom, small_request, tmp_path):
    export_scene(replace(small_request, zoom=zoom), tmp_path / "plot.png")
    image = QImage(str(tmp_path / "plot.png"))
    dpi = np.array([image.dotsPerMeterX(), image.dotsPerMeterY()]) * 0.0254
    assert dpi == pytest.approx(96 * zoom, abs=0.02)


@pytest.mark.parametrize("seconds", [0.1, 60])
def test_mp4_index_precedes_frames(seconds):
    rng, buffer = np.random.default_rng(0), io.BytesIO()

    def draw_frame(fraction):
        image = QImage(16, 16, QImage.Format.Format_RGB32)
        image.fill(int(rng.integers(2**24)))
        return image

    write_animation(draw_frame, seconds, "mp4", buffer)
    content = buffer.getvalue()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(io.BytesIO(content)) as container:
        assert len(list(container.decode())) == seconds * 30


@pytest.mark.parametrize(
    ("max_size", "oversized"), [((4096, 2304), (4098, 2300)), ((8688, 100), (8690, 100))]
)
def test_mp4_stays_within_h264_level_5_2(max_size, oversized, tmp_path):
    check_pixels("mp4", max_size, 1)
    with pytest.raises(InputError, match=r"level 5\.2"):
        check_pixels("mp4", oversized, 1)
    image = QImage(*max_size, QImage.Format.Format_RGB32)
    image.fill(0)
    with (tmp_path / "animation.mp4").open("wb") as file:
        write_animation(lambda fraction: image, 0, "mp4", file)
    with av.open(tmp_path / "animation.mp4") as container:
        assert container.streams.video[0].codec_context.level <= 52


@pytest.mark.parametrize("plot", ["all", "step", "data"])
def test_svg_is_valid_with_control_characters_in_names(plot, tmp_path):
    name = "a\x00\x01\x1b\ufffe\uffff\udc80<&b"
    run = gdviz.fit({name: [1, 2, 4]}, pd.Series([2, 3, 7], name=f"y{name}"), epochs=3, lr=0.1)
    comparison = gdviz.race(run, run, names=[name, "other"])
    comparison.export(tmp_path / "plot.svg", plot=plot, title=name, y_label=name, step=1)
    texts = [text.text for text in ElementTree.parse(tmp_path / "plot.svg").iter(f"{SVG_NAMESPACE}text")]
    assert ["a", "<&b"] in [text.split() for text in texts if text]
