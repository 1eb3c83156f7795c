"""Plain Hebbian learning, without the normalization of Oja's rule in `hebb.py`.

    y  = w . x
    w += rate * y * x

w turns towards the first principal component of x, and its length grows without bound.

Hebb (1949), "The Organization of Behavior".
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.operations import adjust
from neurosim.common.array_fields import FloatArray
from neurosim.network.graph import Network
from neurosim.network.plan import PlannedLayer
from neurosim.neurons import Net, add_to_loss, forward
from neurosim.preprocessing.scaling import Scaling
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.data_defaults import fit_centered_scaling, select_random_rows
from neurosim.rules.hebb import Hebb
from neurosim.rules.unsupervised import EvaluationSample, Measures, Unsupervised

_MAX_LOG_GROWTH = 2.0  # of the weights' length in a run at the default learning rate


def apply_plain_hebb(net: Net) -> None:
    forward(net)
    layer = net.outputs[0]
    adjust(layer.incoming[0].weights, layer.output, layer.incoming[0].source, net.rate)
    add_to_loss(net, layer.output)


class PlainHebb(Unsupervised):
    """Hebb's postulate on one linear neuron."""

    title = "plain Hebbian learning"
    prediction_label = "component"
    picture = "components"

    def step(self, loss: Loss) -> Kernel:
        return apply_plain_hebb

    @property
    def usual_epochs(self) -> int:
        return 5

    def default_rate(self, context: LearningRateContext) -> float:
        """The length grows by at most exp(rate * |x|^2) per update, so this keeps it finite."""
        update_count = max(context.presentation_count / context.batch_size, 1)
        return _MAX_LOG_GROWTH / update_count / (context.get_input_power() or 1.0)

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
        return fit_centered_scaling(values, row_indices)

    def start(self, layer: PlannedLayer, rows: FloatArray, seed: int) -> dict[str, FloatArray]:
        """Starts at a random row, since a short run barely moves weights orthogonal to the data."""
        name = layer.incoming[0].name
        return {name: select_random_rows(rows, layer.spec.size, seed, name)}

    def network(self, requirements: NetworkRequirements) -> Network:
        return self.build_parallel_layers(requirements.input_count, {"y": 1})

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        """The loss is y^2 / 2, which this rule increases."""
        measures = Hebb().measure(sample)[1]
        loss = float(np.sum(sample.outputs**2)) / 2 / len(sample.outputs)
        return loss, {name: measures[name] for name in ("cosine", "length")}
