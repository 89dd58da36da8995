"""The menu that selects which plane of the parameter space the surface shows."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import collapse_whitespace, escape_mnemonics

MAX_MENU_ITEMS = 24  # per menu; more are grouped into submenus
MAX_NAME_LENGTH = 60


class PlaneMenu(QMenu):
    """A menu of plane axes. Submenus are populated lazily, since there may be thousands of parameters."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.principal_action = self.addAction("The path's principal directions")
        self.principal_action.setCheckable(True)
        self.principal_action.triggered.connect(lambda: workspace.set_view(plane=()))
        self.addSeparator()
        self.axis_menus = self.addMenu("Horizontal axis"), self.addMenu("Vertical axis")
        for axis, menu in enumerate(self.axis_menus):
            menu.aboutToShow.connect(partial(self._populate_menu, menu, axis, None))
        self.aboutToShow.connect(lambda: self.principal_action.setChecked(not self._selected_indices))

    @property
    def _parameter_names(self) -> Sequence[str]:
        scene = self._workspace.scene
        return scene.objective.parameter_names if scene and scene.setup else ()

    @property
    def _selected_indices(self) -> tuple[int, ...]:
        plane = self._workspace.view.plane
        return plane if all(index < len(self._parameter_names) for index in plane) else ()

    def _populate_menu(self, menu: QMenu, axis: int, indices: range | None) -> None:
        names = self._parameter_names
        indices = indices or range(len(names))
        for group in menu.findChildren(QMenu):
            group.deleteLater()
        menu.clear()
        if len(indices) > MAX_MENU_ITEMS:
            size = max(-(-len(indices) // MAX_MENU_ITEMS), MAX_MENU_ITEMS)
            for group_indices in (indices[start : start + size] for start in range(0, len(indices), size)):
                first_name, last_name = (_format_menu_label(names[group_indices[end]]) for end in (0, -1))
                group = menu.addMenu(f"{first_name} … {last_name}")
                group.aboutToShow.connect(partial(self._populate_menu, group, axis, group_indices))
            return
        for index in indices:
            action = menu.addAction(
                _format_menu_label(names[index]), partial(self._select_parameter, axis, index)
            )
            action.setCheckable(True)
            action.setChecked(self._selected_indices[axis : axis + 1] == (index,))

    def _select_parameter(self, axis: int, index: int) -> None:
        """Put parameter `index` on `axis`, swapping the axes if it is already on the other one."""
        plane = list(self._selected_indices or (0, 1))
        if plane[1 - axis] == index:
            plane.reverse()
        plane[axis] = index
        self._workspace.set_view(plane=tuple(plane))


def _format_menu_label(name: str) -> str:
    return escape_mnemonics(collapse_whitespace(name[:MAX_NAME_LENGTH]))
