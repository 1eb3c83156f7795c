"""Reference training of a feedforward chain by the perceptron, delta, ADALINE and backprop rules.

In each layer, x is the input, v the potential and y the output.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from tests.reference.arithmetic import (
    Q,
    apply_transfer,
    compute_quotient,
    get_rounding_noise,
    round_significand,
    round_to_integer,
)


@dataclass
class ReferenceLayer:
    name: str
    source: str
    transfer: str
    weights: list  # a row per neuron
    biases: list
    quantizers: dict  # role -> Q; those of `weight` and `bias` have the update's rounding mode
    beta: float = 1
    learn_bias: bool = True
    decays_read_weight: bool = False  # as on a device, where only the reading is known
    mask: list | None = None  # 0 for each weight that does not learn
    binary_magnitude: Fraction | None = None  # of a binary `weight_read`
    velocity: dict = field(default_factory=dict)  # by weight location
    pending_batches: list = field(default_factory=list)  # the factors of delayed updates

    def __post_init__(self):
        weight, bias = self.quantizers["weight"], self.quantizers["bias"]
        self.weights = [[weight.quantize_constant(w) for w in row] for row in self.weights]
        self.biases = [bias.quantize_constant(b) for b in self.biases]

    def read_weight(self, weight):
        """Returns the weight as products read it."""
        if self.binary_magnitude:
            return self.binary_magnitude if weight >= 0 else -self.binary_magnitude
        quantizer = self.quantizers.get("weight_read")
        return quantizer.to_deterministic()(weight) if quantizer else weight


@dataclass
class ReferenceChain:
    layers: list
    input_quantizer: Q
    seed: int = 0
    table_bits: int = 12
    rate_bits: int = 8
    random_bits: int = 32
    step_index: int = 0  # the number of rows trained on
    overflow_count: int = 0
    weight_decay: float = 0.0
    row_weights: list | None = None  # of each training row
    update_delay: int = 0
    input_dropout: float = 0.0

    def run_forward(self, x, step):
        """Returns (x, v, y) for each layer."""
        x = self._quantize_values(self.input_quantizer.to_saturating().to_deterministic(), "", 0, x)
        draws = [get_rounding_noise(self.seed, "x.dropout", step, i) for i in range(len(x))]
        x = [value * (draw >= self.input_dropout) for value, draw in zip(x, draws, strict=True)]
        signals = []
        for layer in self.layers:
            potential, activation = layer.quantizers["potential"], layer.quantizers["activation"]
            sums = self._compute_sums(layer, x, step)
            if layer.transfer == "softmax":
                sums = [s - max(sums) for s in sums]
            v = self._quantize_values(potential, f"{layer.name}.potential", step, sums)
            y = apply_transfer(layer.transfer, v, activation, layer.beta, False, self.table_bits)
            y = self._quantize_values(activation, f"{layer.name}.output", step, y)
            signals.append((x, v, y))
            x = y
        return signals

    def run_training(self, inputs, targets, rule, rate, batch_size, epoch_count, momentum=0.0):
        """`rule` is a rule's name, or one of the variants normalised, sign_error, cross-entropy."""
        rows = list(zip(inputs, targets, strict=True))
        row_weights = self.row_weights or [1] * len(rows)
        for _ in range(epoch_count):
            for start in range(0, len(rows), batch_size):
                batch = list(enumerate(rows[start : start + batch_size], self.step_index))
                signals = [self.run_forward(x, step) for step, (x, _) in batch]
                deltas = [
                    self._compute_deltas(rule, row_signals, target, step)
                    for row_signals, (step, (_, target)) in zip(signals, batch, strict=True)
                ]
                rounded_momentum = round_significand(momentum, self.rate_bits)
                for index, layer in enumerate(self.layers):
                    pairs = [
                        ([c * delta for delta in d[index]], s[index][0])
                        for c, d, s in zip(row_weights[start:], deltas, signals, strict=False)
                    ]
                    pairs = self._delay_batch(layer, pairs, min(batch_size, len(rows)))
                    rate_per_row = round_significand(rate / len(pairs), self.rate_bits)
                    self._update_layer(layer, pairs, rate_per_row, rounded_momentum)
                self.step_index += len(batch)

    def _delay_batch(self, layer, pairs, batch_size):
        """Returns the pairs of `update_delay` batches ago, or a full batch of zeros."""
        layer.pending_batches.append(pairs)
        if len(layer.pending_batches) > self.update_delay:
            return layer.pending_batches.pop(0)
        return [([0] * len(layer.weights), [0] * len(layer.weights[0]))] * batch_size

    def _quantize_values(self, quantizer, stream, step, values, first_position=0):
        codes = [
            quantizer.round_to_code(value, self._get_noise(quantizer, stream, step, position))
            for position, value in enumerate(values, first_position)
        ]
        return [self._apply_overflow(quantizer, code) for code in codes]

    def _compute_sums(self, layer, x, step):
        product, accumulator = layer.quantizers.get("product"), layer.quantizers.get("accumulator")
        sums = list(layer.biases)
        for i in range(len(x) + 1):
            position = i * len(layer.biases)
            if accumulator:
                stream = f"{layer.name}.accumulator"
                sums = self._quantize_values(accumulator, stream, step, sums, position)
            if i < len(x):
                terms = [layer.read_weight(row[i]) * x[i] for row in layer.weights]
                if product:
                    stream = f"{layer.name}.product"
                    terms = self._quantize_values(product, stream, step, terms, position)
                sums = [s + term for s, term in zip(sums, terms, strict=True)]
        return sums

    def _compute_deltas(self, rule, signals, target, step):
        """Returns each layer's deltas for one row."""
        layer, (x, v, y) = self.layers[-1], signals[-1]
        quantizer, activation = layer.quantizers["error"], layer.quantizers["activation"]
        actual = v if rule in ("adaline", "normalised", "sign_error") else y
        errors = [activation.quantize_constant(t) - a for t, a in zip(target, actual, strict=True)]
        if rule in ("normalised", "sign_error"):
            errors = self._quantize_values(quantizer, f"{layer.name}.error", step, errors)
        if rule == "normalised":
            power = sum(value * value for value in x) + layer.learn_bias
            errors = [compute_quotient(e, power, quantizer) for e in errors]
        if rule == "sign_error":
            errors = [(e > 0) - (e < 0) for e in errors]
        if rule == "backprop":
            deltas = [self._apply_derivative(layer, errors, v, y, step)]
        else:
            deltas = [self._quantize_values(quantizer, f"{layer.name}.delta", step, errors)]
        for index in reversed(range(len(self.layers) - 1)):
            next_layer, (_, v, y) = self.layers[index + 1], signals[index]
            errors = [
                sum(next_layer.read_weight(w) * d for w, d in zip(column, deltas[0], strict=True))
                for column in zip(*next_layer.weights, strict=True)
            ]
            deltas.insert(0, self._apply_derivative(self.layers[index], errors, v, y, step))
        return deltas

    def _apply_derivative(self, layer, exact_errors, potentials, outputs, step):
        quantizer, activation = layer.quantizers["error"], layer.quantizers["activation"]
        errors = self._quantize_values(quantizer, f"{layer.name}.error", step, exact_errors)
        compute_derivative = {
            "linear": lambda y: 1,
            "relu": lambda y: y > 0,
            "ramp": lambda y: 0 < y < activation.quantize_constant(1),
            "logistic": lambda y: round_significand(layer.beta) * y * (1 - y),
            "bipolar": lambda y: round_significand(layer.beta / 2) * (1 - y * y),
            "tanh": lambda y: 1 - y * y,
        }.get(layer.transfer)
        if compute_derivative:
            derivatives = [compute_derivative(y) for y in outputs]
        else:  # the straight-through estimator of step and sign
            derivatives = [abs(v) <= 1 for v in potentials]
        if layer.transfer in ("logistic", "bipolar", "tanh"):
            stream = f"{layer.name}.slope"
            derivatives = self._quantize_values(activation, stream, step, derivatives)
        products = [e * d for e, d in zip(errors, derivatives, strict=True)]
        return self._quantize_values(quantizer, f"{layer.name}.delta", step, products)

    def _update_layer(self, layer, pairs, rate, momentum):
        """`pairs` has (row weight * delta, x) for each row of the batch."""
        neuron_count, input_count = len(layer.weights), len(layer.weights[0])
        stream = f"{layer.source}->{layer.name}@0"
        decay = round_significand(self.weight_decay, self.rate_bits)
        for j, row in enumerate(layer.weights):
            for i in range(input_count):
                weight = layer.read_weight(row[i]) if layer.decays_read_weight else row[i]
                change = rate * sum(delta[j] * x[i] - decay * weight for delta, x in pairs)
                change *= layer.mask[j][i] if layer.mask else 1
                location = stream, j * input_count + i, neuron_count * input_count
                row[i] = self._apply_update(layer, "weight", location, row[i], change, momentum)
            if layer.learn_bias:
                change = rate * sum(delta[j] for delta, _ in pairs)
                location = f"{layer.name}.bias", j, neuron_count
                bias = layer.biases[j]
                layer.biases[j] = self._apply_update(
                    layer, "bias", location, bias, change, momentum
                )

    def _apply_update(self, layer, role, location, weight, change, momentum):
        """Returns the new weight. `location` is (random stream, position, size of the matrix)."""
        quantizer, (stream, position, weight_count) = layer.quantizers[role], location
        if momentum:
            velocity_step = quantizer.step / 256
            noise = self._get_noise(quantizer, stream, self.step_index, weight_count + position)
            increment = round_to_integer(change / velocity_step, quantizer.rounding, noise)
            velocity = math.trunc(momentum * layer.velocity.get(location, 0)) + increment
            layer.velocity[location] = min(max(velocity, -(2**62)), 2**62)
            change = layer.velocity[location] * velocity_step
        noise = self._get_noise(quantizer, stream, self.step_index, position)
        code = int(weight / quantizer.step) + quantizer.round_to_code(change, noise)
        return self._apply_overflow(quantizer, code)

    def _get_noise(self, quantizer, stream, step, position):
        if quantizer.rounding != "stochastic":
            return Fraction(0)
        return get_rounding_noise(self.seed, stream, step, position, self.random_bits)

    def _apply_overflow(self, quantizer, code):
        min_code, max_code = quantizer.limits
        self.overflow_count += not min_code <= code <= max_code
        return quantizer.apply_overflow(code)
