"""The properties in docs/architecture.md that import-linter does not check."""

import ast
import tomllib
from pathlib import Path

from neurosim.backends.registry import BACKENDS

ROOT = Path(__file__).parents[2]


def iterate_nodes(directory):
    for path in (ROOT / directory).rglob("*.py"):
        yield from ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def list_imports(directory):
    froms = {
        node.module
        for node in iterate_nodes(directory)
        if isinstance(node, ast.ImportFrom) and not node.level
    }
    return froms | {
        a.name
        for node in iterate_nodes(directory)
        if isinstance(node, ast.Import)
        for a in node.names
    }


def test_no_rule_names_a_backend():
    texts = {
        node.value for node in iterate_nodes("neurosim/rules") if isinstance(node, ast.Constant)
    }
    modules = {
        f"neurosim.backends.{name}" for name in ("fixed", "floating", "mark1", "registry", "spec")
    }
    assert not texts & set(BACKENDS) and not list_imports("neurosim/rules") & modules


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    for directory, prefix in (("neurosim", []), ("backends", ["neurosim"])):
        for marker in (ROOT / directory).rglob("__init__.py"):
            assert ".".join([*prefix, *marker.parent.relative_to(ROOT).parts]) in listed
