"""Selection of the signals that a simulation records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.formats import Format
from neurosim.backends.spec import Backend
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError, suggest_name
from neurosim.network.graph import Network

type SignalNames = str | Sequence[str]

# "y[3]" or "y[0:100]"
_SUBSCRIPT = re.compile(r"(?P<signal>.*)\[(?P<start>[0-9]{0,12})(?::(?P<stop>[0-9]{0,12}))?\]")


@dataclass(frozen=True)
class Channel:
    """A recorded slice of a signal, which is an input, a layer's output or its potential."""

    name: str  # as requested, such as "y.potential[0:10]"
    signal: str  # `name` without the subscript
    owner: str  # the name of the input or layer
    role: str  # "input", "activation" or "potential"
    signal_size: int
    indices: range  # the recorded elements of the signal
    format: Format | None  # None on float backends
    display_only: bool = False  # an input that only tables, files and plots include

    def get_label(self, column_index: int) -> str:
        """Returns the name of a recorded column, in the syntax of input table headers."""
        if self.signal_size == 1:
            return self.signal
        return f"{self.signal}[{self.indices[column_index]}]"

    def decode_values(self, stored: NDArray[Any]) -> FloatArray:
        """Converts values from the backend's representation to float64."""
        return stored * self.format.step if self.format else np.asarray(stored, np.float64)


def select_channels(
    network: Network, backend: Backend, probe: SignalNames, only: SignalNames | None
) -> list[Channel]:
    """Returns the channels named by `only` (default: all inputs and layers), then by `probe`."""
    signals = {f"{name}.potential": (name, "potential") for name in network.layers}
    signals |= {f"{name}.output": (name, "activation") for name in network.layers}
    signals |= {name: (name, "activation") for name in network.layers}
    signals |= {name: (name, "input") for name in network.inputs}
    requested = dict.fromkeys(
        [*(network.layers if only is None else _to_name_list(only)), *_to_name_list(probe)]
    )
    if not requested:
        raise InputError("only is empty: name at least one signal to record")
    channels = []
    for name in dict.fromkeys([*(network.inputs if only is None else ()), *requested]):
        subscript = None if name in signals else _SUBSCRIPT.fullmatch(name)
        signal = subscript["signal"] if subscript else name
        if signal not in signals:
            hint = suggest_name(signal, signals)
            raise InputError(f'there is no signal "{signal}" to record; {hint}')
        owner, role = signals[signal]
        size = network.get_size(owner)
        channels.append(
            Channel(
                name=name,
                signal=signal,
                owner=owner,
                role=role,
                signal_size=size,
                indices=_parse_subscript(subscript, size) if subscript else range(size),
                format=backend.encoding(role, owner).format if backend.is_integer else None,
                display_only=name not in requested,
            )
        )
    return channels


def count_columns(channels: Sequence[Channel]) -> int:
    """Returns the number of values that `channels` record per tick."""
    return sum(len(channel.indices) for channel in channels)


def _to_name_list(names: SignalNames) -> list[str]:
    return [names] if isinstance(names, str) else [*map(str, names)]


def _parse_subscript(subscript: re.Match[str], size: int) -> range:
    start = int(subscript["start"] or 0)
    stop = start + 1 if subscript["stop"] is None else int(subscript["stop"] or size)
    if not start < stop <= size:
        raise InputError(
            f'cannot record "{subscript[0]}": "{subscript["signal"]}" has the indices 0 to '
            f"{size - 1}, and [0:{size}] selects all of them"
        )
    return range(start, stop)
