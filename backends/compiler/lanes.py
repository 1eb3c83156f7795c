"""SIMD primitives for kernels. These functions are stubs that work in compiled code only.

Numba widens every integer to 64 bits and has no wider type. A `Lanes` vector keeps its element
type, so the same source compiles for sixteen 32-bit lanes, eight 64-bit lanes or one 128-bit lane.

Vectors support Python's arithmetic, bitwise and comparison operators, `abs` and `len`. A comparison
gives a mask. A scalar operand is broadcast. Shifts leave floats unchanged, and float rounding
leaves integers unchanged. `//` requires non-negative operands. A `vector_type` parameter is a
vector of which only the type is used.
"""

from typing import Any

from numpy.typing import NDArray

from .structs import Struct

type Lanes = Any

# Tile kinds: as many rows as fit in registers; the same, with int32 operands narrowed to
# int16; one row; one row and two columns, for remainders.
TILE_MULTI_ROW, TILE_PACKED, TILE_SINGLE_ROW, TILE_COLUMN_PAIR = range(4)
MAX_TILE_LENGTH = 2**16  # the carries of more terms could overflow


def make_wide_vector(struct: Struct) -> Lanes:
    """Returns zeros of the run's `wide_dtype`. `struct` is any struct of the run."""


def make_narrow_vector(struct: Struct) -> Lanes:
    """Returns zeros of the run's `narrow_dtype`. `struct` is any struct of the run."""


def make_int32_vector() -> Lanes:
    """Returns int32 zeros that fill a register."""


def make_element_vector(array: NDArray[Any], vector_type: Lanes = None) -> Lanes:
    """Returns zeros of the dtype of `array`: as many as in `vector_type`, or in a register."""


def make_float64_vector(vector_type: Lanes) -> Lanes:
    """Returns float64 zeros with the lane count of `vector_type`."""


def make_float32_vector(vector_type: Lanes) -> Lanes:
    """Returns float32 zeros with the lane count of `vector_type`."""


def make_uint32_vector(vector_type: Lanes) -> Lanes:
    """Returns uint32 zeros with the lane count of `vector_type`."""


def get_lane_indices(vector_type: Lanes) -> Lanes:
    """Returns the vector 0, 1, 2, ..."""


def get_lane_bits(vector_type: Lanes) -> Any:
    """Returns the width of one lane in bits."""


def convert_lanes(value: Lanes | float, vector_type: Lanes) -> Lanes:
    """Converts a vector or a scalar to `vector_type`. Narrowing drops high bits and fractions."""


def reinterpret_as_integer(value: Lanes) -> Lanes:
    """Returns the bits of float lanes as signed integers."""


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Returns a * b + c for floats. See `has_fused_multiply_add` for its rounding."""


def has_fused_multiply_add() -> Any:
    """Returns whether `multiply_add` rounds only once on the target CPU."""


def load_lanes(array: NDArray[Any], index: int, vector_type: Lanes) -> Lanes:
    """Loads consecutive elements from the flat `index`, and converts them to `vector_type`."""


def load_masked(array: NDArray[Any], index: int, count: int, vector_type: Lanes) -> Lanes:
    """As `load_lanes`, but reads at most `count` elements. The other lanes are zero."""


def store_lanes(array: NDArray[Any], index: int, value: Lanes) -> None:
    """Converts `value` to the dtype of `array`, and stores it from the flat `index`."""


def prefetch_element(array: NDArray[Any], index: int) -> None:
    """Starts to load an element into the cache. `index` may be out of bounds."""


def prefetch_address(address: int) -> None:
    """Starts to load a cache line into the second-level cache. `address` may be invalid."""


def select_lanes(mask: Lanes, if_true: Lanes, if_false: Lanes | float) -> Lanes:
    """Returns `if_true` where `mask` is set, and `if_false` elsewhere."""


def select_min(a: Lanes, b: Lanes | float) -> Lanes:
    """Returns the lane-wise minimum."""


def select_max(a: Lanes, b: Lanes | float) -> Lanes:
    """Returns the lane-wise maximum."""


def round_float_down(value: Lanes) -> Lanes:
    """Rounds float lanes toward negative infinity."""


def round_float_half_even(value: Lanes) -> Lanes:
    """Rounds float lanes to the nearest integer, with ties to even."""


def count_true(mask: Lanes) -> Any:
    """Returns the number of set lanes."""


def check_any_unlikely(mask: Lanes) -> Any:
    """Returns whether any lane is set, with a branch hint that none is."""


def reduce_sum(value: Lanes) -> Lanes:
    """Returns the sum of the lanes, in every lane."""


def reduce_min(value: Lanes) -> Lanes:
    """Returns the minimum of the lanes, in every lane."""


def reduce_max(value: Lanes) -> Lanes:
    """Returns the maximum of the lanes, in every lane."""


def fold_min(value: Lanes) -> Lanes:
    """Returns the lane-wise minimum of the registers that `value` fills."""


def fold_max(value: Lanes) -> Lanes:
    """Returns the lane-wise maximum of the registers that `value` fills."""


def extract_float(value: Lanes) -> Any:
    """Returns lane 0 as a float64 scalar."""


def extract_int(value: Lanes) -> Any:
    """Returns lane 0 as an int64 scalar."""


def get_power_of_two(exponent: int | Lanes) -> Any:
    """Returns 2**exponent as a float or float lanes. It must be an integral power, and normal."""


def atomic_add(array: NDArray[Any], index: int, amount: int) -> Any:
    """Adds `amount` to an element and returns its old value. It is sequentially consistent."""


def compare_and_swap(array: NDArray[Any], index: int, expected: int, desired: int) -> Any:
    """Atomically stores `desired` if the element equals `expected`. Returns whether it did."""


def atomic_load(array: NDArray[Any], index: int) -> Any:
    """Loads an element that another thread writes, with acquire ordering."""


def transpose_tile(target: NDArray[Any], matrix: Any, vector_type: Lanes) -> None:
    """target[k, j] = matrix[j, k], for j and k below the lane count.

    `matrix` is (array, start index, row stride). The row stride of `target` is the lane count.
    """


def has_packed_tiles(array: NDArray[Any]) -> Any:
    """Returns whether a `TILE_PACKED` is available for operands of the dtype of `array`."""


def accumulate_dot_tile(
    sums: Any,
    a: Any,
    b: Any,
    length: int,
    shift: int,
    tile_kind: int,
    vector_type: Lanes,
    span: int,
) -> Any:
    """sums[r, j] += (the sum over k < length of a[r, k] * b[j, k]) << shift, for one tile.

    Args:
        sums, a, b: Matrices, each given as (array, start index, row stride).
        length: The number of terms, up to `MAX_TILE_LENGTH`. Rows are read in whole vectors, so
            it must be a multiple of 32, with zero padding.
        shift: The left shift of integer sums.
        tile_kind: A `TILE_*` constant, known at compile time.
        vector_type: The type of the partial sums: int32 for a `TILE_PACKED`.
        span: The number of terms that the lanes together can take without overflow.

    Returns:
        The height and the width of the tile.
    """


def accumulate_matmul_tile(
    sums: Any, a: Any, b: Any, length: int, shift: int, tile_kind: int, vector_type: Lanes
) -> Any:
    """sums[r, j] += (the sum over k < length of a[r, k] * b[k, j]) << shift, for one tile.

    The parameters and the result are those of `accumulate_dot_tile`. The partial sums must be able
    to take all `length` terms.
    """


def get_tile_height() -> Any:
    """Returns the number of rows in a vector from `make_tile_vector`: 4 or 8."""


def make_tile_vector(vector_type: Lanes) -> Lanes:
    """Returns zeros for a tile in row-major order, with two vectors of `vector_type` in a row."""


def load_tile(matrix: Any, tile_type: Lanes) -> Lanes:
    """Loads a tile from (array, start index, row stride), and converts it to `tile_type`."""


def store_tile(matrix: Any, tile: Lanes) -> None:
    """Converts `tile` to the dtype of (array, start index, row stride), and stores it there."""


def accumulate_word_tile(tile: Lanes, a: Any, a_row_stride: int, b: Any, length: int) -> Lanes:
    """Returns tile[r, j] + the sum over k < length of a[k, r * a_row_stride] * b[k, j].

    For integers, `tile` and `b` are int32, and the factors are 32-bit words whose dot product is
    taken. A word has four bytes if `a` is uint8, signed in `b`, and otherwise two int16.
    """
