"""The `fixed` backend is bit-exact with the exact-fraction reference."""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurosim.backends.statistics import count_overflows
from neurosim.model.weight_read import restore_weight_registers
from neurosim.training.run import build_result, create_setup, start_training
from tests.reference.arithmetic import DETERMINISTIC_ROUNDINGS, OVERFLOWS, Q
from tests.reference.learning import ReferenceChain, ReferenceLayer

pytestmark = pytest.mark.exactness

SMOOTH_TRANSFERS = ["logistic", "bipolar", "tanh"]
DIFFERENTIABLE_TRANSFERS = [*SMOOTH_TRANSFERS, "linear", "relu", "ramp"]
# The reference's rule name -> (neurosim's options, the output transfer functions to test)
RULES = {
    "perceptron": ({"rule": "perceptron"}, ["step", "sign"]),
    "delta": ({"rule": "delta"}, [*DIFFERENTIABLE_TRANSFERS, "softmax"]),
    "adaline": ({"rule": "adaline"}, ["linear", "sign"]),
    "normalised": ({"rule": "adaline", "normalised": True}, ["linear", "sign"]),
    "sign_error": ({"rule": "adaline", "sign_error": True}, ["linear"]),
    "backprop": ({"rule": "backprop"}, DIFFERENTIABLE_TRANSFERS),
    "cross-entropy": ({"rule": "backprop", "loss": "cross-entropy"}, ["logistic", "softmax"]),
}
ROUNDINGS = [*DETERMINISTIC_ROUNDINGS, "stochastic"]


def draw_quantizer(rng, width_range, *, signed=False, extreme_point=False):
    """With `extreme_point`, the binary point may lie far outside the word."""
    width = rng.randint(*width_range)
    integer_bits = rng.randint(-8, 12) if extreme_point else rng.randint(0, 4)
    sign = "s" if signed or rng.random() < 0.85 else "u"
    return Q(f"{sign}{width}/{width - integer_bits}", rng.choice(ROUNDINGS), rng.choice(OVERFLOWS))


def draw_layer_quantizers(rng, width_range, extreme_point, datapath):
    quantizers = {
        role: draw_quantizer(rng, width_range, extreme_point=extreme_point)
        for role in ("weight", "potential", "activation")
    }
    quantizers["error"] = draw_quantizer(rng, width_range, signed=True, extreme_point=extreme_point)
    quantizers["bias"] = replace(
        draw_quantizer(rng, width_range, extreme_point=extreme_point),
        rounding=quantizers["weight"].rounding,
    )
    for role in ("weight_read", "product", "accumulator") if datapath else ():
        if rng.random() < 0.6:
            quantizers[role] = draw_quantizer(rng, (4, 12) if role == "weight_read" else (6, 63))
    return quantizers


def format_backend(chain):
    options = [f"{key}={getattr(chain, key)}" for key in ("table_bits", "rate_bits", "random_bits")]
    for name, quantizers in [
        ("x", {"input": chain.input_quantizer}),
        *((layer.name, layer.quantizers) for layer in chain.layers),
    ]:
        for role, quantizer in quantizers.items():
            options += [
                f"{name}.{role}={quantizer.format}",
                f"{name}.{role}_overflow={quantizer.overflow}",
            ]
            if role != "bias":
                prefix = "update" if role == "weight" else role
                options.append(f"{name}.{prefix}_rounding={quantizer.rounding}")
    return "fixed:" + ",".join(options)


def build_network(chain):
    def describe_layer(layer):
        beta = {"beta": layer.beta} if layer.beta != 1 else {}
        fields = {"transfer": layer.transfer, "learn_bias": layer.learn_bias, **beta}
        return {"size": len(layer.biases), "bias": list(map(float, layer.biases)), **fields}

    return {
        "inputs": {"x": len(chain.layers[0].weights[0])},
        "layers": {layer.name: describe_layer(layer) for layer in chain.layers},
        "connections": [
            {
                "from": layer.source,
                "to": layer.name,
                "delay": 0,
                "weights": np.array(layer.weights, float),
            }
            for layer in chain.layers
        ],
    }


def draw_chain(
    rng, sizes, transfers, create_quantizers, input_quantizer, max_weight=1.0, **options
):
    names = ["x", *(f"layer{index}" for index in range(len(transfers)))]
    layers = [
        ReferenceLayer(
            name,
            source,
            transfer,
            [
                [rng.uniform(-max_weight, max_weight) for _ in range(input_count)]
                for _ in range(size)
            ],
            [rng.uniform(-1, 1) for _ in range(size)],
            create_quantizers(),
            beta=rng.choice([1, 1, 0.3, 5]) if transfer in ("logistic", "bipolar") else 1,
            learn_bias=rng.random() < 0.8,
        )
        for (source, name), (input_count, size), transfer in zip(
            pairwise(names), pairwise(sizes), transfers, strict=True
        )
    ]
    return ReferenceChain(layers, input_quantizer, **options)


def run_with_and_without_statistics(setup, backend):
    """Returns two results. A batch that collects no rounding statistics has faster kernels."""
    results = []
    for sampled_batch_count in (2**30, 0):
        driver, format_check = start_training(setup, backend, study=True)
        driver.runner.loop.fully_sampled_batch_count = sampled_batch_count
        list(driver.run_epochs(lambda _: None))
        results.append(build_result(driver, driver.build_model(finished=True), format_check))
    return results


def assert_same_training(chain, inputs, targets, rule, rate, batch_size, epoch_count, momentum=0.0):
    options = {"task": "regress", "scale": "none", "holdout": 0, "shuffle": False}
    options |= {"rate": rate, "batch": batch_size, "epochs": epoch_count, "momentum": momentum}
    options["weight_decay"] = chain.weight_decay
    setup = create_setup(
        np.array(inputs, float),
        np.array(targets, float),
        network=build_network(chain),
        seed=chain.seed,
        **options | RULES[rule][0],
    )
    results = run_with_and_without_statistics(setup, format_backend(chain))
    chain.run_training(inputs, targets, rule, rate, batch_size, len(results[0].losses), momentum)
    overflow_count = chain.overflow_count
    outputs = [chain.run_forward(x, step)[-1][2] for step, x in enumerate(inputs)]
    for result in results:
        network = restore_weight_registers(result.model).network
        for layer, connection in zip(chain.layers, network.connections, strict=True):
            assert connection.weights.tolist() == layer.weights
            assert network.layers[layer.name].bias.tolist() == layer.biases
        entries = [entry for entry in result.statistics if entry.signal != "weight_read"]
        assert count_overflows(entries) + count_overflows(entries, harmless=True) == overflow_count
        assert result.on_train.outputs.tolist() == outputs


def draw_rows(rng, row_count, column_count, limit):
    """Half of the values lie on a coarse grid, to produce rounding ties and zeros."""
    return [
        [
            rng.choice([rng.uniform(-limit, limit), rng.randint(-8, 8) * limit / 8])
            for _ in range(column_count)
        ]
        for _ in range(row_count)
    ]


@pytest.mark.parametrize(
    ("width_range", "extreme_point", "datapath"),
    [
        ((2, 15), False, False),
        ((2, 32), False, False),
        ((2, 32), True, False),
        ((6, 16), False, True),
    ],
    ids=["narrow", "any width", "any point", "datapaths"],
)
@settings(max_examples=120)
@given(seed=st.integers(0, 2**32 - 1), rule=st.sampled_from(list(RULES)))
def test_training_matches_reference_for_random_formats_and_modes(
    width_range, extreme_point, datapath, seed, rule
):
    rng = random.Random(seed)
    hidden_count = rng.randint(0, 2) if RULES[rule][0]["rule"] == "backprop" else 0
    sizes = [rng.randint(1, 5) for _ in range(hidden_count + 2)]
    chain = draw_chain(
        rng,
        sizes,
        [*rng.choices(DIFFERENTIABLE_TRANSFERS, k=hidden_count), rng.choice(RULES[rule][1])],
        lambda: draw_layer_quantizers(rng, width_range, extreme_point, datapath),
        draw_quantizer(rng, width_range, extreme_point=extreme_point),
        seed=seed,
        table_bits=rng.choice([3, 8]),
        rate_bits=rng.choice([1, 8, 8, 16]),
        random_bits=rng.choice([1, 4, 32]),
    )
    inputs, targets = draw_rows(rng, 5, sizes[0], 2), draw_rows(rng, 5, sizes[-1], 1)
    rate, momentum = rng.choice([0.0007, 0.03, 0.3, 0.5, 3]), rng.choice([0, 0, 0.3, 0.5, 0.7])
    assert_same_training(chain, inputs, targets, rule, rate, rng.choice([1, 1, 2, 5]), 2, momentum)


def create_uniform_quantizers(format_text, rounding="half_even"):
    quantizers = dict.fromkeys(("potential", "activation", "error"), Q(format_text))
    return quantizers | dict.fromkeys(("weight", "bias"), Q(format_text, rounding))


@pytest.mark.parametrize("format_text", ["s16/12", "s32/24"])
@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [
        ((15, 7, 3), 1),
        ((16, 8, 4), 3),
        ((17, 9, 5), 4),
        ((31, 16, 2), 5),
        ((32, 17, 8), 7),
        ((33, 3, 9), 8),
        ((65, 33, 2), 9),
        ((3, 2, 33), 17),
        ((513, 2, 1), 2),
    ],
)
def test_training_matches_reference_at_vector_and_tile_boundaries(format_text, sizes, batch_size):
    rng = random.Random(sum(sizes))
    quantizers = create_uniform_quantizers(
        format_text, "stochastic" if batch_size % 2 else "half_even"
    )
    chain = draw_chain(
        rng, sizes, ["tanh", "logistic"], lambda: quantizers, Q(format_text), max_weight=0.3
    )
    inputs = draw_rows(rng, batch_size + 2, sizes[0], 1)
    targets = draw_rows(rng, batch_size + 2, sizes[-1], 1)
    assert_same_training(chain, inputs, targets, "backprop", 0.3, batch_size, 1)


@pytest.mark.parametrize("format_text", ["s16/12", "s16/15", "s24/12", "s32/16", "s32/31"])
@pytest.mark.parametrize("ratio", [1, 0.999, 0.5, 0.26, 0.12, 0.03])
@pytest.mark.parametrize(("batch_size", "momentum"), [(1, 0), (18, 0), (1, 0.99), (3, 0.9)])
def test_training_matches_reference_near_narrow_type_limits(
    format_text, ratio, batch_size, momentum
):
    """Products of equal sign and maximum magnitude are the worst case for a partial sum."""
    quantizer = Q(format_text, "half_even", "wrap")
    value = float(quantizer.limits[0] * quantizer.step) * ratio
    quantizers = dict.fromkeys(("weight", "bias", "potential", "activation", "error"), quantizer)
    layers = [
        ReferenceLayer("layer0", "x", "linear", [[value] * 70] * 3, [0] * 3, quantizers),
        ReferenceLayer("layer1", "layer0", "linear", [[value] * 3] * 9, [0] * 9, quantizers),
    ]
    inputs, targets = [[value] * 70] * batch_size, [[value / 3] * 9] * batch_size
    assert_same_training(
        ReferenceChain(layers, quantizer),
        inputs,
        targets,
        "backprop",
        0.997,
        batch_size,
        3,
        momentum,
    )


@pytest.mark.parametrize("rounding", ["half_even", "toward_zero", "stochastic"])
@pytest.mark.parametrize(
    "datapath_formats",
    [
        {"accumulator": "s32/24"},
        {"accumulator": "s11/10"},
        {"product": "s9/10"},
        {"product": "s40/30", "accumulator": "s20/9"},
        {"product": "s16/12", "accumulator": "s64/50"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("sizes", "batch_size"), [((7, 9, 1), 1), ((16, 8, 3), 2), ((33, 17, 2), 3)]
)
def test_datapath_matches_reference_across_tiles(rounding, datapath_formats, sizes, batch_size):
    rng = random.Random(sum(sizes))
    quantizers = create_uniform_quantizers("s16/12") | {
        role: Q(format_text, rounding) for role, format_text in datapath_formats.items()
    }
    chain = draw_chain(
        rng, sizes, ["tanh", "linear"], lambda: quantizers, Q("s16/12"), max_weight=0.5
    )
    inputs, targets = draw_rows(rng, 4, sizes[0], 1), draw_rows(rng, 4, sizes[-1], 1)
    assert_same_training(chain, inputs, targets, "backprop", 0.1, batch_size, 1)


@pytest.mark.parametrize("rate", [2.0**-power for power in range(0, 16, 2)])
def test_momentum_matches_reference_when_velocity_exceeds_narrow_type(rate):
    """Saturated weights leave the error constant, so the velocity tends to 100 times the update."""
    weight = Q("s8/12")
    quantizers = create_uniform_quantizers("s16/12") | {"weight": weight, "bias": weight}
    chain = ReferenceChain(
        [ReferenceLayer("layer0", "x", "linear", [[0] * 17], [0], quantizers)], Q("s16/12")
    )
    inputs, targets = [[1] * 17] * 60, [[7]] * 20 + [[-7]] * 40
    assert_same_training(chain, inputs, targets, "adaline", rate, 1, 1, 0.99)
