"""The real command and `gdviz.show`, each in a separate process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gui.driver import wait_until

# Runs `on_ready(window)` once the first run is on screen.
PRELUDE = """
import sys
from gdviz.gui.state import worker
worker.NICENESS = 0  # or the workers would starve beside other test processes
from PySide6.QtCore import QDir, QSettings, QTimer
QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, QDir.currentPath())  # not the user's
from PySide6.QtWidgets import QDialog, QPlainTextEdit
from gdviz.gui.main_window import MainWindow
original_show = MainWindow.show
def show_and_poll(window):
    print("slow imports:", *sorted({"numba", "pandas", "scipy", "av", "ziamath"} & sys.modules.keys()))
    timer = QTimer(window, interval=20)
    is_ready = lambda: window.workspace.run_summary
    timer.timeout.connect(lambda: is_ready() and (timer.stop(), on_ready(window)))
    timer.start()
    original_show(window)
MainWindow.show = show_and_poll
"""


@pytest.fixture
def run_python(tmp_path):
    def run_script(script):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, "-c", PRELUDE + script]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=120, cwd=tmp_path, env=environment
        )

    return run_script


def test_window_shows_before_slow_imports_and_quits_during_run(run_python):
    result = run_python("""
def on_ready(window):
    window.workspace.set_options({"rows": 20_000, "loss": "mae", "lr": 1e-6, "epochs": 4_000_000})
    QTimer.singleShot(300, window.menus.actions["Quit"].trigger)
from gdviz.cli import main
sys.exit(main([]))
""")
    assert (result.returncode, result.stdout, result.stderr) == (0, "slow imports:\n", "")


def test_invalid_file_aborts_launch_with_cause(run_python, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n3,5\n")
    result = run_python("from gdviz.cli import main; sys.exit(main(['table.csv', '--x', 'c']))")
    assert result.returncode == 2
    assert "“a”, “b”" in result.stderr
    assert "Traceback" not in result.stderr


def test_show_compares_runs_and_is_repeatable(run_python):
    result = run_python("""
import gdviz
x, y = [1, 2, 4], [2, 3, 7]
runs = [gdviz.fit(x, y), gdviz.fit(x, y, optimizer="adam", start=(1, 1))]
def on_ready(window):
    series_list = window.workspace.scene.series_list
    print([(series.run.path == run.path).all().item() for series, run in zip(series_list, runs)])
    window.close()
gdviz.show(*runs)
gdviz.show(x, y)
""")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines()[1::2] == ["[True, True]", "[True]"]


@pytest.mark.parametrize(
    "patched_function",
    ["gdviz.plots.fit.curve.CurveChart.paint_snapshot", "gdviz.gui.state.computation.score_run"],
)
def test_paint_or_worker_exception_shows_dialog_and_allows_save(run_python, tmp_path, patched_function):
    result = run_python(f"""
import gdviz
from pathlib import Path
def on_ready(window):
    {patched_function} = lambda *_: 1 / 0
    window.workspace.set_options({{"lr": 0.01}})
    window.files.prompt_save_path = lambda *_: Path("rescued.gdviz")
    def poll_dialog():
        if not (details := window.findChild(QPlainTextEdit)):
            return QTimer.singleShot(20, poll_dialog)
        print(details.toPlainText().splitlines()[-1])
        window.files.save_document_as()
        window.close()
    poll_dialog()
gdviz.show()
""")
    assert result.returncode == 0
    assert result.stdout.splitlines()[1] == "ZeroDivisionError: division by zero"
    assert '"lr": 0.01' in (tmp_path / "rescued.gdviz").read_text()


def test_sigint_closes_window(run_python):
    result = run_python("""
import signal
on_ready = lambda window: signal.raise_signal(signal.SIGINT)
from gdviz.cli import main
sys.exit(main([]))
""")
    assert (result.returncode, result.stderr) == (130, "")


def test_drawn_points_are_recovered_after_kill(run_python, tmp_path):
    killed_result = run_python("""
import os, pathlib, gdviz
def on_ready(window):
    window.workspace.set_points(window.workspace.scene.dataset)
    window.workspace.set_options({"lr": 0.0123})
    timer = QTimer(window, interval=20)
    timer.timeout.connect(lambda: any(pathlib.Path().rglob("*.json")) and os._exit(9))
    timer.start()
gdviz.show([1, 2, 4], [2, 3, 7])
""")
    assert killed_result.returncode == 9
    result = run_python("""
import gdviz
from tests.gui.driver import wait_until
def on_ready(window):
    print(window.recovery_banner.isVisible(), window.findChild(QDialog))
    window.close()
gdviz.show()
def on_ready(window):
    window.recovery_banner.restore_button.click()
    wait_until(lambda: window.workspace.experiment.source and window.workspace.is_up_to_date)
    run = window.workspace.selected_series.run
    print(window.workspace.scene.dataset.y, run.lr, window.isWindowModified())
    gdviz.gui.dialogs.shutdown.ask_question = lambda *_: gdviz.gui.dialogs.message_box.Button.Discard
    window.close()
gdviz.show()
""")
    assert (result.stdout.splitlines()[1::2], result.stderr) == (["True None", "[2. 3. 7.] 0.0123 True"], "")
    assert list(tmp_path.rglob("recovery/*")) == []


def test_file_open_event_is_handled_during_launch(run_python, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n3,5\n")
    result = run_python("""
import gdviz
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication
from tests.gui.driver import wait_until
app = QApplication()
app.postEvent(app, QFileOpenEvent("table.csv"))
def on_ready(window):
    wait_until(lambda: not window.tasks.description)
    print(window.windowTitle())
    window.close()
gdviz.show()
""")
    assert (result.stdout.splitlines()[1], result.stderr) == ("table.csv[*] – gdviz", "")


def test_gui_launcher_shows_input_error_in_message_box(run_python):
    result = run_python("""
from PySide6.QtWidgets import QMessageBox
from gdviz.cli.gui_entry import main
QMessageBox.exec = lambda box: print(box.text(), file=sys.__stdout__)
sys.argv, sys.stdout, sys.stderr = ["gdviz-window", "absent.csv"], None, None
sys.exit(main())
""")
    assert result.returncode == 2
    assert "absent.csv" in result.stdout


@pytest.mark.skipif(not shutil.which("weston"), reason="needs the Weston compositor")
def test_leaving_presentation_mode_restores_maximized_window_on_wayland(run_python, tmp_path, monkeypatch):
    runtime_directory = tmp_path / "run"
    runtime_directory.mkdir(0o700)
    for name, value in {
        "XDG_RUNTIME_DIR": runtime_directory,
        "WAYLAND_DISPLAY": "w",
        "QT_QPA_PLATFORM": "wayland",
    }.items():
        monkeypatch.setenv(name, str(value))
    command = ["weston", "--backend=headless-backend.so", "--socket=w", "--width=1366", "--height=768"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as weston:
        try:
            wait_until((runtime_directory / "w").exists, 20)
            result = run_python("""
import gdviz
from tests.gui.driver import wait_until
def on_ready(window):
    wait_until(lambda: window.isMaximized() and window.height() < 768, 30)
    window.presentation.toggle_presentation()
    wait_until(lambda: window.height() == 768, 30)  # the compositor has answered
    window.presentation.restore_panels()
    wait_until(lambda: window.height() < 768 and window.isMaximized() and not window.isFullScreen(), 30)
    window.repaint()
    print("back")
    QTimer.singleShot(200, window.close)
gdviz.show()
""")
        finally:
            weston.terminate()
    assert (result.returncode, result.stdout.splitlines()[1:]) == (0, ["back"])


def test_export_and_show_restore_process_state(run_python, monkeypatch):
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    result = run_python("""
import gc, locale, logging, os, signal, warnings, gdviz, pyqtgraph, threadpoolctl
from PySide6.QtWidgets import QApplication
run = gdviz.fit([1, 2, 4], [2, 3, 7])
blas = threadpoolctl.ThreadpoolController()
def get_state():
    return (
        locale.setlocale(locale.LC_ALL), list(logging.root.handlers), gc.get_freeze_count() > 0,
        list(gc.callbacks), sys.getswitchinterval(), sys.excepthook, dict(os.environ), blas.info(),
        [signal.getsignal(number) for number in signal.valid_signals()], list(warnings.filters),
        dict(pyqtgraph.CONFIG_OPTIONS), QApplication.instance(),
    )
on_ready = MainWindow.close
gc.freeze()
expected = get_state()
run.picture(plot="step")
assert get_state() == expected, (get_state(), expected)
gdviz.show(run)
assert get_state() == expected, (get_state(), expected)
import ziamath
assert ziamath.config.svg2
""")
    assert (result.returncode, result.stderr) == (0, "")


def test_show_works_after_rendering_on_other_thread(run_python):
    result = run_python("""
import gdviz, pytest
from concurrent.futures import ThreadPoolExecutor
run = gdviz.fit([1, 2, 4], [2, 3, 7])
with ThreadPoolExecutor(1) as pool:
    image = pool.submit(run.picture).result()
    with pytest.raises(gdviz.InputError, match="step must be at most"):
        pool.submit(run.export, "run.png", step=10**6).result()
    with pytest.raises(gdviz.InputError, match="main thread"):
        pool.submit(gdviz.show, run).result()
assert image == run.picture()
on_ready = MainWindow.close
gdviz.show(run)
""")
    assert (result.returncode, result.stderr) == (0, "")


def test_show_preserves_host_style_and_exception_handling(run_python):
    result = run_python("""
import gdviz
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication
app = QApplication(["host"])
app.setStyle("Windows")
app.setPalette(QPalette(QColor("pink")))
palette = app.palette()
sys.excepthook = lambda kind, *_: print(kind.__name__)
def on_ready(window):
    for theme in ("dark", "light"):
        window.appearance.set_theme(theme)
        print(window.sidebar.grab().toImage().pixelColor(1, 1) == window.appearance.theme["panel"])
    print(app.style().name(), app.palette() == palette)
    QTimer.singleShot(0, lambda: 1 / 0)
    QTimer.singleShot(50, lambda: (print(window.findChild(QDialog)), window.close()))
gdviz.show([1, 2, 4], [2, 3, 7])
assert QApplication.instance() is app
""")
    expected = ["True", "True", "windows True", "ZeroDivisionError", "None"]
    assert (result.stdout.splitlines()[1:], result.stderr, result.returncode) == (expected, "", 0)


@pytest.mark.parametrize(
    ("block", "expected"), [(None, ["returned", "closed", "alive"]), (True, ["closed", "returned", "alive"])]
)
def test_show_reuses_running_event_loop(run_python, block, expected):
    result = run_python(f"""
import gdviz
from PySide6.QtWidgets import QApplication
app = QApplication(["host"])
def on_ready(window):
    print("closed")
    window.destroyed.connect(lambda: QTimer.singleShot(100, lambda: (print("alive"), app.quit())))
    window.close()
QTimer.singleShot(0, lambda: (gdviz.show([1, 2, 4], [2, 3, 7], block={block}), print("returned")))
app.exec()
""")
    assert (result.stdout.splitlines()[1:], result.stderr, result.returncode) == (expected, "", 0)


def test_show_does_not_block_under_gui_qt(run_python, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    result = run_python("""
import gdviz
from IPython.core.interactiveshell import InteractiveShell
from tests.gui.driver import wait_until
InteractiveShell.instance().active_eventloop = "qt6"
windows = []
on_ready = windows.append
gdviz.show([1, 2, 4], [2, 3, 7])
wait_until(lambda: windows)
""")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(sys.platform == "win32", reason="SIGHUP is POSIX")
@pytest.mark.parametrize(
    ("start", "name", "status"),
    [("main([])", "SIGHUP", 129), ("main([])", "SIGINT", 130), ("gdviz.show()", "SIGTERM", -15)],
)
def test_signal_closes_busy_window_and_removes_partial_file(run_python, tmp_path, start, name, status):
    result = run_python(f"""
import os, pathlib, signal, time, gdviz
from gdviz.utils import atomic
from gdviz.cli import main
signal.signal(signal.{name}, signal.SIG_DFL)
def write_slowly():
    with atomic.open_atomic(pathlib.Path("out.png")):
        os.kill(os.getpid(), signal.{name})
        time.sleep(600)  # like a compile, it cannot be cancelled
    yield
on_ready = lambda window: worker.Worker(window).submit(write_slowly, print)
{start}
""")
    assert (result.returncode, list(tmp_path.glob(".*.part"))) == (status, [])
