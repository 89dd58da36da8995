"""The `gdviz`, `run`, `export` and `check` commands. Each imports lazily, for a fast startup."""

import atexit
import gc
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gdviz.cli import arguments, report
from gdviz.cli.arguments import format_flag
from gdviz.cli.terminal import exit_on_signal, print_line, show_progress_bar, strip_control_characters
from gdviz.experiment.documents.document import Document
from gdviz.experiment.documents.file_format import is_experiment_file
from gdviz.experiment.documents.loader import check_open_arguments, is_lesson, open_document
from gdviz.experiment.keyword_errors import describe_unused_option
from gdviz.experiment.options import OPTIONS
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.export.qt_application import get_application, load_qt
from gdviz.export.writers.options import EXPORT_OPTIONS, FORMATS, get_format, parse_export_options
from gdviz.utils import atomic
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress, scale_progress

GC_THRESHOLD = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` and return the exit status: 0, 2 for invalid input, 130 if interrupted."""
    try:
        args = arguments.parse_arguments(sys.argv[1:] if argv is None else argv)
        check_open_arguments(args.file, args.options, args.sheet)
        handlers = {
            "": _open_window,
            "run": _run_training_command,
            "export": _run_export_command,
            "check": _run_check_command,
        }
        handlers[args.command](args)
    except InputError as error:
        text = strip_control_characters(str(error))
        # Messages are shared with the GUI, so they do not name flags.
        if error.option in OPTIONS and not text.startswith(error.option):
            text += f" (See {arguments.format_flag(error.option)}.)"
        with suppress(InputError):
            print_line(f"gdviz: {text}", sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


@contextmanager
def _raise_gc_threshold() -> Iterator[None]:
    """Raise the garbage collection threshold within the context, and freeze the collector at exit.

    Scanning the libraries' objects during import and at exit took 40 % of a short run.
    """
    previous_threshold = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*previous_threshold)


@exit_on_signal()
def _open_window(args: Namespace) -> None:
    lesson = args.file if args.file and is_lesson(args.file) else None
    if lesson and args.options:
        raise InputError(
            f"A lesson sets its own options, so {format_flag(next(iter(args.options)))} cannot be given."
        )
    load_qt()
    from gdviz.gui.launch import launch_window

    launch_window(lambda: open_document(args.file, args.options, args.sheet), lesson=lesson)


@exit_on_signal()
@_raise_gc_threshold()
def _run_training_command(args: Namespace) -> None:
    if args.trajectory:
        if args.trajectory.suffix.lower().removeprefix(".") in FORMATS.keys() - {"csv"}:
            raise InputError(
                f"--trajectory writes a CSV table; for {args.trajectory.name}, use gdviz export."
            )
        atomic.check_writable(args.trajectory)
        atomic.check_output_path(args.trajectory, args.file)
    document = _read_document(args)
    selected_index = document.view.selected
    runs = _train_runs(document)
    with show_progress_bar("Searching for a fix"):
        for run in runs if args.json else [runs[selected_index]]:
            run.find_fix()
    if args.trajectory:
        from gdviz.export.writers.trajectory import write_trajectory

        with show_progress_bar("Writing"):
            write_trajectory(runs[selected_index], args.trajectory)
    print_line((report.format_json if args.json else report.format_text)(runs, selected_index), sys.stdout)


@exit_on_signal()
@_raise_gc_threshold()
def _run_export_command(args: Namespace) -> None:
    from gdviz.export.dispatch import ExportRequest, export_scene
    from gdviz.plots.scene.scene import build_scene

    if args.output is None:
        raise InputError("An output file is required: give -o OUT. Its extension selects the format.")
    extension = get_format(args.output)
    parsed_options, ignored_names = parse_export_options(
        extension, {name: getattr(args, name, None) for name in EXPORT_OPTIONS}
    )
    for name in ignored_names:
        print_line(f"gdviz: {format_flag(name)} has no effect on a {extension} file.", sys.stderr)
    atomic.check_writable(args.output)
    if not (args.file and is_experiment_file(args.file) and is_experiment_file(args.output)):
        atomic.check_output_path(args.output, args.file)
    if FORMATS[extension].is_rendered:
        get_application(offscreen=True)
    document = _read_document(args)
    scene = build_scene(_train_runs(document))
    with show_progress_bar("Writing"):
        export_scene(ExportRequest.from_options(scene, document, extension, parsed_options), args.output)


@exit_on_signal()
@_raise_gc_threshold()
def _run_check_command(args: Namespace) -> None:
    from gdviz.cli.check import run_check

    run_check(args, _read_document(args))


def _read_document(args: Namespace) -> Document:
    with show_progress_bar("Reading"):
        document = open_document(args.file, args.options, args.sheet)
    experiment = document.experiment
    if experiment.table and experiment.table.note:
        print_line(f"gdviz: {experiment.table.note}", sys.stderr)
    # Unused options are not an error, so that a script can vary one option and keep the rest.
    for name in experiment.find_unused_options(args.options, document.view.selected):
        print_line(f"gdviz: {describe_unused_option(name, format_flag)}", sys.stderr)
    return document


def _train_runs(document: Document) -> list[Run]:
    with show_progress_bar("Training"):
        with scale_progress(0, 0):
            setup = Setup.from_experiment(document.experiment)
        runs = [Run(setup, index) for index in range(len(document.experiment.run_configs))]
        for run_index, run in enumerate(runs):
            while run.stop_reason is None:
                run.run_chunk()
                report_progress((run_index + run.steps / run.config.steps) / len(runs))
    return runs
