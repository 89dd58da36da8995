"""Machine-checkable claims that a lesson makes about its runs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gdviz.analysis.inspection.backpropagation import BackpropTrace
from gdviz.analysis.inspection.step import Explanation
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.documents.serialization import JsonObject, get_typed_value, make_value_error
from gdviz.experiment.experiment import Experiment, omit_keys
from gdviz.experiment.options import OPTIONS
from gdviz.experiment.runs.comparison import score_run
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.models.common.capabilities import LinearTerms, Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.capabilities import Predictor
from gdviz.optimizers import OPTIMIZERS
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_number
from gdviz.utils.option_types import MAX_MAGNITUDE, Number
from gdviz.utils.progress import report_progress

RELATIVE_TOLERANCE_OPTION = Number(
    "within", "Within", 0.0, "The relative tolerance of a claimed number.", high=1
)
MAX_CLAIM_VALUES = 100  # per claimed list
MAX_LISTED_VALUES = 12  # list items shown in the message for a false claim
# Lesson files are unversioned, so a claim also matches the status reported by releases before 3.0.
LEGACY_STATUSES = {"no-minimum": "diverged", "early-stopped": "converged"}
# A claim may cite a generated run name with these labels from before 3.0, keyed by the current label.
LEGACY_LABELS = {OPTIMIZERS["plain"].label: "Plain", OPTIONS["path"].label: "Given steps"}


def _explain_next_step(run: Run, step: int) -> Explanation:
    return run.explain(min(step, run.steps - 1))


def _measure_distance(run: Run, steps: int | slice) -> float | None:
    """Return the distance to the best minimum in the optimizer's space; the RMS if `steps` is a slice."""
    best_point = run.best_point
    if best_point is None:
        return None
    return float(np.sqrt(np.mean(np.sum((run.get_points(steps) - best_point) ** 2, axis=-1))))


def _find_min_loss_step(losses: Floats | None) -> int | None:
    return None if losses is None else int(losses.argmin())


def _replace_none_with_never(count: float | None) -> float | str:
    return "never" if count is None else count


def _measure_score(run: Run, step: int, test: bool = False) -> float | None:
    objective = run.objective
    return objective.compute_score(run.get_points(step), test) if isinstance(objective, Predictor) else None


def _count_rows(run: Run, _: int, test: bool = False) -> int | None:
    objective = run.objective
    return len(objective.test if test else objective.train) if isinstance(objective, Supervised) else None


def _get_linear_weights(run: Run, params: Sequence[float] | None) -> Floats | None:
    """Return the weights in `params` without the intercepts, or None unless the model is linear."""
    objective = run.objective
    if params is None or not (isinstance(objective, LinearTerms) and objective.is_convex):
        return None
    return np.array(params)[: objective.weight_count]


def _measure_max_weight(run: Run, step: int) -> float | None:
    weights = _get_linear_weights(run, run.params_at(step).tolist())
    return None if weights is None else float(np.abs(weights).max())


def _count_zero_weights(run: Run, _: int) -> int | None:
    weights = _get_linear_weights(run, run.optimum)
    return None if weights is None else int(np.sum(weights == 0))


def _measure_gradient_ratio(run: Run, step: int) -> float | None:
    """Return the ratio of the last layer's RMS gradient to the first layer's at `step`."""
    if not isinstance(network := run.objective, Layered):
        return None
    first_layer_rms, *_, last_layer_rms = network.compute_layer_gradient_rms(run.get_points([step]))[0]
    return float(last_layer_rms / first_layer_rms)


MEASURES: dict[str, Callable[[Run, int], Any]] = {
    "status": lambda run, _: run.status,
    "cause": lambda run, _: run.diagnosis.cause or "none",
    "parameters": lambda run, _: run.objective.parameter_count,
    "steps": lambda run, _: run.steps,
    "arrival": lambda run, _: _replace_none_with_never(score_run(run).steps),
    "arrival_rows": lambda run, _: _replace_none_with_never(score_run(run).rows),
    "optimum": lambda run, _: run.optimum,
    "lowest_loss": lambda run, _: min((minimum.loss for minimum in run.objective.minima), default=None),
    "lr_limit": lambda run, _: run.lr_limit,
    "condition_number": lambda run, _: run.condition_number,
    "train_rows": _count_rows,
    "test_rows": partial(_count_rows, test=True),
    "best_test_step": lambda run, _: _find_min_loss_step(run.test_loss(np.arange(run.steps + 1))),
    "rises": lambda run, _: int(np.sum(np.diff(run.train_loss(np.arange(run.steps + 1))) > 0)),
    "params": lambda run, step: run.params_at(step).tolist(),
    "largest_weight": _measure_max_weight,
    "zero_weights": _count_zero_weights,
    "train_loss": lambda run, step: run.train_loss(step),
    "test_loss": lambda run, step: run.test_loss(step),
    "fit": _measure_score,
    "test_fit": partial(_measure_score, test=True),
    "distance": _measure_distance,
    "spread": lambda run, step: _measure_distance(run, slice(step - step // 10, step + 1)),
    "batch_rows": lambda run, step: _explain_next_step(run, step).batch_size if run.steps else None,
    "gradient": lambda run, step: _explain_next_step(run, step).gradient.tolist() if run.steps else None,
    "move": lambda run, step: _explain_next_step(run, step).update.tolist() if run.steps else None,
    "gradient_ratio": _measure_gradient_ratio,
}
# Measured for the row and weight selected in the network inspector.
BACKPROP_MEASURES: dict[str, Callable[[BackpropTrace], list[float]]] = {
    "sums": lambda backprop: np.concatenate(backprop.preactivations[1:]).tolist(),
    "values": lambda backprop: np.concatenate(backprop.activations[1:]).tolist(),
    "chain": lambda backprop: [*(factor.value for factor in backprop.factors), backprop.gradient],
}


def _evaluate_measure(measure: str, run: Run, step: int, view: View) -> Any:
    if measure in MEASURES:
        return MEASURES[measure](run, step)
    if not (isinstance(run.objective, Layered) and run.steps):
        return None
    explanation = _explain_next_step(run, step)
    backprop = explanation.trace_backpropagation(
        view.weight % run.objective.parameter_count, view.row % explanation.batch_size
    )
    return BACKPROP_MEASURES[measure](backprop)


def is_close(actual: float, expected: float, relative_tolerance: float = 0.0) -> bool:
    """Return whether `actual` is within `relative_tolerance` of `expected`.

    If `relative_tolerance` is 0, the tolerance is half a unit in the last digit of `expected`.
    """
    digit_unit = 10.0 ** int(Decimal(repr(expected)).as_tuple().exponent)
    return abs(actual - expected) <= (relative_tolerance * abs(expected) or digit_unit / 2 * (1 + 1e-9))


def is_number(value: object) -> bool:
    """Return whether `value` is an int or float, not a bool, of magnitude below `MAX_MAGNITUDE`."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < MAX_MAGNITUDE


class Bounds(NamedTuple):
    """An open interval, for measures that vary with the seed, as in network training."""

    above: float = -math.inf
    below: float = math.inf

    def __str__(self) -> str:
        return " and ".join(
            f"{side} {_format_value(bound)}" for side, bound in self._asdict().items() if is_number(bound)
        )


@dataclass(frozen=True)
class Claim:
    """A claim that a measure of one run matches `value`.

    If `value` is None, the measure must increase strictly across `run_indices`.
    """

    measure: str
    run_indices: tuple[int, ...]
    step: int | None = None  # None for the last step
    value: str | Bounds | tuple[float, ...] | None = None
    relative_tolerance: float = 0.0

    def is_satisfied_by(self, measurements: Sequence[Any]) -> bool:
        """Return whether the claim holds for `measurements`, one per entry of `run_indices`."""
        if self.value is None:
            numbers = [math.inf if value == "never" else value for value in measurements]
            is_numeric = all(isinstance(number, int | float) for number in numbers)
            return is_numeric and all(lower < higher for lower, higher in pairwise(numbers))
        if isinstance(self.value, str) or isinstance(measurements[0], str | None):
            return self.value in (measurements[0], LEGACY_STATUSES.get(str(measurements[0]), measurements[0]))
        actual = np.ravel(measurements[0]).tolist()
        if isinstance(self.value, Bounds):
            return all(self.value.above < number < self.value.below for number in actual)
        return len(actual) == len(self.value) and all(
            is_close(number, expected, self.relative_tolerance)
            for number, expected in zip(actual, self.value, strict=True)
        )


def parse_claims(tables: list[Any], experiment: Experiment) -> tuple[Claim, ...]:
    """Parse the TOML `tables` into claims about the runs of `experiment`."""
    if not all(isinstance(table, dict) for table in tables):
        raise make_value_error("claims", 'a list of tables such as { status = "converged" }', tables)
    run_indices = range(len(experiment.run_configs))
    names = [experiment.get_run_name(run_index) for run_index in run_indices]
    legacy_names = [_get_legacy_run_name(experiment, run_index) for run_index in run_indices]
    return tuple(claim for table in tables for claim in _parse_claim_table(table, names, legacy_names))


def _get_legacy_run_name(experiment: Experiment, run_index: int) -> str:
    generated_name = experiment.get_run_name(run_index)
    for label, legacy_label in LEGACY_LABELS.items():
        generated_name = generated_name.replace(label, legacy_label)
    return experiment.run_configs[run_index].name or generated_name


def _parse_claim_table(mapping: JsonObject, names: list[str], legacy_names: list[str]) -> list[Claim]:
    def find_run_index(name: object) -> int:
        if name not in (*legacy_names, *names):
            raise InputError(f"A claim names the run {name!r:.60}, but the runs are: {', '.join(names)}.")
        return (legacy_names if name in legacy_names else names).index(str(name))

    step = get_typed_value(mapping, "step", 0) if "step" in mapping else None
    if "rising" in mapping:
        run_indices = tuple(map(find_run_index, get_typed_value(mapping, "runs", list[Any]())))
        if len(run_indices) < 2 or omit_keys(mapping, {"rising", "runs", "step"}):
            raise InputError(
                "A claim with 'rising' needs two or more 'runs', and allows only 'step' besides."
            )
        return [Claim(_validate_measure(get_typed_value(mapping, "rising", "")), run_indices, step)]
    run_index = find_run_index(mapping["run"]) if "run" in mapping else 0
    relative_tolerance = float(RELATIVE_TOLERANCE_OPTION.parse(mapping.get("within", 0)))
    if not (values := omit_keys(mapping, {"run", "step", "within"})):
        raise InputError("A claim must name something to measure, such as status or params.")
    return [
        Claim(
            _validate_measure(name), (run_index,), step, _parse_claim_value(name, value), relative_tolerance
        )
        for name, value in values.items()
    ]


def _validate_measure(name: str) -> str:
    if name not in (measure_names := [*MEASURES, *BACKPROP_MEASURES]):
        raise InputError(f"A claim cannot measure {name!r:.60}. It can measure: {', '.join(measure_names)}.")
    return name


def _parse_claim_value(measure: str, value: Any) -> str | Bounds | tuple[float, ...]:
    numbers = value if isinstance(value, list) else [value]
    if isinstance(value, str):
        return value
    if (
        isinstance(value, dict)
        and value
        and all(key in Bounds._fields and is_number(value[key]) for key in value)
    ):
        return Bounds(**value)
    if 1 <= len(numbers) <= MAX_CLAIM_VALUES and all(map(is_number, numbers)):
        return tuple(numbers)
    raise make_value_error(
        measure, "text, a number, a list of numbers, or bounds such as { above = 0.9 }", value
    )


def iter_false_claims(document: Document, claims: Sequence[Claim]) -> Iterator[str]:
    """Train the runs of `document` and yield a message for each of `claims` that does not hold."""
    experiment = document.experiment
    setup = Setup.from_experiment(experiment)
    runs = [Run(setup, index) for index in range(len(experiment.run_configs))]

    @cache
    def measure_run(measure: str, index: int, step: int | None) -> Any:
        run = runs[index]
        while run.stop_reason is None:
            run.run_chunk()
            report_progress()
        step = run.steps if step is None else step
        with np.errstate(all="ignore"):
            return _evaluate_measure(measure, run, step, document.view) if 0 <= step <= run.steps else None

    for claim in claims:
        report_progress()
        measurements = [measure_run(claim.measure, index, claim.step) for index in claim.run_indices]
        if not claim.is_satisfied_by(measurements):
            run_names = ", ".join(experiment.get_run_name(index) for index in claim.run_indices)
            step_text = "" if claim.step is None else f" at step {claim.step:,}"
            expected = "rising" if claim.value is None else _format_value(claim.value)
            yield f"{run_names}: {claim.measure}{step_text} is {_format_value(measurements)}, not {expected}."


def _format_value(value: Any) -> str:
    if isinstance(value, Bounds):
        return str(value)
    if isinstance(value, list | tuple):
        suffix = ", …" if len(value) > MAX_LISTED_VALUES else ""
        return ", ".join(map(_format_value, value[:MAX_LISTED_VALUES])) + suffix
    return "undefined" if value is None else value[:60] if isinstance(value, str) else format_number(value, 6)
