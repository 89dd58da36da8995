"""The user-facing result of a check."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gdviz.checking import messages
from gdviz.checking.checker import match_steps
from gdviz.checking.matching import Match
from gdviz.experiment.column_options import COLUMN_OPTION_NAMES
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.experiment import Experiment, RunConfig, omit_keys
from gdviz.experiment.options import PER_RUN_OPTION_NAMES
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.utils.formatting import round_significant
from gdviz.utils.option_types import AUTO


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult:
    """The result of a check, whose `status` is "correct", "mistake" or "unexplained"."""

    # The fields of `CheckMatches`.
    _setup: Setup
    _reference_match: Match
    _bug_matches: tuple[Match, ...]
    _alternative_match: Match | None

    run_type = Run

    @classmethod
    def from_steps(cls, steps: Any, experiment: Experiment, run_index: int = 0) -> Self:
        """Check `steps` against the options of run `run_index`. The student's code is never executed."""
        return cls(*match_steps(steps, experiment, run_index))

    @property
    def status(self) -> str:
        """One of "correct", "mistake" or "unexplained"."""
        if self._reference_match.is_complete:
            return "correct"
        return "mistake" if self._bug_matches else "unexplained"

    @property
    def mistakes(self) -> list[str]:
        """The names of all bugs that reproduce the student's steps."""
        return [match.trial.hypothesis.options["mistake"] for match in self._bug_matches]

    @property
    def mistake(self) -> str | None:
        """The first of `mistakes`, or None."""
        return next(iter(self.mistakes), None)

    @property
    def step(self) -> int | None:
        """The 0-based index of the first row that differs from correct descent, or None."""
        return None if self._reference_match.is_complete else self._reference_match.matched_count

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments with which `gdviz.fit` reproduces the student's steps."""
        explicit_options = self._observed_experiment.get_explicit_options()
        unused_names = self._observed_experiment.find_unused_options(explicit_options)
        return omit_keys(explicit_options, {*COLUMN_OPTION_NAMES, *unused_names})

    @cached_property
    def run(self) -> Run:
        """The run that reproduces the student's steps."""
        return self._train_run(self._observed_experiment)

    @cached_property
    def correct_run(self) -> Run:
        """The corresponding run of correct descent."""
        if self._reference_match.is_complete:
            return self.run
        return self._train_run(self._build_experiment(self._reference_match))

    @cached_property
    def message(self) -> str:
        """The explanation of the result."""
        if self._bug_matches:
            return messages.describe_bugs(self._bug_matches, self._reference_match)
        if self._reference_match.is_complete:
            return messages.describe_correct(self._reference_match, self.run)
        return messages.describe_unexplained(self._reference_match, self.correct_run, self._alternative_match)

    @property
    def document(self) -> Document:
        """A document of the student's run and the correct run, with the playhead at the first mismatch."""
        if self.step is None:
            return Document(self._observed_experiment.with_run_config(0, name="Yours, correct"))
        reference_experiment = self._build_experiment(self._reference_match)
        observed_options = {
            name: value
            for name, value in self._observed_experiment.get_explicit_options().items()
            if name in PER_RUN_OPTION_NAMES
        }
        name = f"Yours ({self.mistake})" if self.mistake else "Yours"
        run_configs = (
            RunConfig(reference_experiment.run_configs[0].options, "Correct"),
            RunConfig(observed_options, name, colour=1),
        )
        return Document(
            reference_experiment.with_run_configs(run_configs),
            View(selected=1),
            float(self._reference_match.trial.steps[self.step]),
        )

    def summary(self) -> dict[str, Any]:
        """Return the results that `gdviz check --json` prints.

        Returns
        -------
        dict
            `status`, `mistake`, `mistakes`, `step`, `options`, `message`, and the summary of `run`.
        """
        names = "status", "mistake", "mistakes", "step", "options", "message"
        return {name: getattr(self, name) for name in names} | {"run": self.run.summary()}

    def __repr__(self) -> str:
        location_text = "" if self.step is None else f" from row {self.step:,}"
        return f"<Check: {' '.join([self.status, *self.mistakes[:1]])}{location_text}>"

    def _train_run(self, experiment: Experiment) -> Run:
        return self.run_type(Setup.from_experiment(experiment, self._setup)).run_to_end()

    @cached_property
    def _observed_experiment(self) -> Experiment:
        experiment = self._build_experiment(
            self._bug_matches[0] if self._bug_matches else self._reference_match
        )
        if self.status != "unexplained":
            return experiment
        trial = self._reference_match.trial
        points, steps = trial.observed.points, trial.steps[: len(trial.observed.points)]
        if steps[0]:
            points, steps = np.vstack([self._reference_match.start, points]), np.r_[0, steps]
        rows = np.column_stack([steps, trial.hypothesis.objective.transform.to_data(points)])
        return experiment.with_options({"path": rows[np.isfinite(rows).all(axis=1)], "lr": None})

    def _build_experiment(self, match: Match) -> Experiment:
        hypothesis = match.trial.hypothesis
        inferred_options = {
            "lr": round_significant(hypothesis.convert_lr(match.lr), 15) if match.lr else AUTO,
            "start": hypothesis.objective.transform.to_data(match.start),
            "epochs": hypothesis.count_epochs(int(match.trial.steps[-1])),
            "tolerance": None,
        }
        return self._setup.experiment.with_options(hypothesis.options | inferred_options)
