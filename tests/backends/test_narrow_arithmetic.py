"""Packed operands, panels and float rounding are exact up to the bounds that select them."""

import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurosim
from tests.backends.test_exactness import (
    assert_same_training,
    create_uniform_quantizers,
    draw_chain,
    draw_rows,
)
from tests.reference.arithmetic import OVERFLOWS, Q
from tests.reference.learning import ReferenceChain, ReferenceLayer

pytestmark = pytest.mark.exactness


@pytest.mark.parametrize(("width", "row_count"), [(33, 9), (2100, 9), (417, 43), (2100, 40)])
@pytest.mark.parametrize(
    ("word_bits", "input_range", "weight_range"),
    [
        (16, (0, 255), (-128, 127)),
        (16, (0, 256), (-128, 127)),
        (16, (-1, 255), (-128, 127)),
        (16, (0, 255), (-129, 127)),
        (16, (0, 255), (-128, 128)),
        (16, (-32768, 32767), (-157, 157)),
        (16, (-32768, 32767), (-1023, 1023)),
        (16, (-32768, 32767), (-2048, 2047)),
        (16, (-32768, 32767), (-32768, 32767)),
        (20, (-32768, 32767), (-32767, 32767)),
        (20, (-32768, 32767), (-4096, 4095)),
        (20, (0, 32768), (-128, 127)),
        (20, (0, 255), (-32769, 127)),
    ],
    ids=str,
)
def test_forward_pass_matches_numpy_at_packing_limits(
    width, row_count, word_bits, input_range, weight_range
):
    rng = np.random.default_rng(width)
    inputs = rng.integers(*input_range, (row_count, width), endpoint=True)
    weights = rng.integers(*weight_range, (35, width), endpoint=True)
    inputs[:2], weights[:2] = np.c_[list(input_range)], np.c_[list(weight_range)]
    network = {
        "inputs": {"x": width},
        "layers": {"y": {"size": len(weights), "transfer": "linear"}},
        "connections": [{"from": "x", "to": "y", "delay": 0, "weights": weights}],
    }
    for shift in (0, 16, 32):  # each run outputs 16 bits of the exact sums
        output = f"s16/{-shift}"
        backend = f"fixed:s{word_bits}/0,potential={output},activation={output}"
        result = neurosim.predict(
            network, inputs, backend=f"{backend},rounding=floor,overflow=wrap"
        )
        expected = (inputs @ weights.T >> shift).astype(np.int16)
        assert (result.outputs / 2**shift).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("weight", "weight_read", "rounding"),
    [
        ("s16/12", None, "half_even"),
        ("s16/12", None, "stochastic"),
        ("s20/19", "s4/4", "half_even"),
        ("s20/19", "s4/4", "floor"),
    ],
)
@pytest.mark.parametrize(("sizes", "batch_size"), [((70, 3, 2), 4), ((3, 67, 2), 9)])
def test_training_matches_reference_across_panels(weight, weight_read, rounding, sizes, batch_size):
    rng = random.Random(sum(sizes))
    quantizers = create_uniform_quantizers("s16/12", rounding) | {"weight": Q(weight, rounding)}
    quantizers |= {"weight_read": Q(weight_read)} if weight_read else {}
    chain = draw_chain(
        rng, sizes, ["tanh", "logistic"], lambda: quantizers, Q("s16/12"), 0.3, weight_decay=3 / 256
    )
    row_count = 2 * batch_size + 3
    inputs, targets = (
        draw_rows(rng, row_count, sizes[0], 1),
        draw_rows(rng, row_count, sizes[-1], 1),
    )
    assert_same_training(chain, inputs, targets, "backprop", 0.3, batch_size, 1)


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32 - 1))
def test_half_even_updates_match_reference_at_any_scale(seed):
    """Changes range from far below one step to many times the weights' range, with many ties."""
    rng = random.Random(seed)
    width, overflow = rng.choice([4, 15, 16, 16, 24, 31, 32]), rng.choice(OVERFLOWS)
    weight = Q(f"s{width}/{width - rng.randint(-3, 8)}", "half_even", overflow)
    signal = rng.choice(["s16/13", "s16/13", "s6/3", "s25/22"])
    quantizers = create_uniform_quantizers(signal) | {"weight": weight, "bias": weight}
    low, high = (Fraction(limit) * weight.step for limit in weight.limits)
    weights = [[rng.choice([low, high, 0, weight.step, high / 2]) for _ in range(3)] for _ in "ab"]
    layer = ReferenceLayer("layer0", "x", "linear", weights, [0, 0], quantizers)
    chain = ReferenceChain([layer], Q(signal), rate_bits=rng.choice([1, 8, 12, 24]))
    rate = rng.choice([1, 0.75, 0.997]) * 2.0 ** rng.randint(-14, 3)
    inputs, targets = draw_rows(rng, 6, 3, 4), draw_rows(rng, 6, 2, 4)
    assert_same_training(chain, inputs, targets, "adaline", rate, rng.choice([1, 2]), 1)
