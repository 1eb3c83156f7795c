"""NEUROSIM_CHECK_BOUNDS=1 reports each kind of access that leaves its array."""

import numpy as np
import pytest

from neurosim.backends.compiler.compiling import compile_kernel
from neurosim.backends.compiler.lanes import (
    TILE_SINGLE_ROW,
    accumulate_matmul_tile,
    atomic_add,
    convert_lanes,
    extract_int,
    load_lanes,
    load_masked,
    make_wide_vector,
    prefetch_element,
    store_lanes,
)
from neurosim.backends.compiler.structs import ElementTypes, Int64Array, Struct

ELEMENT_TYPES = ElementTypes("int64", "int64", "int64")
SIZE = 32


class Container(Struct):
    stride: int
    values: Int64Array
    alias: Int64Array
    items: list[Container]
    result: int
    access_length: int


@pytest.fixture(autouse=True)
def enable_bounds_checking(monkeypatch):
    monkeypatch.setenv("NEUROSIM_CHECK_BOUNDS", "1")


def run_kernel(kernel, container, index):
    compile_kernel(kernel, ELEMENT_TYPES)(container, index)
    return container.result


def read_scalar(container: Container, index: int) -> None:
    container.result = container.values[index]


def write_scalar(container: Container, index: int) -> None:
    container.values[index] = 1


def read_through_alias(container: Container, index: int) -> None:
    container.alias = container.values
    container.result = container.alias[index]


def read_vector(container: Container, index: int) -> None:
    vector = load_lanes(container.values, index, make_wide_vector(container))
    container.result, container.access_length = extract_int(vector), len(vector)


def write_vector(container: Container, index: int) -> None:
    ones = convert_lanes(1, make_wide_vector(container))
    store_lanes(container.values, index, ones)
    container.access_length = len(ones)


def read_masked(container: Container, index: int) -> None:
    vector = load_masked(container.values, index, 1, make_wide_vector(container))
    container.result = extract_int(vector)


def add_atomically(container: Container, index: int) -> None:
    atomic_add(container.values, index, 1)


def accumulate_tile(container: Container, index: int) -> None:
    sums, factors = (container.values, index, 0), (container.values, 0, 0)
    zeros = make_wide_vector(container)
    shape = accumulate_matmul_tile(sums, factors, factors, 1, 0, TILE_SINGLE_ROW, zeros)
    container.access_length = shape[1]


def read_item(container: Container, index: int) -> None:
    container.result = container.items[index].result


def prefetch_value(container: Container, index: int) -> None:
    prefetch_element(container.values, index)


@pytest.mark.parametrize(
    "kernel",
    [
        read_scalar,
        write_scalar,
        read_through_alias,
        read_vector,
        write_vector,
        read_masked,
        add_atomically,
        accumulate_tile,
    ],
)
def test_access_fails_one_element_outside_array(kernel):
    memory = np.zeros(SIZE + 2, np.int64)
    container = Container(values=memory[1:-1], access_length=1)
    run_kernel(kernel, container, 0)
    last_index = SIZE - container.access_length
    for index in (-1, last_index + 1):
        with pytest.raises(IndexError, match=rf"Container\.\w+\[.*\] is outside .* 0:{SIZE}"):
            run_kernel(kernel, container, index)
    run_kernel(kernel, container, last_index)
    assert memory[0] == memory[-1] == 0


def test_unassigned_array_has_no_valid_index():
    with pytest.raises(IndexError, match=r"Container.values\[0\] is outside the valid range 0:0"):
        run_kernel(read_scalar, Container(), 0)


def test_reversed_rows_have_negative_indices():
    container = Container(stride=-4, values=np.arange(12).reshape(3, 4)[::-1])
    assert [run_kernel(read_scalar, container, index) for index in (-8, 3)] == [0, 11]
    with pytest.raises(IndexError, match="valid range -8:4"):
        run_kernel(read_scalar, container, 4)


def test_list_index_is_checked():
    container = Container(items=[Container(result=5), Container(result=6)])
    assert [run_kernel(read_item, container, index) for index in (0, 1, -1)] == [5, 6, 6]
    for index in (2, -3):
        with pytest.raises(IndexError, match=r"list of Container\[.*valid range 0:2"):
            run_kernel(read_item, container, index)


def test_prefetch_is_not_checked():
    run_kernel(prefetch_value, Container(values=np.arange(2)), 1000)


def test_checks_are_off_by_default(monkeypatch):
    monkeypatch.delenv("NEUROSIM_CHECK_BOUNDS")
    assert run_kernel(read_scalar, Container(values=np.arange(4)[:2]), 3) == 3
