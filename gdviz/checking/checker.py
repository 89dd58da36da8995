"""The stages of a check: parse the steps, then try correct descent, known bugs and other options."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gdviz.checking.hypotheses import build_reference_hypotheses
from gdviz.checking.matching import Match
from gdviz.checking.observed import build_interpretations
from gdviz.checking.search import HypothesisSearch, match_without_bug
from gdviz.checking.steps import read_steps
from gdviz.experiment.experiment import Experiment, RunConfig, omit_keys
from gdviz.experiment.options import PER_RUN_OPTION_NAMES
from gdviz.experiment.setup import Setup
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import AUTO

MAX_PARAMETERS = 2000
CHECK_DEFAULTS = {"scale": "none", "order": "file"}  # unless set explicitly


class CheckMatches(NamedTuple):
    """The matches found by a check, and the setup used to replay them."""

    setup: Setup
    reference_match: Match  # correct descent, with the same start and learning rate where known
    bug_matches: tuple[Match, ...] = ()
    # Correct descent with a different learning rate or start than given.
    alternative_match: Match | None = None


def match_steps(raw_steps: Any, experiment: Experiment, run_index: int) -> CheckMatches:
    """Match `raw_steps` against correct and buggy descent with the options of run `run_index`."""
    setup = Setup.from_experiment(_apply_check_defaults(experiment, run_index))
    objective, options = setup.objective, setup.experiment.get_explicit_options()
    if objective.parameter_count > MAX_PARAMETERS:
        raise InputError(
            f"A check takes at most {MAX_PARAMETERS:,} parameters, got {objective.parameter_count:,}."
        )
    steps = read_steps(raw_steps, objective.parameter_count)
    lr = None if options.get("lr", AUTO) == AUTO else options["lr"]
    reference_hypotheses = build_reference_hypotheses(setup, lr is not None)
    lr = 1.0 if reference_hypotheses[0].config.optimizer.has_line_search else lr
    has_start = isinstance(options.get("start"), tuple)
    start = np.array(reference_hypotheses[0].config.start) if has_start else None
    search = HypothesisSearch(
        build_interpretations(steps, objective), steps.labels, steps.has_step_numbers, lr, start
    )
    reference_match = search.find_closest_match(reference_hypotheses)
    if reference_match.is_complete:
        return CheckMatches(setup, reference_match)
    if lr is None and not search.interpretations[0].first_moved_row:
        # Any bug matches constant steps at a tiny enough learning rate. Only integer values indicate one.
        return CheckMatches(
            setup,
            reference_match,
            search.find_bug_matches(reference_hypotheses) if steps.has_only_integers else (),
        )
    if bug_matches := search.find_bug_matches(reference_hypotheses):
        # The bug's match may have found a learning rate or stride at which correct descent also matches.
        reference_match = match_without_bug(bug_matches[0], reference_hypotheses, can_refit=True)
        if reference_match.is_complete:
            return CheckMatches(setup, reference_match)
        reference_match = match_without_bug(bug_matches[0], reference_hypotheses, can_refit=False)
        return CheckMatches(setup, reference_match, () if reference_match.is_complete else bug_matches)
    if lr is None and start is None:
        return CheckMatches(setup, reference_match)
    alternative_match = replace(search, lr=None, start=None).find_closest_match(
        build_reference_hypotheses(setup, is_lr_known=False)
    )
    return CheckMatches(
        setup, reference_match, alternative_match=alternative_match if alternative_match.is_complete else None
    )


def _apply_check_defaults(experiment: Experiment, run_index: int) -> Experiment:
    explicit_options = experiment.get_explicit_options(run_index)
    for name in ("mistake", "path"):
        if explicit_options.get(name, "none") != "none":
            raise InputError(f"{name} cannot be given to a check, which infers it from the steps.", name)
    shared_options = omit_keys(explicit_options, PER_RUN_OPTION_NAMES)
    single_run_experiment = replace(
        experiment,
        shared_options=shared_options,
        run_configs=(RunConfig(omit_keys(explicit_options, shared_options)),),
    )
    return single_run_experiment.with_options(
        {
            name: value
            for name, value in CHECK_DEFAULTS.items()
            if name not in explicit_options and single_run_experiment.is_applicable(name)
        }
    )
