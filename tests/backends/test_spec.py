"""Parsing and formatting of backend strings, formats and backend files."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurosim.backends.formats import parse_format
from neurosim.backends.spec import format_backend_toml, parse_backend, parse_backend_string
from neurosim.common.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fixdt(1,16,12)", "s16/12"),
        ("fixdt(0, 8, 10)", "u8/10"),
        ("sfixed(3 downto -12)", "s16/12"),
        ("ufixed(9 downto 2)", "u8/-2"),
        ("Q7", "s8/7"),
        ("Q15", "s16/15"),
        ("Q31", "s32/31"),
    ],
)
def test_vendor_notation_is_parsed(text, expected):
    assert str(parse_format(text)) == expected
    assert str(parse_backend(f"fixed:{text},rounding=floor")) == f"fixed:{expected},rounding=floor"


def test_fixed_backend_defaults():
    encoding = parse_backend("fixed").encoding("potential", "y")
    assert (str(encoding.format), encoding.rounding, encoding.overflow) == (
        "s16/12",
        "half_even",
        "saturate",
    )


def test_most_specific_option_takes_priority():
    backend = parse_backend(
        "fixed:s16/12,weight=s12/10,h.weight=s8/6,y.bias=s10/4,rounding=floor,"
        "update_rounding=stochastic,h.potential_overflow=wrap"
    )
    formats = {
        (signal, layer): str(backend.encoding(signal, layer).format)
        for signal in ("weight", "bias", "error")
        for layer in "hy"
    }
    assert list(formats.values()) == ["s8/6", "s12/10", "s8/6", "s10/4", "s16/12", "s16/12"]
    assert [backend.encoding(s, "h").rounding for s in ("bias", "error")] == ["stochastic", "floor"]
    assert [backend.encoding("potential", name).overflow for name in "hy"] == ["wrap", "saturate"]


def test_toml_file_equals_string(tmp_path):
    path = tmp_path / "chip.toml"
    path.write_text(
        '\ufeffname = "mark1"\nformat = "s12/8"\npositions = 64\n\n["a, b"]\nweight = "s8/5"\n',
        encoding="utf-8",
    )
    backend = parse_backend('mark1:s12/8,positions=64,"a, b".weight=s8/5')
    assert parse_backend(str(path)) == parse_backend(str(backend)) == backend
    path.write_text(format_backend_toml(backend))
    assert parse_backend(path) == backend


@pytest.mark.parametrize("layer", ['the "top"', "a\\b", " x ", "v1.2", "f(x, y)", "a=b", "é"])
def test_layer_name_round_trips(tmp_path, layer):
    backend = parse_backend("fixed").with_options({f"{layer}.weight": "s8/5"})
    (tmp_path / "b.toml").write_text(format_backend_toml(backend), encoding="utf-8")
    for reparsed in (parse_backend(str(backend)), parse_backend(tmp_path / "b.toml")):
        assert str(reparsed.encoding("weight", layer).format) == "s8/5"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fixed:Q4.12", "s16/12 if it does, or s17/12 if not"),
        ("fixed:s33/12", "widths are 2 to 32"),
        ("fixed:s1/0", "widths are 2 to 32"),
        ("fixed:16", '"16" is not a format'),
        ("s8/4", "write fixed:s8/4"),
        ("fixd", 'did you mean "fixed"'),
        ("bfloat16", "choose from float, float32"),
        ("float:s8/4", "float has no formats"),
        ("fixed:rounding=nearest", 'no mode "nearest"'),
        ("fixed:wieght=s8/4", 'did you mean "weight"'),
        ("fixed:s8/4,s8/5", "format is given twice"),
        ("fixed:positions=4", "an option of mark1"),
        ("fixed:y.table_bits=4", "the whole backend"),
        ("fixed:table_bits=99", "from 2 to 18"),
        ("missing.toml", "No such file"),
    ],
)
def test_invalid_backend_error_names_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_backend(text)


_TOKENS = (
    'fixed mark1 float : , = . / s u Q 8 16 -3 999999999999 1e999 nan < > ( ) " weight rounding'
)
_TOKENS += " floor stop positions none y table_bits ap_fixed fixdt é \x00 ٣"


@settings(max_examples=500)
@given(
    st.sampled_from(["", "fixed:", "mark1:"]),
    st.lists(st.sampled_from(_TOKENS.split()), max_size=8),
)
def test_arbitrary_text_parses_or_raises_input_error(prefix, tokens):
    try:
        backend = parse_backend_string(prefix + "".join(tokens))
    except InputError:
        return
    assert parse_backend_string(str(backend)) == backend
