"""The `fixed` backend: integer arithmetic, with weights in registers."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import interface
from .compiler.linking import Kernel
from .compiler.structs import ElementTypes, allocate_aligned
from .formats import ROUNDING_MODES, Encoding, quantize_mantissa
from .kernels import half_even_updates, lookups, panel_updates, quantization, registers, weight_read
from .kernels.packed_products import PackedCodes, multiply_packed
from .kernels.registers import Registers
from .processor import Processor, SignalEntry, get_unpadded_values
from .rng import get_stream_key
from .sizing import DERIVATIVE_GAIN_BITS, select_integer_types
from .structs import BLOCK_HEIGHT, PADDING, Signal, TransferFunction, Weights
from .tables import SMOOTH_TRANSFERS, build_exponential_table, build_transfer_table
from .weight_packing import pack_weights, should_pack_weights


class FixedProcessor(Processor):
    """The fixed-point arithmetic of docs/arithmetic.md. A subclass can change the weight store.

    Args:
        backend: The parsed backend, with its formats and options.
        workload: The sizes and rates that determine the element types.
        seed: The seed of every random stream.

    Attributes:
        store: The struct class of weight matrices: `Registers`, or a subclass of it.
    """

    store: ClassVar[type[Registers]] = Registers
    own_operations: ClassVar[Any] = {
        interface.narrow: quantization.narrow_codes,
        interface.load_batch: quantization.load_integer_batch,
        interface.divide: quantization.divide_codes,
        interface.apply_block_update: registers.apply_integer_block_update,
    }
    online_adjust = half_even_updates.adjust_online
    smooth_transfer_kernels: ClassVar[Any] = {
        **dict.fromkeys(SMOOTH_TRANSFERS, lookups.apply_lookup_table),
        "softmax": lookups.apply_integer_softmax,
    }

    @classmethod
    def get_weight_limits(cls, device: Any, encoding: Encoding, layer: str = "") -> tuple[int, int]:
        """Returns the minimum and the maximum code of the weight store."""
        return encoding.min_code, encoding.max_code

    def select_element_types(self) -> ElementTypes:
        self._stores: dict[int, Registers] = {}  # by the address of `held`
        return select_integer_types(self.backend, self.workload)

    def get_encoding(self, role: str, layer: str) -> Encoding:
        return self.backend.encoding(role, layer)

    def set_format(self, signal: Signal, name: str, encoding: Encoding) -> None:
        target = signal.format
        target.step = encoding.format.step
        target.fraction_bits = target.sum_fraction_bits = encoding.format.fraction_bits
        target.min_code, target.max_code = encoding.min_code, encoding.max_code
        target.rounding = ROUNDING_MODES.index(encoding.rounding)
        target.wraps = encoding.overflow == "wrap"
        target.rng_key = get_stream_key(self.seed, name)

    def quantize_constants(self, name: str, constants: Any) -> NDArray[Any]:
        encoding = self.entries[name].encoding
        assert encoding is not None
        return encoding.quantize_constants(constants)

    def prepare_smooth_transfer(
        self, function: TransferFunction, transfer: str, output: SignalEntry, gain: float
    ) -> None:
        assert output.encoding is not None
        function.gain, function.gain_fraction_bits = quantize_mantissa(gain, DERIVATIVE_GAIN_BITS)
        table_bits = self.backend.table_bits
        function.scratch = allocate_aligned(output.signal.values.shape, "int32")
        if transfer == "softmax":
            table = build_exponential_table(table_bits)
            function.exponentials = table.entries.astype(np.int32)
        else:
            beta = 1.0 if transfer == "tanh" else function.beta
            encoding = output.encoding.to_saturating("half_even")
            table = build_transfer_table(transfer, beta, table_bits, encoding)
            function.table_entries = table.entries.astype(self.element_types.storage_dtype)
        function.first_index = table.first_index
        function.last_index = table.first_index + len(table.entries) - 1
        function.cell_fraction_bits = table.cell_fraction_bits

    def weights(
        self, name: str, role: str, layer: str, values: NDArray[np.float64], learns: bool
    ) -> Weights:
        encoding = self.get_encoding(role, layer)
        weights = self.allocate_weights(self.store, values.shape, learns)
        self.set_format(weights, name, encoding)
        held = weights.held = self.allocate_signal(Signal, *values.shape)
        held.values = weights.values
        self.register_signal(name, role, layer, held, encoding)
        limits = self.get_weight_limits(self.backend.device, encoding, layer)
        held.format.min_code, held.format.max_code = limits
        get_unpadded_values(held)[...] = np.clip(encoding.quantize_constants(values), *limits)
        self._stores[held.address] = weights
        entry = self.entries[name]
        entry.state["weights"] = get_unpadded_values(held)
        if learns:
            weights.previous_row = self._allocate_storage(
                (max(weights.stride, BLOCK_HEIGHT * PADDING),)
            )
            weights.float_row = allocate_aligned((weights.stride,), "float32")
            panel_length = panel_updates.get_panel_length(self.workload.row_count)
            weights.panel = allocate_aligned((panel_length,), "int32")
            entry.state |= self.workload.optimizer.allocate_state(weights)
        self.equip(weights, name, entry, learns)
        # A device's internal state cannot be measured, so its decay reads what products read.
        weights.regularized_values = weights.values if weights.driven else held.values
        weights.is_regularized = role == "weight"
        if (
            role == "weight"
            and not learns
            and should_pack_weights(self.workload, self.element_types)
        ):
            weights.is_packed = True
            weights.packed = PackedCodes(multiply=self.compile_kernel(multiply_packed))
        self.refresh_derived_state(entry)
        return weights

    def equip(self, weights: Any, name: str, entry: SignalEntry, learns: bool) -> None:
        """Configures how a new weight matrix is read and updated. Subclasses override this hook.

        This implementation applies the `weight_read` format, if the backend sets one.

        Args:
            weights: An instance of `store`, with its initial codes in `held`.
            name: The matrix's registered name.
            entry: Its role and layer. Arrays added to `entry.state` are saved with the model.
            learns: Whether the matrix is trainable.
        """
        if entry.role == "weight" and self.backend.has_signal("weight_read", entry.layer):
            encoding = self.get_encoding("weight_read", entry.layer)
            self.register_signal(f"{name}.read", "weight_read", entry.layer, weights, encoding)
            weights.format.sum_fraction_bits = weights.held.format.fraction_bits
            weights.has_read_format = True
            if encoding.is_binary:
                self.buffer(weights, weight_read.refresh_binary_row)
            else:
                self.buffer(weights, weight_read.refresh_quantized_row)

    def buffer(self, weights: Registers, refresh_row: Kernel) -> None:
        """Separates `weights.values`, which products read, from the stored `weights.held`.

        Args:
            weights: The matrix that `equip` received.
            refresh_row: A kernel `(weights, row)` that recomputes one row of `values` from `held`.
                It must also set `weights.least` and `weights.most` to bounds on all of `values`.
        """
        weights.values = self._allocate_storage(weights.values.shape)
        weights.buffered, weights.refresh_row = True, self.compile_kernel(refresh_row)

    def refresh_derived_state(self, entry: SignalEntry) -> None:
        held = entry.signal
        weights, codes = self._stores[held.address], get_unpadded_values(held)
        limits = held.format.min_code, held.format.max_code
        extremes = int(codes.min()), int(codes.max())
        # Kernels assume that codes are in range, and those from a damaged file may not be.
        if extremes[0] < limits[0] or extremes[1] > limits[1]:
            np.clip(codes, *limits, out=codes)
            extremes = int(codes.min()), int(codes.max())
        held.least, held.most = min(extremes[0], 0), max(extremes[1], 0)
        held.counters.unclamped_min, held.counters.unclamped_max = held.least, held.most
        self.workload.optimizer.refresh_bounds(weights, entry.state)
        if weights.buffered:
            for row in range(weights.height):
                weights.refresh_row(weights, row)
        else:
            weights.least, weights.most = held.least, held.most
        if isinstance(weights.packed, PackedCodes):
            pack_weights(weights.packed, weights, self.workload.row_count)

    def learned(self, weights: Weights) -> NDArray[np.float64]:
        """Returns the stored weights, after any `weight_read` format.

        Where the register cannot hold the value that is read from it, the result is the register's
        value, so that loading the result always gives the same products.

        Args:
            weights: A matrix from `Processor.weights`.
        """
        held = weights.held
        codes = get_unpadded_values(held).astype(np.float64)
        if self._stores[held.address].has_read_format:
            read_codes = self.read(weights) / held.format.step
            stored_codes = np.clip(np.rint(read_codes), held.format.min_code, held.format.max_code)
            codes = np.where(stored_codes == read_codes, read_codes, codes)
        return codes * held.format.step

    def _allocate_storage(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return allocate_aligned(shape, self.element_types.storage_dtype)
