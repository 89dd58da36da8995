"""A titled panel of the panel grid."""

from collections.abc import Mapping

from PySide6.QtCore import QEvent, QObject, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPalette, QResizeEvent
from PySide6.QtWidgets import QFrame, QStackedWidget, QWidget

from gdviz.gui.panels.overlay import Overlay
from gdviz.gui.widgets.basic import Picker, Readout, SegmentedControl, make_button, make_hbox, make_vbox
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.figure import truncate_caption

PICKER_PADDING = 40  # pixels around a drop-down list's text
MIN_TAB_GAP = 40  # pixels; with a smaller gap, two tab groups would look like one


class CollapsibleTabs(SegmentedControl):
    """A segmented control with variable choices that collapses into a drop-down list if too narrow."""

    def __init__(self, name: str, choices: Mapping[str, str], tooltip: str) -> None:
        super().__init__(name, choices, tooltip)
        self.dropdown = Picker(name, tooltip)
        self.dropdown.setObjectName("compact-picker")
        self.dropdown.value_selected.connect(lambda value: self.value_selected.emit(value))
        self.choices: Mapping[str, str] = {}
        self.is_beside_title = False  # if False, at the right end of the header

    def set_choices(self, choices: Mapping[str, str], value: str) -> None:
        """Show `choices` with `value` selected; the control is hidden if there are fewer than two."""
        self.choices = choices if len(choices) > 1 else {}
        for choice, segment in self.buttons.items():
            segment.setText(choices.get(choice, segment.text()))
            segment.setVisible(choice in choices)
        self.dropdown.set_choices(choices)
        max_text_width = max(map(self.dropdown.fontMetrics().horizontalAdvance, choices.values()), default=0)
        self.dropdown.setFixedWidth(max_text_width + PICKER_PADDING)
        if value in choices:
            self.show_value(value)
            self.dropdown.show_value(value)

    def get_required_width(self, is_collapsed: bool) -> int:
        """Return the width in pixels of the drop-down list if `is_collapsed`, else of the segments."""
        if not self.choices:
            return 0
        segments_width = sum(self.buttons[choice].sizeHint().width() for choice in self.choices)
        return self.dropdown.width() if is_collapsed else segments_width + 4

    def set_collapsed(self, is_collapsed: bool) -> None:
        """Show the drop-down list if `is_collapsed`, else the segments."""
        self.setVisible(bool(self.choices) and not is_collapsed)
        self.dropdown.setVisible(bool(self.choices) and is_collapsed)


@guard_overrides
class Panel(QFrame):
    """A stack of pages below a header with a title, caption, tools and tabs."""

    maximize_toggled = Signal()

    def __init__(
        self,
        title: str,
        appearance: Appearance,
        pages: list[QWidget],
        tools: list[QWidget],
        tabs: list[CollapsibleTabs],
    ) -> None:
        """Create the panel. `tabs` collapse in the given order as the width decreases."""
        super().__init__()
        self.setAccessibleName(title)
        self._appearance, self._is_maximized, self._tools, self._tabs = appearance, False, tools, tabs
        self.title = Readout("Title", title)
        self.caption = Readout(f"{title}: now", align=Qt.AlignmentFlag.AlignRight)
        self._caption: tuple[str, QColor | None] = "", None
        self.caption.installEventFilter(self)
        self.title.setObjectName("title")
        self.title.show_text(title)
        self._maximize_button = make_button(
            "", "Let this panel fill the window, or bring back the others.", role="icon"
        )
        self._maximize_button.setAccessibleName(f"Enlarge {title}")
        self._maximize_button.setIconSize(QSize(14, 14))
        self._maximize_button.clicked.connect(self.maximize_toggled)
        # Whether each is requested; shown only if enough width remains.
        self.optional_tools: dict[QWidget, bool] = {}
        self.pages = QStackedWidget()
        for page in pages:
            self.pages.addWidget(page)
        leading_widgets, trailing_widgets = (
            [
                widget
                for tab_group in tabs
                if tab_group.is_beside_title == side
                for widget in (tab_group, tab_group.dropdown)
            ]
            for side in (True, False)
        )
        self._header = make_hbox(
            self.title,
            *leading_widgets,
            self.caption,
            *tools,
            *trailing_widgets,
            self._maximize_button,
            margins=(10, 4, 4, 0),
        )
        self.setLayout(layout := make_vbox(self._header, self.pages, spacing=2, margins=(3, 2, 3, 3)))
        layout.setStretch(1, 1)
        self.overlay = Overlay(self.pages, QPalette.ColorRole.Base)
        appearance.changed.connect(self._draw_icon)
        self._draw_icon()

    def show_title(self, title: str, width_template: str = "") -> None:
        """Show `title`, reserving the width of `width_template` if given."""
        self.title.reserve_width(width_template or title)
        self.title.show_text(title)

    def show_caption(self, caption: str, color: QColor | None) -> None:
        """Show `caption` in `color`, truncated to the available width."""
        self._caption = caption, color
        measure_width = self.caption.fontMetrics().horizontalAdvance
        self.caption.show_text(truncate_caption(caption, self.caption.width(), measure_width), color)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.show_caption(*self._caption)
        return False

    def minimumSizeHint(self) -> QSize:
        """Return the size with all tabs collapsed, so that the header does not force a wide panel."""
        collapsed_width = (
            self._compute_required_width(len(self._tabs)) - self._title_width * self._can_hide_title
        )
        width = max(collapsed_width, self.pages.minimumSizeHint().width())
        return QSize(width, super().minimumSizeHint().height())

    @property
    def _can_hide_title(self) -> bool:
        """Whether the title is redundant because the plot tabs also name the plot."""
        return bool(self._tabs[-1].choices)

    @property
    def _title_width(self) -> int:
        return min(self.title.sizeHint().width(), self.title.maximumWidth())

    def _compute_required_width(self, collapsed_count: int) -> int:
        fixed_widgets = (
            self.title,
            self._maximize_button,
            *(tool for tool in self._tools if not (tool.isHidden() or tool in self.optional_tools)),
        )
        widths = [min(widget.sizeHint().width(), widget.maximumWidth()) for widget in fixed_widgets]
        widths += [
            widget.get_required_width(index < collapsed_count)
            for index, widget in enumerate(self._tabs)
            if widget.choices
        ]
        margins = self._header.contentsMargins()
        return sum(widths) + self._header.spacing() * (len(widths) + 1) + margins.left() + margins.right()

    def _count_expanded_trailing_tabs(self, collapsed_count: int) -> int:
        return sum(
            bool(tab_group.choices) and not tab_group.is_beside_title
            for tab_group in self._tabs[collapsed_count:]
        )

    def fit_header(self) -> None:
        """Collapse tabs and hide the title and optional tools as needed to fit the panel's width."""
        count = len(self._tabs)
        gaps = [MIN_TAB_GAP * (self._count_expanded_trailing_tabs(i) > 1) for i in range(count)]
        collapsed_count = next(
            (i for i in range(count) if self._compute_required_width(i) + gaps[i] <= self.width()), count
        )
        self.title.setVisible(
            self._compute_required_width(collapsed_count) <= self.width() or not self._can_hide_title
        )
        for index, tabs in enumerate(self._tabs):
            tabs.set_collapsed(index < collapsed_count)
        for tool, is_requested in self.optional_tools.items():
            width = tool.sizeHint().width() + self._header.spacing()
            tool.setVisible(
                is_requested and self._compute_required_width(collapsed_count) + width <= self.width()
            )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit_header()

    def set_maximized(self, is_maximized: bool) -> None:
        """Update the maximize button's icon for `is_maximized`."""
        if is_maximized != self._is_maximized:
            self._is_maximized = is_maximized
            self._draw_icon()

    def _draw_icon(self) -> None:
        self._maximize_button.setIcon(
            self._appearance.load_icon("shrink" if self._is_maximized else "enlarge", "muted")
        )
