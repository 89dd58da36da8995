"""LaTeX rendering to SVG. ziamath is slow to import and run, so worker threads call it."""

import logging
import threading
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

MAX_LATEX_LENGTH = 1500  # characters; longer formulas take seconds to render

# ziamath reads glyphs by seeking in one shared font file, so concurrent threads would read wrong glyphs.
_typeset_lock = threading.Lock()


@cache
def import_ziamath() -> ModuleType:
    """Import ziamath and redirect its logging to module loggers.

    It calls `logging.debug` and `logging.warning`, which configure the host program's root logger.
    """
    # Order matters: importing ziamath already loads a font.
    for name in ("ziafont.gpos", "ziafont.gsub", "ziamath.nodes.mnode"):
        vars(import_module(name))["logging"] = logging.getLogger(name)
    return import_module("ziamath")


@lru_cache(maxsize=256)
def render_latex(latex: str, color: str, size: int = 16) -> bytes:
    """Render `latex` to SVG that Qt's renderer supports. Thread-safe."""
    source = latex if len(latex) <= MAX_LATEX_LENGTH else r"\text{(too long to typeset)}"
    with _typeset_lock:
        ziamath = import_ziamath()
        previous_svg2, ziamath.config.svg2 = ziamath.config.svg2, False
        try:
            return str(ziamath.Latex(source, size=size, color=color, inline=True).svg()).encode()
        finally:
            ziamath.config.svg2 = previous_svg2
