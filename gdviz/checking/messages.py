"""User-facing messages of a check."""

from collections.abc import Sequence

import numpy as np

from gdviz.checking.matching import Match
from gdviz.experiment.runs.run import Run
from gdviz.models.common.capabilities import Supervised
from gdviz.utils.arrays import Floats
from gdviz.utils.formatting import format_count, format_number

MAX_LISTED_PARAMETERS = 6
DEFAULT_DIGITS = 6
OTHER_CAUSES_HINT = (
    "If your loop scales the data, or uses batches, momentum or a penalty, say so and check again."
)


def describe_correct(match: Match, run: Run) -> str:
    """Return the message for steps that match correct descent, followed by the diagnosis of `run`."""
    sentences = [
        f"All {format_count(match.matched_count, 'row')} are correct descent.",
        *_describe_interpretation(match),
    ]
    if "optimizer" in match.trial.hypothesis.options:
        sentences.append("Your loop applies the L1 penalty by soft thresholding, as proximal does.")
    return f"{' '.join(sentences)}\n{run.diagnosis.heading}. {run.message}"


def describe_bugs(matches: Sequence[Match], reference_match: Match) -> str:
    """Return the message for the bugs in `matches`, with the buggy and the correct code of the first."""
    first_bug, *other_bugs = (match.trial.hypothesis.bug for match in matches)
    assert first_bug is not None
    row_text = format_count(matches[0].matched_count, "row")
    lines = [
        f"{first_bug.description} With that bug, gdviz reproduces all {row_text}; "
        f"correct descent differs from row {reference_match.matched_count:,} on.",
        f"    wrong:  {first_bug.variant.buggy_code}",
        f"    right:  {first_bug.bug.correct_code}",
    ]
    if other_bugs:
        lines.append(f"These steps cannot tell {first_bug.bug.name} from:")
        lines += [
            f"    {other_bug.bug.name}:  {other_bug.description}" for other_bug in other_bugs if other_bug
        ]
    return "\n".join([*lines, " ".join(_describe_interpretation(matches[0]))]).strip()


def describe_unexplained(match: Match, reference_run: Run, alternative_match: Match | None) -> str:
    """Return the message for steps that no hypothesis matches, detailing the first mismatched row."""
    trial, row = match.trial, match.matched_count
    observed, step = trial.observed, int(trial.steps[row])
    lines = [
        f"Row {row:,} differs from correct descent, and no mistake that gdviz knows gives all your steps."
    ]
    if len(observed.points) > 1 and not observed.first_moved_row:
        lines.append(
            "Your parameters never change. Look for an update that is not assigned, or an integer array."
        )
    observed_point = (
        observed.points[row]
        if row < len(observed.points)
        else np.full(reference_run.objective.parameter_count, np.nan)
    )
    if row and (gap := step - int(trial.steps[row - 1])) > 1:
        lines.append(f"It comes {gap:,} steps after the row before. This is the last of them.")
    if step <= reference_run.steps:
        lines += _describe_step_arithmetic(reference_run, step, observed_point, observed.is_unscaled)
    else:
        lines.append(f"Correct descent has diverged by step {reference_run.steps:,}.")
    if trial.lr is None:
        origin_text = "it was taken from your first steps" if match.lr else "gdviz chose one"
        lines.append(f"No learning rate was given, so {origin_text}.")
    return "\n".join(
        [*lines, _describe_alternative(alternative_match) if alternative_match else OTHER_CAUSES_HINT]
    )


def _describe_alternative(match: Match) -> str:
    start = _format_values(match.trial.hypothesis.objective.transform.to_data(match.start))
    return f"They are correct descent from ({start}) at a learning rate of {format_number(match.lr or 0)}."


def _describe_interpretation(match: Match) -> list[str]:
    hypothesis, observed, steps = match.trial.hypothesis, match.trial.observed, match.trial.steps
    sentences = _describe_lr_or_convention(match)
    if match.first_approximate_row is not None:
        sentences.append(
            f"This run amplifies rounding error, so from row {match.first_approximate_row:,} on it can agree "
            "only approximately."
        )
    notes = []
    if observed.columns[-1] < observed.columns[0]:
        notes.append(f"have the {hypothesis.objective.parameter_names[-1]} first")
    if (stride := int(np.median(np.diff(steps)))) > 1:
        notes.append(f"are {stride:,} steps apart")
    if steps[0]:
        notes.append(
            f"begin {format_count(steps[0], 'step')} after the start ({_format_values(match.start)})"
        )
    if len(observed.points) < observed.row_count:
        notes.append(f"overflow at row {len(observed.points):,}")
    return [*sentences, f"Your rows {', and '.join(notes)}."] if notes else sentences


def _describe_lr_or_convention(match: Match) -> list[str]:
    hypothesis, lr = match.trial.hypothesis, match.lr or 0
    convention, objective = hypothesis.convention, hypothesis.objective
    is_proportional = hypothesis.config.optimizer.is_proportional
    if match.trial.lr is None:
        lr_text = f"The learning rate is {format_number(lr)}"
        if not (convention.description and is_proportional):
            return [f"{lr_text}."]
        if isinstance(objective, Supervised) and objective.loss_spec.name == "mse":
            return [f"{lr_text}, or {format_number(2 * lr)} if your loss is halved."]
        return [f"{lr_text}, for {convention.description}."]
    if not convention.loss and convention.factor == 1:
        return []
    equivalent_lr = hypothesis.convert_lr(lr)
    equivalent_text = (
        f"; gdviz reproduces it with a learning rate of {format_number(equivalent_lr)}"
        if equivalent_lr != lr
        else ""
    )
    return [f"You use {convention.description}. That is a convention, not a mistake{equivalent_text}."]


def _describe_step_arithmetic(
    reference_run: Run, step: int, observed_point: Floats, is_unscaled: bool
) -> list[str]:
    """Return the arithmetic of `step` in the optimizer's space, with enough digits to show the mismatch."""
    names, point_after = reference_run.objective.parameter_names, reference_run.get_points(step)
    with np.errstate(all="ignore"):
        relative_errors = np.nan_to_num(
            np.abs(point_after - observed_point) / (np.abs(point_after) + np.abs(observed_point))
        )
    digits = int(np.clip(2 - np.log10(max(relative_errors.max(), 1e-15)), DEFAULT_DIGITS, 15))
    listed_indices = np.sort(np.argsort(-relative_errors, kind="stable")[:MAX_LISTED_PARAMETERS])

    def format_value(value: float) -> str:
        return format_number(value, digits) if np.isfinite(value) else "NaN"

    def format_line(j: int, prefix: str) -> str:
        expected, actual = format_value(point_after[j]), format_value(observed_point[j])
        return f"    {names[j]}:  {prefix} {expected}, you have {actual}"

    if not step:
        return [format_line(j, "the start is") for j in listed_indices]
    point_before = reference_run.get_points(step - 1)
    chunk = next(reference_run.replay_steps(step - 1, 1))
    objective = reference_run.objective
    g, lr = chunk.gradients[0], chunk.lrs[0]
    row_count = reference_run.batches.count_rows_seen(step) - reference_run.batches.count_rows_seen(step - 1)
    source_text = (
        f" of the {objective.loss_spec.name} loss on {format_count(row_count, 'row')}"
        if isinstance(objective, Supervised)
        else ""
    )
    units_text = ", in scaled units" if is_unscaled else ""
    origin_text = f"Step {step:,} starts from ({_format_values(point_before, digits)}){units_text}"
    lines = [f"{origin_text}, where the gradient{source_text} is ({_format_values(g, digits)}):"]
    optimizer, lr_text = reference_run.config.optimizer, format_value(lr)
    for j in listed_indices:
        before_text = format_value(point_before[j])
        if optimizer.name == "plain" and not reference_run.config.clip:
            arithmetic_text = f"{before_text} − {lr_text} × ({format_value(g[j])}) ="
        else:
            arithmetic_text = f"{optimizer.label} at a learning rate of {lr_text} takes {before_text} to"
        lines.append(format_line(j, arithmetic_text))
    return lines


def _format_values(values: Floats, digits: int = DEFAULT_DIGITS) -> str:
    suffix = ", …" if len(values) > MAX_LISTED_PARAMETERS else ""
    return ", ".join(format_number(value, digits) for value in values[:MAX_LISTED_PARAMETERS]) + suffix
