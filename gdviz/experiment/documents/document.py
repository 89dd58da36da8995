"""The contents of a .gdviz file: an experiment and its view state."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from gdviz.experiment.documents.plot_specs import PANELS, PLOTS
from gdviz.experiment.experiment import Experiment

ALIGNMENTS = {"steps": "Steps", "epochs": "Epochs", "rows": "Rows seen"}
NETWORK_LINES = {"weights": "Weights", "gradients": "Gradients"}
AUTO_TAB = "auto"  # selects the panel's first plot that applies to the model
# Allowed values of each enumerated field of a saved view.
VIEW_CHOICES: dict[str, Collection[str]] = {"align": ALIGNMENTS, "network_lines": NETWORK_LINES} | {
    f"{panel}_tab": dict.fromkeys([AUTO_TAB, *(plot.saved_name for plot in PLOTS if plot.panel == panel)])
    for panel in PANELS
}


@dataclass(frozen=True)
class View:
    """The display settings of a document."""

    selected: int = 0  # index of the run that the controls, inspector and diagnosis refer to
    align: str = "steps"  # unit of the playhead
    data_tab: str = AUTO_TAB
    surface_tab: str = AUTO_TAB
    loss_tab: str = AUTO_TAB
    detail_tab: str = AUTO_TAB
    ahead: bool = True  # draw the trajectory after the playhead, faded
    residuals: bool = True
    arrows: bool = True
    batch_contour: bool = True
    batch_losses: bool = False
    equal_aspect: bool | None = None  # for this and `log_time`, None chooses from the scene
    log_time: bool | None = None
    log_loss: bool = True
    log_height: bool = False
    plane: tuple[int, ...] = ()  # indices of the surface's two parameters; empty for the principal directions
    data_units: bool = False  # surface axes in data units, if the data is scaled
    answers: bool = True  # False hides the minimum and anything else that reveals a lesson's outcome
    network_lines: str = "weights"  # quantity drawn on the network's edges
    weight: int = 0  # index of the parameter shown in the inspector
    row: int = 0  # index, within the batch, of the row shown in the inspector
    # Override the default text unless empty. On a multi-plot page the axis labels apply to the data plot.
    title: str = ""
    x_label: str = ""
    y_label: str = ""

    def get_tab(self, panel: str) -> str:
        """Return the name of the selected tab of `panel`."""
        return str(getattr(self, f"{panel}_tab"))


@dataclass(frozen=True)
class Document:
    """An experiment with its view, playhead and source file."""

    experiment: Experiment = field(default_factory=Experiment)
    view: View = field(default_factory=View)
    playhead: float = 0.0  # in the unit given by `view.align`
    path: Path | None = None  # the .gdviz file it was loaded from
    digest: str = field(default="", compare=False)  # SHA-256 of `path` at load time
