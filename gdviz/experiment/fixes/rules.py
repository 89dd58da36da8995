"""The table of candidate fixes, keyed by cause and status."""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from gdviz.analysis.diagnostics.diagnosis import Cause, Status
from gdviz.experiment.experiment import Options
from gdviz.experiment.fixes import conditions, proposals
from gdviz.experiment.fixes.conditions import FixContext
from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.capabilities import KnownMinima
from gdviz.utils.option_types import AUTO


class Failure(Enum):
    """The keys of `FIX_RULES` that are neither a cause nor a status."""

    NOT_CONVERGED = auto()  # whatever the cause and status
    OVERFITTING = auto()  # found by cross-validation, since a diagnosis finds it from the test rows


type RuleKeys = set[Cause | Status | Failure]


class TrialMode(Enum):
    """How the search uses a candidate."""

    CUMULATIVE = auto()  # later candidates are applied on top of it
    STANDALONE = auto()  # later candidates are applied without it
    FALLBACK = auto()  # cumulative, and tried after the others even if they have exhausted the budget


class FixCandidate(NamedTuple):
    """An untested change of options that may fix a run."""

    keywords: Options  # None restores a default
    mode: TrialMode = TrialMode.CUMULATIVE


class Capabilities(NamedTuple):
    """The capabilities that an objective must have, and must not have, for a rule to apply."""

    required: tuple[type, ...] = ()
    excluded: tuple[type, ...] = ()

    def is_satisfied_by(self, objective: BaseObjective) -> bool:
        """Return whether `objective` has every required capability and no excluded one."""
        has_required = all(isinstance(objective, capability) for capability in self.required)
        return has_required and not isinstance(objective, self.excluded)


class FixRule(NamedTuple):
    """An entry of `FIX_RULES`."""

    keys: RuleKeys  # it applies to a run that has any of these
    capabilities: Capabilities
    changes: Options | Callable[[FixContext], Iterable[Options]]  # one candidate, or a function of the run
    condition: Callable[[FixContext], bool] = lambda context: True
    mode: TrialMode = TrialMode.CUMULATIVE


ANY_OBJECTIVE = Capabilities()
KNOWN_MINIMA = Capabilities((KnownMinima,))
UNKNOWN_MINIMA = Capabilities(excluded=(KnownMinima,))
SUPERVISED_MINIMA = Capabilities((KnownMinima, Supervised))
PENALIZED_MINIMA = Capabilities((KnownMinima, Penalized))
LINEAR_TERMS = Capabilities((Supervised, Penalized, LinearTerms))
LAYERED = Capabilities((Layered,))

ANY_FAILURE: RuleKeys = {Failure.NOT_CONVERGED}
SLOW_STATUSES: RuleKeys = {Status.STEP_LIMIT, Status.SLOW_CONVERGENCE}
NOISE_KEYS: RuleKeys = {Status.NOISE_FLOOR, Cause.L1_NONSMOOTH, Cause.GRADIENT_NOISE}
STANDALONE, FALLBACK = TrialMode.STANDALONE, TrialMode.FALLBACK

# In trial order.
FIX_RULES = (
    # 1. Fixes for the cause.
    FixRule(ANY_FAILURE, LINEAR_TERMS, proposals.propose_separation_penalty, conditions.is_separable),
    FixRule(ANY_FAILURE, ANY_OBJECTIVE, {"tolerance": 0.0}, conditions.has_stopped_at_tolerance),
    FixRule({Cause.SUMMED_LOSS}, SUPERVISED_MINIMA, {"loss": "mse"}, conditions.is_unpenalized, STANDALONE),
    FixRule({Status.OSCILLATING}, PENALIZED_MINIMA, {"optimizer": "proximal"}, conditions.is_lasso),
    # Under an L1 penalty, the stable steps of gradient descent may be tiny.
    FixRule({Status.DIVERGED}, PENALIZED_MINIMA, {"optimizer": "proximal", "lr": AUTO}, conditions.is_lasso),
    FixRule({Cause.GRADIENT_CLIPPING}, KNOWN_MINIMA, {"clip": None}),
    FixRule({Cause.WEIGHT_DECAY}, KNOWN_MINIMA, {"weight_decay": 0.0}),
    FixRule(
        {Cause.INDEFINITE_HESSIAN, Cause.SINGULAR_HESSIAN}, KNOWN_MINIMA, {"optimizer": "plain", "lr": AUTO}
    ),
    FixRule({Cause.WORSE_BASIN}, KNOWN_MINIMA, {"lr": AUTO}),
    FixRule(ANY_FAILURE, SUPERVISED_MINIMA, {"scale": "standard"}, conditions.needs_rescaling),
    FixRule(
        {Cause.IDENTICAL_UNITS, Cause.LARGE_INIT, Cause.SMALL_INIT, Cause.VANISHING_GRADIENTS},
        LAYERED,
        {"init": "scaled", "start": None},
    ),
    FixRule({Cause.UNSCALED_INPUTS, Cause.UNSCALED_TARGET}, LAYERED, {"scale": "standard"}),
    FixRule({Cause.STRONG_PENALTY}, LAYERED, proposals.propose_weaker_penalties, mode=STANDALONE),
    FixRule({Cause.STRONG_PENALTY}, LAYERED, {"l1": 0.0, "l2": 0.0}),
    FixRule({Cause.DEAD_RELUS}, LAYERED, {"lr": AUTO}),
    FixRule({Cause.DEAD_RELUS, Cause.LINEAR_ACTIVATION}, LAYERED, {"activation": "tanh"}),
    FixRule(
        {Cause.VANISHING_GRADIENTS}, LAYERED, {"activation": "tanh"}, conditions.has_sigmoid_or_linear_units
    ),
    FixRule({Cause.LOW_CAPACITY}, LAYERED, proposals.propose_default_epochs, mode=STANDALONE),
    FixRule({Cause.LOW_CAPACITY}, LAYERED, proposals.propose_larger_layers),
    FixRule({Cause.HIGH_LR}, LAYERED, proposals.propose_lower_lr, mode=STANDALONE),
    # 2. Fixes for the status.
    FixRule(
        SLOW_STATUSES,
        SUPERVISED_MINIMA,
        proposals.propose_rescalings,
        conditions.is_slow_and_ill_conditioned,
        STANDALONE,
    ),
    FixRule(SLOW_STATUSES, KNOWN_MINIMA, {"optimizer": "lbfgs"}, conditions.is_slow_and_smooth, STANDALONE),
    FixRule({Status.STEP_LIMIT}, KNOWN_MINIMA, {"epochs": AUTO}, conditions.needs_more_steps, STANDALONE),
    FixRule(
        {Status.STEP_LIMIT},
        KNOWN_MINIMA,
        proposals.propose_forecast_epochs,
        conditions.needs_more_steps,
        STANDALONE,
    ),
    FixRule({Status.STEP_LIMIT}, UNKNOWN_MINIMA, proposals.propose_more_epochs, mode=STANDALONE),
    FixRule({Status.STEP_LIMIT}, UNKNOWN_MINIMA, {"epochs": AUTO}, mode=STANDALONE),
    FixRule(
        {Status.STALLED},
        KNOWN_MINIMA,
        {"optimizer": "momentum"},
        conditions.can_escape_with_momentum,
        STANDALONE,
    ),
    FixRule(
        {Status.STALLED}, SUPERVISED_MINIMA, {"method": "sgd"}, conditions.can_escape_with_noise, STANDALONE
    ),
    FixRule(NOISE_KEYS, KNOWN_MINIMA, {"schedule": "cosine"}, conditions.is_noisy),
    FixRule(NOISE_KEYS, KNOWN_MINIMA, {"schedule": "cosine"}, conditions.is_deterministic, STANDALONE),
    FixRule({Status.NOISE_FLOOR}, UNKNOWN_MINIMA, {"schedule": "cosine"}),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, {"order": "shuffle"}, conditions.is_unshuffled),
    # 3. Automatic values and defaults.
    FixRule(ANY_FAILURE, ANY_OBJECTIVE, {"lr": AUTO}),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, {"tolerance": 0.0}, conditions.has_tolerance),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, proposals.propose_default_settings),
    FixRule(
        ANY_FAILURE, SUPERVISED_MINIMA, proposals.propose_rescalings, conditions.has_high_condition_number
    ),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, {"schedule": "cosine"}, conditions.needs_lr_decay),
    FixRule(ANY_FAILURE, ANY_OBJECTIVE, {"epochs": AUTO}),
    FixRule(ANY_FAILURE, SUPERVISED_MINIMA, proposals.propose_rescalings),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, {"clip": None}),
    # 4. Another method, optimizer or architecture.
    FixRule(ANY_FAILURE, KNOWN_MINIMA, proposals.propose_averaging_epochs, conditions.is_noisy, STANDALONE),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, proposals.propose_exact_gradient, conditions.is_noisy),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, {"schedule": "constant"}),
    FixRule(ANY_FAILURE, KNOWN_MINIMA, proposals.propose_gradient_descent),
    FixRule(
        ANY_FAILURE, KNOWN_MINIMA, {"optimizer": "lbfgs"}, conditions.needs_second_order_method, STANDALONE
    ),
    FixRule(ANY_FAILURE, UNKNOWN_MINIMA, {"optimizer": "adam"}, conditions.can_switch_to_adam),
    FixRule(ANY_FAILURE, UNKNOWN_MINIMA, {"schedule": "cosine"}, conditions.is_noisy),
    FixRule(ANY_FAILURE, LAYERED, proposals.propose_larger_layers),
    # 5. Fallbacks. A restart does not improve the optimization, and L-BFGS overrides many options.
    FixRule(ANY_FAILURE, KNOWN_MINIMA, proposals.propose_restart, mode=FALLBACK),
    FixRule(
        ANY_FAILURE,
        SUPERVISED_MINIMA,
        proposals.propose_full_batch_lbfgs,
        conditions.is_smooth_convex,
        FALLBACK,
    ),
    # Overfitting. The search sorts all but the fallbacks by validation loss.
    FixRule({Failure.OVERFITTING}, ANY_OBJECTIVE, proposals.propose_early_stopping),
    FixRule({Failure.OVERFITTING}, LINEAR_TERMS, proposals.propose_lower_degrees, conditions.is_convex),
    FixRule({Failure.OVERFITTING}, LINEAR_TERMS, proposals.propose_stronger_penalties, conditions.is_convex),
    FixRule({Failure.OVERFITTING}, UNKNOWN_MINIMA, proposals.propose_default_penalties, mode=FALLBACK),
)


def propose_fixes(context: FixContext) -> Iterator[FixCandidate]:
    """Yield the candidates of every rule that applies, in trial order.

    Parameters
    ----------
    context : FixContext
        The run to fix. With a `validation_curve` it gets the fixes for overfitting, else those for its
        cause and status.
    """
    keys = _get_rule_keys(context)
    for rule in FIX_RULES:
        if (
            keys & rule.keys
            and rule.capabilities.is_satisfied_by(context.run.objective)
            and rule.condition(context)
        ):
            changes = rule.changes(context) if callable(rule.changes) else [rule.changes]
            yield from (FixCandidate(keywords, rule.mode) for keywords in changes)


def _get_rule_keys(context: FixContext) -> RuleKeys:
    """Return the keys that select rules for `context`; none if no option can give the loss a minimum."""
    objective, diagnosis = context.run.objective, context.diagnosis
    if context.validation_curve:
        return {Failure.OVERFITTING}
    if diagnosis.cause == Cause.NO_MINIMUM and not (
        conditions.is_separable(context) or (isinstance(objective, KnownMinima) and objective.minima)
    ):
        return set()
    return {Failure.NOT_CONVERGED, diagnosis.status, diagnosis.cause}
