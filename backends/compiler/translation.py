"""Translates a kernel to unoptimized LLVM IR. This is the only module that drives Numba's passes.

Numba's own pipeline optimizes and compiles every called function separately, and analyses its
bytecode again for each signature. Here a function is analysed once, typed and lowered once per
signature, and optimized only as part of a kernel.
"""

import inspect
import itertools
import re
from copy import copy
from functools import cache
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import callconv, cgutils, compiler, typed_passes, typing, untyped_passes
from numba.core.analysis import dead_branch_prune
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.environment import lookup_environment
from numba.core.errors import NumbaError
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, RegistryLoader
from numba.cpython import mathimpl
from numba.extending import is_jitted, models, register_jitable, register_model

from . import lane_lowering, memory_lowering, tile_lowering, word_tile_lowering  # noqa: F401

# Importing a lowering module registers its primitives with Numba.
from .builtin_bodies import BUILTIN_BODIES
from .field_access import STRUCT_LOOP_MARKER
from .fingerprint import get_source_function
from .kernel_errors import EXCEPTION_SYMBOL
from .linking import (
    OPERATION_SLOTS,
    Kernel,
    collect_dependencies,
    get_parameter_types,
    is_package_function,
)
from .machine_code import PROCESS_SYMBOL_PREFIX, KernelSource
from .module_text import extract_function
from .struct_lowering import SCALAR_TYPES, StructType, declare_operation
from .structs import ElementTypes, Struct
from .vectors import call_intrinsic

_ENVIRONMENT_DEFINITION = re.compile(
    r'^(?P<reference>@"?(?P<name>[^"\s]*NumbaEnv[^"\s]*)"?) = common .*', re.MULTILINE
)


def translate_kernel(
    kernel: Kernel, element_types: ElementTypes | None, checks_bounds: bool
) -> KernelSource:
    """Returns the IR of one variant of `kernel`, with that of all the functions that it inlines."""
    parameter_types = tuple(
        StructType(cls, element_types, checks_bounds)
        if issubclass(cls, Struct)
        else SCALAR_TYPES[cls.__name__]
        for cls in get_parameter_types(kernel)
    )
    with global_compiler_lock, ConfigStack().enter(_FLAGS):
        dependencies = collect_dependencies(kernel)
        for operation in dependencies.operations:
            _declare_operation_once(operation)
        plugin_values = [global_binding.value for global_binding in dependencies.bindings]
        if any(is_jitted(value) or inspect.isgeneratorfunction(value) for value in plugin_values):
            _enable_all_features(plugin_values)
        _TARGET_CONTEXT.refresh()
        try:
            body = _translate_function(kernel, parameter_types)
        except NumbaError, NotImplementedError:
            _enable_all_features(plugin_values)
            body = _translate_function(kernel, parameter_types)
        entry_text = extract_function(_create_entry_point(body.descriptor))
        texts = (entry_text, *map(_get_library_text, body.numba_libraries))
        return tuple(_ENVIRONMENT_DEFINITION.sub(_declare_environment, text) for text in texts)


def _enable_all_features(plugin_values: list[Any]) -> None:
    """Loads the rest of Numba, and gives the plain functions of a plugin to its own pipeline."""
    for function in plugin_values:
        is_plain = isinstance(function, FunctionType) and get_source_function(function)
        if is_plain and function not in OPERATION_SLOTS and not is_package_function(function):
            _declare_to_numba(function)
    cpu_target.target_context.refresh()
    _TARGET_CONTEXT.refresh()
    _TYPING_CONTEXT.install_deferred_templates()


@cache
def _declare_to_numba(function: FunctionType) -> None:
    register_jitable(forceinline=True, _nrt=False, error_model=_FLAGS.error_model)(function)


def _declare_environment(definition: re.Match[str]) -> str:
    """Links the Python object that a function needs in order to `print`."""
    symbol = _export_environment(definition["name"])
    pointer = f"{definition['reference']} = internal constant ptr @{symbol}"
    return f"@{symbol} = external global i8\n{pointer}"


@cache
def _export_environment(name: str) -> str:
    symbol = f"{PROCESS_SYMBOL_PREFIX}{next(_FUNCTION_NUMBERS)}"
    binding.add_symbol(symbol, id(lookup_environment(name)))
    return symbol


def _create_entry_point(descriptor: Any) -> Any:
    """Wraps a function in the C calling convention. Numba's wrapper would need its C library."""
    parameter_types = [_TARGET_CONTEXT.get_value_type(item) for item in descriptor.argtypes]
    entry_type = ir.FunctionType(ir.VoidType(), parameter_types)
    entry = ir.Function(_MODULE, entry_type, f"entry.{next(_FUNCTION_NUMBERS)}")
    builder = ir.IRBuilder(entry.append_basic_block())
    signature = typing.signature(descriptor.restype, *descriptor.argtypes)
    status, _ = _TARGET_CONTEXT.call_internal_no_propagate(
        builder, descriptor, signature, entry.args
    )
    with cgutils.if_unlikely(builder, status.is_user_exc):
        exception = builder.load(status.excinfoptr)
        pickled = [builder.extract_value(exception, member) for member in (0, 1)]
        call_intrinsic(builder, EXCEPTION_SYMBOL, ir.VoidType(), *pickled)
    builder.ret_void()
    return entry


class _Library:
    """Stands in for Numba's code library. Every function is lowered into `_MODULE`."""

    def __init__(self, descriptor: Any) -> None:
        self.descriptor = descriptor
        self.environment: Any = None  # kept alive for `lookup_environment`
        self.numba_libraries: dict[Any, None] = {}  # an ordered set

    def create_ir_module(self, name: str) -> Any:
        return _MODULE

    def add_ir_module(self, module: Any) -> None:
        module.get_global(self.descriptor.mangled_name).linkage = "internal"

    def add_linking_library(self, library: Any) -> None:
        is_own = isinstance(library, _Library)
        self.numba_libraries |= library.numba_libraries if is_own else {library: None}


@cache
def _get_library_text(library: Any) -> str:
    """Returns the IR of a function that Numba compiled itself, such as an `njit` function."""
    return str(library._get_module_for_linking())


@cache
def _analyse_function(function: FunctionType, none_parameters: tuple[bool, ...]) -> tuple[Any, Any]:
    """Returns Numba's IR in SSA form, for typing, and the same without phi nodes, for lowering.

    `none_parameters` marks the arguments that are None, for which branches are pruned.
    """
    arguments = tuple(types.none if is_none else types.int64 for is_none in none_parameters)
    has_closures = any(isinstance(value, CodeType) for value in function.__code__.co_consts)
    state = compiler.StateDict(
        func_ir=compiler.run_frontend(function, inline_closures=has_closures),
        args=arguments,
        flags=_FLAGS,
        status=compiler._CompileStatus(can_fallback=False),
        typingctx=_TYPING_CONTEXT,
        typemap=None,
        calltypes=None,
    )
    state["func_id"] = state.func_ir.func_id
    dead_branch_prune(state.func_ir, arguments)
    untyped_passes.GenericRewrites().run_pass(state)
    untyped_passes.ReconstructSSA().run_pass(state)
    ssa_form = state.func_ir
    state.func_ir = copy(ssa_form)
    typed_passes.PreLowerStripPhis().run_pass(state)
    return ssa_form, state.func_ir


@cache
def _translate_function(function: FunctionType, argument_types: tuple[Any, ...]) -> _Library:
    ssa_form, lowered_form = _analyse_function(function, tuple(map(_is_none, argument_types)))
    type_map, return_type, call_types, _ = typed_passes.type_inference_stage(
        _TYPING_CONTEXT, _TARGET_CONTEXT, ssa_form, argument_types, None
    )
    descriptor = PythonFunctionDescriptor.from_specialized_function(
        lowered_form,
        type_map,
        return_type,
        call_types,
        mangler=lambda name, *_, **__: f"{name}.{next(_FUNCTION_NUMBERS)}",
        inline=True,
        noalias=False,
        abi_tags=(),
    )
    library = _Library(descriptor)
    with _TARGET_CONTEXT.push_code_library(library):
        lowering = _Lower(_TARGET_CONTEXT, library, descriptor, lowered_form, {})
        lowering.lower()
    library.environment = lowering.env
    _TARGET_CONTEXT.insert_user_function(library, descriptor, [library])
    return library


def _is_none(numba_type: Any) -> bool:
    return numba_type in (types.none, types.Omitted(None))


class _Lower(Lower):  # type: ignore[misc]
    def init(self) -> None:
        super().init()
        self._terminators: list[Any] = []  # of each block, in order

    def post_block(self, block: Any) -> None:
        super().post_block(block)
        self._terminators.append(self.builder.block.terminator)

    def post_lower(self) -> None:
        """Marks the back edges of each loop over a list of structs with `STRUCT_LOOP_MARKER`."""
        super().post_lower()
        control_flow = self.func_ir.variable_lifetime.cfg
        terminators = dict(zip(self.blocks, self._terminators, strict=True))
        struct_loops = {
            loop.header: loop
            for label, block in self.blocks.items()
            if any(map(self._selects_struct, block.find_insts(Assign)))
            for loop in control_flow.in_loops(label)[:1]  # the innermost
        }
        for header, loop in struct_loops.items():
            marker = self.module.add_metadata([STRUCT_LOOP_MARKER])
            loop_id = self.module.add_metadata([f"{self.function.name} {header}"])
            loop_id.operands = (loop_id, marker)  # LLVM requires the reference to itself
            for label, _ in control_flow.predecessors(header):
                if label in loop.body:
                    terminators[label].set_metadata("llvm.loop", loop_id)

    def _selects_struct(self, assignment: Any) -> bool:
        """Whether `assignment` takes a struct from a list, also through `enumerate` or `zip`."""
        if getattr(assignment.value, "op", None) not in ("getitem", "pair_first"):
            return False
        item_type = self.typeof(assignment.target.name)
        return any(isinstance(t, StructType) for t in getattr(item_type, "types", [item_type]))

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        """Omits the debug information, as `alloca_lltype` does."""
        super().storevar(value, name)

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        """Omits the debug information, for which Numba asks LLVM the size of each type."""
        return cgutils.alloca_once(self.builder, lltype, name=name)


class _InlinedFunctionTemplate(AbstractTemplate):  # type: ignore[misc]
    """Types calls of `key`, by translating the plain function `body`."""

    def generic(self, arguments: Any, keywords: Any) -> Any:
        python_signature = inspect.signature(self.body)
        argument_types = typing.fold_arguments(
            python_signature,
            arguments,
            keywords,
            lambda _index, _parameter, argument_type: argument_type,
            lambda _index, _parameter, default: types.Omitted(default),
            lambda _index, _parameter, item_types: types.StarArgTuple(item_types),
        )
        return_type = _translate_function(self.body, argument_types).descriptor.restype
        if any(isinstance(argument, types.Literal) for argument in arguments):
            type(self).prefer_literal = True  # Numba tries literals only after other types fail
        return typing.signature(return_type, *argument_types).replace(pysig=python_signature)

    def get_impl_key(self, signature: Any) -> Any:
        return _translate_function(self.body, signature.args)


class _MemoizedFunction(types.Function):  # type: ignore[misc]
    """Numba tries every template of a function at each call, in each round of type inference."""

    def __init__(self, templates: Any) -> None:
        super().__init__(templates)
        self._signatures: dict[Any, Any] = {}

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        key = (*arguments, *dict(keywords).items())
        if key not in self._signatures:
            self._signatures[key] = super().get_call_type(context, arguments, keywords)
        return self._signatures[key]


@cache
def _create_function_type(function: Any, templates: tuple[Any, ...]) -> Any:
    """Returns the type of a plain function, or of one for which Numba has `templates`."""
    if body := BUILTIN_BODIES.get(function) if templates else function:
        members = {"key": staticmethod(function), "body": staticmethod(body)}
        templates = (type("InlinedFunction", (_InlinedFunctionTemplate,), members), *templates)
    return _MemoizedFunction(templates)


class _TypingContext(typing.Context):  # type: ignore[misc]
    """Also accepts plain functions, without declaring them to the rest of the process."""

    def __init__(self) -> None:
        self._deferred_templates: list[Any] = []
        super().__init__()

    def install_registry(self, registry: Any) -> None:
        """Defers overloaded methods, since their templates load all of Numba's implementations."""
        loader = self._registries.setdefault(registry, RegistryLoader(registry))
        for template in loader.new_registrations("attributes"):
            if hasattr(template, "_overload_func"):
                self._deferred_templates.append(template)
            else:
                self.insert_attributes(template(self))
        super().install_registry(registry)

    def install_deferred_templates(self) -> None:
        while self._deferred_templates:
            self.insert_attributes(self._deferred_templates.pop(0)(self))

    def resolve_value_type(self, value: Any) -> Any:
        numba_type = self._lookup_global(value)
        if type(numba_type) is types.Function:
            return _create_function_type(value, numba_type.templates)
        if numba_type is None and value is not None and get_source_function(value) is value:
            return _create_function_type(value, ())
        return super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if not isinstance(function, types.Type) and self._lookup_global(function):  # an operator
            function = self.resolve_value_type(function)
        if isinstance(function, _MemoizedFunction):
            return function.get_call_type(self, arguments, keywords)
        return super().resolve_function_type(function, arguments, keywords)


class _TargetContext(CPUContext):  # type: ignore[misc]
    """Shares the implementations of Numba's own context.

    It avoids calls of LLVM, which wait while another thread optimizes the previous kernel.
    """

    def __init__(self, typing_context: Any) -> None:
        self.__dict__ = vars(cpu_target.target_context) | {"typing_context": typing_context}
        self.error_model = callconv.create_error_model(_FLAGS.error_model, self)

    def load_additional_registries(self) -> None:
        """Loads scalars, tuples and loops. The rest would import SciPy and compile an allocator."""
        for name in ("enumimpl", "iterators", "numbers", "rangeobj", "tupleobj"):
            import_module(f"numba.cpython.{name}")
        import_module("numba.np.arrayobj")  # for list fields
        self.install_registry(mathimpl.registry)

    def post_lowering(self, module: Any, library: Any) -> None:
        """Does not link the allocator."""


register_model(_MemoizedFunction)(models.OpaqueModel)
_declare_operation_once = cache(declare_operation)

# Kernels do not allocate, and divide as NumPy does, so they need no reference counts or checks.
_FLAGS = compiler.Flags()
_FLAGS.nrt, _FLAGS.error_model = False, "numpy"
_TYPING_CONTEXT = _TypingContext()
_TARGET_CONTEXT = _TargetContext(_TYPING_CONTEXT)
_MODULE = _TARGET_CONTEXT.create_module("kernels")
_FUNCTION_NUMBERS = itertools.count()
