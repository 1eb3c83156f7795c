"""Optimizes LLVM IR, emits object code and loads it into the process. It needs only llvmlite."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from llvmlite import binding

from .target import CPU_FEATURE_FLAGS, CPU_NAME, TARGET_TRIPLE

# The unoptimized IR of a kernel, as modules in LLVM's text format. The first defines `ENTRY_NAME`,
# and any others hold functions that Numba compiled itself.
type KernelSource = tuple[str, ...]

ENTRY_NAME = "run_kernel"
PROCESS_SYMBOL_PREFIX = "process_object."  # for a symbol that no other process defines
_DECLARATION = re.compile(r"^(?:declare [^@]*@(\w+)\(|@([\w.]+) = external )", re.MULTILINE)
_LIBRARY_NUMBERS = itertools.count()


@dataclass(frozen=True)
class ObjectCode:
    content: bytes
    imported_names: tuple[str, ...]  # the functions and variables that it declares

    @property
    def is_cacheable(self) -> bool:
        return not any(name.startswith(PROCESS_SYMBOL_PREFIX) for name in self.imported_names)


class LoadedCode:
    """Object code in executable memory, which is released with this object.

    Args:
        code: The code to load.
        addresses: The addresses of imported names. The others are looked up in the process.

    Raises:
        RuntimeError: An imported name is undefined.
    """

    def __init__(self, code: ObjectCode, addresses: Mapping[str, int]) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(code.content).add_current_process()
        for name in code.imported_names:
            if address := addresses.get(name) or binding.address_of_symbol(name):
                builder.import_symbol(name, address)
        builder.export_symbol(ENTRY_NAME)
        self._library = builder.link(_get_jit(), f"kernel{next(_LIBRARY_NUMBERS)}")
        self.address: int = self._library[ENTRY_NAME]


def parse_module(text: str) -> Any:
    header = f'target triple = "{TARGET_TRIPLE}" target datalayout = "{_get_data_layout()}"'
    return binding.parse_assembly(f"{header}\n{text}")


def link_source(source: KernelSource, accessors: str) -> Any:
    """Returns one module, with `accessors` from field_access.py."""
    module = parse_module(source[0] + accessors)
    for text in source[1:]:
        module.link_in(parse_module(text))
    return module


def create_pass_builder() -> Any:
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    return binding.create_pass_builder(_get_target_machine(), options)


def compile_module(module: Any) -> ObjectCode:
    """Optimizes `module` in place, and returns its object code."""
    module.verify()
    pass_builder = create_pass_builder()
    pass_builder.getModulePassManager().run(module, pass_builder)
    # This takes one call of LLVM. Each one waits for the GIL, if another thread is running.
    imported_names = tuple(map("".join, _DECLARATION.findall(str(module))))
    return ObjectCode(_get_target_machine().emit_object(module), imported_names)


@cache
def _get_target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(TARGET_TRIPLE)
    return target.create_target_machine(
        cpu=CPU_NAME,
        features=CPU_FEATURE_FLAGS,
        opt=3,
        reloc={"x86": "static", "ppc": "pic"}.get(target.name[:3], "default"),
        jit=True,
    )


@cache
def _get_data_layout() -> str:
    return str(_get_target_machine().target_data)


@cache
def _get_jit() -> Any:
    return binding.create_lljit_compiler(_get_target_machine(), suppress_errors=True)
