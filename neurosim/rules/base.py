"""`Rule`, the base class of all learning rules, and the arguments of its hooks."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.common.errors import InputError
from neurosim.network.graph import Network
from neurosim.network.layer import Transfer
from neurosim.network.plan import Plan, plan_patterns
from neurosim.neurons import forward
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.target_encoding import Task
from neurosim.runtime.compiled_network import CompiledNetwork, TrainingRequirements

Loss = Literal["squared", "cross-entropy"]  # not a `type` alias: the CLI reads it with get_args


@dataclass(frozen=True)
class LearningRateContext:
    """What a default learning rate may depend on. The backend is deliberately excluded.

    Attributes:
        plan: The network to train.
        loss: The loss function.
        batch_size: Rows per weight update.
        get_input_power: Returns the mean of |x|^2 over the training rows.
        presentation_count: Training rows times epochs.
    """

    plan: Plan
    loss: Loss
    batch_size: int
    get_input_power: Callable[[], float]
    presentation_count: int = 1


@dataclass(frozen=True)
class NetworkRequirements:
    """What `Rule.network` builds a network from.

    Attributes:
        input_count: The number of input columns.
        task: The kind of task, and its number of output neurons.
        hidden_sizes: The layer sizes from `--hidden`.
    """

    input_count: int
    task: Task
    hidden_sizes: tuple[int, ...] = ()


class Rule(BaseModel):
    """Base class of learning rules. A subclass must implement `step` and `default_rate`.

    The pydantic fields of a subclass become options of `train` and of the command line.

    Attributes:
        title: The rule's name in messages.
        supervised: False in subclasses of `Unsupervised`.
        trains_hidden_layers: Whether it backpropagates through transfer function derivatives.
        batch: The default training batch size.
        inference_batch_size: The maximum batch size for prediction.
        class_transfer: The default output transfer function for classification.
        regression_transfer: The default output transfer function for regression.
        loss_uses_potential: Whether the loss compares the potential, not the output, with the
            targets. Class targets are then -1 and +1.
        stops_at_zero_loss: Whether training ends after an epoch without errors.
        refuses: Common options that are an error with this rule.
        shaped_by: Options, common or rule-specific, that determine what `network` builds.
        keeps: Other rule-specific options that `--resume` cannot change.
        picture: The plot beside the learning curve: a key of `reports.rule_plots.PICTURES`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    title: ClassVar[str]
    supervised: ClassVar[bool] = True
    trains_hidden_layers: ClassVar[bool] = False
    batch: ClassVar[int] = 1
    inference_batch_size: ClassVar[int] = 32
    class_transfer: ClassVar[Transfer] = "logistic"
    regression_transfer: ClassVar[Transfer] = "linear"
    loss_uses_potential: ClassVar[bool] = False
    stops_at_zero_loss: ClassVar[bool] = False
    refuses: ClassVar[tuple[str, ...]] = ()
    shaped_by: ClassVar[tuple[str, ...]] = ()
    keeps: ClassVar[tuple[str, ...]] = ()
    picture: ClassVar[str | None] = None

    # Training.

    @abstractmethod
    def step(self, loss: Loss) -> Kernel:
        """Selects the kernel that trains on one batch.

        Args:
            loss: The loss function.

        Returns:
            A function of the `Net` and, optionally, of the struct that `prepare` returns.
        """

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        """Allocates the signals and weights that the step needs besides the network's.

        Args:
            compiled: The network. Its `processor` allocates signals and weights.

        Returns:
            The rule's state, which the step receives as its second argument.
        """
        return Struct()

    @property
    def uses_division(self) -> bool:
        """Whether the step calls `divide`, for which the integer types must be sized."""
        return False

    @property
    def pass_count(self) -> int:
        """Estimated passes over the weights per row. It bounds the time to respond to Ctrl-C."""
        return 1

    def learning(self, requirements: TrainingRequirements) -> TrainingRequirements:
        """Declares additional learning rates and integer factors, so that no sum overflows.

        Args:
            requirements: The requirements that follow from the common options.

        Returns:
            `requirements`, with `other_rates` and `multiplier` set if the step needs them.
        """
        return requirements

    # Defaults.

    @abstractmethod
    def default_rate(self, context: LearningRateContext) -> float:
        """Returns the learning rate to use without `--rate`.

        Args:
            context: The network, loss, batch size and input statistics.
        """

    @property
    def usual_epochs(self) -> int | None:
        """The default number of epochs, or None to derive it from the size of the data."""
        return None

    def settled(self, row_count: int, column_count: int) -> Self:
        """Returns the rule with its data-dependent defaults resolved.

        Args:
            row_count: The number of training rows.
            column_count: The number of input columns.
        """
        return self

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling | None:
        """Fits the input scaling to use without `--scale`.

        Args:
            values: The unscaled inputs, one row per sample.
            row_indices: The indices of the training rows in `values`.

        Returns:
            The scaling, or None for the data's default.
        """
        return None

    # The network.

    def network(self, requirements: NetworkRequirements) -> Network | None:
        """Builds the rule's default network.

        Args:
            requirements: The input count, the task and the hidden layer sizes.

        Returns:
            A network without weights, or None to build one from `--hidden` and related options.
        """
        return None

    def check(self, plan: Plan, loss: Loss) -> None:
        """Validates the network and the loss function.

        Args:
            plan: The network to train.
            loss: The loss function.

        Raises:
            InputError: The rule cannot train this network with this loss.
        """
        for layer in plan.layers:
            if layer.learns and layer not in plan.outputs:
                raise InputError(
                    f'{self.title} trains output layers only, but hidden layer "{layer.name}" '
                    "is trainable: use --rule backprop, or freeze it with learn = false on its "
                    "connections and learn_bias = false"
                )
            if layer.learns and not layer.spec.is_standard:
                raise InputError(
                    f'{self.title} cannot train layer "{layer.name}", '
                    f"which has {layer.spec.nonstandard_options[0]}"
                )
        if loss != "squared":
            raise InputError(f"--loss {loss} applies to backprop, not to {self.title}")

    def plan(self, network: Network, *, learning: bool) -> Plan:
        """Plans the evaluation order of the layers for one row.

        Args:
            network: The model's network.
            learning: True for training. For inference, stochastic layers output probabilities.

        Raises:
            InputError: A layer is asynchronous.
        """
        for name, layer in network.layers.items():
            if layer.asynchronous:
                raise InputError(
                    f'layer "{name}" is asynchronous, so it needs ticks: run it with simulate'
                )
        if not learning and any(layer.stochastic for layer in network.layers.values()):
            deterministic_layers = {
                name: layer.model_copy(update={"stochastic": None})
                for name, layer in network.layers.items()
            }
            network = network.model_copy(update={"layers": deterministic_layers})
        return plan_patterns(network)

    def whole(self, network: Network) -> Network:
        """Returns the model's complete network, such as one with copies of tied weights.

        Args:
            network: The trained subnetwork that `plan` selected.
        """
        return network

    # Inference.

    def answer(self, compiled: CompiledNetwork) -> tuple[Kernel, Struct]:
        """Selects the inference kernel.

        Args:
            compiled: The network, compiled for inference.

        Returns:
            The kernel that computes the outputs of one batch, and its second argument.
        """
        return forward, Struct()
