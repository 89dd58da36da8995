import os
import signal
import sys
from pathlib import Path

import pytest

from gdviz.export.qt_application import APPLICATION_NAME

PUBLIC_DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def qapp_args():
    """Select the Qt platform on Linux: the per-process Xvfb from pytest-xvfb, or else offscreen."""
    if sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "xcb" if "DISPLAY" in os.environ else "offscreen"
    return ["gdviz"]


@pytest.fixture(scope="session", autouse=True)
def _shared_application(qapp):
    """Create the application first; an export test would create one that cannot show windows."""
    qapp.setApplicationName(APPLICATION_NAME)  # so that the window applies its style to this application


@pytest.fixture
def find_public_file():
    """Return a function that locates a public data file, or skips the test if it is absent.

    The files belong to their authors, so they may not be present.
    """

    def find_file(name):
        if not (PUBLIC_DATA_DIRECTORY / name).exists():
            pytest.skip(f"{name} is absent")
        return PUBLIC_DATA_DIRECTORY / name

    return find_file


@pytest.fixture
def resource_limits():
    """On Linux, fail a fuzz test that uses an additional 1 GB of memory or a minute of CPU time."""
    if sys.platform != "linux":
        yield
        return
    import resource

    def handle_timeout(*_):
        pytest.fail("the test exceeded its CPU time limit")

    previous_limits = resource.getrlimit(resource.RLIMIT_DATA)
    used_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + 2**30, previous_limits[1]))
    previous_handler = signal.signal(signal.SIGVTALRM, handle_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous_handler)
    resource.setrlimit(resource.RLIMIT_DATA, previous_limits)


@pytest.fixture(scope="session", autouse=True)
def _default_sigint_handler():
    """A background job ignores SIGINT, and the subprocesses that tests interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
