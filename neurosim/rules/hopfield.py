"""A Hopfield network: an associative memory in which a cue converges to a stored pattern.

    store    w[j, i] += rate * s[j] * s[i], for j != i
    recall   s[j] = sign(sum of w[j, i] * s[i]), until no neuron changes

s is the state, a vector of -1 and +1, and w the recurrent weights.

Hopfield (1982), "Neural networks and physical systems with emergent collective computational
abilities".
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from neurosim.backends import rng
from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import (
    AsyncUpdateState,
    add,
    add_local_field,
    add_weighted,
    adjust_mutually,
    clear_local_field,
    subtract,
    transfer,
    update_local_field,
    update_until_change,
)
from neurosim.backends.structs import Signal
from neurosim.common.array_fields import FloatArray
from neurosim.network.graph import Network
from neurosim.network.plan import Plan, PlannedLayer, plan_ticks
from neurosim.network.serialization import load_network
from neurosim.neurons import ConnectionState, LayerState, Net, add_to_loss
from neurosim.preprocessing.scaling import Scaling
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.data_defaults import fit_min_max_scaling
from neurosim.rules.unsupervised import EvaluationSample, Measures, Unsupervised
from neurosim.runtime.compiled_network import CompiledNetwork

_MIN_RECALL_OVERLAP = 0.9  # a pattern with at least this overlap counts as recalled


class HopfieldState(Struct):
    cue: ConnectionState
    next_output: Signal
    local_field: Signal  # exact sums, never narrowed
    updates: AsyncUpdateState


def load_cue(layer: LayerState, state: HopfieldState) -> None:
    add_weighted(layer.potential, state.cue.weights, state.cue.source)
    transfer(layer.output, layer.potential, layer.transfer_function)


def compute_next_output(layer: LayerState, state: HopfieldState) -> None:
    layer.soma(layer)
    transfer(state.next_output, layer.potential, layer.transfer_function)


def store_patterns(net: Net, state: HopfieldState) -> None:
    layer = net.outputs[0]
    load_cue(layer, state)
    compute_next_output(layer, state)  # only for the loss: the bits that are not yet stable
    subtract(layer.error, layer.output, state.next_output)
    add_to_loss(net, layer.error)
    adjust_mutually(layer.incoming[0].weights, layer.output, net.rate)


def recall_pattern(net: Net, state: HopfieldState) -> None:
    """Recomputes all potentials after each change of the state."""
    layer, updates = net.outputs[0], state.updates
    load_cue(layer, state)
    updates.update_count, updates.change = 0, 1.0
    while updates.change:
        compute_next_output(layer, state)
        update_until_change(layer.output, state.next_output, updates)


def recall_pattern_incrementally(net: Net, state: HopfieldState) -> None:
    """Equals `recall_pattern` if sums are exact and updates asynchronous, but is faster.

    It adds the changed neuron's contribution to the local field instead of recomputing the sums.
    """
    layer, updates, weights = net.outputs[0], state.updates, net.outputs[0].incoming[0].weights
    load_cue(layer, state)
    add(state.local_field, layer.bias, 1)
    add_weighted(state.local_field, weights, layer.output)
    updates.update_count, updates.change = 0, 1.0
    while updates.change:
        add_local_field(layer.potential, state.local_field)
        transfer(state.next_output, layer.potential, layer.transfer_function)
        update_until_change(layer.output, state.next_output, updates)
        update_local_field(state.local_field, weights, layer.output, updates)
    clear_local_field(state.local_field)


class Hopfield(Unsupervised):
    """Hebbian storage and iterative recall in one recurrent layer, named `state`."""

    title = "a Hopfield memory"
    refuses = (*Unsupervised.refuses, "network", "init")
    keeps = ("synchronous",)
    inference_batch_size = 1  # the number of updates differs between cues
    prediction_label = None
    scores_new_data = False
    picture = "recall"

    synchronous: bool = Field(False, description="Update all neurons at once, not one at a time.")
    sweeps: int = Field(50, ge=1, le=10_000, description="Maximum updates per neuron in a recall.")
    damage: float = Field(0.1, ge=0, le=1, description="Fraction of bits flipped to test recall.")

    def step(self, loss: Loss) -> Kernel:
        return store_patterns

    def answer(self, compiled: CompiledNetwork) -> tuple[Kernel, Struct]:
        recomputes_sums = self.synchronous or compiled.layers["state"].datapath is not None
        kernel = recall_pattern if recomputes_sums else recall_pattern_incrementally
        return kernel, self.prepare(compiled)

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        layer, processor = compiled.layers["state"], compiled.processor
        recurrent, cue = layer.incoming
        layer.incoming = [recurrent]  # the cue applies to the first tick only
        size = layer.output.width
        return HopfieldState(
            cue=cue,
            next_output=processor.create_signal("state.fresh", "activation", "state", size),
            local_field=processor.allocate_signal(Signal, 1, size, 1),
            updates=AsyncUpdateState(
                max_update_count=self.sweeps * size, synchronous=self.synchronous
            ),
        )

    @property
    def pass_count(self) -> int:
        return self.sweeps

    @property
    def usual_epochs(self) -> int:
        return 1

    def default_rate(self, context: LearningRateContext) -> float:
        """Each pattern changes a weight by 1/16: one LSB of s8/4, or one mark1 wiper position."""
        return context.batch_size / 16

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
        return fit_min_max_scaling(values, row_indices, -1)

    def start(self, layer: PlannedLayer, rows: FloatArray, seed: int) -> dict[str, FloatArray]:
        (recurrent, cue), size = layer.incoming, layer.spec.size
        return {recurrent.name: np.zeros((size, size)), cue.name: np.eye(size)}

    def network(self, requirements: NetworkRequirements) -> Network:
        layer = {
            "size": requirements.input_count,
            "transfer": "sign",
            "learn_bias": False,
            "asynchronous": None if self.synchronous else True,
        }
        return load_network(
            {
                "inputs": {"x": requirements.input_count},
                "layers": {"state": layer},
                "connections": [
                    {"from": "state", "to": "state", "delay": 1},
                    {"from": "x", "to": "state", "delay": 0, "learn": False},
                ],
            }
        )

    def check(self, plan: Plan, loss: Loss) -> None:
        """Does nothing, because `self.plan` has validated the topology."""

    def plan(self, network: Network, *, learning: bool) -> Plan:
        self.check_topology(network)
        return plan_ticks(network)

    def corrupt_patterns(self, patterns: FloatArray, seed: int) -> FloatArray:
        """Returns `patterns` with the fraction `damage` of each row's bits flipped."""
        row_count, size = patterns.shape
        ranks = rng.draw_permutations(seed, "damage", range(row_count), size)
        return np.where(ranks < round(self.damage * size), -patterns, patterns)

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        patterns = np.where(sample.inputs >= 0, 1.0, -1.0)
        cues = self.corrupt_patterns(patterns, sample.seed)
        states = np.where(sample.compute_outputs(cues) > 0, 1.0, -1.0)
        overlaps = np.mean(states * patterns, axis=1)
        return float(np.sum((states - patterns) ** 2)) / 2 / len(states), {
            "recalled": float(np.mean(overlaps >= _MIN_RECALL_OVERLAP)),
            "overlap": float(overlaps.mean()),
        }
