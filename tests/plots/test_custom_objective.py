"""Every plot draws an objective that has no capability, or is rejected with a reason."""

import numpy as np
import pytest

from gdviz.experiment.documents.plot_specs import PLOTS, get_available_plots
from gdviz.plots.registry import resolve_plots
from gdviz.plots.scene.scene import build_scene
from gdviz.utils.errors import InputError
from tests.objectives.test_custom_objective import DoubleWellObjective, LeastSquaresObjective, train_objective
from tests.plots.rendering import RenderedChart

pytestmark = pytest.mark.filterwarnings(r"ignore:\w+ is deprecated. Use files:DeprecationWarning")

CASES = {
    "one parameter": (DoubleWellObjective(parameter_count=1), {"optimizer": "newton"}),
    "two parameters": (DoubleWellObjective(-1000, parameter_count=2), {"optimizer": "momentum", "lr": 0.01}),
    "diverging": (DoubleWellObjective(parameter_count=20), {"lr": 1}),
    "mini-batch": (LeastSquaresObjective(), {"batch_size": 6, "lr": 0.02}),
}


@pytest.mark.parametrize("case", CASES)
def test_each_plot_renders_or_raises_with_reason(case):
    objective, options = CASES[case]
    scene = build_scene([train_objective(objective, epochs=8, **options)])
    available_plots = get_available_plots(scene)
    assert {"surface", "loss", "rate", "step", "weights", "scoreboard"} <= available_plots.keys()
    for name in available_plots:
        rendered_chart = RenderedChart(name, scene, layer_index=0).render_at(0, 1.5)
        assert (rendered_chart.pixels < 200).any(axis=2).sum() > 100 and np.isfinite(
            rendered_chart.limits
        ).all(), name
        center = np.mean(rendered_chart.limits, axis=1)
        assert isinstance(rendered_chart.chart.describe_point(center, rendered_chart.layer), str), name
    for name in {plot.name for plot in PLOTS} - available_plots.keys():
        with pytest.raises(InputError, match=r"\w; choose another plot"):
            resolve_plots(name, scene)
