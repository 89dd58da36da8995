"""Terminal output, progress bars and signal handling for the CLI."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from gdviz.utils import atomic
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress_to
from gdviz.utils.signals import TERMINATION_SIGNALS, handle_signals

# For a console whose encoding lacks these characters; any others are backslash-escaped.
ASCII_FALLBACKS = {
    "“": '"', "”": '"', "’": "'", "−": "-", "–": "-", "—": "-", "…": "...", "×": "x", "·": "*", "²": "^2",
    "±": "+/-", "≈": "~", "η": "eta", "δ": "delta", "θ": "theta", "ν": "nu", "₁": "1", "₂": "2",
}  # fmt: skip


def strip_control_characters(text: str) -> str:
    """Replace non-printable characters in `text` with spaces, so that it cannot control the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_line(text: str, stream: TextIO | None) -> None:
    """Print `text` to `stream` in its encoding; raise InputError on any failure but a broken pipe."""
    if stream is None:  # started without a console
        return
    encoding = stream.encoding or "utf-8"
    replacements = {
        ord(character): fallback
        for character, fallback in ASCII_FALLBACKS.items()
        if not character.encode(encoding, "ignore")
    }
    text = "\n".join(strip_control_characters(line) for line in text.split("\n")).translate(replacements)
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # Python flushes again at exit, which would report the error twice.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` may close the pipe early
            raise InputError(f"Cannot write the output: {(error.strerror or str(error)).lower()}.") from error


@contextmanager
def show_progress_bar(label: str) -> Iterator[None]:
    """Show a transient progress bar with `label` after a short delay, if stderr is a terminal."""
    if not _is_terminal():
        yield
        return
    from tqdm import tqdm

    bar_format = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"
    with tqdm(desc=label, total=1, bar_format=bar_format, leave=False, delay=0.4, miniters=0) as bar:

        def update_bar(fraction: float = 0.0) -> None:
            bar.update(min(fraction, 1) - bar.n if fraction else 0)

        with report_progress_to(update_bar):
            yield


@contextmanager
def exit_on_signal() -> Iterator[None]:
    """Exit on SIGINT, SIGTERM or SIGHUP without unwinding, which would wait for a compilation."""

    def handle_signal(signal_number: int) -> None:
        atomic.discard_temp_files()
        if _is_terminal():
            with suppress(OSError):
                os.write(sys.stderr.fileno(), b"\n")
        os._exit(128 + signal_number)

    with handle_signals([signal.SIGINT, *TERMINATION_SIGNALS], handle_signal):
        yield


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
