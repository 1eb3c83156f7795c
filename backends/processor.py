"""`Processor`, which allocates a run's signals and weights and holds its compiled kernels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .compiler.linking import DISPATCH_TABLE_SIZE, OPERATION_SLOTS, Kernel, collect_dependencies
from .compiler.structs import ElementTypes, allocate_aligned, get_address
from .errors import InputError
from .formats import MAX_WIDTH, Encoding
from .kernels import transfer_functions
from .kernels.competition import WinnerState, select_winner
from .kernels.constants import ConstantSignal
from .kernels.datapath import Datapath
from .kernels.prefetching import CHUNK_BYTES
from .kernels.products import adjust
from .kernels.sampling import Sampler
from .optimizer import PLAIN_SGD, Optimizer
from .rng import get_stream_key
from .statistics import SignalStatistics
from .structs import (
    BLOCK_HEIGHT,
    PADDING,
    ExecutionContext,
    InputBuffer,
    LearningRate,
    RowCursor,
    Signal,
    ThreadPool,
    TransferFunction,
    Weights,
)

if TYPE_CHECKING:
    from .compiler.compiling import CompiledKernel
    from .settings import BackendSettings
    from .sizing import Workload

_MAX_PREFETCH_BYTES = 2**19  # more would not stay in the cache
_MIN_PREFETCH_WIDTH = 128  # shorter rows arrive in time without a prefetch queue

# The kernels for f and f' that every backend shares. The smooth functions' are per backend.
_COMMON_TRANSFER_KERNELS: dict[str, tuple[Kernel, Kernel | None]] = {
    **dict.fromkeys(
        ("step", "sign"),
        (transfer_functions.apply_threshold, transfer_functions.apply_straight_through_derivative),
    ),
    "linear": (transfer_functions.apply_linear, transfer_functions.apply_linear_derivative),
    "relu": (transfer_functions.apply_rectifier, transfer_functions.apply_rectifier_derivative),
    "ramp": (transfer_functions.apply_rectifier, transfer_functions.apply_rectifier_derivative),
    "winner": (select_winner, None),
}


@dataclass
class SignalEntry:
    """A registered signal, which is included in statistics and in saved state."""

    layer: str
    role: str  # selects the format: input, weight, bias, potential, activation, error, ...
    signal: Signal
    encoding: Encoding | None  # None on float backends
    state: dict[str, NDArray[Any]] = field(default_factory=dict)  # views of the arrays to save


class Processor(ABC):
    """Allocates the signals and weights of one run, and compiles kernels for its element types.

    Args:
        backend: The parsed backend, with its formats and options.
        workload: The sizes and rates that determine the element types.
        seed: The seed of every random stream.

    Attributes:
        own_operations: Maps each operation in `interface.py` to this backend's implementation.
        online_adjust: A faster implementation of `adjust`, for batches of one row.
        smooth_transfer_kernels: The kernels of `logistic`, `bipolar`, `tanh` and `softmax`.
    """

    own_operations: ClassVar[Mapping[Kernel, Kernel]]
    online_adjust: ClassVar[Kernel]
    smooth_transfer_kernels: ClassVar[Mapping[str, Kernel]]

    def __init__(self, backend: BackendSettings, workload: Workload, seed: int = 0) -> None:
        self.backend, self.workload, self.seed = backend, workload, seed
        self.element_types = self.select_element_types()
        self.entries: dict[str, SignalEntry] = {}
        self.context = ExecutionContext(
            dispatch_table=np.zeros(DISPATCH_TABLE_SIZE, np.int64),
            row_count=1,
            random_bits=backend.random_bits,
            rate_bits=backend.rate_bits,
            thread_pool=ThreadPool(),
            row_weights=np.ones(workload.row_count),
        )
        optimizer, kernels = workload.optimizer, dict(self.own_operations)
        if backend.is_integer:
            self.context.row_weight_fraction_bits = optimizer.class_weight_fraction_bits
        if workload.row_count == 1 and not optimizer.has_gradient_terms:
            kernels[adjust] = type(self).online_adjust
        self._implementations = optimizer.select_kernels(kernels)
        self.trainable_weights: list[Weights] = []
        self._linked_operations: set[Kernel] = set()
        self.unit_signal = self.create_integer_constant(1)

    @abstractmethod
    def select_element_types(self) -> ElementTypes:
        """Returns element types in which no sum of the workload can overflow."""

    @abstractmethod
    def quantize_constants(self, name: str, constants: Any) -> NDArray[Any]:
        """Returns `constants` as the signal registered as `name` would store them."""

    @abstractmethod
    def weights(
        self, name: str, role: str, layer: str, values: NDArray[np.float64], learns: bool
    ) -> Weights:
        """Creates and registers a weight matrix. Trainable weights are saved with the model.

        Args:
            name: A unique name, which is the key of the saved state and of the random stream.
            role: "weight" or "bias", which selects the format.
            layer: The layer whose formats apply.
            values: The initial values, with a row per neuron. They saturate to the format.
            learns: Whether the `adjust` operations may be applied to the matrix.

        Returns:
            The matrix, for use in kernels.
        """

    def get_encoding(self, role: str, layer: str) -> Encoding | None:
        """Returns the format and modes of `role` in `layer`, or None on a float backend."""
        return None

    def set_format(self, signal: Signal, name: str, encoding: Encoding) -> None:
        """Fills `signal.format`. Required if `get_encoding` returns encodings."""
        raise NotImplementedError

    def prepare_smooth_transfer(
        self, function: TransferFunction, transfer: str, output: SignalEntry, gain: float
    ) -> None:
        """Sets the backend-specific fields of a smooth function. `gain` scales its derivative."""
        function.gain = gain

    def create_learning_rate(self, value: float, optimizer: Optimizer = PLAIN_SGD) -> LearningRate:
        """Creates a rate for `adjust`. `optimizer` must be plain SGD or the workload's."""
        rate_bits = self.backend.rate_bits if self.backend.is_integer else None
        return optimizer.create_learning_rate(value, rate_bits)

    def compile_kernel(self, function: Kernel) -> CompiledKernel:
        """Compiles `function`, and links every operation that it can call."""
        from .compiler.compiling import compile_kernel  # loads LLVM, which is slow

        for operation in collect_dependencies(function).operations:
            if operation not in self._linked_operations:
                self._linked_operations.add(operation)
                compiled = self.compile_kernel(self._implementations.get(operation, operation))
                self.context.dispatch_table[OPERATION_SLOTS[operation]] = compiled.address
        return compile_kernel(function, self.element_types)

    def wait_for_kernels(self) -> None:
        """Waits for background compilation, as the first call of a kernel otherwise would."""
        from .compiler.compiling import wait_for_compilation

        wait_for_compilation()

    def allocate_signal[S: Signal](
        self, signal_class: type[S], height: int, width: int, sum_row_count: int = 0
    ) -> S:
        """Returns an unregistered signal with no format, and `sum_row_count` rows of sums."""
        padded_width = _round_up(width, PADDING)
        # A stride that is a multiple of 512 would map all rows to a few cache sets.
        stride = padded_width + PADDING * (padded_width % 512 == 0)
        padded_height = _round_up(height, BLOCK_HEIGHT if issubclass(signal_class, Weights) else 2)
        values = allocate_aligned((padded_height, stride), self.element_types.storage_dtype)
        signal = signal_class(
            context=self.context,
            values=values,
            sums=allocate_aligned((sum_row_count, stride), self.element_types.wide_dtype),
            height=height,
            width=width,
            padded_width=padded_width,
            stride=stride,
            row_bytes=padded_width * values.itemsize,
        )
        signal.format.step = 1.0
        return signal

    def create_signal(
        self, name: str, role: str, layer: str, width: int, encoding: Encoding | None = None
    ) -> Signal:
        """Creates and registers a signal. `encoding` defaults to that of `role` in `layer`."""
        row_count = self.workload.row_count
        signal = self.allocate_signal(Signal, row_count, width, row_count)
        if role == "input":
            if width >= _MIN_PREFETCH_WIDTH:
                signal.prefetch.capacity = _MAX_PREFETCH_BYTES // CHUNK_BYTES
            signal.prefetch.addresses = np.zeros(signal.prefetch.capacity, np.int64)
        encoding = encoding or self.get_encoding(role, layer)
        return self.register_signal(name, role, layer, signal, encoding)

    def create_target(self, name: str, layer: str, width: int) -> Signal:
        """Creates a signal in the layer's activation format, with the modes of constants."""
        encoding = self._get_constant_encoding("activation", layer)
        return self.create_signal(name, "target", layer, width, encoding)

    def create_constant_signal(
        self, name: str, role: str, layer: str, width: int
    ) -> ConstantSignal:
        """Creates a signal in the format of `role`, for use with `publish`."""
        row_count = self.workload.row_count
        signal = self.allocate_signal(ConstantSignal, row_count, width)
        signal.real_values = np.zeros((row_count, width))
        signal.input_buffer = create_input_buffer(signal.real_values)
        signal.cursor = RowCursor(row_indices=np.arange(row_count), length=row_count)
        encoding = self._get_constant_encoding(role, layer)
        return self.register_signal(name, "target", layer, signal, encoding)

    def _get_constant_encoding(self, role: str, layer: str) -> Encoding | None:
        encoding = self.get_encoding(role, layer)
        return encoding and encoding.to_saturating(encoding.constant_rounding)

    def create_integer_constant(self, value: int) -> Signal:
        """Creates an exact 1 x 1 factor. `value` is from 1 to the workload's `max_multiplier`."""
        assert 1 <= value <= self.workload.max_multiplier
        signal = self.allocate_signal(Signal, 1, 1)
        signal.values[:, 0] = signal.most = value
        return signal

    def create_sampler(self, name: str, *, categorical: bool = False) -> Sampler:
        """Creates a sampler that draws from the random stream `name`."""
        rng_key = get_stream_key(self.seed, name)
        return Sampler(context=self.context, rng_key=rng_key, categorical=categorical)

    def create_datapath(
        self, potential: Signal, product: Signal | None = None, accumulator: Signal | None = None
    ) -> Datapath:
        """Creates a multiply-accumulate unit. A `product` or `accumulator` of None is exact."""
        return Datapath(
            context=self.context,
            quantizes_products=product is not None,
            has_accumulator=accumulator is not None,
            product=product or self.create_row_sum(),
            accumulator=accumulator or potential,
            tile=allocate_aligned((BLOCK_HEIGHT, BLOCK_HEIGHT), self.element_types.storage_dtype),
        )

    def create_row_sum(self) -> Signal:
        """Creates one column of exact sums with no format, such as a divisor."""
        return self.allocate_signal(Signal, self.workload.row_count, 1, self.workload.row_count)

    def register_signal[S: Signal](
        self, name: str, role: str, layer: str, signal: S, encoding: Encoding | None
    ) -> S:
        """Adds `signal` to `entries` and sets its format. Returns `signal`."""
        self.entries[name] = SignalEntry(layer, role, signal, encoding)
        if encoding:
            self.set_format(signal, name, encoding)
        return signal

    def allocate_weights[W: Weights](
        self, weights_class: type[W], shape: tuple[int, ...], learns: bool
    ) -> W:
        """Returns an unregistered zero matrix. If it `learns`, it has scratch for updates."""
        height, width = shape
        weights = self.allocate_signal(weights_class, height, width, BLOCK_HEIGHT if learns else 0)
        weights.held, weights.worker_views = Signal(), []
        if learns:
            factor_count = self.workload.row_count + 1  # `add_outer_product` appends a zero
            weights.factors = self.allocate_signal(Signal, BLOCK_HEIGHT, factor_count)
            weights.row_bounds = np.zeros(BLOCK_HEIGHT)
            self.trainable_weights.append(weights)
        return weights

    def create_mask(self, values: NDArray[np.float64]) -> Weights:
        """Creates a matrix that is 1 where `values` is non-zero, for `apply_veto` or as a mask."""
        mask = self.allocate_signal(Weights, *values.shape)
        get_unpadded_values(mask)[...] = values != 0
        return mask

    def create_transfer_function(
        self, transfer: str, beta: float, strict: bool, output_name: str, needs_derivative: bool
    ) -> TransferFunction:
        """Compiles the function named `transfer`, for the registered signal `output_name`."""
        output, row_count = self.entries[output_name], self.workload.row_count
        function = TransferFunction()
        if transfer == "winner":
            function = WinnerState(
                winners=np.zeros(row_count, np.int64), winning_sums=np.zeros(row_count)
            )
        levels = [1, -1 if transfer == "sign" else 0]
        function.on_code, function.off_code = self.quantize_constants(output_name, levels)
        function.context = self.context
        function.strict, function.capped = strict, transfer == "ramp"
        if needs_derivative and transfer in ("step", "sign"):
            function.potential = self.entries[f"{output.layer}.potential"].signal
            function.potential_limit = min(1 // function.potential.format.step, 2**MAX_WIDTH)
        if transfer in _COMMON_TRANSFER_KERNELS:
            kernel, derivative_kernel = _COMMON_TRANSFER_KERNELS[transfer]
        else:
            kernel = self.smooth_transfer_kernels[transfer]
            derivative_kernel = transfer_functions.apply_smooth_derivative
            function.beta = 2.0 if transfer == "tanh" else beta
            if transfer == "logistic":  # f' = beta * (y - y^2)
                gain, function.linear_coefficient = beta, 1
            else:  # f' = beta / 2 * (1 - y^2)
                gain, function.constant_coefficient = function.beta / 2, 1
            self.prepare_smooth_transfer(function, transfer, output, gain)
            if needs_derivative:
                name, width = f"{output.layer}.slope", output.signal.width
                function.derivative = self.create_signal(name, "activation", output.layer, width)
        function.apply = self.compile_kernel(kernel)
        if needs_derivative and derivative_kernel:
            function.apply_derivative = self.compile_kernel(derivative_kernel)
        return function

    def read(self, signal: Signal) -> NDArray[np.float64]:
        """Returns a copy of a signal's values as real numbers.

        Args:
            signal: A signal, whose current batch is read, or a weight matrix, which is read whole.
        """
        row_count = signal.height if isinstance(signal, Weights) else self.context.row_count
        return get_unpadded_values(signal)[:row_count].astype(np.float64) * signal.format.step

    def learned(self, weights: Weights) -> NDArray[np.float64]:
        """Returns the real-valued weights to put in the trained network.

        Args:
            weights: A matrix from `Processor.weights`.
        """
        return self.read(weights)

    def get_state(self) -> dict[str, NDArray[Any]]:
        """Returns a copy of every array that training changes, keyed by "SIGNAL/ARRAY"."""
        return {
            f"{name}/{key}": array.copy()
            for name, entry in self.entries.items()
            for key, array in entry.state.items()
        }

    def restore_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Loads the result of `get_state`. An array that `state` lacks keeps its values."""
        for name, entry in self.entries.items():
            for key, array in entry.state.items():
                saved = state.get(f"{name}/{key}")
                if saved is None:
                    continue
                if not _is_compatible(saved, array):
                    raise InputError(f'the saved {key} of "{name}" has the wrong shape or type')
                array[...] = saved
            if entry.state:
                self.refresh_derived_state(entry)

    def refresh_derived_state(self, entry: SignalEntry) -> None:  # noqa: B027
        """Recomputes the bounds and buffers that depend on `entry.state`."""

    def get_statistics(self, harmless_names: set[str]) -> list[SignalStatistics]:
        """Returns statistics for all but targets. Overflows of `harmless_names` are marked so."""
        return [
            self.get_signal_statistics(name, entry, name in harmless_names)
            for name, entry in self.entries.items()
            if entry.role != "target"
        ]

    def get_signal_statistics(
        self, name: str, entry: SignalEntry, harmless: bool
    ) -> SignalStatistics:
        counters, signal_format = entry.signal.counters, entry.signal.format
        minimum, maximum = counters.unclamped_min, counters.unclamped_max
        weight_count = saturated_count = 0
        if entry.role in ("weight", "bias"):
            values = get_unpadded_values(entry.signal)
            minimum, maximum = min(minimum, float(values.min())), max(maximum, float(values.max()))
            weight_count = values.size
            if entry.encoding:
                saturated = (values <= signal_format.min_code) | (values >= signal_format.max_code)
                saturated_count = int(saturated.sum())
        return SignalStatistics(
            layer=entry.layer,
            signal=entry.role,
            name=name,
            encoding=entry.encoding,
            lowest=minimum * signal_format.step,
            highest=maximum * signal_format.step,
            overflows=counters.overflow_count,
            harmless=harmless,
            nonzero=counters.nonzero_count,
            lost=counters.underflow_count,
            size=counters.magnitude_sum,
            lost_size=counters.underflow_magnitude_sum,
            drift=counters.rounding_error_sum,
            weights=weight_count,
            at_limits=saturated_count,
        )


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _is_compatible(saved: NDArray[Any], array: NDArray[Any]) -> bool:
    """Whether the shapes match, and either both or neither hold floats."""
    return saved.shape == array.shape and (saved.dtype.kind == "f") == (array.dtype.kind == "f")


def get_unpadded_values(signal: Signal) -> NDArray[Any]:
    """Returns a writable view of `signal.values` without the padding."""
    return signal.values[: signal.height, : signal.width]


def create_input_buffer(
    rows: NDArray[Any], offsets: Any = 0.0, gains: Any = 1.0, limit: float | None = None
) -> InputBuffer:
    """Wraps a 2-D array for `load_batch`, which computes (rows - offsets) * gains.

    Args:
        rows: The unscaled data. An array of uint8, float32 or float64 is not copied if its rows are
            contiguous and a whole number of elements apart, even if they overlap or run backwards.
        offsets: A scalar, or one offset per column.
        gains: A scalar, or one gain per column.
        limit: If given, scaled values are clipped to -limit..limit.
    """
    row_stride, column_stride = rows.strides
    has_element_strides = column_stride == rows.itemsize and row_stride % rows.itemsize == 0
    if rows.dtype not in (np.uint8, np.float32, np.float64) or not has_element_strides:
        rows = np.array(rows, np.float64, order="C")
    width = rows.shape[1]
    padded_offsets, padded_gains = allocate_aligned((2, _round_up(width, PADDING)), "float64")
    padded_offsets[:width], padded_gains[:width] = offsets, gains
    buffer = InputBuffer(
        element_size=rows.itemsize,
        values_address=get_address(rows),
        stride=rows.strides[0] // rows.itemsize,
        offsets=padded_offsets,
        gains=padded_gains,
        limit=limit or 0.0,
    )
    setattr(buffer, f"{rows.dtype.name}_values", rows)
    gain = padded_gains[0]
    is_power_of_two = np.frexp(gain)[0] == 0.5 and 2**-30 <= gain <= 2**30
    if is_power_of_two and not padded_offsets.any() and np.all(gains == gain):
        buffer.power_of_two_gain = gain
    return buffer
