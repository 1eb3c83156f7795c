"""The SIMD primitives, against NumPy and Python integers."""

import numpy as np
import pytest

from neurosim.backends.compiler.compiling import compile_kernel
from neurosim.backends.compiler.lanes import (
    TILE_MULTI_ROW,
    accumulate_dot_tile,
    accumulate_matmul_tile,
    atomic_add,
    atomic_load,
    check_any_unlikely,
    compare_and_swap,
    convert_lanes,
    count_true,
    extract_float,
    extract_int,
    get_lane_bits,
    get_lane_indices,
    get_power_of_two,
    load_lanes,
    load_masked,
    make_float32_vector,
    make_float64_vector,
    make_narrow_vector,
    make_uint32_vector,
    make_wide_vector,
    reduce_max,
    reduce_min,
    reduce_sum,
    round_float_down,
    round_float_half_even,
    select_lanes,
    select_max,
    select_min,
    store_lanes,
    transpose_tile,
)
from neurosim.backends.compiler.structs import (
    ElementTypes,
    Float64Array,
    Int64Array,
    StorageArray,
    Struct,
    WideArray,
    allocate_aligned,
)

pytestmark = pytest.mark.exactness

SIZE = 32  # a multiple of every lane count
INT32_TYPES = ElementTypes("int32", "int32", "int32")


class Operands(Struct):
    a: StorageArray
    b: StorageArray
    results: WideArray
    integers: Int64Array
    floats: Float64Array


def encode_array(values, dtype):
    values = np.array(values, object)
    array = allocate_aligned(values.shape, dtype)
    if array.dtype.kind == "V":
        data = b"".join(int(v).to_bytes(array.itemsize, "little", signed=True) for v in values.flat)
        values = np.frombuffer(data, array.dtype).reshape(values.shape)
    array[...] = values
    return array


def decode_array(array):
    if array.dtype.kind != "V":
        return array
    values = [int.from_bytes(item.tobytes(), "little", signed=True) for item in array.flat]
    return np.array(values, object).reshape(array.shape)


def run_kernel(kernel, element_types, a=(), b=()):
    """Returns the operands, and the rows of their `results`."""
    operands = Operands(
        a=encode_array(a, element_types.storage_dtype),
        b=encode_array(b, element_types.storage_dtype),
        results=allocate_aligned((SIZE, SIZE), element_types.wide_dtype),
        integers=np.zeros(SIZE, np.int64),
        floats=np.zeros(SIZE),
    )
    compile_kernel(kernel, element_types)(operands)
    return operands, decode_array(operands.results)


def store_result(operands, row, column, value):
    store_lanes(operands.results, row * SIZE + column, value)


def apply_integer_operators(operands: Operands) -> None:
    zeros = make_wide_vector(operands)
    for index in range(0, SIZE, len(zeros)):
        a, b = load_lanes(operands.a, index, zeros), load_lanes(operands.b, index, zeros)
        store_result(operands, 0, index, a * b + (3 - a))
        store_result(operands, 1, index, (a & b) ^ (-a | 5))
        store_result(operands, 2, index, (a << 3) >> 5)
        store_result(operands, 3, index, abs(a) // select_max(abs(b), 1))
        store_result(operands, 4, index, select_lanes(a < b, select_min(a, 0), 7))


@pytest.mark.parametrize("bit_count", [32, 64, 128, 256])
def test_integer_operators_match_python(bit_count):
    rng, dtype = np.random.default_rng(0), f"int{bit_count}"
    a, b = rng.integers(-1000, 1000, (2, SIZE)).astype(object)
    a = (a << bit_count - 22) + b  # fills the type, so every limb matters
    _, results = run_kernel(apply_integer_operators, ElementTypes(dtype, dtype, dtype), a, b)
    expected = [
        a * b + (3 - a),
        (a & b) ^ (-a | 5),
        (a << 3) >> 5,
        abs(a) // np.maximum(abs(b), 1),
        np.where(a < b, np.minimum(a, 0), 7),
    ]
    assert results[:5].tolist() == np.array(expected).tolist()


def apply_float_operators(operands: Operands) -> None:
    zeros = make_wide_vector(operands)
    for index in range(0, SIZE, len(zeros)):
        a, b = load_lanes(operands.a, index, zeros), load_lanes(operands.b, index, zeros)
        store_result(operands, 0, index, (a / b) << 4)
        store_result(operands, 1, index, round_float_down(a))
        store_result(operands, 2, index, round_float_half_even(a))
        store_result(operands, 3, index, get_power_of_two(b))
        operands.integers[0] += count_true(a != a)
        operands.integers[1] += count_true(a >= a)
    operands.floats[0] = get_power_of_two(-1022)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_operators_match_numpy(dtype):
    a, b = (np.arange(SIZE, dtype=dtype) - 16) / 4, np.resize([-126, 3, 127], SIZE).astype(dtype)
    a[0] = np.nan
    operands, results = run_kernel(apply_float_operators, ElementTypes(dtype, dtype, dtype), a, b)
    powers = np.ldexp(1.0, b.astype(int))
    np.testing.assert_array_equal(results[:4], [a / b, np.floor(a), np.rint(a), powers])
    assert (*operands.integers[:2], operands.floats[0]) == (1, SIZE - 1, 2.0**-1022)


def convert_values(operands: Operands) -> None:
    zeros = make_wide_vector(operands)
    value = convert_lanes(-3, zeros) << (get_lane_bits(zeros) - 8)
    operands.floats[0] = extract_float(value)
    operands.floats[1] = extract_float(convert_lanes(0.1, make_float32_vector(zeros)))
    operands.integers[0] = extract_int(convert_lanes(-2.75, zeros))
    operands.integers[1] = extract_int(convert_lanes(-1, make_uint32_vector(zeros)) >> 28)
    operands.integers[2] = extract_int(convert_lanes(value + 5, make_uint32_vector(zeros)))
    operands.integers[3] = get_lane_bits(make_float64_vector(zeros))


@pytest.mark.parametrize("bit_count", [64, 128, 256])
def test_conversions_truncate_and_respect_sign(bit_count):
    operands, _ = run_kernel(convert_values, ElementTypes("int64", "int64", f"int{bit_count}"))
    assert operands.floats[:2].tolist() == [-3 * 2.0 ** (bit_count - 8), float(np.float32(0.1))]
    assert operands.integers[:4].tolist() == [-2, 15, 5, 64]


def reduce_vector(operands: Operands) -> None:
    a = load_lanes(operands.a, 0, make_wide_vector(operands))
    store_result(operands, 0, 0, reduce_sum(a))
    store_result(operands, 1, 0, reduce_min(a))
    store_result(operands, 2, 0, reduce_max(a))
    operands.integers[0] = len(a)
    operands.integers[1] = check_any_unlikely(get_lane_indices(a) == len(a) - 1)
    operands.integers[2] = check_any_unlikely(get_lane_indices(a) == len(a))


def test_reductions_fill_every_lane():
    a = np.random.default_rng(0).integers(-1000, 1000, SIZE)
    operands, results = run_kernel(reduce_vector, INT32_TYPES, a)
    lane_count, *is_any_set = operands.integers[:3]
    a = a[:lane_count]
    assert results[:3, :lane_count].T.tolist() == [[a.sum(), a.min(), a.max()]] * lane_count
    assert is_any_set == [1, 0]


def access_memory(operands: Operands) -> None:
    zeros = make_wide_vector(operands)
    store_result(operands, 0, 0, load_lanes(operands.a, 1, zeros))
    store_result(operands, 1, 0, load_masked(operands.a, SIZE - 3, 3, zeros))
    store_lanes(operands.b, 1, convert_lanes(0x18000, zeros))
    operands.integers[0] = len(zeros)


def test_loads_sign_extend_and_stores_truncate():
    a, element_types = -100 * np.arange(SIZE), ElementTypes("int16", "int32", "int32")
    operands, results = run_kernel(access_memory, element_types, a, [0] * SIZE)
    lane_count = operands.integers[0]
    expected = [a[1:], np.pad(a[-3:], (0, SIZE))]
    assert results[:2, :lane_count].tolist() == [row[:lane_count].tolist() for row in expected]
    assert operands.b[: lane_count + 2].tolist() == [0, *[-(2**15)] * lane_count, 0]


def apply_atomics(operands: Operands) -> None:
    integers = operands.integers
    integers[1] = atomic_add(integers, 0, 5)
    integers[2] = compare_and_swap(integers, 0, 4, 8)
    integers[3] = atomic_load(integers, 0)
    integers[4] = compare_and_swap(integers, 0, 5, 9)


def test_atomics_return_previous_state():
    operands, _ = run_kernel(apply_atomics, INT32_TYPES)
    assert operands.integers[:5].tolist() == [9, 0, 0, 5, 1]


def transpose_matrix(operands: Operands) -> None:
    zeros = make_wide_vector(operands)
    transpose_tile(operands.results, (operands.a, 1, SIZE), zeros)
    operands.integers[0] = len(zeros)


def test_tile_transpose_matches_numpy():
    a = np.arange(SIZE * SIZE).reshape(SIZE, SIZE)
    operands, results = run_kernel(transpose_matrix, ElementTypes("int64", "int64", "int64"), a)
    size = operands.integers[0]
    assert results.ravel()[: size * size].tolist() == a[:size, 1 : size + 1].T.ravel().tolist()


def multiply_tiles(operands: Operands) -> None:
    """Writes one tile of each product, at rows 0 and SIZE / 2 of the results."""
    a, b, zeros = (operands.a, 0, SIZE), (operands.b, 0, SIZE), make_narrow_vector(operands)
    dot_sums, matmul_sums = (operands.results, 0, SIZE), (operands.results, SIZE * SIZE // 2, SIZE)
    shapes = operands.integers
    shapes[0], shapes[1] = accumulate_dot_tile(dot_sums, a, b, SIZE, 2, TILE_MULTI_ROW, zeros, SIZE)
    shapes[2], shapes[3] = accumulate_matmul_tile(matmul_sums, a, b, SIZE, 2, TILE_MULTI_ROW, zeros)


@pytest.mark.parametrize(
    ("element_types", "limit", "scale"),
    [
        (ElementTypes("int16", "int32", "int64"), 2**12, 4),
        (ElementTypes("int32", "int64", "int128"), 2**28, 4),
        (ElementTypes("float32", "float32", "float32"), 2**8, 1),  # floats are not shifted
    ],
    ids=["int16", "int32", "float32"],
)
def test_tile_products_accumulate_exactly(element_types, limit, scale):
    a, b = np.random.default_rng(0).integers(-limit, limit, (2, SIZE, SIZE)).astype(object)
    expected = np.ones((SIZE, SIZE), object)
    operands = Operands(
        a=encode_array(a, element_types.storage_dtype),
        b=encode_array(b, element_types.storage_dtype),
        results=encode_array(expected, element_types.wide_dtype),
        integers=np.zeros(4, np.int64),
    )
    compile_kernel(multiply_tiles, element_types)(operands)
    dot_shape, matmul_shape = operands.integers.reshape(2, 2)
    for start, product, (height, width) in (
        (0, a @ b.T, dot_shape),
        (SIZE // 2, a @ b, matmul_shape),
    ):
        assert min(height, width) >= 2
        expected[start : start + height, :width] += scale * product[:height, :width]
    assert decode_array(operands.results).tolist() == expected.tolist()
