"""Backend options that widen or refine the formats of diagnosed signals."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from neurosim.backends.formats import MAX_FRACTION_BITS, MAX_WIDTH, UNSTORED_ROLES, Encoding, Format
from neurosim.backends.spec import Backend
from neurosim.backends.statistics import SignalStatistics

PARAMETER_ROLES = ("weight", "bias")


def get_encoding(signal: SignalStatistics) -> Encoding:
    """Returns the encoding of `signal`, which must come from an integer backend."""
    assert signal.encoding is not None
    return signal.encoding


def get_format(signal: SignalStatistics) -> Format:
    return get_encoding(signal).format


def get_max_magnitude(signal: SignalStatistics) -> float:
    return max(-signal.lowest, signal.highest)


def build_format_options(
    backend: Backend,
    signals: Iterable[SignalStatistics],
    propose_format: Callable[[SignalStatistics], Format],
) -> dict[str, str]:
    """Returns the backend options that give each of `signals` its proposed format.

    A key names a layer only if an option of `backend` for that layer would override it otherwise.
    Signals that share a key get a format that covers all their proposals.
    """
    existing_keys = dict(backend.options)
    formats: dict[str, Format] = {}
    for signal in signals:
        roles = ["bias", "weight"] if signal.signal == "bias" else [signal.signal]
        keys = (key for role in roles for key in (f"{signal.layer}.{role}", role))
        prefix = f"{signal.layer}." if f"{signal.layer}.format" in existing_keys else ""
        key = next((key for key in keys if key in existing_keys), prefix + roles[-1])
        proposed = propose_format(signal)
        previous = formats.get(key, proposed)
        signed = previous.signed or proposed.signed
        fraction_bits = max(previous.fraction_bits, proposed.fraction_bits)
        width = signed + max(previous.integer_bits, proposed.integer_bits) + fraction_bits
        max_width = 63 if signal.signal in UNSTORED_ROLES else MAX_WIDTH
        if get_format(signal).width < max_width:
            fraction_bits = min(fraction_bits - max(width - max_width, 0), MAX_FRACTION_BITS)
            fraction_bits = max(fraction_bits, -MAX_FRACTION_BITS)
            formats[key] = Format(signed, min(width, max_width), fraction_bits)
    return {key: str(number_format) for key, number_format in formats.items()}


def add_integer_bits(signal: SignalStatistics) -> Format:
    """Returns a format with the same LSB that covers the observed range of `signal`.

    Weights and biases get 2 extra bits, since saturation hides the range that they would reach.
    """
    current = get_format(signal)
    headroom_bits = 2 if signal.signal in PARAMETER_ROLES else 0
    required_bits = math.frexp(get_max_magnitude(signal))[1] + headroom_bits
    signed = current.signed or signal.lowest < 0
    width = signed + max(required_bits, current.integer_bits) + current.fraction_bits
    return Format(signed, width, current.fraction_bits)


def add_fraction_bits(signal: SignalStatistics, bit_count: int = 4) -> Format:
    current = get_format(signal)
    return replace(
        current, width=current.width + bit_count, fraction_bits=current.fraction_bits + bit_count
    )


def format_options(options: dict[str, str]) -> str:
    """Returns `options` in the syntax of a backend string, such as "weight=s12/8,stop=1"."""
    return str(Backend("", tuple(options.items()))).removeprefix(":")
