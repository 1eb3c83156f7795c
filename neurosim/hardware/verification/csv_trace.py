"""Reads a hardware trace from a table."""

import re
from collections.abc import Collection
from pathlib import Path

from neurosim.common.errors import InputError
from neurosim.data import read_table
from neurosim.hardware.verification.traces import HardwareTrace, Sample, TraceSamples, Wire

_UNKNOWN_VALUE_PATTERN = re.compile(r"-?(0x)?[0-9a-f]*[xzu?][0-9a-fxzu?]*", re.IGNORECASE)


class CsvTrace(HardwareTrace):
    """Each row is a clock cycle, unless a column is named as the clock."""

    def __init__(self, path: Path) -> None:
        self.table = read_table(path, codes=True)
        if self.table.names is None:
            raise InputError(f"{path} has no header: put the signal names in its first row")
        super().__init__(path, [Wire(name, index) for index, name in enumerate(self.table.names)])

    def _sample_declared_wires(self, wires: Collection[Wire], clock: str | None) -> TraceSamples:
        rows = list(range(len(self.table)))
        if clock:
            levels = self._read_column(self.require_wire(clock, "--clock").key)
            rows = [row for row in rows[:-1] if levels[row] != 1 and levels[row + 1] == 1]
        columns = {wire: self._read_column(wire.key) for wire in wires}
        if clock:
            columns = {wire: [cells[row] for row in rows] for wire, cells in columns.items()}
        return TraceSamples(
            columns, len(rows), lambda cycle: f"row {self.table.get_line_number(rows[cycle])}"
        )

    def _read_column(self, index: int) -> list[Sample]:
        if self.table.columns[index].dtype.kind != "U":
            return [*map(int, self.table.numbers(index).tolist())]
        cells = self.table.columns[index].tolist()
        return [self._parse_cell(cell.strip(), row, index) for row, cell in enumerate(cells)]

    def _parse_cell(self, cell: str, row: int, column: int) -> Sample:
        if re.fullmatch(r"[+-]?([0-9]{1,4000}|0[xX][0-9a-fA-F]+)", cell):
            return int(cell, 16 if "x" in cell.lower() else 10)
        if cell.upper() in ("L", "H"):
            return int(cell.upper() == "H")
        if not cell or _UNKNOWN_VALUE_PATTERN.fullmatch(cell):
            return None
        raise InputError(
            f"{self.table.format_cell_location(row, column)}: {cell[:40]!a} is not a code; "
            "write an integer in decimal, or in hex with the prefix 0x"
        )
