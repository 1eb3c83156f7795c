"""Builds the packed copy of constant weights that kernels/packed_products.py multiplies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler.structs import ElementTypes, allocate_aligned
from .kernels.packed_products import PackedCodes
from .sizing import Workload
from .structs import PADDING, Weights

# A smaller run would gain less than the packing and its kernel's compilation cost.
_MIN_ROW_COUNT, _MIN_TERM_COUNT = 32, 400


def should_pack_weights(workload: Workload, element_types: ElementTypes) -> bool:
    return (
        element_types.storage_dtype == "int16"
        and workload.row_count >= _MIN_ROW_COUNT
        and workload.term_count >= _MIN_TERM_COUNT
    )


def pack_weights(packed: PackedCodes, weights: Weights, row_count: int) -> None:
    """Fills `packed` from `weights.values`, for batches of up to `row_count` rows."""
    from .compiler.cpu import HAS_VNNI  # loads LLVM, which is slow

    codes = weights.values[: weights.height, : weights.padded_width]
    segments = np.abs(codes, dtype=np.int32).reshape(weights.height, -1, PADDING).sum(axis=2)
    packed.row_norm, packed.segment_norm = segments.sum(axis=1).max(), segments.max()
    packed.pairs = _arrange_words(codes, np.int16)
    packed.has_bytes = HAS_VNNI and weights.least >= -128 and weights.most <= 127
    if packed.has_bytes:
        packed.quads = _arrange_words(codes, np.int8)
        packed.source_bytes = allocate_aligned((row_count, weights.stride), "uint8")


def _arrange_words(codes: NDArray[Any], dtype: type[np.integer]) -> NDArray[np.int32]:
    padded = np.zeros((len(codes) + -len(codes) % PADDING, codes.shape[1]), dtype)
    padded[: len(codes)] = codes
    strips = padded.view(np.int32).reshape(len(padded) // PADDING, PADDING, -1).swapaxes(1, 2)
    words = allocate_aligned(strips.shape, "int32")
    words[...] = strips
    return words
