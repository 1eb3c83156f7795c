"""The compiled state of layers and connections, the forward pass and the weight update."""

from collections.abc import Callable

from neurosim.backends.compiler.lanes import (
    extract_float,
    load_lanes,
    make_float64_vector,
    make_wide_vector,
    reduce_sum,
)
from neurosim.backends.compiler.linking import operation
from neurosim.backends.kernels.async_update import update_next_neuron
from neurosim.backends.kernels.datapath import Datapath, multiply_and_accumulate, read_accumulator
from neurosim.backends.kernels.sampling import Sampler
from neurosim.backends.kernels.transfer_functions import apply_veto
from neurosim.backends.operations import (
    WinnerState,
    add,
    add_weighted,
    adjust,
    sample,
    subtract_distances,
    transfer,
)
from neurosim.backends.structs import ContextStruct, LearningRate, Signal, TransferFunction, Weights


class ConnectionState(ContextStruct):
    """A dense connection into a layer.

    Attributes:
        source: The input or layer output that the connection reads.
        weights: A row per neuron of the target layer, and a column per input.
        learns: Whether `weights` is trainable.
        delta: The target layer's `delta`, if that layer `requires_gradient`.
    """

    source: Signal
    weights: Weights
    learns: bool
    delta: Signal


class LayerState(ContextStruct):
    """The signals, parameters and kernels of one layer.

    Attributes:
        soma: The kernel that computes the sums of `potential`.
        incoming: The weighted connections into the layer, in summation order.
        vetoes: The connections that force neurons off.
        bias: One row, with a column per neuron.
        bias_input: The constant 1, which is the input of every bias.
        potential: The pre-activation value.
        transfer_function: The activation function f.
        output: The activation that other layers read.
        datapath: Set only if the backend has a `product` or an `accumulator` format.
        update_output: Computes `output` from `probability` in a stochastic or asynchronous layer.
        stochastic: Whether the output is sampled.
        asynchronous: Whether only one neuron is updated per tick.
        sampler: The random stream of a stochastic layer.
        probability: f(potential). Unless the layer is stochastic, this is `next_output`.
        next_output: What each neuron outputs once it is updated. Unless the layer is asynchronous,
            this is `output`.
        requires_gradient: Whether this layer or an earlier one learns.
        learns_bias: Whether `bias` is trainable.
        is_output: Whether the layer is an output of the network.
        outgoing: The weighted connections that read `output`.
        target: The desired output. Set only if `is_output`.
        error: The error at the output. Set only if `requires_gradient`.
        delta: The postsynaptic factor of the weight update. Set only if `requires_gradient`.
    """

    soma: Callable[[LayerState], None]
    incoming: list[ConnectionState]
    vetoes: list[ConnectionState]
    bias: Weights
    bias_input: Signal
    potential: Signal
    transfer_function: TransferFunction
    output: Signal
    datapath: Datapath
    update_output: Callable[[LayerState], None]
    stochastic: bool
    asynchronous: bool
    sampler: Sampler
    probability: Signal
    next_output: Signal
    requires_gradient: bool
    learns_bias: bool
    is_output: bool
    outgoing: list[ConnectionState]
    target: Signal
    error: Signal
    delta: Signal


class Net(ContextStruct):
    """The compiled network that a rule's step function receives.

    Attributes:
        layers: All layers, in evaluation order.
        outputs: The output layers.
        rate: The learning rate and momentum.
        loss: The current epoch's total loss so far, which an unsupervised rule accumulates.
    """

    layers: list[LayerState]
    outputs: list[LayerState]
    rate: LearningRate
    loss: float


def compute_exact_sum(layer: LayerState) -> None:
    """The default soma: sums = bias + the sum of weight * source."""
    add(layer.potential, layer.bias, 1)
    for connection in layer.incoming:
        add_weighted(layer.potential, connection.weights, connection.source)


def compute_distance(layer: LayerState) -> None:
    """The `distance` soma: sums = bias - the sum of (source - weight)^2."""
    add(layer.potential, layer.bias, 1)
    for connection in layer.incoming:
        subtract_distances(layer.potential, connection.weights, connection.source)


def compute_serial_sum(layer: LayerState) -> None:
    """The soma of a multiply-accumulate unit, which quantizes each product or each partial sum."""
    datapath, term_index = layer.datapath, 0
    add(datapath.accumulator, layer.bias, 1)
    for connection in layer.incoming:
        multiply_and_accumulate(datapath, connection.weights, connection.source, term_index)
        term_index += connection.source.width
    if datapath.has_accumulator:
        read_accumulator(layer.potential, datapath, term_index)


def sample_and_update_output(layer: LayerState) -> None:
    """The `update_output` kernel."""
    if layer.stochastic:
        sample(layer.next_output, layer.probability, layer.sampler, layer.transfer_function.on_code)
    if layer.asynchronous:
        update_next_neuron(layer.output, layer.next_output)


@operation
def fire_layer(layer: LayerState) -> None:
    """Computes the potential and output = f(potential), and then applies the vetoes."""
    layer.soma(layer)
    transfer(layer.probability, layer.potential, layer.transfer_function)
    if layer.stochastic or layer.asynchronous:
        layer.update_output(layer)  # a function pointer, so that other networks never compile it
    for veto in layer.vetoes:
        apply_veto(layer.output, veto.weights, veto.source, layer.transfer_function.off_code)


def forward(net: Net) -> None:
    """Runs the forward pass, which sets every layer's `potential` and `output`.

    Args:
        net: The network, with the current batch loaded into its inputs.
    """
    for layer in net.layers:
        fire_layer(layer)


def update_layer_weights(layer: LayerState, rate: LearningRate) -> None:
    """weights += rate * delta * source, and bias += rate * delta, where they are trainable."""
    for connection in layer.incoming:
        if connection.learns:
            adjust(connection.weights, layer.delta, connection.source, rate)
    if layer.learns_bias:
        adjust(layer.bias, layer.bias_input, layer.delta, rate)


@operation
def add_to_loss(net: Net, error: Signal) -> None:
    """net.loss += half the sum of error^2, computed in float64. It changes no signal.

    Args:
        net: The network whose loss is reported.
        error: The signal to square, over all rows of the batch.
    """
    zeros = total = make_float64_vector(make_wide_vector(net))
    for row in range(net.context.row_count):
        for column in range(0, error.width, len(zeros)):
            value = load_lanes(error.values, row * error.stride + column, zeros)
            total += value * value
    net.loss += 0.5 * extract_float(reduce_sum(total)) * error.format.step * error.format.step


def add_distances_to_loss(net: Net, winners: WinnerState) -> None:
    """net.loss += half of each row's squared distance to its winner. It changes no signal.

    Args:
        net: The network whose loss is reported.
        winners: The `transfer_function` of a `winner` layer with the `distance` soma.
    """
    for row in range(net.context.row_count):
        net.loss -= 0.5 * winners.winning_sums[row]  # the sum is -|x - w|^2
