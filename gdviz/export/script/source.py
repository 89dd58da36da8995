"""Extraction of the source of engine functions for use in a standalone script."""

import ast
import inspect
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from gdviz.jit.compiler import Kernel


def collect_sources(
    functions: Iterable[Kernel], defined_names: Collection[str]
) -> tuple[set[str], list[str]]:
    """Return the imports and sources of `functions` and their dependencies, except `defined_names`."""
    dependencies: dict[str, Any] = {}
    imports = set()

    def add_dependency(name: str, value: Any) -> None:
        if value is range:
            imports.add(f"from builtins import range as {name}")
        elif callable(value) and not value.__module__.startswith("gdviz."):
            imports.add(f"from {value.__module__} import {name}")
        elif name in dependencies:
            assert dependencies[name] == value, f"conflicting definitions of {name}"
        elif name not in defined_names:
            dependencies[name] = value
            for reference in _iter_references(value) if callable(value) else ():
                add_dependency(*reference)

    for function in functions:
        add_dependency(function.__name__, function)
    constants = "\n".join(
        f"{name} = {value!r}" for name, value in dependencies.items() if not callable(value)
    )
    sources = [_get_source(value) for value in dependencies.values() if callable(value)]
    return imports, [constants, *sources] if constants else sources


def _iter_references(function: Kernel) -> Iterator[tuple[str, Any]]:
    for node in ast.walk(ast.Module(_parse_definition(function).body, [])):
        if isinstance(node, ast.Name) and node.id not in function.__code__.co_varnames:
            value = function.__globals__.get(node.id)
            if value is not None and not inspect.ismodule(value):
                yield node.id, value


def get_return_expression(function: Kernel) -> ast.expr | None:
    """Return the expression that `function` returns if that is its only statement, else None."""
    definition = _parse_definition(function)
    first_statement = definition.body[1 if ast.get_docstring(definition) else 0]
    return first_statement.value if isinstance(first_statement, ast.Return) else None


def _parse_definition(function: Kernel) -> ast.FunctionDef:
    (definition,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


def _get_source(function: Kernel) -> str:
    """Return the source of `function` without its gdviz-specific annotations and decorators."""
    definition = _parse_definition(function)
    assert definition.returns is not None
    body = inspect.getsource(function).splitlines()[definition.returns.end_lineno :]
    arguments = ", ".join(argument.arg for argument in definition.args.args)
    return "\n".join([f"def {definition.name}({arguments}):", *body])
