"""`Dataset`: validated input rows with optional targets."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count, quote_text
from neurosim.data.in_memory import convert_to_array, convert_to_table, is_finite_array
from neurosim.data.tabular.table import Array

_INPUT_DTYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))
_FINITE_CHECK_CHUNK_SIZE = 2**17  # values


@dataclass(frozen=True, eq=False)
class Dataset:
    """Validated data. The constructor converts `inputs` and `targets` to the forms below.

    Args:
        name: The source's name, used in messages.
        inputs: A finite, C-contiguous (rows, columns) array of uint8, float32 or float64.
            A (rows, height, width) array is flattened, and sets `image_shape`.
        targets: A (rows, target columns) array of int64, float64, bool or str, or None.
        columns: The names of the input columns, if known.
        target_columns: The names of the target columns, if known.
        image_shape: (height, width), if each row is an image.
        test: The source's predefined test split, if it has one.
        task: "classify" or "regress", if the source specifies it.
        is_logic_gate: Whether the rows are the truth table of a built-in gate.
        target_positions: The zero-based indices of the target columns in the source table.
        defer_finite_check: Skip the scan of `inputs` for NaN and infinity. The consumer must
            then call `check_finite_inputs` when it encounters a non-finite value.
        scorable: The rows that a score should use, if some lack a target or are totals.
        blank_rows: For each blank row inside the source table, the index of the next row.

    Raises:
        InputError: If the data is empty, has an invalid shape, or has a missing value.
    """

    name: str
    inputs: Array
    targets: Array | None = None
    columns: tuple[str, ...] | None = None
    target_columns: tuple[str, ...] | None = None
    image_shape: tuple[int, int] | None = None
    test: Dataset | None = None
    task: Literal["classify", "regress"] | None = None
    is_logic_gate: bool = False
    target_positions: tuple[int, ...] | None = None
    defer_finite_check: bool = False
    scorable: Dataset | None = None
    blank_rows: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        inputs = convert_to_array(self.name, self.inputs)
        if inputs.ndim == 4 and 1 in inputs.shape[1::2]:  # one channel, first or last
            inputs = inputs[:, 0] if inputs.shape[1] == 1 else inputs[..., 0]
        if not 1 <= inputs.ndim <= 3:
            raise InputError(
                f"{self.name}: the inputs have shape {inputs.shape}; "
                "expected (rows, columns), or (rows, height, width) for grayscale images"
            )
        if inputs.size == 0:
            raise InputError(f"{self.name}: has no {'input columns' if len(inputs) else 'rows'}")
        if inputs.ndim == 3:
            object.__setattr__(self, "image_shape", inputs.shape[1:])
        object.__setattr__(self, "inputs", self._validate_inputs(inputs.reshape(len(inputs), -1)))
        if self.targets is not None:
            object.__setattr__(self, "targets", self._validate_targets())

    def __len__(self) -> int:
        return len(self.inputs)

    def check_finite_inputs(self) -> None:
        """Raises an `InputError` that locates the first non-finite input, if there is one."""
        self._check_finite(self.inputs, self.columns, "column")

    def select_rows(self, rows: Any) -> Dataset:
        """Returns the rows selected by indices, a mask or a slice, without the test split."""
        rows = rows if isinstance(rows, slice) or len(rows) else slice(0)
        # Bypasses validation: the rows are already valid, and the selection may be empty.
        subset = object.__new__(type(self))
        targets = None if self.targets is None else self.targets[rows]
        inputs = np.ascontiguousarray(self.inputs[rows])
        vars(subset).update(
            vars(self), inputs=inputs, targets=targets, test=None, scorable=None, blank_rows=()
        )
        return subset

    def compute_fingerprint(self) -> str:
        """Returns a SHA-256 digest of the arrays and their metadata. It ignores `name`."""
        metadata = (
            self.columns,
            self.target_columns,
            self.image_shape,
            self.task,
            self.is_logic_gate,
            None if self.test is None else self.test.compute_fingerprint(),
        )
        digest = hashlib.sha256(repr(metadata).encode())
        for array in (self.inputs, self.targets):
            if array is not None:
                digest.update(f"{array.dtype.str}{array.shape}".encode())
                digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def _validate_inputs(self, inputs: Array) -> Array:
        if inputs.dtype.kind == "U":
            table = replace(convert_to_table(inputs, self.name), names=self.columns)
            inputs = table.to_matrix(range(inputs.shape[1]))
        dtype = inputs.dtype if inputs.dtype in _INPUT_DTYPES else np.float64
        inputs = np.ascontiguousarray(inputs, dtype)
        if not self.defer_finite_check:
            self._check_finite(inputs, self.columns, "column")
        return inputs

    def _validate_targets(self) -> Array:
        targets = convert_to_array(self.name, self.targets)
        if targets.ndim not in (1, 2) or len(targets) != len(self) or targets.size == 0:
            raise InputError(
                f"{self.name}: has {format_count(len(self), 'row')} of inputs, but targets of "
                f"shape {targets.shape}; expected one target, or one row of targets, per input row"
            )
        targets = targets.reshape(len(self), -1)
        if targets.dtype.kind == "U" and (is_empty := (targets == "").any(axis=1)).any():
            raise InputError(
                f"{self.name}: row {is_empty.argmax() + 1} has no target; "
                "fill in the value or delete the row"
            )
        if targets.dtype.kind == "u" and targets.max() >= 2**63:
            return targets.astype(str)
        dtype = {"i": np.int64, "u": np.int64, "f": np.float64}.get(targets.dtype.kind)
        targets = np.ascontiguousarray(targets, dtype)
        self._check_finite(targets, self.target_columns, "target column")
        return targets

    def _check_finite(self, values: Array, names: tuple[str, ...] | None, column_noun: str) -> None:
        if values.dtype.kind != "f" or is_finite_array(values):
            return
        chunk_row_count = max(1, _FINITE_CHECK_CHUNK_SIZE // values.shape[1])
        for start in range(0, len(values), chunk_row_count):
            is_finite = np.isfinite(values[start : start + chunk_row_count])
            if not is_finite.all():
                row, column = np.argwhere(~is_finite)[0] + (start, 0)
                column_label = quote_text(names[column]) if names else column + 1
                raise InputError(
                    f"{self.name}: row {row + 1}, {column_noun} {column_label}: "
                    f"{quote_text(values[row, column])} is not a finite number; "
                    "fill in the value or delete the row"
                )
