"""Style sheet selectors and widgets refer to each other by name, and Qt ignores a mismatch silently."""

import re

from PySide6 import QtWidgets
from PySide6.QtWidgets import QWidget

from gdviz.experiment.lessons.questions import LossTargetTask, MultipleChoiceTask

# A type, an object name and a property, each optional; subcontrols and pseudo-states are not checked.
COMPOUND_PATTERN = re.compile(r'(\w*)(?:#([\w-]+))?(?:\[(\w+)="(\w+)"\])?(?:::?[\w-]+)*')


def parse_selectors(style_sheet):
    """Return each selector of `style_sheet` as a tuple of compound selectors, outermost first."""
    rules = re.findall(r"([^{}]+)\{[^}]*\}", re.sub(r"/\*.*?\*/", "", style_sheet, flags=re.DOTALL))
    return {tuple(selector.split()) for rule in rules for selector in rule.split(",")}


def matches_selector(widget, selector):
    *ancestor_selector, compound = selector
    class_name, object_name, property_name, value = COMPOUND_PATTERN.fullmatch(compound).groups()
    if (
        (class_name and not widget.inherits(class_name))
        or (object_name and widget.objectName() != object_name)
        or (property_name and str(widget.property(property_name)).lower() != value)
    ):
        return False
    while ancestor_selector and (widget := widget.parentWidget()):
        if matches_selector(widget, ancestor_selector):
            return True
    return not ancestor_selector


def names_only_qt_classes(selector):
    return all(hasattr(QtWidgets, compound.partition(":")[0]) for compound in selector)


def visit_styled_states(driver):
    """Put the window in each state that has a style, and yield after each."""
    window, controller = driver.window, driver.window.lessons.controller
    yield
    driver.press_keys("End")
    yield
    for lr in (1e-7, -1):  # slow convergence, then an invalid value
        driver.set_option("lr", lr)
        yield
    window.recovery._set_error("No space left on device.")
    yield
    for task_class in (LossTargetTask, MultipleChoiceTask):
        lesson = next(lesson for lesson in controller.course if isinstance(lesson.task, task_class))
        controller.start_lesson(lesson)
        driver.wait_until_idle()
        for attempt in (0, 1):
            controller.set_prediction(attempt)
            yield
    driver.trigger_action("Go to the end")
    yield
    controller.start_lesson(
        next(lesson for lesson in controller.course if any(block.kind == "code" for block in lesson.blocks))
    )
    driver.trigger_action("Present")
    yield


def test_selectors_and_object_names_match(driver):
    selectors, matched_selectors, object_names = set(), set(), set()
    for _ in visit_styled_states(driver):
        widgets = [driver.window, *driver.window.findChildren(QWidget)]
        object_names |= {widget.objectName() for widget in widgets}
        for owner in filter(QWidget.styleSheet, widgets):
            selectors |= (owner_selectors := parse_selectors(owner.styleSheet()))
            styled_widgets = [owner, *owner.findChildren(QWidget)]
            matched_selectors |= {
                selector
                for selector in owner_selectors - matched_selectors
                if names_only_qt_classes(selector)
                or any(matches_selector(widget, selector) for widget in styled_widgets)
            }
    assert {("#plot-area",), ("LessonPanel",)} <= selectors
    assert selectors - matched_selectors == set()
    styled_names = set(re.findall(r"#([\w-]+)", " ".join(map(" ".join, selectors))))
    assert {name for name in object_names - styled_names if name and not name.startswith("qt_")} == set()


def test_selector_check_detects_mismatch(window):
    assert matches_selector(window.banner, ["#plot-area", 'Banner[severity="info"]:hover'])
    for selector in ('Banner[severity="other"]', 'Banner[other="info"]', "Other", "#other Banner"):
        assert not matches_selector(window.banner, selector.split())
