"""Lowers struct field access, calls through function fields, and calls of operations."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr, signature
from numba.extending import lower_builtin, models, register_model

from .bounds_checking import CheckedListType, CheckedPointerType
from .field_access import GET_EMBEDDED, GET_FIELD, SET_FIELD
from .linking import OPERATION_SLOTS, Kernel, get_parameter_types
from .primitives import register_primitive
from .structs import ElementTypes, Struct, get_layout
from .vectors import BYTE_POINTER, INT64, call_intrinsic, get_numba_dtype

SCALAR_TYPES = {"int": types.int64, "float": types.float64, "bool": types.boolean}


class StructType(types.Type):  # type: ignore[misc]
    """A pointer to a struct. It carries the kernel variant, which the field types depend on."""

    def __init__(
        self, struct: type[Struct], element_types: ElementTypes | None, checks_bounds: bool
    ) -> None:
        self.struct, self.element_types, self.checks_bounds = struct, element_types, checks_bounds
        variant = f"{element_types and element_types.tag}{', checked' * checks_bounds}"
        super().__init__(f"{struct.__module__}.{struct.__name__}[{variant}]")


class FunctionPointerType(types.Callable):  # type: ignore[misc]
    """The address of a kernel, stored in a field. The arguments of a call are not type-checked."""

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return signature(types.none, *map(types.unliteral, arguments), recvr=self)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, call_signature: Any) -> Any:
        return FunctionPointerType


register_model(StructType)(models.OpaqueModel)
register_model(FunctionPointerType)(models.OpaqueModel)


def _get_field_type(owner: StructType, name: str) -> Any:
    field = get_layout(owner.struct).get(name)
    if field is None:
        return None
    match field.kind:
        case "struct" | "embedded":
            return StructType(field.target, owner.element_types, owner.checks_bounds)
        case "list":
            item = StructType(field.target, owner.element_types, owner.checks_bounds)
            return CheckedListType(item) if owner.checks_bounds else types.Array(item, 1, "C")
        case "array":
            dtype = get_numba_dtype(field.get_dtype_name(owner.element_types))
            return CheckedPointerType(dtype) if owner.checks_bounds else types.CPointer(dtype)
        case "function":
            return FunctionPointerType("kernel")
    return SCALAR_TYPES[field.kind]


@infer_getattr
class _FieldTemplate(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        return _get_field_type(owner, name)


def _get_word_pointer(builder: Any, base: Any, offset: int, ir_type: Any) -> Any:
    pointer = builder.gep(builder.bitcast(base, INT64.as_pointer()), [INT64(offset)])
    return builder.bitcast(pointer, ir_type.as_pointer())


def _load_word(builder: Any, base: Any, offset: int, ir_type: Any) -> Any:
    return builder.load(_get_word_pointer(builder, base, offset, ir_type))


def _load_field(builder: Any, struct: Any, offset: int, ir_type: Any) -> Any:
    pointer = call_intrinsic(builder, GET_FIELD, BYTE_POINTER, struct, INT64(offset))
    return builder.load(builder.bitcast(pointer, ir_type.as_pointer()))


def _store_field(builder: Any, struct: Any, offset: int, value: Any) -> None:
    if isinstance(value.type, ir.PointerType):
        word = builder.ptrtoint(value, INT64)
    else:
        word = (builder.zext if isinstance(value.type, ir.IntType) else builder.bitcast)(
            value, INT64
        )
    call_intrinsic(builder, SET_FIELD, ir.VoidType(), struct, INT64(offset), word)


def _lower_field_read(context: Any, builder: Any, owner: StructType, base: Any, name: str) -> Any:
    field, field_type = get_layout(owner.struct)[name], _get_field_type(owner, name)
    if field.kind == "bool":
        return builder.trunc(_load_field(builder, base, field.offset, INT64), ir.IntType(1))
    if field.kind == "embedded":
        return call_intrinsic(builder, GET_EMBEDDED, BYTE_POINTER, base, INT64(field.offset))
    if field.kind == "list":
        items = _load_field(builder, base, field.offset, BYTE_POINTER)
        return _make_list_value(context, builder, field_type, items)
    ir_type = context.get_value_type(field_type)
    if isinstance(field_type, CheckedPointerType):
        members = [
            _load_field(builder, base, field.offset + index, ir_type.elements[index])
            for index in range(field.word_count)
        ]
        label = context.insert_const_string(builder.module, f"{owner.struct.__name__}.{name}")
        return cgutils.make_anonymous_struct(builder, [*members, label])
    return _load_field(builder, base, field.offset, ir_type)


def _make_list_value(context: Any, builder: Any, list_type: Any, items: Any) -> Any:
    """Wraps `items`, a length followed by struct pointers, as a Numba array."""
    array = context.make_array(list_type)(context, builder)
    length = _load_word(builder, items, 0, INT64)
    data = _get_word_pointer(builder, items, 1, BYTE_POINTER)
    context.populate_array(
        array, data=data, shape=[length], strides=[INT64(8)], itemsize=INT64(8), meminfo=None
    )
    return array._getvalue()


def _lower_field_write(
    context: Any, builder: Any, call_signature: Any, values: Any, name: str
) -> None:
    owner, value_type = call_signature.args
    field, field_type = get_layout(owner.struct)[name], _get_field_type(owner, name)
    value = context.cast(builder, values[1], value_type, field_type)
    if isinstance(field_type, CheckedPointerType):
        words = [builder.extract_value(value, index) for index in range(field.word_count)]
    else:
        words = [value]
    for offset, word in enumerate(words, field.offset):
        _store_field(builder, values[0], offset, word)


def _call_address(builder: Any, address: Any, values: Any) -> None:
    function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.bitcast(address, function_type.as_pointer()), values)


def _lower_field_call(context: Any, builder: Any, call_signature: Any, values: Any) -> Any:
    _call_address(builder, values[0], values[1:])
    return context.get_dummy_value()


lower_getattr_generic(StructType)(_lower_field_read)
lower_setattr_generic(StructType)(_lower_field_write)
lower_builtin(FunctionPointerType, FunctionPointerType, types.VarArg(types.Any))(_lower_field_call)


def declare_operation(function: Kernel) -> None:
    """Compiles calls of `function` as calls through `first_argument.context.dispatch_table`.

    `context` and `dispatch_table` must each be the first field of their struct.
    """
    parameter_types = get_parameter_types(function)

    def is_compatible(argument_type: Any, parameter_type: Any) -> bool:
        if isinstance(argument_type, StructType):
            return issubclass(argument_type.struct, parameter_type)
        return bool(types.unliteral(argument_type) == SCALAR_TYPES.get(parameter_type.__name__))

    def emit_ir(builder: Any, *values: Any) -> None:
        execution_context = _load_field(builder, values[0], 0, BYTE_POINTER)
        table = _load_field(builder, execution_context, 0, BYTE_POINTER)
        address = _load_word(builder, table, OPERATION_SLOTS[function], BYTE_POINTER)
        _call_address(builder, address, values)

    @register_primitive(function)
    def define_call(*argument_types: Any) -> Any:
        if len(argument_types) != len(parameter_types):
            return None
        is_valid = all(map(is_compatible, argument_types, parameter_types, strict=True))
        return (types.none, emit_ir) if is_valid else None
