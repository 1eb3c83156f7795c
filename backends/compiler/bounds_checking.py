"""A debugging mode in which kernels check every array and list index: NEUROSIM_CHECK_BOUNDS=1.

In this mode an array field compiles to a fat pointer, which carries the array's index range and
the field's name. Compiled code cannot unwind, so a violation is recorded and the access is
redirected to scratch memory, or to item 0 of a list. `IndexError` is raised when the kernel
returns to Python. Prefetches are not checked, because they cannot fault.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

from .kernel_errors import VIOLATION_SYMBOL
from .vectors import BYTE_POINTER, INT64

_CHECK_SYMBOL = "neurosim_check_access"


class CheckedPointerType(types.CPointer):  # type: ignore[misc]
    """The Numba type of an array field in this mode."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"checked_pointer({dtype})"


@register_model(CheckedPointerType)
class _CheckedPointerModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer_type: CheckedPointerType) -> None:
        members = [
            ("data", types.CPointer(pointer_type.dtype)),
            ("start", types.int64),
            ("end", types.int64),
            ("name", types.voidptr),
        ]
        super().__init__(manager, pointer_type, members)


class CheckedListType(types.Array):  # type: ignore[misc]
    """The Numba type of a list field in this mode."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, 1, "C", name=f"checked_list({dtype})")


register_model(CheckedListType)(models.ArrayModel)


def get_data_pointer(builder: Any, array: Any) -> Any:
    """Returns the raw pointer of an array value, in either mode."""
    return array if isinstance(array.type, ir.PointerType) else builder.extract_value(array, 0)


def get_element_pointer(builder: Any, array: Any, index: Any, count: Any = 1) -> Any:
    """Returns `&array[index]`, for an access to `count` elements. Checks it if `array` is fat."""
    data = get_data_pointer(builder, array)
    pointer = builder.gep(data, [index])
    if data is array:
        return pointer
    start, end, name = (builder.extract_value(array, member) for member in (1, 2, 3))
    count = INT64(count) if isinstance(count, int) else count
    return _emit_check(builder, pointer, name, builder.sext(index, INT64), count, start, end)


def _emit_check(builder: Any, pointer: Any, *access: Any) -> Any:
    """Returns `pointer`, or the scratch pointer. `access` is (name, index, count, start, end)."""
    arguments = [builder.bitcast(pointer, BYTE_POINTER), *access]
    checked = builder.call(_get_check_function(builder.module), arguments)
    return builder.bitcast(checked, pointer.type)


def _get_check_function(module: Any) -> Any:
    """Defines the check once per LLVM module. Inlining it would slow compilation."""
    access_types = [BYTE_POINTER, *[INT64] * 4]
    function_type = ir.FunctionType(BYTE_POINTER, [BYTE_POINTER, *access_types])
    function = cgutils.get_or_insert_function(module, function_type, _CHECK_SYMBOL)
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        pointer, _, index, count, start, end = function.args
        is_below = builder.icmp_signed("<", index, start)
        is_above = builder.icmp_signed(">", index, builder.sub(end, count))
        is_access = builder.icmp_signed(">", count, INT64(0))
        with builder.if_then(builder.and_(is_access, builder.or_(is_below, is_above))):
            report_type = ir.FunctionType(BYTE_POINTER, access_types)
            report = cgutils.get_or_insert_function(module, report_type, VIOLATION_SYMBOL)
            builder.ret(builder.call(report, function.args[1:]))
        builder.ret(pointer)
    return function


def _lower_array_read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(get_element_pointer(builder, *values))


def _lower_array_write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index, value = values
    builder.store(value, get_element_pointer(builder, array, index))
    return context.get_dummy_value()


def _lower_list_read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    list_type, index = signature.args[0], values[1]
    items = context.make_array(list_type)(context, builder, values[0])
    is_negative = builder.icmp_signed("<", index, INT64(0))
    index = builder.select(is_negative, builder.add(index, items.nitems), index)
    name = context.insert_const_string(builder.module, f"list of {list_type.dtype.struct.__name__}")
    pointer = builder.gep(items.data, [index])
    checked = _emit_check(builder, pointer, name, index, INT64(1), INT64(0), items.nitems)
    is_valid = builder.icmp_unsigned("==", checked, pointer)
    return builder.load(builder.select(is_valid, pointer, items.data))


lower_builtin(operator.getitem, CheckedPointerType, types.Integer)(_lower_array_read)
lower_builtin(operator.setitem, CheckedPointerType, types.Integer, types.Any)(_lower_array_write)
lower_builtin(operator.getitem, CheckedListType, types.Integer)(_lower_list_read)
