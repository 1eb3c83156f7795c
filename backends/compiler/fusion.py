"""Fused kernels: all the code that one run calls, specialized for its formats and shapes."""

import ctypes
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from .compiling import CompiledKernel, load_code
from .disk_cache import load_entry, save_entry
from .kernel_errors import raise_pending_error
from .machine_code import ObjectCode
from .partial_evaluation import evaluate_partially
from .struct_graph import FieldName, StructGraph
from .structs import Struct

_MAX_VARIABLE_SET_COUNT = 16  # for one structure


class FusedKernel:
    """Computes the same as `kernel(root, argument)`: see `fuse_kernel`."""

    def __init__(
        self, graph: StructGraph, variable_indices: Collection[int], code: ObjectCode
    ) -> None:
        self._graph, self._code = graph, load_code(code, graph.symbol_addresses)
        self._is_frozen = _get_frozen_mask(graph, variable_indices)
        self._entry_point = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._code.address)

    def try_call(self, argument: int) -> bool:
        """Runs the kernel and returns True, unless Python has changed a frozen field."""
        if self._graph.has_changed(self._is_frozen):
            return False
        self._entry_point(argument)
        raise_pending_error()
        return True


def fuse_kernel(
    kernel: CompiledKernel,
    root: Struct,
    variable_fields: Collection[FieldName],
    *,
    may_compile: bool,
) -> FusedKernel | None:
    """Specializes `kernel` for the present state of `root` and of every struct that it reaches.

    Args:
        kernel: Takes `root` and an integer. No other thread may use the structs while it runs.
        root: A struct that `kernel` has been called with.
        variable_fields: Scalar and array fields that Python changes between calls. To list those
            that kernels change is optional, and shortens compilation.
        may_compile: If false, only the disk cache is searched.

    Returns:
        None if the code is not available, or if the kernel cannot be fused.
    """
    if kernel.variant.checks_bounds:
        return None
    graph = StructGraph(root, variable_fields)
    structure_key = f"{kernel.variant.cache_key} {graph.structure}"

    def get_code_key(variable_indices: frozenset[int]) -> str:
        frozen_values = graph.get_scalar_values()[_get_frozen_mask(graph, variable_indices)]
        return f"{structure_key} {sorted(variable_indices)} {frozen_values.tolist()}"

    # Which words are variable is a result of compilation, so the cache lists the earlier results.
    variable_sets: list[frozenset[int]] = load_entry("fused_variables", structure_key) or []
    for variable_indices in variable_sets:
        if code := load_entry("fused", get_code_key(variable_indices)):
            return FusedKernel(graph, variable_indices, code)
    if not may_compile:
        return None
    variable_indices, code = evaluate_partially(kernel.variant, graph)
    if code is None or not code.is_cacheable:
        return None
    variable_sets = [*dict.fromkeys([variable_indices, *variable_sets])]
    save_entry("fused", get_code_key(variable_indices), code)
    save_entry("fused_variables", structure_key, variable_sets[:_MAX_VARIABLE_SET_COUNT])
    return FusedKernel(graph, variable_indices, code)


def _get_frozen_mask(graph: StructGraph, variable_indices: Collection[int]) -> NDArray[np.bool_]:
    mask = np.ones(len(graph.values), bool)
    mask[list(variable_indices)] = False
    return mask
