"""The syntax of `--vary`: `rate=0.1,0.5`, `bits=4..16`, `rounding=floor,half_even`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import count, islice, takewhile
from typing import Any

from neurosim.common.errors import InputError
from neurosim.model.options import OPTION_ALIASES

type AxesLike = str | Sequence[str] | Mapping[str, Any]
type SweepAxes = dict[str, tuple[str, ...]]  # the values of each varied option

MAX_RUN_COUNT = 100_000
_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d{1,3})?"
_RANGE_PATTERN = re.compile(
    rf"(?P<first>{_NUMBER})\.\.(?P<last>{_NUMBER})(?::(?P<geometric>x?)(?P<step>{_NUMBER}))?"
)
# A comma inside brackets, as in the vendor format ap_fixed<8,4>, does not separate values.
_VALUE_PATTERN = re.compile(r"(?:<[^<>]*>|\([^()]*\)|[^,])+")


def parse_axes(vary: AxesLike) -> SweepAxes:
    """Parses one "NAME=VALUES" string, a sequence of them, or a mapping of names to values."""
    entries = [vary] if isinstance(vary, str) else vary
    pairs = entries.items() if isinstance(entries, Mapping) else map(_split_assignment, entries)
    axes: SweepAxes = {}
    for raw_name, values in pairs:
        layer, dot, option = raw_name.strip().rpartition(".")
        name = layer + dot + option.lstrip("-").replace("-", "_")
        if name != "activation":  # which here is the backend's format of that name
            name = OPTION_ALIASES.get(name, name)
        if name in axes:
            raise InputError(f"--vary {name} is given twice: list all of its values in one --vary")
        if name == "seed":
            raise InputError("--vary seed: use --seeds N, which repeats every setting")
        axes[name] = tuple(dict.fromkeys(_parse_values(name, values)))
        if not axes[name]:
            raise InputError(f"--vary {name} has no values: write {name}=A,B,C or {name}=4..12")
    return axes


def format_axis(name: str, values: Sequence[str]) -> str:
    """Returns the `--vary` argument that `parse_axes` parses back to these values."""
    if any("," in value for value in values):
        return f"{name}={';'.join(values)};"
    return f"{name}={','.join(values)}"


def _split_assignment(text: str) -> tuple[str, str]:
    name, equals, values = text.partition("=")
    if not equals:
        raise InputError(f'--vary "{text}" needs a name and values, as in rate=0.1,0.5')
    return name, values


def _parse_values(name: str, values: Any) -> list[str]:
    if not isinstance(values, str):
        items = values if isinstance(values, Iterable) else [values]
        return [
            ",".join(map(str, item)) if isinstance(item, list | tuple) else str(item)
            for item in items
        ]
    parts = values.split(";") if ";" in values else _VALUE_PATTERN.findall(values)
    return [value for part in parts if part.strip() for value in _expand_range(name, part.strip())]


def _expand_range(name: str, text: str) -> list[str]:
    """Expands `4..8` (step 1), `0..1:0.25` (step 0.25) or `0.01..1:x10` (ratio 10)."""
    match = _RANGE_PATTERN.fullmatch(text)
    if match is None:
        if re.match(rf"{_NUMBER}\.\.", text):
            raise InputError(
                f"--vary {name}={text}: a range is written 4..12, 0..1:0.25 or 0.01..1:x10"
            )
        return [text]
    first, last = Decimal(match["first"]), Decimal(match["last"])
    if match["step"] is None and any(bound != bound.to_integral() for bound in (first, last)):
        raise InputError(f"--vary {name}={text} needs a step, as in {text}:0.1 or {text}:x2")
    step, is_geometric = Decimal(match["step"] or 1), bool(match["geometric"])
    is_increasing = step > 1 and first > 0 if is_geometric else step > 0
    if last < first or not is_increasing:
        raise InputError(f"--vary {name}={text} never reaches {last}: a range must be increasing")
    terms = (first * step**index if is_geometric else first + step * index for index in count())
    values = islice(takewhile(lambda value: value <= last, terms), MAX_RUN_COUNT + 1)
    return [f"{value.normalize():f}" for value in values]
