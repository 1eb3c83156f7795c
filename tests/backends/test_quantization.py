"""Rounding and overflow: known edge cases as literal values, and APyTypes' `cast`."""

import random

import apytypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurosim
from neurosim.backends.formats import parse_format
from neurosim.common.errors import InputError
from tests.networks import build_chain, get_weights, train_network
from tests.reference.apytypes_modes import APYTYPES_MODES
from tests.reference.arithmetic import get_rounding_noise, hash_counter

pytestmark = pytest.mark.exactness


def evaluate_layer(backend, weights, rows, transfer="linear", **options):
    network = build_chain((weights, {"transfer": transfer}))
    targets = np.zeros((len(rows), len(weights)))
    return train_network(
        network, rows, targets, backend=backend, rule="delta", epochs=0, **options
    ).on_train


def quantize_potential(format, modes, value):
    """Feeds `value` in exactly, and quantizes it as a potential."""
    backend = f"fixed:s32/16,potential={format}," + ",".join(
        f"potential_{mode}" for mode in modes.split()
    )
    return evaluate_layer(backend, [[1]], [[value]])


@pytest.mark.parametrize(
    ("value", "format", "modes", "expected"),
    [
        (-1.3125, "s8/3", "rounding=half_up", -1.25),
        (-1.3125, "s8/3", "rounding=half_away", -1.375),
        (-1.3125, "s8/3", "rounding=half_even", -1.25),
        (-0.40625, "s8/3", "rounding=floor", -0.5),
        (-0.40625, "s8/3", "rounding=toward_zero", -0.375),
        (23 / 16, "s8/0", "rounding=half_up", 1),  # rounding twice would give 2
        (-11.5 - 7.25, "s8/3", "overflow=wrap", 13.25),
        (-11.5 - 7.25, "s8/3", "overflow=saturate", -16),
        (-11.5 - 7.25, "s8/3", "overflow=saturate_symmetric", -15.875),
    ],
)
def test_literal_values(value, format, modes, expected):
    assert quantize_potential(format, modes, value).potentials.item() == expected


@pytest.mark.parametrize(("overflow", "expected"), [("saturate", 3.875), ("wrap", -4)])
def test_overflow_after_rounding_is_counted_once(overflow, expected):
    result = quantize_potential("s6/3", f"overflow={overflow}", 3.96875)
    assert result.potentials.item() == expected
    assert sum(entry.overflows for entry in result.statistics) == 1


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("floor", [-4, -3, -3, 2, 3]),
        ("ceil", [-3, -2, -2, 3, 4]),
        ("toward_zero", [-3, -2, -2, 2, 3]),
        ("half_up", [-3, -2, -2, 3, 4]),
        ("half_down", [-4, -3, -2, 2, 3]),
        ("half_toward_zero", [-3, -2, -2, 2, 3]),
        ("half_away", [-4, -3, -2, 3, 4]),
        ("half_even", [-4, -2, -2, 2, 4]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_input_rounding_mode_applies_in_long_runs(mode, expected, dtype):
    """Later batches are not sampled for rounding statistics, so they take the fast input path."""
    rows = np.tile(np.array([-3.5, -2.5, -2.25, 2.5, 3.5], dtype), 1000)[:, None]
    network, backend = build_chain(([[1]], {"transfer": "linear"})), f"fixed:s8/0,rounding={mode}"
    model = train_network(network, [[0]], [0], backend=backend, rule="delta", epochs=0).model
    assert neurosim.predict(model, rows).outputs.ravel().tolist() == expected * 1000


def test_input_just_below_tie_rounds_down():
    rows = [[-0.49999999999999994], [0.49999999999999994], [1e300], [-1e300]]
    result = evaluate_layer("fixed:s8/0,rounding=half_away,overflow=wrap", [[1]], rows)
    assert result.outputs.ravel().tolist() == [0, 0, 127, -128]


def test_fraction_bits_may_exceed_width():
    assert parse_format("s8/10").range == (-0.125, 0.1240234375)


def test_sum_over_64_bits_is_exact():
    max_code, total = 2**31 - 1, 13835058042397261827
    wide = evaluate_layer(
        "fixed:s32/0,potential=s32/-33,rounding=floor", [[max_code] * 3], [[max_code] * 3]
    )
    low = evaluate_layer("fixed:s32/0,overflow=wrap", [[max_code] * 3], [[max_code] * 3])
    assert wide.potentials.item() == total >> 33 << 33
    assert low.potentials.item() == total % 2**32


@pytest.mark.parametrize(("overflow", "expected"), [("saturate", 31 / 32), ("wrap", -1)])
def test_minus_one_squared_overflows(overflow, expected):
    assert (
        evaluate_layer(f"fixed:s6/5,overflow={overflow}", [[-1]], [[-1]]).outputs.item() == expected
    )


@pytest.mark.parametrize(("option", "expected"), [("", 4), (",accumulator=s4/0", 0)])
def test_only_accumulator_saturates_partial_sums(option, expected):
    assert (
        evaluate_layer(f"fixed:s4/0{option}", [[6, 5, -7]], [[1, 1, 1]]).outputs.item() == expected
    )


def test_logistic_table_entries():
    result = evaluate_layer("fixed:s16/8", [[1]], [[-1.5], [0], [1.5]], "logistic")
    assert (result.outputs.ravel() * 256).tolist() == [47, 128, 209]


def test_nan_error_names_cell():
    with pytest.raises(InputError, match="row 1, column 2"):
        evaluate_layer("fixed", [[1, 1]], [[0.5, float("nan")]])


def train_with_small_updates(rounding, neuron_count, seed=0):
    """64 updates of 1/128: a step unit that is always wrong, at a rate of 1/128."""
    layer = {"transfer": "step", "bias": -7, "learn_bias": False}
    return train_network(
        build_chain(([[0.5]] * neuron_count, layer)),
        [[1]] * 64,
        [[1] * neuron_count] * 64,
        rule="perceptron",
        rate=1 / 128,
        seed=seed,
        backend=f"fixed:s8/4,update_rounding={rounding}",
    )


def test_small_updates_are_lost_and_reported():
    result = train_with_small_updates("half_even", 1)
    assert get_weights(result) == [[[0.5]]]
    assert (result.to_json()["lost_updates"], result.lost_update_share) == (64, 1)


def test_small_updates_accumulate_under_stochastic_rounding():
    weights = np.array(get_weights(train_with_small_updates("stochastic", 1000)))
    assert weights.mean() == pytest.approx(1.0, abs=0.02)  # four standard errors
    assert weights.std() == pytest.approx(np.sqrt(64 / 8 * 7 / 8) / 16, rel=0.1)


def test_four_random_bits_round_up_five_of_sixteen_draws():
    backend = "fixed:s16/8,potential=s8/0,potential_rounding=stochastic,random_bits=4"
    potentials = evaluate_layer(backend, [[1]], [[2 + 5 / 16]] * 400).potentials.ravel()
    draws = [int(get_rounding_noise(0, "y.potential", step, 0, bits=4) * 16) for step in range(400)]
    assert sorted(set(zip(draws, potentials, strict=True))) == [
        (n, 2 + (n >= 11)) for n in range(16)
    ]


def test_generator_matches_murmur3_finalizer():
    from sklearn.utils import murmurhash3_32

    for key in (1, 0x12345678, 2**32 - 1):  # the hash of no bytes is the finalized seed
        assert hash_counter(key, 0) == murmurhash3_32(b"", seed=key, positive=True)


@given(
    width=st.integers(2, 32),
    dropped_bits=st.integers(0, 20),
    rounding=st.sampled_from(list(APYTYPES_MODES)),
    overflow=st.sampled_from(["saturate", "wrap"]),
)
def test_quantization_matches_apytypes(width, dropped_bits, rounding, overflow):
    rng = random.Random(width * 100 + dropped_bits)
    codes = [rng.randint(-(2**30), 2**30) >> rng.randint(0, 29) for _ in range(40)]
    codes += [(2 * k + 1 << dropped_bits) // 2 for k in range(-4, 4)]  # ties
    fraction_bits, values = 20 - dropped_bits, np.array(codes) / 2**20
    expected = apytypes.APyFixedArray.from_float(values, int_bits=12, frac_bits=20).cast(
        int_bits=width - fraction_bits,
        frac_bits=fraction_bits,
        quantization=getattr(apytypes.QuantizationMode, APYTYPES_MODES[rounding]),
        overflow=apytypes.OverflowMode.SAT
        if overflow == "saturate"
        else apytypes.OverflowMode.WRAP,
    )
    modes = f"potential_rounding={rounding},potential_overflow={overflow}"
    result = evaluate_layer(
        f"fixed:s32/20,potential=s{width}/{fraction_bits},{modes}", [[1]], values[:, None]
    )
    assert result.potentials.ravel().tolist() == expected.to_numpy().tolist()
