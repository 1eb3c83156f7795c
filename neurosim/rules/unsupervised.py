"""`Unsupervised`, the base class of rules that train without targets."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from numpy.typing import NDArray
from pydantic import Field

from neurosim.common import limits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.network.graph import Network
from neurosim.network.layer import Layer
from neurosim.network.plan import Plan, PlannedLayer
from neurosim.network.serialization import load_network
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.target_encoding import UNSUPERVISED_TASK
from neurosim.rules.base import Loss, NetworkRequirements, Rule

UnitCount = Annotated[
    int | None,
    Field(
        ge=1,
        le=limits.MAX_NEURONS,
        description="Number of neurons to train. Default: depends on the rule.",
    ),
]
type Measures = dict[str, float]


@dataclass(frozen=True, eq=False)
class EvaluationSample:
    """A trained network and its outputs on a sample of rows.

    Attributes:
        network: The trained network.
        scaling: The model's input scaling.
        inputs: The scaled rows.
        outputs: The network's outputs for `inputs`.
        compute_outputs: Runs other scaled rows on the same backend.
        seed: The run's seed.
    """

    network: Network
    scaling: Scaling
    inputs: FloatArray
    outputs: FloatArray
    compute_outputs: Callable[[FloatArray], FloatArray]
    seed: int

    @property
    def weights(self) -> FloatArray:
        """The weights of the first connection."""
        weights = self.network.connections[0].weights
        assert weights is not None
        return weights


class Unsupervised(Rule):
    """Base class of rules without targets. A subclass must also implement `measure`.

    Its step reports the training loss with `add_to_loss`.

    Attributes:
        layer_options: The kind of layer that the rule trains, as keys of a network file.
        prediction_label: The column name of predictions, or None if they reconstruct the input.
        scores_new_data: False if the metrics apply only to the training rows.
    """

    supervised = False
    refuses: ClassVar[tuple[str, ...]] = ("loss", "task", "sequence")
    shaped_by: ClassVar[tuple[str, ...]] = ("units",)
    layer_options: ClassVar[dict[str, Any]] = {"transfer": "linear"}
    prediction_label: ClassVar[str | None] = "output"
    scores_new_data: ClassVar[bool] = True

    @abstractmethod
    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        """Evaluates a trained network.

        Args:
            sample: The network, and its inputs and outputs.

        Returns:
            The loss per row, and metrics by name. The first metric is the primary one: higher is
            better, and its maximum is 1.
        """

    def start(self, layer: PlannedLayer, rows: FloatArray, seed: int) -> dict[str, FloatArray]:
        """Computes the initial weights to use without `--init`.

        Args:
            layer: The layer to initialize.
            rows: A sample of the scaled training rows.
            seed: The run's seed.

        Returns:
            Weight matrices by connection name. Other connections get the default initializer.
        """
        return {}

    def predictions(self, outputs: FloatArray, scaling: Scaling) -> NDArray[Any]:
        """Converts the network's outputs to the predictions that `predict` returns.

        Args:
            outputs: The outputs, one row per sample.
            scaling: The input scaling, to return reconstructions in the data's units.
        """
        return outputs if self.prediction_label else scaling.inverse_transform(outputs)

    def build_parallel_layers(self, input_count: int, sizes: dict[str, int]) -> Network:
        """Builds one output layer per entry of `sizes`, each fed by the input and without bias."""
        return load_network(
            {
                "inputs": {"x": input_count},
                "layers": {
                    name: {"size": size, "learn_bias": False, **self.layer_options}
                    for name, size in sizes.items()
                },
                "connections": [{"from": "x", "to": name, "delay": 0} for name in sizes],
                "outputs": list(sizes),
            }
        )

    def check(self, plan: Plan, loss: Loss) -> None:
        if len(plan.layers) > 1:
            raise InputError(
                f"{self.title} trains one layer, but the network has {len(plan.layers)}"
            )
        self.check_parallel_layers(plan)

    def check_topology(self, network: Network) -> None:
        """Raises InputError unless `network` starts with the topology that the rule builds.

        Rules that support no other topology call it, because a model file may be corrupt.
        """
        input_count = sum(network.inputs.values())
        default_network = self.network(NetworkRequirements(input_count, UNSUPERVISED_TASK))
        expected = None if default_network is None else _get_topology(default_network)
        if expected is None or expected != _get_topology(network)[: len(expected)]:
            raise InputError(f"the model's network is not that of {self.title}: train it again")

    def check_parallel_layers(self, plan: Plan) -> None:
        """Raises InputError unless each layer is of the kind that `build_parallel_layers` makes."""
        expected = Layer(size=1, **self.layer_options)
        for layer in plan.layers:
            prefix = f'{self.title} cannot train layer "{layer.name}"'
            if (
                layer.spec.transfer != expected.transfer
                or layer.spec.nonstandard_options != expected.nonstandard_options
            ):
                options = [f'{key} = "{value}"' for key, value in self.layer_options.items()]
                raise InputError(
                    f"{prefix}: it needs {' and '.join(options)}, and no other kind of neuron"
                )
            trainable_sources = [item.source for item in layer.incoming if item.learns]
            has_one_connection = len(layer.incoming) == 1 and not layer.vetoes
            is_fed_by_input = trainable_sources == list(plan.network.inputs)
            if not (layer in plan.outputs and has_one_connection and is_fed_by_input):
                raise InputError(
                    f"{prefix}: it must be an output layer with one trainable connection, "
                    "from the network's only input"
                )


def _get_topology(network: Network) -> list[object]:
    """Returns the input sizes, the layer sizes, and then each connection's endpoints."""
    sizes = {name: layer.size for name, layer in network.layers.items()}
    return [network.inputs, sizes, *((item.source, item.target) for item in network.connections)]
