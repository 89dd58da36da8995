"""Function calls in a new Python process. `multiprocessing` would re-execute the host's main script."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from gdviz.utils.errors import InputError

CHILD_PROGRAM = f"from {__name__} import handle_request; handle_request()"


def call_in_subprocess[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Return `function(*arguments)` from a subprocess, re-raising its InputError.

    `function`, `arguments` and the result must be picklable.
    """
    child = subprocess.run(
        [sys.executable, "-P", "-c", CHILD_PROGRAM],
        input=pickle.dumps((function, arguments)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    if child.returncode:
        details = child.stderr.decode(errors="replace")
        raise RuntimeError(f"{function.__name__} failed with exit status {child.returncode}:\n{details}")
    result: Result | InputError = pickle.loads(child.stdout)
    if isinstance(result, InputError):
        raise result
    return result


def handle_request() -> None:
    """Read a pickled call from standard input and write its pickled result to standard output."""
    try:
        function, arguments = pickle.load(sys.stdin.buffer)
        result = function(*arguments)
    except InputError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
