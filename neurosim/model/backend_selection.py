"""Adapts the backend that a user asks for to a trained model."""

import logging
from dataclasses import replace

from neurosim.backends.spec import Backend
from neurosim.common.errors import InputError
from neurosim.model.model import Model
from neurosim.runtime.default_formats import fit_default_formats

log = logging.getLogger("neurosim")


def select_backend(model: Model, requested: Backend) -> Backend:
    """Returns the backend on which to run `model`, when the user has asked for `requested`.

    Formats that `requested` leaves at their default hold the model's weights and biases. A
    quantized model also keeps its quantizers, unless an option names their role.

    Raises:
        InputError: The model has quantizers, and `requested` is a float backend.
    """
    backend = keep_quantizers(model, requested)
    moved = replace(model, backend=backend)
    for name in model.quantized_signals:
        if list_quantizer_options(moved, name) != list_quantizer_options(model, name):
            log.warning(
                f'{requested} replaces the quantizer that "{name}" was trained with, which '
                "changes the model's function"
            )
    if backend != requested:
        log.info(f"The model is quantized, so it keeps some of its own formats: {backend}")
    return fit_default_formats(backend, model.network)


def list_quantizer_options(model: Model, name: str) -> dict[str, object]:
    """Returns the backend options that give the input or layer `name` the model's encoding."""
    role = _get_output_role(model, name)
    encoding = model.backend.encoding(role, name)
    return {
        f"{name}.{role}": encoding.format,
        f"{name}.{role}_rounding": encoding.rounding,
        f"{name}.{role}_overflow": encoding.overflow,
    }


def keep_quantizers(model: Model, requested: Backend) -> Backend:
    """Returns `requested` with a quantized model's quantizers, and its other unstated formats."""
    if not model.quantized_signals or requested == model.backend:
        return requested
    if not requested.is_integer:
        name = model.quantized_signals[0]
        quantizer = model.backend.encoding(_get_output_role(model, name), name).format
        raise InputError(
            f'the model was trained with quantizers, such as {quantizer} on "{name}", and '
            f"{requested} has none, so it would compute another function: omit --backend, or "
            "use fixed"
        )
    options: dict[str, object] = {}
    stated_keys = dict(requested.options).keys()
    for name in model.network.layers:
        for role in ("weight", "bias", "potential", "activation"):
            if model.backend.has_format(role, name) and not requested.has_format(role, name):
                options[f"{name}.{role}"] = model.backend.encoding(role, name).format
        if stated_keys.isdisjoint(("rounding", "potential_rounding", f"{name}.potential_rounding")):
            options[f"{name}.potential_rounding"] = model.backend.encoding(
                "potential", name
            ).rounding
    for name in model.quantized_signals:
        for key, value in list_quantizer_options(model, name).items():
            if stated_keys.isdisjoint((key, key.rpartition(".")[2])):
                options[key] = value
    return requested.with_options(options)


def _get_output_role(model: Model, name: str) -> str:
    return "input" if name in model.network.inputs else "activation"
