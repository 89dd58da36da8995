"""Compilation of pure Python functions with numba, so that the math is written once, as readable Python.

A function is compiled together with every function that it calls. Globals assigned `slot` are placeholders
that the caller binds at compile time, so one loop serves every optimizer and objective at full speed.
"""

import hashlib
import inspect
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gdviz.utils.arrays import Floats
from gdviz.utils.signals import defer_interrupt

Kernel = Callable[..., Any]
Slots = Mapping[str, Any]  # kernels or compile-time integer constants

slot: Any = NotImplemented
_compile_lock = threading.RLock()
_kernel_cache: dict[tuple[str, bool], Kernel] = {}


def compile_kernel(function: Kernel, **slots: Any) -> Kernel:
    """Return `function` as a compiled kernel that releases the GIL.

    Parameters
    ----------
    function : callable
        Python function, compiled together with the functions that it calls.
    **slots
        Kernel or integer constant for each `slot` global that these functions use.

    Returns
    -------
    callable
        Kernel whose first call compiles it or loads it from the disk cache.
    """
    return _specialize_kernel(function, tuple(slots.items()), is_entry=True)


def interpret_kernel(function: Kernel, **overrides: Any) -> Kernel:
    """Return an uncompiled copy of `function` with some globals replaced.

    Parameters
    ----------
    function : callable
        Python source function of a kernel.
    **overrides
        Replacement globals by name, applied to `function` and, recursively, to its callees.
    """
    dependencies = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    callees = {
        name: interpret_kernel(value, **overrides)
        for name, value in dependencies.items()
        if isinstance(value, FunctionType) and name not in overrides
    }
    return FunctionType(function.__code__, function.__globals__ | callees | overrides)


def with_compile_options[Function: Kernel](**options: Any) -> Callable[[Function], Function]:
    """Return a decorator that sets compile options for one function.

    Parameters
    ----------
    **options
        Keyword arguments of `numba.njit`, such as `fastmath`.
    """

    def attach_options(function: Function) -> Function:
        vars(function)["options"] = options
        return function

    return attach_options


def mark_intrinsic(definition: Kernel) -> Any:
    """Mark `definition` for a deferred `numba.extending.intrinsic`, which avoids importing numba."""
    vars(definition)["is_intrinsic"] = True
    return definition


def to_kernel_array(array: ArrayLike) -> Floats:
    """Convert `array` to writable, C-contiguous float64; any other array type triggers recompilation.

    Parameters
    ----------
    array : array_like
        Input of any shape, copied only if necessary.
    """
    array = np.asarray(array, float, order="C")
    return array if array.flags.writeable else array.copy()


def iter_references(function: Kernel, slots: Slots) -> Iterator[tuple[str, Any]]:
    """Yield (name, value) for each global function and constant of `function`, resolving `slots`."""
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if value is slot:
            yield name, slots[name]
        elif value is not None and not isinstance(value, ModuleType):
            yield name, value


def _get_numpy_overrides(function: Kernel, slots: Slots) -> dict[str, Kernel]:
    """Return the replacements for NumPy functions in `function`, from `slots` keys such as "np.exp"."""
    names = function.__code__.co_names
    return {name: slots[f"np.{name}"] for name in names if "np" in names and f"np.{name}" in slots}


@cache
def _specialize_kernel(
    function: Kernel, slot_items: tuple[tuple[str, Any], ...], is_entry: bool = False
) -> Kernel:
    key = _compute_fingerprint(function, slot_items), is_entry
    with _compile_lock:
        if key not in _kernel_cache:
            _kernel_cache[key] = _build_kernel(function, slot_items, key[0], is_entry)
        return _kernel_cache[key]


@defer_interrupt()
def _build_kernel(
    function: Kernel, slot_items: tuple[tuple[str, Any], ...], fingerprint: str, is_entry: bool
) -> Kernel:
    import numba.extending

    from gdviz.jit.compile_cache import VerifiedCache

    if hasattr(function, "is_intrinsic"):
        intrinsic: Kernel = numba.extending.intrinsic(prefer_literal=True)(function)
        return intrinsic
    dependencies = {
        name: _specialize_kernel(value, slot_items) if isinstance(value, FunctionType) else value
        for name, value in iter_references(function, dict(slot_items))
    }
    if overrides := _get_numpy_overrides(function, dict(slot_items)):
        dependencies["np"] = ModuleType("numpy")
        vars(dependencies["np"]).update(
            vars(np) | {name: _specialize_kernel(override, ()) for name, override in overrides.items()}
        )
    variant = FunctionType(
        function.__code__, function.__globals__ | dependencies, argdefs=function.__defaults__
    )
    # numba names cache files after the function and does not detect changes in its dependencies.
    variant.__qualname__ = f"{function.__name__}_{fingerprint}{'' if is_entry else '_inner'}"
    # Kernels never allocate, so they need no reference counting (_nrt), which costs more than a step.
    options = {"nogil": True, "forceinline": True, "_nrt": False, "error_model": "numpy"}
    options |= {"fastmath": False}  # otherwise inherited from the caller
    options |= {"no_cfunc_wrapper": True, "no_cpython_wrapper": not is_entry}
    dispatcher = numba.njit(variant, **options | getattr(function, "options", {}))
    dispatcher.compile = defer_interrupt()(dispatcher.compile)
    with suppress(RuntimeError):  # no writable cache directory: recompile at each launch
        dispatcher._cache = VerifiedCache(variant)
    kernel: Kernel = dispatcher
    return kernel


@cache
def _compute_fingerprint(function: Kernel, slot_items: tuple[tuple[str, Any], ...]) -> str:
    """Return a hash of everything that the machine code of `function` depends on."""
    if hasattr(function, "is_intrinsic"):
        return function.__name__ + _hash_source(inspect.getmodule(function))
    code = function.__code__
    dependencies = [
        _fingerprint_value(value, slot_items) for _, value in iter_references(function, dict(slot_items))
    ]
    dependencies += [
        _compute_fingerprint(override, ())
        for override in _get_numpy_overrides(function, dict(slot_items)).values()
    ]
    options = {
        name: sorted(value) if isinstance(value, set) else value
        for name, value in getattr(function, "options", {}).items()
    }
    code_identity = (function.__module__, code.co_name, code.co_code, code.co_consts, code.co_names)
    return _hash_bytes(repr((code_identity, function.__defaults__, options, dependencies)).encode())


def _fingerprint_value(value: Any, slot_items: tuple[tuple[str, Any], ...]) -> str:
    if isinstance(value, FunctionType):
        return _compute_fingerprint(value, slot_items)
    if callable(value) and value is not range:  # created directly with numba
        return value.__name__ + _hash_source(inspect.getmodule(value))  # type: ignore[no-any-return]
    return _hash_bytes(pickle.dumps(value))


@cache
def _hash_source(module: ModuleType) -> str:
    return _hash_bytes(inspect.getsource(module).encode())


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
