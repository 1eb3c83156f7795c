"""Reads the data files of other machine learning tools: Weka's ARFF, LIBSVM and FANN."""

import io
import re
from itertools import islice

import numpy as np

from neurosim.common.errors import InputError
from neurosim.data import limits
from neurosim.data.tabular.cells import NumberNotation
from neurosim.data.tabular.column_types import Array, convert_text_column
from neurosim.data.tabular.table import Table

SPARSE_COLUMN_PREFIX = "feature "

_ARFF_START = re.compile(r"(?:\s*%.*\n)*+\s*@relation\s", re.IGNORECASE)
_ARFF_DATE = re.compile(r"^@attribute\s.*\sdate(\s+[\"'y].*)?$", re.IGNORECASE | re.MULTILINE)
_ARFF_QUOTED = re.compile(r"""(['"])((?:\\.|[^\\\n])*?)\1""")
_LIBSVM_START = re.compile(
    r"(?:#.*\n|[+-]?[\d.]*[ \t]*\r?\n)*+"
    r"[+-]?[\d.]+([ \t]+(qid|0|[1-9]\d*):[-+.\deE]+)+[ \t]*(#|\r?$)",
    re.MULTILINE,
)
_FANN_START = re.compile(r"\s*(\d{1,9})[ \t]+(\d{1,9})[ \t]+(\d{1,9})[ \t]*\r?\n")


def detect_format(sample: str) -> str | None:
    """Returns the name of the format whose file starts with `sample`, or None for a plain table."""
    if _ARFF_START.match(sample):
        return "ARFF"
    if _LIBSVM_START.match(sample):
        return "LIBSVM"
    if match := _FANN_START.match(sample):
        # Lines of inputs and of outputs alternate. If each has 3 values, only the count differs.
        widths = [len(line.split()) for line in sample[match.end() :].splitlines() if line.strip()]
        row_count, *expected_widths = map(int, match.groups())
        if widths[:2] == expected_widths and (widths[:2] != [3, 3] or len(widths) == 2 * row_count):
            return "FANN"
    return None


def read_format(name: str, format_name: str, text: str, notation: NumberNotation) -> Table:
    """Parses `text`. The targets are the table's last columns."""
    read = {"ARFF": _read_arff, "LIBSVM": _read_libsvm, "FANN": _read_fann}[format_name]
    return read(name, text, notation)


def _read_arff(name: str, text: str, notation: NumberNotation) -> Table:
    from scipy.io import arff

    records, metadata = arff.loadarff(io.StringIO(_escape_arff(text)))
    columns: list[Array] = []
    for attribute, attribute_type in zip(metadata.names(), metadata.types(), strict=True):
        column = records[attribute]
        if attribute_type == "numeric":
            column = _narrow_to_integers(column)
        else:
            uniques, inverse = np.unique(column.astype(str), return_inverse=True)
            column = convert_text_column(name, [*map(_unescape_arff, uniques)], inverse, notation)
        columns.append(column)
    nominal_indices = {i for i, type_name in enumerate(metadata.types()) if type_name == "nominal"}

    def get_line_number(row_index: int) -> int:
        lines = enumerate(map(str.strip, text.split("\n")), 1)
        line_numbers = (number for number, line in lines if line and line[0] not in "%@")
        return next(islice(line_numbers, row_index, None), 0)

    names = tuple(map(_unescape_arff, metadata.names()))
    return Table(
        name, names, tuple(columns), notation, get_line_number, nominal_indices=nominal_indices
    )


def _escape_arff(text: str) -> str:
    """Returns the text without comments, with each value as one ASCII word.

    SciPy reads only ASCII, takes the quoting of all rows from the first, and ignores extra cells.
    """

    def escape_matches(value: str, pattern: str) -> str:
        return re.sub(pattern, lambda match: f"&{ord(match[0])};", value)

    lines = [line for line in map(str.strip, text.split("\n")) if line and line[0] != "%"]
    text = escape_matches("\n".join(lines), r"[^\x00-\x7f]|&")
    if not _ARFF_DATE.search(text):  # SciPy parses a date and its format in their quotes
        text = _ARFF_QUOTED.sub(lambda match: escape_matches(match[2], r"[^\w&;]"), text)
        attribute_count = len(re.findall(r"(?im)^@attribute", text))
        for line in text.split("\n"):
            if line.startswith("{"):
                raise ValueError("sparse rows are not supported")
            if not line.startswith("@") and line.rstrip(",").count(",") >= attribute_count:
                raise ValueError(f"a row has more than {attribute_count} values: {line}")
    return re.sub(r" +, *|, +", ",", text) + "\n"


def _unescape_arff(value: str) -> str:
    return re.sub(r"&(\d+);", lambda match: chr(int(match[1])), value).strip()


def _read_libsvm(name: str, text: str, notation: NumberNotation) -> Table:
    """Names each column after its index in the file, so that two files always agree."""
    from sklearn.datasets import load_svmlight_file

    matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    row_count, column_count = matrix.shape
    if column_count > limits.MAX_COLUMNS or row_count * column_count > limits.MAX_CELLS:
        raise InputError(
            f"{name}: has {row_count:,} rows of {column_count - 1:,} features; the limits are "
            f"{limits.MAX_COLUMNS:,} columns and {limits.MAX_CELLS:,} cells"
        )
    first_index = int(0 not in matrix.indices)
    names = [f"{SPARSE_COLUMN_PREFIX}{index}" for index in range(first_index, column_count)]
    columns = (*matrix.toarray(order="F").T[first_index:], _narrow_to_integers(labels))
    return Table(name, (*names, "label"), columns, notation, is_sparse=True)


def _read_fann(name: str, text: str, notation: NumberNotation) -> Table:
    tokens = text.split()
    row_count, input_count, output_count = map(int, tokens[:3])
    expected_count = row_count * (input_count + output_count)
    if len(tokens) - 3 != expected_count:
        raise ValueError(
            f"its first line declares {expected_count:,} values, but {len(tokens) - 3:,} follow"
        )
    values = np.array(tokens[3:], np.float64).reshape(row_count, -1)
    columns = (*values.T[:input_count], *_narrow_to_integers(values.T[input_count:]))
    return Table(
        name, None, columns, notation, lambda index: 2 * index + 2, target_count=output_count
    )


def _narrow_to_integers(values: Array) -> Array:
    are_integers = (values == np.rint(values)).all() and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if are_integers else values
