"""A horizontal layout that wraps its widgets instead of clipping them."""

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtWidgets import QLayout, QLayoutItem, QWidget

from gdviz.gui.widgets.exception_guard import guard_overrides


@guard_overrides
class FlowLayout(QLayout):
    """A wrapping layout. With `right_align_last`, the last widget is right-aligned and shrinks first."""

    def __init__(self, *widgets: QWidget, spacing: int = 6, right_align_last: bool = False) -> None:
        super().__init__()
        self._items: list[QLayoutItem] = []
        self._gap, self._right_align_last = spacing, right_align_last
        self.setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            self.addWidget(widget)

    def addItem(self, item: QLayoutItem) -> None:
        self._items.append(item)

    def count(self) -> int:
        return len(self._items)

    def itemAt(self, index: int) -> QLayoutItem | None:
        return self._items[index] if 0 <= index < len(self._items) else None

    def takeAt(self, index: int) -> QLayoutItem | None:
        return self._items.pop(index) if 0 <= index < len(self._items) else None

    def expandingDirections(self) -> Qt.Orientation:
        return Qt.Orientation(0)

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return max((box.bottom() + 1 for _, box in self._compute_geometries(width)), default=0)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def minimumSize(self) -> QSize:
        return QSize(0, max((item.sizeHint().height() for item in self._items), default=0))

    def setGeometry(self, area: QRect) -> None:
        super().setGeometry(area)
        for item, box in self._compute_geometries(area.width()):
            item.setGeometry(box.translated(area.topLeft()))

    def _compute_geometries(self, width: int) -> list[tuple[QLayoutItem, QRect]]:
        height, position, boxes = self.minimumSize().height(), QPoint(), []
        for item in (item for item in self._items if not item.isEmpty()):
            is_right_aligned = self._right_align_last and item is self._items[-1]
            required_size = item.minimumSize() if is_right_aligned else item.sizeHint()
            if position.x() and position.x() + required_size.width() > width:
                position, is_right_aligned = QPoint(0, position.y() + height), False
            item_width = min(item.sizeHint().width(), width - position.x())
            if is_right_aligned:
                position.setX(width - item_width)
            boxes.append((item, QRect(position, QSize(item_width, height))))
            position += QPoint(item_width + self._gap, 0)
        return boxes
