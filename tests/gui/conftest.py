import pytest

from gdviz.experiment.documents.document import Document
from gdviz.gui.state import worker
from tests.gui.driver import Driver


@pytest.fixture(autouse=True)
def _normal_priority_workers(monkeypatch):
    """Run workers at normal priority; otherwise other test processes would starve them."""
    monkeypatch.setattr(worker, "NICENESS", 0)


@pytest.fixture
def driver(qapp, tmp_path):
    """Yield a `Driver` for a real window on the default sample; fail if a thread outlives it."""
    window_driver = Driver(tmp_path)
    window_driver.window.workspace.open_document(Document())
    window_driver.wait_until_idle()
    yield window_driver
    window_driver.close()


@pytest.fixture
def window(driver):
    return driver.window
