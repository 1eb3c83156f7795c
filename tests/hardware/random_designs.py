"""Seeded random models and circuits for the export tests."""

import random
from itertools import pairwise

import numpy as np

import neurosim
from neurosim.backends.formats import OVERFLOW_MODES, ROUNDING_MODES

CONTINUOUS_TRANSFERS = ["logistic", "tanh", "bipolar", "relu", "ramp", "linear"]
RULES = ["backprop", "perceptron", "adaline", "backprop", "delta", "filter"]


def make_random_backend(rng, seed, layers):
    """Consecutive seeds cycle through all rounding and overflow modes. Widths reach 32 bits."""
    max_width = rng.choice([12, 16, 16, 24, 32])

    def draw_format(integer_bits_range, signed=True):
        width = rng.randint(max(8, max_width - 5), max_width)
        return (
            f"{'s' if signed else 'u'}{width}/{width - signed - rng.randint(*integer_bits_range)}"
        )

    options = {
        "input": draw_format((0, 2), rng.random() < 0.8),
        "weight": draw_format((1, 3)),
        "bias": draw_format((1, 3)),
        "potential": draw_format((1, 4)),
        "activation": draw_format((0, 2)),
        "error": draw_format((0, 2)),
        "rounding": ROUNDING_MODES[seed % len(ROUNDING_MODES)],
        "update_rounding": rng.choice([*ROUNDING_MODES, "stochastic"]),
        "overflow": OVERFLOW_MODES[seed // 2 % len(OVERFLOW_MODES)],
        "table_bits": rng.randint(4, 10),
        "rate_bits": rng.randint(1, 10),
        "random_bits": rng.choice([3, 12, 32]),
    }
    for layer in layers:
        for role in rng.sample(["weight", "potential", "weight_read", "product", "accumulator"], 2):
            if rng.random() < 0.5:
                options[f"{layer}.{role}"] = draw_format((1, 3))
        if rng.random() < 0.2:
            options[f"{layer}.activation"] = draw_format((0, 1), signed=False)
        options[f"{layer}.potential_rounding"] = rng.choice(ROUNDING_MODES)
    return "fixed:" + ",".join(f"{key}={value}" for key, value in options.items())


def _make_connection(rng, sizes, source, target, **settings):
    weights = [[rng.uniform(-1, 1) for _ in range(sizes[source])] for _ in range(sizes[target])]
    return {"from": source, "to": target, "weights": weights, "delay": 0} | settings


def make_random_model(seed, softmax=False, max_size=3):
    """Returns a model, and rows with random targets so that its weights never converge."""
    rng, rule = random.Random(seed), RULES[seed % len(RULES)]
    sizes = {name: rng.randint(1, max_size) for name in "xh"}
    sizes["y"] = rng.randint(1, max_size - 1) + softmax
    options = {"rule": rule, "loss": "squared", "task": "regress", "scale": "columns"}
    transfers = {
        "y": rng.choice(["step", "sign"] if rule == "perceptron" else CONTINUOUS_TRANSFERS[:3])
    }
    connections = [_make_connection(rng, sizes, "x", "y")]
    if rule == "backprop":
        transfers["h"] = CONTINUOUS_TRANSFERS[seed // 3 % len(CONTINUOUS_TRANSFERS)]
        connections = [
            _make_connection(rng, sizes, *endpoints) for endpoints in ("xh", "hy")
        ] + connections * (seed % 4 == 0)
        if softmax or rng.random() < 0.3:
            transfers["y"], options["loss"] = "softmax" if softmax else "logistic", "cross-entropy"
    if rule in ("adaline", "filter"):
        transfers["y"] = rng.choice(["linear", "sign"])
        options |= {"rule": "adaline", "sign_error": rng.random() < 0.4}
    if rule == "filter":
        connections[0]["delay"] = [[0, 1, 2], [1, 2], [0, 3, 7]][seed // len(RULES) % 3]
        options |= {"sequence": True, "scale": "gain"}
    layers = {
        name: {"size": sizes[name], "transfer": transfer, "bias": 0.25}
        | ({"beta": rng.choice([1, 0.7, 3])} if transfer in ("logistic", "bipolar") else {})
        | {"learn_bias": rng.random() < 0.8}
        for name, transfer in transfers.items()
    }
    numpy_rng = np.random.default_rng(seed)
    rows = numpy_rng.integers(-300, 900, (50, sizes["x"])), numpy_rng.random((50, sizes["y"]))
    model = neurosim.train(
        rows,
        network={"inputs": {"x": sizes["x"]}, "layers": layers, "connections": connections},
        backend=make_random_backend(rng, seed, layers),
        rate=rng.uniform(0.1, 0.6),
        batch=1,
        epochs=seed % 2,
        holdout=0,
        seed=seed,
        **options,
    ).model
    return model, rows


def make_random_circuit(seed):
    """Returns (network, backend, rows), with feedback, delays, parallel connections and vetoes."""
    rng = random.Random(seed)
    sizes = {name: rng.randint(1, 3) for name in "uvabc"}
    layers = {
        name: {
            "size": sizes[name],
            "transfer": rng.choice(["step", "sign", "softmax", *CONTINUOUS_TRANSFERS]),
            "bias": rng.uniform(-0.3, 0.3),
            "initial": [rng.uniform(-1, 1) for _ in range(sizes[name])],
        }
        for name in "abc"
    }
    connections = [
        _make_connection(rng, sizes, *endpoints) for endpoints in ("ua", "ab", "bc", "uc")
    ]
    for _ in range(4):
        delay = rng.choice([1, 2, 5, [1, 2], [1, 4]])
        connections.append(
            _make_connection(rng, sizes, rng.choice("uvabc"), rng.choice("abc"), delay=delay)
        )
    connections += [
        _make_connection(rng, sizes, "v", rng.choice("ab"), delay=seed % 3, veto=True)
    ] * (seed % 2)
    inputs = {name: sizes[name] for name in "uv"}
    network = {
        "inputs": inputs,
        "layers": layers,
        "connections": connections,
        "outputs": ["c", "a"],
    }
    rows = np.random.default_rng(seed).uniform(-1.5, 1, (200, sum(inputs.values())))
    return network, make_random_backend(rng, seed, layers), rows


def make_edge_case_model(seed, max_size=2):
    """Covers extreme formats, several inputs and outputs, and frozen and unused layers."""
    rng = random.Random(seed)
    sizes = {name: rng.randint(1, max_size) for name in ("v", "u", "h", "dead", "z", "y")}
    uses_backprop = seed % 2 == 0

    def draw_format(signed_probability=0.7):
        width = rng.choice([2, 3, 5, 9, 17, 32])
        sign = "s" if rng.random() < signed_probability else "u"
        return f"{sign}{width}/{width - rng.randint(-3, 7)}"

    connections = [
        _make_connection(rng, sizes, *endpoints, learn=uses_backprop)
        for endpoints in ("uh", "vh", ("h", "dead"))
    ]
    connections += [_make_connection(rng, sizes, *endpoints) for endpoints in ("hy", "hy", "uz")]
    connections += [
        _make_connection(rng, sizes, *("yz" if uses_backprop else "vy"), veto=not uses_backprop)
    ]
    for connection in connections[:-1] if not uses_backprop else connections:
        connection["weights"] = np.abs(connection["weights"]) / 20
    layers = {
        name: {"size": sizes[name], "learn_bias": uses_backprop or name in "yz"}
        | {
            "transfer": rng.choice(
                CONTINUOUS_TRANSFERS if uses_backprop else [*CONTINUOUS_TRANSFERS, "step", "sign"]
            )
        }
        for name in ("h", "dead", "z", "y")
    }
    roles = "weight", "bias", "potential", "activation"
    options = [f"{name}.{role}={draw_format()}" for name in layers for role in roles]
    options += [f"{name}.input=s{rng.randint(2, 12)}/{rng.randint(-1, 9)}" for name in "uv"]
    options += [f"error={draw_format(1)}", f"rounding={rng.choice(ROUNDING_MODES)}", "table_bits=6"]
    numpy_rng, inputs = np.random.default_rng(seed), {name: sizes[name] for name in "vu"}
    rows = (
        numpy_rng.integers(-40, 40, (30, sum(inputs.values()))) / 8,
        numpy_rng.random((30, sizes["y"] + sizes["z"])) / 16,
    )
    model = neurosim.train(
        rows,
        network={
            "inputs": inputs,
            "layers": layers,
            "connections": connections,
            "outputs": ["z", "y"],
        },
        backend=f"fixed:{','.join(options)},overflow={rng.choice(OVERFLOW_MODES)}",
        rule="backprop" if uses_backprop else rng.choice(["delta", "adaline"]),
        task="regress",
        loss="squared",
        epochs=0,
        batch=1,
        rate=rng.choice([0.3, 5, 2**-9]),
    ).model
    return model, rows


def make_random_learner(seed, max_size=3, **options):
    """Returns a model that trains by `options`, and rows on which its weights never settle.

    A supervised rule gets random targets. An unsupervised rule builds its own network.
    """
    rng, numpy_rng = random.Random(seed), np.random.default_rng(seed)
    sizes = {"x": rng.randint(2, max_size + 1)} | {name: rng.randint(1, max_size) for name in "hy"}
    rows, names = numpy_rng.integers(-300, 900, (50, sizes["x"])), ["y"]
    if neurosim.rules.RULES[options["rule"]].supervised:
        rows = rows, numpy_rng.random((50, sizes["y"]))
        names = ["h", "y"] if options["rule"] == "backprop" else names
        choices = ["step", "sign"] if options["rule"] == "perceptron" else CONTINUOUS_TRANSFERS[:3]
        options |= {"task": "regress", "loss": "squared", "scale": "columns"}
        options["network"] = {
            "inputs": {"x": sizes["x"]},
            "layers": {
                name: {"size": sizes[name], "transfer": rng.choice(choices), "bias": 0.25}
                | {"learn_bias": seed % 3 > 0}
                for name in names
            },
            "connections": [
                _make_connection(rng, sizes, *pair) for pair in pairwise(["x", *names])
            ],
        }
    backend = make_random_backend(rng, seed, names * options.pop("has_layer_formats", True))
    defaults = {"rate": rng.uniform(0.1, 0.4), "epochs": seed % 2, "seed": seed}
    return neurosim.train(
        rows, backend=backend, batch=1, holdout=0, **defaults | options
    ).model, rows
