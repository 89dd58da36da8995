import pytest

import gdviz
from gdviz.experiment.documents.plot_specs import select_plot
from gdviz.experiment.documents.serialization import deserialize_view
from gdviz.plots.registry import resolve_plots
from gdviz.plots.scene.scene import build_scene
from gdviz.utils.errors import InputError


def make_scene(**options):
    return build_scene([gdviz.fit(lr=0.01, epochs=2, **options)])


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["data", "surface", "loss"]),
        ({"landscape": "bowl"}, ["surface", "loss"]),
        ({"sample": "xor"}, ["data", "network", "loss"]),
    ],
)
def test_all_selects_default_plot_of_each_panel(options, names):
    assert [plot.name for plot in resolve_plots("all", make_scene(**options))] == names


@pytest.mark.parametrize(
    ("options", "plot", "reason"),
    [
        ({"landscape": "bowl"}, "data", "no data"),
        ({"landscape": "bowl"}, "confusion", "no data"),
        ({}, "network", "neural network"),
        ({}, "confusion", "classifier"),
        ({"formula": "x^2"}, "3d", "one parameter"),
    ],
)
def test_inapplicable_plot_raises_with_reason(options, plot, reason):
    with pytest.raises(InputError, match=reason):
        resolve_plots(plot, make_scene(**options))


def test_legacy_and_inapplicable_tabs_fall_back():
    view = deserialize_view({"surface_tab": "contour", "detail_tab": "slices"})
    assert select_plot("surface", view.surface_tab, make_scene(sample="xor")).name == "surface"
    assert select_plot("surface", "network", make_scene()).name == "surface"
