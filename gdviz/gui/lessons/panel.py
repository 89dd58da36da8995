"""The lesson panel beside the plots."""

from collections.abc import Callable
from functools import partial
from string import Template

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QAbstractItemView, QFrame, QScrollArea, QSizePolicy, QWidget

from gdviz.gui.controls.run_list import RunsList
from gdviz.gui.lessons.controller import PAGES, LessonController
from gdviz.gui.lessons.pages import ExplainPage, PredictPage, TryPage
from gdviz.gui.lessons.widgets import make_paragraph
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import (
    SegmentedControl,
    make_button,
    make_hbox,
    make_label,
    make_vbox,
    set_description,
)
from gdviz.gui.widgets.style import Appearance

PANEL_WIDTH, PRESENTATION_WIDTH, COLLAPSED_WIDTH, MARGIN = 348, 420, 30, 16
LAYOUT_DELAY_MS = 50  # enough for newly shown text to be laid out
FONT_SIZES = {"body": 14, "question": 14, "choice": 14, "small": 12, "title": 17}  # pixels
PRESENTATION_FONT_SIZES = {"body": 17, "question": 24, "choice": 21, "small": 15, "title": 19}
STYLE_SHEET = Template("""
LessonPanel { background: $panel; border-left: 1px solid $border; }
QScrollArea QLabel { font-size: ${body}px; }
#lesson-title { font-size: ${title}px; font-weight: bold; }
#question { font-size: ${question}px; font-weight: bold; }
#choice, #letter, QScrollArea QLineEdit { font-size: ${choice}px; }
#letter { font-weight: bold; color: $accent; }
#feedback { font-size: ${small}px; color: $muted; }
#code { font-size: ${small}px; padding: 6px 3px; }
#footer { border-top: 1px solid $border; }
#link:disabled, #segment:disabled { color: $points; }
#action { color: $accent; }
WideButton { padding: 0; border-radius: 7px; }
WideButton:checked { background: $selection; border-color: $accent; }
WideButton:focus { border-color: $text; }
#outcome, #result, #code, #modified-banner {
  background: $inset; border: 1px solid $inset; border-radius: 7px;
}
#outcome { padding: 7px 6px; }
#outcome[severity="success"], #result[severity="success"], WideButton[severity="success"] {
  background: $success; border-color: $success_border;
}
#result[severity="warning"], #modified-banner { background: $warning; border-color: $warning_border; }
""")


class LessonPanel(QFrame):
    """A panel with a lesson's pages and navigation buttons."""

    def __init__(self, controller: LessonController, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__()
        self.setAccessibleName("Lesson")
        self._controller, self._workspace, self._appearance = controller, workspace, appearance
        self._page, self._is_presenting = "", False
        self._primary_action: Callable[[], None] = controller.run_example
        self.predict_page = PredictPage(controller, appearance)
        self.explain_page = ExplainPage(controller, appearance)
        self.try_page = TryPage(controller, appearance)
        self.try_page.result_shown.connect(self._scroll_to_widget)
        self.pages: dict[str, PredictPage | ExplainPage | TryPage] = dict(
            zip(PAGES, (self.predict_page, self.explain_page, self.try_page), strict=True)
        )
        self._body = QWidget()
        self._body.setLayout(
            layout := make_vbox(
                self._build_header(), self._build_scroll_area(), self._build_footer(), spacing=0
            )
        )
        layout.setStretch(1, 1)
        self.expand_button = make_button(
            "‹\n\nL\ne\ns\ns\no\nn", "Go back to the lesson.", controller.toggle_controls, "link"
        )
        self.expand_button.setAccessibleName("Back to the lesson")
        self.expand_button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setLayout(make_hbox(self.expand_button, self._body, spacing=0, margins=(1, 0, 0, 0)))
        appearance.changed.connect(self._apply_style)
        controller.started.connect(self._reset_pages)
        controller.changed.connect(self._refresh_pages)
        self._apply_style()
        self._refresh_pages()

    def _build_header(self) -> QWidget:
        controller = self._controller
        self.position_label, self.title = make_label(role="muted"), make_paragraph("lesson-title")
        self.position_label.setMinimumWidth(1)
        self.close_button = make_button(
            "Close", "Leave the lesson, and keep its experiment.", controller.close, "link"
        )
        self.close_button.setAccessibleName("Close the lesson")
        self.tabs = SegmentedControl(
            "Part of the lesson", PAGES, "The explanation opens once you have run it."
        )
        self.tabs.value_selected.connect(controller.show_page)
        self.restore_button = make_button(
            "Restore", "Bring back the lesson's own experiment.", controller.restore_example, "link"
        )
        self.modified_banner = QFrame()
        self.modified_banner.setObjectName("modified-banner")
        warning = make_label("The plots show your changes, which the text does not describe.", word_wrap=True)
        self.modified_banner.setLayout(
            banner_layout := make_hbox(warning, self.restore_button, margins=(8, 5, 6, 5))
        )
        banner_layout.setStretch(0, 1)
        items = (
            make_hbox(self.position_label, None, self.close_button),
            self.title,
            self.tabs,
            self.modified_banner,
        )
        (header := QWidget()).setLayout(make_vbox(*items, margins=(MARGIN, 8, MARGIN, 6)))
        return header

    def _build_scroll_area(self) -> QWidget:
        self.scroll_area = QScrollArea(widgetResizable=True)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroll_area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.scroll_area.setAccessibleName("The lesson's text")
        content = QWidget()
        content.setLayout(
            make_vbox(*self.pages.values(), None, spacing=0, margins=(MARGIN, 6, MARGIN - 4, 8))
        )
        self.scroll_area.setWidget(content)
        return self.scroll_area

    def _build_footer(self) -> QWidget:
        switch_lesson = self._controller.switch_lesson
        self.runs_list = RunsList(self._workspace, self._appearance)
        self.previous_button = make_button(
            "‹ Previous", "Go to the lesson before.", partial(switch_lesson, -1), "link"
        )
        self.next_button = make_button("Next ›", "Go to the next lesson.", partial(switch_lesson, 1), "link")
        self.previous_button.setAccessibleName("Previous lesson")
        self.next_button.setAccessibleName("Next lesson")
        self.primary_button = make_button("", "", lambda: self._primary_action(), "primary")
        self.primary_button.setMinimumWidth(150)
        (footer := QFrame()).setObjectName("footer")
        navigation_layout = make_hbox(self.previous_button, None, self.primary_button, None, self.next_button)
        footer.setLayout(
            make_vbox(self.runs_list, navigation_layout, margins=(MARGIN - 4, 6, MARGIN - 4, 10))
        )
        return footer

    def set_mode(self, is_collapsed: bool, is_presenting: bool) -> None:
        """Set the layout mode.

        If `is_collapsed`, the panel is a narrow strip that leaves space for the sidebar. If `is_presenting`,
        it is laid out for a class vote.
        """
        self.expand_button.setVisible(is_collapsed)
        self._body.setVisible(not is_collapsed)
        self.setFixedWidth(
            COLLAPSED_WIDTH if is_collapsed else PRESENTATION_WIDTH if is_presenting else PANEL_WIDTH
        )
        if is_presenting != self._is_presenting:
            self._is_presenting, self._page = is_presenting, ""
            self.predict_page.set_question_first(is_presenting)
            self.try_page.controls_button.setVisible(not is_presenting)
            self._apply_style()
            self._refresh_pages()

    def _apply_style(self) -> None:
        sizes = PRESENTATION_FONT_SIZES if self._is_presenting else FONT_SIZES
        self.setStyleSheet(STYLE_SHEET.substitute(self._appearance.theme.colors, **sizes))

    def _reset_pages(self) -> None:
        self._page = ""
        self.predict_page.clear()

    def _scroll_to_widget(self, widget: QWidget) -> None:
        QTimer.singleShot(
            LAYOUT_DELAY_MS, widget, partial(self.scroll_area.ensureWidgetVisible, widget, 0, 0)
        )

    def _refresh_pages(self) -> None:
        controller = self._controller
        if (lesson := controller.lesson) is None:
            return
        index = controller.lesson_index
        position_text = "Lesson" if index is None else f"Lesson {index + 1} of {len(controller.course)}"
        self.position_label.setText(" · ".join(filter(None, (position_text, lesson.chapter))))
        self.title.setText(lesson.title)
        self.modified_banner.setVisible(controller.is_modified)
        self.previous_button.setEnabled(controller.can_switch_lesson(-1))
        self.next_button.setEnabled(controller.can_switch_lesson(1))
        self.tabs.show_value(controller.page)
        for name, page in self.pages.items():
            self.tabs.buttons[name].setEnabled(controller.has_run or name == "predict")
            page.setVisible(name == controller.page)
            page.show_lesson(lesson)
        self._show_runs()
        self._show_next_action()
        if self._page != controller.page:
            self._page = controller.page
            self.scroll_area.verticalScrollBar().setValue(0)

    def _show_runs(self) -> None:
        """Update the run list. Until the answer is revealed, a selection would look like a hint."""
        controller, modes = self._controller, QAbstractItemView.SelectionMode
        is_listed_elsewhere = controller.shows_controls or self._is_presenting
        self.runs_list.setVisible(len(self._workspace.experiment.run_configs) > 1 and not is_listed_elsewhere)
        self.runs_list.setSelectionMode(modes.SingleSelection if controller.has_run else modes.NoSelection)
        if not controller.has_run:
            self.runs_list.clearSelection()
        elif current_item := self.runs_list.currentItem():
            current_item.setSelected(True)

    def _get_next_action(self) -> tuple[str, str, Callable[[], None]]:
        controller = self._controller
        if controller.is_running:
            return "Skip to the end", "See the result at once.", controller.skip_to_end
        if controller.page == "predict" and controller.is_manual:
            return "Show the best", "Compare your fit with the best that there is.", controller.run_example
        if controller.page == "predict":
            return "Run it", "Make a prediction, then watch what happens.", controller.run_example
        if controller.page == "explain":
            return "Now try", "Change the experiment.", partial(controller.show_page, "try")
        if controller.can_switch_lesson(1):
            return "Next lesson", "Go to the next lesson.", partial(controller.switch_lesson, 1)
        return "Finish", "Leave the lesson, and keep its experiment.", controller.close

    def _show_next_action(self) -> None:
        controller = self._controller
        text, tooltip, self._primary_action = self._get_next_action()
        self.primary_button.setText(text)
        set_description(self.primary_button, text, tooltip)
        # A class votes by show of hands, so presentation mode does not require an attempt.
        self.primary_button.setEnabled(
            controller.attempt is not None or not controller.accepts_attempts or self._is_presenting
        )
