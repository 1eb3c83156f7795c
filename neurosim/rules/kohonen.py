"""Kohonen's self-organizing map (SOM): the winner and its grid neighbors move towards the input.

    h  = exp(-d^2 / (2 * radius^2))
    w += rate * h * (x - w)

x is the input, w a neuron's weights, and d its grid distance from the winner.

Kohonen (1982), "Self-organized formation of topologically correct feature maps".
"""

import math
import re
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Float64Array, Struct
from neurosim.backends.operations import (
    ConstantSignal,
    Schedule,
    adjust_towards,
    evaluate_schedule,
    publish,
)
from neurosim.backends.tables import EXPONENTIAL_FRACTION_BITS, build_exponential_table
from neurosim.common import limits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.network.graph import Network
from neurosim.network.plan import Plan, PlannedLayer
from neurosim.neurons import Net
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.competitive import CompetitiveState, VectorQuantizer, select_winners
from neurosim.rules.data_defaults import select_random_rows
from neurosim.rules.unsupervised import EvaluationSample, Measures
from neurosim.runtime.compiled_network import CompiledNetwork

_TABLE_RESOLUTION = 256  # entries of the exp(-v) table per unit of v
_CUTOFF_INDEX = 1152  # the last nonzero entry, at d = 3 * radius


class KohonenState(CompetitiveState):
    radius_schedule: Schedule
    height: int
    width: int
    exponential_table: Float64Array  # exp(-index / _TABLE_RESOLUTION), then one 0
    neighborhood: ConstantSignal  # h


def update_neighborhoods(net: Net, state: KohonenState) -> None:
    select_winners(net, state)
    radius = evaluate_schedule(state.radius_schedule, net.context.step_index)
    h, index = state.neighborhood.real_values, 0
    table_scale = _TABLE_RESOLUTION / (2.0 * radius * radius)
    for row in range(net.context.row_count):
        winner_y, winner_x = divmod(state.winner_state.winners[row], state.width)
        for dy in range(-winner_y, state.height - winner_y):
            for dx in range(-winner_x, state.width - winner_x):
                table_index = int(min((dx * dx + dy * dy) * table_scale + 0.5, _CUTOFF_INDEX + 1))
                h[index] = state.exponential_table[table_index]
                index += 1
    publish(state.neighborhood)
    connection = net.outputs[0].incoming[0]
    adjust_towards(connection.weights, state.neighborhood, connection.source, net.rate)


def _parse_grid(value: Any) -> tuple[int, int]:
    """Parses "10x10", "10,10" or a pair of integers into (height, width)."""
    sides = re.split("[xX,]", value) if isinstance(value, str) else np.ravel(value).tolist()
    are_integers = all(re.fullmatch(r"\s*[1-9][0-9]{0,8}\s*", str(side)) for side in sides)
    if len(sides) > 2 or not are_integers:
        raise ValueError(f"should be rows x columns, such as 10x10 or 1x20, not {value!r}")
    if len(sides) < 2:
        raise ValueError(
            f"needs rows and columns, such as 10x10, or 1x20 for a chain, not {value!r}"
        )
    height, width = map(int, sides)
    if height * width > limits.MAX_NEURONS:
        raise ValueError(f"has more than the limit of {limits.MAX_NEURONS:,} neurons")
    return height, width


class Kohonen(VectorQuantizer):
    """A SOM on a rectangular grid, with a Gaussian neighborhood whose radius decays."""

    title = "a Kohonen map"
    shaped_by = ()
    keeps = ("grid",)
    picture = "map"

    grid: Annotated[tuple[int, int], BeforeValidator(_parse_grid)] = Field(
        (10, 10), description="Rows and columns of the map. Default: 10x10."
    )
    radius: float | None = Field(
        None,
        ge=0.01,
        le=2**20,
        description="Initial neighborhood radius. Default: half the grid's longer side.",
    )
    final_radius: float = Field(0.4, ge=0.01, le=2**20, description="Final neighborhood radius.")

    def step(self, loss: Loss) -> Kernel:
        return update_neighborhoods

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        ((name, layer),) = compiled.layers.items()
        height, width = self.grid
        rate_schedule = self.create_rate_schedule(compiled, 100 * height * width)
        radius_schedule = Schedule(
            initial=self.radius or max(height / 2, width / 2, self.final_radius),
            final=self.final_radius,
            row_count=rate_schedule.row_count,
        )
        entries = build_exponential_table(12).entries[::-1][: _CUTOFF_INDEX + 1]
        return KohonenState(
            rate_schedule=rate_schedule,
            winner_state=layer.transfer_function,
            radius_schedule=radius_schedule,
            height=height,
            width=width,
            exponential_table=np.append(entries / 2**EXPONENTIAL_FRACTION_BITS, 0.0),
            neighborhood=compiled.processor.create_constant_signal(
                f"{name}.neighbourhood", "activation", name, height * width
            ),
        )

    def default_rate(self, context: LearningRateContext) -> float:
        return 0.5

    def start(self, layer: PlannedLayer, rows: FloatArray, seed: int) -> dict[str, FloatArray]:
        name = layer.incoming[0].name
        return {name: select_random_rows(rows, layer.spec.size, seed, name)}

    def network(self, requirements: NetworkRequirements) -> Network:
        return self.build_parallel_layers(requirements.input_count, {"y": math.prod(self.grid)})

    def check(self, plan: Plan, loss: Loss) -> None:
        super().check(plan, loss)
        size, (height, width) = plan.layers[0].spec.size, self.grid
        if size != height * width:
            raise InputError(
                f"the layer has {format_count(size, 'neuron')}, but --grid is {height}x{width}"
            )

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        """Adds the fraction of rows whose two nearest units are not adjacent on the grid."""
        loss, measures = super().measure(sample)
        winners, centroids = np.argmax(sample.outputs, axis=1), sample.weights
        distances = np.sum(centroids**2, axis=1) - 2 * sample.inputs @ centroids.T  # less |x|^2
        distances[np.arange(len(winners)), winners] = np.inf
        coordinates = np.divmod([winners, np.argmin(distances, axis=1)], self.grid[1])
        grid_distances = np.abs(np.diff(coordinates, axis=1)).max(axis=(0, 1))
        return loss, measures | {"topographic_error": float(np.mean(grid_distances > 1))}
