"""The kernel cache never runs stale or corrupt machine code."""

import argparse
import dis
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import CodeType, ModuleType

import pytest

from neurosim.backends.compiler.compiling import compile_kernel
from neurosim.backends.compiler.disk_cache import load_entry, save_entry
from neurosim.backends.compiler.fingerprint import _iter_instructions
from neurosim.backends.compiler.linking import collect_dependencies
from neurosim.backends.structs import RowCursor

HEADER = """
import enum, typing, numba, numpy as np
from neurosim.backends.structs import RowCursor
def fill(cursor: RowCursor) -> None:
    cursor.length = {expression}
"""


def define_kernel(definitions, expression):
    other = ModuleType("other")
    namespace = {"__name__": "plugin", "other": other}
    exec(HEADER.format(expression=expression) + definitions, namespace)
    vars(other).update(namespace)
    return namespace["fill"]


@pytest.mark.parametrize(
    ("definitions", "expression"),
    [
        ("A = np.int32(N)", "A"),
        ("A = np.float32(N)", "other.other.A"),
        ("A = np.bool_(N - 1)", "A"),
        ("A = np.zeros(5000); A[2500] = N", "other.A[2500]"),
        ("A = (np.arange(5000) == 2500 + N,)", "A[0][2501]"),
        ("A = np.ones(1, f'int{N * 8}')", "A[0]"),
        ("A = None if N == 1 else 1j", "A is None"),
        ("A = (np.floor, np.ceil)[N - 1]", "A(0.5)"),
        ("A = (np.int8, np.int16)[N - 1]", "A(200)"),
        ("class Mode(enum.IntEnum):\n A = N", "Mode.A"),
        ("A = enum.Enum('Mode', {'B': N}).B", "A.value"),
        ("class Pair(typing.NamedTuple):\n a: int = N", "Pair().a"),
        ("A = N", "(lambda: A)()"),
        ("A = N\ndef get(): return A", "other.get()"),
        ("A = N\n@numba.njit\ndef get(): return A", "get()"),
        ("def get(a=np.int8(N)): return a", "get()"),
        ("get = (lambda a: lambda: a)(N)", "get()"),
    ],
)
def test_fingerprint_changes_exactly_when_a_global_does(definitions, expression):
    first, repeated, changed = (
        collect_dependencies(define_kernel(f"N = {n}\n{definitions}", expression)).fingerprint
        for n in (1, 1, 2)
    )
    assert first == repeated != changed


@pytest.mark.parametrize(
    ("definitions", "expression", "message"),
    [
        ("A = [1]", "A[0]", "fill reads A, .* type list"),
        ("class A: b = 1", "other.A.b", "fill reads other.A, .* type type"),
        ("", "(alias := other).A", "fill reads other, .* type module"),
    ],
)
def test_global_without_a_fingerprint_is_rejected(definitions, expression, message):
    with pytest.raises(TypeError, match=message):
        collect_dependencies(define_kernel(definitions, expression))


def test_instructions_match_the_disassembler():
    code = compile(Path(argparse.__file__).read_text(encoding="utf-8"), "argparse", "exec")

    def list_instructions(code):
        for item in dis.get_instructions(code):
            if item.opname != "EXTENDED_ARG":
                has_name = item.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_DEREF")
                yield item.opname, item.argval if has_name else ""
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from list_instructions(constant)

    assert [*_iter_instructions(code)] == [*list_instructions(code)]


def test_global_that_only_shares_a_field_name_is_ignored():
    assert not collect_dependencies(define_kernel("length = {}", "1")).bindings


@pytest.mark.parametrize("statement", ["A = np.ones(1)", "A[0] = 1"])
def test_changing_a_compiled_global_is_rejected(statement):
    kernel = define_kernel("A = np.zeros(1)", "A[0]")
    collect_dependencies(kernel)
    exec(statement, kernel.__globals__)
    with pytest.raises(RuntimeError, match="A changed after it was compiled"):
        compile_kernel(kernel, None)


def test_every_truncation_and_byte_flip_is_a_cache_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    save_entry("kernel", "key", b"machine code")
    assert load_entry("kernel", "key") == b"machine code"
    (path,) = tmp_path.glob("*/*")
    content = path.read_bytes()
    for index, byte in enumerate(content):
        for corrupt in content[:index], content[:index] + bytes([byte ^ 1]) + content[index + 1 :]:
            path.write_bytes(corrupt)
            assert load_entry("kernel", "key") is None


def test_edited_dependency_and_corrupt_file_are_recompiled(tmp_path):
    (tmp_path / "main.py").write_text(
        "import other, sys\n"
        "from neurosim.backends.compiler import compiling\n"
        + HEADER.format(expression="other.get_value()").replace(" numba,", "")
        + "compiling.compile_kernel(fill, None)(cursor := RowCursor())\n"
        "print(cursor.length, int('numba' not in sys.modules))\n"
    )
    root, cache_directory = Path(__file__).parents[3], tmp_path / "cache"
    environment = os.environ | {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": str(cache_directory)}
    environment.pop("NEUROSIM_CHECK_BOUNDS", None)

    def run_kernel(value):
        """Returns the kernel's result, and 1 if it was loaded without importing Numba."""
        (tmp_path / "other.py").write_text(
            f"import numpy\nA = numpy.int32({value})\ndef get_value():\n    return A\n"
        )
        command = [sys.executable, "-B", tmp_path / "main.py"]
        return [*map(int, subprocess.check_output(command, env=environment).split())]

    assert run_kernel(1) == [1, 0]
    assert run_kernel(2) == [2, 0]
    for path in cache_directory.rglob("*.kernel"):
        content = path.read_bytes()
        path.write_bytes(content[:200] + bytes(300) + content[500:])
    assert run_kernel(2) == [2, 0]
    assert run_kernel(2) == [2, 1]


def test_kernel_outside_any_importable_module_is_compiled(tmp_path):
    (tmp_path / "script.py").write_text(HEADER.format(expression="7"))
    for _ in range(2):
        compile_kernel(runpy.run_path(tmp_path / "script.py")["fill"], None)(cursor := RowCursor())
        assert cursor.length == 7


def test_cached_code_that_calls_a_c_function_of_numba_loads(tmp_path):
    script = HEADER.format(expression="math.gamma(cursor.position)").replace(" numba,", " math,")
    script += """
from neurosim.backends.compiler.compiling import compile_kernel
compile_kernel(fill, None)(cursor := RowCursor(position=5))
assert cursor.length == 24
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
