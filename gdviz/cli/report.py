"""The result of `gdviz run`, as text and as JSON."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from textwrap import fill, wrap
from typing import Any

from gdviz.cli.arguments import format_flag
from gdviz.cli.terminal import strip_control_characters
from gdviz.data.dataset import XColumn
from gdviz.experiment.experiment import Options
from gdviz.experiment.options import OPTIONS
from gdviz.experiment.runs.comparison import score_run
from gdviz.experiment.runs.run import Run
from gdviz.models.common.capabilities import Penalized, Supervised
from gdviz.models.curves import NEURON
from gdviz.objectives.capabilities import Predictor
from gdviz.utils.formatting import format_count, format_number, round_down
from gdviz.utils.option_types import AUTO

SIGNIFICANT_DIGITS = 6
MAX_SKIP_REASONS = 3  # skipped rows whose reason is listed
MAX_LISTED_ITEMS = 20  # parameters, columns or classes; --json lists all
LINE_WIDTH = 100
LABEL_WIDTH = 12
ReportLine = tuple[str, str]


def format_json(runs: Sequence[Run], selected_index: int) -> str:
    """Return the JSON summary of `runs[selected_index]`, with a "runs" list if there are several."""
    summary = runs[selected_index].summary()
    if len(runs) > 1:
        summary["runs"] = [
            {"name": run.setup.experiment.get_run_name(run.run_index), **run.summary()} for run in runs
        ]
    return dump_strict_json(summary)


def dump_strict_json(summary: dict[str, Any]) -> str:
    """Serialize `summary` as JSON, with null for non-finite floats."""
    return json.dumps(_replace_nonfinite(summary), allow_nan=False)


def _replace_nonfinite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_nonfinite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_text(runs: Sequence[Run], selected_index: int) -> str:
    """Return the text report of `runs[selected_index]`, with a comparison table if there are several."""
    run = runs[selected_index]
    blocks = [
        list(_describe_objective(run)),
        list(_describe_training(run)),
        [*_describe_parameters(run), *_describe_result(run)],
        list(_iter_note_lines(run)),
    ]
    paragraphs = [
        fill(strip_control_characters(f"{run.status}: {run.message}"), LINE_WIDTH, break_on_hyphens=False)
    ]
    paragraphs += [_align_block(block) for block in blocks if block]
    return "\n\n".join(paragraphs + ([_format_scoreboard(runs, selected_index)] if len(runs) > 1 else []))


def _format_value(value: float) -> str:
    return format_number(value, SIGNIFICANT_DIGITS)


def _align_block(block: list[ReportLine]) -> str:
    margin = max(LABEL_WIDTH, *(len(label) + 2 for label, _ in block))
    return "\n".join(strip_control_characters(f"{label:{margin}}{text}") for label, text in block)


def _format_list(names: Sequence[str]) -> str:
    suffix = f" and {len(names) - MAX_LISTED_ITEMS:,} more" if len(names) > MAX_LISTED_ITEMS else ""
    return ", ".join(names[:MAX_LISTED_ITEMS]) + suffix


def _wrap_line(label: str, text: str) -> Iterator[ReportLine]:
    lines = wrap(text, LINE_WIDTH - LABEL_WIDTH, break_on_hyphens=False, break_long_words=False)
    return zip(chain([label], repeat("")), lines, strict=False)


def format_flags(keywords: Options) -> str:
    """Return the options in `keywords` as shell-quoted command-line flags."""
    arguments = []
    for name, explicit_value in keywords.items():
        value = OPTIONS[name].default if explicit_value is None and name in OPTIONS else explicit_value
        parts = value if isinstance(value, list | tuple) else [] if value is None else [value]
        text = ",".join(format_number(part, 15) if isinstance(part, float) else str(part) for part in parts)
        text = OPTIONS[name].format_value(value) if isinstance(value, bool) else text
        arguments += [format_flag(name), text] if name in OPTIONS else ["--set", f"{name}={text}"]
    return shlex.join(arguments)


def _describe_objective(run: Run) -> Iterator[ReportLine]:
    experiment, dataset, objective = run.setup.experiment, run.setup.dataset, run.objective
    if dataset is None or not isinstance(objective, Supervised):
        yield from (
            (name, experiment.shared_options[name])
            for name in ("landscape", "formula")
            if experiment.get_value(name)
        )
        return
    table = experiment.table
    if table is not None:
        yield "table", table.name + (f", sheet {table.sheet}" if table.sheet else "")
    elif experiment.sample:
        yield "sample", experiment.sample
    yield from _wrap_line("x", _format_list([_describe_column(column) for column in dataset.x_columns]))
    classes = dataset.classes or ()
    encoding_text = (
        " (0 is {}, 1 is {})".format(*classes) if len(classes) == 2 and classes != ("0", "1") else ""
    )
    yield "y", dataset.y_name + encoding_text
    if len(classes) > 2:
        yield from _wrap_line("classes", _format_list(classes))
    train_count, test_count = len(objective.train), len(objective.test)
    split_text = f" ({train_count:,} to train, {test_count:,} to test)" if test_count else ""
    yield "rows", f"{len(dataset):,} used{split_text}, {len(dataset.skipped_rows):,} skipped"
    if table is not None:
        for row in dataset.skipped_rows[:MAX_SKIP_REASONS].tolist():
            location = f"{table.line_unit} {table.get_line_number(row):,}"
            yield "", f"{location}: {table.get_skip_reason(row, dataset)}"
        if len(dataset.skipped_rows) > MAX_SKIP_REASONS:
            yield "", f"and {len(dataset.skipped_rows) - MAX_SKIP_REASONS:,} more"
    model_options = [
        f"{option.name} {option.format_value(value)}"
        for option in experiment.model.options
        if (value := experiment.get_value(option.name)) != option.default
        or option.name in ("layers", "activation")
    ]
    # The option value `network` would suggest an MLP.
    model_name = NEURON.label.lower() if experiment.model is NEURON else experiment.model.name
    loss_text, scale_text = f"loss {objective.loss_spec.name}", f"scale {objective.scale}"
    yield "model", ", ".join([model_name, *model_options, loss_text, scale_text])
    if isinstance(objective, Penalized) and (objective.l1 or objective.l2):
        weights = {"l1": objective.l1, "l2": objective.l2}
        terms = [f"{name} {_format_value(weight)}" for name, weight in weights.items() if weight]
        yield "penalty", ", ".join(terms)


def _describe_column(column: XColumn) -> str:
    if column.labels:
        return f"{column.name} ({len(column.labels)} values, compared with {column.labels[0]})"
    return column.name + (" (dates, as days since 1970-01-01)" if column.is_date else "")


def _iter_note_lines(run: Run) -> Iterator[ReportLine]:
    dataset, objective = run.setup.dataset, run.objective
    if dataset and isinstance(objective, Supervised):
        for note in (*dataset.notes, *objective.notes):
            yield from _wrap_line("note", note)


def _describe_training(run: Run) -> Iterator[ReportLine]:
    experiment, config = run.setup.experiment, run.config

    def format_auto_suffix(name: str) -> str:
        return " (auto)" if experiment.get_value(name, run.run_index) == AUTO else ""

    if len(experiment.run_configs) > 1:
        yield "run", experiment.get_run_name(run.run_index)
    if (epochs := run.epochs) is None:
        yield "path", f"external, {format_count(run.steps, 'step')}"
        return
    if experiment.has_data:
        method = experiment.get_value("method", run.run_index)
        size_text = f" of {format_count(run.batches.size, 'row')}" if method == "minibatch" else ""
        yield "method", method + size_text + (f", order {config.order}" if method != "batch" else "")
    yield "optimizer", config.optimizer.name
    if config.bug:
        yield "mistake", experiment.get_value("mistake", run.run_index)
    schedule_text = f", {config.schedule.name} schedule" if config.schedule.name != "constant" else ""
    has_limit = run.lr_limit and run.lr_limit > 0 and not run.batches.is_noisy
    limit_text = f"; stable below {format_number(round_down(run.lr_limit or 0, 4))}" if has_limit else ""
    lr_text = _format_value(config.lr) + format_auto_suffix("lr") + schedule_text + limit_text
    yield (
        "learning rate",
        "set by a line search at each step" if config.optimizer.has_line_search else lr_text,
    )
    epochs_text = f"{epochs:,.0f}" if epochs.is_integer() else format_number(epochs)
    yield "epochs", f"{epochs_text}{format_auto_suffix('epochs')}, {format_count(run.steps, 'step')}"


def _describe_parameters(run: Run) -> Iterator[ReportLine]:
    """Yield the parameter lines; a long list is cut to the first ones and the last (any intercept)."""
    names, params, optimum = run.objective.parameter_names, run.params, run.optimum
    # A network's individual weights are uninformative.
    if len(names) > MAX_LISTED_ITEMS and not run.objective.has_known_minima:
        yield "parameters", f"{len(names):,}; --json lists them"
        return
    date_indices = _find_date_features(run)
    indices = [*range(min(len(names), MAX_LISTED_ITEMS) - 1), len(names) - 1]
    values = [_format_value(params[index]) + " per day" * (index in date_indices) for index in indices]
    for index, value in zip(indices, values, strict=True):
        if index >= MAX_LISTED_ITEMS:
            yield "…", f"{len(names) - MAX_LISTED_ITEMS:,} more; --json lists them"
        optimum_text = f"   optimum {_format_value(optimum[index])}" if optimum else ""
        yield names[index], (value.ljust(max(map(len, values))) + optimum_text).rstrip()


def _find_date_features(run: Run) -> set[int]:
    """Return the indices of the parameters that are coefficients of date features."""
    dataset, objective = run.setup.dataset, run.objective
    if (
        not (dataset and isinstance(objective, Supervised) and objective.is_convex)
        or objective.output_count > 1
    ):
        return set()
    date_flags = (column.is_date for column in dataset.x_columns for _ in column.feature_names)
    return {index for index, is_date in enumerate(date_flags) if is_date}


def _describe_result(run: Run) -> Iterator[ReportLine]:
    predictor = run.objective if isinstance(run.objective, Predictor) else None
    yield "train loss" if predictor else "loss", _format_value(run.train_loss())
    if (test_loss := run.test_loss()) is not None:
        yield "test loss", _format_value(test_loss)
    if predictor and (train_score := predictor.compute_score(run.get_points(-1))) is not None:
        test_score = predictor.compute_score(run.get_points(-1), test=True)
        if predictor.class_count:
            test_text = (
                "" if test_score is None else f", {format_number(100 * test_score)} % of the test rows"
            )
            yield "accuracy", f"{format_number(100 * train_score)} % of the training rows{test_text}"
        else:
            test_text = "" if test_score is None else f"; {_format_value(test_score)} on the test rows"
            yield "R²", _format_value(train_score) + test_text
    if run.fix:
        yield "fix", format_flags(run.fix)


def _format_scoreboard(runs: Sequence[Run], selected_index: int) -> str:
    def format_cell(value: float | None) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else _format_value(value)

    scores = [score_run(run) for run in runs]
    names = [
        ("* " if run.run_index == selected_index else "  ") + run.setup.experiment.get_run_name(run.run_index)
        for run in runs
    ]
    text_columns = {
        "  run": [strip_control_characters(name) for name in names],
        "status": [run_score.status for run_score in scores],
    }
    numeric_columns: dict[str, Sequence[float | None]] = {
        "learning rate": [run.lr for run in runs],
        "steps": [run.steps for run in runs],
        "converges at step": [run_score.steps for run_score in scores],
        "rows seen": [run_score.rows if runs[0].setup.dataset else None for run_score in scores],
        "loss": [run_score.train_loss for run_score in scores],
        "test loss": [run_score.test_loss for run_score in scores],
    }
    nonempty_columns = {
        title: values
        for title, values in numeric_columns.items()
        if any(value is not None for value in values)
    }
    columns = [[title, *cells] for title, cells in text_columns.items()]
    columns += [[title, *map(format_cell, values)] for title, values in nonempty_columns.items()]
    padded_columns = [
        [
            (str.ljust if index < len(text_columns) else str.rjust)(text, max(map(len, column)))
            for text in column
        ]
        for index, column in enumerate(columns)
    ]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded_columns, strict=True))
