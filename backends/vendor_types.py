"""The modes of HLS fixed-point types: `ap_fixed`, `ac_fixed`, `sc_fixed` and hls4ml's `fixed`."""

import re
from dataclasses import dataclass

from .errors import InputError, suggest_name

# The vendors' names, without the prefix `AP_`, `AC_` or `SC_`.
_ROUNDING_MODES = {
    "TRN": "floor",
    "TRN_ZERO": "toward_zero",
    "RND": "half_up",
    "RND_ZERO": "half_toward_zero",
    "RND_MIN_INF": "half_down",
    "RND_INF": "half_away",
    "RND_CONV": "half_even",
}
_OVERFLOW_MODES = {"WRAP": "wrap", "SAT": "saturate", "SAT_SYM": "saturate_symmetric"}
_BOOLEANS = {"TRUE": True, "1": True, "FALSE": False, "0": False}
_TYPE_PATTERN = re.compile(
    r"(ap_|sc_|ac_(?!u)|)(u?)fixed\s*<\s*([0-9]{1,9})\s*,\s*(-?[0-9]{1,9})\s*((?:,[^,<>]*)*)>",
    re.IGNORECASE,
)
_DEFAULT_MODES = {"rounding": "floor", "overflow": "wrap"}

CONSTANT_ROLES = ("weight", "bias", "activation")  # the formats in which constants are stored


@dataclass(frozen=True)
class VendorType:
    signed: bool
    width: int
    integer_bits: int  # including any sign bit
    modes: dict[str, str]  # those written in the type, by the keys of `_DEFAULT_MODES`


def parse_vendor_type(text: str) -> VendorType | None:
    """Returns None if `text` is not an HLS type.

    Raises:
        InputError: A template argument is invalid, or is a mode that no backend implements.
    """
    match = _TYPE_PATTERN.fullmatch(text)
    if not match:
        return None
    signed, arguments = not match[2], [item.strip().upper() for item in match[5].split(",")[1:]]
    if match[1].lower() == "ac_" and arguments:
        if arguments[0] not in _BOOLEANS:
            raise InputError(f'the third argument of "{text}" must be true (signed) or false')
        signed = _BOOLEANS[arguments.pop(0)]
    if arguments[2:] not in ([], ["0"]):
        raise InputError(f'"{text}" has saturation bits or extra arguments, which are unsupported')
    modes, tables = {}, {"rounding": _ROUNDING_MODES, "overflow": _OVERFLOW_MODES}
    for (kind, table), argument in zip(tables.items(), arguments, strict=False):
        name = re.sub("^(AP|AC|SC)_", "", argument)
        if name not in table:
            hint = suggest_name(name, table)
            raise InputError(f'"{text}" has the unsupported {kind} mode {argument}; {hint}')
        modes[kind] = table[name]
    return VendorType(signed, int(match[3]), int(match[4]), modes)


def derive_mode_options(types: dict[str, VendorType], options: dict[str, str]) -> dict[str, str]:
    """Returns the backend options that give each signal the modes of its type.

    Args:
        types: The HLS types by format key, such as `format` or `hidden.weight`.
        options: The explicit options. One overrides a type's default mode wherever it applies, and
            a mode written in the type if it names the type's signal or has the type's scope.
    """
    # A signal's option overrides a layer's general one, so derive it again for such a layer.
    layers = [key.rpartition(".")[0] for key in options if key.endswith((".rounding", ".overflow"))]
    roles = [key for key in types if "." not in key and key != "format"]
    types = {f"{layer}.{role}": types[role] for layer in layers for role in roles} | types
    derived: dict[str, str] = {}
    # Weights and biases share `update_rounding`. The weights' type comes last, so it decides.
    for key in sorted(types, key=lambda key: not key.endswith("bias")):
        derived |= _derive_type_options(key, types[key].modes, options)
    return {key: mode for key, mode in derived.items() if key not in options}


def _derive_type_options(
    format_key: str, written_modes: dict[str, str], options: dict[str, str]
) -> dict[str, str]:
    layer, dot, role = format_key.rpartition(".")
    scope, prefix = layer + dot, "" if role == "format" else f"{role}_"
    type_modes = _DEFAULT_MODES | written_modes

    def select_mode(kind: str, key: str) -> str:
        candidates = [scope + key, key] if prefix else [scope + key]
        if kind not in written_modes:
            candidates += [scope + kind, kind]
        return next((options[name] for name in candidates if name in options), type_modes[kind])

    rounding_key = "update_rounding" if role in ("weight", "bias") else f"{prefix}rounding"
    derived = {
        rounding_key: select_mode("rounding", rounding_key),
        f"{prefix}overflow": select_mode("overflow", f"{prefix}overflow"),
    }
    constant_keys = [f"{prefix}constant_rounding", "constant_rounding"]
    is_explicit = any(key in options or scope + key in options for key in constant_keys)
    if role in ("format", *CONSTANT_ROLES) and not is_explicit:
        mode = select_mode("rounding", f"{prefix}rounding")
        derived[constant_keys[0]] = type_modes["rounding"] if mode == "stochastic" else mode
    return {scope + key: mode for key, mode in derived.items()}
