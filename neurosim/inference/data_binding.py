"""The mapping of a data set's columns to a model's inputs and targets, as kernel buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.processor import create_input_buffer
from neurosim.backends.pulses import remove_write_faults
from neurosim.backends.spec import Backend
from neurosim.backends.structs import InputBuffer
from neurosim.data import Dataset
from neurosim.model.model import Model
from neurosim.network.graph import Network
from neurosim.network.plan import Plan
from neurosim.network.unrolling import UnrolledNetwork, unroll_network
from neurosim.preprocessing.columns import map_input_columns, map_output_columns


class DataBinding:
    """The plan and backend with which `model` processes each row independently.

    For a sequence model, the network is unrolled: each delay line becomes an input with a column
    per tap. Otherwise the input buffers are views of the data.
    """

    def __init__(self, model: Model, *, learning: bool = False) -> None:
        self.model = model
        self.unrolled: UnrolledNetwork | None = (
            unroll_network(model.network) if model.options.sequence else None
        )
        network = self.unrolled.network if self.unrolled else model.network
        self.plan: Plan = model.rule.plan(network, learning=learning)
        self.backend: Backend = (
            self.unrolled.adapt_backend(model.backend) if self.unrolled else model.backend
        )

    def restore_network(self, trained_network: Network) -> Network:
        """Converts `trained_network` from the plan's topology back to the model's."""
        if self.unrolled:
            return self.unrolled.restore_network(trained_network)
        return self.model.rule.whole(trained_network)

    def has_input_views(self, data: Dataset) -> bool:
        """Returns whether the input buffers are views of the columns of `data`, in their order."""
        if self.unrolled or not (data.columns or self.model.encoder.columns):
            return not self.unrolled
        return all(isinstance(columns, slice) for columns in self._map_columns(data).values())

    def create_input_buffers(self, data: Dataset) -> dict[str, InputBuffer]:
        """Returns a buffer for each input of the plan, with the model's input scaling."""
        scaling = self.model.encoder.inputs
        input_columns = self._map_columns(data)
        if not self.unrolled:
            offsets, gains = scaling.broadcast_to_columns(data.inputs.shape[1])
            return {
                name: create_input_buffer(
                    data.inputs[:, columns], offsets[columns], gains[columns], scaling.limit
                )
                for name, columns in input_columns.items()
            }
        scaled_inputs = data.inputs if scaling.is_identity else scaling.transform(data.inputs)
        series = {name: scaled_inputs[:, columns] for name, columns in input_columns.items()}
        initial_values: dict[str, Any] = dict.fromkeys(series, 0)
        if frozen_layers := self.unrolled.frozen_sources:
            initial_values |= {name: self._get_initial_outputs(name) for name in frozen_layers}
            series |= self._simulate_layers(frozen_layers, series, len(data))
        return {
            name: create_input_buffer(
                delay_line.build_tap_matrix(
                    series[delay_line.source], initial_values[delay_line.source]
                )
            )
            for name, delay_line in self.unrolled.delay_lines.items()
        }

    def create_target_buffers(self, data: Dataset) -> dict[str, InputBuffer]:
        """Returns a buffer for each output layer, or none if there are no targets to learn."""
        if data.targets is None or not self.model.rule.supervised:
            return {}
        encoder = self.model.encoder
        targets = encoder.task.encode_targets(data.targets)
        if encoder.task.kind == "regress":
            offsets, gains = encoder.targets.broadcast_to_columns(targets.shape[1])
        else:  # maps 0 to the negative class's target, and 1 to 1
            gains = 1.0 - np.array(self.model.negative_class_targets)
            offsets = 1 - 1 / gains
        return {
            name: create_input_buffer(targets[:, columns], offsets[columns], gains[columns])
            for name, columns in map_output_columns(self.plan.network).items()
        }

    def _map_columns(self, data: Dataset) -> dict[str, slice | NDArray[np.int64]]:
        """Columns without names are in the order of the training data."""
        return map_input_columns(self.model.network, data.columns or self.model.encoder.columns)

    def _get_initial_outputs(self, layer_name: str) -> Any:
        """Returns the layer's outputs before tick 0, quantized to its activation format."""
        outputs, backend = self.model.network.layers[layer_name].initial_outputs, self.model.backend
        if not backend.is_integer:
            return outputs
        encoding = backend.encoding("activation", layer_name)
        return encoding.quantize_constants(outputs) * encoding.format.step

    def _simulate_layers(
        self, layer_names: Sequence[str], inputs: dict[str, Any], tick_count: int
    ) -> dict[str, Any]:
        """Returns the outputs of the frozen layers `layer_names` at each tick."""
        from neurosim.simulation.simulator import Simulator  # deferred: few models need it

        simulation = Simulator(
            self.model.network,
            backend=remove_write_faults(self.model.backend),
            only=layer_names,
            seed=self.model.options.seed,
            saturate=True,
        ).run(inputs, ticks=tick_count)
        return {name: np.asarray(simulation.signals[name], float) for name in layer_names}
