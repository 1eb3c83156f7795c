"""Maps the simulator's structs to the signals, values and parameters of an operation graph."""

from neurosim.backends import structs
from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.formats import Encoding
from neurosim.backends.kernels import competition, lookups, transfer_functions
from neurosim.backends.processor import SignalEntry, get_unpadded_values
from neurosim.backends.tables import LookupTable
from neurosim.hardware.design import Design, HardwareConnection, HardwareLayer, HardwareSource
from neurosim.hardware.identifiers import make_unique_name, quote_for_comment, sanitize_name
from neurosim.hardware.ir.expressions import get_minimal_format
from neurosim.hardware.ir.graph import (
    Parameter,
    Signal,
    Taps,
    TransferFunction,
    TransferKind,
    Value,
)
from neurosim.neurons import ConnectionState
from neurosim.runtime.compiled_network import CompiledNetwork

_TRANSFER_KINDS: dict[Kernel, TransferKind] = {
    transfer_functions.apply_threshold: "threshold",
    transfer_functions.apply_linear: "linear",
    transfer_functions.apply_rectifier: "rectifier",
    lookups.apply_lookup_table: "table",
    lookups.apply_integer_softmax: "softmax",
    competition.select_winner: "winner",
}


class SymbolTable:
    """The symbols for the structs of `compiled`, whose connections it merges as `design` does."""

    def __init__(self, design: Design, compiled: CompiledNetwork) -> None:
        self.design, self._compiled = design, compiled
        self._entries = {
            entry.signal.address: (name, entry)
            for name, entry in compiled.processor.entries.items()
        }
        self._owners = {source.name: source for source in (*design.inputs, *design.layers)}
        self._identifiers: set[str] = set()
        # The keys are the addresses of structs.
        self._signals: dict[int, Signal] = {}
        self._functions: dict[int, TransferFunction] = {}
        self.parameters: dict[int, Parameter] = {}
        self.taps: dict[int, Value] = {}
        self.inputs = [
            self.make_signal(f"{source.name}.input", source, "input", source.size, source.encoding)
            for source in design.inputs
        ]
        for signal in self.inputs:
            if struct := compiled.signals.get(signal.owner.name):  # a sequence may have only taps
                self._signals[struct.address] = signal
        for layer in design.layers:
            state = compiled.layers[layer.name]
            self.get_function(state.transfer_function, layer.spec.transfer)
            state.incoming = [self._merge_delays(layer, c) for c in layer.connections if not c.veto]
            state.vetoes = [self._merge_delays(layer, c) for c in layer.connections if c.veto]
            self.get_parameter(state.bias)
            for struct in (state.potential, state.output, state.target, state.delta):
                if struct:  # reserves their identifiers before a rule's own signals take any
                    self.get_signal(struct)

    def make_signal(
        self, name: str, owner: HardwareSource, role: str, size: int, encoding: Encoding | None
    ) -> Signal:
        return Signal(name, self._make_identifier(owner, role), owner, role, size, encoding)

    def get_signal(self, struct: structs.Signal) -> Signal:
        """An unregistered struct, which is a row sum or an integer constant, has no encoding."""
        if struct.address not in self._signals:
            if struct.address in self._entries:
                name, entry = self._entries[struct.address]
                owner, role = self._get_owner(entry), _get_role(name)
                signal = self.make_signal(name, owner, role, struct.width, entry.encoding)
            else:
                signal = self.make_signal("", self.design.outputs[0], "total", struct.width, None)
            self._signals[struct.address] = signal
        return self._signals[struct.address]

    def get_parameter(self, weights: structs.Weights) -> Parameter:
        """Returns the symbol for a connection's weights, a bias, or a rule's own weights."""
        if weights.address not in self.parameters:
            name, entry = self._entries[weights.held.address]
            owner, role = self._get_owner(entry), _get_role(name)
            comment = f"{role} of {quote_for_comment(owner.name)}"
            self._add_parameter(weights, self._make_identifier(owner, role), comment)
        return self.parameters[weights.address]

    def get_function(self, struct: structs.TransferFunction, name: str = "f") -> TransferFunction:
        if struct.address not in self._functions:
            kind, table = _TRANSFER_KINDS[struct.apply.kernel], None  # type: ignore[attr-defined]
            if kind in ("table", "softmax"):
                entries = struct.table_entries if kind == "table" else struct.exponentials
                table = LookupTable(
                    entries.astype("int64"), struct.first_index, struct.cell_fraction_bits
                )
            self._functions[struct.address] = TransferFunction(
                name=name,
                kind=kind,
                on_code=int(struct.on_code),
                off_code=int(struct.off_code),
                strict=struct.strict,
                capped=struct.capped,
                table=table,
                gain=(int(struct.gain), struct.gain_fraction_bits),
                is_unipolar=bool(struct.linear_coefficient),
            )
        return self._functions[struct.address]

    def _get_owner(self, entry: SignalEntry) -> HardwareSource:
        return self._owners.get(entry.layer, self.design.outputs[0])

    def _make_identifier(self, owner: HardwareSource | HardwareConnection, role: str) -> str:
        identifier = make_unique_name(f"{owner.identifier}_{role}", self._identifiers)
        self._identifiers.add(identifier)
        return identifier

    def _add_parameter(self, weights: structs.Weights, identifier: str, comment: str) -> Parameter:
        name, entry = self._entries[weights.held.address]
        assert entry.encoding
        is_vector = entry.role == "bias" and weights.height == 1
        shape = (weights.width,) if is_vector else (weights.height, weights.width)
        read_entry = self._compiled.processor.entries.get(f"{name}.read")
        velocity = entry.state.get("velocity")
        parameter = self.parameters[weights.address] = Parameter(
            name=name,
            identifier=identifier,
            owner=self._get_owner(entry),
            role="bias" if is_vector else "weights",
            comment=comment,
            codes=get_unpadded_values(weights.held).astype("int64").reshape(shape),
            encoding=entry.encoding,
            read_encoding=read_entry.encoding if read_entry else None,
            velocity=None if velocity is None else velocity.reshape(shape).copy(),
        )
        return parameter

    def _merge_delays(
        self, layer: HardwareLayer, connection: HardwareConnection
    ) -> ConnectionState:
        """Returns a state that stands for all delays of `connection`."""
        state, source = self._compiled.connections[connection.name], connection.source
        role = "vetoes" if connection.veto else "weights"
        identifier = self._make_identifier(connection, role)
        endpoints = f"{quote_for_comment(source.name)} to {quote_for_comment(layer.name)}"
        comment = f"{role} from {endpoints}, a row per neuron"
        if connection.veto:
            encoding = Encoding(get_minimal_format(0, 1, 0))
            self.parameters[state.weights.address] = Parameter(
                connection.name, identifier, layer, role, comment, connection.codes, encoding
            )
        else:
            parameter = self._add_parameter(state.weights, identifier, comment)
            if self.design.model is None:
                parameter.codes = connection.codes
        is_input = source.name in self.design.network.inputs
        if connection.delays == (0,):
            if is_input:
                self._signals[state.source.address] = self.inputs[self.design.inputs.index(source)]
            return state
        if self.design.model is None:  # a circuit has a state per delay, all with one source
            allocate_signal = self._compiled.processor.allocate_signal
            state.source = allocate_signal(structs.Signal, 1, connection.fan_in)
        if state.source.address not in self.taps:
            role, identifier = "input" if is_input else "output", f"{connection.identifier}_taps"
            signal = Signal("", identifier, source, role, connection.fan_in, source.encoding)
            self.taps[state.source.address] = Value(signal, Taps(connection.delays), identifier)
        return state


def _get_role(name: str) -> str:
    role = sanitize_name(name.rpartition(".")[2])
    return "derivative" if role == "slope" else role
