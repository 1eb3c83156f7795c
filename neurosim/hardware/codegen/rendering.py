"""Template rendering and text layout for the C and Verilog generators."""

import textwrap
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from neurosim.common.text import format_count
from neurosim.hardware.identifiers import quote_c_string, quote_for_comment

if TYPE_CHECKING:
    from jinja2 import Environment

MAX_LINE_LENGTH = 100


@cache
def _get_environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("neurosim.hardware.codegen"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = format_count, quote_c_string, quote_for_comment, wrap_items
    environment.filters |= {function.__name__: function for function in filters}
    return environment


def render_template(template: str, **context: Any) -> str:
    return _get_environment().get_template(f"{template}.j2").render(**context)


def wrap_items(items: Iterable[object], indent: int) -> str:
    """Joins `items` with commas, and indents continuation lines by `indent` spaces."""
    text = ", ".join(map(str, items))
    lines = textwrap.wrap(text, MAX_LINE_LENGTH - indent - 2, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines)


def indent_block(header: str, body: Iterable[str], footer: str) -> list[str]:
    return [header, *("    " + line if line else "" for line in body), footer]
