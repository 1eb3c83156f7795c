"""Property tests on random recurrent networks: exactness, sparse/dense equality and resuming."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from neurosim import Simulator, load_network, simulate
from neurosim.network.builder import NetworkBuilder
from tests.reference.arithmetic import DETERMINISTIC_ROUNDINGS, OVERFLOWS, Q
from tests.reference.ticks import ReferenceFormats, simulate_reference

pytestmark = pytest.mark.exactness

TRANSFERS = ["step", "sign", "linear", "ramp", "relu", "logistic", "bipolar", "tanh", "softmax"]
BACKENDS = [
    "float",
    "float32",
    "fixed",
    "fixed:s8/4,rounding=stochastic,overflow=wrap",
    "fixed:s32/16",
    "fixed:s16/8,product=s10/4,accumulator=s8/3,rounding=stochastic",
    "mark1:positions=32",
]
NONSTANDARD_LAYERS = [
    {"transfer": "winner"},
    {"transfer": "logistic", "stochastic": True},
    {"transfer": "sign", "asynchronous": True},
]


@st.composite
def generate_circuits(
    draw, layer_options=tuple({"transfer": name} for name in TRANSFERS), denominator=1000
):
    """Draws a dense and sparse network and its input, in multiples of 1 / `denominator`."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def draw_numbers(*shape):
        return (
            rng.integers(-3 * denominator // 2, 3 * denominator // 2, shape) / denominator
        ).tolist()

    sizes = {name: int(rng.choice([1, 2, 3, 5, 19])) for name in "xcab"[: draw(st.integers(2, 4))]}
    names = list(sizes)
    layers = {
        name: {"size": size, "bias": draw_numbers(size), "initial": draw_numbers(size)}
        | draw(st.sampled_from(layer_options))
        for name, size in sizes.items()
        if name != "x"
    }
    connections = []
    for source, target, veto in [(s, t, v) for s in names for t in layers for v in (False, True)]:
        if rng.random() > (0.15 if veto else 0.7):
            continue
        delays = [0, 1, 2, 3, 7, 11, 400][names.index(source) >= names.index(target) :]
        fields, shape = {"from": source, "to": target, "veto": veto}, (sizes[target], sizes[source])
        if rng.random() < 0.6:
            coordinates = np.argwhere(
                rng.random((*shape, len(delays))) < rng.random() ** (2 + veto)
            )
            edges = [
                [i, j, draw_numbers() * (rng.random() < 0.9), delays[k]]
                for j, i, k in coordinates.tolist()
            ]
            connections.append(fields | {"synapses": edges})
        else:
            for delay in rng.choice(delays, rng.integers(1, 3), replace=False).tolist():
                weights = np.array(draw_numbers(*shape)) * (
                    rng.random(shape) < (0.2 if veto else 0.9)
                )
                connections.append(fields | {"weights": weights.tolist(), "delay": delay})
    network = {"inputs": {"x": sizes["x"]}, "layers": layers, "connections": connections}
    return network, draw_numbers(draw(st.integers(1, 18)), sizes["x"])


@st.composite
def generate_formats(draw):
    widths = draw(st.sampled_from([(6, 14), (24, 31)]))

    def draw_quantizer(roundings=(*DETERMINISTIC_ROUNDINGS, "stochastic"), signs="sssu"):
        width = draw(st.integers(*widths))
        text = f"{draw(st.sampled_from(signs))}{width}/{width - draw(st.integers(1, 8))}"
        return Q(text, draw(st.sampled_from(roundings)), draw(st.sampled_from(OVERFLOWS)))

    keys = draw(st.sampled_from([(), (), ("weight_read",), ("product", "accumulator")]))
    return ReferenceFormats(
        draw_quantizer(),
        draw_quantizer(signs="s"),
        draw_quantizer(),
        draw_quantizer(),
        {key: draw_quantizer(tuple(DETERMINISTIC_ROUNDINGS), "s") for key in keys},
    )


def get_probe_options(network):
    return {"probe": [f"{name}.potential" for name in network["layers"]], "saturate": True}


def to_lists(signals):
    return {name: rows.tolist() for name, rows in signals.items()}


@settings(max_examples=60)
@given(generate_circuits(), generate_formats(), st.integers(0, 3))
def test_simulation_equals_the_exact_reference(circuit, formats, seed):
    network, rows = circuit
    run = simulate(network, rows, backend=str(formats), seed=seed, **get_probe_options(network))
    assert to_lists(run.signals) == simulate_reference(network, rows, formats, seed)


# Multiples of 1/8 and binary outputs make float sums exact in any order.
threshold_circuits = generate_circuits(
    [{"transfer": "step"}, {"transfer": "sign"}, *NONSTANDARD_LAYERS], denominator=8
)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=20)
@given(threshold_circuits)
def test_sparse_equals_dense(backend, circuit):
    network, rows = circuit
    dense = load_network(network).to_dense()
    assert all(c.synapses is None for c in dense.connections)
    runs = [
        simulate(n, rows, backend=backend, **get_probe_options(network)) for n in (network, dense)
    ]
    assert to_lists(runs[0].signals) == to_lists(runs[1].signals)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=12)
@given(
    generate_circuits([*({"transfer": name} for name in TRANSFERS), *NONSTANDARD_LAYERS]), st.data()
)
def test_segmented_run_equals_a_single_run(backend, circuit, data):
    """Each segment is one step, or a run on a restored simulator with reversed table order."""
    network, rows = circuit
    options = {"backend": backend, "seed": 5, **get_probe_options(network)}
    reordered = network | {
        "layers": dict(reversed(network["layers"].items())),
        "connections": network["connections"][::-1],
    }
    expected_signals = to_lists(simulate(network, rows, **options).signals)
    simulator, actual_signals = (
        Simulator(network, **options),
        {name: [] for name in expected_signals},
    )
    simulator.run(rows[::-1])
    simulator.reset()
    while simulator.tick < len(rows):
        tick_count = data.draw(st.integers(0, 6))
        if tick_count == 0:
            segment = {k: v[None] for k, v in simulator.step(rows[simulator.tick]).items()}
        else:
            state, simulator = simulator.state(), Simulator(reordered, **options)
            simulator.restore(state)
            segment = simulator.run(rows[simulator.tick :][:tick_count]).signals
        for name, values in to_lists(segment).items():
            actual_signals[name] += values
    assert actual_signals == expected_signals


@pytest.mark.parametrize("backend", ["float", "float32", "fixed:s16/8"])
@pytest.mark.parametrize(
    ("max_delay", "inhibition"), [(1, -3), (8, -3), (150, -3), (1, -3 - 2**-8), (8, -3 - 2**-8)]
)
def test_large_sparse_network_equals_numpy(backend, max_delay, inhibition):
    """Large enough to span many event queue pages, term batches and tick blocks."""
    rng, size, ticks = np.random.default_rng(max_delay), 1500, 220
    weights = sparse.random_array((size, size), density=0.06, format="csr", rng=rng)
    weights.data = rng.choice([1.0, 2.0, inhibition], weights.nnz)
    delays, initial = weights.copy(), rng.random(size) < 0.3
    delays.data = rng.integers(1, max_delay + 1, weights.nnz)
    layer = {"size": size, "threshold": 2.5, "initial": initial}
    connection = {"from": "n", "to": "n", "weights": weights, "delay": delays}
    run = simulate(
        {"layers": {"n": layer}, "connections": [connection]}, ticks=ticks, backend=backend
    )
    history = np.vstack([np.tile(initial, (max_delay, 1)), np.zeros((ticks, size))])
    targets, sources = weights.nonzero()
    for tick in range(max_delay, max_delay + ticks):
        terms = weights.data * history[tick - delays.data, sources]
        history[tick] = np.bincount(targets, terms, size) >= 2.5
    assert 0.05 < history[-1].mean() < 0.6
    assert np.array_equal(run.signals["n"], history[max_delay:])


@pytest.mark.parametrize(
    "backend", ["float", "float32", "fixed:s8/7", "fixed:s8/5", "fixed:s32/16"]
)
@pytest.mark.parametrize("transfer", ["step", "sign"])
@pytest.mark.parametrize("min_delay", [0, 1])
@pytest.mark.parametrize("level_count", [8, 1024])
def test_spike_accumulators_equal_dense_sums(backend, transfer, min_delay, level_count):
    rng = np.random.default_rng(min_delay)
    coordinates = np.argwhere(rng.random((40, 37, 4)) < 0.3) + np.array([0, 0, min_delay])
    edges = np.insert(
        coordinates * 1.0,
        2,
        rng.integers(1 - level_count, level_count * 7 // 8, len(coordinates)) / level_count,
        axis=1,
    )
    initial = rng.integers(-(transfer == "sign"), 2, 40)
    builder = (
        NetworkBuilder(x=40).layer("a", 40, transfer, initial=initial).layer("y", 37, "linear")
    )
    builder.connect("x", "a", np.eye(40) / 2).connect("a", "y", synapses=edges)
    rows, simulator = rng.uniform(-1, 1, (12, 40)), Simulator(builder, backend=backend)
    expected = simulate(builder.build().to_dense(), rows, backend=backend).signals["y"]
    assert np.array_equal(simulator.run(rows[:2]).signals["y"], expected[:2])
    state = simulator.state()
    has_asymmetric_levels = (backend, transfer) == (
        "fixed:s8/7",
        "sign",
    )  # the output levels are 127/128 and -1
    assert ("counts_0" in state) != has_asymmetric_levels
    simulator.reset()
    simulator.restore(state)
    assert np.array_equal(simulator.run(rows[2:]).signals["y"], expected[2:])


@pytest.mark.parametrize("source_size", [65538, 65539])
def test_sum_at_the_wide_accumulator_limit_is_exact(source_size):
    builder = NetworkBuilder().layer("a", source_size).layer("y", 1, "linear")
    builder.connect("a", "y", sparse.csr_array(np.full((1, source_size), 32767)), delay=0)
    run = simulate(builder, ticks=1, backend="fixed:s16/0,y.potential=s16/-17,y.activation=s16/-17")
    assert run.signals["y"].item() == round(32767 * source_size / 2**17) * 2**17


@pytest.mark.parametrize("source_size", [258, 259])
def test_sum_at_the_small_accumulator_limit_is_exact(source_size):
    builder = NetworkBuilder().layer("a", source_size).layer("y", 1, "linear")
    builder.connect("a", "y", sparse.csr_array(np.full((1, source_size), 127)), delay=0)
    assert simulate(builder, ticks=1).signals["y"].item() == 127 * source_size
