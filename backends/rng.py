"""The counter-based random number generator: a draw is a hash of a key and a position."""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

WEYL_INCREMENT = 0x9E3779B9  # 2**32 divided by the golden ratio


def draw_word(key: Any, position: Any) -> Any:
    """Returns 32 random bits: MurmurHash3's finalizer on a Weyl sequence.

    This is `draw` in docs/arithmetic.md. The arguments are uint32, as NumPy arrays or as lanes.
    """
    word = key + position * WEYL_INCREMENT
    word = (word ^ (word >> 16)) * 0x85EBCA6B
    word = (word ^ (word >> 13)) * 0xC2B2AE35
    return word ^ (word >> 16)


@lru_cache(maxsize=4096)
def get_stream_key(seed: int, name: str) -> int:
    """Returns the key of a named stream. Adding a stream therefore changes no other stream."""
    return int(draw_word(zlib.crc32(name.encode()), np.array([seed], np.uint32))[0])


def draw_words(seed: int, name: str, count: int) -> NDArray[np.uint32]:
    """Returns the first `count` words of the stream `name`."""
    return np.asarray(draw_word(get_stream_key(seed, name), np.arange(count, dtype=np.uint32)))


def draw_uniform(seed: int, name: str, count: int) -> NDArray[np.float64]:
    """Returns `count` uniform samples from the open interval (0, 1)."""
    return (draw_words(seed, name, count) + 0.5) / 2**32


def draw_normal(seed: int, name: str, count: int) -> NDArray[np.float64]:
    """Returns `count` approximately normal samples with mean 0 and variance 1.

    Each is a sum of 12 uniform samples, so it does not depend on the C math library.
    """
    terms = (draw_uniform(seed, f"{name}/{term}", count) for term in range(12))
    return sum(terms, np.full(count, -6.0))


def draw_permutations(seed: int, name: str, indices: range, count: int) -> NDArray[np.int64]:
    """Returns one permutation of `range(count)` per index: the positions sorted by their draws."""
    keys = draw_word(get_stream_key(seed, name), np.array(indices, np.uint32))
    positions = np.arange(count, dtype=np.uint32)
    packed = draw_word(keys[:, None], positions).astype(np.uint64) << np.uint64(32) | positions
    packed.sort(axis=1)  # several times faster than argsort
    return np.asarray(packed & np.uint64(0xFFFFFFFF)).view(np.int64)
