"""Extracts one kernel's text from the LLVM module that holds every translated function."""

import re
from typing import Any

from .field_access import GET_EMBEDDED, GET_FIELD, SET_FIELD
from .machine_code import ENTRY_NAME

_REFERENCE = re.compile(r'@"[^"]*"|!\d+')  # to a global value, or to metadata
# The C library's functions replace Numba's, so that cached code loads without Numba.
_NUMBA_WRAPPER = re.compile(r'@"numba_(frexp|ldexp)')
_ACCESSOR_REFERENCES = {f'@"{name}"' for name in (GET_EMBEDDED, GET_FIELD, SET_FIELD)}
_formatted_values: dict[str, tuple[str, list[str]]] = {}  # the text and the references in it


def extract_function(entry: Any) -> str:
    """Returns `entry`, renamed to `ENTRY_NAME`, and all that it uses except field accessors."""
    module = entry.module
    values = {value.get_reference(): value for value in (*module.global_values, *module.metadata)}
    references, texts = [entry.get_reference()], []
    visited = {*references, *_ACCESSOR_REFERENCES}
    for reference in references:  # grows during the loop
        if reference not in _formatted_values:
            text = str(values[reference])
            _formatted_values[reference] = text, [*dict.fromkeys(_REFERENCE.findall(text))]
        text, used_references = _formatted_values[reference]
        texts.append(text)
        references += [item for item in used_references if item in values and item not in visited]
        visited.update(used_references)
    text = "\n".join(texts).replace(entry.get_reference(), f"@{ENTRY_NAME}")
    return _NUMBA_WRAPPER.sub(r'@"\1', text)
