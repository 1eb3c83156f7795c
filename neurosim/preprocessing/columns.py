"""Maps data columns to network inputs and outputs."""

from dataclasses import replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from neurosim.data import Dataset
from neurosim.network.graph import Network


def get_column_names(name: str, width: int) -> list[str]:
    """Returns `[name]` for a signal of width 1, and otherwise `name[0]`, `name[1]`, ..."""
    return [name] if width == 1 else [f"{name}[{index}]" for index in range(width)]


def map_input_columns(
    network: Network, columns: tuple[str, ...] | None
) -> dict[str, slice | NDArray[np.int64]]:
    """Returns the data columns that feed each network input.

    Columns are matched by name if `columns` is a permutation of the inputs' column names.
    Otherwise they are assigned to the inputs in declaration order.
    """
    if not columns or not columns[0].startswith(tuple(network.inputs)):
        return dict(get_consecutive_slices(network.inputs))
    names_by_input = {name: get_column_names(name, width) for name, width in network.inputs.items()}
    declared_names = tuple(name for names in names_by_input.values() for name in names)
    if columns == declared_names or set(columns) != set(declared_names):
        return dict(get_consecutive_slices(network.inputs))
    return {
        input_name: np.array([*map(columns.index, names)])
        for input_name, names in names_by_input.items()
    }


def reorder_target_columns(data: Dataset, network: Network | None) -> Dataset:
    """Sorts the target columns into output order, if they are named after the output neurons."""
    target_names = data.target_columns
    if network is None or data.targets is None or target_names is None:
        return data
    output_names = tuple(
        name
        for layer_name in network.output_layers
        for name in get_column_names(layer_name, network.get_size(layer_name))
    )
    if target_names == output_names or sorted(target_names) != sorted(output_names):
        return data
    order, positions = [*map(target_names.index, output_names)], data.target_positions
    return replace(
        data,
        targets=data.targets[:, order],
        target_columns=output_names,
        target_positions=positions and tuple(positions[index] for index in order),
        test=data.test and reorder_target_columns(data.test, network),
    )


def map_output_columns(network: Network) -> dict[str, slice]:
    """Returns each output layer's slice of a row of outputs or targets."""
    return get_consecutive_slices({name: network.get_size(name) for name in network.output_layers})


def get_consecutive_slices(sizes: dict[str, int]) -> dict[str, slice]:
    """Returns adjacent slices with the lengths in `sizes`, starting at 0."""
    ends = accumulate(sizes.values())
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}
