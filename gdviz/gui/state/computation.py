"""The worker's job after an edit: advance the runs in chunks and yield partial results."""

import time
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

from gdviz.analysis.diagnostics.diagnosis import Diagnosis
from gdviz.experiment.experiment import Experiment
from gdviz.experiment.fixes.search import Fix
from gdviz.experiment.objective_factory import TooFewPointsError
from gdviz.experiment.runs.comparison import RunScore, score_run
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.models.common.capabilities import Supervised
from gdviz.plots.scene.downsampling import MAX_PATH_POINTS, DownsampledRun
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import StepMetrics
from gdviz.training.stability import compute_optimal_lr
from gdviz.utils.budgets import FRAME_BUDGET
from gdviz.utils.progress import report_progress

# Seconds; doubles after each update, because an update processes the whole trajectory.
INITIAL_UPDATE_INTERVAL = 0.015
MAX_UPDATE_INTERVAL = 0.5


@dataclass(frozen=True)
class RunSummary:
    """The diagnosis, score, condition number and optimal learning rate of a finished run."""

    diagnosis: Diagnosis
    score: RunScore
    condition_number: float | None
    optimal_lr: float | None


@dataclass(frozen=True)
class Results:
    """Results filled in incrementally: first the scene, then the run summaries, then the fixes."""

    scene: Scene
    is_complete: bool = True  # every run has stopped
    summaries: tuple[RunSummary, ...] = ()
    fixes: tuple[Fix | None, ...] = ()
    notes: tuple[str, ...] = ()  # notes on the data columns
    insufficient_data_message: str = ""  # why the data cannot be fitted yet


@dataclass
class RunState:
    """A run and the results cached for it so far."""

    run: Run
    downsampled: DownsampledRun | None = None  # set once the run has stopped
    is_preview: bool = True
    summary: RunSummary | None = None

    def with_setup(self, setup: Setup, index: int) -> RunState:
        """Return a copy whose run is bound to `setup` at run index `index`."""
        run = copy(self.run)
        run.setup, run.run_index = setup, index
        return replace(self, run=run, downsampled=self.downsampled and replace(self.downsampled, run=run))

    def downsample_run(self, preview: bool) -> DownsampledRun:
        """Return the downsampled run, cached once the run has stopped; `preview` allows an approximation."""
        report_progress()
        if self.run.stop_reason is None:
            return DownsampledRun.from_run(self.run.copy_view(), preview=True)
        if self.downsampled is None or (self.is_preview and not preview):
            self.downsampled, self.is_preview = DownsampledRun.from_run(self.run, preview), preview
        return self.downsampled

    def summarize_run(self) -> RunSummary:
        """Return the run's summary, computing it on the first call."""
        report_progress()
        run = self.run
        self.summary = self.summary or RunSummary(
            run.diagnosis, score_run(run), run.condition_number, compute_optimal_lr(run.objective, run.config)
        )
        return self.summary


class Computation:
    """A cache of finished and unfinished runs across edits. Call it only from the worker thread."""

    def __init__(self) -> None:
        self._setup: Setup | None = None
        self._run_states: list[RunState] = []

    def compute_results(self, experiment: Experiment, is_drawn: bool) -> Iterator[Results]:
        """Run `experiment` and yield increasingly complete results.

        With too few points, yield a scene without runs if the dataset is empty or `is_drawn` is true;
        otherwise raise TooFewPointsError.
        """
        try:
            setup = self._setup = Setup.from_experiment(experiment, self._setup)
        except TooFewPointsError as error:
            if len(error.dataset) and not is_drawn:
                raise
            yield Results(Scene(experiment, error.dataset), insufficient_data_message=str(error))
            return
        run_states = self._run_states = self._reuse_run_states(setup)

        def build_results(preview: bool) -> Results:
            scene = Scene.from_runs(setup, [state.downsample_run(preview) for state in run_states], preview)
            _precompile_kernels(scene.series_list[0].run)
            return Results(scene, is_complete=not preview, notes=_collect_notes(setup))

        for _ in _advance_runs([run_state.run for run_state in run_states]):
            yield build_results(preview=True)
        pending_loss_count = sum(
            min(run_state.run.steps, MAX_PATH_POINTS) for run_state in run_states if run_state.is_preview
        )
        if pending_loss_count * setup.objective.evaluation_cost > FRAME_BUDGET:
            yield build_results(preview=True)
        results = build_results(preview=False)
        yield results
        results = replace(results, summaries=tuple(run_state.summarize_run() for run_state in run_states))
        yield results
        for run_state in run_states:
            results = replace(results, fixes=(*results.fixes, run_state.run.find_fix()))
            yield results

    def _reuse_run_states(self, setup: Setup) -> list[RunState]:
        """Return one state per run of `setup`, reusing those of runs that the edit did not change."""
        reusable_states = [state for state in self._run_states if state.run.objective is setup.objective]
        run_states = []
        for index in range(len(setup.experiment.run_configs)):
            options = setup.experiment.get_explicit_options(index)
            match = next((state for state in reusable_states if state.run.options == options), None)
            if match and match.run.stop_reason is None:  # identical runs must not write to the same history
                reusable_states = [state for state in reusable_states if state is not match]
            run_states.append(match.with_setup(setup, index) if match else RunState(Run(setup, index)))
        return run_states


def _collect_notes(setup: Setup) -> tuple[str, ...]:
    """Return the warnings about the columns, from the dataset and then from the objective."""
    dataset_notes = setup.dataset.notes if setup.dataset else ()
    objective_notes = setup.objective.notes if isinstance(setup.objective, Supervised) else ()
    return (*dataset_notes, *objective_notes)


def _advance_runs(runs: list[Run]) -> Iterator[None]:
    """Advance `runs` to completion in round-robin chunks, yielding whenever an update is due."""
    interval, deadline = INITIAL_UPDATE_INTERVAL, time.perf_counter() + INITIAL_UPDATE_INTERVAL
    while active_runs := [run for run in runs if run.stop_reason is None]:
        for run in active_runs:
            run.run_chunk()
            report_progress()
        if time.perf_counter() > deadline and any(run.stop_reason is None for run in active_runs):
            yield
            interval = min(2 * interval, MAX_UPDATE_INTERVAL)
            deadline = time.perf_counter() + interval


def _precompile_kernels(run: Run) -> None:
    """Call every kernel that the GUI thread will use, so that it compiles on this thread."""
    subsampled = run.objective.subsampled
    subsampled.compute_gradient(run.get_points(0))
    if subsampled is run.objective:
        StepMetrics.from_run(run, 0)
    if isinstance(run.objective, Supervised):
        run.objective.predict_values(run.get_points(0), run.objective.train[:1, :-1])
    # Populate the cached properties.
    _ = run.objective.symbols, run.setup.dataset and run.setup.dataset.extent


def compile_formulas() -> Iterator[None]:
    """Precompile the formula evaluator, the slowest kernel to compile, before it is needed."""
    Setup.from_experiment(Experiment().with_options({"landscape": "bowl"})).objective.compute_loss((0, 0))
    yield None
