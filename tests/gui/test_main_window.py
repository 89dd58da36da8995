import ast
from graphlib import TopologicalSorter
from pathlib import Path

from PySide6.QtWidgets import QMenuBar, QPushButton

import gdviz
from tests.gui.driver import Driver


def test_window_modules_have_no_import_cycle():
    """Function-level and type-checking-only imports also count."""
    package, imports = Path(gdviz.__file__).parent, {}
    for path in (package / "gui").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        imports[name] = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError on a cycle
    assert order.index("gdviz.gui.menus") < order.index("gdviz.gui.main_window")


def test_present_and_export_buttons_show_with_native_menu_bar(tmp_path, monkeypatch):
    monkeypatch.setattr(QMenuBar, "isNativeMenuBar", lambda _: True)
    driver = Driver(tmp_path)
    driver.window.menuBar().hide()  # a native menu bar is outside the window
    buttons = [
        button
        for button in driver.window.findChildren(QPushButton)
        if button.text() in ("Present", "Export…")
    ]
    assert [button.isVisible() for button in buttons] == [True, True]
    buttons[0].click()
    assert [button.isVisible() for button in buttons] == [False, False]
    driver.close()
