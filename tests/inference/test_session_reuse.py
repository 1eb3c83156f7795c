"""Repeated inference with one model gives what a newly built network gives."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import neurosim
from neurosim.inference import session_pool

GENERATOR = np.random.default_rng(0)
INPUTS = GENERATOR.uniform(0, 1, (200, 5))
LABELS = (INPUTS @ [1, 2, -1, 0.5, 1]).astype(int).clip(0, 2)
STOCHASTIC = "fixed:s12/8,rounding=stochastic"


def train_model(backend="fixed:s16/12", inputs=INPUTS):
    options = {"hidden": 6, "epochs": 2, "holdout": 0, "scale": "none", "rate": 0.01}
    return neurosim.train(inputs, LABELS, backend=backend, **options).model


def summarize_prediction(result):
    return result.to_json(), list(result.statistics), result.clipped_count


@pytest.mark.parametrize("backend", ["float", STOCHASTIC, "fixed:s12/8,weight_read=s4/2", "mark1"])
def test_no_call_depends_on_an_earlier_one(backend):
    model = train_model(backend)
    calls = [INPUTS[0], INPUTS[:9] * 100, INPUTS[:3], INPUTS[0] * -50, (INPUTS, LABELS), INPUTS[1]]
    calls += [INPUTS[:5].astype(np.float32), INPUTS[:64], INPUTS, np.ones(5, np.uint8), INPUTS[:2]]
    results = [neurosim.predict(model, data) for data in calls]  # their statistics are read last
    for result, data in zip(results, calls, strict=True):
        expected = neurosim.predict(replace(model), data)
        assert summarize_prediction(result) == summarize_prediction(expected)


@pytest.mark.parametrize("row_count", [1, 7])
def test_staged_rows_match_rows_that_are_read_in_place(row_count):
    model, rows = train_model(STOCHASTIC), INPUTS[:row_count] * 12
    staged = neurosim.predict(model, rows)
    labelled = neurosim.predict(model, (rows, LABELS[:row_count]))
    assert staged.outputs.tolist() == labelled.outputs.tolist()
    assert staged.statistics == labelled.statistics
    assert staged.clipped_count == np.count_nonzero(rows > 8) > 0
    assert staged.out_of_range_count == labelled.out_of_range_count == row_count


def test_call_after_an_error_succeeds():
    model = train_model()
    expected = neurosim.predict(model, INPUTS[0]).outputs
    with pytest.raises(neurosim.InputError, match="row 1, column 2"):
        neurosim.predict(model, np.array([0, np.nan, 0, 0, 0]))
    assert neurosim.predict(model, INPUTS[0]).outputs.tolist() == expected.tolist()


def test_threads_share_a_model():
    model = train_model()
    with ThreadPoolExecutor(4) as executor:
        results = [*executor.map(lambda row: neurosim.predict(model, row), [*INPUTS] * 5)]
    expected = neurosim.predict(model, INPUTS).outputs.tolist()
    assert [result.outputs[0].tolist() for result in results] == expected * 5


def test_modified_weights_and_layers_take_effect():
    model = copy.deepcopy(train_model("float"))  # whose arrays are writable
    neurosim.predict(model, INPUTS[0])
    model.network.connections[-1].weights[:] = 0
    layer = model.network.layers["y"]
    unweighted = neurosim.predict(model, INPUTS[0]).outputs
    assert unweighted.tolist() == neurosim.predict(replace(model), INPUTS[1]).outputs.tolist()
    bias = np.array([1.0, 2.0, 3.0])
    model.network.layers["y"] = layer.model_copy(update={"transfer": "linear", "bias": bias})
    assert neurosim.predict(model, INPUTS[0]).outputs.tolist() == [[1, 2, 3]]


def test_model_and_prediction_can_be_pickled_after_a_call():
    result = neurosim.predict(train_model(), INPUTS[0])
    restored = pickle.loads(pickle.dumps(result))
    assert summarize_prediction(restored) == summarize_prediction(result)
    assert neurosim.predict(restored.model, INPUTS[0]).outputs.tolist() == result.outputs.tolist()


def test_neither_data_nor_models_nor_old_pools_are_retained():
    model, inputs = train_model(), INPUTS.copy()
    neurosim.predict(model, inputs)
    references = weakref.ref(inputs), weakref.ref(session_pool.get_session_pool(model))
    del inputs
    assert references[0]() is None
    copies = [replace(model) for _ in range(session_pool.MAX_POOL_COUNT)]
    pools = [weakref.ref(session_pool.get_session_pool(each)) for each in copies]
    assert references[1]() is None
    del copies
    gc.collect()
    assert not any(pool() for pool in pools)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_far_rows_are_counted_exactly_in_each_dtype(dtype, caplog):
    inputs = INPUTS * [10.3, 50, 0.1, 3, 200] + [20.1, 100, 0, 0, 0]
    model = train_model("float", inputs)
    width = np.ptp(inputs, axis=0)
    low, high = inputs.min(axis=0) - width, inputs.max(axis=0) + width
    rows = np.tile(inputs[0].astype(dtype), (600, 1))
    for index, (limit, offset) in enumerate((a, b) for a in (low, high) for b in (-1, 0, 1)):
        values = limit.clip(1, 254).astype(dtype) if dtype == np.uint8 else limit.astype(dtype)
        spacing = 1.0 if dtype == np.uint8 else np.abs(np.spacing(values))
        np.fill_diagonal(rows[300 + 5 * index :][:5], values + offset * spacing)
    is_far = (rows < low) | (rows > high)
    assert neurosim.predict(model, rows).out_of_range_count == is_far.any(axis=1).sum() > 0
    row, column = np.argwhere(is_far)[0] + 1
    assert f"In row {row}, column {column} is" in caplog.text


def test_every_byte_is_far_from_a_range_beyond_255():
    model = train_model("float", INPUTS + np.array([1000, 0, 0, 0, 0]))
    rows = np.array([[255, 0, 0, 0, 0], [0, 0, 0, 0, 0]], np.uint8)
    assert neurosim.predict(model, rows).out_of_range_count == 2
