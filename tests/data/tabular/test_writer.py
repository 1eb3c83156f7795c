"""`write_csv`: formula escaping and round trips."""

import csv
import io

import numpy as np
import pytest

from neurosim.common.errors import InputError
from neurosim.data import load, write_csv


def write_and_parse_csv(header, rows):
    stream = io.StringIO()
    write_csv(stream, header, rows)
    return list(csv.reader(io.StringIO(stream.getvalue())))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", "-1+1", "＝1"])
def test_formula_text_is_escaped(text):
    assert write_and_parse_csv([text], [[np.str_(text)]]) == [["'" + text]] * 2


def test_formula_after_semicolon_is_escaped():
    assert write_and_parse_csv(None, [["a;=1+1"]]) == [["a;'=1+1"]]


def test_numbers_are_not_escaped():
    row = [-1, -0.1, np.float64(-1e-7), np.int16(-3), "-5", "-0x1F", True, None, 'a,"b"']
    assert write_and_parse_csv(None, iter([row])) == [
        ["-1", "-0.1", "-1e-07", "-3", "-5", "-0x1F", "True", "", 'a,"b"']
    ]


def test_written_file_round_trips(tmp_path):
    write_csv(tmp_path / "o.csv", ["x", "y"], ([row / 3, "猫"] for row in range(3)))
    assert load(tmp_path / "o.csv").inputs[:, 0].tolist() == [0, 1 / 3, 2 / 3]
    with pytest.raises(InputError, match="cannot be written"):
        write_csv(tmp_path / "no" / "o.csv", ["x"], [])
