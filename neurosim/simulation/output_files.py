"""Streaming CSV and VCD writers, whose memory use is independent of the number of ticks."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.spec import Backend
from neurosim.common import limits
from neurosim.common.errors import InputError
from neurosim.common.files import (
    PathLike,
    check_plot_path,
    check_replaceable,
    check_writable,
    write_atomically,
)
from neurosim.common.text import format_cells, format_exact
from neurosim.data import write_csv
from neurosim.simulation.channels import Channel, count_columns

# Takes a block's first tick, and one array per channel with one row per tick.
type BlockWriter = Callable[[int, Sequence[NDArray[Any]]], None]


@dataclass(frozen=True)
class OutputFiles:
    """The destinations of a simulation's signals."""

    csv: PathLike | IO[str] | None
    vcd: PathLike | None
    plot: PathLike | None
    raw: bool  # whether the CSV has integer codes instead of real values

    def check_paths(
        self,
        channels: Sequence[Channel],
        input_paths: Iterable[object],
        other_output_paths: Iterable[object],
    ) -> None:
        """Checks that each output is writable, is distinct from all other files, and fits a limit.

        Items of `input_paths` and `other_output_paths` that are not paths are ignored.
        """
        output_paths = _filter_paths((self.csv, self.vcd, self.plot, *other_output_paths))
        # `input_paths` is lazy and may parse a large file, so it is read only when needed.
        overwrites = any(map(os.path.exists, output_paths))
        used = {Path(path).resolve() for path in _filter_paths(input_paths if overwrites else ())}
        for path in output_paths:
            check_writable(path)
            if Path(path).resolve() in used and not Path(path).is_char_device():
                raise InputError(
                    f"cannot write {path}: this run uses that file as an input or another output"
                )
            used.add(Path(path).resolve())
        for path in _filter_paths([self.csv]):
            check_replaceable(path, "the output of simulate", rb"tick\b")
        if self.vcd is not None:
            check_replaceable(self.vcd, "a VCD file", rb"\s*\$")
        if self.plot is not None:
            check_plot_path(self.plot)
        column_count, limit = count_columns(channels), limits.MAX_FILE_COLUMNS
        if (self.csv is not None or self.vcd is not None) and column_count > limit:
            raise InputError(
                f"{column_count:,} columns are too many for CSV or VCD; the limit is {limit:,}: "
                f"select fewer, as in --only '{channels[-1].signal}[0:100]'"
            )

    def open_writers(
        self, stack: ExitStack, channels: Sequence[Channel], ticks: range, backend: Backend
    ) -> list[BlockWriter]:
        """Opens the CSV and VCD writers on `stack`. The plot's writer is in `reports`."""
        writers = []
        if self.csv is not None:
            file = stack.enter_context(_open_text_file(self.csv))
            writers.append(_create_csv_writer(file, channels, self.raw))
        if self.vcd is not None:
            file = stack.enter_context(_open_text_file(self.vcd))
            writers.append(stack.enter_context(_open_vcd_writer(file, channels, ticks, backend)))
        return writers


def _filter_paths(items: Iterable[object]) -> list[PathLike]:
    return [item for item in items if isinstance(item, str | os.PathLike)]


@contextmanager
def _open_text_file(destination: PathLike | IO[str]) -> Iterator[IO[str]]:
    if isinstance(destination, str | os.PathLike):
        with (
            write_atomically(destination) as path,
            path.open("w", encoding="utf-8", newline="") as file,
        ):
            yield file
    else:
        yield destination


def _deduplicate_names(names: list[str]) -> list[str]:
    """Appends "#2", "#3", ... to repeated names.

    A layer may be named "tick" or "y[0]", and two channels may include the same column.
    """
    last_suffixes: Counter[str] = Counter()
    used_names, unique_names = set(names), []
    for name in names:
        unique_name = name
        while last_suffixes[name] and unique_name in used_names:
            last_suffixes[name] += 1
            unique_name = f"{name}#{last_suffixes[name]}"
        last_suffixes[name] = last_suffixes[name] or 1
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


def _list_labels(channels: Sequence[Channel]) -> list[str]:
    return [
        channel.get_label(index) for channel in channels for index in range(len(channel.indices))
    ]


def _create_csv_writer(file: IO[str], channels: Sequence[Channel], raw: bool) -> BlockWriter:
    *labels, tick_label = _deduplicate_names([*_list_labels(channels), "tick"])
    write_csv(file, [tick_label, *labels], [])

    def format_rows(channel: Channel, rows: NDArray[Any]) -> NDArray[Any]:
        return format_cells(rows if raw else channel.decode_values(rows), format_exact)

    def write_block(first_tick: int, block: Sequence[NDArray[Any]]) -> None:
        ticks = np.array([*map(str, range(first_tick, first_tick + len(block[0])))], object)
        cells = np.column_stack([ticks, *map(format_rows, channels, block, strict=True)])
        file.write("\n".join(map(",".join, cells.tolist())) + "\n")

    return write_block


@contextmanager
def _open_vcd_writer(
    file: IO[str], channels: Sequence[Channel], ticks: range, backend: Backend
) -> Iterator[BlockWriter]:
    from vcd import VCDWriter

    format_notes = [f"{channel.signal}: {channel.format}" for channel in channels if channel.format]
    comment = "; ".join([f"one tick per ns, on {backend}", *format_notes]).replace("$", "\\$")
    writer = VCDWriter(
        file, "1 ns", "", comment, "neurosim", check_values=False, init_timestamp=ticks.start
    )
    names = _deduplicate_names([*map(_escape_vcd_name, _list_labels(channels))])
    formats = [channel.format for channel in channels for _ in channel.indices]
    variables = [
        writer.register_var("network", name, "wire", signal_format.width)
        if signal_format
        else writer.register_var("network", name, "real")
        for name, signal_format in zip(names, formats, strict=True)
    ]
    previous_row = None

    def write_block(first_tick: int, block: Sequence[NDArray[Any]]) -> None:
        nonlocal previous_row
        values = np.hstack(block)
        changed = np.vstack([values[:1] != previous_row, values[1:] != values[:-1]])
        rows, columns = np.nonzero(changed)
        for column, tick, value in zip(
            columns.tolist(), (rows + first_tick).tolist(), values[changed].tolist(), strict=True
        ):
            writer.change(variables[column], tick, value)
        previous_row = values[-1:]

    yield write_block
    writer.close(ticks.stop)


def _escape_vcd_name(name: str) -> str:
    """In VCD, a space terminates a name and "$" starts a keyword."""
    return "\\" * name.startswith("$") + name.replace(" ", "\N{NO-BREAK SPACE}")
