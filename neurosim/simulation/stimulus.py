"""The network or model under simulation, and the conversion of user data to its input rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.spec import Backend, BackendLike, parse_backends
from neurosim.common import limits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import Table, read_lines, read_with_hex_mask
from neurosim.data.in_memory import convert_to_table, fill_masked_values, is_dataframe
from neurosim.data.simulation_input import hold_rows, split_tick_column
from neurosim.data.sources import is_table_file
from neurosim.data.tabular.dialect import DETECTED_DIALECT
from neurosim.data.tabular.reader import read_table_file
from neurosim.model.backend_selection import select_backend
from neurosim.model.data_loading import load_model_data
from neurosim.model.model import Model
from neurosim.model.serialization import load_network_or_model
from neurosim.network.graph import Network
from neurosim.preprocessing.columns import get_consecutive_slices, map_input_columns
from neurosim.preprocessing.raw_codes import decode_codes
from neurosim.preprocessing.scaling import Scaling


@dataclass(frozen=True, eq=False)
class SimulationTarget:
    """A network, and the model that supplies its defaults and input scaling, if there is one.

    The rows that it returns have one column per input element, in the network's order.
    """

    network: Network
    model: Model | None

    @cached_property
    def input_count(self) -> int:
        """The total size of the network's inputs."""
        return sum(self.network.inputs.values())

    def resolve_backends(self, requested: BackendLike | Any) -> list[Backend]:
        """Returns the `requested` backends, or else the model's, or else float."""
        backends = parse_backends(requested)
        if self.model is None:
            return backends or [Backend("float")]
        return [select_backend(self.model, each) for each in backends] or [self.model.backend]

    def resolve_seed(self, requested: int | None) -> int:
        """Returns the `requested` seed, or else the model's, or else 0."""
        if requested is None:
            return self.model.options.seed if self.model else 0
        return _validate_integer("seed", requested, 2**32 - 1)

    def load_rows(self, input: Any, first_tick: int = 0) -> FloatArray:
        """Reads real values, and returns a scaled row for each tick from `first_tick`."""
        input, ticks = self._split_tick_column(input, codes=False)
        rows = self._apply_scaling(self._read_rows(input, codes=False))
        return hold_rows(rows, ticks, first_tick)

    def load_raw_rows(
        self, input: Any, backend: Backend, offset: int, first_tick: int = 0
    ) -> FloatArray:
        """Reads a table of integer codes in each input's format. No scaling is applied."""
        input, ticks = self._split_tick_column(input, codes=True)
        codes, hex_mask = read_with_hex_mask(input, partial(self._read_rows, codes=True))
        source_name = input.name if isinstance(input, Table) else "the input"
        rows = np.empty(codes.shape)
        for name, columns in get_consecutive_slices(self.network.inputs).items():
            rows[:, columns] = decode_codes(
                codes[:, columns],
                backend.encoding("input", name).format,
                offset,
                f'{source_name}, "{name}"',
                None if hex_mask is None else hex_mask[:, columns],
            )
        return hold_rows(rows, ticks, first_tick)

    def parse_row(self, input: Any) -> FloatArray:
        """Returns one tick's scaled input. Numeric input bypasses the slower table reader."""
        if input is None:
            return np.zeros(self.input_count)
        sizes = self.network.inputs
        try:
            if not isinstance(input, Mapping):
                row = np.asarray(fill_masked_values(input), np.float64).reshape(-1)
            elif input.keys() == sizes.keys():
                vectors = (
                    np.asarray(fill_masked_values(input[name]), np.float64).reshape(size)
                    for name, size in sizes.items()
                )
                row = np.concatenate([np.zeros(0), *vectors])
            else:
                table = {name: [value] for name, value in input.items()}
                return np.asarray(self._apply_scaling(self._read_rows(table, codes=False))[0])
        except InputError:
            raise
        except ValueError, TypeError:
            row = np.full(self.input_count, np.nan)  # reported below
        if len(row) != self.input_count or not np.isfinite(row).all():
            raise InputError(
                f"a step takes {format_count(self.input_count, 'finite number')}, for the inputs "
                f"{sizes}, not {input!r:.200}"
            )
        is_in_data_order = self.model and not isinstance(input, Mapping)
        return self._apply_scaling(row[self._data_columns] if is_in_data_order else row)

    @cached_property
    def _data_columns(self) -> NDArray[np.intp]:
        """For each input element, the index of its column in the model's training data."""
        column_names = self.model.encoder.columns if self.model else None
        selections = map_input_columns(self.network, column_names).values()
        return np.concatenate([np.arange(self.input_count)[columns] for columns in selections])

    @cached_property
    def _scaling(self) -> Scaling:
        """The model's input scaling, in the network's column order."""
        scaling = self.model.encoder.inputs if self.model else Scaling()
        offsets, gains = scaling.broadcast_to_columns(self.input_count)
        reordered = {"offset": offsets[self._data_columns], "gain": gains[self._data_columns]}
        return scaling.model_copy(update=reordered)

    def _apply_scaling(self, rows: NDArray[Any]) -> FloatArray:
        return self._scaling.transform(rows) if self.model else rows

    def _split_tick_column(self, input: Any, *, codes: bool) -> tuple[Any, NDArray[Any] | None]:
        """Returns `input`, as a `Table` if it can have a header, and its ticks if it lists them."""
        if is_table_file(input):
            dialect = self.model.options if self.model else DETECTED_DIALECT
            input = read_table_file(Path(input), codes, dialect)
        elif is_dataframe(input) or (isinstance(input, Mapping) and "tick" in input):
            input = convert_to_table(input, "the input", codes)
        if not isinstance(input, Table):
            return input, None
        model_columns = self.model.encoder.columns if self.model else None
        return split_tick_column(input, [*self.network.inputs, *(model_columns or ())])

    def _read_rows(self, input: Any, *, codes: bool) -> NDArray[Any]:
        """For a model, accepts either the training data's columns or the network's input names."""
        if input is None:
            return np.zeros((0, self.input_count))
        if not self.input_count:
            raise InputError("the network has no inputs: omit --input, and pass --ticks")
        if self.model is None:
            return self._read_by_input_names(input, codes)
        read_preferred, read_fallback = self._read_by_model_columns, self._read_by_input_names
        if self.model.encoder.columns is None:
            read_preferred, read_fallback = read_fallback, read_preferred
        try:
            return read_preferred(input, codes)
        except InputError as error:
            try:
                return read_fallback(input, codes)
            except InputError:
                raise error from None

    def _read_by_input_names(self, input: Any, codes: bool) -> NDArray[Any]:
        arrays = [*read_lines(input, self.network.inputs, codes=codes).values()]
        return arrays[0] if len(arrays) == 1 else np.hstack(arrays)

    def _read_by_model_columns(self, input: Any, codes: bool) -> NDArray[Any]:
        assert self.model is not None
        # A stimulus with a missing cell is refused, though `predict` would fill it.
        model = replace(
            self.model, options=self.model.options.model_copy(update={"missing": "error"})
        )
        return load_model_data(model, input, codes=codes).inputs[:, self._data_columns]


def load_simulation_target(source: Any) -> SimulationTarget:
    """Loads a network or a model."""
    return SimulationTarget(*load_network_or_model(source))


def resolve_tick_count(requested: int | None, row_count: int | None, elapsed_ticks: int) -> int:
    """Returns `requested`, or else the input's `row_count`, after checking the tick limit."""
    if requested is None and row_count is None:
        raise InputError("the run has no length: pass --input, with one row per tick, or --ticks")
    tick_count = row_count if requested is None else requested
    return _validate_integer("ticks", tick_count, limits.MAX_TICKS - elapsed_ticks)


def _validate_integer(name: str, value: Any, maximum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) <= maximum:
        raise InputError(f"{name} should be an integer from 0 to {maximum:,}, not {value!r}")
    return int(value)
