"""Display names of plots, themes and columns, importable without Qt."""

from gdviz.experiment.documents import plot_specs

# Of several plots with the same name, the last is the general one.
PLOTS = {"all": "All plots"} | {plot.name: plot.label for plot in plot_specs.PLOTS}
THEMES = {"light": "Light", "dark": "Dark"}


def format_column_title(name: str) -> str:
    """Return the display title of a column.

    Parameters
    ----------
    name
        Column name. A table without a header numbers its columns, so "3" becomes "column 3".
    """
    return f"column {name}" if name.isdecimal() and len(name) < 4 else name
