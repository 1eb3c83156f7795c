"""`Struct`: fields shared with kernels, calls through pointers, and the validation of arrays."""

from collections.abc import Callable

import numpy as np
import pytest

from neurosim.backends.compiler.compiling import compile_kernel
from neurosim.backends.compiler.linking import (
    DISPATCH_TABLE_SIZE,
    OPERATION_SLOTS,
    collect_dependencies,
    operation,
)
from neurosim.backends.compiler.structs import (
    ElementTypes,
    EmbeddedStruct,
    Int64Array,
    StorageArray,
    Struct,
    StructArena,
    WideArray,
    allocate_aligned,
    get_address,
)
from neurosim.backends.structs import ContextStruct, ExecutionContext, Signal

ELEMENT_TYPES = ElementTypes("int16", "int64", "int128")


class Totals(EmbeddedStruct):
    count: int
    mean: float


class Record(Struct):
    value: int
    is_set: bool
    totals: Totals
    indices: Int64Array
    codes: StorageArray
    sums: WideArray
    parent: Record
    children: list[Record]
    callback: Callable[[Record, int], None]


class StridedMatrix(Struct):
    values: Int64Array
    stride: int


class Counter(ContextStruct):
    value: int


def add_to_value(record: Record, amount: int) -> None:
    record.value += amount


def update_fields(record: Record, scale: float) -> None:
    record.is_set = not record.is_set
    for child in record.children:
        record.totals.count += child.value
    record.totals.mean = scale * record.indices[1]
    record.callback(record.parent, 5)


def copy_first_code(record: Record) -> None:
    record.value = record.codes[0]


@operation
def increment_counter(counter: Counter, amount: int) -> None:
    counter.value += amount


def decrement_counter(counter: Counter, amount: int) -> None:
    counter.value -= amount


def call_operation(counter: Counter) -> None:
    increment_counter(counter, 3)


def test_fields_start_as_zero_or_null():
    record = Record()
    assert (record.value, record.is_set, record.totals.mean) == (0, False, 0.0)
    assert (record.indices, record.parent, record.children) == (None, None, [])


def test_kernel_shares_every_field_kind():
    record = Record(
        indices=np.array([3, 4]),
        parent=Record(value=1),
        children=[Record(value=10), Record(value=-3)],
        callback=compile_kernel(add_to_value, ELEMENT_TYPES),
    )
    compile_kernel(update_fields, ELEMENT_TYPES)(record, 0.5)
    assert (record.is_set, record.totals.count, record.totals.mean) == (True, 7, 2.0)
    assert record.parent.value == 6


def test_copy_shares_pointers_but_not_embedded_structs():
    record = Record(indices=np.arange(2))
    record.totals.count = 1
    duplicate = record.copy()
    duplicate.totals.count += 1
    assert duplicate.indices is record.indices
    assert (record.totals.count, duplicate.totals.count) == (1, 2)


@pytest.mark.parametrize(("body", "expected"), [(increment_counter, 3), (decrement_counter, -3)])
def test_operation_is_called_through_dispatch_table(body, expected):
    table = np.zeros(DISPATCH_TABLE_SIZE, np.int64)
    table[OPERATION_SLOTS[increment_counter]] = compile_kernel(body, ELEMENT_TYPES).address
    counter = Counter(context=ExecutionContext(dispatch_table=table))
    compile_kernel(call_operation, ELEMENT_TYPES)(counter)
    assert counter.value == expected
    assert collect_dependencies(call_operation).operations == (increment_counter,)


def test_machine_code_is_shared_unless_it_uses_element_types():
    variants = [ELEMENT_TYPES, ElementTypes("int32", "int64", "int64")]
    assert len({compile_kernel(add_to_value, types).address for types in variants}) == 1
    assert len({compile_kernel(copy_first_code, types).address for types in variants}) == 2


@pytest.mark.parametrize("name", ["valeu", "totals"])
def test_unknown_or_embedded_field_is_not_assignable(name):
    with pytest.raises(AttributeError, match=f"Record has no assignable field '{name}'"):
        setattr(Record(), name, Totals())


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(4), "must have dtype int64, not float64"),
        (np.zeros(4, np.int32), "must have dtype int64, not int32"),
        (np.zeros(4, np.dtype(np.int64).newbyteorder()), "must have dtype int64"),
        ([1, 2], "must be a NumPy array, not list"),
        (np.arange(4)[::2], "must be C-contiguous"),
        (np.zeros((2, 3), np.int64).T, "must be C-contiguous"),
        (np.zeros((2, 3), np.int64)[:, :2], "must be C-contiguous"),
    ],
)
def test_invalid_array_is_rejected(array, message):
    record = Record()
    with pytest.raises(TypeError, match=f"Record.indices {message}"):
        record.indices = array
    assert record.indices is None


def test_strided_rows_must_match_stride_field():
    matrix = np.zeros((3, 4), np.int64)
    StridedMatrix(values=matrix[:, :2], stride=4)
    StridedMatrix(stride=-4, values=matrix[::-1])
    for stride, values in ((2, matrix[:, :2]), (4, matrix[:, ::2])):
        with pytest.raises(TypeError, match=f"or have a row stride of {stride} elements"):
            StridedMatrix(stride=stride, values=values)


def test_run_dtype_is_checked_before_kernel_runs():
    """The kernel itself uses no array, but it could call an operation that does."""
    record = Record(parent=Record(children=[Record(codes=np.zeros(2, np.float32))]))
    for _ in range(2):
        with pytest.raises(TypeError, match="Record.codes must have dtype int16, not float32"):
            compile_kernel(add_to_value, ELEMENT_TYPES)(record, 1)
    assert record.value == 0


def test_run_dtype_is_checked_on_assignment_after_first_call():
    record = Record(codes=np.zeros(2, np.int16), sums=allocate_aligned((2,), "int128"))
    record.parent = record
    compile_kernel(add_to_value, ELEMENT_TYPES)(record, 1)
    with pytest.raises(TypeError, match="Record.sums must have dtype int128, not int64"):
        record.sums = np.zeros(2, np.int64)
    with pytest.raises(TypeError, match="Record.codes must have dtype int16, not float64"):
        record.children = [Record(codes=np.zeros(2))]


@pytest.mark.parametrize(("dtype", "item_size"), [("int16", 2), ("float64", 8), ("int256", 32)])
def test_allocation_is_zeroed_and_aligned(dtype, item_size):
    array = allocate_aligned((3, 5), dtype)
    assert (array.shape, array.itemsize, get_address(array) % 64) == ((3, 5), item_size, 0)
    assert not any(array.tobytes())


def test_arena_snapshot_restores_every_struct_across_blocks():
    arena = StructArena()
    with arena.collect_structs():
        signals = [Signal(width=index) for index in range(500)]
    outside = Signal(width=7)
    snapshot = arena.take_snapshot()
    for signal in (*signals, outside):
        signal.width, signal.counters.unclamped_max = -1, 2.5
    modified = arena.take_snapshot()
    arena.restore_snapshot(snapshot)
    assert len(snapshot) > 1
    assert [signal.width for signal in signals] == list(range(500))
    assert {signal.counters.unclamped_max for signal in signals} == {0}
    assert outside.width == -1
    assert arena.read_struct(signals[-1], modified).counters.unclamped_max == 2.5
    with pytest.raises(ValueError, match="not in the arena"):
        arena.read_struct(outside, snapshot)
