import subprocess
import sys

# Needs a new process, because glyphs that are already cached cannot trigger the race.
SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
from gdviz.plots.drawing.typesetting import render_latex
import ziamath
fonts = ["mathit", "mathbf", "mathrm", "mathsf", "mathtt", "mathbb"]
formulas = [rf"\\{font}{{ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz}}^2" for font in fonts]
sys.setswitchinterval(1e-6)
with ThreadPoolExecutor(int(sys.argv[1])) as pool:
    print(*pool.map(lambda latex: render_latex(latex, "black"), formulas))
"""


def test_concurrent_typesetting_matches_serial():
    serial_output, concurrent_output = (
        subprocess.run([sys.executable, "-c", SCRIPT, thread_count], capture_output=True, check=True).stdout
        for thread_count in ("1", "4")
    )
    assert serial_output.count(b"<svg") == 6
    assert concurrent_output == serial_output
