"""Searches for a latency, or for a setting of the design, under which a failing trace matches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

from neurosim.backends.formats import MAX_UNSTORED_WIDTH, OVERFLOW_MODES, ROUNDING_MODES
from neurosim.backends.spec import DATAPATH_ROLES
from neurosim.backends.vendor_types import CONSTANT_ROLES
from neurosim.common.errors import InputError
from neurosim.hardware.design import CodeArray, Design
from neurosim.hardware.vectors.golden import Stimulus, record_golden_vectors
from neurosim.hardware.verification.mismatches import (
    ObservedCodes,
    find_first_mismatch,
    list_observed_probes,
)
from neurosim.hardware.verification.signal_mapping import SampledTrace, SignalMapping
from neurosim.model.options import format_flag

_LATENCY_SEARCH_RADIUS = 16  # in clock cycles
_DELAY_SEARCH_RADIUS = 32  # in steps

type _BackendOverrides = dict[str, str]
type _OptionOverrides = dict[str, float]  # of the model's training options


@dataclass(frozen=True)
class _Candidate:
    """A change to a design. It prints in the syntax of `--backend` and of the other options."""

    backend: _BackendOverrides = field(default_factory=dict)
    options: _OptionOverrides = field(default_factory=dict)

    def apply_to(self, design: Design) -> Design:
        backend, model = design.backend.with_options(self.backend), design.model
        if model:
            options = model.options.model_copy(update=self.options)
            model = replace(model, backend=backend, options=options)
        return replace(design, backend=backend, model=model)

    def __str__(self) -> str:
        backend = ",".join(f"{key}={value}" for key, value in self.backend.items())
        flags = " ".join(f"{format_flag(key)} {value}" for key, value in self.options.items())
        return " and ".join(filter(None, (backend, flags)))


def find_matching_latencies(
    golden: Mapping[str, CodeArray],
    trace: SampledTrace,
    observed: ObservedCodes,
    step_count: int,
    mismatched: SignalMapping,
) -> list[str]:
    """Returns the `--latency` option under which the trace matches, if there is one."""
    center, radius = trace.timing.latency, _LATENCY_SEARCH_RADIUS
    for latency in range(max(center - radius, 0), center + radius + 1):
        # Most latencies already fail on the word that is known to differ.
        if find_first_mismatch(golden, {mismatched: trace.get_codes(mismatched, latency)}):
            continue
        shifted = {mapping: trace.get_codes(mapping, latency) for mapping in observed}
        covers_most_steps = min(map(len, shifted.values())) > step_count // 2
        if covers_most_steps and not find_first_mismatch(golden, shifted):
            return [f"--latency {latency}"]
    return []


def find_matching_settings(
    design: Design, stimulus: Stimulus, observed: ObservedCodes, mismatch_step: int
) -> list[str]:
    """Returns the simplest changes to `design` under which the whole trace matches."""
    probes = list_observed_probes(observed)

    def matches_trace(candidate: _Candidate) -> bool:
        try:
            changed = candidate.apply_to(design)
            # Most candidates fail by `mismatch_step`, so run those steps first.
            return not any(
                find_first_mismatch(record_golden_vectors(changed, steps, probes), observed)
                for steps in (stimulus.take_first_steps(mismatch_step + 1), stimulus)
            )
        except InputError:  # a mode is invalid for its key, or a weight does not fit its format
            return False

    for candidates in _iter_candidate_groups(design, len(stimulus)):
        if matches := list(filter(matches_trace, candidates)):
            return list(map(str, matches))
    return []


def _iter_candidate_groups(design: Design, step_count: int) -> Iterator[list[_Candidate]]:
    """Yields single changes, and then pairs of changes."""
    global_modes, signal_modes, *mode_pairs = _iter_mode_groups(design)
    delays, rates = _list_delays(design, step_count), _list_rates(design)
    yield [_Candidate(modes) for modes in global_modes]
    yield [_Candidate(options=options) for options in delays + rates]
    for group in (signal_modes, _list_product_truncations(design), *mode_pairs):
        yield [_Candidate(overrides) for overrides in group]
    yield [_Candidate(options=delay | rate) for delay in delays for rate in rates] + [
        _Candidate({"rounding": "floor"}, options) for options in delays + rates
    ]


def _list_delays(design: Design, step_count: int) -> list[_OptionOverrides]:
    """Excludes delays above half of `step_count`, which would match a design that never learns."""
    delays = range(min(design.update_delay + _DELAY_SEARCH_RADIUS, step_count // 2) + 1)
    return [
        {"update_delay": delay}
        for delay in delays[max(design.update_delay - _DELAY_SEARCH_RADIUS, 0) :]
        if design.learns and delay != design.update_delay
    ]


def _list_rates(design: Design) -> list[_OptionOverrides]:
    rate = design.model.options.rate if design.model and design.learns else None
    return [{"rate": rate / 2}, {"rate": rate * 2}] if rate else []


def _list_product_truncations(design: Design) -> list[_BackendOverrides]:
    """Returns `product` formats that drop low bits of some product, and that have no overflow."""
    exact_formats = [
        (weight.width + source.width, weight.fraction_bits + source.fraction_bits)
        for layer in design.layers
        for weight in [design.get_encoding("weight", layer).format]
        for source in (connection.source.encoding.format for connection in layer.connections)
    ]
    integer_bits = max(width - fraction_bits for width, fraction_bits in exact_formats)
    exact_fraction_bits = max(fraction_bits for _, fraction_bits in exact_formats)
    formats = [
        f"s{min(integer_bits + fraction_bits, MAX_UNSTORED_WIDTH)}/{fraction_bits}"
        for fraction_bits in range(exact_fraction_bits)
    ]
    return [
        {"product": format, "product_rounding": mode}
        for format, mode in product(formats, ("floor", "toward_zero"))
    ]


def _iter_mode_groups(design: Design) -> Iterator[list[_BackendOverrides]]:
    """Yields one global mode, one signal's mode, two global modes, then an HLS type's modes."""
    roles = ["input", "potential", "activation", *(["error"] if design.learns else [])]
    for role in DATAPATH_ROLES:
        if any(design.backend.has_signal(role, layer.name) for layer in design.layers):
            roles.append(role)
    signal_keys = [f"{role}_{kind}" for role in roles for kind in ("rounding", "overflow")]
    signal_keys += [f"{role}_constant_rounding" for role in CONSTANT_ROLES]
    key_pairs = [("rounding", "overflow"), ("rounding", "constant_rounding")]
    if design.learns:
        signal_keys += ["update_rounding", "weight_overflow"]
        key_pairs.append(("rounding", "update_rounding"))
    constants = _list_overrides("constant_rounding")
    yield _list_overrides("rounding") + _list_overrides("overflow") + constants
    yield [overrides for key in signal_keys for overrides in _list_overrides(key)]
    yield [overrides for keys in key_pairs for overrides in _list_overrides(*keys)]
    yield [
        item | {"rounding": item["constant_rounding"]} | overflow
        for item in constants
        for overflow in _list_overrides("overflow")
    ]


def _list_overrides(*keys: str) -> list[_BackendOverrides]:
    """Returns every combination of modes for `keys`."""
    choices = [ROUNDING_MODES if key.endswith("rounding") else OVERFLOW_MODES for key in keys]
    return [dict(zip(keys, modes, strict=True)) for modes in product(*choices)]
