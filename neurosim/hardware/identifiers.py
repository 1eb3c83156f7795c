"""Escapes user-supplied text for generated code: as an identifier, a comment or a C string."""

import re
from collections.abc import Container, Iterable
from itertools import chain, count
from urllib.parse import quote

from neurosim.common.errors import InputError

# The generated code's own names start with these, so no layer may use one as its identifier.
_RESERVED_PREFIXES = frozenset(
    ("in", "out", "sensor", "target", "shared", "random", "round", "shift", "wide")
)
_MAX_IDENTIFIER_LENGTH = 24
_SAFE_C_CHARACTER = re.compile(rb"[A-Za-z0-9 _.,:;()<>=+-]")


def validate_name_prefix(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(
            f"--name {name!r} is not a valid identifier prefix: use a letter, then up to 39 "
            "letters, digits and underscores"
        )


def assign_identifiers(names: Iterable[str]) -> dict[str, str]:
    """Maps each name to a unique identifier.

    Identifiers contain no underscore, so joining two with one can never produce a third.
    """
    identifiers: dict[str, str] = {}
    used = set(_RESERVED_PREFIXES)
    for name in sorted(names, key=lambda name: (name != sanitize_name(name), name)):
        stem = identifier = sanitize_name(name)
        suffix = 1
        while identifier in used:
            identifier, suffix = f"{stem}{suffix}", suffix + 1
        identifiers[name] = identifier
        used.add(identifier)
    return identifiers


def sanitize_name(name: str) -> str:
    stem = re.sub("[^a-z0-9]", "", name.lower())[:_MAX_IDENTIFIER_LENGTH]
    return stem if stem[:1].isalpha() else f"layer{stem}"


def make_unique_name(stem: str, used: Container[str]) -> str:
    """Returns the first of `stem`, `stem2`, `stem3`, ... that is not in `used`."""
    names = chain([stem], (f"{stem}{number}" for number in count(2)))
    return next(name for name in names if name not in used)


def quote_for_comment(text: object) -> str:
    return '"' + escape_for_comment(str(text)).replace('"', "%22") + '"'


def escape_for_comment(text: str) -> str:
    """Percent-encodes whatever could form a delimiter, trigraph or macro."""
    return quote(text, safe=" ,:;()[]<>=+/'\"", errors="backslashreplace")


def quote_c_string(text: object) -> str:
    """Returns a C string literal for the UTF-8 bytes of `text`, with octal escapes."""
    escaped = (
        chr(byte) if _SAFE_C_CHARACTER.match(bytes([byte])) else f"\\{byte:03o}"
        for byte in str(text).encode(errors="backslashreplace")
    )
    return '"' + "".join(escaped) + '"'
