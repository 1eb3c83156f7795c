"""No trained row is scored as a test row."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.preprocessing.splitting import split_rows
from tests.networks import get_weights

FAULTS = Path(__file__).parents[1] / "fixtures" / "faults"
VERSION_1_MODEL = Path(__file__).parents[1] / "fixtures" / "models" / "version1_fixed.npz"
GENERATOR = np.random.default_rng(0)
INPUTS, LABELS = GENERATOR.normal(size=(100, 6)), GENERATOR.integers(2, size=100)


def get_row_set(selection):
    return {tuple(row) for row in selection.data.inputs[selection.rows].tolist()}


def train_briefly(*data, **options):
    return neurosim.train(*data, epochs=1, **options)


def test_resume_on_sorted_file_scores_the_original_test_rows(tmp_path):
    first = train_briefly(FAULTS / "noise.csv", out=tmp_path / "m.npz")
    resumed = neurosim.train(FAULTS / "noise_sorted.csv", resume=tmp_path / "m.npz", epochs=0)
    assert get_row_set(resumed.setup.test) == get_row_set(first.setup.test)
    assert resumed.test.accuracy == first.test.accuracy


@pytest.mark.parametrize(
    "indices", [np.arange(1, 100), np.arange(99), np.arange(100)[::-1], np.arange(200) % 100]
)
def test_resume_on_edited_table_scores_no_trained_row(indices):
    first = train_briefly(INPUTS, LABELS)
    second = train_briefly(INPUTS[indices], LABELS[indices], resume=first.model)
    third = train_briefly(INPUTS, LABELS, resume=second.model)
    trained_rows = get_row_set(first.setup.train)
    for result in (second, third):
        trained_rows |= get_row_set(result.setup.train)
        assert len(get_row_set(result.setup.test)) >= 10
        assert not get_row_set(result.setup.test) & trained_rows


def test_repeated_rows_stay_on_one_side_and_resume_exactly():
    data = np.tile(INPUTS, (3, 1)), np.tile(LABELS, 3)
    first = train_briefly(*data)
    assert len(first.setup.test) == 60
    assert not get_row_set(first.setup.train) & get_row_set(first.setup.test)
    options = {"rate": 0.125, "schedule": "constant"}
    resumed = train_briefly(*data, resume=train_briefly(*data, **options).model)
    assert get_weights(resumed) == get_weights(neurosim.train(*data, epochs=2, **options))


def test_isolated_copy_keeps_the_training_rows_and_is_not_scored():
    result = train_briefly("iris")
    classes = np.unique(result.setup.train.data.targets, return_inverse=True)[1].ravel()
    train_indices, holdout_indices = split_rows(150, 0.2, 0, classes)
    copies = {101, 142}
    assert len(copies & set(holdout_indices)) == 1
    assert set(result.setup.test.rows) == set(holdout_indices) - copies
    assert set(result.setup.train.rows) <= set(train_indices)
    assert "29 to test (and 1 not scored" in str(result)


@pytest.mark.parametrize("input_count", [2, 6])
def test_repeated_truth_table_trains_on_every_case(input_count):
    inputs = np.tile(list(product([0, 1], repeat=input_count)), (10, 1))
    result = train_briefly(inputs, inputs.sum(axis=1) % 2)
    assert len(get_row_set(result.setup.train)) == 2**input_count
    assert f"({len(inputs) // 5} also trained on" in str(result)


def test_test_data_is_scored_without_its_trained_rows(caplog):
    result = train_briefly(INPUTS[:60], LABELS[:60], test=(INPUTS[50:], LABELS[50:]))
    assert result.setup.test.rows.tolist() == list(range(10, 50))
    assert train_briefly(INPUTS, LABELS, test=(INPUTS, LABELS)).test is None
    assert "trained on every row" in caplog.text


def test_truncated_sequence_has_no_test_rows():
    options = {"sequence": True, "task": "regress", "holdout": 0.2}
    model = train_briefly(INPUTS, INPUTS[:, 0], **options).model
    assert train_briefly(INPUTS, INPUTS[:, 0], resume=model).test.rows == 20
    assert train_briefly(INPUTS[:90], INPUTS[:90, 0], resume=model).test.rows == 10
    assert train_briefly(INPUTS[:70], INPUTS[:70, 0], resume=model).test is None


def test_version_1_model_has_a_test_score_only_on_its_own_data(caplog):
    same = train_briefly("iris", resume=VERSION_1_MODEL)
    assert same.test.rows == 29
    data = same.setup.train.data
    assert train_briefly(data.inputs[1:], data.targets[1:], resume=VERSION_1_MODEL).test is None
    assert "does not list its training rows" in caplog.text


def test_version_1_model_detects_reordered_rows():
    model = replace(train_briefly(INPUTS, LABELS, scale="columns").model, trained_rows=None)
    assert train_briefly(INPUTS[::-1], LABELS[::-1], resume=model).test is None


def test_bits_tests_a_model_on_its_untrained_rows():
    trained = train_briefly(FAULTS / "noise.csv")
    result = neurosim.bits(trained.model, FAULTS / "noise_sorted.csv")
    assert get_row_set(result.problem.test[0].rows) == get_row_set(trained.setup.test)
    assert result.run.test.reference == trained.test.accuracy


def test_bits_reports_no_test_rows_if_all_are_trained():
    result = neurosim.bits(train_briefly(INPUTS, LABELS, holdout=0).model, (INPUTS, LABELS))
    assert result.to_json()["test_rows"] == 0
    assert "0 test rows" in str(result) and "test accuracy" not in str(result)
