"""The steps of the search for the narrowest word lengths."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from neurosim.studies.word_length.format_assignment import WordLengthAssignment
from neurosim.studies.word_length.signal_range import MAX_WIDTH, MIN_WIDTH, WordLength

type AcceptanceTest = Callable[[WordLengthAssignment], bool]

# (width, high_precision). Each width fits a machine word, signed or unsigned.
_STARTING_POINTS = ((15, False), (23, True), (MAX_WIDTH, True))


def list_starting_assignments(signals: Sequence[str]) -> list[WordLengthAssignment]:
    """Returns wide assignments, in which the multipliers read the full weight."""
    stored_signals = [signal for signal in signals if signal != "weight_read"]
    return [
        WordLengthAssignment(dict.fromkeys(stored_signals, WordLength(width)), high_precision)
        for width, high_precision in _STARTING_POINTS
    ]


def find_starting_assignment(
    signals: Sequence[str], is_acceptable: AcceptanceTest
) -> WordLengthAssignment | None:
    """Returns an acceptable wide assignment, or None if the widest fails."""
    assignment = next(filter(is_acceptable, list_starting_assignments(signals)), None)
    if assignment and assignment.high_precision:
        default_precision = replace(assignment, high_precision=False)
        return default_precision if is_acceptable(default_precision) else assignment
    return assignment


def narrow_signal(
    assignment: WordLengthAssignment,
    signal: str,
    is_acceptable: AcceptanceTest,
    clipping_steps: Sequence[int],
) -> WordLength:
    """Returns the narrowest acceptable word length for `signal`, or else its present one.

    Widths are tried from the narrowest, because a clear failure takes one trial and a pass takes
    several, and because a width that fails by chance then costs one bit. From there it removes a
    bit at a time, while raising the clipping level by one of `clipping_steps` makes up for it.
    """

    def is_sufficient(length: WordLength) -> bool:
        return is_acceptable(assignment.with_word_length(signal, length))

    current = assignment.word_lengths.get(signal) or assignment.word_lengths["weight"]
    best = next(
        filter(is_sufficient, map(WordLength, range(MIN_WIDTH, current.width))),
        current,
    )
    while best.width > MIN_WIDTH:
        lengths = [WordLength(best.width - 1, best.clipping_level + n) for n in clipping_steps]
        if (clipped := next(filter(is_sufficient, lengths), None)) is None:
            break
        best = clipped
    return best


def widen_assignment(
    assignment: WordLengthAssignment, default_bits: int, **bits_by_signal: int
) -> WordLengthAssignment:
    """Adds `bits_by_signal` or else `default_bits`. Every second bit restores clipped range."""
    lengths = {}
    for signal, length in assignment.word_lengths.items():
        extra_bits = bits_by_signal.get(signal, default_bits)
        lengths[signal] = WordLength(
            min(length.width + extra_bits, MAX_WIDTH),
            max(length.clipping_level - extra_bits // 2, 0),
        )
    return replace(assignment, word_lengths=lengths)


def limit_weight_read(assignment: WordLengthAssignment) -> WordLengthAssignment:
    """Limits `weight_read` to the weights' range, or removes it if it is no narrower.

    It keeps its width, since clipped weights are smaller and need a finer resolution.
    """
    lengths = dict(assignment.word_lengths)
    if read := lengths.pop("weight_read", None):
        weight = lengths["weight"]
        if read.width < weight.width:
            level = max(read.clipping_level, weight.clipping_level)
            lengths["weight_read"] = replace(read, clipping_level=level)
    return replace(assignment, word_lengths=lengths)
