"""The flags that say how a table file is read, for commands that take no training options."""

from typing import Annotated, Any

import typer

from neurosim.data.tabular.dialect import Dialect


def _make_option(name: str) -> Any:
    help_text = Dialect.model_fields[name].description
    return typer.Option(f"--{name}", metavar="VALUE", help=help_text, rich_help_panel="Tables")


Delimiter = Annotated[str | None, _make_option("delimiter")]
Header = Annotated[str | None, _make_option("header")]
Decimal = Annotated[str | None, _make_option("decimal")]
Encoding = Annotated[str | None, _make_option("encoding")]
