"""Samples the values of a trained model's signals, for histograms and calibration."""

from dataclasses import replace

import numpy as np

from neurosim.backends.processor import get_unpadded_values
from neurosim.backends.statistics import SignalStatistics
from neurosim.backends.structs import OutputBuffer
from neurosim.common.array_fields import FloatArray
from neurosim.inference.batch_runner import BatchRunner
from neurosim.inference.data_binding import DataBinding
from neurosim.model.model import Model
from neurosim.neurons import forward
from neurosim.preprocessing.splitting import RowSelection
from neurosim.runtime.batch_loop import OutputBinding
from neurosim.training.epoch_driver import EpochDriver
from neurosim.training.setup import TrainingSetup

_SAMPLE_ROW_COUNT = 256


def sample_signals(
    model: Model,
    rows: RowSelection,
    setup: TrainingSetup | None,
    row_count: int = _SAMPLE_ROW_COUNT,
) -> list[tuple[SignalStatistics, FloatArray]]:
    """Runs `model` on a sample of `rows`, and returns each signal's statistics and values.

    With a `setup`, a copy of the model trains on the sample, so that error signals are included.
    """
    sample = rows.subsample_rows(row_count)
    if setup:
        runner = EpochDriver(replace(setup, train=sample), model).runner
    else:
        binding = DataBinding(model)
        input_buffers = binding.create_input_buffers(rows.data)
        runner = BatchRunner(binding, input_buffers, {}, forward, len(sample))
    network = runner.compiled_network
    values, output_bindings = {}, []
    for statistics in network.get_statistics():
        signal = network.processor.entries[statistics.name].signal
        if statistics.signal in ("weight", "bias", "weight_read"):
            values[statistics.name] = get_unpadded_values(signal) * float(signal.format.step)
        else:
            values[statistics.name] = np.zeros((len(sample), signal.width))
            buffer = OutputBuffer(values=values[statistics.name], stride=signal.width)
            output_bindings.append(OutputBinding(signal=signal, buffer=buffer))
    runner.loop.output_bindings = output_bindings
    runner.queue_rows(sample.rows, len(sample))
    while runner.has_pending_rows:
        runner.run_batches()
    return [
        (statistics, values[statistics.name].ravel()) for statistics in network.get_statistics()
    ]
