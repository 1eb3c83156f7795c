"""Text encodings, stated dialects, and the data files of other tools."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

from neurosim.common.errors import InputError
from neurosim.data import load, load_matching, read_table

TABLES = Path(__file__).parents[2] / "fixtures/faults/tables"
ARFF_HEADER = "@relation r\n@attribute 'a b' real\n@attribute c {1,2}\n@attribute y {Äpfel,'x y'}\n"


def list_columns(table):
    return [column.tolist() for column in table.columns]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("labels", [["niño", "año"], ["Äpfel", "Birne"], ["café", "thé"]])
def test_excel_encodings_are_detected(write_table, encoding, labels):
    text = "t °C;y\r\n" + "".join(f"1,5;{label}\r\n" for label in labels)
    table = read_table(write_table(text.encode(encoding)))
    assert (table.names, list_columns(table)) == (("t °C", "y"), [[1.5, 1.5], labels])


def test_valid_utf8_is_never_read_as_another_encoding(write_table):
    assert list_columns(read_table(write_table("a,y\n1,Ã\n2,É\n")))[1] == ["Ã", "É"]


def test_other_encoding_can_be_stated(write_table):
    path = write_table("長さ,種類\n1.5,りんご\n".encode("shift_jis"))
    assert list_columns(read_table(path, encoding="shift_jis")) == [[1.5], ["りんご"]]
    with pytest.raises(InputError, match="is not utf-8 text"):
        read_table(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "dialect", "names", "columns"),
    [
        ("0,1,2\n0.5,1.5,1\n", {"header": 1}, ("0", "1", "2"), [[0.5], [1.5], [1]]),
        ("# c\n0,1,2\n0.5,1.5,1\n", {"header": "none"}, None, [[0, 0.5], [1, 1.5], [2, 1]]),
        ("5,6\n7,8\na,b\n1,2\n", {"header": 3}, ("a", "b"), [[1], [2]]),
        ("a,b\nc,d\n", {"header": False}, None, [["a", "c"], ["b", "d"]]),
        ("a:b\n1:2\n", {"delimiter": ":"}, ("a", "b"), [[1], [2]]),
        ("v\n1,5\n2,5\n", {"delimiter": ";"}, ("v",), [[1.5, 2.5]]),
        ("a;b\n150.000;2\n", {"decimal": ","}, ("a", "b"), [[150_000], [2]]),
        ("a;b\n150.125;2\n", {"decimal": "."}, ("a", "b"), [[150.125], [2]]),
        ("a\tb\n1,234\t2\n", {"decimal": ".", "delimiter": "tab"}, ("a", "b"), [[1234], [2]]),
    ],
)
def test_dialect_settles_an_ambiguous_file(write_table, text, dialect, names, columns):
    table = read_table(write_table(text), **dialect)
    assert (table.names, list_columns(table)) == (names, columns)


@pytest.mark.parametrize(
    ("dialect", "message"),
    [
        ({}, '"150.000" could have a decimal mark.*--decimal'),
        ({"delimiter": ";;"}, "one ASCII character"),
        ({"encoding": "hex"}, "should be a text encoding"),
        ({"header": 9}, "is empty from row 9"),
    ],
)
def test_unsettled_or_invalid_dialect_is_rejected(write_table, dialect, message):
    with pytest.raises(InputError, match=message):
        read_table(write_table("a;b\n150.000;2\n180.000;3\n"), **dialect)


@pytest.mark.parametrize(
    ("name", "last_inputs", "targets"),
    [
        ("kettle.arff", [8.2, 70], ["cold"] * 3 + ["hot"] * 3),
        ("valves_libsvm.txt", [-0.4, 0.6, 0], [1, -1, 1, -1]),
        ("nand_fann.data", [1, 1], [1, 1, 1, 0]),
        ("cp1252.csv", [1.2, 2.2], ["Äpfel", "Birne", "Äpfel"]),
        ("utf16.txt", [3.5, 1.5], ["apple", "pear"]),
    ],
)
@pytest.mark.parametrize("transform", [bytes, gzip.compress])
def test_file_is_recognized_by_its_contents(write_table, name, last_inputs, targets, transform):
    data = load(write_table(transform((TABLES / name).read_bytes())))
    assert (data.inputs[-1].tolist(), data.targets[:, 0].tolist()) == (last_inputs, targets)


@pytest.mark.parametrize(
    "text",
    [
        "Ann,?,yes\nBo,45,no\nCy,22,no\n",
        "fog,mild,high,no\nsun,hot,low,no\nsun,hot,high,yes\n",
    ],
)
def test_first_row_with_a_gap_or_rare_categories_is_data(write_table, text):
    assert len(read_table(write_table(text))) == 3


def test_text_row_that_may_be_a_header_is_rejected(write_table):
    with pytest.raises(InputError, match="row 1 .*could be column names or data.*--header"):
        read_table(write_table("fog,mild,no\nsun,hot,no\nsun,hot,yes\n"))


def test_arff_keeps_nominal_columns_gaps_and_accents(write_table):
    table = read_table(write_table(ARFF_HEADER + "@data\n?,2,Äpfel\n1.5,1,'x y'\n"))
    assert (table.names, table.nominal_indices) == (("a b", "c", "y"), {1, 2})
    assert table.find_missing_cells(0).tolist() == [True, False]
    assert table.labels("y").tolist() == ["Äpfel", "x y"]


def test_libsvm_files_agree_on_features_that_one_never_lists(write_table):
    training = load(write_table("1 0:5 1:6 3:7\n0 2:1\n"))
    layout = {"columns": training.columns, "target_columns": training.target_columns, "width": 4}
    assert load_matching(write_table("1 1:6\n"), **layout).inputs.tolist() == [[0, 6, 0, 0]]


def test_fann_file_may_have_several_outputs(write_table):
    data = load(write_table("2 1 2\n0.5\n1 0\n0.25\n0 1\n"))
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[0.5], [0.25]], [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2 1\n0 0\n1\n", "FANN.*declares 9 values, but 3 follow"),
        ("1 1:0.5\n0 1:x\n", "LIBSVM"),
        ("1 1:0.5 99999999:1\n", "the limits are"),
        ("@relation r\n@attribute a string\n@data\nx\n", "ARFF.*String attributes"),
        (ARFF_HEADER + "@data\n{0 1, 2 Äpfel}\n", "sparse rows"),
        (ARFF_HEADER + "@data\n1,3,Äpfel\n", "ARFF"),
        (ARFF_HEADER + "@data\n1,2,Äpfel,4\n", "ARFF"),
    ],
)
def test_malformed_file_is_rejected_by_its_format_name(write_table, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write_table(text))


def test_escaped_carriage_return_in_a_workbook_makes_no_new_class(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["x", "y"], [1, "oat_x000D_\n"], [2, "oat"]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "book.xlsx")
    assert load(tmp_path / "book.xlsx").targets.tolist() == [["oat"], ["oat"]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_tiff_is_inverted(tmp_path, dtype):
    maximum, path = np.iinfo(dtype).max, tmp_path / "image.tif"
    Image.fromarray(np.array([[0, maximum // 5, maximum]], dtype)).save(path)
    black_is_zero = bytes.fromhex("0601 0300 01000000 0100")  # tag 262, one SHORT, of value 1
    assert load(path, labelled=False).inputs.tolist() == [[0, 51, 255]]
    path.write_bytes(path.read_bytes().replace(black_is_zero, black_is_zero[:-2] + b"\0\0"))
    assert load(path, labelled=False).inputs.tolist() == [[255, 204, 0]]


def test_32_bit_tiff_is_rejected(tmp_path):
    Image.fromarray(np.array([[0, 255]], np.int32)).save(tmp_path / "image.tif")
    with pytest.raises(InputError, match="32-bit pixels"):
        load(tmp_path / "image.tif", labelled=False)
