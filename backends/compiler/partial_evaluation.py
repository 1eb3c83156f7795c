"""Inlines the kernels of a `StructGraph` into one, and folds the frozen words into its code.

Every word starts as frozen. If a store that could change one survives constant folding, that word
becomes variable, and the evaluation is repeated. When no such store survives, the frozen words are
constant by induction over the execution.
"""

import re
from functools import cache
from typing import Any

from llvmlite import binding

from .compiling import DYNAMIC_GLOBAL_PREFIX, KernelVariant, get_source
from .field_access import MIRROR_ACCESSORS, MODIFY_FROZEN, STRUCT_LOOP_MARKER
from .machine_code import (
    ENTRY_NAME,
    ObjectCode,
    compile_module,
    create_pass_builder,
    link_source,
    parse_module,
)
from .struct_graph import KERNEL_PREFIX, MIRROR_PREFIX, StructGraph

_MAX_CALL_DEPTH = 32
_MAX_LINE_COUNT = 16_000  # of LLVM IR; more would take over ten seconds to compile
_UNROLL_MARKER = "llvm.loop.unroll.full"
_FOLDING_PASSES = ("instruction_combine", "sroa", "sccp", "jump_threading", "simplify_cfg")
_UNROLLING_PASSES = ("loop_rotate", "loop_unroll", "instruction_combine", "simplify_cfg")
# LLVM replaces pow for some constant operands, which could change the last bit of a result.
_UNSUPPORTED_NAMES = ("llvm.pow.", DYNAMIC_GLOBAL_PREFIX)


def evaluate_partially(
    root: KernelVariant, graph: StructGraph
) -> tuple[frozenset[int], ObjectCode | None]:
    """Returns the indices of the variable words, and the code, or None if fusion is impossible.

    Args:
        root: A kernel whose parameters are the graph's root and an integer. The fused kernel takes
            only the integer.
        graph: The structs, with the values to freeze.
    """
    kernels = [*graph.kernels, root]
    get_kernel_module = cache(lambda number: _create_kernel_module(kernels[number], number))
    variable_indices = frozenset(graph.variable_indices)
    while True:
        module = _create_entry_module(graph, variable_indices)
        text = _inline_top_down(module, get_kernel_module)
        if text is None or f"@{MIRROR_PREFIX}" in text:  # a struct is selected at run time
            return variable_indices, None
        modified_indices = set(map(int, re.findall(rf"@{MODIFY_FROZEN}\(i64 (\d+)\)", text)))
        if f"@{MODIFY_FROZEN}(" not in text:
            # LLVM would print a warning for a marked loop that it cannot unroll.
            text = str(module).replace(_UNROLL_MARKER, STRUCT_LOOP_MARKER)
            return variable_indices, compile_module(parse_module(text))
        if not modified_indices or not all(map(graph.is_scalar, modified_indices)):
            return variable_indices, None
        variable_indices |= modified_indices


def _create_kernel_module(kernel: KernelVariant, number: int) -> Any:
    """Returns `kernel` as one function in SSA form, or None if it cannot be fused."""
    source = [text.replace(STRUCT_LOOP_MARKER, _UNROLL_MARKER) for text in get_source(kernel)]
    if any(name in text for text in source for name in _UNSUPPORTED_NAMES):
        return None
    module = link_source(tuple(source), MIRROR_ACCESSORS)
    entry = module.get_function(ENTRY_NAME)
    entry.name = f"{KERNEL_PREFIX}{number}"
    entry.add_function_attribute("alwaysinline")
    _run_passes(module, "sroa", "simplify_cfg", "always_inliner", "global_dead_code_eliminate")
    _run_passes(module, "sroa", "simplify_cfg")
    return module


def _create_entry_module(graph: StructGraph, variable_indices: frozenset[int]) -> Any:
    root_number = len(graph.kernels)
    declarations = [f"declare void @{KERNEL_PREFIX}{number}()" for number in range(root_number + 1)]
    return parse_module(f"""
        {graph.format_mirrors(variable_indices)}
        {" ".join(declarations)}
        define void @{ENTRY_NAME}(i64 %argument) {{
          call void @{KERNEL_PREFIX}{root_number}(ptr @{MIRROR_PREFIX}0, i64 %argument)
          ret void
        }}
    """)


def _inline_top_down(module: Any, get_kernel_module: Any) -> str | None:
    """Inlines one level of calls at a time, so that LLVM never optimizes unreachable code.

    Returns the text of the entry point, or None if a kernel or the result is not supported.
    """
    entry, linked_numbers = module.get_function(ENTRY_NAME), set[int]()
    text = str(entry)
    for _ in range(_MAX_CALL_DEPTH):
        called_numbers = set(map(int, re.findall(rf"@{KERNEL_PREFIX}(\d+)", text)))
        for number in sorted(called_numbers - linked_numbers):
            if (kernel_module := get_kernel_module(number)) is None:
                return None
            module.link_in(kernel_module, preserve=True)
        linked_numbers |= called_numbers
        _run_passes(module, "always_inliner")
        _run_passes(entry, *_FOLDING_PASSES, *_UNROLLING_PASSES)
        text, previous_text = str(entry), text
        if text.count("\n") > _MAX_LINE_COUNT:
            return None
        if f"@{KERNEL_PREFIX}" not in text and (
            f"@{MIRROR_PREFIX}" not in text or text == previous_text
        ):
            for number in linked_numbers:
                module.get_function(f"{KERNEL_PREFIX}{number}").linkage = "internal"
            _run_passes(module, "global_dead_code_eliminate")
            return text
    return None


def _run_passes(target: Any, *names: str) -> None:
    """`target` is a module or a function."""
    is_module = isinstance(target, binding.ModuleRef)
    manager = binding.ModulePassManager() if is_module else binding.FunctionPassManager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(target, create_pass_builder())
