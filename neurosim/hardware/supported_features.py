"""Allowlists of exportable features. Any other setting is rejected with an error that names it."""

from collections.abc import Collection

from pydantic import BaseModel

from neurosim.backends.spec import CONSTANT_ROUNDING_KEYS, DATAPATH_ROLES, SIGNAL_ROLES, Backend
from neurosim.common.errors import InputError
from neurosim.model.model import Model
from neurosim.network.graph import Network
from neurosim.rules import Rule

_TRANSFERS = (
    *("step", "sign", "linear", "ramp", "relu"),
    *("logistic", "bipolar", "tanh", "softmax", "winner"),
)
_NETWORK_FIELDS = ("inputs", "layers", "connections", "outputs")
_LAYER_FIELDS = (
    *("size", "soma", "transfer", "bias", "threshold"),
    *("initial", "beta", "strict", "learn_bias"),
)
_CONNECTION_FIELDS = ("source", "target", "weights", "synapses", "delay", "veto", "learn", "mask")
_ENCODER_FIELDS = (
    *("task", "inputs", "targets", "columns"),
    *("target_columns", "target_positions", "image_shape", "input_encoding"),
)
_BACKEND_OPTIONS = (
    *("format", "rounding", "update_rounding", "overflow"),
    *CONSTANT_ROUNDING_KEYS,
    *("table_bits", "rate_bits", "random_bits", "constant_overflow"),
    *(
        role + suffix
        for role in (*SIGNAL_ROLES, *DATAPATH_ROLES)
        for suffix in ("", "_rounding", "_overflow")
    ),
)


def check_backend(backend: Backend) -> None:
    if backend.name != "fixed":
        raise InputError(
            f"export needs the fixed backend, but the backend is {backend.name}: "
            "quantize the network with --backend fixed, or with formats as in fixed:s12/8"
        )
    for key, _ in backend.options:
        if key.rpartition(".")[2] not in _BACKEND_OPTIONS:
            raise InputError(f"the backend's option {key} cannot be exported")


def check_network(network: Network) -> None:
    _check_fields(network, _NETWORK_FIELDS, "the network")
    for name, layer in network.layers.items():
        _check_fields(layer, _LAYER_FIELDS, f'layer "{name}"')
        if layer.transfer not in _TRANSFERS:
            raise InputError(
                f'layer "{name}" has the transfer {layer.transfer}, which cannot be exported'
            )
    for index, connection in enumerate(network.connections):
        _check_fields(connection, _CONNECTION_FIELDS, f"connections[{index}]")
    if not network.connections:
        raise InputError("the network has no connections, so there is nothing to export")


def check_model(model: Model) -> None:
    rule = type(model.rule)
    if rule.answer is not Rule.answer or rule.plan is not Rule.plan:
        raise InputError(
            f"{rule.title} has a custom inference procedure; only a forward pass can be exported"
        )
    _check_fields(model.encoder, _ENCODER_FIELDS, "the model")


def check_learning(model: Model) -> None:
    """Checks what tracing the rule's step cannot: the options that act outside it."""
    if model.outputs_logits:
        raise InputError(
            "the model ends in logits, which squared loss cannot train: before --learn, restore "
            "its output transfer with train DATA --resume MODEL --epochs 0 --out MODEL"
        )
    try:
        check_network(model.network)
    except InputError as error:
        raise InputError(f"{model.rule.title}: {error}") from None
    if any(item.learn and item.mask is not None for item in model.network.connections):
        raise make_learning_error(model, "a connection has a mask of pruned weights")
    if model.options.class_weight == "balanced":
        raise make_learning_error(model, "class_weight = balanced needs the whole data set")


def make_learning_error(model: Model, reason: str) -> InputError:
    return InputError(
        f"learning by {model.rule.title} (--rule {model.options.rule}) cannot be exported: "
        f"{reason}; without --learn, the trained network still exports"
    )


def _check_fields(settings: BaseModel, supported: Collection[str], location: str) -> None:
    """Raises `InputError` if a field that is not in `supported` differs from its default."""
    for name, field in type(settings).model_fields.items():
        value, default = getattr(settings, name), field.get_default(call_default_factory=True)
        is_simple = isinstance(value, str | int | float | tuple | None)
        if name not in supported and not (is_simple and value == default):
            setting = f"{name} = {str(value).lower()}" if is_simple else name
            raise InputError(f"{location} has {setting}, which cannot be exported")
