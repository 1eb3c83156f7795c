"""Checks, before a run, that a backend's number formats can represent a network."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.fixed import FixedProcessor
from neurosim.backends.formats import Encoding
from neurosim.backends.sizing import count_aligned_sum_bits
from neurosim.backends.spec import Backend
from neurosim.backends.tables import SMOOTH_TRANSFERS, get_half_span_bits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError, suggest_name
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.network.plan import Plan, PlannedConnection, PlannedLayer, PlannedSparseConnection

MAX_SUM_BITS = 127
_CHUNK_SIZE = 2**16  # bounds the temporary arrays for large weight matrices


@dataclass(frozen=True)
class FormatValidationResult:
    warnings: tuple[str, ...] = ()
    saturated_count: int = 0  # weights and biases that were out of range


def validate_formats(
    plan: Plan, backend: Backend, *, saturate: bool = False
) -> FormatValidationResult:
    """Checks a network's weights, biases, sums and transfer functions against the formats.

    Args:
        plan: The network.
        backend: The backend whose formats apply.
        saturate: Count out-of-range weights and biases instead of raising, as studies need.

    Raises:
        InputError: `backend` configures an unknown layer, a weight or bias is out of range, or a
            sum could exceed `MAX_SUM_BITS`.
    """
    names = [*plan.network.inputs, *plan.network.layers]
    if unknown_names := backend.configured_layers - set(names):
        name = min(unknown_names)
        suggestion = suggest_name(name, names)
        raise InputError(f'backend "{backend}" names no layer "{name}"; {suggestion}')
    processor_class = backend.kind.processor
    if not issubclass(processor_class, FixedProcessor):
        max_float = np.finfo(getattr(processor_class, "dtype", float)).max
        for location, _, _, values in iter_parameters(plan):
            if max(-values.min(), values.max()) > max_float:
                raise InputError(f"{location} is too large for {backend}")
        return FormatValidationResult()
    warnings: list[str] = []
    saturated_count = 0
    for layer in plan.layers:
        _check_sum_width(plan, layer, backend)
        _check_binary_weights(plan, layer, backend)
        warnings += _iter_transfer_warnings(layer, backend)
    for location, role, layer_name, values in iter_parameters(plan):
        encoding = backend.encoding(role, layer_name)
        code_range = processor_class.get_weight_limits(backend.device, encoding, layer_name)
        out_of_range, underflow_count = _find_unrepresentable(values, encoding, code_range)
        if out_of_range.any() and not (saturate or backend.clips_constants):
            raise InputError(
                _format_range_error(location, values, out_of_range, role, encoding, code_range)
            )
        saturated_count += int(np.count_nonzero(out_of_range))
        if underflow_count:
            warnings.append(
                f"{location}: {underflow_count} of {values.size} values round to 0 "
                f"in {encoding.format}"
            )
    if saturated_count == 1:
        warnings.append("1 weight or bias is out of range, and was saturated")
    elif saturated_count:
        warnings.append(
            f"{saturated_count} weights and biases are out of range, and were saturated"
        )
    return FormatValidationResult(tuple(warnings), saturated_count)


def find_harmless_overflows(plan: Plan, backend: Backend) -> set[str]:
    """Returns the names of the potentials whose overflow does not affect their layer's output.

    They feed a winner-take-all, or saturate into a threshold or the flat end of a lookup table.
    """
    signal_names = set()
    for layer in plan.layers if backend.is_integer else ():
        encoding, transfer = backend.encoding("potential", layer.name), layer.spec.transfer
        if transfer == "winner":  # the winner is selected from the exact sums
            signal_names.add(f"{layer.name}.potential")
        elif encoding.overflow != "wrap" and encoding.format.signed:
            max_potential = 2.0**encoding.format.integer_bits
            if transfer in THRESHOLD_TRANSFERS or max_potential >= _get_saturation_bound(layer):
                signal_names.add(f"{layer.name}.potential")
    return signal_names


def _get_saturation_bound(layer: PlannedLayer) -> float:
    """Returns the |potential| beyond which the transfer function counts as constant."""
    if layer.spec.transfer in SMOOTH_TRANSFERS:
        return float(2.0 ** get_half_span_bits(layer.spec.transfer, layer.spec.beta or 1.0))
    return 8.0 if layer.spec.transfer == "softmax" else np.inf


def iter_parameters(plan: Plan) -> Iterator[tuple[str, str, str, FloatArray]]:
    """Yields (location in the network file, role, layer name, values) for biases and weights."""
    for layer in plan.layers:
        key = "bias" if layer.spec.threshold is None else "threshold (as a bias)"
        yield f"layers.{layer.name}.{key}", "bias", layer.name, layer.spec.biases
        for dense in layer.incoming:
            if dense.weights is not None:
                location = f"connections[{dense.file_index}].weights"
                yield location, "weight", layer.name, dense.weights
        for sparse in layer.sparse_connections:
            if not sparse.veto:
                location = f"connections[{sparse.file_index}].synapses"
                yield location, "weight", layer.name, sparse.synapses.weights


def _find_unrepresentable(
    values: FloatArray, encoding: Encoding, code_range: tuple[int, int]
) -> tuple[NDArray[np.bool_], int]:
    """Returns a mask of the `values` outside `code_range`, and how many others round to 0."""
    min_code, max_code = code_range
    flat_values, out_of_range, underflow_count = values.reshape(-1), np.empty(values.size, bool), 0
    for start in range(0, len(flat_values), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        codes = encoding.round_constants(flat_values[chunk])
        out_of_range[chunk] = (codes < min_code) | (codes > max_code)
        underflow_count += int(np.count_nonzero((flat_values[chunk] != 0) & (codes == 0)))
    return out_of_range.reshape(values.shape), underflow_count


def _format_range_error(
    location: str,
    values: FloatArray,
    out_of_range: NDArray[np.bool_],
    role: str,
    encoding: Encoding,
    code_range: tuple[int, int],
) -> str:
    """Names the first out-of-range value, and the backend options that would cover all values."""
    index = tuple(np.argwhere(out_of_range)[0])
    if location.endswith(".synapses"):  # synapses are sorted, so `index` is not the file's index
        problem = f"{location} has a weight of {values[index]:g}"
    else:
        problem = f"{location}{''.join(f'[{i}]' for i in index)} is {values[index]:g}"
    low, high = (code * encoding.format.step for code in code_range)
    has_end_stops = code_range != (encoding.min_code, encoding.max_code)
    margin = encoding.format.step * (encoding.overflow == "saturate_symmetric")
    fitted_format = encoding.format.fit_range(float(values.min()) - margin, float(values.max()))
    options = [f"{role}={fitted_format}"] if fitted_format != encoding.format else []
    if has_end_stops or not options:
        options.append(f"stop={np.ceil(np.abs(values).max()):g}")
    limit = "the end stops" if has_end_stops else encoding.format
    return f"{problem}, outside {limit} ({low:g} to {high:.10g}); {','.join(options)} would hold it"


def _check_binary_weights(plan: Plan, layer: PlannedLayer, backend: Backend) -> None:
    if not backend.encoding("weight_read", layer.name).is_binary:
        return
    connections: list[PlannedConnection | PlannedSparseConnection]
    connections = [*layer.incoming, *layer.sparse_connections]
    for planned in connections:
        connection = plan.network.connections[planned.file_index]
        if not planned.veto and (connection.mask is not None or connection.synapses is not None):
            raise InputError(
                f"connections[{planned.file_index}] has absent synapses, but a binary weight_read "
                "has no 0: use ternary weights, weight_read_overflow=saturate_symmetric with s2"
            )


def _check_sum_width(plan: Plan, layer: PlannedLayer, backend: Backend) -> None:
    role = "weight_read" if backend.has_signal("weight_read", layer.name) else "weight"
    weight_format = backend.encoding(role, layer.name).format
    delay_counts = [(dense, 1) for dense in layer.incoming] + [
        (sparse, len(sparse.synapses.distinct_delays))
        for sparse in layer.sparse_connections
        if not sparse.veto
    ]
    products = [
        (
            weight_format,
            backend.encoding(plan.get_source_role(connection), connection.source).format,
            plan.network.get_size(connection.source) * delay_count,
        )
        for connection, delay_count in delay_counts
    ]
    bit_count = count_aligned_sum_bits(products, backend.encoding("bias", layer.name).format)
    if bit_count > MAX_SUM_BITS:
        raise InputError(
            f'the sum in layer "{layer.name}" could need {bit_count} bits once its terms are '
            f"aligned, and the limit is {MAX_SUM_BITS}: bring the binary points of its formats "
            "closer together"
        )


def _iter_transfer_warnings(layer: PlannedLayer, backend: Backend) -> Iterator[str]:
    """Yields a warning for each format that clips the domain or range of the transfer function."""
    transfer = layer.spec.transfer
    activation = backend.encoding("activation", layer.name)
    for level in {"step": [1], "sign": [1, -1]}.get(transfer, []):
        quantized = float(activation.quantize_constants(level)) * activation.format.step
        if quantized != level:
            yield (
                f'layer "{layer.name}": {transfer} outputs {quantized:.10g} instead of {level}, '
                f"which {activation.format} cannot represent"
            )
    potential = backend.encoding("potential", layer.name).format
    bound = _get_saturation_bound(layer) / 2
    if bound < np.inf and (2.0**potential.integer_bits < bound or not potential.signed):
        yield (
            f'layer "{layer.name}": its potential format, {potential}, does not span '
            f"-{bound:g}..{bound:g}, so {transfer} cannot reach its full output range"
        )
