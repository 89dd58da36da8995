"""Common student bugs in a gradient descent loop, which gdviz can inject and detect.

Each entry of `BUGS` sets fields of `BugFlags`. `take_buggy_step` implements all fields, so a check tries
every bug after a single compilation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gdviz.models.common.capabilities import LinearTerms
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.capabilities import Predictor
from gdviz.training.bugs.kernels import (
    BIAS_CORRECTION_NAMES,
    FROZEN_PHASE,
    MEAN_X,
    NO_X,
    BugFlags,
    build_bug_args,
    get_penalty_weights,
    take_buggy_step,
)
from gdviz.training.config import TrainingConfig
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import Number


class BugVariant(NamedTuple):
    """One variant of a bug."""

    buggy_code: str  # NumPy source
    flags: BugFlags
    detail: str = ""  # distinguishes it from the other variants


class Requirement(NamedTuple):
    """A precondition of a bug, with its description for error messages."""

    is_met: Callable[[BaseObjective, TrainingConfig], object]
    description: str


@dataclass(frozen=True)
class Bug:
    """A bug that can be injected into a run, with its variants and requirements."""

    name: str
    label: str
    description: str
    correct_code: str  # NumPy source
    build_variants: Callable[[Sequence[str]], list[BugVariant]]  # takes the parameter names
    requirements: tuple[Requirement, ...] = ()
    variants_help: str = ""  # one sentence on the variants, if there are several

    @property
    def settings(self) -> tuple[Number, ...]:
        """The `variant` option if the bug has several variants, else empty."""
        return (
            (Number("variant", "Variant", 1, self.variants_help, 1, 1e6, is_integer=True),)
            if self.variants_help
            else ()
        )

    def find_unmet_requirement(self, objective: BaseObjective, config: TrainingConfig) -> str:
        """Return the first requirement that `objective` and `config` do not meet, as text, or ""."""
        return next(
            (
                requirement.description
                for requirement in (REQUIRES_PER_COORDINATE, *self.requirements)
                if not requirement.is_met(objective, config)
            ),
            "",
        )

    def inject(self, objective: BaseObjective, config: TrainingConfig, variant: int = 1) -> InjectedBug:
        """Return the 1-based `variant` of this bug; raise InputError if it is inapplicable or too large."""
        if unmet_requirement := self.find_unmet_requirement(objective, config):
            raise InputError(f"The mistake {self.name} needs {unmet_requirement}.", "mistake")
        variants = self.build_variants(objective.parameter_names)
        if variant > len(variants):
            raise InputError(f"variant must be at most {len(variants):,} here, got {variant:,}.", "variant")
        return InjectedBug(self, variant, variants[variant - 1])


@dataclass(frozen=True)
class InjectedBug:
    """A bug variant, the `StepOverride` in `TrainingConfig.bug`."""

    bug: Bug
    variant_number: int
    variant: BugVariant

    step_fn = staticmethod(take_buggy_step)
    extra_state_rows = 2
    needs_raw_rows = True

    @property
    def label(self) -> str:
        return self.bug.label

    @property
    def description(self) -> str:
        """The bug's description, with the variant's detail."""
        detail = self.variant.detail
        return f"{self.bug.description.removesuffix('.')} ({detail})." if detail else self.bug.description

    def build_step_args(self, objective: BaseObjective, config: TrainingConfig) -> Any:
        """Return the flags and context that `take_buggy_step` reads from its settings."""
        return build_bug_args(self.variant.flags, objective, config)


def _is_linear(objective: BaseObjective, config: TrainingConfig) -> bool:
    return (
        isinstance(objective, Predictor)
        and isinstance(objective, LinearTerms)
        and objective.is_convex
        and objective.class_count <= 2
        and objective.has_intercept
    )


REQUIRES_PER_COORDINATE = Requirement(
    lambda _, config: config.optimizer.is_per_coordinate, "an optimizer that uses a learning rate"
)
REQUIRES_MULTIPLE_PARAMETERS = Requirement(
    lambda objective, _: objective.parameter_count > 1, "two parameters or more"
)
REQUIRES_MULTIPLE_ROWS = Requirement(
    lambda objective, config: objective.sample_count and config.batch_size != 1, "several rows in each step"
)
REQUIRES_LINEAR_MODEL = Requirement(_is_linear, "linear or two-class logistic regression, with an intercept")
REQUIRES_SQUARED_OR_LOG_LOSS = Requirement(
    lambda objective, _: (
        (isinstance(objective, LinearTerms) and objective.is_least_squares)
        or (isinstance(objective, Predictor) and objective.class_count)
    ),
    "a squared loss or cross-entropy",
)
REQUIRES_PENALTY = Requirement(
    lambda objective, _: get_penalty_weights(objective).any(), "a penalty, l1 or l2, and no whitening"
)
REQUIRES_ADAM = Requirement(
    lambda _, config: BIAS_CORRECTION_NAMES[0] in config.optimizer.state_names, "Adam or one of its variants"
)


def _make_single_variant(buggy_code: str, **fields: Any) -> Callable[[Sequence[str]], list[BugVariant]]:
    return lambda names: [BugVariant(buggy_code, BugFlags(**fields))]


def _describe_weights(names: Sequence[str]) -> str:
    """Return a phrase for all of `names` except the last."""
    return f"the {names[0]}" if len(names) == 2 else "the weights"


def _build_sequential_variants(names: Sequence[str]) -> list[BugVariant]:
    weight_count = len(names) - 1
    loop_code = "for j in range(len(theta)): theta[j] -= lr * gradient(theta)[j]"
    variants = [
        BugVariant(
            "w -= lr * dw(w, b); b -= lr * db(w, b)",
            BugFlags((0,) * weight_count + (1,)),
            f"{_describe_weights(names)} first",
        ),
        BugVariant(
            "b -= lr * db(w, b); w -= lr * dw(w, b)",
            BugFlags((1,) * weight_count + (0,)),
            f"the {names[-1]} first",
        ),
        BugVariant(loop_code, BugFlags(tuple(range(weight_count + 1))), f"one by one, the {names[-1]} last"),
        BugVariant(
            loop_code, BugFlags((*range(1, weight_count + 1), 0)), f"one by one, the {names[-1]} first"
        ),
    ]
    return variants if weight_count > 1 else variants[:2]


def _build_swapped_variants(names: Sequence[str]) -> list[BugVariant]:
    indices, last_index = tuple(range(len(names))), len(names) - 1
    orders = {
        indices[::-1]: ("g[::-1]", "in reverse"),
        (*indices[1:], 0): ("np.roll(g, -1)", "shifted back by one"),
        (last_index, *indices[:-1]): ("np.roll(g, 1)", "shifted on by one"),
        (*indices[-3::-1], last_index, last_index - 1): (
            "g[::-1]",
            f"in reverse, counting the {names[-1]} first",
        ),
    }
    if len(names) == 2:
        return [BugVariant("w, b = w - lr * db, b - lr * dw", BugFlags(gradient_indices=(1, 0)))]
    return [
        BugVariant(f"theta -= lr * {g}", BugFlags(gradient_indices=order), detail)
        for order, (g, detail) in orders.items()
    ]


def _build_frozen_variants(names: Sequence[str]) -> list[BugVariant]:
    def make_variant(frozen_indices: Sequence[int], buggy_code: str, detail: str) -> BugVariant:
        return BugVariant(
            buggy_code,
            BugFlags(tuple(FROZEN_PHASE if j in frozen_indices else 0 for j in range(len(names)))),
            detail,
        )

    weight_indices = range(len(names) - 1)
    return [
        make_variant([len(weight_indices)], "w = w - lr * dw", f"the {names[-1]}"),
        make_variant(weight_indices, "b = b - lr * db", _describe_weights(names)),
        *(
            make_variant([j], f"g[{j}] = 0; theta -= lr * g", f"the weight of {names[j]}")
            for j in weight_indices
            if weight_indices[1:]
        ),
    ]


def _build_skipped_row_variants(names: Sequence[str]) -> list[BugVariant]:
    return [
        BugVariant(
            buggy_code,
            BugFlags(
                skips_first_row=is_first, skips_last_row=not is_first, averages_used_rows=averages_used_rows
            ),
            f"the {end}{suffix}",
        )
        for averages_used_rows, suffix in ((False, ""), (True, ", with the mean taken of the rest"))
        for is_first, end, buggy_code in (
            (True, "first", "for i in range(1, n):"),
            (False, "last", "for i in range(n - 1):"),
        )
    ]


BUGS = {
    bug.name: bug
    for bug in (
        Bug(
            "uphill",
            "Wrong sign",
            "The gradient is added instead of subtracted, so each step increases the loss.",
            "theta = theta - lr * g",
            _make_single_variant("theta = theta + lr * g", is_ascent=True),
        ),
        Bug(
            "sequential",
            "Sequential update",
            "One parameter is updated before the other's gradient is taken.",
            "w, b = w - lr * dw(w, b), b - lr * db(w, b)",
            _build_sequential_variants,
            (REQUIRES_MULTIPLE_PARAMETERS,),
            "1 updates the weights first, 2 the intercept; 3 and 4 update several weights one by one.",
        ),
        Bug(
            "stale",
            "Stale gradient",
            "The predictions are computed once, outside the loop, so the gradient never changes.",
            "for t in range(steps): predicted = X @ theta; ...",
            _make_single_variant("predicted = X @ theta; for t in range(steps): ...", is_stale=True),
        ),
        Bug(
            "accumulated",
            "No gradient reset",
            "The gradient is never reset to zero, so each step also repeats the steps before it.",
            "g = gradient(theta)",
            lambda names: [
                BugVariant("g += gradient(theta)", BugFlags(accumulates=True)),
                BugVariant(
                    "g += X.T @ error; g /= n",
                    BugFlags(accumulates=True, divides_accumulator=True),
                    "the old gradient is also divided by the row count",
                ),
            ],
            variants_help="1 keeps the old gradient; 2 divides it by the row count, with the new sum.",
        ),
        Bug(
            "broadcast",
            "Broadcasting",
            "Shapes (n, 1) and (n,) meet, so NumPy compares each prediction with every y.",
            "error = predicted.ravel() - y.ravel()",
            lambda names: [
                BugVariant(
                    "error = predicted - y  # shape (n, n)",
                    BugFlags(uses_mean_y=True),
                    "x is shaped like the predictions",
                ),
                BugVariant(
                    "error = predicted - y  # shape (n, n)", BugFlags(x_factor=MEAN_X), "x is shaped like y"
                ),
            ],
            (REQUIRES_LINEAR_MODEL, REQUIRES_SQUARED_OR_LOG_LOSS, REQUIRES_MULTIPLE_ROWS),
            "In 1, x has the shape of the predictions; in 2, that of y.",
        ),
        Bug(
            "missing-x",
            "Missing x",
            "The slope's gradient lacks its factor x, so it is the same as the intercept's.",
            "dw = 2 * np.mean(error * x)",
            _make_single_variant("dw = 2 * np.mean(error)", x_factor=NO_X),
            (REQUIRES_LINEAR_MODEL,),
        ),
        Bug(
            "swapped",
            "Swapped gradients",
            "Each parameter gets the other's gradient.",
            "w, b = w - lr * dw, b - lr * db",
            _build_swapped_variants,
            (REQUIRES_MULTIPLE_PARAMETERS,),
            "With over two parameters, 1 and 4 reverse the gradient, and 2 and 3 shift it by one index.",
        ),
        Bug(
            "last-row",
            "Last row only",
            "The loop over the rows has = for +=, so only the last row counts.",
            "g += error[i] * X[i]",
            _make_single_variant("g = error[i] * X[i]", uses_only_last_row=True),
            (REQUIRES_MULTIPLE_ROWS,),
        ),
        Bug(
            "skipped-row",
            "Skips a row",
            "The loop over the rows misses one at its end.",
            "for i in range(n):",
            _build_skipped_row_variants,
            (REQUIRES_MULTIPLE_ROWS,),
            "1 skips the first row and 2 the last; 3 and 4 also divide by one row fewer.",
        ),
        Bug(
            "frozen",
            "Frozen parameter",
            "A parameter is never updated, so it keeps its initial value.",
            "w, b = w - lr * dw, b - lr * db",
            _build_frozen_variants,
            (REQUIRES_MULTIPLE_PARAMETERS,),
            "1 freezes the intercept, 2 all weights, 3 the first of several, 4 the second, and so on.",
        ),
        Bug(
            "truncated",
            "Integer array",
            "The parameters are in an integer array, so every update loses its fraction.",
            "theta = np.array([0.0, 0.0])",
            _make_single_variant("theta = np.array([0, 0])", truncates=True),
        ),
        Bug(
            "uncorrected",
            "No bias correction",
            "Adam's averages start at zero and are not corrected for it, so early steps have the wrong size.",
            "theta -= lr * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + eps)",
            _make_single_variant("theta -= lr * m / (np.sqrt(v) + eps)", skips_bias_correction=True),
            (REQUIRES_ADAM,),
        ),
        Bug(
            "penalised-intercept",
            "Penalised intercept",
            "The penalty is also applied to the intercept, which it should exclude.",
            "dw += 2 * l2 * w",
            _make_single_variant("dw += 2 * l2 * w; db += 2 * l2 * b", penalizes_intercept=True),
            (REQUIRES_LINEAR_MODEL, REQUIRES_PENALTY),
        ),
    )
}
