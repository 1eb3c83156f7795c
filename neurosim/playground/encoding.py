"""The encoding of replies: JSON, with byte arrays in base64."""

from base64 import b64encode
from typing import Any

import numpy as np
from pydantic_core import to_json

type Reply = dict[str, Any]


def encode_reply(reply: Reply) -> str:
    """Returns JSON in which arrays are nested lists, and non-finite numbers are null."""
    return to_json(reply, inf_nan_mode="null", fallback=lambda array: array.tolist()).decode()


def encode_bytes(values: Any) -> str:
    """Encodes `values`, which are a bytes object or an array of numbers from 0 to 255."""
    content = values if isinstance(values, bytes) else np.asarray(values, np.uint8).tobytes()
    return b64encode(content).decode()


def encode_fractions(values: Any) -> str:
    """Clamps `values` to 0..1, and encodes each in one byte."""
    return encode_bytes(np.rint(255 * np.clip(np.nan_to_num(values), 0, 1)))


def encode_file(name: str, content: bytes) -> Reply:
    """Returns the reply that makes the page download `content` as `name`."""
    return {"name": name, "content": encode_bytes(content)}
