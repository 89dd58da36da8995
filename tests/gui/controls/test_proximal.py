from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

from tests.gui.driver import LEFT_BUTTON


def test_lr_slider_keeps_default_proximal_optimizer(driver):
    driver.open_experiment(sample="homes", l1=5)
    sidebar = driver.window.sidebar
    assert sidebar.rows["optimizer"].editor.value == driver.run.config.optimizer.name == "proximal"
    QTest.mouseClick(
        sidebar.lr_controls.slider, LEFT_BUTTON, pos=QPoint(sidebar.lr_controls.slider.width() // 3, 5)
    )
    driver.wait_until_idle()
    assert driver.workspace.get_value("lr") == driver.run.lr
    assert sidebar.rows["optimizer"].editor.value == driver.run.config.optimizer.name == "proximal"
