"""The network that `train` generates when the user specifies none."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from neurosim.common import limits
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import Dataset
from neurosim.model.plugboard import DEFAULT_WIRE_COUNT, generate_plugboard
from neurosim.network.graph import Network
from neurosim.network.layer import THRESHOLD_TRANSFERS, Transfer
from neurosim.network.serialization import load_network
from neurosim.preprocessing.target_encoding import Task
from neurosim.rules import Rule
from neurosim.rules.base import Loss

_TUNED_HIDDEN_SIZE = 32
# The default hidden layer of a sigmoidal network, as (size, transfer function). In a regression,
# zero-centred activations fit a curve much sooner, and fewer neurons accumulate less weight
# quantization error.
_DEFAULT_HIDDEN_LAYER: dict[str, tuple[int, Transfer]] = {
    "classify": (32, "logistic"),
    "regress": (16, "tanh"),
}
MARK1_RETINA_SIZE = (20, 20)
MARK1_ASSOCIATION_UNIT_COUNT = 512
MARK1_RESPONSE_UNIT_COUNT = 8
_MARK1_MAX_WIRE_COUNT = 30  # more would connect some photocell to over 40 units
_MARK1_THRESHOLD = 1.5


def _parse_layer_sizes(value: Any) -> Any:
    items = value.split(",") if isinstance(value, str) else value
    items = list(items) if hasattr(items, "__iter__") else [items]
    return () if [str(item).strip() for item in items] in (["0"], ["none"], [""]) else items


def _parse_image_size(value: Any) -> Any:
    dimensions = str(value).lower().split("x") if isinstance(value, str | int) else value
    if not hasattr(dimensions, "__len__") or len(dimensions) not in (1, 2):
        raise ValueError(f"should be a height and a width, such as 20x20, not {value!r}")
    return dimensions[0], dimensions[-1]


ImageDimension = Annotated[int, Field(ge=1, le=4096)]
RetinaSize = Annotated[tuple[ImageDimension, ImageDimension], BeforeValidator(_parse_image_size)]
LayerSizes = Annotated[tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(_parse_layer_sizes)]


class Architecture(BaseModel):
    """The options that define a generated network."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    hidden: LayerSizes | None = Field(
        None,
        description="Hidden layer sizes, such as 32,16, or 0 for none. Default for backprop: 32.",
    )
    transfer: Transfer | None = Field(
        None,
        description="Transfer (activation) function of the hidden layers, or of the only layer.",
    )
    output_transfer: Transfer | None = Field(
        None, description="Transfer function of the output layer. Default: by rule and task."
    )
    association: int | None = Field(
        None,
        ge=1,
        le=limits.MAX_NEURONS,
        description="Number of Rosenblatt's association units: a frozen first layer with random "
        "connections. The default rule is then perceptron.",
    )
    machine: Literal["mark1"] | None = Field(
        None, description="Use the Mark I's architecture: 400 photocells, 512 association units."
    )
    retina: RetinaSize | None = Field(
        None, description="Resize image files to this height and width, such as 20x20."
    )
    wires: int | None = Field(
        None,
        ge=1,
        description="Photocells per association unit. Default: 20, or all if there are fewer.",
    )
    inhibitory: int | None = Field(
        None,
        ge=0,
        description="Inhibitory wires per association unit. Default: each with probability 0.5.",
    )
    association_threshold: float | None = Field(
        None,
        description="Excitation minus inhibition at which an association unit fires. "
        "Default: random per unit.",
    )

    @property
    def image_size(self) -> tuple[int, int] | None:
        """The height and width to which image files are resized, if any."""
        return self.retina or (MARK1_RETINA_SIZE if self.machine else None)

    @model_validator(mode="before")
    @classmethod
    def _apply_perceptron_defaults(cls, values: Any) -> Any:
        """With association units, `TrainOptions` defaults to Rosenblatt's rule and zero weights."""
        has_association_units = values.get("association") or values.get("machine")
        has_hidden = values.get("hidden") is not None and _parse_layer_sizes(values["hidden"])
        allows_perceptron = (
            "rule" in cls.model_fields and values.get("rule", "perceptron") == "perceptron"
        )
        if has_association_units and not has_hidden and allows_perceptron:
            return {"rule": "perceptron", "init": "zeros"} | values
        return values

    @model_validator(mode="after")
    def _check_association_options(self) -> Self:
        for key in ("wires", "inhibitory", "association_threshold"):
            if getattr(self, key) is not None and not (self.association or self.machine):
                flag = "--" + key.replace("_", "-")
                raise ValueError(f"{flag} describes association units: add --association N")
        return self


def build_network(
    options: Architecture,
    data: Dataset,
    task: Task,
    rule: Rule,
    loss: Loss | None,
    seed: int,
    *,
    prefers_relu: bool,
) -> Network:
    """Returns a feedforward network with zero delays.

    With `prefers_relu`, hidden layers get the defaults for sampled data, unless the output transfer
    function or `loss` is that of a classic sigmoidal network.

    The input is `x`. The layers are `association` if requested, then `hidden` (or `hidden1`,
    `hidden2`, ...), then `y`.
    """
    hidden_sizes, hidden_transfer, output_transfer = _resolve_layers(
        options, task, rule, loss, prefers_relu
    )
    # A softmax needs a neuron per class. With several targets, each already has its own neuron.
    needs_one_hot = output_transfer == "softmax" and len(task.labels) == 1
    output_count = len(task.labels[0]) if needs_one_hot else task.neurons
    input_count = data.inputs.shape[1]
    if not rule.loss_uses_potential:
        _check_threshold_targets(data, task, output_transfer)
    if options.machine:
        _check_mark1_limits(options, data, output_count, output_transfer)
        return _build_mark1_network(options, input_count, output_count, output_transfer, seed)
    layers: dict[str, Any] = {}
    for number, size in enumerate(hidden_sizes, start=1):
        name = "hidden" if len(hidden_sizes) == 1 else f"hidden{number}"
        layers[name] = {"size": size, "transfer": hidden_transfer}
    layers["y"] = {"size": output_count, "transfer": output_transfer}
    layer_order, connections = ["x", *layers], []
    if options.association:
        plugboard = generate_plugboard(
            options.association,
            input_count,
            seed,
            options.wires,
            options.inhibitory,
            options.association_threshold,
        )
        association_layer, input_connection = plugboard.build_layer("association", slice(None))
        layers = {"association": association_layer} | layers
        layer_order, connections = list(layers), [input_connection]
    connections += [_connect_layers(source, target) for source, target in pairwise(layer_order)]
    return _assemble_network(input_count, layers, connections)


def _resolve_layers(
    options: Architecture, task: Task, rule: Rule, loss: Loss | None, prefers_relu: bool
) -> tuple[tuple[int, ...], Transfer, Transfer]:
    """Returns the hidden layer sizes, their transfer function, and that of the output layer."""
    has_nonlinear_output = loss == "cross-entropy" or options.output_transfer not in (
        None,
        "linear",
    )
    is_linear_regression = task.kind == "regress" and not has_nonlinear_output
    default_size, default_transfer = _DEFAULT_HIDDEN_LAYER[
        "regress" if is_linear_regression else "classify"
    ]
    is_softmax_compatible = loss != "squared" and options.output_transfer in (None, "softmax")
    if prefers_relu and (is_linear_regression if task.kind == "regress" else is_softmax_compatible):
        # A deep `relu` classifier's potentials outgrow the default formats, and `tanh` is bounded.
        is_deep_multiclass = task.is_one_hot and len(options.hidden or ()) > 1
        default_size, default_transfer = (
            _TUNED_HIDDEN_SIZE,
            "tanh" if is_deep_multiclass else "relu",
        )
    sizes = options.hidden
    if sizes is None:
        needs_hidden = rule.trains_hidden_layers and not (options.association or options.machine)
        sizes = (default_size,) if needs_hidden else ()
    if sizes and not rule.trains_hidden_layers:
        condition = " with --transfer logistic" if options.transfer in THRESHOLD_TRANSFERS else ""
        raise InputError(
            f"{rule.title} trains one layer: remove --hidden, or use --rule backprop{condition}"
        )
    if not sizes or options.transfer == "softmax":  # --transfer then refers to the output layer
        hidden_transfer = default_transfer
        output_transfer = options.output_transfer or options.transfer
    else:
        hidden_transfer = options.transfer or default_transfer
        output_transfer = options.output_transfer
    if output_transfer is None:
        output_transfer = _get_default_output_transfer(task, rule, hidden_transfer, loss)
    return sizes, hidden_transfer, output_transfer


def _get_default_output_transfer(
    task: Task, rule: Rule, hidden_transfer: Transfer, loss: Loss | None
) -> Transfer:
    if task.kind == "regress":
        return "logistic" if loss == "cross-entropy" else rule.regression_transfer
    if hidden_transfer == "relu" and task.is_one_hot and loss != "squared":
        return "softmax"
    return rule.class_transfer


def _check_threshold_targets(data: Dataset, task: Task, output_transfer: Transfer) -> None:
    if task.kind != "regress" or output_transfer not in THRESHOLD_TRANSFERS or data.targets is None:
        return
    if len(np.unique(data.targets)) > 2:
        raise InputError(
            f"{data.name} has continuous targets, but {output_transfer} outputs are only on or "
            "off: add --rule adaline"
        )


def _connect_layers(source: str, target: str) -> dict[str, Any]:
    return {"from": source, "to": target, "delay": 0}


def _assemble_network(
    input_count: int, layers: dict[str, Any], connections: list[dict[str, Any]]
) -> Network:
    return load_network(
        {"inputs": {"x": input_count}, "layers": layers, "connections": connections}
    )


def _build_mark1_network(
    options: Architecture, input_count: int, response_count: int, transfer: Transfer, seed: int
) -> Network:
    """Returns the Mark I's network, in which an association unit has a single potentiometer.

    The association units are therefore partitioned among the response units, which have no bias.
    """
    unit_count = options.association or MARK1_ASSOCIATION_UNIT_COUNT
    wire_count = options.wires or DEFAULT_WIRE_COUNT
    inhibitory_count = wire_count // 2 if options.inhibitory is None else options.inhibitory
    threshold = options.association_threshold
    if threshold is None:
        threshold = _MARK1_THRESHOLD
    plugboard = generate_plugboard(
        unit_count, input_count, seed, wire_count, inhibitory_count, threshold
    )
    layers: dict[str, Any] = {}
    connections = []
    for index in range(response_count):
        suffix = str(index + 1) if response_count > 1 else ""
        association_name, response_name = f"association{suffix}", f"y{suffix}"
        units = slice(
            unit_count * index // response_count, unit_count * (index + 1) // response_count
        )
        layers[association_name], input_connection = plugboard.build_layer(association_name, units)
        layers[response_name] = {"size": 1, "transfer": transfer, "learn_bias": False}
        connections += [input_connection, _connect_layers(association_name, response_name)]
    return _assemble_network(input_count, layers, connections)


def _check_mark1_limits(
    options: Architecture, data: Dataset, response_count: int, transfer: Transfer
) -> None:
    input_count = data.inputs.shape[1]
    unit_count = options.association or MARK1_ASSOCIATION_UNIT_COUNT
    if input_count != 400:
        column_count = format_count(input_count, "input column")
        violation = f"has 400 photocells, but {data.name} has {column_count}"
    elif response_count > MARK1_RESPONSE_UNIT_COUNT:
        violation = (
            f"has {MARK1_RESPONSE_UNIT_COUNT} response units, "
            f"but {data.name} needs {response_count}"
        )
    elif unit_count > MARK1_ASSOCIATION_UNIT_COUNT:
        violation = (
            f"has {MARK1_ASSOCIATION_UNIT_COUNT} association units, not --association {unit_count}"
        )
    elif unit_count < response_count:
        violation = (
            f"needs an association unit for each of {response_count} responses, "
            f"not --association {unit_count}"
        )
    elif (options.wires or 0) > _MARK1_MAX_WIRE_COUNT:
        violation = (
            f"has sockets for {_MARK1_MAX_WIRE_COUNT} wires a unit, not --wires {options.wires}"
        )
    elif options.hidden:
        violation = "has no --hidden layer"
    elif transfer == "softmax":
        violation = "has separate response units, which cannot share a softmax"
    else:
        return
    raise InputError(
        f"--machine mark1 {violation}; --association N without --machine has no such limit"
    )
