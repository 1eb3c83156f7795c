"""Each table dialect loads like the canonical file, or raises an error that names the cause."""

import gzip
import os
import random
import threading
from fractions import Fraction

import numpy as np
import openpyxl
import pytest

from neurosim.common.errors import InputError
from neurosim.data import load, read_table

CANONICAL = "width,height,kind\n5.1,-3.25,rose\n1234.5,7,wild iris\n0.125,2,rose\n"
INPUTS = [[5.1, -3.25], [1234.5, 7], [0.125, 2]]
LABELS = [["rose"], ["wild iris"], ["rose"]]
BODY = CANONICAL.partition("\n")[2]
DECIMAL_COMMAS = CANONICAL.replace(",", ";").replace(".", ",")
MANY_ROWS = "1.5,2,0\n" * 300  # more rows than layout detection samples


VARIANTS = {
    "canonical": CANONICAL,
    "semicolons": CANONICAL.replace(",", ";"),
    "tabs": CANONICAL.replace(",", "\t"),
    "pipes": CANONICAL.replace(",", "|"),
    "aligned with spaces": "  " + CANONICAL.replace("wild iris", '"wild iris"').replace(",", "   "),
    "decimal commas": DECIMAL_COMMAS,
    "decimal commas and tabs": DECIMAL_COMMAS.replace(";", "\t"),
    "decimal commas in quotes": '"' + DECIMAL_COMMAS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands commas": CANONICAL.replace("1234.5", '"1,234.5"'),
    "thousands points": DECIMAL_COMMAS.replace("1234", "1.234"),
    "thousands spaces": DECIMAL_COMMAS.replace("1234", "1\u00a0234"),
    "typographic minus": CANONICAL.replace("-", "\u2212"),
    "byte-order mark and CRLF": "\ufeff" + CANONICAL.replace("\n", "\r\n"),
    "CR": CANONICAL.replace("\n", "\r"),
    "no final newline": CANONICAL.strip(),
    "title": "Flowers of 2024\n" + CANONICAL,
    "quoted title": '\ufeff"Flowers,\nmeasured"\n\n' + CANONICAL,
    "padded title": "Flowers,,\n,,\n" + CANONICAL,
    "export metadata": "Exported by,Logger\nRate,1000\nRows,3\n\n" + CANONICAL,
    "comments": "# rig 2, day 3, dry\n# gain = 4\n" + CANONICAL,
    "group names": "size,,class\n" + CANONICAL,
    "separator hint": "sep=;\r\n" + DECIMAL_COMMAS,
    "savetxt header": "# " + CANONICAL,
    "empty rows": "\n" + CANONICAL.replace("\n", "\n\n  \n"),
    "rows of separators": CANONICAL.replace("\n", "\n,,\n"),
    "empty last column": CANONICAL.replace("\n", ",\n"),
    "empty first column": "," + CANONICAL.replace("\n", "\n,")[:-1],
    "extra spaces": CANONICAL.replace(",", " , ").replace("\n", " \n"),
    "row index": ",width,height,kind\n"
    + "".join(f"{i},{r}\n" for i, r in enumerate(BODY.splitlines())),
    "UTF-16": CANONICAL.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CANONICAL.encode()),
    "gzip in two members": gzip.compress(CANONICAL[:50].encode())
    + gzip.compress(CANONICAL[50:].encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_loads_like_the_canonical_file(write_table, variant):
    data = load(write_table(VARIANTS[variant]))
    assert (data.inputs.tolist(), data.targets.tolist()) == (INPUTS, LABELS)
    assert (data.columns, data.target_columns) == (("width", "height"), ("kind",))


@pytest.mark.parametrize("preamble", ["", "\ufeff", "Flowers\n", "Flowers, dried\n\n", "# a, b\n"])
def test_first_row_is_data_without_a_header(write_table, preamble):
    data = load(write_table(preamble + BODY.replace("\n", "\r\n")))
    assert (data.inputs.tolist(), data.targets.tolist(), data.columns) == (INPUTS, LABELS, None)


def test_workbook_skips_title_and_notes_sheet(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    worksheet = workbook.create_sheet("data")
    rows = [[*inputs, *label] for inputs, label in zip(INPUTS, LABELS, strict=True)]
    for row in [["Flowers"], [], ["width", "height", "kind"], *rows]:
        worksheet.append(row)
    workbook.save(tmp_path / "book.XLSX")
    data = load(tmp_path / "book.XLSX")
    assert (data.inputs.tolist(), data.targets.tolist()) == (INPUTS, LABELS)

    worksheet["B5"] = None
    workbook.save(tmp_path / "gap.xlsx")
    with pytest.raises(InputError, match='row 5, column "height" is empty'):
        load(tmp_path / "gap.xlsx")

    workbook.copy_worksheet(worksheet)
    workbook.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match='several sheets .*"data", "data Copy"'):
        load(tmp_path / "two.xlsx")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("007 7 07", ["007", "7", "07"]),
        ("1 -1 +1", [1, -1, 1]),
        ("1.5 2 3", [1.5, 2.0, 3.0]),
        ("TRUE false True", [True, False, True]),
        ("NA None EU", ["NA", "None", "EU"]),
        ("1 2 3+ 3+", ["1", "2", "3+", "3+"]),
        ("猫 кот قط", ["猫", "кот", "قط"]),
        ("e\u0301 \u00e9 A a", ["é", "é", "A", "a"]),
        ("99999999999999999998 99999999999999999999", ["9" * 19 + "8", "9" * 20]),
    ],
)
@pytest.mark.parametrize("empty_row", ["", ",\n"])
def test_labels_keep_their_type(write_table, cells, labels, empty_row):
    text = "x,y\n" + empty_row.join(f"0.5,{cell}\n" for cell in cells.split())
    actual = load(write_table(text)).targets[:, 0].tolist()
    assert [(type(label), label) for label in actual] == [(type(label), label) for label in labels]


def test_line_endings_may_change_after_the_sample(write_table):
    data = load(
        write_table("a,b,y\r\n" + MANY_ROWS.replace("\n", "\r\n") * 10 + " 3,4,1\r 5,6,1\r")
    )
    assert (len(data), data.inputs[-2:].tolist()) == (3002, [[3, 4], [5, 6]])


def test_notation_first_used_after_the_sample_is_parsed(write_table):
    data = load(write_table("a;b;y\n" + "1;2;7\n" * 300 + "1,5;008;007\n"))
    assert data.inputs[-1].tolist() == [1.5, 8]
    assert data.targets[-2:, 0].tolist() == ["7", "007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CANONICAL.replace(",7,", ",,"), 'row 3, column "height" is empty'),
        (CANONICAL.replace(",wild iris", ""), 'row 3, column "kind" is empty'),
        ("Title\n\n" + CANONICAL.replace("\n0.125", "\n\n,,\nabc"), 'row 8, column "width": "abc"'),
        ("0.5,1,0\n0.5,NaN,1\n", 'row 2, column 2: "NaN" is not a finite number'),
        ("a,b,y\n" + MANY_ROWS + "1,inf,0\n", 'row 302, column "b": "inf" is not a finite'),
        ("a,b,y\n" + MANY_ROWS + "1,1e999,0\n", 'row 302, column "b": "1e999" is too large'),
        ("a,b,y\n" + MANY_ROWS + "1,2,?\n", 'row 302, column "y": "\\?" is not a finite'),
        ("a,b,y\n" + MANY_ROWS + "1,2,O\n", 'row 302, column "y": "O" is not a number'),
        ("a,b,y\n" + MANY_ROWS + "1,2,0,4\n", "row 302 has 4 cells, but the table has 3"),
        ("a,b,y\n1,2,0,4\n" + MANY_ROWS, "row 2 has 4 cells, but the table has 3"),
        ("1.5,oops,0\n" + MANY_ROWS, 'row 1, column 2: "oops" is not a number'),
        ("5.l,cat\n4.9,dog\n4.7,cat\n", 'row 1, column 1: "5.l" is not a number'),
        (",,cat\n1,2,dog\n3,4,dog\n", "row 1, column 1 is empty"),
        ("1.5,2\n" + MANY_ROWS, "row 1, column 3 is empty"),
        (CANONICAL.replace("kind\n", "kind\ncm,mm,name\n"), '"cm" is not a number.*row of units'),
        (CANONICAL + CANONICAL, 'row 5, column "width": "width" is not a number'),
        (
            CANONICAL.replace("5.1,-3.25,rose", "5.1,-3.25,Rose"),
            '"rose" is nearly the label "Rose"',
        ),
        ("name,y\nAnn,1\nBo,0\n", "the whole column is text"),
        ("a,a,y\n1,2,3\n", 'several columns are named "a"'),
        ("a\ty\n1,234\t0\n5,678\t1\n", '"1,234" could have a decimal mark or a thousands'),
        ("a;y\n1.200;0\n950;1\n", '"1.200" could have a decimal mark or a thousands'),
        ("a;y\n1,5;0\n2,5;0\n2.5;1\n", 'row 4, column "a": "2.5" has a different decimal mark'),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "row 1 has 2 cell.*decimal commas"),
        ("volts\n1,5\n2,5\n", "row 1 has 1 cell.*decimal commas"),
        ("0,1,2,0\n0.5,1.5,1,1\n0.25,2.5,0,0\n", "could be column names or data"),
        ("0,1,2\n0.5,1.5,1\n0.25,2.5,0\n", "could be column names or data"),
        ('a,y\n1,"x\n2,y\n3,z"\n4,x\n', "row 2, column 2 opens a quote"),
        ('a,y\n1,x\n2,"y\n3,z\n', "a quote that is never closed, from row 3"),
        ("a,y\n0x1F,1\n", "is in hex.*--raw"),
        ("a,y\n1,0\n\x1b[2J,1\n", r'"\\x1b\[2J" is not a number'),
        ("長さ,幅,種類\n1.5,2.5,りんご\n3.5,1.5,なし\n".encode("shift_jis"), "pass its --encoding"),
        (MANY_ROWS * 10 + "1,2\x005,0\n", "row 3001 has a NUL"),
        ("a,y\n1\x002,0\n", "is not UTF-8, UTF-16 or Windows-1252 text"),
        (gzip.compress(CANONICAL.encode())[:-8] + bytes(8), "is damaged"),
        ("", "is empty"),
        ("a,b,y\n", "has no rows of data"),
        ("1\n2\n", "leaves no input"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_invalid_table_error_names_the_cause(write_table, text, message):
    with pytest.raises(InputError, match="table.csv: .*" + message):
        load(write_table(text))


@pytest.mark.parametrize(
    "header", ["0,1,2,3,4,label", "400,410,420,430,440,sugar", "a,b,c,d,2024,y"]
)
def test_header_may_contain_numbers(write_table, header):
    table = read_table(write_table(header + "\n" + "0.5,1,2,3,4,1\n" * 3))
    assert (table.names, len(table)) == (tuple(header.split(",")), 3)


def test_columns_are_typed_and_unused_ones_may_have_empty_cells(write_table):
    table = read_table(write_table("from,to,weight,delay,note\na,b,0.5,1,\nb,a,-1,2,back\n"))
    assert [column.dtype.kind for column in table.columns] == list("UUfiU")
    assert table.labels("FROM").tolist() == ["a", "b"]
    assert table.numbers("delay").tolist() == [1, 2]
    assert table.columns[4].tolist() == ["", "back"]
    with pytest.raises(InputError, match='no column "wieght"; did you mean "weight"'):
        table.numbers("wieght")


def test_full_width_metadata_rows_are_skipped(write_table):
    table = read_table(write_table("Sample rate,1000\nUnit,V\n\nt,v\n1,2\n3,4\n5,6\n"))
    assert (table.names, table.numbers("v").tolist()) == (("t", "v"), [2, 4, 6])


def test_text_only_table_header_is_detected(write_table):
    assert read_table(write_table("from,to\na,b\nb,a\n")).names == ("from", "to")
    assert len(read_table(write_table("a,b\na,c\nc,b\n"))) == 3


def test_floats_are_correctly_rounded(write_table):
    rng = random.Random(1)
    cells = [f"{rng.getrandbits(70)}e{rng.randrange(-330, 280)}" for _ in range(3000)]
    cells += ["9007199254740993.0", "9007199254740993.00000000001", "2.2250738585072011e-308"]
    column = read_table(write_table("x\n" + "\n".join(cells))).numbers("x")
    assert column.tolist() == [float(Fraction(cell)) for cell in cells]


def test_parallel_read_of_large_file_keeps_every_row(write_table):
    block = "".join(f"{row}.5,{'0' * 40}.25,{row % 3}\r\n" for row in range(1000))
    block_count = 200  # 10 MB
    data = load(write_table("\ufeffA title\r\na,b,y\r\n" + block * block_count))
    assert np.array_equal(data.inputs[:, 0], np.tile(np.arange(1000) + 0.5, block_count))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_table_is_read_from_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[CANONICAL], daemon=True).start()
    assert load(tmp_path / "pipe").inputs.tolist() == INPUTS


def test_codes_are_decimal_or_hex(write_table):
    data = load(write_table("0x3A8,-88,0x10\n007,0XfF,-0x1\n"), codes=True)
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[936, -88], [7, 255]], [[16], [-1]])


@pytest.mark.parametrize("cell", ["1.5", "2.0", "1e3", "3A8"])
@pytest.mark.parametrize("row", ["{},1", "1,{}"])
def test_non_integer_code_is_rejected(write_table, cell, row):
    with pytest.raises(InputError, match=f'row 4, column ".": "{cell}" is not an integer code'):
        load(write_table("x,y\n1,2\n0x3,4\n" + row.format(cell)), codes=True)


def generate_rows(input_count, use_integers, labels):
    rng = random.Random(0)

    def draw_cell():
        return rng.randrange(17) if use_integers else round(rng.random(), 3)

    rows = [[draw_cell() for _ in range(input_count)] + [labels[row % 2]] for row in range(30)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("labels", ["01", "ab"])
@pytest.mark.parametrize(
    ("header", "use_integers"),
    [
        ("400,450,500,kind", False),
        ("400.5,410,432.5,440,470,kind", False),
        ("4000,3000,2500,kind", True),
        ("2019,2020,kind", True),
        ("0,1,kind", False),
        ("1,2,3,kind", False),
        ("0,1,2,3,4,5,kind", True),
    ],
)
def test_numeric_header_with_a_text_target_name_is_detected(
    write_table, header, use_integers, labels
):
    data = load(write_table(header + "\n" + generate_rows(header.count(","), use_integers, labels)))
    assert (len(data), data.target_columns) == (30, ("kind",))


@pytest.mark.parametrize(
    ("header", "use_integers"),
    [("0,1,2,3,4,5", True), ("1,2,3,4", False), ("400,450,520,600", False)],
)
def test_ambiguous_numeric_header_is_rejected(write_table, header, use_integers):
    with pytest.raises(InputError, match="row 1 is the sequence .* could be column names or data"):
        load(write_table(header + "\n" + generate_rows(header.count(","), use_integers, "01")))


@pytest.mark.parametrize(
    "text",
    [
        "".join(",".join(str(row + column) for column in range(6)) + "\n" for row in range(31)),
        "0,1,2,a\n" + generate_rows(3, True, "ab"),
        "0.1,0.2,0.4,rare\n" + generate_rows(3, False, "ab"),
        "0,1\n" + "".join(f"{row / 32},0.5\n" for row in range(1, 31)),
    ],
)
def test_increasing_first_row_is_data(write_table, text):
    assert len(load(write_table(text))) == 31


def test_trailing_separator_adds_no_column(write_table):
    data = load(write_table("1,2,0,\n2,3,1,\n"))
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[1, 2], [2, 3]], [[0], [1]])


def test_invalid_cell_in_first_row_gives_no_units_hint(write_table):
    with pytest.raises(InputError, match=r"row 2.*fill in the value or delete the row$"):
        load(write_table("a,b,y\nNaN,2,0\n1,3,1\n"))
