"""`--raw`: inputs, targets and outputs as integer codes."""

import json
from pathlib import Path

import pytest

from tests.networks import build_chain

TRAIN_COMMAND = (
    "train data.csv --raw --network net.json --rule adaline --backend fixed:s10/6 --out m.npz"
)


@pytest.fixture
def raw_cli(cli):
    """`cli`, in a directory where m.npz is a model whose output equals its input."""
    Path("net.json").write_text(json.dumps(build_chain(([[1]], {"transfer": "linear"}))))
    Path("data.csv").write_text("x,t\n0,0\n")
    assert cli(*TRAIN_COMMAND.split(), "--epochs", 0).code == 0
    return cli


@pytest.mark.parametrize(
    ("cell", "options"), [("0x3A8", []), ("-88", []), ("424", ["--raw-offset", 512])]
)
def test_hex_decimal_and_offset_codes_are_equivalent(raw_cli, cell, options):
    Path("rows.csv").write_text(f"x\n{cell}\n")
    assert raw_cli("predict", "m.npz", "rows.csv", "--raw", *options).out.split() == ["t", "-88"]
    Path("data.csv").write_text(f"x,t\n{cell},{cell}\n")
    step = raw_cli(*TRAIN_COMMAND.split(), *options, "--epochs", 1, "--trace", "--json").json[
        "trace"
    ][0]
    assert step["inputs"]["x"] == step["layers"]["y"]["target"] == [[-1.375]]


@pytest.mark.parametrize("cell", ["512", "936", "0x400", "-513", "1.5"])
def test_invalid_code_error_names_row(raw_cli, cell):
    Path("rows.csv").write_text(f"x\n1\n{cell}\n")
    outcome = raw_cli("predict", "m.npz", "rows.csv", "--raw")
    assert outcome.code == 2 and ("data row 2" in outcome.err or "row 3" in outcome.err)


@pytest.mark.parametrize("command", ["predict m.npz", "simulate net.json --input"])
@pytest.mark.parametrize("table", ["address,x\n0x10,1\n0x12,936\n", "x\n0x3A8\n936\n"])
def test_decimal_code_is_not_sign_extended_in_file_with_hex(raw_cli, command, table):
    Path("rows.csv").write_text(table)
    outcome = raw_cli(*command.split(), "rows.csv", "--raw", "--backend", "fixed:s10/6")
    assert outcome.code == 2 and "data row 2, column 1 has the code 936" in outcome.err


def test_file_can_mix_hex_and_decimal_codes(raw_cli):
    Path("rows.csv").write_text("t,x\n-1,0x3A8\n0x3FF,-88\n0,0\n")
    result = raw_cli("predict", "m.npz", "rows.csv", "--raw", "--json").json
    assert result["predictions"] == [-88, -88, 0]
    assert result["mse"] == pytest.approx(2 / 3 * (87 / 64) ** 2)


def test_training_on_codes_equals_training_on_values(raw_cli):
    rows = [(-88, 40), (17, -9), (100, -51)]
    weights = []
    for scale, flags in ((1, ["--raw"]), (1 / 64, ["--task", "regress"])):
        Path("data.csv").write_text(
            "x,t\n" + "".join(f"{x * scale},{t * scale}\n" for x, t in rows)
        )
        raw_cli(*TRAIN_COMMAND.replace("--raw ", "").split(), *flags, "--epochs", 3, "--rate", 0.1)
        weights.append(raw_cli("inspect", "m.npz", "--json").json["network"])
    assert weights[0] == weights[1] and weights[0]["connections"][0]["weights"] != [[1]]


def test_text_target_error_names_row(raw_cli):
    Path("data.csv").write_text("x,t\n1,3\n2,(4)\n3,(5)\n")
    assert 'data.csv: regression needs numbers as targets, but data row 2 has the text "(4)"' in (
        raw_cli(*TRAIN_COMMAND.split()).err
    )


def test_raw_requires_integer_backend(raw_cli):
    assert (
        "needs formats"
        in raw_cli("predict", "m.npz", "data.csv", "--raw", "--backend", "float").err
    )
