"""The input of all plots: an experiment's runs on a common timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gdviz.data.dataset import Dataset
from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Experiment
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.models.common.capabilities import Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.projection import ParameterPlane, Plane, PrincipalPlane
from gdviz.plots.scene.downsampling import DownsampledRun
from gdviz.plots.scene.loss_approximation import LossApproximation, MinimumMarker, build_minimum_markers
from gdviz.plots.scene.time_mapping import LINEAR_STEPS
from gdviz.utils.arrays import Floats

LONG_RUN_STEPS = 1500
# A linear model changes most in its first ten steps, a network in its first hundreds.
NETWORK_TIME_FACTOR = 20
# Above this ratio of parameter scales, an equal aspect would compress the contours to a line.
MAX_EQUAL_ASPECT_RATIO = 20


@dataclass(frozen=True, eq=False)
class RunSeries:
    """A downsampled run with its display attributes."""

    downsampled: DownsampledRun
    name: str
    color: int
    visible: bool
    optimum: Floats | None  # global minimizer nearest to the run's final point

    @property
    def run(self) -> Run:
        return self.downsampled.run

    @property
    def is_external(self) -> bool:
        """Whether the steps were imported, so that the optimizer and the learning rate are unknown."""
        return self.run.config.external_path is not None

    @property
    def target_point(self) -> Floats:
        """The optimum, or the run's final point if no minimum is known."""
        return self.downsampled.final_point if self.optimum is None else self.optimum

    def convert_steps_to_time(self, steps: Any, align: str) -> Any:
        """Convert integer `steps` to timeline units; `align` is "steps", "rows" or "epochs"."""
        if align == "steps":
            return steps
        rows = self.run.batches.count_rows_seen(steps)
        return rows if align == "rows" else rows / self.run.batches.epoch_size

    def convert_time_to_steps(self, playhead: float, align: str) -> float:
        """Convert `playhead` from `align` units to a possibly fractional step."""
        batches = self.run.batches
        step = playhead
        if align != "steps":
            step = batches.convert_rows_to_steps(playhead * (batches.epoch_size if align == "epochs" else 1))
        nearest_step = round(step)
        return float(nearest_step if abs(step - nearest_step) < 1e-6 else step)


@dataclass(frozen=True, eq=False)
class Scene:
    """An experiment's runs and minima, prepared for drawing.

    While there are too few data points to fit, `setup` is None and `series_list` is empty.
    """

    experiment: Experiment
    dataset: Dataset | None
    setup: Setup | None = None
    series_list: tuple[RunSeries, ...] = ()
    minima: tuple[MinimumMarker, ...] = ()
    is_preview: bool = False  # if true, the minima are those of subsampled rows
    _approximation: LossApproximation | None = None
    _principal_plane: PrincipalPlane | None = None

    @classmethod
    def from_runs(cls, setup: Setup, runs: Sequence[DownsampledRun], preview: bool = False) -> Scene:
        """Build the scene of `runs`. This is expensive, so call it off the GUI thread."""
        experiment, objective = setup.experiment, setup.objective
        search_objective = objective.subsampled if preview else objective
        nearest_minima = (
            search_objective.find_nearest_best_minimum(downsampled.final_point) for downsampled in runs
        )
        series_list = tuple(
            RunSeries(
                downsampled,
                experiment.get_run_name(index),
                run_config.colour,
                run_config.visible,
                optimum and optimum.point,
            )
            for index, (downsampled, run_config, optimum) in enumerate(
                zip(runs, experiment.run_configs, nearest_minima, strict=True)
            )
        )
        principal_plane = (
            _build_principal_plane(objective, series_list) if objective.parameter_count > 2 else None
        )
        approximation, is_preview = LossApproximation(objective, preview), search_objective is not objective
        return cls(
            experiment,
            setup.dataset,
            setup,
            series_list,
            build_minimum_markers(search_objective),
            is_preview,
            approximation,
            principal_plane,
        )

    @property
    def objective(self) -> BaseObjective:
        assert self.setup is not None
        return self.setup.objective

    @property
    def approximation(self) -> LossApproximation:
        assert self._approximation is not None
        return self._approximation

    @property
    def scale(self) -> str:
        """The name of the scaling from data units to the optimizer's space, or "none"."""
        objective = self.objective
        if isinstance(objective, Supervised) and not objective.transform.is_identity:
            return str(objective.scale)
        return "none"

    def get_plane_indices(self, view: View) -> list[int]:
        """Return the two indices in `view.plane` if valid and the model has more parameters, else []."""
        count = self.objective.parameter_count
        is_valid = (
            count > 2 and len(view.plane) == len({index for index in view.plane if 0 <= index < count}) == 2
        )
        return list(view.plane) if is_valid else []

    def get_plane(self, view: View) -> Plane:
        """Return the parameter plane that the surface shows for `view`, shared by all runs."""
        plane_indices = self.get_plane_indices(view)
        if self._principal_plane and not plane_indices:
            return self._principal_plane
        indices = plane_indices or range(self.objective.parameter_count)
        in_data_units = view.data_units and self.scale != "none"
        series = self.get_selected_series(view)
        if (key := (series, in_data_units, *indices)) not in self._plane_cache:
            self._plane_cache[key] = ParameterPlane(
                self.objective, indices, series.target_point, in_data_units
            )
        return self._plane_cache[key]

    @cached_property
    def _plane_cache(self) -> dict[object, Plane]:
        """Cache of planes; charts and menus request the same plane dozens of times per edit."""
        return {}

    def resolve_view(self, view: View) -> View:
        """Return `view` with its automatic options resolved for this scene.

        An equal aspect preserves angles, and a logarithmic time axis shows the start of a long run.
        """
        is_long = any(
            series.visible and series.run.steps > LONG_RUN_STEPS * self._time_factor
            for series in self.series_list
        )
        return replace(
            view,
            align="steps" if self.dataset is None else view.align,
            ahead=view.ahead and view.answers,
            log_time=is_long if view.log_time is None else view.log_time,
            equal_aspect=self._should_use_equal_aspect(view)
            if view.equal_aspect is None
            else view.equal_aspect,
        )

    def _should_use_equal_aspect(self, view: View) -> bool:
        if not self.series_list:
            return False
        plane = self.get_plane(view)
        # Parameters such as amplitude and frequency have incomparable units.
        is_comparable = self.dataset is None or self.objective.is_convex or plane.is_projection
        return is_comparable and bool(
            plane.coordinate_scale.max() <= MAX_EQUAL_ASPECT_RATIO * plane.coordinate_scale.min()
        )

    def get_selected_series(self, view: View) -> RunSeries:
        return self.series_list[min(view.selected, len(self.series_list) - 1)]

    def get_highlighted_series(self, view: View) -> RunSeries | None:
        """Return the selected series, or None if it is hidden or would reveal a lesson's answer."""
        series = self.get_selected_series(view) if self.series_list else None
        return series if series and series.visible and (view.answers or len(self.series_list) == 1) else None

    def get_visible_series(self, view: View) -> list[RunSeries]:
        """Return the visible series in drawing order, with the highlighted one last."""
        highlighted_series = self.get_highlighted_series(view)
        return sorted(
            (series for series in self.series_list if series.visible),
            key=lambda series: series is highlighted_series,
        )

    def get_duration(self, align: str) -> float:
        """Return the length of the longest visible run, in `align` units."""
        durations = (
            series.convert_steps_to_time(series.run.steps, align)
            for series in self.series_list
            if series.visible
        )
        return float(max(durations, default=0))

    def format_position(self, view: View, playhead: float) -> str:
        """Format `playhead` as text: in timeline units for several runs, in steps and epochs for one."""
        visible_series, duration = self.get_visible_series(view), round(self.get_duration(view.align))
        series = visible_series[0] if len(visible_series) == 1 else self.get_selected_series(view)
        steps, steps_per_epoch = series.run.steps, series.run.batches.steps_per_epoch
        step = min(int(series.convert_time_to_steps(playhead, view.align)), steps)
        if len(visible_series) > 1:
            return {
                "steps": f"step {int(playhead):,} of {duration:,}",
                "epochs": f"step {step:,} · epoch {playhead:,.2f} of {duration:,}",
                "rows": f"step {step:,} · row {int(playhead):,} of {duration:,}",
            }["steps" if self.dataset is None else view.align]
        # With full batches an epoch equals a step, so it is omitted.
        epochs = f" · epoch {-(-step // steps_per_epoch):,} of {-(-steps // steps_per_epoch):,}"
        return f"step {step:,} of {steps:,}" + (epochs if steps_per_epoch > 1 else "")

    def get_linear_threshold(self, align: str) -> float:
        """Return the time, in `align` units, at which eased playback starts to accelerate."""
        return LINEAR_STEPS * self._time_factor * self.get_step_duration(align)

    @property
    def _time_factor(self) -> int:
        return NETWORK_TIME_FACTOR if self.series_list and isinstance(self.objective, Layered) else 1

    def get_step_duration(self, align: str) -> float:
        """Return the duration of the shortest step among the visible runs, in `align` units."""
        return float(
            min(
                (series.convert_steps_to_time(1, align) for series in self.series_list if series.visible),
                default=1,
            )
        )


def _build_principal_plane(objective: BaseObjective, series_list: Sequence[RunSeries]) -> PrincipalPlane:
    """Return the principal plane of the paths, through the target point of the lowest-loss run.

    Diverging paths are truncated, because they would dominate the principal components.
    """
    visible_series = [series for series in series_list if series.visible] or series_list
    best_series = min(visible_series, key=lambda series: series.downsampled.train_curve.values[-1])
    paths = [
        series.downsampled.path.values[: 3 if series.downsampled.is_diverging else None]
        for series in visible_series
    ]
    return PrincipalPlane(objective, paths, best_series.target_point)


def build_scene(runs: Sequence[Run]) -> Scene:
    """Build the scene of finished runs.

    Parameters
    ----------
    runs
        One run for each of their experiment's `run_configs`, in the same order.
    """
    return Scene.from_runs(runs[0].setup, [DownsampledRun.from_run(run) for run in runs])
