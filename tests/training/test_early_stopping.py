"""`--validation`, `--stall-epochs` and the held-out loss curve."""

from fractions import Fraction

import numpy as np
import pytest

import neurosim
from neurosim.common.errors import InputError
from neurosim.model.serialization import load_model, save_model
from neurosim.training.run import create_setup, start_training
from tests.networks import get_biases, get_weights

BACKENDS = ["float", "fixed:s16/12,update_rounding=stochastic", "mark1:preset=worn"]
_generator = np.random.default_rng(0)
_inputs = _generator.normal(size=(120, 12))
NOISY_TABLE = _inputs, (_inputs[:, 0] + _generator.normal(size=120) > 0).astype(int)
OVERFITTING = {"validation": 0.3, "rate": 0.25, "seed": 1, "transfer": "relu"}


def get_parameters(result):
    return get_weights(result), get_biases(result)


def quantize_fraction(value):
    """Rounds to the s16/12 grid. `round` on a `Fraction` breaks ties to even."""
    return Fraction(round(value * 4096), 4096)


@pytest.mark.exactness
def test_early_stopping_matches_exact_fraction_lms():
    generator = np.random.default_rng(3)
    inputs = generator.integers(-16, 17, (20, 6)) / 16
    targets = inputs[:, 0] + generator.integers(-16, 17, 20) / 16
    options = {"rule": "adaline", "scale": "none", "init": "zeros", "shuffle": False, "holdout": 0}
    options |= {"rate": 2**-5, "validation": 0.5, "epochs": 60, "stall_epochs": 3}
    result = neurosim.train(inputs, targets, backend="fixed:s16/12", **options)

    rows = [[*map(Fraction, row), Fraction(1)] for row in inputs]
    weights = [Fraction(0)] * 7

    def compute_error(index):
        potential = sum(w * x for w, x in zip(weights, rows[index], strict=True))
        return Fraction(targets[index]) - quantize_fraction(potential)

    losses, history = [], []
    while not losses or len(losses) - 1 - losses.index(min(losses)) < 3:
        for index in result.setup.train.rows if losses else ():
            step = compute_error(index) / 32
            weights = [
                w + quantize_fraction(step * x) for w, x in zip(weights, rows[index], strict=True)
            ]
        losses.append(sum(compute_error(i) ** 2 for i in result.setup.validation.rows) / 20)
        history.append(weights)
    best_epoch = losses.index(min(losses))
    assert 0 < best_epoch == result.best_epoch == len(result.losses) - 3
    assert result.holdout_curve.losses.tolist() == [float(loss) for loss in losses[1:]]
    network = result.model.network
    assert [*network.connections[0].weights[0], *network.layers["y"].bias] == history[best_epoch]


@pytest.mark.parametrize("backend", BACKENDS)
def test_model_has_weights_of_best_epoch(backend):
    result = neurosim.train(NOISY_TABLE, backend=backend, epochs=60, **OVERFITTING)
    curve, setup = result.holdout_curve, result.setup
    assert (curve.name, curve.epochs.tolist()) == ("validation", list(range(1, 61)))
    assert result.best_epoch == curve.epochs[curve.losses.argmin()] < 50
    shorter = neurosim.train(NOISY_TABLE, backend=backend, epochs=result.best_epoch, **OVERFITTING)
    assert get_parameters(result) == get_parameters(shorter)
    validation_data = setup.train.data.select_rows(setup.validation.rows)
    loss = neurosim.predict(result.model, validation_data).score.loss
    assert loss == pytest.approx(curve.losses.min(), rel=1e-12)
    all_rows = np.concatenate([setup.train.rows, setup.validation.rows, setup.test.rows])
    assert sorted(all_rows) == list(range(120))


@pytest.mark.exactness
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("first_epoch_count", [1, 50])  # before and after the best epoch
def test_resumed_run_equals_uninterrupted_run(tmp_path, backend, first_epoch_count):
    options, path = OVERFITTING | {"backend": backend, "momentum": 0.25}, tmp_path / "m.npz"
    neurosim.train(NOISY_TABLE, epochs=first_epoch_count, out=path, **options)
    resumed = neurosim.train(NOISY_TABLE, resume=path, epochs=60 - first_epoch_count)
    uninterrupted = neurosim.train(NOISY_TABLE, epochs=60, **options)
    assert 1 < resumed.best_epoch == uninterrupted.best_epoch < 50
    assert resumed.losses.tolist() == uninterrupted.losses[first_epoch_count:].tolist()
    np.testing.assert_equal(dict(resumed.model.state), dict(uninterrupted.model.state))


def test_checkpoint_stalls_at_same_epoch_and_explicit_epochs_all_run(tmp_path):
    uninterrupted = neurosim.train(NOISY_TABLE, backend="fixed", **OVERFITTING)
    options, stop_epoch = uninterrupted.model.options, len(uninterrupted.losses)
    assert stop_epoch == uninterrupted.best_epoch + options.epochs // 4 < options.epochs
    driver, _ = start_training(create_setup(NOISY_TABLE, **OVERFITTING), "fixed")
    while driver.epoch_count < stop_epoch - 5:
        driver.run_batches(3)
    save_model(driver.build_model(finished=False), tmp_path / "checkpoint.npz")
    checkpoint = load_model(tmp_path / "checkpoint.npz")
    resumed = neurosim.train(NOISY_TABLE, resume=checkpoint)
    assert resumed.model.progress == uninterrupted.model.progress
    assert get_parameters(resumed) == get_parameters(uninterrupted)
    assert len(neurosim.train(NOISY_TABLE, resume=checkpoint, epochs=20).losses) == 20


@pytest.mark.parametrize("backend", BACKENDS)
def test_test_curve_equals_scores_of_shorter_runs(backend):
    result = neurosim.train("iris", backend=backend, epochs=300)
    curve = result.holdout_curve
    assert (curve.name, result.best_epoch) == ("test", None)
    assert curve.epochs[:32].tolist() == list(range(1, 33)) and len(curve.epochs) < 100
    assert (curve.epochs[-1], curve.losses[-1]) == (300, pytest.approx(result.test.loss))
    assert curve.losses[6] == pytest.approx(
        neurosim.train("iris", backend=backend, epochs=7).test.loss
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("iris", {"stall_epochs": 3}, "--stall-epochs needs validation rows"),
        ("iris", {"rule": "hebb", "validation": 0.2}, "--validation needs targets"),
        ("xor", {"validation": 0.9}, "--validation 0.9 cannot split 4 rows"),
        ("iris", {"validation": 1}, "validation"),
    ],
)
def test_invalid_validation_options_are_rejected(data, options, message):
    with pytest.raises(InputError, match=message):
        neurosim.train(data, **options)


def test_validation_fraction_can_be_swept():
    options = {"epochs": 60, "rate": 0.25, "backend": "fixed", "workers": 1, "cache": None}
    result = neurosim.sweep(NOISY_TABLE, vary={"validation": [0, 0.3]}, seeds=1, **options)
    best_epochs = [outcome.repeat_first_run().best_epoch for outcome in result.outcomes]
    assert best_epochs[0] is None and best_epochs[1] < 60
