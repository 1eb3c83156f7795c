"""Builds a design's operation graph, by running the simulator's own kernels on symbolic signals."""

from collections import Counter
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from neurosim.backends.compiler.structs import Struct
from neurosim.data import Dataset
from neurosim.hardware.design import Design
from neurosim.hardware.ir.graph import Graph, LoadInput, LoadTarget, Value
from neurosim.hardware.ir.interpreter import TraceError, run_kernel
from neurosim.hardware.ir.recorder import GraphRecorder
from neurosim.hardware.ir.symbols import SymbolTable
from neurosim.hardware.supported_features import make_learning_error
from neurosim.neurons import forward
from neurosim.preprocessing.splitting import select_all_rows
from neurosim.runtime.compiled_network import CompiledNetwork
from neurosim.training.epoch_driver import EpochDriver
from neurosim.training.setup import TrainingSetup

_GRAPHS: WeakKeyDictionary[Design, Graph] = WeakKeyDictionary()


def trace_design(design: Design) -> Graph:
    """Returns the graph of one step. Raises `InputError` if the rule's step cannot be traced."""
    if design not in _GRAPHS:
        try:
            _GRAPHS[design] = _build_graph(design)
        except TraceError as error:
            assert design.model
            raise make_learning_error(design.model, f"its step {error}") from None
    return _GRAPHS[design]


def create_training_driver(design: Design) -> EpochDriver:
    """Returns the simulator's state at the start of learning. It has no data to run on."""
    assert design.model
    model = replace(design.model, backend=design.backend)
    rows = select_all_rows(Dataset("no data", np.zeros((1, design.input_count)), None))
    return EpochDriver(TrainingSetup(model, model.network, rows, None), model)


def _build_graph(design: Design) -> Graph:
    if design.learns:
        runner = create_training_driver(design).runner
        compiled = runner.compiled_network
    else:
        backend = design.data_binding.backend if design.data_binding else design.backend
        compiled = CompiledNetwork(design.plan, backend, seed=design.seed)
    symbols = SymbolTable(design, compiled)
    recorder, start = GraphRecorder(symbols), 0
    for signal in symbols.inputs:
        recorder.assign_value(signal, LoadInput(start))
        start += signal.size
    inputs = dict(recorder.current_values)
    run_kernel(forward, recorder.handlers, compiled.net)
    graph = Graph(forward=[node for node in recorder.nodes if isinstance(node, Value)])
    values = recorder.current_values
    if design.learns:
        # The step's own forward pass repeats the nodes of inference, so it adds none.
        recorder.current_values = inputs
        _trace_step(design, compiled, runner.loop.rule_state, symbols, recorder)
        final_values = recorder.current_values
        for layer in design.outputs:
            state = compiled.layers[layer.name]
            for signal in map(symbols.get_signal, (state.potential, state.output)):
                if final_values.get(signal) is not values[signal]:
                    raise TraceError(
                        f"does not leave {signal.name!a} as the forward pass computes it: call "
                        "forward(net) before any update, and do not assign that signal afterwards"
                    )
        graph.learning = recorder.nodes[len(graph.forward) :]
        graph.carried = {
            stored: final_values[signal]
            for signal, stored in recorder.stored_values.items()
            if signal in final_values
        }
        graph.parameters = [item for item in symbols.parameters.values() if item.learns]
        graph.rate = recorder.rates.get(compiled.net.rate.address)
        values = final_values | values
    graph.values = {signal.name: value for signal, value in values.items() if signal.name}
    version_counts: Counter[str] = Counter()
    for node in (*recorder.stored_values.values(), *recorder.nodes):
        if isinstance(node, Value):
            node.identifier = node.signal.identifier
            if values.get(node.signal, node) is not node:
                version_counts[node.identifier] += 1
                node.identifier += f"_v{version_counts[node.identifier]}"
    return graph


def _trace_step(
    design: Design,
    compiled: CompiledNetwork,
    rule_state: Struct,
    symbols: SymbolTable,
    recorder: GraphRecorder,
) -> None:
    assert design.model and design.model.options.loss
    start = 0
    for layer in design.target_layers:
        target = symbols.get_signal(compiled.layers[layer.name].target)
        recorder.assign_value(target, LoadTarget(start))
        start += layer.size
    step = design.model.rule.step(design.model.options.loss)
    run_kernel(step, recorder.handlers, compiled.net, rule_state)
    for signal in recorder.pending_terms:
        raise TraceError(
            f"adds to the sums of {signal.name or 'a row sum'!a} and never clears them"
        )
    for signal in recorder.stored_values:
        if design.model.rule.supervised and signal.name in (
            f"{o.name}.target" for o in design.outputs
        ):
            raise TraceError(f"reads {signal.name!a}, but that output depends on nothing trainable")
    if not any(parameter.learns for parameter in symbols.parameters.values()):
        raise TraceError("updates no weight or bias")
