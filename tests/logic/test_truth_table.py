"""Truth tables of networks and models."""

import pytest

import neurosim
from neurosim import InputError


def build_neuron(*connections, input_count=2, **layer):
    return {
        "inputs": {"x": input_count},
        "layers": {"y": {"size": 1, **layer}},
        "connections": [{"from": "x", "to": "y", **c} for c in connections],
    }


def get_outputs(table):
    return table.outputs[:, 0].tolist()


def test_sign_neurons_get_bipolar_inputs():
    gate = build_neuron({"weights": [[0.5, 0.5]]}, transfer="sign", bias=-0.3)
    table = neurosim.truth_table(gate)
    assert table.inputs.tolist() == [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    assert get_outputs(table) == [-1, -1, -1, 1]
    assert get_outputs(neurosim.truth_table(gate, levels="0,1")) == [-1, 1, 1, 1]


def test_outputs_include_every_delay_and_latency_is_the_longest():
    network = build_neuron(
        {"weights": [[1, 0]], "delay": [0, 7]},
        {"weights": [[0, 4]], "delay": 1_000_000},
        transfer="linear",
    )
    table = neurosim.truth_table(network)
    assert (get_outputs(table), table.latency) == ([0, 4, 2, 6], 1_000_000)


def test_table_includes_sparse_connections_and_vetoes():
    sparse = {"synapses": [[0, 0, 1, 3]]}
    table = neurosim.truth_table(
        build_neuron(sparse, {"weights": [[0, 1]], "veto": True}, threshold=1)
    )
    assert (get_outputs(table), table.latency) == ([0, 0, 1, 0], 3)


def test_quantization_changes_the_table():
    gate = build_neuron({"weights": [[0.3, 0.3]]}, threshold=0.5)
    assert get_outputs(neurosim.truth_table(gate)) == [0, 0, 0, 1]
    assert get_outputs(neurosim.truth_table(gate, backend="fixed:s4/1")) == [0, 1, 1, 1]


def test_model_keeps_its_columns_and_scaling():
    rows = {"b": [-1, -1, 1, 1], "a": [-1, 1, -1, 1], "out": [0, 0, 1, 0]}
    model = neurosim.train(rows, rule="perceptron", backend="mark1").model
    table = neurosim.truth_table(model, levels=(-1, 1))
    assert (table.input_names, get_outputs(table), table.latency) == (("b", "a"), rows["out"], 0)


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (build_neuron({"from": "y", "weights": [[1]]}), {}, "has the loop y -> y"),
        (build_neuron(input_count=21), {}, "21 inputs, and a truth table takes 1 to 20"),
        (build_neuron({}), {}, "has no weights"),
        (build_neuron(), {"probe": ["yy"]}, 'did you mean "y"'),
        (build_neuron(transfer="logistic", stochastic=True), {}, "is stochastic"),
    ],
)
def test_network_without_a_truth_table_is_rejected(network, options, message):
    with pytest.raises(InputError, match=message):
        neurosim.truth_table(network, **options)


def test_empty_sparse_connection_has_no_effect():
    gate = build_neuron({"weights": [[1, 1]]}, {"synapses": [], "delay": 9}, threshold=0.5)
    table = neurosim.truth_table(gate)
    assert (get_outputs(table), table.latency) == ([0, 1, 1, 1], 1)
    assert (
        get_outputs(neurosim.truth_table(build_neuron({"synapses": []}, threshold=-1))) == [1] * 4
    )


def test_sparse_synapses_settle_at_their_longest_delay():
    table = neurosim.truth_table(
        build_neuron({"synapses": [[0, 0, 1, 2], [1, 0, 1, 70]]}, threshold=2)
    )
    assert (get_outputs(table), table.latency) == ([0, 0, 0, 1], 70)
