"""The compile cache only saves time: results are correct whatever its state."""

import ctypes
import os
import signal
import struct
import subprocess
import sys

import numba
import pytest

from gdviz.jit.compile_cache import VerifiedCache
from gdviz.jit.compiler import compile_kernel

KERNEL_SOURCE = """
import os
from gdviz.jit.compiler import compile_kernel, slot
from callee import add_shift
transform_fn = slot

def transform_value(value):
    return transform_fn(add_shift(value))

def double_value(value):
    return 2 * value

def negate_value(value):
    return -value

kernels = [compile_kernel(transform_value, transform_fn=fn) for fn in (double_value, negate_value)]
print(*(kernel(1.0) for kernel in kernels))
if "REPORT_CACHE_HITS" in os.environ and kernels[0].stats.cache_hits:
    print("loaded")
"""


@pytest.fixture
def run_kernel_script(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL_SOURCE)

    def run_script(shift, **environment):
        (tmp_path / "callee.py").write_text(f"SHIFT = ({shift},)\ndef add_shift(x):\n    return x + SHIFT[0]")
        paths = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-B", "-W", "error", tmp_path / "kernels.py"]
        return subprocess.check_output(command, env=os.environ | paths | environment, text=True).split()

    return run_script


def test_stale_cache_is_rebuilt(run_kernel_script):
    assert run_kernel_script(1) == ["4.0", "-2.0"]
    assert run_kernel_script(2) == ["6.0", "-3.0"]


def corrupt_machine_code(content):
    """Change the constant 3.0 to -3.0 and nothing else, so that the file still unpickles and links."""
    return content.replace(struct.pack("d", 3.0), struct.pack("d", -3.0))


def flip_bytes(content):
    corrupted_bytes = bytearray(content)
    for index in range(len(content) // 20, len(content) // 5, 97):
        corrupted_bytes[index] ^= 0xFF
    return corrupted_bytes


def test_corrupted_cache_is_rebuilt(run_kernel_script, tmp_path):
    assert run_kernel_script(3) == ["8.0", "-4.0"]
    for corrupt_content in (corrupt_machine_code, flip_bytes, lambda content: content[: len(content) // 2]):
        original_contents = {file: file.read_bytes() for file in (tmp_path / "cache").rglob("*.nbc")}
        assert any(corrupt_content(content) != content for content in original_contents.values())
        for file, content in original_contents.items():
            file.write_bytes(corrupt_content(content))
        assert run_kernel_script(3) == ["8.0", "-4.0"]
    assert "loaded" in run_kernel_script(3, REPORT_CACHE_HITS="1")


def test_cache_entry_with_other_signature_is_not_loaded(tmp_path, monkeypatch):
    """Two processes that compile different signatures at once must not exchange their machine code."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def create_kernel():
        kernel = numba.njit(halve_value)
        kernel._cache = VerifiedCache(halve_value)
        return kernel

    kernel = create_kernel()
    assert (kernel(3), kernel(5.0)) == (1.5, 2.5)
    first_file, second_file = tmp_path.rglob("*.nbc")
    first_content = first_file.read_bytes()
    first_file.write_bytes(second_file.read_bytes())
    second_file.write_bytes(first_content)
    for expected_hit_count in (0, 2):
        kernel = create_kernel()
        assert (kernel(3), kernel(5.0)) == (1.5, 2.5)
        assert kernel.stats.cache_hits.total() == expected_hit_count


def halve_value(value):
    return value / 2


def test_compiles_without_writable_cache_directory(run_kernel_script, tmp_path):
    blocking_file = tmp_path / "__pycache__"  # a file at each directory path blocks even root
    blocking_file.touch()
    cache_variables = dict.fromkeys(
        ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocking_file / "cache")
    )
    assert run_kernel_script(1, **cache_variables) == ["4.0", "-2.0"]
    assert not list(tmp_path.rglob("*.nbc"))


def increment_value(value):
    return value + 1


def test_sigint_in_compiler_callback_raises_and_kernel_stays_usable(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    # Simulates a callback from LLVM.
    interrupt = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(VerifiedCache, "load_overload", lambda *_: interrupt())
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compile_kernel(increment_value)(1.0)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert compile_kernel(increment_value)(1.0) == 2.0
