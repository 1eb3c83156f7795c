"""Repeated inference on fixed rows, since compiling a network takes longer than a frame may."""

from dataclasses import replace

import numpy as np

from neurosim.backends.structs import OutputBuffer, Signal
from neurosim.common.array_fields import FloatArray
from neurosim.inference.evaluation import Evaluation, evaluate_model, interpret_inference
from neurosim.inference.session import InferenceResult
from neurosim.model.model import Model
from neurosim.preprocessing.splitting import RowSelection
from neurosim.runtime.batch_loop import OutputBinding
from neurosim.training.holdout_monitor import HoldoutMonitor


class CachedEvaluator(HoldoutMonitor):
    """Gives the result of `evaluate_model` on `selection`, for successive states of one model.

    Attributes:
        activations: Each layer's outputs in the last evaluation, if `records_hidden` is set, and
            otherwise those of the output layers.
    """

    def __init__(self, model: Model, selection: RowSelection, *, records_hidden: bool = False):
        unweighted_options = model.options.model_copy(update={"class_weight": None})
        super().__init__(replace(model, options=unweighted_options), "test", selection)
        self._selection = selection
        layers, output_names = self._runner.compiled_network.layers, model.network.output_layers
        bindings = []

        def record_signal(signal: Signal) -> FloatArray:
            values = np.empty((len(selection), signal.width))
            buffer = OutputBuffer(values=values, stride=signal.width)
            bindings.append(OutputBinding(signal=signal, buffer=buffer))
            return values

        names = layers if records_hidden else output_names
        self.activations = {name: record_signal(layers[name].output) for name in names}
        self._potentials = [record_signal(layers[name].potential) for name in output_names]
        self._runner.loop.output_bindings = bindings

    def evaluate_state(self, model: Model) -> Evaluation:
        if not model.rule.supervised:  # its network may have weights that are not in its state
            return evaluate_model(model, self._selection)
        loss = self.compute_loss(model.state)
        outputs = np.hstack([self.activations[name] for name in model.network.output_layers])
        result = InferenceResult(outputs, np.hstack(self._potentials), loss, [])
        return interpret_inference(model, self._selection, result)
