"""Backprop's defaults on sampled data, and their interaction with stated options."""

import numpy as np
import pytest
from sklearn import datasets

import neurosim
from neurosim.training.run import create_setup
from tests.networks import get_weights

BACKENDS = ["float", "fixed:s16/12", "mark1"]


def resolve_options(data="wine", **options):
    return create_setup(data, **options).initial_model.options


def make_product():
    inputs = np.random.default_rng(0).normal(size=(1000, 2))
    return inputs, inputs.prod(axis=1)


def make_correlated_columns():
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(500, 2))
    return factors @ generator.normal(size=(2, 100)), factors[:, 0] + factors[:, 1] / 2


def make_log_normal_sum():
    inputs = np.random.default_rng(0).lognormal(size=(1000, 3))
    return inputs, inputs.sum(axis=1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("data", "min_score"),
    [
        pytest.param(datasets.make_hastie_10_2(2000, random_state=7), 0.88, id="sphere"),
        pytest.param(make_product(), 0.95, id="product"),
        pytest.param(make_correlated_columns(), 0.9, id="correlated columns"),
        pytest.param(make_log_normal_sum(), 0.95, id="heavy tails"),
        pytest.param(datasets.make_regression(1000, 200, random_state=7), 0.9, id="200 columns"),
        pytest.param("digits", 0.96, id="images"),
    ],
)
def test_defaults_learn(data, min_score, backend):
    assert neurosim.train(data, backend=backend).test.headline[1] > min_score


def test_outlier_cell_does_not_reduce_accuracy():
    inputs = np.random.default_rng(0).normal(size=(500, 2))
    labels = inputs.sum(axis=1) > 0
    inputs[create_setup(inputs, labels).train.rows[0], 0] = 1e6
    result = neurosim.train(inputs, labels, backend="fixed")
    assert result.test.accuracy > 0.95
    assert not any(signal.overflows for signal in result.statistics if signal.signal == "input")


def test_deep_classifier_learns_in_default_format():
    table = datasets.load_digits(return_X_y=True)
    assert neurosim.train(table, hidden="32,32,32", backend="fixed").test.accuracy > 0.95


def test_image_classifier_learns_in_eight_bits():
    backend = "fixed:s8/4,update_rounding=stochastic"
    assert neurosim.train("digits", backend=backend).test.accuracy > 0.96


def test_few_rows_fit_a_curve():
    inputs = np.linspace(0, 4 * np.pi, 50)
    assert neurosim.train(inputs, np.sin(inputs)).test.r2 > 0.95


def test_linear_model_recovers_coefficients():
    inputs = np.random.default_rng(0).normal(size=(50, 2))
    model = neurosim.train(inputs, inputs @ [2.0, -3.0] + 0.5, hidden=0).model
    assert neurosim.predict(model, np.eye(2)).predictions == pytest.approx([2.5, -2.5], abs=1e-6)


@pytest.mark.parametrize("stated", [{"rate": 0.03}, {"epochs": 7}])
def test_stated_rate_or_epochs_brings_no_decay(stated):
    options = resolve_options(**stated)
    assert not (options.has_schedule or options.weight_decay or options.validation)
    assert stated.items() <= options.model_dump().items()


@pytest.mark.parametrize(
    "stated", [{"schedule": "constant"}, {"schedule": "step"}, {"weight_decay": 0}]
)
def test_stated_option_replaces_only_its_own_default(stated):
    expected = {"schedule": "cosine", "weight_decay": 2**-6} | stated  # 0.6 * sqrt(13) / 142 rows
    assert expected.items() <= resolve_options(**stated).model_dump().items()


@pytest.mark.parametrize("data", ["wine", "diabetes"])
def test_stating_resolved_defaults_changes_no_bit(data):
    default = neurosim.train(data, backend="fixed")
    options = default.model.options.model_dump(exclude_none=True)
    stated = neurosim.train(data, backend="fixed", hidden=32, transfer="relu", **options)
    assert get_weights(stated) == get_weights(default)


def test_new_rate_on_resume_is_constant():
    model = neurosim.train("wine", backend="fixed").model
    resumed = neurosim.train("wine", resume=model, rate=0.03, epochs=3)
    constant = neurosim.train("wine", resume=model, rate=0.03, epochs=3, schedule="constant")
    assert get_weights(resumed) == get_weights(constant)
    same_rate = str(model.options.rate)
    assert resolve_options(resume=model, rate=same_rate).schedule == "cosine"
