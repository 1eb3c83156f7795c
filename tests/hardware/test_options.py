"""The CLI and the Python API of `export` and `check` follow one declaration of the options."""

import re
from dataclasses import fields

import pytest

import neurosim
from neurosim.hardware.options import CheckOptions, ExportOptions


@pytest.mark.parametrize(
    ("command", "options_type"), [("export", ExportOptions), ("check", CheckOptions)]
)
def test_every_option_has_a_flag_and_a_docstring_entry(command, options_type, cli):
    help_text, docstring = cli(command, "--help").out, getattr(neurosim, command).__doc__
    entries = re.findall(r"^ +([a-z_, ]+):", docstring, re.MULTILINE)
    documented = {name for entry in entries for name in entry.split(", ")}
    for option in fields(options_type):
        assert re.search(rf"^ +--{option.name.replace('_', '-')}\b", help_text, re.MULTILINE)
        assert option.name in documented


def test_unknown_keyword_is_rejected(tmp_path):
    with pytest.raises(TypeError, match="unexpected keyword argument 'latency'"):
        neurosim.export("model.npz", to="c", out=tmp_path, latency=1)


def test_missing_required_flag_is_a_usage_error(cli):
    result = cli("export", "model.npz", "--out", "firmware")
    assert result.code == 2 and "--to" in result.err
