"""Access to the main window's components, for the menus and lessons."""

from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from gdviz.gui.controls.sidebar import Sidebar
from gdviz.gui.dialogs.files import FileController
from gdviz.gui.dialogs.manager import DialogManager
from gdviz.gui.panels.banner import Banner
from gdviz.gui.panels.grid import PanelGrid
from gdviz.gui.presentation import PresentationBar
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.tasks import TaskQueue
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.style import Appearance


@dataclass(frozen=True)
class WindowComponents:
    """References to the main window and its controllers and widgets."""

    window: QWidget
    appearance: Appearance
    workspace: Workspace
    playback: Playback
    tasks: TaskQueue
    files: FileController
    dialogs: DialogManager
    sidebar: Sidebar
    panel_grid: PanelGrid
    banner: Banner
    presentation: PresentationBar
