"""Command-line flags and their --help, generated from the option declarations."""

import re
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from shutil import get_terminal_size
from textwrap import fill, wrap
from typing import Any, NoReturn

from gdviz.cli.terminal import print_line
from gdviz.experiment.column_options import COLUMN_OPTIONS
from gdviz.experiment.options import (
    BATCH_OPTIONS,
    CLIP,
    NOISE,
    OPTIONS,
    ROWS,
    SEED,
    SETTINGS,
    SOURCE_OPTIONS,
    START,
    SUPERVISED_OPTIONS,
    TRAINING_OPTIONS,
)
from gdviz.export.writers.options import EXPORT_OPTIONS
from gdviz.models.common.losses import L1, L2, LOSSES
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.training.bugs.registry import BUGS
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import Choice, Number, Option
from gdviz.utils.version import __version__

OPTION_GROUPS: dict[str, tuple[Option, ...]] = {
    "data or function": (*SOURCE_OPTIONS, ROWS, NOISE),
    "reading a table": COLUMN_OPTIONS,
    "model and loss": (*SUPERVISED_OPTIONS, START, SEED),
    "batches": BATCH_OPTIONS,
    "training": TRAINING_OPTIONS,
}
METAVARS = {
    **dict.fromkeys(("formula", "title", "x_label", "y_label"), "TEXT"),
    "x": "COLUMNS",
    "y": "COLUMN",
    "missing": "CODES",
    "layers": "N,N",
    "intercept": "yes|no",
    "start": "A,B",
    "size": "WxH",
    "zoom": "K",
}
HELP_NOTES = {
    "step": "Default: the last.",
    "model": "With no column named, a table of two features and a label gets logistic.",
    "loss": "A classifier uses log, the cross-entropy.",
    "method": "A batch size alone means minibatch.",
    "scale": "It whitens instead where standard leaves the loss ill-conditioned; samples choose their own.",
    "start": "Default: zeros for a linear model; samples and landscapes choose their own.",
}
USAGES = {
    "": "gdviz [FILE] [options]",
    "run": "gdviz run [FILE] [options] [--json] [--trajectory OUT.csv]",
    "export": "gdviz export [FILE] [options] -o OUT",
    "check": "gdviz check [FILE] --steps LOG [options] [--json] [-o OUT]",
}
DESCRIPTIONS = {
    "": "Watch gradient descent at work. By itself, gdviz opens the window. `gdviz run` prints the result, "
    "`gdviz export` writes an image, an animation, a table or a script, and `gdviz check` finds the bug "
    "in your own loop. Those need no display, and each has a --help of its own.",
    "check": "Compare the parameters that your own loop printed with correct descent on FILE, and name the "
    "bug if it is a known one. Give only the options that your loop uses: the data is taken as raw and in "
    "its own order, and the learning rate and the start are inferred. Any result exits with status 0.",
    "run": "Run gradient descent and print the result. A run that ends, even by diverging, exits with "
    "status 0; bad input exits with 2.",
    "export": "Run gradient descent and write it to a file, whose extension selects the format: an image "
    "(png, svg, pdf), an animation (gif, mp4), the trajectory (csv), a script that needs only NumPy (py), or "
    "the experiment itself (gdviz).",
}
EXAMPLES = {
    "check": ("check houses.csv --steps log.txt", "check houses.csv --steps - --lr 0.01 --optimizer adam"),
    "": ("", "houses.csv --x area --y price", "--landscape rosenbrock --optimizer adam"),
    "run": (
        "run houses.csv --x area --y price --holdout 0.3",
        "run houses.csv --x area,rooms --y price --degree 2 --set l2=0.1",
        "run --sample valley --optimizer momentum --set momentum=0.95",
        'run --formula "x^2 + 5*y^2" --start -5,-2 --lr 0.1 --json',
    ),
    "export": (
        "export houses.csv -o slide.png --size 1280x720 --zoom 2",
        "export --method sgd --plot surface --step 40 -o surface.pdf",
        "export runs.gdviz -o runs.mp4 --seconds 12 --theme dark",
    ),
}


def format_flag(name: str) -> str:
    """Return the flag for option `name`, e.g. --x-label for x_label."""
    return "--" + name.replace("_", "-")


class _HelpFormatter(RawDescriptionHelpFormatter):
    def _split_lines(self, text: str, width: int) -> list[str]:
        return wrap(text.strip(), width, break_on_hyphens=False)  # do not split names such as half-mse


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def _print_message(self, message: str, file: Any = None) -> None:
        print_line(message.rstrip(), sys.stdout)

    def format_help(self) -> str:
        self.description = fill(self.description or "", _get_help_width())
        self.epilog = _build_epilog(self.get_default("command"))
        return super().format_help()


def parse_arguments(argv: Sequence[str]) -> Namespace:
    """Parse `argv` into the command, the file, the command's flags, and `options` for `gdviz.fit`."""
    command = argv[0] if argv and argv[0] in USAGES else ""
    parser = _build_parser(command)
    flags = parser._option_string_actions
    value_flags = {name for name, action in flags.items() if action.nargs != 0}
    joined_argv: list[str] = []
    for argument in argv[bool(command) :]:
        # argparse would parse a value such as -5,-2 or -x^2 as a flag.
        if (
            joined_argv
            and joined_argv[-1] in value_flags
            and re.match("-[^-]", argument)
            and argument not in flags
        ):
            joined_argv[-1] += "=" + argument
        else:
            joined_argv.append(argument)
    args, unknown_arguments = parser.parse_known_args(joined_argv)
    if unknown_arguments:
        unknown_flags = (argument for argument in unknown_arguments if argument.startswith("-"))
        raise _make_argument_error(next(unknown_flags, unknown_arguments[0]), flags, parser.prog)
    args.options = {name: value for name, value in vars(args).items() if name in OPTIONS}
    # These options have no value for their default, so "" resets them; a printed fix may need that.
    args.options |= {name: None for name in ("start", "tolerance") if args.options.get(name) == ""}
    for setting in args.set:
        name, separator, value = setting.partition("=")
        if not separator:
            raise InputError(f"--set takes NAME=VALUE, such as beta1=0.8, got {setting!r:.60}.")
        args.options[name.strip().replace("-", "_")] = value or None  # NAME= resets a setting
    return args


def _make_argument_error(argument: str, flags: Iterable[str], program: str) -> InputError:
    if not argument.startswith("-"):
        return InputError(
            f"{argument!r:.60} is one argument too many. Give one FILE, and quote a value with spaces."
        )
    argument = argument.partition("=")[0]
    if (name := argument.lstrip("-").replace("-", "_")) in SETTINGS:
        return InputError(f"{name} is a setting: write --set {name}=VALUE.")
    for command in USAGES:
        if argument in _build_parser(command)._option_string_actions:
            return InputError(f"{argument} belongs to gdviz {command}, not to {program}.")
    hint = "".join(f"Did you mean {match}?" for match in get_close_matches(argument, flags, n=1, cutoff=0.7))
    return InputError(f"There is no option {argument:.60}. {hint or f'See {program} --help.'}")


def _build_parser(command: str) -> _Parser:
    parser = _Parser(
        prog=f"gdviz {command}".strip(),
        usage=USAGES[command] if command else "\n       ".join(USAGES.values()),
        description=DESCRIPTIONS[command],
        formatter_class=lambda prog: _HelpFormatter(prog, max_help_position=22, width=_get_help_width()),
        allow_abbrev=False,
        add_help=False,
    )
    parser.set_defaults(command=command)
    output_group = parser.add_argument_group("output")
    if command in ("run", "check"):
        output_group.add_argument(
            "--json", action="store_true", help="Print one JSON object instead of a report."
        )
    if command == "check":
        output_group.add_argument(
            "-o", "--output", type=Path, metavar="OUT", help="Also export both runs there."
        )
        parser.add_argument("--steps", metavar="LOG", help="What your loop printed; - is standard input.")
    if command == "run":
        output_group.add_argument(
            "--trajectory", type=Path, metavar="OUT.csv", help="Also write every step there."
        )
    if command == "export":
        output_group.add_argument("-o", "--output", type=Path, metavar="OUT", help="The file to write.")
        _add_options(output_group, EXPORT_OPTIONS.values())
    groups = [parser.add_argument_group(title) for title in OPTION_GROUPS]
    source_group, table_group, _, _, training_group = groups
    source_group.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="A table, as text or a workbook; a saved .gdviz experiment, whose options the flags override; "
        "or, for the window, a .toml lesson. Default: a built-in sample.",
    )
    for group, options in zip(groups, OPTION_GROUPS.values(), strict=True):
        _add_options(group, options)
    table_group.add_argument(
        "--sheet", metavar="SHEET", help="A workbook's sheet: its name, or its position from 1."
    )
    training_group.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="A setting listed below; repeatable."
    )
    about_group = parser.add_argument_group("about")
    about_group.add_argument("-h", "--help", action="help", help="Show this help.")
    about_group.add_argument(
        "--version", action="version", version=f"gdviz {__version__}", help="Show the version."
    )
    return parser


def _add_options(group: Any, options: Iterable[Option]) -> None:
    for option in options:
        sentences = [option.help]
        if isinstance(option, Choice):
            sentences.append(f"One of: {', '.join(option.labels)}.")
        if option.default is not None and option is not NOISE:
            sentences.append(f"Default: {option.format_value(option.default)}.")
        text = " ".join([*sentences, HELP_NOTES.get(option.name, "")]).replace("%", "%%")
        metavar = METAVARS.get(option.name, "N" if isinstance(option, Number) else "NAME")
        group.add_argument(format_flag(option.name), default=SUPPRESS, metavar=metavar, help=text)


def _get_help_width() -> int:
    return min(max(get_terminal_size().columns - 2, 50), 110)


def _build_epilog(command: str) -> str:
    def format_row(name: str, text: str) -> str:
        return fill(text, _get_help_width(), initial_indent=f"  {name:20}", subsequent_indent=" " * 22)

    def format_settings(settings: Iterable[Number]) -> str:
        return " ".join(f"{setting.name}={setting.format_value(setting.default)}" for setting in settings)

    def format_registry(registry: Mapping[str, Any]) -> list[str]:
        lines = []
        for name, entry in registry.items():
            lines.append(format_row(name, entry.help))
            if entry.settings:
                lines.append(format_row("", format_settings(entry.settings)))
        return lines

    other_rows = [
        format_row(format_settings([setting]), f"{format_flag(option_name)} {name}: {setting.help}")
        for option_name, registry in (("loss", LOSSES), ("landscape", LANDSCAPES), ("mistake", BUGS))
        for name, entry in registry.items()
        for setting in entry.settings
    ]
    sections = {
        "optimizers, with their settings and defaults": format_registry(OPTIMIZERS),
        "schedules, with their settings and defaults": format_registry(SCHEDULES),
        "other settings": [
            *(format_row(format_settings([penalty]), penalty.help) for penalty in (L1, L2)),
            format_row("clip=", CLIP.help),
            *other_rows,
        ],
        "examples": [f"  gdviz {example}".rstrip() for example in EXAMPLES[command]],
    }
    return "\n\n".join("\n".join([f"{title}:", *lines]) for title, lines in sections.items())
