"""A reference tick simulator in exact fractions, independent of the neurosim package."""

from dataclasses import dataclass, field
from fractions import Fraction

from tests.reference.arithmetic import Q, apply_transfer, get_rounding_noise


@dataclass
class ReferenceFormats:
    """The quantizer of each signal. `str` returns the equivalent backend string."""

    input: Q
    weight: Q
    potential: Q
    activation: Q
    datapath: dict = field(default_factory=dict)  # weight_read, product, accumulator

    def __str__(self):
        signals = {k: v for k, v in vars(self).items() if k != "datapath"} | self.datapath
        options = [
            f"{role}={quantizer.format},{role}_overflow={quantizer.overflow}"
            for role, quantizer in signals.items()
        ]
        options += [
            f"{role}_rounding={quantizer.rounding}"
            for role, quantizer in signals.items()
            if role != "weight"
        ]
        return "fixed:" + ",".join(options)


def list_synapses(connection):
    """Returns (source, target, weight, delay) for each synapse of a dense or sparse connection."""
    if "synapses" in connection:
        return connection["synapses"]
    return [
        (source, target, weight, connection["delay"])
        for target, row in enumerate(connection["weights"])
        for source, weight in enumerate(row)
    ]


def simulate_reference(network, rows, formats, seed=0):
    """Returns each layer's outputs and potentials, by tick. The only input must be named x."""
    cache = {("x", t): [formats.input.quantize_input(v) for v in row] for t, row in enumerate(rows)}
    read_weight = formats.datapath.get("weight_read", lambda weight: weight)

    def get_values(name, tick):
        layer = network["layers"].get(name)
        if tick < 0 and layer is None:
            return [0] * network["inputs"][name]
        if tick < 0:
            return [formats.activation.quantize_constant(v) for v in layer["initial"]]
        if (name, tick) not in cache:
            cache[f"{name}.potential", tick], cache[name, tick] = evaluate_layer(name, layer, tick)
        return cache[name, tick]

    def evaluate_layer(name, layer, tick):
        terms, vetoed = [[] for _ in layer["bias"]], set()
        for connection in network["connections"]:
            if connection["to"] != name:
                continue
            for source, target, weight, delay in list_synapses(connection):
                source_value = get_values(connection["from"], tick - delay)[source]
                if not connection["veto"]:
                    product = read_weight(formats.weight.quantize_constant(weight)) * source_value
                    terms[target].append(((connection["from"], delay, source), product))
                elif source_value > 0 and weight != 0:
                    vetoed.add(target)
        sums = [accumulate_terms(*pair) for pair in zip(layer["bias"], terms, strict=True)]
        if layer["transfer"] == "softmax":
            sums = [s - max(sums) for s in sums]
        potentials = quantize_vector(formats.potential, f"{name}.potential", tick, sums)
        unquantized = apply_transfer(
            layer["transfer"], potentials, formats.activation, strict=layer.get("strict", False)
        )
        outputs = quantize_vector(formats.activation, f"{name}.output", tick, unquantized)
        off_level = formats.activation.quantize_constant(-1 if layer["transfer"] == "sign" else 0)
        return potentials, [
            off_level if index in vetoed else output for index, output in enumerate(outputs)
        ]

    def accumulate_terms(bias, terms):
        product, accumulator = (
            formats.datapath.get(key, Fraction) for key in ("product", "accumulator")
        )
        partial_sum = accumulator(formats.weight.quantize_constant(bias))
        for _, term in sorted(terms, key=lambda pair: pair[0]):
            partial_sum = accumulator(partial_sum + product(term))
        return partial_sum

    def quantize_vector(quantizer, stream, tick, values):
        return [
            quantizer(v, get_rounding_noise(seed, stream, tick, index))
            for index, v in enumerate(values)
        ]

    ticks, names = range(len(rows)), list(network["layers"])
    outputs = {name: [get_values(name, t) for t in ticks] for name in names}
    return outputs | {f"{n}.potential": [cache[f"{n}.potential", t] for t in ticks] for n in names}
