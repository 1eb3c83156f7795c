"""The word lengths and the sparsity that `quantize` is asked for."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

DEFAULT_ACTIVATION_BITS = 8
MAX_BITS = 16


def _parse_weight_bits(value: Any) -> Any:
    if value == "ternary":
        return value
    if str(value) not in map(str, range(1, MAX_BITS + 1)):
        raise ValueError(f"should be an integer from 1 to {MAX_BITS}, or ternary, not {value!r}")
    return int(value)


class QuantizationOptions(BaseModel):
    """The arguments of `neurosim.quantize`, other than its training options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    weight_bits: Annotated[int | Literal["ternary"], PlainValidator(_parse_weight_bits)]
    activation_bits: int = Field(DEFAULT_ACTIVATION_BITS, ge=1, le=MAX_BITS)
    input_bits: int | None = Field(None, ge=2, le=MAX_BITS)
    sparsity: float = Field(0.0, ge=0, lt=1)
    searches_rate: bool = True  # fine-tune at several multiples of the setup's learning rate

    @property
    def weight_width(self) -> int:
        """The bits that store one weight."""
        return 2 if self.weight_bits == "ternary" else self.weight_bits
