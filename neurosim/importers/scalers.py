"""Reads user-specified scalers, and quantizes them to a model's low-precision `Scaling`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from neurosim.backends.formats import quantize_mantissa
from neurosim.common import limits
from neurosim.common.array_fields import PerNeuron
from neurosim.common.errors import InputError, validate_model
from neurosim.common.text import format_count
from neurosim.importers.chain import AffineTransform, collapse_if_uniform
from neurosim.preprocessing.scaling import GAIN_SIGNIFICAND_BITS, Scaling


class _ScalerSpec(BaseModel):
    """The keys of a scaler file or mapping. Exactly one pair must be set."""

    model_config = ConfigDict(extra="forbid")

    mean: PerNeuron | None = None
    std: PerNeuron | None = None
    min: PerNeuron | None = None
    max: PerNeuron | None = None
    offset: PerNeuron | None = None
    gain: PerNeuron | None = None


def read_scaler(source: Any, column_count: int, name: str) -> AffineTransform:
    """Reads a scaler.

    Args:
        source: A fitted scikit-learn scaler, a mapping, or the path of a JSON file.
        column_count: The number of columns that it must scale.
        name: Identifies an in-memory `source` in messages.
    """
    if isinstance(source, str | Path):
        return _parse_scaler_spec(_read_json(Path(source)), column_count, str(source))
    if isinstance(source, Mapping):
        return _parse_scaler_spec(source, column_count, name)
    from neurosim.importers.scikit_learn import convert_fitted_scaler

    scaler = convert_fitted_scaler(source)
    if len(scaler.gain) != column_count:
        raise InputError(
            f"{name} has {format_count(len(scaler.gain), 'column')}, "
            f"but the network has {column_count:,}"
        )
    return scaler


def quantize_scaler(scaler: AffineTransform) -> tuple[Scaling, AffineTransform]:
    """Factors `scaler` into a `Scaling` that integer hardware can apply exactly, and a residual.

    The caller folds the residual into the first layer, so float results are unchanged.
    """
    is_nonzero = scaler.gain != 0
    magnitudes = np.where(is_nonzero, np.abs(scaler.gain), 1)
    quantized = (quantize_mantissa(magnitude, GAIN_SIGNIFICAND_BITS) for magnitude in magnitudes)
    gain = np.array([np.ldexp(mantissa, -fraction_bits) for mantissa, fraction_bits in quantized])
    offset_lsb = np.ldexp(1.0, -np.frexp(gain)[1] - GAIN_SIGNIFICAND_BITS)
    exact_offset = -scaler.shift / np.where(is_nonzero, scaler.gain, np.inf)
    offset = np.rint(exact_offset / offset_lsb) * offset_lsb + 0.0  # converts -0.0 to 0.0
    residual = AffineTransform(scaler.gain / gain, scaler.shift + offset * scaler.gain)
    scaling = Scaling(offset=collapse_if_uniform(offset), gain=collapse_if_uniform(gain))
    return scaling, residual


def _read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return json.loads(file.read(limits.MAX_NETWORK_FILE_BYTES))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not JSON such as {{"mean": [5.8, 3.1], "std": [0.8, 0.4]}}: {error}'
        ) from None


def _parse_scaler_spec(spec: Any, column_count: int, name: str) -> AffineTransform:
    fields = validate_model(_ScalerSpec, spec, name).model_dump(exclude_none=True)
    for key, values in fields.items():
        if values.ndim and len(values) not in (1, column_count):
            raise InputError(
                f"{name}: {key} has {len(values)} numbers, "
                f"but the network has {format_count(column_count, 'column')}"
            )
    with np.errstate(divide="ignore", over="ignore"):
        if fields.keys() == {"mean", "std"}:
            offset, gain = fields["mean"], 1 / fields["std"]
        elif fields.keys() == {"min", "max"}:
            offset, gain = fields["min"], 1 / (fields["max"] - fields["min"])
        elif fields.keys() == {"offset", "gain"}:
            offset, gain = fields["offset"], fields["gain"]
        else:
            raise InputError(
                f"{name}: expected mean and std, or min and max, or offset and gain; "
                f"it has {', '.join(fields) or 'none of them'}"
            )
    gain = gain * np.ones(column_count)
    if (is_degenerate := ~np.isfinite(gain) | (gain == 0)).any():
        raise InputError(
            f"{name}: column {is_degenerate.argmax() + 1} has a std, range or gain of 0; "
            "specify the value that training used, which is usually 1"
        )
    return AffineTransform(gain, -offset * gain)
