"""Fuzz tests and size limits: a file loads correctly, or raises a printable `InputError`."""

import csv
import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from neurosim.common.errors import InputError
from neurosim.data import limits, load

fuzz_settings = settings(max_examples=200, deadline=None, derandomize=True, database=None)
TABLE = b'Title\n\na,b,kind\n1.5,2,cat\n-3,4e2,"big dog"\n5,6,cat\n'
TOKENS = [*',;\t |"\n\n\r.-#01', "12", "1,5", "1.234", "007", "0x1F", "nan", "a", "TRUE", "\ufeff"]
TOKENS += ["9" * 25, "9" * 400, "\u00a0", "\u0663", "\x1b", "\r\n", "sep=;"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.fixture(scope="module")
def valid_files():
    arrays, spreadsheet, image = io.BytesIO(), io.BytesIO(), io.BytesIO()
    np.savez(arrays, x=np.eye(2), y=[0, 1])
    workbook = openpyxl.Workbook()
    workbook.active.append([1, 2])
    workbook.save(spreadsheet)
    Image.new("L", (2, 2)).save(image, "PNG")
    return {
        "t.csv": TABLE,
        "t.csv.gz": gzip.compress(TABLE, mtime=0),
        "t.npz": arrays.getvalue(),
        "t.xlsx": spreadsheet.getvalue(),
        "t.png": image.getvalue(),
        "train-images-idx3-ubyte": bytes([0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 1, 5, 6]),
    }


def assert_loads_or_raises_input_error(path, **options):
    try:
        data = load(path, **options)
    except InputError as error:
        assert str(error).startswith(str(path)) and str(error).isprintable()
    else:
        assert len(data) > 0 and np.isfinite(data.inputs).all()


@fuzz_settings
@given(st.lists(st.sampled_from(TOKENS), max_size=30), st.booleans(), st.booleans())
def test_arbitrary_text_loads_or_raises_input_error(directory, tokens, codes, labelled):
    (directory / "any.csv").write_bytes("".join(tokens).encode())
    assert_loads_or_raises_input_error(directory / "any.csv", codes=codes, labelled=labelled)


@fuzz_settings
@given(st.data())
def test_corrupt_file_loads_or_raises_input_error(directory, valid_files, data):
    name = data.draw(st.sampled_from(sorted(valid_files)))
    contents = bytearray(valid_files[name])
    start = data.draw(st.integers(0, 5000)) % len(contents)
    contents[start : start + data.draw(st.sampled_from([0, 1, 1, 4, 9999]))] = data.draw(
        st.binary(max_size=4)
    )
    (directory / name).write_bytes(contents)
    assert_loads_or_raises_input_error(
        directory if "idx" in name else directory / name, labelled=name == "t.csv"
    )


@fuzz_settings
@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.integers(-(2**53), 2**53),
            st.sampled_from(["cat", "a, b", "c;d", 'say "hi"', "猫", "NA"]),
        ),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    preamble=st.sampled_from([[], [["p", "q", "r"]], [["Title"], [], ["p", "q", "r"]]]),
)
def test_csv_round_trips_in_any_dialect(directory, rows, separator, line_end, quoting, preamble):
    with open(directory / "back.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=line_end, quoting=quoting)
        writer.writerows([*preamble, *rows])
    data = load(directory / "back.csv")
    assert data.inputs.tolist() == [[x, n] for x, n, _ in rows]
    assert data.targets[:, 0].tolist() == [label for *_, label in rows]


def assert_rejected_before_allocation(path, message):
    import pandas  # noqa: F401  (imported first, to exclude it from the measurement)

    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_oversized_file_is_rejected(tmp_path):
    with open(tmp_path / "t.csv", "wb") as file:
        file.truncate(limits.MAX_TABLE_BYTES + 1)
    assert_rejected_before_allocation(tmp_path / "t.csv", "limit of 1,024 MiB")


@pytest.mark.parametrize("limit", [2**19, 2**25])
def test_gzip_over_the_limit_is_rejected(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", limit)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"1,2\n" * 2**18) * 40)
    assert_rejected_before_allocation(tmp_path / "t.gz", "more than the limit")


@pytest.mark.parametrize(
    ("name", "limit"), [("t.npz", "MAX_ARRAY_BYTES"), ("t.xlsx", "MAX_WORKBOOK_BYTES")]
)
def test_archive_over_the_limit_is_rejected(tmp_path, monkeypatch, name, limit):
    monkeypatch.setattr(limits, limit, 2**24)
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(2**25))
    assert_rejected_before_allocation(tmp_path / name, "limit of 16 MiB")


def test_array_header_larger_than_its_data_is_rejected(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    with zipfile.ZipFile(tmp_path / "t.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    assert_rejected_before_allocation(tmp_path / "t.npz", "needs more bytes than the file contains")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1," * limits.MAX_COLUMNS + "1\n", "limit of 100,000 columns"),
        ("1 " * limits.MAX_COLUMNS + "1\n", "limit of 100,000 columns"),
        ("1," * 9999 + "1\n" + "1,1\n" * 60_000, "limit of 536,870,912 cells"),
        ("x,y\n1," + "a" * 100_000 + "\n" + "1,b\n" * 20_000, "limit of 4,096 MiB"),
    ],
    ids=["columns", "space-separated columns", "cells", "long label"],
)
def test_small_file_with_oversized_table_is_rejected(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    assert_rejected_before_allocation(tmp_path / "t.csv", message)


def test_oversized_image_is_rejected(tmp_path):
    (tmp_path / "t.pgm").write_bytes(b"P5 9000 9000 255 ")
    assert_rejected_before_allocation(tmp_path / "t.pgm", "limit of 67,108,864 pixels")
