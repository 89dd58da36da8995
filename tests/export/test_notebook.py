import base64
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import av
import pytest
from jupyter_client.manager import start_new_kernel
from PySide6.QtGui import QImage

import gdviz
from gdviz.cli import main
from gdviz.experiment.documents.file_format import load_document
from gdviz.export.writers.options import FORMATS

HEADLESS_ENVIRONMENT = {
    **{key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"},
    "PYTHONPATH": str(Path(gdviz.__file__).parents[1]),
}


@pytest.fixture(scope="module")
def run():
    return gdviz.fit(lr=0.1, epochs=20)


@pytest.mark.parametrize("extension", sorted(FORMATS.keys() - {"pdf"}))  # a PDF contains a timestamp
def test_api_export_matches_cli_export(run, extension, tmp_path):
    supported_options = {option.name for option in FORMATS[extension].options}
    requested_options = {
        "plot": "loss",
        "step": 7,
        "size": "320x200",
        "seconds": 0.2,
        "theme": "dark",
        "title": "Hi",
    }
    options = {name: value for name, value in requested_options.items() if name in supported_options}
    exported_file = run.export(str(tmp_path / f"api.{extension}"), **options)
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert main(["export", "--lr=0.1", "--epochs=20", *flags, "-o", str(tmp_path / f"cli.{extension}")]) == 0
    assert Path(exported_file).read_bytes() == (tmp_path / f"cli.{extension}").read_bytes()


@pytest.mark.parametrize(
    ("name", "options", "expected_message"),
    [
        ("a.png", {"step": 21}, "at most 20"),
        ("a.png", {"dpi": 300}, "Unknown export option 'dpi'.*zoom"),
        ("a.png", {"size": (640,)}, "a width and a height"),
        ("a.mp4", {"step": 3}, "whole run"),
        ("a.jpg", {}, "one of png"),
    ],
)
def test_invalid_export_writes_no_file(run, name, options, expected_message, tmp_path):
    with pytest.raises(gdviz.InputError, match=expected_message):
        run.export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_unused_export_option_warns(run, tmp_path):
    with pytest.warns(UserWarning, match="theme has no effect on a csv"):
        run.export(tmp_path / "a.csv", theme="dark")


def test_comparison_export_includes_all_runs(run, tmp_path):
    comparison = gdviz.race(run, gdviz.fit(optimizer="adam", lr=0.1, epochs=30), names=["Tortoise", "Hare"])
    text = Path(comparison.export(tmp_path / "comparison.svg", step=25)).read_text("utf-8")
    assert "Tortoise" in text and "Hare" in text and "step 25 of 30" in text
    saved_experiment = load_document(Path(comparison.export(tmp_path / "comparison.gdviz"))).experiment
    assert [saved_experiment.get_value("optimizer", index) for index in (0, 1)] == ["plain", "adam"]


def test_svg_declares_fallback_fonts(run, tmp_path):
    text = Path(run.export(tmp_path / "a.svg")).read_text("utf-8")
    (families,) = set(re.findall(r'font-family="([^"]*)"', text))
    assert families.endswith("Arial, sans-serif")


def test_export_leaves_no_qapplication(tmp_path):
    program = (
        "import gdviz; run = gdviz.fit(epochs=3); run.export('a.png'); run.export('b.png');"
        "from PySide6.QtWidgets import QApplication; assert QApplication.instance() is None;"
        "import os; assert 'PYQTGRAPH_QT_LIB' not in os.environ"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=HEADLESS_ENVIRONMENT, check=True)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


@pytest.fixture(scope="module")
def execute_cell(tmp_path_factory):
    """Return a function that runs a cell in a real headless kernel and returns its display output."""
    manager, client = start_new_kernel(env=HEADLESS_ENVIRONMENT, cwd=tmp_path_factory.mktemp("notebook"))

    def execute_code(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=300)
        (content,) = (
            message["content"]
            for message in messages
            if message["msg_type"] in ("execute_result", "error", "stream")
        )
        return content.get("data", content)

    yield execute_code
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_notebook_displays_run_and_animation(execute_cell):
    outputs = execute_cell("import gdviz; run = gdviz.fit(lr=5); run")
    assert QImage.fromData(base64.b64decode(outputs["image/png"])).width() == 1440
    assert (
        "<img" in outputs["text/html"]
        and "Diverged" in outputs["text/html"]
        and "Diverged" in outputs["text/plain"]
    )
    html = execute_cell("run.film(seconds=0.2, size=(320, 200))")["text/html"]
    with av.open(io.BytesIO(base64.b64decode(re.search(r'<video src="[^,]*,([^"]*)', html)[1]))) as container:
        assert len(list(container.decode())) == 6
    assert "image/gif" in execute_cell("run.export('run.gif', seconds=0.2, size=(320, 200))")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there always is a display")
def test_show_without_display_suggests_export(execute_cell):
    error = execute_cell("import gdviz; run = gdviz.fit(); run.picture(); gdviz.show(run)")
    assert error["ename"] == "InputError" and "run.export" in error["evalue"]
