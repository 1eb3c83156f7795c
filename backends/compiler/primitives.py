"""Registers a Python function with Numba as a primitive: a call compiles to the LLVM IR given."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

# Maps argument types to (result type, emit_ir(builder, *arguments)), or to None to reject them.
type PrimitiveDefinition = Callable[..., tuple[Any, Callable[..., Any]] | None]


def register_primitive[D: PrimitiveDefinition](
    function: Any, *patterns: tuple[Any, ...]
) -> Callable[[D], D]:
    """Returns a decorator that makes a `PrimitiveDefinition` the implementation of `function`.

    Args:
        function: The Python function that kernels call.
        *patterns: Tuples of argument type classes to which the definition is limited. They are
            needed for a function that Numba already implements, such as an operator.
    """

    def register_definition(definition: D) -> D:
        def infer_signature(_: Any, argument_types: Any, keywords: Any) -> Any:
            if keywords or (patterns and not _matches_any_pattern(argument_types, patterns)):
                return None
            implementation = definition(*argument_types)
            return implementation and signature(implementation[0], *argument_types)

        def lower_call(context: Any, builder: Any, call_signature: Any, values: Any) -> Any:
            implementation = definition(*call_signature.args)
            assert implementation is not None
            result = implementation[1](builder, *values)
            return context.get_dummy_value() if call_signature.return_type is types.none else result

        members = {
            "key": staticmethod(function),
            "generic": infer_signature,
            "prefer_literal": True,
        }
        infer_global(function, types.Function(type("Primitive", (AbstractTemplate,), members)))
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower_call)
        return definition

    return register_definition


def _matches_any_pattern(argument_types: Any, patterns: tuple[tuple[Any, ...], ...]) -> bool:
    return any(
        len(argument_types) == len(pattern)
        and all(map(isinstance, argument_types, pattern, strict=True))
        for pattern in patterns
    )
