"""Converts between values and the integer codes of a fixed-point format, for `--raw`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.formats import Format
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError


def validate_raw_options(raw: bool, raw_offset: int) -> bool:
    """Returns `raw`, after checking that `raw_offset` is not set without it."""
    if raw_offset and not raw:
        raise InputError("--raw-offset applies only to integer codes: add --raw")
    return raw


def decode_codes(
    codes: NDArray[Any],
    format: Format,
    offset: int,
    source_name: str,
    hex_mask: NDArray[Any] | None,
) -> FloatArray:
    """Converts integer codes to values.

    Args:
        codes: A (rows, columns) array.
        format: The format of the codes.
        offset: Subtracted from each code first, for offset binary.
        source_name: The data's name, used in messages.
        hex_mask: Nonzero for codes written in hexadecimal. If `offset` is 0, those are two's
            complement bit patterns, so 0x3A8 can be negative where the decimal 936 cannot.

    Raises:
        InputError: If a code is not an integer in the format's range.
    """
    raw_codes = np.asarray(codes, np.float64)
    modulus = 2**format.width
    signed_codes = raw_codes - offset
    if hex_mask is not None and not offset:
        is_negative = (hex_mask != 0) & (raw_codes > format.max_code) & (raw_codes < modulus)
        signed_codes = np.where(is_negative, raw_codes - modulus, raw_codes)
    is_out_of_range = (signed_codes < format.min_code) | (signed_codes > format.max_code)
    is_invalid = is_out_of_range | (signed_codes % 1 != 0)
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        code = raw_codes[row, column]
        may_be_unsigned = not offset and 0 < code < modulus
        hint = f"; for offset binary, add --raw-offset {modulus // 2}" if may_be_unsigned else ""
        raise InputError(
            f"{source_name}: data row {row + 1}, column {column + 1} has the code {code:.15g}, "
            f"but {format} takes {format.min_code + offset} to {format.max_code + offset}{hint}"
        )
    return np.asarray(signed_codes * format.step)


def encode_values(values: FloatArray, format: Format) -> NDArray[np.int64]:
    """Returns the integer codes of `values`, which must be representable in `format`."""
    return np.asarray(np.rint(values / format.step), np.int64)
