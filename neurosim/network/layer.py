"""The validated, immutable description of a layer of formal neurons."""

from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from neurosim.common import limits
from neurosim.common.array_fields import FloatArray, PerNeuron
from neurosim.common.text import format_count

Transfer = Literal[
    "step", "sign", "linear", "ramp", "relu", "logistic", "bipolar", "tanh", "softmax", "winner"
]
TRANSFERS: tuple[Transfer, ...] = get_args(Transfer)
TRANSFER_ALIASES = {"sigmoid": "logistic"}
THRESHOLD_TRANSFERS = ("step", "sign")
NeuronCount = Annotated[int, Field(ge=1, le=limits.MAX_NEURONS)]


def _remove_docstring(json_schema: dict[str, Any]) -> None:
    """Class docstrings use Python attribute names, which differ from the keys of a file."""
    json_schema.pop("description", None)


class FrozenSchema(BaseModel):
    """The base class of the tables in a network file: immutable, and compared by value."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_extra=_remove_docstring,
    )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_json() == other.to_json()

    def to_json(self) -> dict[str, Any]:
        """Returns the JSON-compatible dict that represents this object in a network file."""
        return self.model_dump(mode="json", exclude_none=True)


class Layer(FrozenSchema):
    """A group of neurons with the same soma and transfer function.

    Args:
        size: The number of neurons.
        soma: How the potential is computed: a weighted "sum" (the default), or a "distance".
        transfer: The transfer (activation) function.
        bias: Added to the potential. A scalar, or one value per neuron.
        threshold: The negated bias, as an alternative to `bias`.
        initial: The output before tick 0. A scalar, or one value per neuron.
        beta: The gain of "logistic" and "bipolar".
        strict: Whether "step" and "sign" compare with > instead of >=.
        stochastic: Whether "logistic" and "softmax" give probabilities of sampled 0/1 outputs.
        asynchronous: Whether only one neuron is updated per tick, after tick 0.
        learn_bias: Whether training updates the bias.
    """

    size: NeuronCount = Field(description="number of neurons")
    soma: Literal["sum", "distance"] | None = Field(
        None, description="distance computes bias - |source - weights|^2; default sum"
    )
    transfer: Transfer = "step"
    bias: PerNeuron | None = Field(None, description="added to the potential; default 0")
    threshold: PerNeuron | None = Field(None, description="the negated bias")
    initial: PerNeuron | None = Field(None, description="the output before tick 0; default 0")
    beta: float | None = Field(
        None, ge=2**-20, le=2**20, description="the gain of logistic and bipolar"
    )
    strict: bool = Field(False, description="step and sign fire only above 0")
    stochastic: bool | None = Field(None, description="logistic and softmax sample 0 or 1")
    asynchronous: bool | None = Field(None, description="after tick 0, update one neuron per tick")
    learn_bias: bool = True

    @field_validator("transfer", mode="before")
    @classmethod
    def _resolve_transfer_alias(cls, transfer: Any) -> Any:
        return TRANSFER_ALIASES.get(transfer, transfer) if isinstance(transfer, str) else transfer

    @property
    def nonstandard_options(self) -> list[str]:
        """The settings, in TOML, that make the layer more than a function of a weighted sum."""
        options = {
            'soma = "distance"': self.soma == "distance",
            'transfer = "winner"': self.transfer == "winner",
            "stochastic = true": self.stochastic,
            "asynchronous = true": self.asynchronous,
        }
        return [option for option, is_set in options.items() if is_set]

    @property
    def is_standard(self) -> bool:
        return not self.nonstandard_options

    @property
    def biases(self) -> FloatArray:
        """One bias per neuron, from either `bias` or `threshold`."""
        bias = self.bias if self.threshold is None else 0.0 - self.threshold
        return np.broadcast_to(0.0 if bias is None else bias, self.size)

    @property
    def initial_outputs(self) -> FloatArray:
        """Each neuron's output before tick 0."""
        return np.broadcast_to(0.0 if self.initial is None else self.initial, self.size)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.bias is not None and self.threshold is not None:
            raise ValueError("has both a bias and a threshold; keep one (bias = -threshold)")
        for key in ("bias", "threshold", "initial"):
            values = getattr(self, key)
            if values is not None and values.ndim and len(values) != self.size:
                raise ValueError(
                    f"has {format_count(len(values), 'value')} for {key}, "
                    f"but {format_count(self.size, 'neuron')}"
                )
        if self.beta is not None and self.transfer not in ("logistic", "bipolar"):
            raise ValueError(
                f"has a beta, which applies to logistic and bipolar, not to {self.transfer}"
            )
        if self.strict and self.transfer not in THRESHOLD_TRANSFERS:
            raise ValueError(f"is strict, which applies to step and sign, not to {self.transfer}")
        if self.stochastic and self.transfer not in ("logistic", "softmax"):
            raise ValueError(
                f"is stochastic, which applies to logistic and softmax, not to {self.transfer}"
            )
        if self.asynchronous and self.transfer in ("softmax", "winner"):
            raise ValueError(f"is asynchronous, but {self.transfer} updates all neurons at once")
        return self
