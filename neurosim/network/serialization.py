"""Loading of networks from TOML and JSON files, and from the edge lists that they reference."""

import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from neurosim.common import limits
from neurosim.common.errors import InputError, validate_model
from neurosim.common.files import PathLike
from neurosim.data import read_table
from neurosim.network.graph import NETWORK_FILE_KEYS, Network
from neurosim.network.synapses import select_edge_columns

type NetworkLike = Network | Mapping[str, Any] | PathLike

NETWORK_FILE_SUFFIXES = (".toml", ".json")


def load_network(source: NetworkLike) -> Network:
    """Loads and validates a network.

    Args:
        source: The path of a TOML or JSON file, a dict with the same schema, or a `Network`.

    Returns:
        The immutable network.

    Raises:
        InputError: The file is unreadable, or the network is invalid or exceeds a limit.
    """
    try:
        return source if isinstance(source, Network) else _parse_network(source)
    except InputError as error:
        raise InputError(_sanitize_message(str(error))) from None


def iter_source_files(source: object) -> Iterator[object]:
    """Yields an already validated network or model `source`, then the edge lists it references."""
    yield source
    if not isinstance(source, str | os.PathLike):
        return
    path = Path(source)
    if path.suffix.lower() in NETWORK_FILE_SUFFIXES:
        for connection in _read_network_file(path).get("connections", ()):
            if isinstance(connection.get("synapses"), str):
                yield path.parent / connection["synapses"]


def _sanitize_message(message: str) -> str:
    """Truncates long tokens and escapes control characters, which can come from the file."""
    truncated = re.sub(r"(\S{200})\S+", r"\1...", message)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in truncated)


def _parse_network(source: Any) -> Network:
    if isinstance(source, Mapping):
        definition, source_name = _inline_edge_lists(source, None), "network"
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        definition, source_name = _inline_edge_lists(_read_network_file(path), path), str(source)
    else:
        raise InputError(f"a network must be a file path, a dict or a Network, not {type(source)}")
    _reject_null_numbers(definition, source_name)
    return validate_model(Network, definition, source_name, NETWORK_FILE_KEYS)


def _reject_null_numbers(definition: Any, source_name: str) -> None:
    """JSON writers turn NaN and infinity into null, which must not become a default value."""
    layers = definition.get("layers") if isinstance(definition, Mapping) else None
    for name, layer in layers.items() if isinstance(layers, Mapping) else ():
        if not isinstance(layer, Mapping):
            continue
        has_bias = any(layer.get(key) is not None for key in ("bias", "threshold"))
        for key in ("initial", "beta") if has_bias else ("initial", "beta", "bias", "threshold"):
            if layer.get(key, 0) is None:
                raise InputError(
                    f"{source_name}: layers.{name}.{key} is null; "
                    "give a number, or remove the key to use its default"
                )


def _inline_edge_lists(definition: Any, network_path: Path | None) -> Any:
    """Replaces each `synapses` value that is a path with the contents of that file."""
    connections = definition.get("connections") if isinstance(definition, Mapping) else None
    if not isinstance(connections, list | tuple):
        return definition
    inlined = list(connections)
    for index, connection in enumerate(connections):
        synapses = connection.get("synapses") if isinstance(connection, Mapping) else None
        if isinstance(synapses, str | os.PathLike):
            try:
                edges = _read_edge_list(Path(synapses), network_path)
            except InputError as error:
                location = f"{network_path or 'network'}: connections[{index}].synapses"
                raise InputError(f"{location}: {error}") from None
            inlined[index] = {**connection, "synapses": edges}
    return {**definition, "connections": inlined}


def _read_edge_list(path: Path, network_path: Path | None) -> Any:
    # An untrusted network file must not be able to expose other files through error messages.
    if network_path and (path.anchor or ".." in path.parts or not str(path).isprintable()):
        raise InputError(f"{str(path)!r} must be a file in the network's directory, or below it")
    table = read_table(network_path.parent / path if network_path else path)
    if table.names is None:
        return table.to_matrix(range(len(table.columns)))
    try:
        column_names = select_edge_columns([*map(str.lower, table.names)])
    except ValueError as error:
        raise InputError(f"{path} {error}") from None
    return {name: table.numbers(name) for name in column_names}


def _read_network_file(path: Path) -> Any:
    suffix = path.suffix.lower()
    try:
        byte_count = path.stat().st_size
        if suffix not in NETWORK_FILE_SUFFIXES:
            raise InputError("a network file's name must end in .toml or .json")
        if byte_count > limits.MAX_NETWORK_FILE_BYTES:
            raise InputError(
                f"{byte_count:,} bytes is past the limit of {limits.MAX_NETWORK_FILE_BYTES:,}"
            )
        # NFC makes the composed and decomposed spellings of a name compare equal.
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        if suffix == ".json":
            return json.loads(text, object_pairs_hook=_reject_duplicate_keys)
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path} nests its lists or tables too deeply") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid {suffix[1:].upper()}: {error}") from None


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """By default, `json.loads` silently keeps the last value of a duplicate key."""
    json_object: dict[str, Any] = {}
    for key, value in pairs:
        if key in json_object:
            raise InputError(f'the key "{key}" appears twice in one object')
        json_object[key] = value
    return json_object
