"""The registry of plots. CLI flags, the export dialog, saved views, tabs and menus derive from `PLOTS`.

This module does not import Qt, so chart classes are referenced by import path.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from gdviz.data.dataset import Dataset
from gdviz.experiment.experiment import Experiment
from gdviz.models.common.capabilities import LinearTerms, Penalized
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.capabilities import Compiled

PANELS = {"data": "Data and fit", "surface": "Loss surface", "loss": "Loss", "detail": "Details"}
PAGE_PANELS = ("data", "surface", "loss")  # the plot `all` shows the default plot of each


class PlotContext(Protocol):
    """The properties of a `Scene` that plot requirements read."""

    @property
    def experiment(self) -> Experiment: ...
    @property
    def dataset(self) -> Dataset | None: ...
    @property
    def setup(self) -> object: ...
    @property
    def objective(self) -> BaseObjective: ...


PlotPredicate = Callable[[PlotContext], object]


class Requirement(NamedTuple):
    """A precondition of a plot and the error message shown if it is not met."""

    is_met: PlotPredicate
    error_message: str = ""  # may be empty if a later plot of the same name is the fallback


def _count_features(scene: PlotContext) -> int:
    return 0 if scene.dataset is None else len(scene.dataset.feature_names)


def _count_classes(scene: PlotContext) -> int:
    return 0 if scene.dataset is None else len(scene.dataset.classes or ())


def _has_varying_lr(scene: PlotContext) -> bool:
    experiment = scene.experiment
    return any(
        experiment.get_value("schedule", run_index) != "constant"
        or not experiment.is_applicable("lr", run_index)
        for run_index in range(len(experiment.run_configs))
    )


def _can_overfit(scene: PlotContext) -> bool:
    objective = scene.objective
    is_polynomial = isinstance(objective, LinearTerms) and objective.degree > 1
    return is_polynomial or (isinstance(objective, Penalized) and bool(objective.l1 or objective.l2))


def _has_two_parameters(scene: PlotContext) -> bool:
    return scene.objective.parameter_count == 2


REQUIRES_DATA = Requirement(lambda scene: scene.dataset is not None, "A landscape has no data to plot")
REQUIRES_RUNS = Requirement(lambda scene: scene.setup is not None, "There are too few points to fit yet")
REQUIRES_PLANE = Requirement(
    lambda scene: scene.objective.parameter_count > 1, "With one parameter the loss is a curve"
)
REQUIRES_MINIMA = Requirement(
    lambda scene: scene.objective.has_known_minima, "The minima of this model cannot be known"
)
REQUIRES_COMPILED = Requirement(
    lambda scene: isinstance(scene.objective, Compiled),
    "A map needs a compiled objective, and this one is in Python",
)
REQUIRES_LINEAR_MODEL = Requirement(
    lambda scene: scene.objective.is_convex, "This plot is for a linear model, which has a unique best fit"
)
REQUIRES_NETWORK = Requirement(
    lambda scene: isinstance(scene.objective, Layered), "This plot is for a neural network, the model mlp"
)
REQUIRES_CLASSIFIER = Requirement(_count_classes, "This plot is for a classifier")
REQUIRES_REGRESSOR = Requirement(
    lambda scene: not _count_classes(scene), "This plot is for a regression model"
)
REQUIRES_ONE_PARAMETER = Requirement(lambda scene: scene.objective.parameter_count == 1)
REQUIRES_TWO_FEATURES = Requirement(lambda scene: _count_features(scene) == 2)
REQUIRES_MANY_FEATURES = Requirement(lambda scene: _count_features(scene) > 2)
REQUIRES_MULTICLASS = Requirement(lambda scene: _count_classes(scene) > 2)


@dataclass(frozen=True)
class Plot:
    """The specification of a plot. Of several with one name, the first whose requirements are met is used."""

    panel: str
    name: str  # the value of --plot
    label: str
    tab_label: str  # text of its tab in the panel
    chart_path: str  # "module:class", under gdviz.plots
    requirements: tuple[Requirement, ...] = (REQUIRES_RUNS,)  # checked in order
    # If False, a tab appears only once the plot is chosen from the menu.
    has_tab: PlotPredicate = lambda _: True
    reveals_outcome: bool = False  # shows how runs end, so it is unavailable while a lesson hides its answers
    header_fields: tuple[str, ...] = ()  # `View` fields that have controls in the panel's header

    @property
    def saved_name(self) -> str:
        """The name of this plot in a saved `View`."""
        return "contour" if self.name == "surface" else self.name

    def find_unmet_requirement(self, scene: PlotContext) -> Requirement | None:
        """Return the first requirement that `scene` does not meet, or None."""
        return next((requirement for requirement in self.requirements if not requirement.is_met(scene)), None)


_make_data_plot, _make_surface_plot, _make_loss_plot, _make_detail_plot = (
    partial(Plot, panel) for panel in PANELS
)
_make_fit_plot = partial(_make_data_plot, "data", "Data and fit", "Data")

# In tab order. A panel defaults to its first applicable plot.
# fmt: off
PLOTS = (
    _make_fit_plot("fit.confusion:ConfusionChart", (REQUIRES_MANY_FEATURES, REQUIRES_CLASSIFIER)),
    _make_fit_plot("fit.predicted:PredictedChart", (REQUIRES_MANY_FEATURES,)),
    _make_fit_plot("fit.field:BoundaryChart", (REQUIRES_TWO_FEATURES, REQUIRES_CLASSIFIER)),
    _make_fit_plot("fit.field:ValueFieldChart", (REQUIRES_TWO_FEATURES,)),
    _make_fit_plot("fit.curve:ClassCurvesChart", (REQUIRES_MULTICLASS,)),
    _make_fit_plot("fit.curve:CurveChart", (REQUIRES_DATA,)),
    _make_data_plot("predicted", "Predicted and actual", "Predicted", "fit.predicted:PredictedChart",
        (REQUIRES_DATA, REQUIRES_RUNS, REQUIRES_REGRESSOR), has_tab=lambda _: False),

    _make_surface_plot("network", "Network", "Network", "network.chart:NetworkChart",
        (REQUIRES_RUNS, REQUIRES_NETWORK), header_fields=("network_lines",)),
    _make_surface_plot("surface", "Loss curve", "Curve", "surface.loss_1d:LossCurveChart",
        (REQUIRES_RUNS, REQUIRES_ONE_PARAMETER)),
    _make_surface_plot("surface", "Loss surface", "Contour", "surface.contour_chart:SurfaceChart",
        (REQUIRES_RUNS, REQUIRES_PLANE)),
    _make_surface_plot("3d", "3D surface", "3D", "surface3d.chart:Surface3DChart",
        (REQUIRES_RUNS, REQUIRES_PLANE)),
    _make_surface_plot("rates", "Learning-rate map", "LR map", "maps.learning_rates:LearningRateMapChart",
        (REQUIRES_RUNS, REQUIRES_COMPILED), reveals_outcome=True),
    _make_surface_plot("basins", "Basin map", "Basins", "maps.basins:BasinChart",
        (REQUIRES_RUNS, REQUIRES_PLANE, REQUIRES_MINIMA, REQUIRES_COMPILED), has_tab=_has_two_parameters,
        reveals_outcome=True),
    _make_surface_plot("penalty", "Regularisation path", "Penalty", "curves.validation_curves:PenaltyChart",
        (REQUIRES_DATA, REQUIRES_RUNS, REQUIRES_LINEAR_MODEL), has_tab=_can_overfit, reveals_outcome=True),
    _make_surface_plot("degree", "Validation curve", "Degree", "curves.validation_curves:DegreeChart",
        (REQUIRES_DATA, REQUIRES_RUNS, REQUIRES_LINEAR_MODEL), has_tab=_can_overfit, reveals_outcome=True),

    _make_loss_plot("loss", "Loss", "Loss", "curves.loss:LossChart", header_fields=("align",)),
    _make_loss_plot("gradients", "Gradient by layer", "Gradients",
        "curves.layer_gradients:LayerGradientsChart", (REQUIRES_RUNS, REQUIRES_NETWORK),
        header_fields=("align",)),
    _make_loss_plot("rate", "Learning rate", "Learning rate", "curves.learning_rate:LearningRateChart",
        has_tab=_has_varying_lr, header_fields=("align",)),

    _make_detail_plot("step", "This step", "This step", "tables.step_chart:StepChart"),
    _make_detail_plot("slices", "Slices", "Slices", "surface.slices:SlicesChart",
        (REQUIRES_RUNS, REQUIRES_PLANE), has_tab=_has_two_parameters),
    _make_detail_plot("weights", "Weights", "Weights", "curves.weights:WeightsChart",
        has_tab=lambda scene: scene.objective.parameter_count > 2),
    _make_detail_plot("confusion", "Confusion matrix", "Confusion", "fit.confusion:ConfusionChart",
        (REQUIRES_DATA, REQUIRES_RUNS, REQUIRES_CLASSIFIER),
        has_tab=lambda scene: _count_features(scene) <= 2),
    _make_detail_plot("scoreboard", "Scoreboard", "Scoreboard", "tables.scoreboard_chart:ScoreboardChart",
        reveals_outcome=True),
)
# fmt: on


def get_available_plots(
    scene: PlotContext, panel: str | None = None, show_answers: bool = True
) -> dict[str, Plot]:
    """Return the plots whose requirements `scene` meets, keyed by name.

    Parameters
    ----------
    scene : PlotContext
        The scene to plot.
    panel : str, optional
        Restrict the result to this key of `PANELS`.
    show_answers : bool
        If False, omit plots that reveal the outcome.
    """
    available_plots: dict[str, Plot] = {}
    for plot in PLOTS:
        is_requested = panel in (None, plot.panel) and (show_answers or not plot.reveals_outcome)
        if is_requested and plot.name not in available_plots and not plot.find_unmet_requirement(scene):
            available_plots[plot.name] = plot
    return available_plots


def select_plot(panel: str, tab: str, scene: PlotContext, show_answers: bool = True) -> Plot | None:
    """Return the plot of `tab` in `panel` if available, else the panel's default plot, else None.

    Parameters
    ----------
    panel, scene, show_answers
        As in `get_available_plots`.
    tab : str
        A plot's `saved_name`.
    """
    available_plots = get_available_plots(scene, panel, show_answers).values()
    matching_plots = (plot for plot in available_plots if plot.saved_name == tab)
    return next(matching_plots, None) or next((plot for plot in available_plots if plot.has_tab(scene)), None)
