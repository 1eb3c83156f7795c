"""Kernels accept the Python that Numba's own pipeline accepts."""

import pytest
from numba.core.errors import TypingError

from neurosim.backends.compiler.compiling import compile_kernel
from neurosim.backends.structs import RowCursor

from .test_cache import define_kernel


@pytest.mark.parametrize(
    ("definitions", "expression", "expected"),
    [
        ("def get(a, b=3, c=4): return a * b + c", "get(x) + get(b=1, a=x, c=0)", 32),
        ("def get(a=None): return 1 if a is None else a + 1", "get() + get(None) + get(x)", 10),
        ("def get(*items): return len(items) + items[1]", "get(1, x, 3)", 10),
        ("def get(a):\n def add(b): return a + b\n return add(2)", "get(x)", 9),
        ("@numba.njit\ndef get(a): return max(a, 2) * 3", "get(x)", 21),
        ("def get(a): return a + 1", "other.get(x)", 8),
        ("", "min(x, 9, 3) + max(x, 7.5) * 2 + int(-2.5) + min((x, 1))", 17),
        ("", "(x in (1, 7)) + 2 * (x in (1.5, 2.5)) + 4 * (x in range(9))", 5),
        ("A = np.array([3, 4])", "np.floor(x / 2) + np.int8(A[1]) + x**2", 56),
        ("A = np.array([3, 4])", "A.sum() + int(x > 2)", 8),
        ("def get(a):\n yield a\n yield 2", "0\n    for v in get(x): cursor.length += v", 9),
        ("def add(a): return a + 1\n@numba.njit\ndef get(a): return add(a)", "get(x)", 8),
        ("def get(t): return t[2] if len(t) > 2 else t[0]", "get((1, x))", 1),
    ],
)
def test_expression_has_its_python_value(definitions, expression, expected):
    kernel = define_kernel(definitions, f"0; x = cursor.position; cursor.length = {expression}")
    compile_kernel(kernel, None)(cursor := RowCursor(position=7))
    assert cursor.length == expected


def test_exception_is_raised_in_python():
    definitions = "def check(a):\n if a < 0: raise ValueError('a is negative')\n return a"
    kernel = compile_kernel(define_kernel(definitions, "check(cursor.position)"), None)
    with pytest.raises(ValueError, match="a is negative"):
        kernel(RowCursor(position=-1))
    kernel(cursor := RowCursor(position=2))
    assert cursor.length == 2


def test_type_error_names_the_cause():
    with pytest.raises(TypingError, match="Unknown attribute 'missing'"):
        compile_kernel(define_kernel("def get(a): return a.missing", "get(cursor)"), None)


@pytest.mark.parametrize("decorator", ["", "@numba.njit\n"])
def test_kernel_can_print(decorator, capsys):
    definitions = f"{decorator}def show(a):\n print('position', a)\n return a"
    for _ in range(2):  # the second definition would be found in the disk cache
        kernel = compile_kernel(define_kernel(definitions, "show(cursor.position)"), None)
        kernel(RowCursor(position=7))
        assert capsys.readouterr().out == "position 7\n"
