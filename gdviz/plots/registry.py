"""Lookup and construction of charts from their plot specifications."""

from dataclasses import replace
from pkgutil import resolve_name

from gdviz.experiment.documents.document import AUTO_TAB, View
from gdviz.experiment.documents.plot_specs import PAGE_PANELS, PLOTS, Plot, get_available_plots, select_plot
from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.theme import Theme
from gdviz.plots.scene.scene import Scene
from gdviz.utils.errors import InputError

# Imported eagerly, so that opening a tab does not wait for an import.
_CHARTS = {plot.chart_path: resolve_name(f"gdviz.plots.{plot.chart_path}") for plot in PLOTS}


def resolve_plots(name: str, scene: Scene) -> list[Plot]:
    """Return the plot called `name`, or several for "all"; raise InputError if `scene` supports none."""
    if name == "all":
        candidates = [select_plot(panel, AUTO_TAB, scene) for panel in PAGE_PANELS]
    else:
        candidates = [get_available_plots(scene).get(name)]
    if plots := [plot for plot in candidates if plot]:
        return plots
    requirements = (
        plot.find_unmet_requirement(scene) for plot in reversed(PLOTS) if name in ("all", plot.name)
    )
    reason = next(requirement.error_message for requirement in requirements if requirement)
    raise InputError(f"{reason}; choose another plot.", "plot")


def create_chart(name: str, scene: Scene, view: View, theme: Theme) -> Chart:
    """Create the chart of a plot for `scene`.

    Parameters
    ----------
    name
        Plot name; "all" selects the first plot of the page.

    Raises
    ------
    InputError
        If `scene` does not meet the plot's requirements.
    """
    chart: Chart = _CHARTS[resolve_plots(name, scene)[0].chart_path](scene, view, theme)
    return chart


def apply_axis_labels(chart: Chart, view: View) -> None:
    """Override the axis labels of `chart` in place.

    Parameters
    ----------
    view
        Provides `x_label` and `y_label`; an empty label keeps the chart's default.
    """
    if view.x_label:
        chart.x_axis = replace(chart.x_axis, label=view.x_label)
    if view.y_label:
        chart.y_axis = replace(chart.y_axis, label=view.y_label)
