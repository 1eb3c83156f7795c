"""The circuits view. The page holds the network and its input rows, so nothing here has state."""

import json
import tempfile
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat

from neurosim.api.simulate import simulate
from neurosim.api.study_arguments import format_command_line
from neurosim.backends.spec import parse_backend_string
from neurosim.common.errors import InputError, validate_model
from neurosim.logic.examples import copy_example
from neurosim.network.graph import NETWORK_FILE_KEYS, Network
from neurosim.network.serialization import NETWORK_FILE_SUFFIXES, load_network
from neurosim.playground import limits
from neurosim.playground.data_sources import SessionFiles, format_csv
from neurosim.playground.downloads import build_export_archive
from neurosim.playground.encoding import Reply, encode_file
from neurosim.preprocessing.columns import get_column_names, get_consecutive_slices
from neurosim.simulation.stimulus import load_simulation_target

_NETWORK_FILE, _INPUT_FILE = "circuit.json", "inputs.csv"
_WINDOW_TICKS = 64


def open_example(name: str) -> Reply:
    """Returns an example's network and input rows."""
    with tempfile.TemporaryDirectory() as directory:
        paths = {path.suffix: path for path in copy_example(name, directory)}
        network = load_network(paths[".toml"])
        rows = load_simulation_target(network).load_rows(paths.get(".csv"))
    return {"network": _expand_network(network), "rows": rows}


def open_network_file(files: SessionFiles, name: str, content: bytes) -> Reply:
    """Returns an uploaded network. It has a directory of its own, so it reaches no edge list."""
    limits.check_limit(name, len(content), "bytes", limits.MAX_NETWORK_FILE_BYTES)
    network = load_network(files.write_file("network", name, content, NETWORK_FILE_SUFFIXES))
    _check_size(network)
    return {"network": _expand_network(network), "rows": []}


class CircuitState(BaseModel):
    """A network as the page has edited it, with one row of inputs for each tick so far."""

    network: dict[str, Any]
    rows: list[list[FiniteFloat]]
    backend: str


class Circuit:
    """A validated `CircuitState`."""

    def __init__(self, state: CircuitState) -> None:
        definition, rows = state.network, state.rows
        size = len(json.dumps(definition))
        limits.check_limit("the network", size, "bytes", limits.MAX_NETWORK_FILE_BYTES)
        # Not `load_network`, which would read a `synapses` value as a path.
        self.network = validate_model(Network, definition, "network", NETWORK_FILE_KEYS)
        _check_size(self.network)
        limits.check_limit("the run", len(rows), "ticks", limits.MAX_TICKS)
        self.rows, self.backend = rows, parse_backend_string(state.backend)
        self.input_count = sum(self.network.inputs.values())
        if any(len(row) != self.input_count for row in rows):
            raise InputError(f"each input row must have {self.input_count} values")

    def build_frame(self) -> Reply:
        """Simulates from tick 0, so an edit applies to the whole waveform."""
        inputs = None
        if self.rows and self.input_count:
            table, columns = np.array(self.rows), get_consecutive_slices(self.network.inputs)
            inputs = {name: table[:, each] for name, each in columns.items()}
        probes = [f"{name}.potential" for name in self.network.layers]
        run = simulate(
            self.network, inputs, ticks=len(self.rows), backend=self.backend, probe=probes
        )
        return {
            "network": _expand_network(self.network),
            "tickCount": len(self.rows),
            "firstTick": max(len(self.rows) - _WINDOW_TICKS, 0),
            "signals": {name: values[-_WINDOW_TICKS:] for name, values in run.signals.items()},
        }

    def format_command(self) -> Reply:
        input_file = _INPUT_FILE if self.rows and self.input_count else None
        options = {"input": input_file, "ticks": len(self.rows), "backend": self.backend}
        command = format_command_line("simulate", [_NETWORK_FILE], **options)
        return {"command": command, "note": 'Download its files with "Network" and "Inputs".'}

    def build_download(self, target: str) -> Reply:
        """`target` is "network", "data" for the input rows, or a target of `export`."""
        if target == "network":
            return encode_file(_NETWORK_FILE, json.dumps(self.network.to_json(), indent=1).encode())
        if target == "data":
            inputs = self.network.inputs.items()
            header = [column for name, size in inputs for column in get_column_names(name, size)]
            return encode_file(_INPUT_FILE, format_csv(header, self.rows).encode())
        return build_export_archive(self.network, self.backend, target)


def _check_size(network: Network) -> None:
    neuron_count = sum(map(network.get_size, [*network.inputs, *network.layers]))
    delays = [delay for connection in network.connections for delay in connection.delays]
    limits.check_limit("the circuit", neuron_count, "neurons", limits.MAX_CIRCUIT_NEURONS)
    limits.check_limit("the circuit", len(delays), "connections", limits.MAX_CIRCUIT_CONNECTIONS)
    limits.check_limit("a delay", max(delays, default=0), "ticks", limits.MAX_CIRCUIT_DELAY)


def _expand_network(network: Network) -> Reply:
    """Returns the form that the page edits: dense, one delay per connection, all thresholds."""
    for index, connection in enumerate(network.connections):
        if connection.weights is None and connection.synapses is None:
            raise InputError(f"connections[{index}] has no weights, which a circuit needs")
    dense = network.to_dense()
    layers = {
        name: layer.model_copy(update={"bias": None, "threshold": 0.0 - layer.biases})
        for name, layer in dense.layers.items()
    }
    connections = tuple(connection for _, connection in dense.split_by_delay())
    return dense.model_copy(update={"layers": layers, "connections": connections}).to_json()
