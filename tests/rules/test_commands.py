"""Runs the rules of docs/rules.md through the commands: options, resuming, studies and plots."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import neurosim
from neurosim import InputError
from neurosim.data import load

RULE_CASES = {
    "hebb": ("iris", {"units": 2}),
    "plain-hebb": ("iris", {"rate": 0.002}),
    "ica": ("mixture", {}),
    "competitive": ("clusters", {"units": 5}),
    "bcm": ("patterns", {}),
    "kohonen": ("clusters", {"grid": "4x5"}),
    "hopfield": ("patterns", {}),
    "boltzmann": ("bars", {}),
    "reward": ("iris", {"hidden": 3}),
}
for_each_rule = pytest.mark.parametrize("rule", RULE_CASES)


def get_cli_arguments(rule):
    data, options = RULE_CASES[rule]
    return [data, "--rule", rule, *(f"--{key}={value}" for key, value in options.items())]


@for_each_rule
@pytest.mark.parametrize("backend", ["float", "fixed:s12/8,rounding=stochastic", "mark1"])
def test_resumed_run_matches_uninterrupted_run(rule, backend, tmp_path):
    (data, options), model_path = RULE_CASES[rule], tmp_path / "model.npz"
    options = options | {"rule": rule, "backend": backend, "momentum": 0.25}
    uninterrupted = neurosim.train(data, epochs=7, **options)
    partial = neurosim.train(data, epochs=3, out=model_path, **options)
    resumed = neurosim.train(data, epochs=4, resume=model_path)
    assert resumed.model.network == uninterrupted.model.network != partial.model.network
    assert resumed.model.state.keys() == uninterrupted.model.state.keys()
    for name, array in uninterrupted.model.state.items():
        assert np.array_equal(resumed.model.state[name], array), name


@for_each_rule
def test_saved_model_supports_predict_inspect_and_simulate(rule, cli):
    report = cli(
        "train", *get_cli_arguments(rule), "--backend", "mark1", "--out", "m.npz", "--json"
    ).json
    name = neurosim.train(RULE_CASES[rule][0], resume="m.npz", epochs=0).train.headline[0]
    assert 0.6 < report["train"][name] <= 1
    lines = cli("predict", "m.npz", RULE_CASES[rule][0]).out.splitlines()
    dataset = load(RULE_CASES[rule][0], labelled=False)
    assert len(lines) == 1 + len(dataset) + len(dataset.test or ())
    layers = cli("inspect", "m.npz", "--json").json["network"]["layers"]
    assert cli("inspect", "m.npz").code == 0
    assert cli("simulate", "m.npz", "--ticks", 3, "--json").json["signals"].keys() == layers.keys()


@for_each_rule
def test_compare_scores_and_plots_each_backend(rule, cli):
    backends = ["--backend", "float", "--backend", "fixed:s16/12", "--backend", "mark1"]
    options = [*get_cli_arguments(rule), *backends, "--epochs", 4]
    runs = cli("compare", *options, "--json", "--plot", "runs.png").json["runs"]
    assert [run["backend"] for run in runs] == backends[1::2]
    assert runs[1]["distance"] < 0.2
    assert np.asarray(Image.open("runs.png").convert("L")).std() > 5
    primary_metric = next(
        key for key, value in list(runs[0]["train"].items())[2:] if value is not None
    )
    assert primary_metric.split("_")[0] in cli("compare", *options).out


@for_each_rule
def test_sweep_score_increases_with_word_length(rule, cli):
    options = [*get_cli_arguments(rule), "--epochs", 20, "--seeds", 1, "--workers", 1, "--no-cache"]
    outcome = cli("sweep", *options, "--vary", "bits=3,16", "--csv", "--plot", "sweep.png")
    assert outcome.code == 0, outcome.err
    coarse, fine = (float(row["mean"]) for row in csv.DictReader(io.StringIO(outcome.out)))
    assert coarse + 0.25 < fine <= 1


@pytest.mark.parametrize("rule", ["hebb", "competitive", "kohonen"])
def test_simulate_matches_predict(rule):
    data, options = RULE_CASES[rule]
    model = neurosim.train(data, rule=rule, epochs=2, backend="fixed:s12/8", **options).model
    rows = neurosim.data.load(data).inputs
    signals = neurosim.simulate(model, rows).signals
    outputs = np.hstack([signals[name] for name in model.network.output_layers])
    assert np.array_equal(outputs, neurosim.predict(model, rows).outputs)


def test_unsupervised_table_needs_no_target_column(cli, tmp_path):
    (tmp_path / "plain.csv").write_text("a,b\n0,0\n0,1\n9,9\n9,8\n")
    (tmp_path / "named.csv").write_text("name,a,b\nu,0,0\nv,0,1\nw,9,9\nx,9,8\n")
    options = ["--rule", "competitive", "--units", 2, "--out", "m.npz"]
    for source in (["plain.csv"], ["named.csv", "--target", "name"]):
        assert "2 inputs -> 2 winner" in cli("train", *source, *options).out
        header, a, b, c, d = cli("predict", "m.npz", "plain.csv").out.split()
        assert header == "winner" and a == b != c == d


def test_hopfield_predictions_use_input_columns_and_units(cli, tmp_path):
    header = ",".join("abcdefgh")
    (tmp_path / "stored.csv").write_text(
        f"{header}\n0,0,0,0,255,255,255,255\n" + "0,255," * 3 + "0,255\n"
    )
    (tmp_path / "cue.csv").write_text(f"{header}\n0,200,30,0,255,255,255,255\n")
    cli("train", "stored.csv", "--rule", "hopfield", "--out", "m.npz")
    names, row = csv.reader(io.StringIO(cli("predict", "m.npz", "cue.csv").out))
    assert names == list("abcdefgh")
    assert list(map(float, row)) == [0] * 4 + [255] * 4


def test_network_weights_are_used_as_initial_weights():
    """The second weight vector is the nearest to the row, and moves halfway to it."""
    network = {
        "inputs": {"p": 2},
        "layers": {"a": {"size": 2, "soma": "distance", "transfer": "winner"}},
        "connections": [{"from": "p", "to": "a", "weights": [[-1, 0], [1, 0]]}],
    }
    result = neurosim.train([[0.5, 1]], rule="competitive", network=network, rate=0.5, epochs=1)
    assert result.model.network.connections[0].weights.tolist() == [[-1, 0], [0.75, 0.5]]


@pytest.mark.parametrize("rule", [rule for rule in RULE_CASES if rule not in ("reward", "ica")])
@pytest.mark.parametrize("rows", [[[0.0]], [[3.0, 3.0]] * 5, [[1e200, 0], [-1e200, 1]]])
def test_degenerate_data_gives_finite_weights(rule, rows):
    result = neurosim.train(np.array(rows), rule=rule, epochs=3)
    assert np.isfinite(result.model.network.connections[0].weights).all()
    assert result.train.headline[1] <= 1


LINEAR_NETWORK = {
    "inputs": {"x": 4},
    "layers": {"y": {"size": 3, "transfer": "linear"}},
    "connections": [{"from": "x", "to": "y"}],
}


def build_network(**layer_options):
    return LINEAR_NETWORK | {"layers": {"y": {"size": 3, **layer_options}}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "hebb", "hidden": 4}, "--hidden does not apply to --rule hebb"),
        ({"rule": "hebb", "loss": "squared"}, "--loss does not apply to --rule hebb"),
        ({"rule": "bcm", "task": "classify"}, "--task does not apply to --rule bcm"),
        ({"rule": "kohonen", "sequence": True}, "--sequence does not apply to --rule kohonen"),
        ({"rule": "reward", "transfer": "tanh"}, "--transfer does not apply to --rule reward"),
        ({"rule": "hopfield", "init": "zeros"}, "--init does not apply to --rule hopfield"),
        (
            {"rule": "hopfield", "network": LINEAR_NETWORK},
            "--network does not apply to --rule hopfield",
        ),
        ({"rule": "boltzmann", "association": 9}, "--association does not apply to --rule boltz"),
        ({"grid": "3x3"}, "--grid applies to kohonen, not to backprop"),
        (
            {"rule": "kohonen", "units": 3},
            "applies to hebb, ica, competitive, bcm and boltzmann, not",
        ),
        ({"rule": "kohonen", "grid": "3"}, "grid needs rows and columns, such as 10x10"),
        ({"rule": "kohonen", "grid": "3x0"}, "grid should be rows x columns"),
        ({"rule": "kohonen", "grid": "9999x9999"}, "more than the limit of 20,000,000 neurons"),
        ({"rule": "kohonen", "grid": "2000x2000"}, "4,000,000 outputs for each of 150 rows are"),
        ({"rule": "hebb", "units": 5}, "--units is 5, but at most 4 components"),
        ({"rule": "ica", "units": 5}, "at most 4 sources here, not 5"),
        ({"rule": "ica", "data": "digits"}, "use --units 16 or fewer"),
        ({"rule": "ica", "data": [[1, 2], [2, 4], [4, 8]]}, "the data has 1: use --units 1"),
        ({"rule": "ica", "data": [[3, 3]] * 5}, "for each of 2 sources, but the data has 0$"),
        ({"rule": "hebb", "units": 2, "network": LINEAR_NETWORK}, "--units builds a network"),
        (
            {"rule": "competitive", "network": LINEAR_NETWORK},
            'it needs soma = "distance" and transfer',
        ),
        (
            {"rule": "reward", "network": LINEAR_NETWORK},
            "it needs a weighted sum, logistic or softmax",
        ),
        ({"rule": "reward", "task": "regress", "data": "diabetes"}, "learns classes, but the"),
        (
            {"network": build_network(transfer="winner")},
            'it has transfer = "winner", through which',
        ),
        ({"rule": "delta", "network": build_network(soma="distance")}, 'has soma = "distance"'),
        ({"network": build_network(asynchronous=True)}, "is asynchronous, so it needs ticks"),
        (
            {"network": build_network(stochastic=True)},
            "applies to logistic and softmax, not to step",
        ),
        (
            {"rule": "kohonen", "network": build_network(soma="distance", transfer="winner")},
            "the layer has 3 neurons, but --grid is 10x10",
        ),
        (
            {"rule": "competitive", "backend": "fixed:accumulator=s20/12"},
            "product and accumulator belong to weighted sums",
        ),
    ],
)
def test_unsupported_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        neurosim.train(**{"data": "iris"} | options)


@pytest.mark.parametrize(
    ("rule", "change"),
    [("kohonen", {"grid": "5x4"}), ("hebb", {"units": 3}), ("hopfield", {"synchronous": True})],
)
def test_resume_rejects_topology_options(rule, change):
    data, options = RULE_CASES[rule]
    model = neurosim.train(data, rule=rule, epochs=1, **options).model
    with pytest.raises(InputError, match=f"--resume cannot change {next(iter(change))}"):
        neurosim.train(data, resume=model, **change)


@pytest.mark.parametrize("rule", ["kohonen", "hopfield", "boltzmann"])
def test_resume_rejects_mismatched_network(rule):
    data = RULE_CASES[rule][0]
    model, other_model = (
        neurosim.train(data, rule=name, epochs=0).model for name in (rule, "competitive")
    )
    with pytest.raises(InputError, match="is not that of|has 8 neurons, but --grid is 10x10"):
        neurosim.train(data, resume=replace(model, network=other_model.network, state={}))


def test_parallel_layers_are_summarized_together(cli):
    output = cli("train", "iris", "--rule", "hebb", "--units", 3, "--epochs", 1).out
    assert "network  4 inputs -> 3 linear (3 layers)\n" in output
