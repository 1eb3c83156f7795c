"""Puts the weights that an exported learner has dumped back into its model."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurosim.backends.formats import Format
from neurosim.backends.spec import BackendLike
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike
from neurosim.common.text import format_count
from neurosim.hardware.design import load_design
from neurosim.hardware.ir.graph import Parameter
from neurosim.hardware.ir.tracing import create_training_driver, trace_design
from neurosim.hardware.options import HardwareOptions
from neurosim.model.model import Model
from neurosim.model.serialization import ModelLike, load_model

_HEX_SUFFIXES = (".hex", ".mem")
_MAX_BYTES_PER_WORD = 256  # a longer file is not a dump, even with a comment on each line


def read_weight_dump(path: PathLike, model: ModelLike, backend: BackendLike | None = None) -> Model:
    """Returns `model` with the learned weights and biases in the text file `path`.

    Args:
        path: The codes in the order of `network_read_weight`, separated by white space or commas.
            They are decimal, or two's complement hexadecimal in a `.hex` or `.mem` file.
        model: The model that was exported with `--learn`.
        backend: The backend that it was exported with. Default: the model's.
    """
    source = load_model(model)
    options = HardwareOptions(learn=True, backend=backend, rate=source.options.rate)
    design = load_design(source, options)
    parameters, path = trace_design(design).parameters, Path(path)
    words, state, start = _read_words(path, parameters), {}, 0
    for parameter in parameters:
        indices = range(start, start + parameter.codes.size)
        codes = [_parse_code(path, words[index], index, parameter) for index in indices]
        state[f"{parameter.name}/weights"] = np.array(codes).reshape(-1, parameter.size)
        start = indices.stop
    driver = create_training_driver(design)
    driver.compiled_network.processor.restore_state(state)
    learned = driver.build_model(finished=True)
    # A dump has no velocities, and the model's own belong to its earlier weights.
    state = {key: array for key, array in learned.state.items() if not key.endswith("/velocity")}
    return replace(source, network=learned.network, backend=design.backend, state=state)


def _read_words(path: Path, parameters: list[Parameter]) -> list[str]:
    expected_count = sum(parameter.codes.size for parameter in parameters)
    try:
        if path.stat().st_size > _MAX_BYTES_PER_WORD * (expected_count + 16):
            raise InputError(f"{path} is too large for a dump of {expected_count:,} weights")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: print the codes as numbers") from None
    words = re.sub(r"(#|//).*", "", text).replace(",", " ").split()
    if len(words) != expected_count:
        layout = ", ".join(f"{item.codes.size:,} of {item.identifier}" for item in parameters)
        raise InputError(
            f"{path} has {format_count(len(words), 'word')}, but the model learns "
            f"{expected_count:,}: {layout}"
        )
    return words


def _parse_code(path: Path, word: str, index: int, parameter: Parameter) -> int:
    encoding, is_hex = parameter.encoding, path.suffix.lower() in _HEX_SUFFIXES
    location = f"{path}: word {index} is {word[:40]!a}"
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}" if is_hex else r"[+-]?[0-9]{1,20}", word):
        hint = "" if is_hex else "; name the file .hex if it is hexadecimal"
        raise InputError(f"{location}, which is not an integer code{hint}")
    code = _decode_hex_word(int(word, 16), encoding.format) if is_hex else int(word)
    if not encoding.min_code <= code <= encoding.max_code:
        raise InputError(
            f"{location}, but {parameter.identifier} has the codes {encoding.min_code} to "
            f"{encoding.max_code} of {encoding.format}; was it exported with another --backend?"
        )
    return code


def _decode_hex_word(bits: int, format: Format) -> int:
    """A negative word may be sign-extended to any width, such as that of the weight port."""
    is_negative = format.signed and bits.bit_length() >= format.width
    return bits - 2 ** bits.bit_length() if is_negative else bits
