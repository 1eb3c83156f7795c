"""The operation graph: one step of a design, as operations on whole vectors.

Each `Value` is assigned once. Only a `Parameter` changes, through an `Update`, so the order of a
step's nodes matters only where one of them reads a parameter that another updates. The graph fixes
no schedule: a sum is a tuple of exact terms, which may be added in any order or all at once.
"""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from neurosim.backends.formats import Encoding
from neurosim.backends.tables import LookupTable
from neurosim.hardware.design import CodeArray, HardwareSource

type Mantissa = tuple[int, int]  # (mantissa, shift), for mantissa / 2**shift
type TransferKind = Literal["threshold", "linear", "rectifier", "table", "softmax", "winner"]


@dataclass(frozen=True, eq=False)
class Signal:
    """A signal of the simulator. A step can assign it several values."""

    name: str  # the simulator's name, which keys the random stream
    identifier: str  # the name in generated code
    owner: HardwareSource
    role: str  # such as "potential" or "delta"
    size: int
    encoding: Encoding | None  # None if its values are exact


@dataclass(eq=False)
class Value:
    """The vector that `operation` assigns to `signal`."""

    signal: Signal
    operation: Operation
    identifier: str = ""  # for one value of each signal, the signal's identifier

    @property
    def size(self) -> int:
        return self.signal.size


@dataclass(eq=False)
class Parameter:
    """A weight matrix with a row per neuron, a bias vector, or a veto mask."""

    name: str  # the simulator's name, which keys the random stream and the saved state
    identifier: str
    owner: HardwareSource
    role: str  # "weights", "bias" or "vetoes"
    comment: str
    codes: CodeArray  # the initial codes; one-dimensional for a bias
    encoding: Encoding
    read_encoding: Encoding | None = None  # `weight_read`
    velocity: CodeArray | None = None  # the initial codes, with momentum
    learns: bool = False  # whether the step updates it

    @property
    def size(self) -> int:
        """The number of columns, which is its size as a vector operand."""
        return int(self.codes.shape[-1])


type Operand = Value | Parameter  # an operand of size 1 is broadcast


# The terms of a sum, for element j of the result.


@dataclass(frozen=True)
class Term:
    _: KW_ONLY
    sign: int = 1


type Terms = tuple[Term, ...]


@dataclass(frozen=True)
class Element(Term):
    """a[j]"""

    a: Operand


@dataclass(frozen=True)
class Product(Term):
    """a[j] * b[j]"""

    a: Operand
    b: Operand


@dataclass(frozen=True)
class Signum(Term):
    """1, 0 or -1, by the sign of a[j]"""

    a: Operand


@dataclass(frozen=True)
class Gated(Term):
    """a[j] where the code of gate[j] is above `floor` and below any `limit`; otherwise 0"""

    a: Operand
    gate: Operand
    limit: int | None
    floor: int = 0


@dataclass(frozen=True)
class Quotient(Term):
    """a[j] / divisor, or 0 unless divisor > 0, with guard bits and a sticky bit for `encoding`"""

    a: Operand
    divisor: Value
    encoding: Encoding


@dataclass(frozen=True)
class Total(Term):
    """The sum over i of a[i], or of its square"""

    a: Operand
    squared: bool


@dataclass(frozen=True)
class Weighted(Term):
    """The sum over i of weights[j, i] * source[i], or of weights[i, j] * source[i] if `transposed`

    With `product`, each product is quantized to that signal. `first_index` counts the neuron's
    earlier products, for their random streams.
    """

    weights: Parameter
    source: Operand
    transposed: bool = False
    product: Signal | None = None
    first_index: int = 0


@dataclass(frozen=True)
class Distance(Term):
    """The sum over i of (source[i] - weights[j, i])^2"""

    weights: Parameter
    source: Operand


@dataclass(frozen=True)
class SerialSum(Term):
    """`initial` plus each of `products`, quantized to `accumulator` after each addition.

    This is the only sum whose order changes its result.
    """

    initial: Terms
    products: tuple[Weighted, ...]
    accumulator: Signal


# The operations that assign a `Value`.


@dataclass(frozen=True)
class LoadInput:
    """Scales, clips and quantizes the readings from index `start` of the sensor port."""

    start: int


@dataclass(frozen=True)
class LoadTarget:
    """Takes the codes from index `start` of the target port."""

    start: int


@dataclass(frozen=True)
class Taps:
    """The final values of the signal's owner at each of `delays`, ordered by delay."""

    delays: tuple[int, ...]


@dataclass(frozen=True)
class Stored:
    """The signal's value before the step. It is `codes`, unless `Graph.carried` replaces it."""

    codes: tuple[int, ...]


@dataclass(frozen=True)
class Sum:
    """Adds `terms`, and quantizes the total if the signal has an encoding."""

    terms: Terms


@dataclass(frozen=True)
class Maximum:
    """The largest element of `a`."""

    a: Value


@dataclass(frozen=True)
class Mean:
    """total / count, truncated toward zero at `fraction_bits`."""

    total: Value
    count: int
    fraction_bits: int


@dataclass(frozen=True, eq=False)
class TransferFunction:
    """The simulator's parameters of a transfer function. Codes are those of its output."""

    name: str  # for comments
    kind: TransferKind
    on_code: int
    off_code: int
    strict: bool  # a threshold fires above 0, instead of from 0
    capped: bool  # a rectifier's output is at most 1
    table: LookupTable | None  # of the function, or for softmax of the exponential
    # With a table, f' = gain * y * (1 - y) if `is_unipolar`, and otherwise gain * (1 - y * y).
    gain: Mantissa
    is_unipolar: bool


@dataclass(frozen=True)
class Transfer:
    """f(potential), for any kind of function but "winner"."""

    potential: Value
    function: TransferFunction


@dataclass(frozen=True)
class Winner:
    """`on_code` for the first element of `sums` that equals `maximum`, and 0 for the others."""

    sums: Value
    maximum: Value
    on_code: int


@dataclass(frozen=True)
class Derivative:
    """The derivative of a tabulated function, as a polynomial in its `output`."""

    output: Operand
    function: TransferFunction


@dataclass(frozen=True)
class Veto:
    """`off_code` where mask[j, i] != 0 and source[i] > 0 for any i; otherwise output[j]."""

    output: Value
    mask: Parameter
    source: Operand
    off_code: int


type Operation = (
    LoadInput
    | LoadTarget
    | Taps
    | Stored
    | Sum
    | Maximum
    | Mean
    | Transfer
    | Winner
    | Derivative
    | Veto
)


@dataclass(frozen=True, eq=False)
class Rate:
    """A quantized learning rate. `values[k]` applies for `durations[k]` rows, the last for ever."""

    identifier: str
    values: tuple[Mantissa, ...]
    durations: tuple[int, ...]
    momentum: Mantissa

    @property
    def initial_value(self) -> float:
        return math.ldexp(self.values[0][0], -self.values[0][1])

    @property
    def final_value(self) -> float:
        return math.ldexp(self.values[-1][0], -self.values[-1][1])


@dataclass(frozen=True)
class OuterProduct:
    """sign * post[j] * pre[i], or sign * post[j] * (pre[i] - weights[j, i]) if `relative`."""

    post: Operand
    pre: Operand
    sign: int = 1
    relative: bool = False


@dataclass(frozen=True, eq=False)
class Update:
    """parameter += rate * (the sum of `products` - decay * parameter), rounded once."""

    parameter: Parameter
    products: tuple[OuterProduct, ...]
    rate: Rate
    decay: Mantissa = (0, 0)
    skips_diagonal: bool = False  # `products` count as 0 where j = i


@dataclass(eq=False)
class Graph:
    """The nodes of one step, in execution order.

    Attributes:
        forward: The nodes of inference.
        learning: The nodes that the rule's step adds to those.
        values: Each signal's value by the signal's name: after `forward` if that assigns it,
            and otherwise after `learning`.
        carried: For a `Stored` value, the value that replaces it after `learning`.
        parameters: The parameters that learn, in the order of a weight dump.
        rate: The rule's main learning rate, if an update uses it.
    """

    forward: list[Value] = field(default_factory=list)
    learning: list[Value | Update] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)
    carried: dict[Value, Value] = field(default_factory=dict)
    parameters: list[Parameter] = field(default_factory=list)
    rate: Rate | None = None

    @property
    def updates(self) -> list[Update]:
        return [node for node in self.learning if isinstance(node, Update)]

    def get_value(self, owner: HardwareSource, role: str) -> Value:
        return self.values[f"{owner.name}.{role}"]


def iter_parameters(node: object) -> Iterator[Parameter]:
    """Yields the parameters that an operation, a term or a tuple of terms reads directly."""
    if isinstance(node, Parameter):
        yield node
    elif isinstance(node, tuple | Term | Sum | Derivative | Veto):
        for member in node if isinstance(node, tuple) else vars(node).values():
            yield from iter_parameters(member)
