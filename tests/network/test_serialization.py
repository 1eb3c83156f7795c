"""The input forms of a network, and the error messages for invalid networks."""

import copy
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from neurosim import InputError, Simulator, inspect, load_network, simulate
from neurosim.network.builder import NetworkBuilder
from neurosim.reports.text.inspection import format_inspection

EDGES = [[0, 1, 0.5, 0], [0, 0, -2, 4], [2, 1, 3, 1]]
WEIGHTS, DELAYS = np.array([[-2, 0, 0], [0.5, 0, 3]]), np.array([[4, 0, 0], [0, 0, 1]])
COLUMNS = dict(zip(["from", "to", "weight", "delay"], np.transpose(EDGES), strict=True))
TOML = """
outputs = ["y"]
inputs = { x = 2 }
[layers.h]
size = 2
threshold = [0.5, -1.5]
initial = 1
[layers.y]
size = 1
transfer = "logistic"
beta = 2
[[connections]]
from = "x"
to = "h"
weights = [[1, 1], [-1, -1]]
delay = [0, 2]
[[connections]]
from = "h"
to = "y"
synapses = [[0, 0, 1.5, 3], [1, 0, -1, 0]]
[[connections]]
from = "y"
to = "h"
weights = [[1], [0]]
veto = true
"""


def build_network(source="x", target="y", size=2, **fields):
    return NetworkBuilder(x=3).layer("y", size).connect(source, target, **fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"synapses": EDGES[::-1]},
        {"synapses": COLUMNS},
        {"synapses": pd.DataFrame(COLUMNS)},
        {"weights": sparse.csr_array(WEIGHTS), "delay": sparse.csr_array(DELAYS)},
        {"weights": sparse.coo_matrix(WEIGHTS), "delay": sparse.lil_matrix(DELAYS)},
        {"weights": sparse.csc_array(WEIGHTS), "delay": DELAYS},
    ],
)
def test_sparse_input_forms_are_equivalent(fields):
    network = build_network(**fields).build()
    assert network.to_json()["connections"][0]["synapses"] == EDGES
    assert "[[0, 1, 0.5, 0], " in json.dumps(network.to_json())
    assert load_network(json.loads(json.dumps(inspect(network).to_json()["network"]))) == network
    assert "0: 0.5 @0, 2: 3 @1" in format_inspection(inspect(network))


def test_connection_delay_applies_to_synapses_without_one():
    for fields in ({"synapses": [[2, 1, 3]]}, {"weights": sparse.csr_array(WEIGHTS == 3) * 3}):
        for delay, expected in (({}, [1]), ({"delay": 0}, [0]), ({"delay": [5, 2]}, [2, 5])):
            synapses = build_network(**fields, **delay).build().connections[0].synapses
            assert synapses.to_rows() == [[2, 1, 3, ticks] for ticks in expected]


def test_sparse_matrix_argument_is_not_modified():
    weights = sparse.csc_array(WEIGHTS)
    build_network(weights=weights, delay=DELAYS).build()
    weights.data *= 2
    assert weights.indices.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        "from,to,weight,delay\n0,1,0.5,0\n0,0,-2,4\n2,1,3,1\n",
        "\ufeff0,1,0.5,0\r\n0,0,-2,4\r\n2,1,3,1\r\n",
        "Delay;To;From;Weight;Note\n0;1;0;0,5;a\n4;0;0;-2;\n1;1;2;3;b\n",
    ],
)
def test_edge_list_path_is_relative_to_the_network_file(text, tmp_path):
    (tmp_path / "edges.csv").write_bytes(text.encode())
    (tmp_path / "net.json").write_text(json.dumps(build_network(synapses="edges.csv")))
    assert load_network(tmp_path / "net.json").connections[0].synapses.to_rows() == EDGES
    (tmp_path / "net.json").write_text(
        json.dumps(build_network(synapses=str(tmp_path / "edges.csv")))
    )
    with pytest.raises(InputError, match="must be a file in the network's directory"):
        load_network(tmp_path / "net.json")


def test_names_are_unicode_normalized(tmp_path):
    text = TOML.replace("layers.h", 'layers."e\u0301"').replace('"h"', '"\xe9"')
    (tmp_path / "net.toml").write_text(text, encoding="utf-8")
    assert list(load_network(tmp_path / "net.toml").layers) == ["\xe9", "y"]


def build_huge_network(**fields):
    return NetworkBuilder().layer("y", 10**6).connect("y", "y", **fields)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (build_network("y", weights=np.eye(2), delay=0), "the loop y -> y has no delay"),
        (build_network("y", synapses=[[0, 1, 1, 0]]), "the loop y -> y has no delay"),
        (build_network(delay=-1), "connections[0].delay is -1, but a delay must be an integer"),
        (build_network(delay=1.5), "connections[0].delay is 1.5, but"),
        (build_network(delay=10**9), "0 to 1,000,000"),
        (build_network(synapses=[[0, 0, 1, 1], [0, 1, 1, 0.5]]), '"delay" = 0.5 in synapse 1'),
        (build_network(synapses=[[0, 0, 1, -2]]), '"delay" = -2 in synapse 0'),
        (build_network(synapses=[[-1, 0, 1]]), '"from" = -1 in synapse 0'),
        (
            build_network(synapses=[[0, 2, 1]]),
            '"to" = 2, but layer "y" has 2 neurons, indexed from 0',
        ),
        (build_network(synapses=[[0, 1, 1], [0, 1, 2]]), "from 0 to 1 that is listed twice"),
        (build_network(synapses=[[0, 1, np.inf]]), "has a weight that is not finite"),
        (build_network(synapses=[[0, 1]]), "should be rows of [from, to, weight]"),
        (build_network(synapses={"form": [0], "to": [0], "weight": 1}), 'did you mean "from"'),
        (
            build_network(synapses={"from": [0], "to": [0], "weight": 1, "ms": 2}),
            '"ms" and no "delay"',
        ),
        (build_network(synapses=EDGES, delay=2), "and the connection also sets delay"),
        (build_network(synapses=EDGES, weights=WEIGHTS), "has both weights and synapses"),
        (build_network(synapses=EDGES, learn=True), "connections[0] is sparse, so it cannot learn"),
        (build_network(synapses="absent.csv"), "connections[0].synapses: "),
        (
            build_network(weights=sparse.csr_array(WEIGHTS.T)),
            'has 3 rows, but layer "y" has 2 neurons',
        ),
        (
            build_network(weights=sparse.csr_array(WEIGHTS), delay=DELAYS.T),
            "its delays have (3, 2)",
        ),
        (build_network("xx"), 'connections[0].from names no input or layer "xx"; did you mean "x"'),
        (build_network(), "connections[0] has no weights; only train can initialize them"),
        (build_network(size=0), "layers.y.size should be greater than or equal to 1"),
        (build_network(size=10**12), "layers.y.size should be less than or equal to 20000000"),
        (build_huge_network(), "1,000,000,000,000 dense synapses; the limit is 200,000,000"),
        (
            build_huge_network(weights=sparse.eye_array(10**6), delay=10**4),
            "the delays would buffer",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_network_error_names_the_cause(network, message):
    with pytest.raises(InputError) as error_info:
        Simulator(network)
    assert message in str(error_info.value)


def test_densifying_past_the_limit_is_rejected():
    with pytest.raises(
        InputError, match=r"connections\[0\].* would have to be converted to .* dense"
    ):
        Simulator(build_huge_network(synapses=EDGES[1:]), backend="fixed:accumulator=s32/16")


def test_sparse_weight_outside_its_format_is_rejected():
    with pytest.raises(InputError, match=r"synapses has a weight of 3, outside s8/6.*weight=s8/5"):
        Simulator(build_network(synapses=EDGES), backend="fixed:s8/6")


def test_missing_input_column_is_rejected():
    with pytest.raises(InputError, match=r'no column for the input "x\[2\]"'):
        simulate(build_network(weights=WEIGHTS), [[0, 1]])


def assert_runs_or_raises_readable_error(path):
    try:
        network = load_network(path)
        format_inspection(inspect(network))
        if max(map(network.get_size, [*network.inputs, *network.layers])) < 1000:
            assert len(simulate(network, ticks=3).ticks) == 3
    except InputError as error:
        assert str(error).isprintable()
        assert len(str(error)) < 600
        assert not any(word in str(error) for word in ("pydantic", "numpy", "Traceback"))


def iter_key_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_key_paths(item, (*path, key))


KEY_NAMES = [
    "x",
    "y",
    "h",
    "size",
    "synapses",
    "weights",
    "delay",
    "from",
    "to",
    "weight",
    "",
    "\x1b\0",
]
arbitrary_values = st.recursive(
    st.sampled_from(
        [None, True, 0, 1, -1, 2, 0.5, 10**30, 1e308, np.nan, np.inf, "a" * 999, *KEY_NAMES]
    ),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEY_NAMES), inner),
    max_leaves=6,
)


@settings(max_examples=600)
@given(
    st.sampled_from([*iter_key_paths(tomllib.loads(TOML))]),
    arbitrary_values,
    st.sampled_from([None, *KEY_NAMES]),
)
def test_arbitrary_values_run_or_raise_readable_errors(tmp_path, key_path, value, key):
    """Replaces the value at `key_path`, or adds `key` as its sibling."""
    container = root = [copy.deepcopy(tomllib.loads(TOML))]
    *parent_keys, last_key = (0, *key_path)
    for parent_key in parent_keys:
        container = container[parent_key]
    container[key if key is not None and isinstance(container, dict) else last_key] = value
    (tmp_path / "net.json").write_text(json.dumps(root[0]))
    assert_runs_or_raises_readable_error(tmp_path / "net.json")


@settings(max_examples=400)
@given(st.sampled_from(["net.toml", "net.json", "edges.csv"]), st.data())
def test_corrupted_files_run_or_raise_readable_errors(tmp_path, name, data):
    definition = tomllib.loads(TOML)
    definition["connections"][1]["synapses"] = "edges.csv"
    files = {"net.toml": TOML, "net.json": json.dumps(definition)}
    files["edges.csv"] = "from,to,weight,delay\n0,0,1.5,3\n1,0,-1,0\n"
    for file, text in files.items():
        Path(tmp_path, file).write_text(text)
    original = files[name].encode()
    start = data.draw(st.integers(0, len(original)))
    end = start + data.draw(st.sampled_from([0, 1, 2, 9, 999]))
    patch = data.draw(st.binary(max_size=2) | st.text('[]{}",.-=09e\n', max_size=3).map(str.encode))
    (tmp_path / name).write_bytes(original[:start] + patch + original[end:])
    assert_runs_or_raises_readable_error(tmp_path / name.replace("edges.csv", "net.json"))
