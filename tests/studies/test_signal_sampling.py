"""The sampling of signal values for histograms."""

import numpy as np

from neurosim.studies.signal_sampling import sample_signals
from neurosim.training.run import create_setup, run_training


def test_sampling_returns_signal_values_and_does_not_modify_the_model():
    setup = create_setup("digits", epochs=15)
    model = run_training(setup, "fixed:s8/4,update_rounding=stochastic").model
    original_state = {name: array.copy() for name, array in model.state.items()}
    samples = sample_signals(model, setup.train, setup)
    assert all(np.array_equal(model.state[name], array) for name, array in original_state.items())
    values_by_name = {statistics.name: values for statistics, values in samples}
    sample = setup.train.subsample_rows(256)
    assert np.array_equal(values_by_name["x.input"], sample.data.inputs[sample.rows].ravel() / 16)
