"""`load_batch` scales, clips and quantizes rows of any memory layout."""

import numpy as np
import pytest

from neurosim.backends.operations import load_batch
from neurosim.backends.processor import create_input_buffer
from neurosim.backends.sizing import Workload
from neurosim.backends.spec import parse_backend
from neurosim.backends.structs import InputBuffer, RowCursor, Signal
from tests.reference.arithmetic import Q


def load_rows(signal: Signal, buffer: InputBuffer, cursor: RowCursor) -> None:
    load_batch(signal, buffer, cursor)


def load_all_rows(backend_text, rows, *scaling):
    """Returns the loaded values, and the input's overflow count."""
    backend, row_count = parse_backend(backend_text), len(rows)
    workload = Workload((("input", "x"),), term_count=2, row_count=row_count)
    processor = backend.kind.processor(backend, workload)
    processor.context.row_count = row_count
    signal = processor.create_signal("x.input", "input", "x", rows.shape[1])
    cursor = RowCursor(row_indices=np.arange(row_count), length=row_count)
    processor.compile_kernel(load_rows)(signal, create_input_buffer(rows, *scaling), cursor)
    return processor.read(signal).tolist(), signal.counters.overflow_count


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize(("offset", "gain"), [(128.0, 0.023), (0.0, 1 / 64)])
@pytest.mark.parametrize(
    ("backend", "quantize"),
    [
        ("float", float),
        ("float32", lambda value: float(np.float32(value))),
        ("fixed:s6/3,rounding=half_even", Q("s6/3")),
        ("fixed:s6/3,rounding=floor", Q("s6/3", "floor")),
    ],
)
def test_scaled_inputs_are_clipped_before_quantization(backend, quantize, offset, gain, dtype):
    rows, limit = np.random.default_rng(0).integers(0, 256, (200, 3)), 2.7
    expected = [
        [quantize(min(max((value - offset) * gain, -limit), limit)) for value in row]
        for row in rows.tolist()
    ]
    assert load_all_rows(backend, rows.astype(dtype), offset, gain, limit) == (expected, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("row_count", [1, 3])
def test_rows_of_a_packed_record_array_are_loaded(dtype, row_count):
    records = np.zeros(row_count, [("label", "uint8"), ("inputs", dtype, 2)])
    records["inputs"] = expected = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]][:row_count]
    assert load_all_rows("float", records["inputs"]) == (expected, 0)
