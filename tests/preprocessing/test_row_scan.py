"""Row digests and column ranges, from NumPy and from the compiled kernel."""

import struct
from itertools import product

import numpy as np
import pytest

from neurosim.backends.rng import draw_words
from neurosim.preprocessing import row_scan
from neurosim.preprocessing.row_summary import find_known_digests


def compute_expected_digest(row):
    words = draw_words(0, "inputs", 2 * len(row)).tolist()
    terms = (
        int.from_bytes(struct.pack(">d", value or 0.0), "little") * (high << 32 | low | 1)
        for value, high, low in zip(row, words[0::2], words[1::2], strict=True)
    )
    return sum(terms) % 2**64


@pytest.fixture(params=[0, 2**62], ids=["compiled", "numpy"], autouse=True)
def select_implementation(request, monkeypatch):
    monkeypatch.setattr(row_scan, "MIN_COMPILED_VALUE_COUNT", request.param)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64, np.int64])
@pytest.mark.parametrize("width", [1, 7, 203])
def test_scan_matches_python_integers(dtype, width):
    generator = np.random.default_rng(width)
    values = generator.uniform(0 if dtype == np.uint8 else -255, 255, (300, width)).astype(dtype)
    indices = generator.permutation(300)[:170]
    digests, column_range = row_scan.scan_rows(values, indices, "inputs")
    rows = values[indices].tolist()
    assert digests.tolist() == [*map(compute_expected_digest, rows)]
    expected_range = [[*map(reduce, zip(*rows, strict=True))] for reduce in (min, max)]
    assert column_range.tolist() == expected_range
    assert row_scan.compute_column_range(values, indices).tolist() == expected_range


def test_row_digests_depend_on_values_and_not_on_dtype():
    rows = np.array(list(product([0, 1, 2, 255], repeat=6)))
    digests = row_scan.scan_rows(rows.astype(np.uint8), None, "inputs")[0]
    assert len(set(digests)) == len(rows)
    for values in (rows.astype(np.float32), np.where(rows == 0, -0.0, rows)):
        assert row_scan.scan_rows(values, None, "inputs")[0].tolist() == digests.tolist()
    assert find_known_digests(digests, digests[::3]).tolist() == [i % 3 == 0 for i in range(4096)]
