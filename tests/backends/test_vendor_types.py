"""HLS types carry their modes, and `constant_rounding` quantizes constants."""

import math

import numpy as np
import pytest
from apytypes import APyFixedArray, QuantizationMode

from neurosim import InputError
from neurosim.backends.spec import parse_backend
from neurosim.backends.tables import build_transfer_table
from tests.reference.apytypes_modes import APYTYPES_MODES


def describe_encoding(backend, signal, layer="y"):
    encoding = backend.encoding(signal, layer)
    return f"{encoding.format} {encoding.rounding} {encoding.overflow} {encoding.constant_rounding}"


@pytest.mark.parametrize(
    ("options", "signal", "expected"),
    [
        ("ap_fixed<16,4>", "bias", "s16/12 floor wrap floor"),
        ("ap_ufixed<8, 0>", "activation", "u8/8 floor wrap floor"),
        ("ap_fixed<16,4,AP_RND,AP_SAT>", "weight", "s16/12 half_up saturate half_up"),
        (
            "ap_fixed<8,-1,AP_TRN_ZERO,AP_SAT_SYM,0>",
            "weight",
            "s8/9 toward_zero saturate_symmetric toward_zero",
        ),
        ("ac_fixed<16,4>", "weight", "s16/12 floor wrap floor"),
        ("ac_fixed<16,4,false,AC_RND_INF>", "weight", "u16/12 half_away wrap half_away"),
        ("fixed<16,6>", "weight", "s16/10 floor wrap floor"),
        ("ufixed<16,6,RND_CONV,SAT>", "weight", "u16/10 half_even saturate half_even"),
        ("fixdt(true,16,12)", "weight", "s16/12 half_even saturate half_even"),
        ("sfix16_En12", "weight", "s16/12 half_even saturate half_even"),
        ("ufix8_E2", "weight", "u8/-2 half_even saturate half_even"),
        # A type applies to its own signal only.
        ("potential=ap_fixed<8,4>", "potential", "s8/4 floor wrap half_even"),
        ("potential=ap_fixed<8,4>", "weight", "s16/12 half_even saturate half_even"),
        ("hidden.weight=ap_fixed<8,4>", "weight", "s16/12 half_even saturate half_even"),
        ("weight=ap_fixed<8,4,AP_RND>,bias=ap_fixed<9,4>", "weight", "s8/4 half_up wrap half_up"),
        ("weight=ap_fixed<8,4,AP_RND>,bias=ap_fixed<9,4>", "bias", "s9/5 half_up wrap floor"),
        # Explicit options win.
        (
            "ap_fixed<16,4>,rounding=half_even,overflow=saturate",
            "bias",
            "s16/12 half_even saturate half_even",
        ),
        ("rounding=ceil,ap_fixed<16,4,AP_RND,AP_SAT>", "weight", "s16/12 ceil saturate ceil"),
        ("ap_fixed<16,4>,rounding=stochastic", "weight", "s16/12 stochastic wrap floor"),
        ("y.weight=ap_fixed<8,4>,constant_rounding=ceil", "weight", "s8/4 floor wrap ceil"),
        ("y.activation=ap_fixed<8,4>,overflow=saturate", "activation", "s8/4 floor saturate floor"),
        ("activation=ap_fixed<8,4>,y.rounding=ceil", "activation", "s8/4 ceil wrap ceil"),
        ("weight=ap_fixed<8,4,AP_RND>,rounding=floor", "weight", "s8/4 half_up wrap half_up"),
    ],
)
def test_type_sets_format_and_modes(options, signal, expected):
    backend = parse_backend(f"fixed:{options}")
    assert describe_encoding(backend, signal) == expected
    assert "<" not in str(backend) and parse_backend(str(backend)) == backend


def test_changed_options_keep_and_override_the_modes_of_a_type():
    backend = parse_backend("fixed:weight=ap_fixed<8,4>")
    changed = backend.with_options({"weight": "s6/2"}).with_options({"rounding": "ceil"})
    assert describe_encoding(changed, "weight") == "s6/2 ceil wrap ceil"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ap_fixed<8,4,AP_TRN,AP_SAT_ZERO>", "unsupported overflow mode AP_SAT_ZERO"),
        ("ac_fixed<8,4,true,AC_RND_CONV_ODD>", "unsupported rounding mode AC_RND_CONV_ODD"),
        ("ap_fixed<8,4,AP_TRN,AP_WRAP,1>", "has saturation bits"),
        ("ac_fixed<8,4,AC_RND>", "must be true"),
        ("constant_rounding=stochastic", "cannot be stochastic"),
    ],
)
def test_unsupported_mode_is_rejected_by_name(options, message):
    with pytest.raises(InputError, match=message):
        parse_backend(f"fixed:{options}")


@pytest.mark.parametrize("mode", APYTYPES_MODES)
def test_constants_and_table_entries_round_as_apytypes_does(mode):
    def quantize_with_apytypes(values):
        exact = APyFixedArray.from_float(values, int_bits=4, frac_bits=100)
        quantization = getattr(QuantizationMode, APYTYPES_MODES[mode])
        return (
            exact.cast(int_bits=4, frac_bits=4, quantization=quantization).to_numpy() * 16
        ).tolist()

    encoding = parse_backend(f"fixed:s8/4,constant_rounding={mode}").encoding("activation")
    values = np.arange(-200, 200) / 64
    values = np.concatenate([values, np.nextafter(values[1::2], 9), [2.0**-57 - 2.0**-5]])
    values = np.append(values, [math.nextafter(-1 / 32, 0), 1e-20, -1e-20])
    assert encoding.quantize_constants(values).tolist() == quantize_with_apytypes(values)
    table = build_transfer_table("tanh", 1.0, 6, encoding)
    assert table.entries.tolist() == quantize_with_apytypes(np.tanh(np.arange(-32, 32) / 8))
