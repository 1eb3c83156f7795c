"""Learning rate schedules, weight decay and class weights."""

import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.utils.class_weight import compute_sample_weight

import neurosim
from neurosim.common.errors import InputError
from neurosim.inference import batch_runner
from neurosim.model.weight_read import restore_weight_registers
from neurosim.runtime.rate_schedule import RateSchedule
from neurosim.training.run import create_setup
from tests.backends.test_exactness import (
    RULES,
    build_network,
    create_uniform_quantizers,
    draw_chain,
    draw_layer_quantizers,
    draw_quantizer,
    draw_rows,
    format_backend,
    run_with_and_without_statistics,
)
from tests.networks import build_chain, get_biases, get_weights
from tests.reference.arithmetic import Q
from tests.reference.learning import ReferenceChain, ReferenceLayer
from tests.reference.optimization import compute_balanced_weights, get_schedule_factor

EXPLICIT_OPTIONS = {"scale": "none", "holdout": 0, "shuffle": False}
ALL_OPTIONS = {
    "rate": 0.25,
    "momentum": 0.5,
    "weight_decay": 2**-7,
    "class_weight": "balanced",
    "schedule": "cosine",
    "schedule_epochs": 6,
}


def train_with_reference(chain, backend, inputs, labels, rule, **options):
    """Trains `chain` and neurosim alike, with an output per class. Returns neurosim's model."""
    setup = create_setup(
        np.array(inputs, float),
        np.array(labels),
        network=build_network(chain),
        seed=chain.seed,
        task="classify",
        **EXPLICIT_OPTIONS | {"loss": "squared"} | RULES[rule][0] | options,
    )
    sampled, result = run_with_and_without_statistics(setup, backend)
    np.testing.assert_equal(dict(sampled.model.state), dict(result.model.state))
    is_bipolar = RULES[rule][0]["rule"] == "adaline"
    classes = sorted(set(labels))
    targets = [[1 if label == k else -is_bipolar for k in classes] for label in labels]
    chain.weight_decay = options.get("weight_decay", 0)
    if options.get("class_weight") == "balanced":
        chain.row_weights = compute_balanced_weights(labels)
    for epoch in range(len(result.losses)):
        factor = get_schedule_factor(
            options.get("schedule", "constant"),
            epoch,
            options["epochs"],
            options.get("schedule_floor", 1 / 16),
        )
        rate, momentum = options["rate"] * factor, options.get("momentum", 0)
        chain.run_training(inputs, targets, rule, rate, options["batch"], 1, momentum)
    return result.model


def assert_same_parameters(model, chain):
    network = restore_weight_registers(model).network
    for layer, connection in zip(chain.layers, network.connections, strict=True):
        assert connection.weights.tolist() == layer.weights
        assert network.layers[layer.name].bias.tolist() == layer.biases


@pytest.mark.exactness
@pytest.mark.parametrize("kind", ["constant", "step", "cosine"])
@pytest.mark.parametrize("floor", [1, 0.75, 0.1, 1 / 16, 2**-40])
@pytest.mark.parametrize("epoch_count", [1, 7, 256, 1000])
def test_schedule_matches_reference(kind, floor, epoch_count):
    epochs = range(epoch_count + 3)
    expected = [get_schedule_factor(kind, epoch, epoch_count, floor) for epoch in epochs]
    assert RateSchedule(kind, epoch_count, floor).compute_factors(epochs).tolist() == expected


def test_step_schedule_halves_at_equal_intervals():
    factors = RateSchedule("step", 10, 1 / 16).compute_factors(range(11))
    assert (1 / factors).tolist() == [1, 1, 2, 2, 4, 4, 8, 8, 16, 16, 16]


@pytest.mark.exactness
@pytest.mark.parametrize(
    ("width_range", "extreme_point", "datapath"),
    [((2, 15), False, False), ((2, 32), True, False), ((6, 16), False, True)],
    ids=["narrow", "any point", "datapaths"],
)
@settings(max_examples=60)
@given(seed=st.integers(0, 2**32 - 1), rule=st.sampled_from(list(RULES)))
def test_training_matches_reference_for_random_formats_and_options(
    width_range, extreme_point, datapath, seed, rule
):
    rng = random.Random(seed)
    hidden = ["relu"] * (rng.randint(0, 1) if RULES[rule][0]["rule"] == "backprop" else 0)
    sizes = [*(rng.choice([1, 4, 9]) for _ in range(len(hidden) + 1)), 3]
    transfers = [name for name in RULES[rule][1] if name not in ("sign", "bipolar", "tanh")]
    chain = draw_chain(
        rng,
        sizes,
        [*hidden, rng.choice(transfers)],
        lambda: draw_layer_quantizers(rng, width_range, extreme_point, datapath),
        draw_quantizer(rng, width_range, extreme_point=extreme_point),
        seed=seed,
        table_bits=8,
        rate_bits=rng.choice([1, 8, 16]),
    )
    model = train_with_reference(
        chain,
        format_backend(chain),
        draw_rows(rng, 7, sizes[0], 2),
        [0, 1, 2, *rng.choices([0, 0, 1], k=4)],
        rule,
        epochs=3,
        rate=rng.choice([0.003, 0.3, 3]),
        batch=rng.choice([1, 2, 7]),
        momentum=rng.choice([0, 0, 0.7]),
        weight_decay=rng.choice([0, 1e-7, 0.003, 0.25, 1]),
        class_weight=rng.choice(["none", "balanced"]),
        schedule=rng.choice(["constant", "step", "cosine"]),
        schedule_floor=rng.choice([0.1, 1e-6]),
    )
    assert_same_parameters(model, chain)


@pytest.mark.exactness
@pytest.mark.parametrize("format_text", ["s16/12", "s16/15", "s24/12", "s32/31"])
@pytest.mark.parametrize("weight_decay", [0, 0.997, 1e-4, 1e-5])
def test_training_matches_reference_at_largest_sums(format_text, weight_decay):
    quantizer = Q(format_text)
    value = float(quantizer.limits[0] * quantizer.step)
    quantizers = dict.fromkeys(("weight", "bias", "potential", "activation", "error"), quantizer)
    layer = ReferenceLayer("layer0", "x", "linear", [[value] * 17] * 2, [0] * 2, quantizers)
    chain = ReferenceChain([layer], quantizer)
    options = {"epochs": 1, "rate": 0.997, "batch": 15, "weight_decay": weight_decay}
    inputs, labels = [[value] * 17] * 100, [1] + [0] * 99
    model = train_with_reference(
        chain, format_backend(chain), inputs, labels, "backprop", class_weight="balanced", **options
    )
    assert_same_parameters(model, chain)


@pytest.mark.exactness
@pytest.mark.parametrize("batch_size", [1, 4])
def test_mark1_decays_the_wiper_reading(batch_size):
    rng = random.Random(0)
    wiper = Q("s6/2", "half_up")
    quantizers = create_uniform_quantizers("s16/12") | {"weight_read": wiper}
    weights = draw_rows(rng, 3, 5, 2)
    layer = ReferenceLayer(
        "y", "x", "linear", weights, [0] * 3, quantizers, learn_bias=False, decays_read_weight=True
    )
    model = train_with_reference(
        ReferenceChain([layer], Q("s16/12")),
        "mark1:s16/12,preset=ideal,positions=64,rounding=half_even,update_rounding=half_even",
        draw_rows(rng, 7, 5, 1),
        [0, 0, 0, 0, 1, 1, 2],
        "backprop",
        **ALL_OPTIONS | {"epochs": 6, "batch": batch_size, "weight_decay": 0.1},
    )
    shafts = model.state["x->y@0/weights"].tolist()
    assert [[Fraction(code, 2**12) for code in row] for row in shafts] == layer.weights


@pytest.mark.parametrize("backend", ["float", "float32"])
def test_weight_decay_converges_to_ridge_regression(backend):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(50, 3))
    targets = inputs @ [1, -2, 0.5] + 3 + rng.normal(size=50)
    network = build_chain(([[0, 0, 0]], {"transfer": "linear"}))
    options = {"rate": 0.3, "batch": 0, "epochs": 300, "weight_decay": 0.2, "backend": backend}
    result = neurosim.train(inputs, targets, network=network, **EXPLICIT_OPTIONS | options)
    expected = Ridge(alpha=0.2 * 50).fit(inputs, targets)
    assert_allclose(get_weights(result), [[expected.coef_]], rtol=1e-5)
    assert_allclose(get_biases(result), [[expected.intercept_]], rtol=1e-5)


def test_class_weights_converge_to_balanced_logistic_regression():
    labels = np.array([0] * 80 + [1] * 20)  # the weights, 0.625 and 2.5, need no rounding
    inputs = np.random.default_rng(0).normal(size=(100, 2)) + labels[:, None]
    network = build_chain(([[0, 0]], {"transfer": "logistic"}))
    options = {"rate": 1, "batch": 0, "epochs": 1000, "class_weight": "balanced"}
    options |= {"weight_decay": 0.01, "loss": "cross-entropy"}
    result = neurosim.train(inputs, labels, network=network, **EXPLICIT_OPTIONS | options)
    expected = LogisticRegression(class_weight="balanced", tol=1e-10).fit(inputs, labels)
    assert_allclose(get_weights(result), [expected.coef_], rtol=1e-5)
    assert_allclose(get_biases(result), [expected.intercept_], rtol=1e-5)
    sample_weights = compute_sample_weight("balanced", labels)
    loss = log_loss(labels, expected.predict_proba(inputs), sample_weight=sample_weights)
    assert result.losses[-1] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("backend", ["float", "fixed:s16/12", "mark1"])
def test_default_rate_learns_a_rare_class_with_class_weights(backend):
    inputs, labels = make_classification(
        16_000, 10, n_informative=5, weights=[0.995], flip_y=0, random_state=11
    )
    options = {"holdout": 0, "class_weight": "balanced", "backend": backend}
    model = neurosim.train(inputs[:4000], labels[:4000], **options).model
    baseline = LogisticRegression(class_weight="balanced").fit(inputs[:4000], labels[:4000])
    actual, expected = (
        balanced_accuracy_score(labels[4000:], np.ravel(predictions))
        for predictions in (
            neurosim.predict(model, inputs[4000:]).predictions,
            baseline.predict(inputs[4000:]),
        )
    )
    assert actual > expected - 0.02


@pytest.mark.parametrize("backend", ["float", "fixed:s16/12"])
def test_weight_decay_applies_to_neurons_that_never_win(backend):
    network = build_chain(([[1, 0]] + [[-2, -2]] * 9, {"transfer": "winner", "soma": "distance"}))
    network["layers"]["y"]["learn_bias"] = False
    options = {"rate": 0.5, "cooling": 1, "epochs": 1, "weight_decay": 0.5, "backend": backend}
    result = neurosim.train(
        np.array([[1.0, 0.0]]), network=network, rule="competitive", scale="none", **options
    )
    assert get_weights(result) == [[[0.75, 0]] + [[-1.5, -1.5]] * 9]


@pytest.mark.exactness
@pytest.mark.parametrize("schedule", ["step", "cosine"])
@pytest.mark.parametrize("backend", ["float", "fixed:rounding=stochastic", "mark1:preset=worn"])
def test_resumed_training_equals_uninterrupted_training(tmp_path, backend, schedule):
    options = ALL_OPTIONS | {"backend": backend, "schedule": schedule}
    neurosim.train("wine", epochs=3, out=tmp_path / "m.npz", **options)
    resumed = neurosim.train("wine", epochs=5, resume=tmp_path / "m.npz").model
    uninterrupted = neurosim.train("wine", epochs=8, **options).model
    for key, array in uninterrupted.state.items():
        assert (resumed.state[key] == array).all(), key


def test_resuming_a_finished_schedule_keeps_its_final_rate():
    model = neurosim.train("iris", rate=0.5, epochs=4, schedule="cosine").model
    resumed = neurosim.train("iris", resume=model, epochs=2)
    constant = neurosim.train("iris", resume=model, epochs=2, schedule="constant", rate=0.5 / 16)
    assert get_weights(resumed) == get_weights(constant)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("iris", {"weight_decay": -1}, "should be 0, or from"),
        ("iris", {"schedule": "cosine", "schedule_floor": 0}, "should be above 0"),
        ("iris", {"rate": 0.1, "schedule_epochs": 5}, "--schedule-epochs needs --schedule"),
        ("bars", {"rule": "hebb", "schedule": "step"}, "use --cooling and --anneal"),
        ("bars", {"rule": "hebb", "class_weight": "balanced"}, "the task is: unsupervised"),
        ("xor", {"task": "regress", "class_weight": "balanced"}, "needs one target column"),
    ],
)
def test_inapplicable_option_is_rejected(data, options, message):
    with pytest.raises(InputError, match=message):
        neurosim.train(data, epochs=1, **options)


def test_worker_threads_change_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    inputs, labels = rng.random((24 * 64, 512)), rng.random(24 * 64) < 0.2

    def train_with_threads(thread_count):
        monkeypatch.setattr(batch_runner, "get_thread_count", lambda: thread_count)
        options = ALL_OPTIONS | {"hidden": 512, "batch": 64, "epochs": 1, "rate": 0.01}
        return get_weights(neurosim.train(inputs, labels, backend="fixed", holdout=0, **options))

    assert train_with_threads(3) == train_with_threads(1)
