"""The operations that a learning rule can call on any backend.

The `add...` operations add exact terms to a signal's sums, and `narrow` quantizes the sums once.
`Q(v)` is that quantization: rounding to the signal's format, followed by its overflow mode.
"""

from .compiler.lanes import extract_float
from .interface import divide, load_batch, narrow
from .kernels.annealing import Schedule, anneal_rate, evaluate_schedule
from .kernels.async_update import (
    AsyncUpdateState,
    add_local_field,
    clear_local_field,
    update_local_field,
    update_until_change,
)
from .kernels.competition import WinnerState, subtract_distances
from .kernels.constants import ConstantSignal, publish
from .kernels.means import add_row_sums, clear_row_sums, subtract_mean
from .kernels.products import add_weighted, add_weighted_back, adjust
from .kernels.sampling import Sampler, draw_uniform_lanes, drop_values, sample
from .kernels.sums import add, add_product, add_squares, negate, signum
from .kernels.updates import adjust_by_contrast, adjust_mutually, adjust_towards
from .structs import Signal, TransferFunction

__all__ = [
    "AsyncUpdateState",
    "ConstantSignal",
    "Sampler",
    "Schedule",
    "WinnerState",
    "add",
    "add_local_field",
    "add_product",
    "add_row_sums",
    "add_squares",
    "add_weighted",
    "add_weighted_back",
    "adjust",
    "adjust_by_contrast",
    "adjust_mutually",
    "adjust_towards",
    "anneal_rate",
    "clear_local_field",
    "clear_row_sums",
    "copy",
    "divide",
    "draw_uniform",
    "drop_values",
    "evaluate_schedule",
    "load_batch",
    "multiply",
    "narrow",
    "negate",
    "publish",
    "sample",
    "signum",
    "subtract",
    "subtract_distances",
    "subtract_mean",
    "times_slope",
    "transfer",
    "update_local_field",
    "update_until_change",
]


def copy(result: Signal, a: Signal) -> None:
    """result = Q(a)

    Args:
        result: Receives the values, in its own format.
        a: The source, which is broadcast as in `add`.
    """
    add(result, a, 1)
    narrow(result)


def subtract(result: Signal, a: Signal, b: Signal) -> None:
    """result = Q(a - b)

    Args:
        result: Receives the difference.
        a: The minuend, which is broadcast as in `add`.
        b: The subtrahend, which is broadcast likewise.
    """
    add(result, a, 1)
    add(result, b, -1)
    narrow(result)


def multiply(result: Signal, a: Signal, b: Signal) -> None:
    """result = Q(a * b), elementwise.

    Args:
        result: Receives the product.
        a: A factor, which is broadcast as in `add`.
        b: The other factor. At most one of the two may have the error format.
    """
    add_product(result, a, b, 1)
    narrow(result)


def transfer(output: Signal, potential: Signal, function: TransferFunction) -> None:
    """Narrows the potential's sums, and sets output = Q(f(potential)).

    Args:
        output: Receives the activations.
        potential: A signal whose sums are complete.
        function: f, such as a layer's `transfer_function`.
    """
    function.apply(function, potential, output)


def times_slope(delta: Signal, error: Signal, output: Signal, function: TransferFunction) -> None:
    """Multiplies an error by the derivative of a transfer function: delta = Q(error * f').

    Args:
        delta: Receives the product.
        error: The error at the layer's output.
        output: The layer's output, from which f' is computed.
        function: f, created with `needs_derivative`.
    """
    function.apply_derivative(function, error, output, delta)


def draw_uniform(sampler: Sampler, row: int, position: int) -> float:
    """Returns a random number in [0, 1) with `random_bits` bits.

    Args:
        sampler: The random stream, from `Processor.create_sampler`.
        row: The row of the batch.
        position: Distinguishes the draws for one row.
    """
    return float(extract_float(draw_uniform_lanes(sampler, row, position)))
