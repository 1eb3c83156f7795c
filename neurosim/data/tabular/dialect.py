"""The user's settings for reading delimited text. Whatever they leave open is detected."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_HEADER_NAMES = {"none": 0, "no": 0, "false": 0, "yes": 1, "true": 1}


def _parse_delimiter(text: str) -> str:
    delimiter = _DELIMITER_NAMES.get(text, text)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ValueError(f"should be one ASCII character, tab or space, not {text!r}")
    return delimiter


def _parse_header(value: Any) -> Any:
    return _HEADER_NAMES.get(str(value).lower(), value)


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        raise ValueError(f"should be a text encoding such as shift_jis, not {name!r}") from None
    return name


class Dialect(BaseModel):
    """How a text file is divided into cells and numbers. None stands for detection."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    delimiter: Annotated[str, AfterValidator(_parse_delimiter)] | None = Field(
        None, description="The character between a table's cells, or tab. Default: detected."
    )
    header: Annotated[int, Field(ge=0, le=1000), BeforeValidator(_parse_header)] | None = Field(
        None, description="The row number of the column names, or none. Default: detected."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark; the other mark separates thousands. Default: detected."
    )
    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = Field(
        None, description="A table's text encoding. Default: UTF-8, UTF-16 or Windows-1252."
    )


DETECTED_DIALECT = Dialect()
