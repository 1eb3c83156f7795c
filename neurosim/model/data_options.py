"""The training options that say how a table is read, and which of its columns are used."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from neurosim.data.tabular.dialect import Dialect
from neurosim.preprocessing.input_encoding import MissingPolicy


def _parse_names(value: Any) -> Any:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


ColumnNames = Annotated[tuple[str, ...], BeforeValidator(_parse_names)]


class DataOptions(Dialect):
    """A column is given by its name or, in a table without a header, by its position."""

    target: ColumnNames = Field(
        (),
        description="A target column; repeat for several. Default: the last. "
        "Unsupervised rules ignore that column.",
    )
    include: ColumnNames = Field(
        (), description="Use a column that looks like an identifier, date or free text. Repeatable."
    )
    exclude: ColumnNames = Field((), description="Leave a column out of the inputs. Repeatable.")
    missing: MissingPolicy = Field(
        "fill",
        description="Missing cells: fill with the training median or a category of their own, "
        "drop their rows, or stop with an error.",
    )
