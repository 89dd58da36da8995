"""Hypotheses about a student's loop: correct descent under some convention, with or without a bug."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gdviz.experiment.setup import Setup
from gdviz.models.common.capabilities import Penalized, Supervised
from gdviz.objectives.base import BaseObjective
from gdviz.training.batches import Batches
from gdviz.training.bugs.kernels import BugFlags
from gdviz.training.bugs.registry import BUGS, InjectedBug
from gdviz.training.config import TrainingConfig
from gdviz.training.stepper import Stepper
from gdviz.utils.arrays import Floats, Ints, compute_norm
from gdviz.utils.budgets import BACKGROUND_BUDGET
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

LR_SEARCH_RANGE = 1e-15, 1e6  # (lower, upper) bounds
MIN_RELATIVE_MOVE = 1e-8  # relative to the start; such a displacement keeps half its significant digits
MAX_PERTURBATIONS = 200  # per replay
EXTRA_FULL_REPLAYS = 20  # allowed beyond the budget, so that correct steps can always be confirmed
STEP_OVERHEAD_COST = 100  # fixed cost per step, in row evaluations
SQUARED_LOSS_DESCRIPTIONS = {
    "mse": "the mean squared error, whose gradient has the factor 2/n",
    "half-mse": "the halved mean squared error, whose gradient has the factor 1/n",
    "sse": "the summed squared error, whose gradient is not divided by n",
}


class Convention(NamedTuple):
    """An equivalent formulation that scales the gradient, which the learning rate can compensate for."""

    loss: str | None  # None keeps the current loss
    factor: float  # the student's gradient divided by that of `loss`
    description: str


@dataclass
class SearchBudget:
    """The total cost of replays, shared by the hypotheses of one search."""

    total_cost: int = 0

    def add_cost(self, cost: int, full_replay_cost: int) -> None:
        """Add `cost`; raise InputError beyond the budget, about 15 s, plus an allowance for full replays."""
        self.total_cost += cost
        if self.total_cost > 10 * BACKGROUND_BUDGET + EXTRA_FULL_REPLAYS * full_replay_cost:
            raise InputError(
                "Searching these steps takes too long. Print every one of the first steps, or use less data.",
                "steps",
            )


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A candidate for the student's loop: an objective, a config, a convention and an optional bug."""

    objective: BaseObjective
    config: TrainingConfig
    options: dict[str, Any]  # gdviz options that reproduce it, except learning rate, start and step count
    convention: Convention
    planned_steps: int | None  # if the user set `epochs`; a schedule spans these steps
    budget: SearchBudget
    bug: InjectedBug | None = None

    @cached_property
    def stepper(self) -> Stepper:
        """The stepper for `config` with `bug` injected and no overflow bound."""
        return Stepper(self.objective, replace(self.config, bug=self.bug), bound=np.inf)

    @property
    def batches(self) -> Batches:
        """The batches of `stepper`."""
        return self.stepper.batches

    @property
    def bug_flags(self) -> BugFlags:
        """The flags of `bug`, or the defaults if there is none."""
        return self.bug.variant.flags if self.bug else BugFlags()

    @property
    def is_memoryless(self) -> bool:
        """Whether the remaining path depends only on the current point."""
        has_state = self.config.optimizer.state_names or self.bug_flags.is_stale or self.bug_flags.accumulates
        return not (has_state or self.batches.is_noisy) and self.config.schedule.name == "constant"

    def convert_lr(self, observed_lr: float) -> float:
        """Return the gdviz learning rate equivalent to `observed_lr` under `convention`."""
        return observed_lr * self.convention.factor if self.config.optimizer.is_proportional else observed_lr

    def count_epochs(self, steps: int) -> int:
        """Return the number of epochs that covers both `steps` and `planned_steps`."""
        return -(-max(steps, self.planned_steps or 0) // self.batches.steps_per_epoch)

    def replay_points(
        self, lr: float, start: Floats, steps: Ints, last_step: int, jitter: Floats | None = None
    ) -> Floats:
        """Return the iterates at `steps` of a run of `last_step` steps; NaN after an overflow.

        `jitter` simulates rounding: row 0 is the relative and row 1 the absolute error per step and
        parameter.
        """
        stepper = self.stepper.with_lr_and_steps(
            self.convert_lr(lr), self.count_epochs(last_step) * self.batches.steps_per_epoch
        )
        state, completed_steps, end_step = stepper.initial_state.copy(), 0, int(steps[-1])
        points = np.full((len(steps), len(start)), np.nan)
        state[0] = points[steps == 0] = start
        rng = None if jitter is None else np.random.default_rng(0)
        max_chunk_steps = end_step if jitter is None else 1 + end_step // MAX_PERTURBATIONS
        while completed_steps < end_step:
            report_progress()
            step_count = stepper.get_chunk_size(
                completed_steps, min(end_step - completed_steps, max_chunk_steps)
            )
            self.budget.add_cost(
                step_count * (self.batches.cost + STEP_OVERHEAD_COST), last_step * self.batches.cost
            )
            if jitter is not None and rng:
                error = jitter[0] * np.abs(state[0]) + jitter[1]
                state[0] += error * rng.normal(0, step_count**0.5, len(start))
            chunk = stepper.take_steps(state, completed_steps, np.empty((step_count, len(start))))
            step_bounds = completed_steps, completed_steps + len(chunk.points)
            chunk_slice = slice(*steps.searchsorted(step_bounds, "right"))
            points[chunk_slice] = chunk.points[steps[chunk_slice] - completed_steps - 1]
            state = chunk.state
            completed_steps = end_step if chunk.has_overflowed else completed_steps + step_count
        return points

    def estimate_lr(self, displacement: Floats, start: Floats, steps: int) -> float | None:
        """Return the learning rate that gives `displacement` in `steps` steps, or None if out of range.

        Assumes that the displacement is proportional to the learning rate.
        """
        with np.errstate(all="ignore"):
            for probe_lr in np.geomspace(*LR_SEARCH_RANGE, 8):
                probe_displacement = self.replay_points(probe_lr, start, np.array([steps]), steps)[0] - start
                if compute_norm(probe_displacement) > MIN_RELATIVE_MOVE * compute_norm(start):
                    break
            lr = float(
                probe_lr * (displacement @ probe_displacement) / (probe_displacement @ probe_displacement)
            )
        return lr if 0 < lr < LR_SEARCH_RANGE[1] else None

    def iter_buggy_variants(self) -> Iterator[Hypothesis]:
        """Yield a hypothesis for every variant of every bug that applies to this one."""
        for bug in BUGS.values():
            if not bug.find_unmet_requirement(self.objective, self.config):
                variants = bug.build_variants(self.objective.parameter_names)
                for variant_number, variant in enumerate(variants, 1):
                    options: dict[str, Any] = {"mistake": bug.name}
                    if variant_number > 1:
                        options["variant"] = variant_number
                    injected_bug = InjectedBug(bug, variant_number, variant)
                    yield replace(self, options=self.options | options, bug=injected_bug)


def build_reference_hypotheses(setup: Setup, is_lr_known: bool) -> list[Hypothesis]:
    """Return the bug-free hypotheses for `setup`, with the experiment as given first."""
    experiment, budget = setup.experiment, SearchBudget()
    if experiment.get_value("l1") and "optimizer" not in experiment.get_explicit_options():
        # A loop may add the penalty's subgradient to its gradient, or apply soft thresholding.
        variants = [{}, {"optimizer": "proximal"}]
    else:
        variants = [{}]
    return [
        hypothesis
        for optimizer_options in variants
        for hypothesis in _list_hypotheses(setup, optimizer_options, is_lr_known, budget)
    ]


def _list_hypotheses(
    setup: Setup, optimizer_options: dict[str, Any], is_lr_known: bool, budget: SearchBudget
) -> list[Hypothesis]:
    experiment, hypotheses = setup.experiment, []
    epochs = experiment.get_explicit_options().get("epochs")
    # The hypothesis sets the learning rate and step count; `auto` would trigger a search for them.
    base_setup = Setup.from_experiment(
        experiment.with_options({"lr": 1, "epochs": 1, **optimizer_options}), setup
    )
    config, latest_setup = base_setup.build_config(0), base_setup
    planned_steps = epochs * config.steps if isinstance(epochs, int) else None
    for convention in _list_conventions(setup, config, is_lr_known):
        options: dict[str, Any] = optimizer_options | ({"loss": convention.loss} if convention.loss else {})
        if convention.factor != 1 and not config.optimizer.is_proportional:
            # The optimizer is invariant to the gradient's scale, except through ε.
            if not experiment.is_applicable("eps"):
                continue
            options["eps"] = experiment.get_value("eps") / convention.factor
        latest_setup = Setup.from_experiment(base_setup.experiment.with_options(options), latest_setup)
        hypotheses.append(
            Hypothesis(
                latest_setup.objective,
                latest_setup.build_config(0),
                options,
                convention,
                planned_steps,
                budget,
            )
        )
    return hypotheses


def _list_conventions(setup: Setup, config: TrainingConfig, is_lr_known: bool) -> list[Convention]:
    objective, optimizer = setup.objective, config.optimizer
    batches = Batches(objective, config)
    is_penalized = isinstance(objective, Penalized) and bool(objective.l1 or objective.l2)
    loss = objective.loss_spec.name if isinstance(objective, Supervised) else None
    if loss in SQUARED_LOSS_DESCRIPTIONS:
        conventions = [Convention(None, 1, SQUARED_LOSS_DESCRIPTIONS[loss])]
        conventions += [
            Convention(name, 1, description)
            for name, description in SQUARED_LOSS_DESCRIPTIONS.items()
            if name != loss
        ]
        conventions.append(
            Convention("sse", 0.5, "the summed and halved squared error, whose gradient has no factor")
        )
        if is_penalized:
            conventions.append(Convention("mse", 0.5, "the mean squared error and the penalty, both halved"))
    else:
        conventions = [Convention(None, 1, ""), Convention(None, 0.5, "a halved loss")]
        if batches.size > 1:
            conventions.append(Convention(None, batches.size, "a loss that is summed over the rows"))
    if not optimizer.is_per_coordinate:
        return conventions[:1]
    # The learning rate absorbs any constant factor of the steps.
    if optimizer.is_proportional and not is_lr_known:
        is_scale_only = not (is_penalized or config.clip or batches.epoch_size % batches.size)
        if is_scale_only:
            return conventions[:1]
        return [convention for convention in conventions if convention.factor == 1]
    if optimizer.name in ("momentum", "nesterov"):
        averaged_description = "momentum written as v = βv + (1 − β)g"
        conventions += [
            Convention(
                loss,
                factor * (1 - config.settings[0]),
                f"{description}, and {averaged_description}" if description else averaged_description,
            )
            for loss, factor, description in conventions
        ]
    return conventions
