"""A table of text, for terminals, pages and notebooks."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from neurosim.common.text import escape_unprintable


@dataclass(frozen=True)
class TextTable:
    """A heading may have several lines. The first `label_column_count` columns align left."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int = 1

    def __str__(self) -> str:
        """Cells are never truncated or wrapped, so that a backend string can be copied."""
        parts = [heading.split("\n") for heading in self.headings]
        heading_height = max(map(len, parts))
        headings = [[""] * (heading_height - len(part)) + part for part in parts]
        lines = (*zip(*headings, strict=True), *self.rows)
        columns = [
            self._format_column(index, cells, heading_height)
            for index, cells in enumerate(zip(*lines, strict=True))
        ]
        return "\n".join(map(str.rstrip, map("  ".join, zip(*columns, strict=True))))

    def _format_column(self, index: int, cells: Sequence[str], heading_height: int) -> list[str]:
        """Pads each distinct cell once, and underlines the heading."""
        texts = {cell: escape_unprintable(cell) for cell in set(cells)}
        width = max(map(cell_len, texts.values()))
        for cell, text in texts.items():
            gap = " " * (width - cell_len(text))
            texts[cell] = text + gap if index < self.label_column_count else gap + text
        column = [*map(texts.__getitem__, cells)]
        column.insert(heading_height, "-" * width)
        return column

    def _get_alignment(self, index: int) -> str:
        return "left" if index < self.label_column_count else "right"

    def _repr_html_(self) -> str:
        def format_row(tag: str, cells: Iterable[str]) -> str:
            return "".join(
                f'<{tag} style="text-align:{self._get_alignment(index)}">'
                + html.escape(cell).replace("\n", "<br>")
                + f"</{tag}>"
                for index, cell in enumerate(cells)
            )

        body = "".join(f"<tr>{format_row('td', cells)}</tr>" for cells in self.rows)
        heading_lines = f"<tr>{format_row('th', self.headings)}</tr>"
        return f"<table><thead>{heading_lines}</thead><tbody>{body}</tbody></table>"
