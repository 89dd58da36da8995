"""The plot font, text measurement and elision."""

import re
import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import product, takewhile

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QFontMetricsF

FONT_SIZE, TICK_FONT_SIZE, SMALL_FONT_SIZE = 12, 11, 10  # pixels
ElideMode = Qt.TextElideMode
# Control characters, surrogates and the two noncharacters that XML forbids.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def replace_unprintable(text: str) -> str:
    """Return `text` with a space for each character that has no glyph or is invalid in SVG."""
    return UNPRINTABLE.sub(" ", text)


def get_font(size: int = FONT_SIZE, bold: bool = False) -> QFont:
    """Return the calling thread's cached font of `size` pixels."""
    return _create_font(size, bold, threading.get_ident())


@lru_cache(maxsize=128)
def _create_font(size: int, bold: bool, thread_id: int) -> QFont:
    """Create a font, cached per `thread_id` because using a QFont mutates its internal caches."""
    font = QFont()
    font.setPixelSize(size)
    font.setBold(bold)
    font.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)  # keeps widths valid at any zoom
    return font


@lru_cache(maxsize=2048)
def measure_text_width(text: str, size: int = FONT_SIZE, bold: bool = False) -> float:
    """Return the width of `text` in pixels."""
    return QFontMetricsF(get_font(size, bold)).horizontalAdvance(replace_unprintable(text))


@lru_cache(maxsize=1024)
def elide_text(
    text: str,
    width: float,
    size: int = FONT_SIZE,
    bold: bool = False,
    elide_mode: ElideMode = ElideMode.ElideRight,
) -> str:
    """Return `text` as a single line, elided to `width` pixels."""
    line = " ".join(replace_unprintable(text[:300]).split())
    return QFontMetricsF(get_font(size, bold)).elidedText(line, elide_mode, width + 1)


def elide_distinctly(names: Sequence[str], width: float, size: int = FONT_SIZE) -> list[str]:
    """Elide `names` to `width` pixels, keeping as many of them distinct as possible."""
    elided_names = [elide_text(name, width, size) for name in names]
    if len(set(elided_names)) == len(names):
        return elided_names
    long_names = [name for name in names if measure_text_width(name, size) > width + 1]
    prefix_length = len(
        list(takewhile(lambda characters: len(set(characters)) == 1, zip(*long_names, strict=False)))
    )
    suffixes = [f"…{name[prefix_length:]}" if name in long_names else name for name in names]
    strategies = product((names, suffixes), (ElideMode.ElideRight, ElideMode.ElideMiddle))
    candidates = (
        [elide_text(text, width, size, False, elide_mode) for text in texts]
        for texts, elide_mode in strategies
    )
    return max(candidates, key=lambda candidate: len(set(candidate)))
