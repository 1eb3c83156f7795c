"""The symbolic form of each operation in backends/operations.py: it appends nodes to a graph."""

from bisect import bisect_left
from dataclasses import replace

from neurosim import neurons
from neurosim.backends import operations, structs
from neurosim.backends.formats import quantize_mantissa
from neurosim.backends.kernels import datapath as datapath_kernels
from neurosim.backends.kernels.datapath import Datapath
from neurosim.backends.kernels.quantization import GUARD_BITS
from neurosim.backends.kernels.transfer_functions import apply_veto
from neurosim.backends.operations import Schedule, evaluate_schedule
from neurosim.backends.processor import get_unpadded_values
from neurosim.backends.structs import LearningRate, TransferFunction, Weights
from neurosim.hardware.ir import graph as g
from neurosim.hardware.ir.interpreter import Handlers, TraceError
from neurosim.hardware.ir.symbols import SymbolTable

MAX_RATE_COUNT = 2**16  # distinct values in a rate schedule


class GraphRecorder:
    """Records the operations that a kernel calls. Its public methods have their signatures.

    Attributes:
        nodes: The nodes so far. An operation that repeats an earlier one adds none.
        current_values: The last value assigned to each signal.
        stored_values: The value of each signal that was read before any assignment.
        pending_terms: The sums of each signal, until it is narrowed.
        rates: The learning rates in use, by the address of their struct.
    """

    def __init__(self, symbols: SymbolTable) -> None:
        self._symbols = symbols
        self.nodes: list[g.Value | g.Update] = []
        self.current_values: dict[g.Signal, g.Value] = {}
        self.stored_values: dict[g.Signal, g.Value] = {}
        self.pending_terms: dict[g.Signal, g.Terms] = {}
        self.rates: dict[int, g.Rate] = {}
        self._known_values: dict[object, g.Value] = {}
        self._derived_signals: dict[tuple[g.Signal, str], g.Signal] = {}

    @property
    def handlers(self) -> Handlers:
        functions = [
            *(getattr(operations, name) for name in operations.__all__),
            datapath_kernels.multiply_and_accumulate,
            datapath_kernels.read_accumulator,
            apply_veto,
        ]
        handlers = {f: getattr(self, f.__name__) for f in functions if hasattr(self, f.__name__)}
        loss_reports = neurons.add_to_loss, neurons.add_distances_to_loss  # they change no signal
        return handlers | dict.fromkeys(loss_reports, lambda *_: None)

    def assign_value(self, signal: g.Signal, operation: g.Operation) -> g.Value:
        """Makes the result of `operation` the current value of `signal`."""
        key = signal, operation, self._count_updates(operation)
        if key not in self._known_values:
            self._known_values[key] = g.Value(signal, operation)
            self.nodes.append(self._known_values[key])
        self.current_values[signal] = self._known_values[key]
        return self._known_values[key]

    # Sums.

    def add(self, result: structs.Signal, term: structs.Signal, sign: int) -> None:
        self._add_term(result, g.Element(self._read_broadcast(term, result)), sign)

    def add_product(
        self, result: structs.Signal, a: structs.Signal, b: structs.Signal, sign: int
    ) -> None:
        factors = (self._read_broadcast(factor, result) for factor in (a, b))
        self._add_term(result, g.Product(*factors), sign)

    def add_weighted(
        self, result: structs.Signal, weights: Weights, source: structs.Signal
    ) -> None:
        matrix = self._get_matrix(weights, result.width, source.width)
        self._add_term(result, g.Weighted(matrix, self._read_operand(source)))

    def add_weighted_back(
        self, result: structs.Signal, weights: Weights, source: structs.Signal
    ) -> None:
        matrix = self._get_matrix(weights, source.width, result.width)
        self._add_term(result, g.Weighted(matrix, self._read_operand(source), transposed=True))

    def subtract_distances(
        self, result: structs.Signal, weights: Weights, source: structs.Signal
    ) -> None:
        matrix = self._get_matrix(weights, result.width, source.width)
        self._add_term(result, g.Distance(matrix, self._read_operand(source)), -1)

    def add_squares(self, result: structs.Signal, vector: structs.Signal) -> None:
        _check_size(result.width, 1)
        self._add_term(result, g.Total(self._read_operand(vector), squared=True))

    def add_row_sums(self, total: structs.Signal, vector: structs.Signal) -> None:
        _check_size(total.width, 1)
        # As the kernel does, since `subtract_mean` truncates at these fraction bits.
        fraction_bits = vector.format.fraction_bits + GUARD_BITS
        total.format.sum_fraction_bits = max(total.format.sum_fraction_bits, fraction_bits)
        self._add_term(total, g.Total(self._read_operand(vector), squared=False))

    def subtract_mean(self, result: structs.Signal, total: structs.Signal, count: int) -> None:
        signal = self._symbols.get_signal(total)
        exact = self._assign_derived(signal, "rowsum", g.Sum(self.pending_terms.get(signal, ())))
        mean = g.Mean(exact, count, total.format.sum_fraction_bits)
        self._add_term(result, g.Element(self._assign_derived(signal, "mean", mean)), -1)

    def clear_row_sums(self, total: structs.Signal) -> None:
        self._pop_terms(total)

    def negate(self, signal: structs.Signal) -> None:
        for term in self._pop_terms(signal):
            self._add_term(signal, term, -term.sign)

    def multiply_and_accumulate(
        self, datapath: Datapath, weights: Weights, source: structs.Signal, term_index: int
    ) -> None:
        term = g.Weighted(
            self._symbols.get_parameter(weights),
            self._read_operand(source),
            product=self._symbols.get_signal(datapath.product)
            if datapath.quantizes_products
            else None,
            first_index=term_index,
        )
        self._add_term(datapath.accumulator, term)

    def read_accumulator(self, result: structs.Signal, datapath: Datapath, _: int) -> None:
        terms = self._pop_terms(datapath.accumulator)
        initial = tuple(term for term in terms if not isinstance(term, g.Weighted))
        products = tuple(term for term in terms if isinstance(term, g.Weighted))
        accumulator = self._symbols.get_signal(datapath.accumulator)
        self._add_term(result, g.SerialSum(initial, products, accumulator))

    # Quantization.

    def narrow(self, signal: structs.Signal) -> None:
        self.assign_value(self._get_result(signal), g.Sum(self._pop_terms(signal)))

    def signum(self, result: structs.Signal, value: structs.Signal) -> None:
        self._add_term(result, g.Signum(self._read_broadcast(value, result)))
        self.narrow(result)

    def divide(
        self, result: structs.Signal, numerator: structs.Signal, divisor: structs.Signal
    ) -> None:
        _check_size(numerator.width, result.width)
        _check_size(divisor.width, 1)
        encoding, terms = self._get_result(result).encoding, self._pop_terms(divisor)
        assert encoding
        exact = self._assign_derived(self._symbols.get_signal(divisor), "divisor", g.Sum(terms))
        self._add_term(result, g.Quotient(self._read_operand(numerator), exact, encoding))
        self.narrow(result)

    def transfer(
        self, output: structs.Signal, potential: structs.Signal, function: TransferFunction
    ) -> None:
        symbol, result = self._symbols.get_function(function), self._get_result(output)
        signal, terms = self._get_result(potential), self._pop_terms(potential)
        _check_size(output.width, potential.width)
        if self._pop_terms(output):
            raise TraceError(f"calls transfer while {result.name!a} has sums")
        if symbol.kind in ("softmax", "winner"):
            sums = self._assign_derived(signal, "sums", g.Sum(terms))
            maximum = self._assign_derived(signal, "maximum", g.Maximum(sums), size=1)
            terms = g.Element(sums), g.Element(maximum, sign=-1)
        value = self.assign_value(signal, g.Sum(terms))
        if symbol.kind == "winner":
            self.assign_value(result, g.Winner(sums, maximum, symbol.on_code))
        else:
            self.assign_value(result, g.Transfer(value, symbol))

    def times_slope(
        self,
        delta: structs.Signal,
        error: structs.Signal,
        output: structs.Signal,
        function: TransferFunction,
    ) -> None:
        symbol = self._symbols.get_function(function)
        if function.apply_derivative is None or symbol.kind == "softmax":
            raise TraceError(f"calls times_slope, but {symbol.name} has no derivative here")
        for operand in (error, output):
            _check_size(operand.width, delta.width)
        e, y = self._read_operand(error), self._read_operand(output)
        if symbol.kind == "table":
            signal = self._symbols.get_signal(function.derivative)
            self._add_term(delta, g.Product(e, self.assign_value(signal, g.Derivative(y, symbol))))
        elif symbol.kind == "linear":
            self._add_term(delta, g.Element(e))
        elif symbol.kind == "threshold":
            limit = int(function.potential_limit) + 1
            self._add_term(delta, g.Gated(e, self._read_operand(function.potential), limit, -limit))
        else:
            self._add_term(delta, g.Gated(e, y, symbol.on_code if symbol.capped else None))
        self.narrow(delta)

    def apply_veto(
        self, output: structs.Signal, mask: Weights, source: structs.Signal, off_code: float
    ) -> None:
        signal, parameter = self._get_result(output), self._symbols.get_parameter(mask)
        value, inputs = self.current_values[signal], self._read_operand(source)
        self.assign_value(signal, g.Veto(value, parameter, inputs, int(off_code)))

    # Updates.

    def adjust(
        self, weights: Weights, post: structs.Signal, pre: structs.Signal, rate: LearningRate
    ) -> None:
        self._add_update(weights, rate, self._multiply_outer(weights, post, pre))

    def adjust_towards(
        self, weights: Weights, post: structs.Signal, pre: structs.Signal, rate: LearningRate
    ) -> None:
        product = replace(self._multiply_outer(weights, post, pre), relative=True)
        self._add_update(weights, rate, product)

    def adjust_by_contrast(
        self,
        weights: Weights,
        post: structs.Signal,
        pre: structs.Signal,
        negative_post: structs.Signal,
        negative_pre: structs.Signal,
        rate: LearningRate,
    ) -> None:
        negative = replace(self._multiply_outer(weights, negative_post, negative_pre), sign=-1)
        self._add_update(weights, rate, self._multiply_outer(weights, post, pre), negative)

    def adjust_mutually(self, weights: Weights, state: structs.Signal, rate: LearningRate) -> None:
        product = self._multiply_outer(weights, state, state)
        self._add_update(weights, rate, product, skips_diagonal=True)

    def anneal_rate(self, rate: LearningRate, schedule: Schedule, _: object) -> None:
        """Tabulates the rate. It is monotonic, so each value lasts for one range of steps."""
        if rate.address in self.rates:
            raise TraceError("calls anneal_rate after the rate's first use")
        design = self._symbols.design

        def get_rate(step: int) -> g.Mantissa:
            return quantize_mantissa(evaluate_schedule(schedule, step), design.backend.rate_bits)

        values, durations, start = [get_rate(design.first_step)], [], design.first_step
        while values[-1] != get_rate(max(start, schedule.row_count)):
            if len(values) == MAX_RATE_COUNT:
                raise TraceError(
                    f"has a schedule of more than {MAX_RATE_COUNT:,} distinct rates, "
                    "which needs a lower rate_bits in the backend"
                )
            steps = range(start, schedule.row_count + 1)
            durations.append(bisect_left(steps, True, key=lambda s: get_rate(s) != values[-1]))
            start += durations[-1]
            values.append(get_rate(start))
        self._add_rate(rate, values, durations)

    def _add_rate(self, rate: LearningRate, values: list[g.Mantissa], durations: list[int]) -> None:
        identifier = f"rate{len(self.rates) + 1}" if self.rates else "rate"
        momentum = rate.momentum_mantissa, rate.momentum_fraction_bits
        self.rates[rate.address] = g.Rate(identifier, tuple(values), (*durations, 1), momentum)

    def _add_update(
        self,
        weights: Weights,
        rate: LearningRate,
        *products: g.OuterProduct,
        skips_diagonal: bool = False,
    ) -> None:
        parameter = self._symbols.get_parameter(weights)
        if weights.factors is None:
            raise TraceError(f"updates {parameter.name!a}, which is not trainable")
        if rate.address not in self.rates:
            self._add_rate(rate, [quantize_mantissa(rate.value, weights.context.rate_bits)], [])
        for signal, terms in self.pending_terms.items():  # a sum is evaluated when it is narrowed
            if parameter in g.iter_parameters(terms):
                exact = self._assign_derived(signal, "partial", g.Sum(terms))
                self.pending_terms[signal] = (g.Element(exact),)
        parameter.learns = True
        decay = int(rate.decay_mantissa * weights.is_regularized), rate.decay_fraction_bits
        self.nodes.append(
            g.Update(parameter, products, self.rates[rate.address], decay, skips_diagonal)
        )

    def _multiply_outer(
        self, weights: Weights, post: structs.Signal, pre: structs.Signal
    ) -> g.OuterProduct:
        self._get_matrix(weights, post.width, pre.width)
        return g.OuterProduct(self._read_operand(post), self._read_operand(pre))

    # Operands and results.

    def _read_operand(self, struct: structs.Signal) -> g.Operand:
        if isinstance(struct, Weights):
            parameter = self._symbols.get_parameter(struct)
            if struct.height > 1:
                raise TraceError(f"uses the matrix {parameter.name!a} as a vector")
            return parameter
        if struct.address in self._symbols.taps:
            return self._symbols.taps[struct.address]
        signal = self._symbols.get_signal(struct)
        if signal in self.current_values:
            return self.current_values[signal]
        codes = tuple(get_unpadded_values(struct)[0].tolist())
        return self.stored_values.setdefault(signal, g.Value(signal, g.Stored(codes)))

    def _read_broadcast(self, struct: structs.Signal, result: structs.Signal) -> g.Operand:
        if struct.width != 1:
            _check_size(struct.width, result.width)
        return self._read_operand(struct)

    def _get_matrix(self, weights: Weights, height: int, width: int) -> g.Parameter:
        parameter = self._symbols.get_parameter(weights)
        _check_size(height, weights.height)
        _check_size(width, parameter.size)  # in a circuit, `weights` has only the first delay
        return parameter

    def _get_result(self, struct: structs.Signal) -> g.Signal:
        signal = self._symbols.get_signal(struct)
        if isinstance(struct, Weights) or struct.address in self._symbols.taps:
            raise TraceError("assigns to weights or to a delay line, as if it were a signal")
        if signal.encoding is None:
            raise TraceError("narrows a signal that has no format")
        return signal

    def _add_term(self, result: structs.Signal, term: g.Term, sign: int = 1) -> None:
        signal, term = self._symbols.get_signal(result), replace(term, sign=1 if sign > 0 else -1)
        self.pending_terms[signal] = (*self.pending_terms.get(signal, ()), term)

    def _pop_terms(self, struct: structs.Signal) -> g.Terms:
        return self.pending_terms.pop(self._symbols.get_signal(struct), ())

    def _assign_derived(
        self, signal: g.Signal, role: str, operation: g.Operation, size: int | None = None
    ) -> g.Value:
        """Assigns an exact intermediate result of `signal`, which the simulator does not name."""
        if (signal, role) not in self._derived_signals:
            derived = self._symbols.make_signal("", signal.owner, role, size or signal.size, None)
            self._derived_signals[signal, role] = derived
        return self.assign_value(self._derived_signals[signal, role], operation)

    def _count_updates(self, operation: g.Operation) -> int:
        """Returns the number of updates so far to the parameters that `operation` reads."""
        parameters = set(g.iter_parameters(operation))
        return sum(isinstance(n, g.Update) and n.parameter in parameters for n in self.nodes)


def _check_size(actual: int, expected: int) -> None:
    if actual != expected:
        raise TraceError(f"passes {actual:,} columns to an operation that needs {expected:,}")
