import threading

from PySide6.QtWidgets import QWidget

from gdviz.gui.state import worker as worker_module
from gdviz.gui.state.worker import Worker
from gdviz.utils.progress import report_progress
from tests.gui.driver import wait_until


def test_workers_pause_until_result_is_painted(driver, monkeypatch):
    monkeypatch.setattr(worker_module, "PAINT_TIMEOUT_SECONDS", 600)
    events, first_worker, second_worker = [], Worker(driver.window), Worker(driver.window)

    class PaintRecorder(QWidget):
        def paintEvent(self, event):
            events.append("painted")

    def run_job(*results):
        yield from results
        events.append("resumed")

    def handle_result(_):
        second_worker.submit(run_job, print)
        threading.Event().wait(0.05)  # long enough for both workers to proceed if they were not blocked
        widget.update()

    widget = PaintRecorder(driver.window)
    widget.show()
    wait_until(lambda: events)
    driver.wait_until_idle()
    events.clear()
    first_worker.submit(lambda: run_job("result"), handle_result)
    driver.wait_until_idle()
    assert events == ["painted", "resumed", "resumed"]


def test_worker_resumes_when_paint_times_out(driver):
    resumed_event = threading.Event()

    def run_job():
        yield "result"
        report_progress()
        resumed_event.set()

    Worker(driver.window).submit(run_job, lambda _: None)
    assert resumed_event.wait(60)
