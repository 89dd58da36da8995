"""`gdviz check`: comparison of the user's own steps with correct descent."""

import sys
from argparse import Namespace
from pathlib import Path
from textwrap import fill

from gdviz.api import Check
from gdviz.checking.steps import MAX_BYTES, decode_text
from gdviz.cli import report
from gdviz.cli.terminal import print_line, show_progress_bar
from gdviz.experiment.documents.document import Document
from gdviz.export.writers.options import get_format
from gdviz.utils import atomic
from gdviz.utils.errors import InputError


def run_check(args: Namespace, document: Document) -> None:
    """Check `args.steps` against `document`, print the result, and export it to any `args.output`."""
    if args.steps is None:
        raise InputError("--steps is required: give --steps LOG, or --steps - for standard input.")
    if args.output:
        get_format(args.output)
        atomic.check_writable(args.output)
        for source in (args.file, Path(args.steps)):
            atomic.check_output_path(args.output, source)
    # The trailing newline distinguishes the text from a file name.
    steps = (
        decode_text(sys.stdin.buffer.read(MAX_BYTES + 1)) + "\n" if args.steps == "-" else Path(args.steps)
    )
    with show_progress_bar("Checking"):
        result = Check.from_steps(steps, document.experiment, document.view.selected)
        text = report.dump_strict_json(result.summary()) if args.json else _format_result(result)
        if args.output:
            result.export(args.output)
    print_line(text, sys.stdout)


def _format_result(result: Check) -> str:
    heading = f"mistake ({result.mistake})" if result.mistake else result.status
    lines = [
        line if line.startswith(" ") else fill(line, report.LINE_WIDTH, break_on_hyphens=False)
        for line in f"{heading}: {result.message}".splitlines()
    ]
    if result.status != "unexplained":
        lines += ["", f"repeat with  {report.format_flags(result.options)}"]
    return "\n".join(lines)
