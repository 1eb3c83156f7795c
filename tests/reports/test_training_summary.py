"""What `train` and `inspect` print."""

import re

import pytest

import neurosim
from neurosim.common.errors import InputError


def test_printed_result_is_the_summary():
    text = str(neurosim.train("digits", epochs=1))
    assert text.startswith("data ") and "true \\ predicted" in text
    assert len(text) < 3000


@pytest.mark.parametrize("rate_arguments", [[], ["--rate", 0.1]])
def test_printed_perceptron_weights_compute_the_gate(cli, rate_arguments):
    arguments = "train and --rule perceptron --init zeros --no-shuffle --out m.npz"
    cli(*arguments.split(), *rate_arguments)
    last_line = cli("inspect", "m.npz").out.strip().splitlines()[-1]
    _, _, threshold, first, second = map(float, re.findall(r"[-\d.e]+", last_line))
    outputs = [first * a + second * b >= threshold for a in (0, 1) for b in (0, 1)]
    assert outputs == [False, False, False, True]


def test_summary_names_a_frozen_sparse_connection():
    connection = {"from": "x", "to": "y", "synapses": [[0, 0, 1.0, 0]]}
    layers = {"y": {"size": 1, "transfer": "logistic"}}
    network = {"inputs": {"x": 2}, "layers": layers, "connections": [connection]}
    result = neurosim.train("and", network=network, rule="delta", epochs=1)
    assert 'frozen   "x -> y": sparse connections do not learn' in str(result)


def test_advice_for_hidden_threshold_units_leads_to_a_run():
    with pytest.raises(InputError, match="replace --hidden with --association N") as error:
        neurosim.train("xor", hidden=4, transfer="step")
    assert "perceptron" not in str(error.value)
    neurosim.train("xor", association=4, transfer="step", epochs=1)
    with pytest.raises(InputError, match="--rule backprop with --transfer logistic"):
        neurosim.train("xor", hidden=4, transfer="step", rule="perceptron")
    neurosim.train("xor", hidden=4, transfer="logistic", rule="backprop", epochs=1)
