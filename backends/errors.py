"""The exception for invalid user input, and the hint that follows an unknown name."""

import re
from collections.abc import Iterable

_MAX_LISTED_NAMES = 30
# Other common terms for a name. One is suggested only where it is among the valid names.
_SYNONYMS = {
    "backpropagation": "backprop",
    "batchsize": "batch",
    "convergent": "half_even",
    "double": "float",
    "float64": "float",
    "learningrate": "rate",
    "lr": "rate",
    "rotate": "rotation",
    "sigmoid": "logistic",
    "stddev": "std",
    "stdev": "std",
}
# Terms that are one edit away from a name with another meaning, so they are not misspellings.
_DISTINCT_TERMS = {
    *("celu", "elu", "gelu", "prelu", "rrelu", "selu", "sin", "tan"),  # relu, sign, tanh
    *("and", "nand", "nor", "or", "xnor", "xor"),
    *("decay", "delay", "bfloat", "mae", "rmse"),
}


class InputError(ValueError):
    """A value, option or file from the user is invalid. The message names the cause."""


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Returns the hint that ends a message about an unknown `name`.

    It proposes a valid name only if exactly one is another spelling or a synonym of `name`.
    Otherwise it lists `valid_names`, since a name that only looks similar may mean something else.
    """
    candidates, normalized = list(valid_names), _normalize_name(name)
    matches = (
        {other for other in candidates if _normalize_name(other) == normalized}
        or {other for other in candidates if other == _SYNONYMS.get(normalized)}
        or {other for other in candidates if _is_misspelling(name, other)}
    )
    if len(matches) == 1:
        return f'did you mean "{matches.pop()}"?'
    ellipsis = ", ..." if len(candidates) > _MAX_LISTED_NAMES else ""
    return "choose from " + ", ".join(candidates[:_MAX_LISTED_NAMES]) + ellipsis


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_.\s]", "", name.casefold())


def _is_misspelling(name: str, valid_name: str) -> bool:
    """Compares word by word. Numbers must be equal: `float16` does not misspell `float32`."""
    words, valid_words = (re.findall(r"\d+|[^\W\d_]+", s.casefold()) for s in (name, valid_name))
    return 0 < len(words) == len(valid_words) and all(
        map(_is_same_word, words, valid_words, strict=True)
    )


def _is_same_word(word: str, valid_word: str) -> bool:
    if word == valid_word:
        return True
    if word.isdigit() or valid_word.isdigit() or word in _DISTINCT_TERMS:
        return False
    if max(len(word), len(valid_word)) <= 2:  # `yy` misspells `y`, but `x` does not
        return set(word) == set(valid_word)
    return _differ_by_one_edit(word, valid_word)


def _differ_by_one_edit(a: str, b: str) -> bool:
    """An edit inserts, deletes or replaces one character, or transposes two adjacent ones."""
    while a and a[0] == b[:1]:
        a, b = a[1:], b[1:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]
