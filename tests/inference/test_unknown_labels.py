"""Checks prediction on labels that were absent from the training data."""

import numpy as np

import neurosim


def test_predict_warns_about_unknown_labels(caplog):
    model = neurosim.train(np.eye(2), ["cat", "dog"], epochs=200).model
    assert neurosim.predict(model, (np.eye(2), ["cat", "Dog"])).score.accuracy == 0.5
    assert 'the model lacks the labels of 1 row, such as "Dog"' in caplog.text
