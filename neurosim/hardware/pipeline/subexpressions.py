"""Finds the two-term subexpressions that sums with constant coefficients can share.

Each coefficient is written in canonical signed digits, so that a sum is a set of shifted variables.
The pair of digits whose adder saves the most logic becomes a new variable, until none saves any.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, combinations
from typing import NamedTuple

# The search is quadratic in the digits of a sum. Beyond this many pairs, sums are split in blocks.
_MAX_PAIR_COUNT = 1_000_000
_ADDER_OVERHEAD = 2  # the LUTs that an operand costs beyond its width: a half adder and a carry

type Digit = tuple[int, int]  # (variable, left shift)
type Digits = dict[Digit, int]  # the sign of each digit


class Subexpression(NamedTuple):
    """first + sign * second * 2**shift, scaled by 2**-shift if `shift` is negative."""

    first: int
    second: int
    shift: int
    sign: int


def iter_signed_digits(coefficient: int) -> Iterator[tuple[int, int]]:
    """Yields (shift, sign) for the fewest powers of two that add up to `coefficient`."""
    shift = 0
    while coefficient:
        if coefficient % 2:
            sign = 2 - coefficient % 4
            if abs(coefficient) == 3:  # 2 + 1 is narrower than 4 - 1, and needs no inverter
                sign = -sign
            yield shift, sign
            coefficient -= sign
        coefficient, shift = coefficient // 2, shift + 1


def share_subexpressions(
    sums: Sequence[Mapping[int, int]], spans: Sequence[int]
) -> tuple[list[Digits], list[Subexpression]]:
    """Returns the digits of each sum, and the definitions of the variables from `len(spans)` on.

    Args:
        sums: The coefficient of each variable, for each sum.
        spans: For each variable, its greatest code minus its least.
    """
    digit_lists = [
        [
            ((variable, shift), sign)
            for variable, coefficient in sorted(terms.items())
            for shift, sign in iter_signed_digits(coefficient)
        ]
        for terms in sums
    ]
    block_size = max(map(len, digit_lists), default=0) + 1
    while sum(len(d) * min(len(d), block_size) for d in digit_lists) > 2 * _MAX_PAIR_COUNT:
        block_size = block_size * 3 // 4
    blocks = [
        [dict(block) for block in batched(d, block_size or 1, strict=False)] for d in digit_lists
    ]
    search = _Search([block for parts in blocks for block in parts], spans)
    search.extract_subexpressions()
    merged = [{digit: sign for block in parts for digit, sign in block.items()} for parts in blocks]
    return merged, search.definitions


type _Pattern = tuple[int, int, int, int]  # the fields of a Subexpression


def _get_pattern(a: Digit, b: Digit, sign: int) -> _Pattern:
    return (a[0], b[0], b[1] - a[1], sign) if a < b else (b[0], a[0], a[1] - b[1], sign)


class _Search:
    def __init__(self, sums: list[Digits], spans: Sequence[int]) -> None:
        self.sums, self.spans, self.source_count = sums, list(spans), len(spans)
        self.depths = [0] * len(spans)
        self.definitions: list[Subexpression] = []
        self.sum_indices: dict[int, set[int]] = defaultdict(set)  # those that use each variable
        self.counts: Counter[_Pattern] = Counter()
        for index, digits in enumerate(sums):
            for variable, _ in digits:
                self.sum_indices[variable].add(index)
            pairs = combinations(digits.items(), 2)
            self.counts.update(_get_pattern(a, b, s * t) for (a, s), (b, t) in pairs)

    def extract_subexpressions(self) -> None:
        """A pattern's count only falls, so the heap's priorities are refreshed when popped."""
        heap = [(-self._estimate_saving(p, n), p) for p, n in self.counts.items() if n > 1]
        heapq.heapify(heap)
        while heap and heap[0][0] < 0:
            priority, pattern = heapq.heappop(heap)
            if self.counts[pattern] < 2:
                continue
            current = -self._estimate_saving(pattern, self.counts[pattern])
            if current > priority:
                heapq.heappush(heap, (current, pattern))
            elif len(matches := self._find_matches(pattern)) > 1:
                for new in self._replace_matches(pattern, matches):
                    if self.counts[new] > 1:
                        heapq.heappush(heap, (-self._estimate_saving(new, self.counts[new]), new))

    def _get_span(self, pattern: _Pattern) -> int:
        first, second, shift, _ = pattern
        return (self.spans[first] << max(-shift, 0)) + (self.spans[second] << max(shift, 0))

    def _estimate_saving(self, pattern: _Pattern, count: int) -> float:
        """Returns the LUTs saved, at one for each bit that an adder takes."""
        first, second, shift, sign = pattern
        widths = self.spans[first].bit_length(), self.spans[second].bit_length()
        width = self._get_span(pattern).bit_length()
        cost = width - abs(shift)
        if sign < 0:  # the carry chain has no inverter; those of a source are shared widely
            cost += min(widths) if first >= self.source_count else 1
        skew = abs(self.depths[first] - self.depths[second])
        return count * (sum(widths) - width + _ADDER_OVERHEAD) - cost - _ADDER_OVERHEAD - skew

    def _find_matches(self, pattern: _Pattern) -> list[tuple[int, Digit, Digit]]:
        """Returns (sum index, first digit, second digit) for occurrences that share no digit."""
        first, second, shift, sign = pattern
        matches = []
        for index in sorted(self.sum_indices[first] & self.sum_indices[second]):
            digits, used = self.sums[index], set()
            for a in sorted(digit for digit in digits if digit[0] == first):
                b = second, a[1] + shift
                if digits.get(b) == digits[a] * sign and a not in used:
                    matches.append((index, a, b))
                    used.add(b)
        return matches

    def _replace_matches(
        self, pattern: _Pattern, matches: list[tuple[int, Digit, Digit]]
    ) -> set[_Pattern]:
        """Defines a variable for `pattern`, and returns the patterns that contain it."""
        variable, counts, new_patterns = len(self.spans), self.counts, set()
        self.definitions.append(Subexpression(*pattern))
        self.spans.append(self._get_span(pattern))
        self.depths.append(max(self.depths[pattern[0]], self.depths[pattern[1]]) + 1)
        for index, a, b in matches:
            digits = self.sums[index]
            new_digit, new_sign = (variable, min(a[1], b[1])), digits[a]
            for removed in (a, b):
                removed_sign = digits.pop(removed)
                for other, sign in digits.items():
                    counts[_get_pattern(removed, other, sign * removed_sign)] -= 1
            added = [
                _get_pattern(new_digit, other, sign * new_sign) for other, sign in digits.items()
            ]
            counts.update(added)
            new_patterns.update(added)
            digits[new_digit] = new_sign
            self.sum_indices[variable].add(index)
        return new_patterns
