"""The structs that operations take: signals, weights and their execution context."""

from collections.abc import Callable

from .compiler.structs import (
    EmbeddedStruct,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    StorageArray,
    Struct,
    Uint8Array,
    WideArray,
)

PADDING = 32  # rows are zero-padded to a multiple of this, so kernels need no remainder loops
BLOCK_HEIGHT = 8  # rows in a weight block, whose updates are summed together


class ExecutionContext(Struct):
    """The state that all kernels of one processor share."""

    dispatch_table: Int64Array  # the address of each operation, indexed by `OPERATION_SLOTS`
    row_count: int  # of the current batch
    step_index: int  # the rows or ticks before the current batch; an input of every random draw
    statistics_weight: int  # multiplies this batch's rounding statistics; 0 disables them
    random_bits: int
    rate_bits: int
    thread_pool: ThreadPool
    row_weights: Float64Array  # of each row of the current batch, in the gradient and the loss
    row_weight_fraction_bits: int  # 0 on float backends
    row_count_offset: int  # during a delayed update, the current batch's rows minus `row_count`


class ContextStruct(Struct):
    """A struct that can be an operation's first argument, since it leads to the dispatch table."""

    context: ExecutionContext


class SignalFormat(EmbeddedStruct):
    """The fixed-point format and quantization modes of a signal. Floats have only `step` = 1."""

    step: float  # 2**-fraction_bits
    fraction_bits: int  # of `values`
    sum_fraction_bits: int  # of `sums`; grows to that of the finest term
    min_code: int
    max_code: int
    rounding: int  # an index into `ROUNDING_MODES`
    wraps: bool  # on overflow; otherwise it saturates
    rng_key: int  # for stochastic rounding


class SignalCounters(EmbeddedStruct):
    """The range, overflow and rounding statistics of a signal, in steps."""

    unclamped_min: float  # the range of the codes before overflow handling
    unclamped_max: float
    overflow_count: int
    # These are estimated from sampled batches: see `ExecutionContext.statistics_weight`.
    nonzero_count: float  # values that were non-zero before rounding
    underflow_count: float  # non-zero values that rounded to zero
    magnitude_sum: float
    underflow_magnitude_sum: float
    rounding_error_sum: float


class PrefetchQueue(EmbeddedStruct):
    """Addresses of the data that an input signal's next batch reads."""

    addresses: Int64Array  # each covers `CHUNK_BYTES`: see kernels/prefetching.py
    count: int
    capacity: int  # 0 disables prefetching
    position: int  # of the first address that no operation has claimed
    product_count: int  # multiplications by the signal in this batch, so far
    entries_per_product: float  # by the previous batch's `product_count`


class Signal(ContextStruct):
    """A matrix of numbers in one format, with a row per sample of the batch.

    Operations add exact terms to `sums`. `narrow` rounds the sums once into `values`, and clears
    them. Integer backends store codes, where value = code * `format.step`.

    Attributes:
        values: The stored codes or floats. Kernels index it as row * stride + column.
        sums: The exact sums, in the same layout.
        height: The row count. Elementwise operations broadcast a signal of height 1.
        width: The column count.
        padded_width: `width`, rounded up to a multiple of `PADDING`.
        stride: The distance between rows, in elements.
        row_bytes: The size of `padded_width` values.
        least: A lower bound on all codes stored so far, and at most 0. Matrix products select
            their accumulator type by `least` and `most`. Both stay 0 on float backends.
        most: An upper bound on the same codes, and at least 0.
        format: The fixed-point format and quantization modes.
        counters: The range, overflow and rounding statistics.
        prefetch: Used by input signals only.
    """

    values: StorageArray
    sums: WideArray
    height: int
    width: int
    padded_width: int
    stride: int
    row_bytes: int
    least: int
    most: int
    format: SignalFormat
    counters: SignalCounters
    prefetch: PrefetchQueue


class Weights(Signal):
    """A matrix with a row per neuron and a column per input. Products read `values`.

    `sums` covers one weight block.

    Attributes:
        factors: Scratch for the transposed postsynaptic factors of one weight block.
        row_bounds: A bound on the magnitude of each row of `sums`, as a real number.
        held: On integer backends, the stored weights that updates change, with their counters.
        worker_views: For each worker thread, a copy that shares `values` but has its own scratch.
        is_regularized: Whether weight decay applies, as it does to all but biases.
        regularized_values: The array that weight decay reads, in the format of `held`.
        is_masked: Whether `mask` is set.
        mask: 0 for each weight whose gradient is discarded, in the layout of `values`.
        update_queue: The pending updates. Set only if the optimizer has an `update_delay`.
        is_packed: Whether `packed` is set.
        packed: A copy of `values` for forward products, if the matrix does not learn.
    """

    factors: Signal
    row_bounds: Float64Array
    held: Signal
    worker_views: list[Weights]
    is_regularized: bool
    regularized_values: StorageArray
    is_masked: bool
    mask: StorageArray
    update_queue: UpdateQueue
    is_packed: bool
    packed: PackedWeights


class PackedWeights(Struct):
    """A backend's copy of a constant matrix, in a layout that is faster for batches."""

    # (self, result, weights, source, shift): `add_weighted` for `BLOCK_HEIGHT` or more rows
    multiply: Callable[[PackedWeights, Signal, Signal, Signal, int], None]


class DelayedFactor(Signal):
    """One factor of a matrix's update, from `UpdateQueue.depth` batches ago."""

    ring: StorageArray  # depth x height x width, without padding


class UpdateQueue(ContextStruct):
    """Ring buffers of a matrix's pending updates: see kernels/delayed_updates.py."""

    depth: int
    update_count: Int64Array  # one element, which is saved with the model
    row_counts: Int64Array  # of each pending batch
    row_weights: Float64Array  # depth x the batch size
    post: DelayedFactor
    pre: DelayedFactor
    negative_post: DelayedFactor
    negative_pre: DelayedFactor
    next_step_index: int  # the least `step_index` that the next update may have
    has_repeated_update: bool


class ThreadPool(Struct):
    """The worker threads' shared state and current job: see kernels/thread_pool.py."""

    worker_count: int  # excludes the main thread
    atomics: Int64Array
    adjust_rows: Callable[[Weights, Signal, Signal, LearningRate, int, int], None]
    job_kind: int
    start: int  # the job's range of result columns, or of weight rows
    end: int
    chunk_size: int
    # The job's arguments. For `adjust`, a is post and b is pre.
    a: Signal
    b: Signal
    result: Signal
    depth: int
    shift: int
    weights: Weights
    rate: LearningRate


class LearningRate(Struct):
    """A learning rate and the coefficients of its `Optimizer`, also quantized for integers."""

    value: float
    value_per_row: float  # value / row_count, when it was last quantized
    mantissa: int  # value_per_row is approximately mantissa / 2**fraction_bits
    fraction_bits: int
    updates_every_weight: bool  # even where post * pre is 0
    is_delayed: bool
    momentum: float
    momentum_mantissa: int
    momentum_fraction_bits: int
    decay_mantissa: float  # on float backends, the weight decay itself
    decay_fraction_bits: int


class TransferFunction(ContextStruct):
    """The kernels and parameters of a transfer function, for one layer's formats."""

    # The arguments are (self, potential, output) and (self, error, output, delta).
    apply: Callable[[TransferFunction, Signal, Signal], None]
    apply_derivative: Callable[[TransferFunction, Signal, Signal, Signal], None]
    strict: bool  # a threshold fires for potential > 0, instead of >= 0
    on_code: float  # the output code for 1
    off_code: float  # the output code for 0, or for -1 with `sign`
    capped: bool  # a rectifier's output is at most 1
    beta: float
    # A threshold's straight-through derivative is 1 where |potential| <= 1, and otherwise 0.
    potential: Signal
    potential_limit: float  # the largest code of `potential` that is at most 1
    # The lookup table of an integer backend: see `LookupTable`.
    table_entries: StorageArray
    first_index: int
    last_index: int
    cell_fraction_bits: int
    exponentials: Int32Array  # replaces `table_entries` for softmax
    scratch: Int32Array  # table indices, then softmax terms, in the output's layout
    # For smooth functions, f' = gain * (constant_coefficient + linear_coefficient * y - y^2).
    derivative: Signal
    gain: float  # on integer backends, a mantissa with `gain_fraction_bits`
    gain_fraction_bits: int
    constant_coefficient: int
    linear_coefficient: int


class InputBuffer(Struct):
    """A view of unscaled data rows, and the scaling and clipping that loading applies."""

    element_size: int  # in bytes; selects one of the next three arrays
    uint8_values: Uint8Array
    float32_values: Float32Array
    float64_values: Float64Array
    values_address: int  # of the first row
    stride: int
    offsets: Float64Array
    gains: Float64Array
    limit: float  # if not 0, (x - offsets) * gains is clipped to -limit..limit
    power_of_two_gain: float  # if not 0, every offset is 0 and every gain has this value
    has_non_finite: bool  # a NaN or an infinity has been loaded


class RowCursor(Struct):
    """A position in a sequence of row indices of an `InputBuffer`."""

    row_indices: Int64Array
    length: int
    position: int  # of the current batch's first row


class OutputBuffer(Struct):
    """An array that receives a signal's values as real numbers."""

    values: Float64Array
    stride: int
