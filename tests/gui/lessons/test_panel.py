import pytest
from PySide6.QtCore import QSize, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QMenu

from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.lessons.questions import MultipleChoiceTask, NumericTask
from gdviz.gui.lessons.formula import can_typeset
from tests.experiment.lessons.test_lesson import LESSONS, MINIMAL_LESSON
from tests.gui.driver import LEFT_BUTTON, wait_until
from tests.gui.layout_checks import find_layout_errors

# Lesson numbers.
MANUAL_FIT_LESSON, NUMERIC_ANSWER_LESSON, SINGLE_STEP_LESSON = 1, 2, 3
COMPARISON_LESSON, OUTLIERS_LESSON = 4, 15
LAYOUT_DEPTH = 8


def start_lesson(driver, lesson_number):
    driver.window.menus.menus["Lessons"].aboutToShow.emit()
    driver.window.lessons.lesson_actions[lesson_number - 1].trigger()
    driver.wait_until_idle()
    return driver.window.lessons.panel


def click_button(driver, button):
    assert button.isVisible() and button.isEnabled()
    QTest.mouseClick(button, LEFT_BUTTON)
    driver.wait_until_idle()


def run_to_end(driver, button):
    """Click `button`, which starts a run, and skip to the end of playback."""
    click_button(driver, button)
    if driver.playback.is_playing:
        assert driver.window.lessons.panel.primary_button.text() == "Skip to the end"
        click_button(driver, driver.window.lessons.panel.primary_button)
    assert driver.playback.playhead == driver.playback.duration


def answer_lesson(driver, lesson_number, choice=0):
    panel = start_lesson(driver, lesson_number)
    click_button(driver, panel.predict_page.choices[choice])
    run_to_end(driver, panel.primary_button)
    return panel


def open_lesson_text(driver, directory, text):
    (directory / "mine.toml").write_text(text, "utf-8")
    driver.window.lessons.open_lesson(directory / "mine.toml")
    driver.wait_until_idle()
    return driver.window.lessons.panel


def get_revealing_elements(window):
    panels, workspace = window.panel_grid.panels, window.workspace
    widgets = {
        "banner": window.banner,
        "details": panels["detail"],
        "loss": panels["loss"],
        "sidebar": window.sidebar,
    }
    visible_names = {name for name, widget in widgets.items() if widget.isVisible()}
    return visible_names | {name for name in ("ahead", "arrows", "answers") if getattr(workspace.view, name)}


DEFAULT_VISIBLE_ELEMENTS = {"banner", "details", "loss", "sidebar", "ahead", "arrows", "answers"}


def test_lessons_load_lazily_and_menu_has_chapters(window):
    assert window.lessons.panel is None and "course" not in vars(window.lessons.controller)
    for _ in range(2):
        window.menus.menus["Lessons"].aboutToShow.emit()
    chapters = window.menus.menus["Lessons"].findChildren(QMenu)
    menu_items = [(item.title(), action.text()) for item in chapters for action in item.actions()]
    assert menu_items == [
        (item.chapter, f"{lesson_number}. {item.title}") for lesson_number, item in enumerate(LESSONS, 1)
    ]


def answer_correctly(driver, panel, task):
    if isinstance(task, MultipleChoiceTask):
        click_button(driver, panel.predict_page.choices[task.answer])
    elif isinstance(task, NumericTask):
        QTest.keyClicks(panel.predict_page.field, str(task.answer))
    else:
        driver.drag_through("surface", (-1, 6), (0, 5), (1.9, 3))


def test_full_course_completes_on_small_screen(driver):
    window, size = driver.window, QSize(1366, 700)  # 768 pixels minus a taskbar and a title bar
    window.resize(size)
    panel = start_lesson(driver, 1)

    def check_page():
        # A formula's height propagates up one nested layout per event loop iteration.
        for _ in range(LAYOUT_DEPTH):
            QApplication.processEvents()
        assert window.size() == size and not driver.workspace.error and find_layout_errors(window) == []

    for lesson_number, lesson in enumerate(window.lessons.controller.course, 1):
        assert panel.position_label.text() == f"Lesson {lesson_number} of 23 · {lesson.chapter}"
        assert (
            not get_revealing_elements(window)
            and driver.playback.playhead == 0
            and not panel.runs_list.selectedItems()
        )
        assert not panel.primary_button.isEnabled() and not panel.tabs.buttons["explain"].isEnabled()
        check_page()
        assert not panel.scroll_area.verticalScrollBar().maximum()
        answer_correctly(driver, panel, lesson.task)
        run_to_end(driver, panel.primary_button)
        assert panel.explain_page.outcome_label.isVisible()
        assert panel.explain_page.outcome_label.text().startswith(("You predicted it", "You did it"))
        assert driver.workspace.view == lesson.example.document.view
        check_page()
        click_button(driver, panel.primary_button)
        for suggestion_widget, suggestion in zip(
            panel.try_page.suggestion_widgets, lesson.suggestions, strict=False
        ):
            assert not suggestion_widget.result_text.isVisible()
            run_to_end(driver, suggestion_widget.button)
            assert driver.workspace.scene.experiment == suggestion.example.document.experiment
            assert suggestion_widget.result_text.isVisible()
            check_page()
        click_button(driver, panel.primary_button)
    assert not panel.isVisible() and get_revealing_elements(window) == DEFAULT_VISIBLE_ELEMENTS


def test_manual_fit_lesson_reports_loss(driver):
    panel = start_lesson(driver, MANUAL_FIT_LESSON)
    driver.press_keys("Space")
    driver.drag_through("surface", (-1, 6), (0, 5))
    assert "Keep going" in panel.predict_page.progress_label.text() and not panel.modified_banner.isVisible()
    assert not get_revealing_elements(driver.window)
    driver.trigger_action("Undo")
    assert not panel.primary_button.isEnabled()
    driver.trigger_action("Redo")
    expected_experiment, loss = driver.workspace.experiment, driver.run.train_loss(0)
    click_button(driver, panel.primary_button)
    assert (
        panel.explain_page.outcome_label.text() == f"Your loss was {loss:.4g}, and the goal was one below 1."
    )
    assert driver.workspace.experiment is expected_experiment and driver.workspace.view.answers


def test_numeric_answer_accepts_decimal_comma_and_gets_feedback(driver):
    panel = start_lesson(driver, NUMERIC_ANSWER_LESSON)
    driver.enter_text(panel.predict_page.field, "about six")
    assert panel.predict_page.number_row.error_label.isVisible() and not panel.primary_button.isEnabled()
    driver.playback.speed = 1000
    driver.enter_text(panel.predict_page.field, "9,8")
    wait_until(panel.explain_page.outcome_label.isVisible)
    assert panel.explain_page.feedback_label.text().startswith(
        "You said 9.8. That subtracts the learning rate alone."
    )
    assert start_lesson(driver, NUMERIC_ANSWER_LESSON).predict_page.field.text() == ""


def test_hidden_panel_appears_when_run_plays(driver):
    panel, surface = start_lesson(driver, OUTLIERS_LESSON), driver.window.panel_grid.panels["surface"]
    assert not surface.isVisible()
    click_button(driver, panel.predict_page.choices[0])
    run_to_end(driver, panel.primary_button)
    assert surface.isVisible()


def test_explanation_appears_at_end_and_prediction_is_locked(driver):
    panel = start_lesson(driver, COMPARISON_LESSON)
    click_button(driver, panel.predict_page.choices[0])
    driver.playback.speed = 0.5
    click_button(driver, panel.primary_button)
    wait_until(lambda: driver.playback.playhead > 0)
    driver.playback.pause()
    click_button(driver, panel.predict_page.choices[1])
    assert (
        get_revealing_elements(driver.window) == {"loss"} and not panel.explain_page.outcome_label.isVisible()
    )
    driver.playback.speed = 1000
    driver.playback.toggle_playing()
    wait_until(panel.explain_page.outcome_label.isVisible)
    assert panel.explain_page.feedback_label.text().startswith("You chose A. They never miss")
    assert get_revealing_elements(driver.window) == DEFAULT_VISIBLE_ELEMENTS - {"sidebar", "arrows"}
    click_button(driver, panel.tabs.buttons["predict"])
    assert [widget.feedback_label.isVisible() for widget in panel.predict_page.choices[:3]] == [
        True,
        False,
        True,
    ]


def test_run_without_prediction_shows_answer(driver):
    panel = start_lesson(driver, COMPARISON_LESSON)
    driver.trigger_action("Go to the end")
    assert (
        panel.explain_page.outcome_label.isVisible()
        and panel.explain_page.outcome_label.text().startswith("The answer is")
    )


def test_explanation_requires_matching_experiment(driver):
    panel = start_lesson(driver, COMPARISON_LESSON)
    expected_experiment = driver.workspace.experiment
    driver.workspace.set_options({"start": (1, 1)})
    driver.wait_until_idle()
    driver.trigger_action("Go to the end")
    assert not panel.explain_page.outcome_label.isVisible()
    click_button(driver, panel.predict_page.choices[0])
    run_to_end(driver, panel.primary_button)
    assert driver.workspace.experiment == expected_experiment
    click_button(driver, panel.primary_button)
    run_to_end(driver, panel.try_page.suggestion_widgets[0].button)
    click_button(driver, panel.tabs.buttons["explain"])
    assert (driver.workspace.experiment, driver.playback.playhead) == (expected_experiment, 25)


@pytest.mark.parametrize("action_text", ["Undo", "Close the lesson", "Outliers"])
def test_leaving_lesson_restores_window(driver, action_text):
    initial_experiment = driver.workspace.experiment
    driver.workspace.set_view(residuals=False)
    panel = start_lesson(driver, SINGLE_STEP_LESSON)
    driver.trigger_action(action_text)
    assert (
        not panel.isVisible()
        and get_revealing_elements(driver.window) == DEFAULT_VISIBLE_ELEMENTS
        and not driver.workspace.view.residuals
    )
    assert (driver.workspace.experiment is initial_experiment) == (action_text == "Undo")


def test_saved_experiment_keeps_its_view(driver, tmp_path):
    panel, view = start_lesson(driver, SINGLE_STEP_LESSON), View(ahead=False, detail_tab="slices")
    driver.workspace.open_document(Document(view=view, path=tmp_path / "saved.gdviz"))
    assert not panel.isVisible() and driver.workspace.view == view


def test_presentation_mode_shows_question_and_controls(driver):
    panel, presentation = start_lesson(driver, COMPARISON_LESSON), driver.window.presentation
    driver.trigger_action("Present")
    question_widgets = [panel.predict_page.question, *panel.predict_page.choices[:3]]
    assert all(widget.visibleRegion().boundingRect() == widget.rect() for widget in question_widgets)
    assert panel.predict_page.question.font().pixelSize() >= 24 and not get_revealing_elements(driver.window)
    assert (
        presentation.slider.isVisible()
        and presentation.optimizer_row.isVisible()
        and find_layout_errors(driver.window) == []
    )
    run_to_end(driver, panel.primary_button)
    assert (
        panel.explain_page.outcome_label.text().startswith("The answer is")
        and driver.window.banner.isVisible()
    )
    driver.select_value(presentation.optimizer_row.editor, "momentum")
    assert driver.workspace.get_value("optimizer") == "momentum" and panel.modified_banner.isVisible()


def test_presentation_mode_restores_panels(driver):
    panel = start_lesson(driver, SINGLE_STEP_LESSON)
    driver.trigger_action("Present")
    driver.trigger_action("Present")
    assert panel.isVisible() and not get_revealing_elements(driver.window)
    driver.trigger_action("Present")
    driver.trigger_action("Undo")
    driver.trigger_action("Present")
    assert get_revealing_elements(driver.window) == DEFAULT_VISIBLE_ELEMENTS


@pytest.mark.parametrize(("width", "is_collapsed"), [(1280, True), (1700, False)])
def test_sidebar_collapses_lesson_panel_on_narrow_window(driver, width, is_collapsed):
    driver.window.setFixedSize(width, 720)
    panel = answer_lesson(driver, SINGLE_STEP_LESSON)
    click_button(driver, panel.primary_button)
    click_button(driver, panel.try_page.controls_button)
    assert driver.window.sidebar.isVisible() and panel.title.isVisible() != is_collapsed
    click_button(driver, panel.expand_button if is_collapsed else panel.try_page.controls_button)
    assert panel.title.isVisible() and not driver.window.sidebar.isVisible()


def test_bundled_formulas_pass_validation(qapp):
    formulas = [block for lesson in LESSONS for block in lesson.blocks if block.kind == "formula"]
    assert formulas and all(map(can_typeset, formulas))


def test_lesson_is_keyboard_accessible(driver):
    panel = start_lesson(driver, SINGLE_STEP_LESSON)
    driver.activate_window()
    assert all(
        widget.accessibleName() for widget in panel.findChildren(QAbstractButton) if widget.isVisible()
    )
    for target in (panel.predict_page.choices[1], panel.primary_button):
        for _ in range(60):
            if driver.window.focusWidget() is not target:
                QTest.keyClick(driver.window.focusWidget(), Qt.Key.Key_Tab)
        driver.press_keys("Space")
    driver.playback.speed = 1000
    wait_until(panel.explain_page.outcome_label.isVisible)
    assert panel.explain_page.outcome_label.text().startswith("You predicted it")


def test_custom_lesson_is_plain_text_and_lists_false_claims(driver, tmp_path):
    panel = open_lesson_text(
        driver, tmp_path, MINIMAL_LESSON.replace("Small", "<h1>Mine") + "claims = [{ steps = 7 }]"
    )
    assert panel.title.text() == "<h1>Mine" and panel.title.textFormat() == Qt.TextFormat.PlainText
    assert not panel.next_button.isEnabled() and not panel.previous_button.isEnabled()
    driver.trigger_action("Go to the end")
    assert (
        panel.explain_page.false_claims_label.isVisible()
        and "steps is 1, not 7" in panel.explain_page.false_claims_label.text()
    )


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("answer = 2", "", "'answer' must be"),
        ("x^2", r"x^2^3 \left(", "cannot be typeset"),
        ("x^2", r"x \hspace{99999em} x", "cannot be typeset"),
        ("x^2", r"\frac{" * 30 + "x" + "}{y}" * 30, "cannot be typeset"),
        ("[1, 2, 3]", "[1, 1, 1]", "cannot be run"),
    ],
)
def test_invalid_lesson_shows_error_and_keeps_state(driver, tmp_path, old_text, new_text, message):
    panel, initial_experiment = start_lesson(driver, SINGLE_STEP_LESSON), driver.workspace.experiment
    open_lesson_text(driver, tmp_path, MINIMAL_LESSON.replace(old_text, new_text))
    assert driver.window.banner.isVisible() and message in driver.window.banner.message_label.text()
    assert driver.workspace.experiment is initial_experiment and panel.title.text() == "One step by hand"


def test_undo_hides_suggestion_result(driver):
    panel = answer_lesson(driver, COMPARISON_LESSON)
    click_button(driver, panel.primary_button)
    run_to_end(driver, panel.try_page.suggestion_widgets[0].button)
    driver.trigger_action("Undo")
    assert driver.workspace.experiment == driver.window.lessons.controller.example.document.experiment
    assert not panel.try_page.suggestion_widgets[0].result_text.isVisible()


def test_modified_experiment_is_flagged_until_restored(driver):
    panel = answer_lesson(driver, COMPARISON_LESSON)
    click_button(driver, panel.primary_button)
    run_to_end(driver, panel.try_page.suggestion_widgets[0].button)
    for restore_experiment in (
        lambda: driver.trigger_action("Undo"),
        lambda: click_button(driver, panel.restore_button),
    ):
        driver.workspace.set_options({"lr": 0.2})
        driver.wait_until_idle()
        assert (
            panel.modified_banner.isVisible()
            and not panel.try_page.suggestion_widgets[0].result_text.isVisible()
        )
        restore_experiment()
        assert (
            not panel.modified_banner.isVisible()
            and panel.try_page.suggestion_widgets[0].result_text.isVisible()
        )


def test_undo_to_previous_lesson_closes_panel(driver):
    panel = answer_lesson(driver, SINGLE_STEP_LESSON)
    click_button(driver, panel.next_button)
    driver.trigger_action("Undo")
    assert not panel.isVisible() and get_revealing_elements(driver.window) == DEFAULT_VISIBLE_ELEMENTS
