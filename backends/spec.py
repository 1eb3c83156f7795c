"""Parses a backend specification, such as `fixed:s16/12,rounding=floor,hidden.weight=s12/10`."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from .errors import InputError, suggest_name
from .formats import (
    MAX_UNSTORED_WIDTH,
    MAX_WIDTH,
    OVERFLOW_MODES,
    ROUNDING_MODES,
    UNSTORED_ROLES,
    Encoding,
    Format,
    parse_format,
)
from .registry import BACKENDS, BackendKind
from .vendor_types import CONSTANT_ROLES, VendorType, derive_mode_options, parse_vendor_type

SIGNAL_ROLES = ("input", "weight", "bias", "potential", "activation", "error")
DATAPATH_ROLES = ("weight_read", *UNSTORED_ROLES)  # each exists only if it is given a format
_ALL_ROLES = (*SIGNAL_ROLES, *DATAPATH_ROLES)
_BINARY_PREFIX = "binary/"  # binary/F is s2/F with only the codes -1 and 1
_DEFAULT_FORMAT = Format(True, 16, 12)
_INTEGER_OPTIONS = {  # default, minimum, maximum
    "table_bits": (12, 2, 18),
    "rate_bits": (8, 1, 24),
    "random_bits": (32, 1, 32),
}
_CONSTANT_OVERFLOW_MODES = ("error", "saturate")
_GLOBAL_KEYS = (*_INTEGER_OPTIONS, "constant_overflow")
_FORMAT_KEYS = ("format", *_ALL_ROLES)
CONSTANT_ROUNDING_KEYS = (
    "constant_rounding",
    *(f"{role}_constant_rounding" for role in CONSTANT_ROLES),
)
_ROUNDING_KEYS = (
    *CONSTANT_ROUNDING_KEYS,
    "rounding",
    "update_rounding",
    *(f"{role}_rounding" for role in _ALL_ROLES if role not in ("weight", "bias")),
)
_OVERFLOW_KEYS = ("overflow", *(f"{role}_overflow" for role in _ALL_ROLES))
_LAYER_KEYS = (*_FORMAT_KEYS, *_ROUNDING_KEYS, *_OVERFLOW_KEYS)
# An option extends to the next comma that is outside quotes and brackets.
_OPTION_PATTERN = re.compile(r'(?:"[^"]*"|<[^<>]*>|\([^()]*\)|[^,])+')


@dataclass(frozen=True)
class Backend:
    """A validated backend specification. `str()` returns a string that parses back to it.

    Args:
        name: A key of `BACKENDS`.
        options: (key, value) pairs in canonical form. A key may start with `LAYER.`.
        vendor_types: The HLS types that formats were given as, by key.
        derived_keys: The keys of `options` that hold the modes of `vendor_types`.
    """

    name: str
    options: tuple[tuple[str, str], ...] = ()
    vendor_types: Mapping[str, VendorType] = field(default_factory=dict, compare=False, repr=False)
    derived_keys: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __str__(self) -> str:
        items = [
            value if key == "format" else f"{_quote_key(key)}={value}"
            for key, value in self.options
        ]
        return f"{self.name}:{','.join(items)}" if items else self.name

    @property
    def kind(self) -> BackendKind:
        return BACKENDS[self.name]

    @cached_property
    def is_integer(self) -> bool:
        return self.kind.is_integer

    @cached_property
    def _values_by_key(self) -> dict[str, str]:
        return dict(self.options)

    @cached_property
    def device(self) -> Any:
        """The validated options of the weight store, or None if it has no options model."""
        common_keys = (*_LAYER_KEYS, *_GLOBAL_KEYS)
        return self.kind.parse_device(
            {key: value for key, value in self.options if key not in common_keys and "." not in key}
        )

    @property
    def table_bits(self) -> int:
        return self._get_integer("table_bits")

    @property
    def rate_bits(self) -> int:
        return self._get_integer("rate_bits")

    @property
    def random_bits(self) -> int:
        return self._get_integer("random_bits")

    @property
    def configured_layers(self) -> set[str]:
        """The names of the layers and inputs that have options of their own."""
        return {key.rpartition(".")[0] for key in self._values_by_key if "." in key}

    @property
    def clips_constants(self) -> bool:
        """Whether out-of-range weights and biases saturate. By default they are an error."""
        return self._values_by_key.get("constant_overflow") == "saturate"

    def has_signal(self, signal: str, layer: str) -> bool:
        """Returns whether `signal`, one of `DATAPATH_ROLES`, exists in `layer`."""
        return self._find_option(layer, [signal]) is not None

    def encoding(self, signal: str, layer: str = "") -> Encoding:
        """Returns the format, the rounding mode and the overflow mode of a signal.

        Args:
            signal: `input`, `weight`, `bias`, `potential`, `activation`, `error`, `weight_read`,
                `product` or `accumulator`.
            layer: The layer or input whose own options apply. By default none do.

        Returns:
            The encoding. For `weight` and `bias`, its rounding mode is that of their updates.
        """
        if (signal, layer) not in self._encodings:
            self._encodings[signal, layer] = self._resolve_encoding(signal, layer)
        return self._encodings[signal, layer]

    @cached_property
    def _encodings(self) -> dict[tuple[str, str], Encoding]:
        return {}

    def _resolve_encoding(self, signal: str, layer: str) -> Encoding:
        roles = _list_fallback_roles(signal)
        rounding_key = "update_rounding" if signal in ("weight", "bias") else f"{signal}_rounding"
        overflow_keys = [*(f"{role}_overflow" for role in roles), "overflow"]
        text = self._find_option(layer, [*roles, "format"])
        if text and text.startswith(_BINARY_PREFIX):
            return Encoding(_parse_binary(text), overflow="saturate_symmetric", is_binary=True)
        signal_format = parse_format(text, MAX_UNSTORED_WIDTH) if text else _DEFAULT_FORMAT
        rounding: Any = self._find_option(layer, [rounding_key, "rounding"]) or "half_even"
        overflow: Any = self._find_option(layer, overflow_keys) or "saturate"
        if rounding == "stochastic" and signal in ("input", "weight_read"):
            rounding = "half_even"
        encoding = Encoding(signal_format, rounding, overflow)
        if signal in CONSTANT_ROLES:
            keys = [*(f"{role}_constant_rounding" for role in roles), "constant_rounding"]
            constant_rounding: Any = self._find_option(layer, keys) or "half_even"
            encoding = replace(encoding, constant_rounding=constant_rounding)
        return encoding.to_saturating(rounding) if signal == "input" else encoding

    def with_options(self, changes: Mapping[str, object]) -> Backend:
        """Returns a validated copy in which `changes` add or replace options."""
        explicit = {key: value for key, value in self.options if key not in self.derived_keys}
        return _create_backend(self.name, {**explicit, **changes}.items(), self.vendor_types)

    def has_format(self, signal: str, layer: str) -> bool:
        """Returns whether an option, rather than the default, gives `signal` its format."""
        return self._find_option(layer, [*_list_fallback_roles(signal), "format"]) is not None

    def _find_option(self, layer: str, keys: list[str]) -> str | None:
        """Returns the value of the first of `keys` that is set. The layer's own takes priority."""
        values = self._values_by_key
        candidates = (prefix + key for key in keys for prefix in (f"{layer}.", ""))
        return next((values[key] for key in candidates if key in values), None)

    def _get_integer(self, key: str) -> int:
        return int(self._values_by_key.get(key, _INTEGER_OPTIONS[key][0]))


BackendLike = Backend | str | PathLike[str]


def parse_backend(spec: BackendLike) -> Backend:
    """Parses `NAME[:option,...]`, or reads the same options from the path of a TOML file."""
    if isinstance(spec, Backend):
        return spec
    if not isinstance(spec, str | PathLike):
        raise InputError(f"a backend is a string such as fixed:s16/12, not {spec!r}")
    try:
        if isinstance(spec, PathLike) or spec.lower().endswith(".toml"):
            return _read_backend_file(Path(spec))
        return parse_backend_string(spec)
    except InputError as error:
        raise InputError(f'backend "{spec}": {error}') from None


def parse_backends(specs: BackendLike | Sequence[BackendLike] | None) -> list[Backend]:
    """Parses one specification, a sequence of them, or none."""
    if specs is None:
        return []
    if isinstance(specs, Sequence) and not isinstance(specs, str):
        return [parse_backend(spec) for spec in specs]
    return [parse_backend(specs)]


def parse_backend_string(text: str) -> Backend:
    """Parses `NAME[:option,...]`. It never opens a file, so use it for text from a file."""
    name, _, options = text.partition(":")
    items = [item.rpartition("=") for item in _OPTION_PATTERN.findall(options) if item.strip()]
    pairs = [(_unquote_key(key.strip()) or "format", value) for key, _, value in items]
    return _create_backend(name.strip(), pairs)


def format_backend_toml(backend: Backend) -> str:
    """Returns the text of a backend file."""
    lines = [f'name = "{backend.name}"']
    for key, value in backend.options:
        layer, _, option = key.rpartition(".")
        prefix = '"' + re.sub(r'["\\]', r"\\\g<0>", layer) + '".' if layer else ""
        lines.append(f'{prefix}{option} = "{value}"')
    return "\n".join(lines) + "\n"


def _read_backend_file(path: Path) -> Backend:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML in UTF-8: {error}") from None
    if "name" not in table:
        raise InputError('the file has no name key; add a line such as name = "fixed"')
    return _create_backend(str(table.pop("name")), _flatten_table(table))


def _flatten_table(table: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{option}", setting) for option, setting in value.items())
        else:
            yield key, value


def _list_fallback_roles(signal: str) -> list[str]:
    return ["bias", "weight"] if signal == "bias" else [signal]


def _create_backend(
    name: str,
    pairs: Iterable[tuple[str, object]],
    inherited_types: Mapping[str, VendorType] | None = None,
) -> Backend:
    """An HLS type becomes a format and mode options, so that the string states every mode."""
    if name not in BACKENDS:
        hint = f"write fixed:{name}" if "/" in name else suggest_name(name, BACKENDS)
        raise InputError(f'there is no backend "{name}"; {hint}')
    options, vendor_types = {}, dict(inherited_types or {})
    for key, value in pairs:
        if key in options:
            raise InputError(f"{key} is given twice")
        options[key] = _validate_option(name, key, str(value).strip())
        if vendor_type := parse_vendor_type(str(value).strip()):
            vendor_types[key] = vendor_type
    if "format" in options:
        options = {"format": options["format"]} | options  # it is written first
    derived = derive_mode_options(vendor_types, options)
    backend = Backend(name, tuple((options | derived).items()), vendor_types, frozenset(derived))
    _ = backend.device  # validates the device options
    return backend


def _validate_option(backend_name: str, key: str, value: str) -> str:
    """Returns `value` in canonical form."""
    kind = BACKENDS[backend_name]
    layer, _, option = key.rpartition(".")
    if not layer and option in kind.device_options:
        return value
    if not kind.is_integer:
        raise InputError(f"{backend_name} has no formats or modes; they belong to fixed and mark1")
    if option in _FORMAT_KEYS and value.startswith(_BINARY_PREFIX):
        if option != "weight_read":
            raise InputError(
                f"{key} cannot be {value}: only weight_read can be binary; "
                "for binary activations, use the transfer function sign or step"
            )
        return f"{_BINARY_PREFIX}{_parse_binary(value).fraction_bits}"
    if option in _FORMAT_KEYS:
        max_width = MAX_UNSTORED_WIDTH if option in UNSTORED_ROLES else MAX_WIDTH
        return str(parse_format(value, max_width))
    if option in _ROUNDING_KEYS or option in _OVERFLOW_KEYS:
        modes = ROUNDING_MODES if option in _ROUNDING_KEYS else OVERFLOW_MODES
        if option in CONSTANT_ROUNDING_KEYS and value == "stochastic":
            raise InputError(f"{key} cannot be stochastic: a constant has one code")
        if value not in modes:
            raise InputError(f'{key} has no mode "{value}"; {suggest_name(value, modes)}')
        return value
    if key == "constant_overflow":
        if value not in _CONSTANT_OVERFLOW_MODES:
            hint = suggest_name(value, _CONSTANT_OVERFLOW_MODES)
            raise InputError(f'{key} has no mode "{value}"; {hint}')
        return value
    if key in _INTEGER_OPTIONS:
        _, minimum, maximum = _INTEGER_OPTIONS[key]
        if not re.fullmatch("[0-9]{1,3}", value) or not minimum <= int(value) <= maximum:
            raise InputError(f'{key} must be an integer from {minimum} to {maximum}, not "{value}"')
        return value
    raise InputError(_describe_unknown_option(backend_name, layer, option))


def _parse_binary(text: str) -> Format:
    if not re.fullmatch("-?[0-9]{1,9}", fraction_bits := text.removeprefix(_BINARY_PREFIX)):
        raise InputError(f'"{text}" is not a format: write binary/3 for the weights -1/8 and 1/8')
    return parse_format(f"s2/{fraction_bits}")


def _describe_unknown_option(backend_name: str, layer: str, option: str) -> str:
    global_keys = (*_GLOBAL_KEYS, *BACKENDS[backend_name].device_options)
    if option in ("weight_rounding", "bias_rounding"):
        return (
            f"there is no {option}: update_rounding rounds the updates of weights and biases, "
            "and constant_rounding their initial values"
        )
    if layer and option in global_keys:
        return f"{option} applies to the whole backend, not to one layer"
    for other_name, other_kind in BACKENDS.items():
        if option in other_kind.device_options:
            return f"{option} is an option of {other_name}, not of {backend_name}"
    return f'there is no option "{option}"; {suggest_name(option, (*_LAYER_KEYS, *global_keys))}'


def _quote_key(key: str) -> str:
    """Quotes the layer name if necessary. A quote inside it is doubled, as in CSV."""
    layer, _, option = key.rpartition(".")
    needs_quotes = re.search(r'[,<>()"]', layer) or layer != layer.strip()
    return '"' + layer.replace('"', '""') + f'".{option}' if needs_quotes else key


def _unquote_key(key: str) -> str:
    match = re.fullmatch(r'"(.*)"(\.\w+)', key)
    return match[1].replace('""', '"') + match[2] if match else key
