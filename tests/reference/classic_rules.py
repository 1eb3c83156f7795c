"""The rules of docs/rules.md in exact fractions. It shares no code with neurosim.

Each `train_RULE` takes an `ExactArithmetic`, the initial parameters by name, the batches and the
rule's options. It returns the trained parameters by name.
"""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction

from tests.reference.arithmetic import (
    Q,
    apply_transfer,
    compute_exp,
    compute_quotient,
    get_rounding_noise,
    round_significand,
    round_to_integer,
)


def compute_dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def compute_outer(post, pre):
    return [[a * b for b in pre] for a in post]


def subtract_vectors(a, b):
    return [x - y for x, y in zip(a, b, strict=True)]


def evaluate_schedule(initial, final, row_count, step_index):
    return initial / (1 + (initial / final - 1) * min(step_index / row_count, 1))


@dataclass
class ExactArithmetic:
    """A backend's formats by role, its random streams, and its weight update."""

    formats: dict
    seed: int
    momentum: float = 0
    random_bits: int = 32
    step_index: int = 0  # rows presented before the current batch
    velocity: dict = field(default_factory=dict)

    def draw_uniform(self, stream, step_index, position):
        return get_rounding_noise(self.seed, stream, step_index, position, self.random_bits)

    def narrow_values(self, role, stream, row_index, values):
        return [
            self.formats[role](value, self.draw_uniform(stream, self.step_index + row_index, index))
            for index, value in enumerate(values)
        ]

    def quantize_inputs(self, values):
        return [self.formats["input"].quantize_input(value) for value in values]

    def quantize_constants(self, role, values):
        return [self.formats[role].quantize_constant(value) for value in values]

    def quantize_weights(self, matrix):
        return [self.quantize_constants("weight", row) for row in matrix]

    def apply_update(self, role, stream, weights, terms, rate, momentum=None):
        """Updates `weights` in place. `terms` has a matrix of exact terms per row of the batch."""
        q, rate = self.formats[role], round_significand(rate / len(terms))
        momentum = round_significand(self.momentum if momentum is None else momentum)
        column_count = len(weights[0])
        for j, row in enumerate(weights):
            for i in range(column_count):
                update, index = rate * sum(term[j][i] for term in terms), j * column_count + i
                if momentum:
                    position = len(weights) * column_count + index
                    noise = self.draw_uniform(stream, self.step_index, position)
                    velocity = math.trunc(momentum * self.velocity.get((stream, index), 0))
                    velocity += round_to_integer(update / q.step * 256, q.rounding, noise)
                    self.velocity[stream, index], update = velocity, velocity * q.step / 256
                code = q.round_to_code(update, self.draw_uniform(stream, self.step_index, index))
                row[i] = q.apply_overflow(int(row[i] / q.step) + code)

    def compute_outputs(self, name, transfer, sums, row_index, stream="output"):
        sums = [value - max(sums) for value in sums] if transfer == "softmax" else sums
        potentials = self.narrow_values("potential", f"{name}.potential", row_index, sums)
        outputs = apply_transfer(transfer, potentials, self.formats["activation"])
        return self.narrow_values("activation", f"{name}.{stream}", row_index, outputs)

    def sample_outputs(self, name, p, row_index, draw_index=0, categorical=False):
        on_value, size = self.formats["activation"].quantize_constant(1), len(p)
        u = [
            self.draw_uniform(f"{name}.sample", self.step_index + row_index, draw_index * size + j)
            for j in range(size)
        ]
        if not categorical:
            return [on_value * (u[j] < p[j]) for j in range(size)]
        winner = next((j for j in range(size) if u[0] * sum(p) < sum(p[: j + 1])), size - 1)
        return [on_value * (j == winner) for j in range(size)]

    def iter_batches(self, rows, batch_size, epoch_count):
        """Yields (index of the first row, quantized rows), and advances `step_index`."""
        for _ in range(epoch_count):
            for start in range(0, len(rows), batch_size):
                batch = rows[start : start + batch_size]
                yield start, [self.quantize_inputs(x) for x in batch]
                self.step_index += len(batch)


def train_hebb(exact, initial, batches, rate, cooling, anneal, units):
    names = [f"y{index + 1}" for index in range(units)] if units > 1 else ["y"]
    weights = {name: exact.quantize_weights(initial[f"x->{name}"]) for name in names}
    for _, batch in batches:
        residuals = list(batch)
        current_rate = evaluate_schedule(rate, rate / cooling, anneal, exact.step_index)
        for name, w in weights.items():
            terms = []
            for row, x in enumerate(batch):
                (y,) = exact.compute_outputs(name, "linear", [compute_dot(w[0], x)], row)
                residual = subtract_vectors(residuals[row], [y * weight for weight in w[0]])
                residuals[row] = exact.narrow_values("error", f"{name}.residual", row, residual)
                terms.append(compute_outer([y], residuals[row]))
            exact.apply_update("weight", f"x->{name}@0", w, terms, current_rate)
    return {f"x->{name}": w for name, w in weights.items()}


def train_plain_hebb(exact, initial, batches, rate):
    w = exact.quantize_weights(initial["x->y"])
    for _, batch in batches:
        terms = [
            compute_outer(exact.compute_outputs("y", "linear", [compute_dot(w[0], x)], row), x)
            for row, x in enumerate(batch)
        ]
        exact.apply_update("weight", "x->y@0", w, terms, rate)
    return {"x->y": w}


def compute_ica_terms(exact, w, tails, x, row):
    """Returns one row's update terms for the weights and for the tail weights, by layer."""

    def narrow(role, stream, value):
        return exact.narrow_values(role, stream, row, [value])[0]

    def normalize_values(stream, values):
        quotients = [compute_quotient(value, divisor, exact.formats["error"]) for value in values]
        return [exact.narrow_values("error", stream, row, quotients)]

    y = {n: exact.compute_outputs(n, "linear", [compute_dot(w[n], x)], row)[0] for n in w}
    divisor, g, tail_terms = 1 + sum(value**2 for value in y.values()), {}, {}
    for n in w:
        u = narrow("potential", f"{n}.standardized", 4 * y[n])
        t = narrow(
            "activation", f"{n}.tanh", *apply_transfer("tanh", [u], exact.formats["activation"])
        )
        sign = narrow("activation", f"{n}.tail_sign", (tails[n] > 0) - (tails[n] < 0))
        g[n] = narrow("activation", f"{n}.score", sign * t)
        error = narrow("error", f"{n}.tail_error", 1 - t * t - u * t - tails[n])
        tail_terms[n] = normalize_values(f"{n}.delta", [error])
    columns = list(zip(*w.values(), strict=True))
    a, b = (
        exact.narrow_values("error", stream, row, [compute_dot(v.values(), c) for c in columns])
        for stream, v in (("x.feedback", y), ("x.score_feedback", g))
    )
    variance, terms = exact.formats["activation"].quantize_constant(1 / 16), {}
    for n in w:
        sums = [variance * w[n][i] - (y[n] + g[n]) * a[i] + y[n] * b[i] for i in range(len(x))]
        terms[n] = normalize_values(
            f"{n}.update", exact.narrow_values("error", f"{n}.numerator", row, sums)
        )
    return terms, tail_terms


def train_ica(exact, initial, batches, rate, cooling, anneal, units):
    w = {f"y{j + 1}": exact.quantize_weights(initial[f"x->y{j + 1}"]) for j in range(units)}
    tails, tail_rate = {name: [[Fraction(0)]] for name in w}, None
    for _, batch in batches:
        tail_rate = tail_rate or len(batch) / 256  # the first batch is a full one
        vectors, scalars = {n: w[n][0] for n in w}, {n: tails[n][0][0] for n in w}
        rows = [compute_ica_terms(exact, vectors, scalars, x, row) for row, x in enumerate(batch)]
        current_rate = evaluate_schedule(rate, rate / cooling, anneal, exact.step_index)
        for n in w:
            terms, tail_terms = ([row[part][n] for row in rows] for part in (0, 1))
            exact.apply_update("weight", f"x->{n}@0", w[n], terms, current_rate)
            exact.apply_update("bias", f"{n}.tail", tails[n], tail_terms, tail_rate, momentum=0)
    return {f"x->{name}": matrix for name, matrix in w.items()}


def find_winner(weights, x):
    distances = [sum(d**2 for d in subtract_vectors(x, w)) for w in weights]
    return distances.index(min(distances))


def train_vector_quantizer(exact, initial, batches, get_neighborhood, rate, cooling, anneal):
    w = exact.quantize_weights(initial["x->y"])
    for _, batch in batches:
        terms = []
        for x in batch:
            h = exact.quantize_constants("activation", get_neighborhood(find_winner(w, x)))
            terms.append([[h[j] * d for d in subtract_vectors(x, w[j])] for j in range(len(w))])
        current_rate = evaluate_schedule(rate, rate / cooling, anneal, exact.step_index)
        exact.apply_update("weight", "x->y@0", w, terms, current_rate)
    return {"x->y": w}


def train_competitive(exact, initial, batches, units, **schedule):
    def get_one_hot(winner):
        return [int(j == winner) for j in range(units)]

    return train_vector_quantizer(exact, initial, batches, get_one_hot, **schedule)


def train_kohonen(exact, initial, batches, grid, radius, final_radius, **schedule):
    height, width = grid

    def get_gaussian(winner):
        sigma = evaluate_schedule(radius, final_radius, schedule["anneal"], exact.step_index)
        for j in range(height * width):
            dy, dx = j // width - winner // width, j % width - winner % width
            index = math.floor((dy**2 + dx**2) * (256 / (2 * sigma * sigma)) + 0.5)
            entry = 0 if index > 1152 else round(compute_exp(Fraction(-index, 256)) * 2**24)
            yield Fraction(entry, 2**24)

    return train_vector_quantizer(exact, initial, batches, get_gaussian, **schedule)


def train_bcm(exact, initial, batches, rate, units, threshold_gain, threshold_rate):
    w, mean_squares = exact.quantize_weights(initial["x->y"]), [[Fraction(0)] * units]
    for _, batch in batches:
        terms, mean_terms = [], []
        for row, x in enumerate(batch):
            sums = [compute_dot(neuron, x) for neuron in w]
            outputs = exact.compute_outputs("y", "linear", sums, row)
            errors = subtract_vectors(outputs, [threshold_gain * m for m in mean_squares[0]])
            errors = exact.narrow_values("error", "y.error", row, errors)
            deltas = [y * error for y, error in zip(outputs, errors, strict=True)]
            terms.append(compute_outer(exact.narrow_values("error", "y.delta", row, deltas), x))
            changes = subtract_vectors([y * y for y in outputs], mean_squares[0])
            mean_terms.append([exact.narrow_values("error", "y.change", row, changes)])
        exact.apply_update("weight", "x->y@0", w, terms, rate)
        exact.apply_update(
            "bias", "y.activity", mean_squares, mean_terms, threshold_rate, momentum=0
        )
    return {"x->y": w}


def train_hopfield(exact, initial, batches, rate):
    w = exact.quantize_weights(initial["state->state"])
    cue_weight = exact.formats["weight"].quantize_constant(1)
    for _, batch in batches:
        terms = []
        for row, x in enumerate(batch):
            s = exact.compute_outputs("state", "sign", [cue_weight * value for value in x], row)
            terms.append([[a * b * (i != j) for i, b in enumerate(s)] for j, a in enumerate(s)])
        exact.apply_update("weight", "state->state@1", w, terms, rate)
    return {"state->state": w}


def train_boltzmann(exact, initial, batches, rate, units, gibbs_steps):
    w = exact.quantize_weights(initial["x->hidden"])
    biases = {"hidden": [[Fraction(0)] * units], "visible": [[Fraction(0)] * len(w[0])]}

    def sample_layer(name, source, row, draw_index):
        weights = w if name == "hidden" else zip(*w, strict=True)
        sums = [
            bias + compute_dot(neuron, source)
            for neuron, bias in zip(weights, biases[name][0], strict=True)
        ]
        p = exact.compute_outputs(name, "logistic", sums, row, "probability")
        return p, exact.sample_outputs(name, p, row, draw_index)

    for _, batch in batches:
        terms, bias_terms = [], {name: [] for name in biases}
        for row, x in enumerate(batch):
            p, h = sample_layer("hidden", x, row, 0)
            for step in range(gibbs_steps):
                v = exact.quantize_inputs(sample_layer("visible", h, row, step)[1])
                negative_p, h = sample_layer("hidden", v, row, step + 1)
            positive, negative = compute_outer(p, x), compute_outer(negative_p, v)
            terms.append(list(map(subtract_vectors, positive, negative, strict=True)))
            deltas = {"hidden": subtract_vectors(p, negative_p), "visible": subtract_vectors(x, v)}
            for name, delta in deltas.items():
                bias_terms[name].append([exact.narrow_values("error", f"{name}.delta", row, delta)])
        exact.apply_update("weight", "x->hidden@0", w, terms, rate)
        for name in biases:
            exact.apply_update("bias", f"{name}.bias", biases[name], bias_terms[name], rate)
    return {"x->hidden": w} | {name: biases[name][0] for name in biases}


def train_reward(exact, initial, batches, rate, labels, feedback, penalty, hidden):
    sources, transfers = {"hidden": "x", "y": "hidden"}, {"hidden": "logistic", "y": "softmax"}
    w = {name: exact.quantize_weights(initial[f"{sources[name]}->{name}"]) for name in sources}
    biases = {name: [exact.quantize_constants("bias", initial[name])] for name in sources}
    for start, batch in batches:
        terms, bias_terms = {name: [] for name in w}, {name: [] for name in w}
        for row, x in enumerate(batch):
            p, y = {}, {"x": x}
            for name, source in sources.items():
                sums = [
                    bias + compute_dot(neuron, y[source])
                    for neuron, bias in zip(w[name], biases[name][0], strict=True)
                ]
                p[name] = exact.compute_outputs(name, transfers[name], sums, row, "probability")
                y[name] = exact.sample_outputs(name, p[name], row, categorical=name == "y")
            is_correct = y["y"][labels[start + row]] > 0
            has_feedback = exact.draw_uniform("feedback", exact.step_index + row, 0) < feedback
            scale = has_feedback * (1 if is_correct else penalty)
            (scale,) = exact.quantize_constants("error", [scale])
            for name, source in sources.items():
                on_value = 1 / (len(y[name]) - 1) if name == "y" and not is_correct else 1
                targets = [on_value * ((output > 0) == is_correct) for output in y[name]]
                errors = subtract_vectors(exact.quantize_constants("activation", targets), p[name])
                delta = [scale * error for error in errors]
                delta = exact.narrow_values("error", f"{name}.delta", row, delta)
                terms[name].append(compute_outer(delta, y[source]))
                bias_terms[name].append([delta])
        for name, source in sources.items():
            exact.apply_update("weight", f"{source}->{name}@0", w[name], terms[name], rate)
            exact.apply_update("bias", f"{name}.bias", biases[name], bias_terms[name], rate)
    weights = {f"{source}->{name}": w[name] for name, source in sources.items()}
    return weights | {name: biases[name][0] for name in biases}


def build_formats(default_format, rounding="half_even", overflow="saturate", **overrides):
    """Returns a backend string, and the same formats by role for `ExactArithmetic`."""
    default = Q(default_format, rounding, overflow)
    formats = {
        role: replace(default, format=overrides.get(role, default_format))
        for role in ("input", "weight", "potential", "activation", "error")
    }
    formats["bias"] = replace(default, format=overrides.get("bias", formats["weight"].format))
    options = {"rounding": rounding, "overflow": overflow} | overrides
    return "fixed:" + ",".join([default_format, *map("=".join, options.items())]), formats
