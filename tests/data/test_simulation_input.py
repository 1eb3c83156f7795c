"""`read_lines`: per-tick input for a simulation."""

import numpy as np
import pandas as pd
import pytest

from neurosim.common.errors import InputError
from neurosim.data import read_lines


def test_inputs_are_read_from_every_table_type(write_table):
    def read_as_lists(table, **options):
        arrays = read_lines(table, {"x": 2, "go": 1}, **options)
        assert {array.dtype.name for array in arrays.values()} == {"float64"}
        return {name: array.tolist() for name, array in arrays.items()}

    expected = {"x": [[1, 2], [3, 4]], "go": [[0], [1]]}
    assert read_as_lists(write_table("tick,go,x[1],x[0]\n0,0,2,1\n1,1,4,3\n")) == expected
    assert read_as_lists(write_table("x[0];x[1];go[0]\n1;2;FALSE\n3;4;TRUE\n")) == expected
    assert read_as_lists(write_table("0x1,2,0\n3,0x4,1\n"), codes=True) == expected
    assert read_as_lists(np.array([[1, 2, 0], [3, 4, 1]], np.uint8)) == expected
    assert read_as_lists({"go": [0, 1], "x": expected["x"]}) == expected
    assert read_as_lists(pd.DataFrame({"x[0]": [1, 3], "x[1]": [2, 4], "go": [0, 1]})) == expected


@pytest.mark.parametrize("text", ["x\n1\n0\n", "1\n0\n", "Pulse\n\nx\n1\n0"])
def test_single_input_is_read_with_or_without_header(write_table, text):
    assert read_lines(write_table(text), {"x": 1})["x"].tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1]], r'input "x\[1\]", "go"; it has 1 column'),
        ({"x": [[1, 2]]}, r'input "go"'),
        ([[1, 2, 3, 4]], "has 4 columns, but the network has 3"),
        ({"x": [[1, 2]], "go": [1, 2]}, "the same number of rows"),
        ({"x": [[1, np.nan]], "go": [1]}, r'row 1, column "x\[1\]"'),
    ],
)
def test_invalid_input_is_rejected(table, message):
    with pytest.raises(InputError, match=message):
        read_lines(table, {"x": 2, "go": 1})
