"""Findings for models that fit their training rows poorly."""

import numpy as np
import pytest

import neurosim

GENERATOR = np.random.default_rng(0)
INPUTS = GENERATOR.normal(size=(1000, 2))
NOISE = GENERATOR.normal(size=1000)


def list_finding_kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize("backend", ["float", "fixed"])
def test_linear_model_of_a_product_underfits(backend):
    targets = INPUTS[:, 0] * INPUTS[:, 1] + INPUTS[:, 0]
    result = neurosim.train(INPUTS, targets, rule="adaline", epochs=20, backend=backend)
    assert 0.3 < result.train.r2 < 0.7
    assert list_finding_kinds(result) == ["underfit"]
    assert "a hidden layer" in str(result)


def test_noisy_targets_are_not_underfitting():
    result = neurosim.train(INPUTS, INPUTS[:, 0] + NOISE, rule="adaline", epochs=20)
    assert 0.3 < result.train.r2 < 0.7
    assert list_finding_kinds(result) == []


def test_unpredictable_targets_and_unlearned_gates_are_reported():
    assert "constant prediction" in str(neurosim.train(INPUTS, NOISE, rule="adaline", epochs=5))
    assert list_finding_kinds(neurosim.train("xor", rule="delta")) == ["underfit"]


def test_missed_minority_class_does_not_read_as_success():
    labels = np.where(np.arange(1000) % 200 == 0, "fault", "ok")
    result = neurosim.train(INPUTS, labels, rule="delta", epochs=5)
    assert (result.test.accuracy, result.test.balanced_accuracy) == (0.995, 0.5)
    assert result.on_test.confusion_matrix.tolist() == [[0, 1], [0, 199]]
    assert list_finding_kinds(result) == ["missed_class"]
    assert '0 of the 4 training rows of class "fault"' in str(result)
    for report in (
        result,
        neurosim.compare(INPUTS, labels, rule="delta", epochs=5, backend="float"),
        neurosim.sweep(INPUTS, labels, rule="delta", epochs=5, seeds=1, workers=1, cache=None),
    ):
        assert "balanced" in str(report) and "50.0%" in str(report)


def test_bits_uses_balanced_accuracy_if_one_class_dominates():
    labels = INPUTS[:, 0] > 2.2
    model = neurosim.train(INPUTS, labels, rule="perceptron", epochs=50).model
    result = neurosim.bits(model, (INPUTS, labels))
    assert result.metric == "balanced accuracy"
    quantized = neurosim.predict(model, (INPUTS, labels), backend=result.run.backend)
    assert quantized.score.balanced_accuracy > 0.8
