"""Checks what each rule learns against theory, scikit-learn and MiniSom."""

import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from minisom import MiniSom
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.decomposition import PCA

from neurosim import predict, simulate, train
from neurosim.data import load

DIGITS = load_digits().data
on_float_and_fixed = pytest.mark.parametrize("backend", ["float", "fixed:s16/12"])


def get_weights(result, connection_index=0):
    return result.model.network.connections[connection_index].weights


def get_centroids(result):
    return result.model.encoder.inputs.inverse_transform(get_weights(result))


def compute_distances(rows, points):
    return np.linalg.norm(rows[:, None] - points, axis=2)


@on_float_and_fixed
@pytest.mark.parametrize("rows", [DIGITS, load_iris().data], ids=["digits", "iris"])
def test_hebb_finds_first_principal_component(rows, backend):
    result = train(rows, rule="hebb", backend=backend)
    (w,), (exact,) = get_weights(result), PCA(1).fit(rows).components_
    cosine = abs(w @ exact) / np.linalg.norm(w)
    assert cosine > 0.99
    assert np.linalg.norm(w) == pytest.approx(1, abs=0.03)
    assert result.train.headline == ("cosine", pytest.approx(cosine))


def test_plain_hebb_grows_as_a_power_iteration_where_oja_stays_normalized():
    rows = load_iris().data - load_iris().data.mean(axis=0)
    options = {"scale": "none", "init": "glorot", "batch": "full", "rate": 0.1}
    initial, plain = (train(rows, rule="plain-hebb", epochs=n, **options) for n in (0, 40))
    growth = np.linalg.matrix_power(np.eye(4) + 0.1 * rows.T @ rows / len(rows), 40)
    np.testing.assert_allclose(get_weights(plain), get_weights(initial) @ growth)
    assert plain.train.measures["length"] > 1000 and plain.train.measures["cosine"] > 0.999
    oja = train(rows, rule="hebb", epochs=200, **options)
    assert oja.train.measures["length"] == pytest.approx(1, abs=0.01)


@on_float_and_fixed
def test_hebb_units_find_successive_components(backend):
    result, exact = train(DIGITS, rule="hebb", units=3, backend=backend), PCA(3).fit(DIGITS)
    projections = predict(result.model, DIGITS).predictions
    for actual, expected in zip(projections.T, exact.transform(DIGITS).T, strict=True):
        assert abs(np.corrcoef(actual, expected)[0, 1]) > 0.98
    explained = exact.explained_variance_ratio_.sum()
    assert result.train.measures["explained"] == pytest.approx(explained, abs=0.01)


@on_float_and_fixed
@pytest.mark.parametrize("seed", range(4))
def test_competitive_matches_k_means(seed, backend):
    rows = make_blobs(600, 3, centers=7, cluster_std=0.5, random_state=seed)[0] + 100
    result = train(rows, rule="competitive", units=7, seed=seed, backend=backend)
    distances = compute_distances(rows, get_centroids(result))
    error = np.mean(distances.min(axis=1) ** 2)
    assert error < 1.1 * KMeans(7, n_init=5, random_state=0).fit(rows).inertia_ / len(rows)
    assert result.train.measures["distortion"] == pytest.approx(error, rel=1e-3)
    assert np.mean(predict(result.model, rows).predictions == distances.argmin(axis=1)) > 0.995


@on_float_and_fixed
@pytest.mark.parametrize("seed", range(3))
def test_bcm_responds_to_one_pattern(seed, backend):
    result = train("patterns", rule="bcm", seed=seed, backend=backend)
    *others, selected = np.sort(predict(result.model, "patterns").predictions)
    assert selected == pytest.approx(1, abs=0.3)
    assert np.abs(others).max() < 0.03
    assert result.train.measures["selectivity"] > 0.98


@on_float_and_fixed
def test_kohonen_chain_becomes_monotonic(backend):
    rows = np.random.default_rng(0).random((500, 1))
    before, after = (
        np.diff(
            get_weights(train(rows, rule="kohonen", grid="1x20", epochs=epochs, backend=backend))[
                :, 0
            ]
        )
        for epochs in (0, 20)
    )
    assert abs(np.sign(before).sum()) < 10
    assert abs(np.sign(after).sum()) == 19


@on_float_and_fixed
def test_kohonen_grid_has_no_folds(backend):
    rows = np.random.default_rng(0).random((2000, 2))
    mesh = get_weights(train(rows, rule="kohonen", epochs=10, backend=backend)).reshape(10, 10, 2)
    edges = np.stack([np.diff(mesh, axis=0)[:, 1:], np.diff(mesh, axis=1)[1:]], axis=-1)
    assert abs(np.sign(np.linalg.det(edges)).sum()) == 81  # all grid cells have one orientation


@pytest.fixture(scope="module")
def som():
    som = MiniSom(10, 10, 64, random_seed=0)
    som.random_weights_init(DIGITS)
    som.train(DIGITS, 10 * len(DIGITS), random_order=True)
    return som


@on_float_and_fixed
def test_kohonen_quantization_error_matches_minisom(som, backend):
    result = train("digits", rule="kohonen", epochs=10, backend=backend)
    assert compute_distances(DIGITS, get_centroids(result)).min(axis=1).mean() == pytest.approx(
        som.quantization_error(DIGITS), rel=0.05
    )
    scorer, measures = MiniSom(10, 10, 64), result.train.measures
    scorer.get_weights()[...] = get_centroids(result).reshape(10, 10, 64)
    assert measures["quantisation_error"] == pytest.approx(scorer.quantization_error(DIGITS), 1e-3)
    assert measures["topographic_error"] == pytest.approx(
        scorer.topographic_error(DIGITS), abs=0.01
    )
    assert measures["topographic_error"] < som.topographic_error(DIGITS)


def train_hopfield(pattern_count, size, **options):
    generator = np.random.default_rng(pattern_count)
    patterns = generator.choice([-1, 1], (pattern_count, size))
    cues = np.where(generator.random(patterns.shape) < 0.15, -patterns, patterns)
    return patterns, cues, train(patterns, rule="hopfield", **options)


@on_float_and_fixed
@pytest.mark.parametrize("synchronous", [False, True])
def test_hopfield_recalls_damaged_patterns(synchronous, backend):
    patterns, cues, result = train_hopfield(8, 200, synchronous=synchronous, backend=backend)
    assert (get_weights(result) * 16 == patterns.T @ patterns - 8 * np.eye(200)).all()
    recalled = predict(result.model, cues)
    assert (recalled.predictions == patterns).all()
    assert recalled.score is None  # recall is scored only on the stored patterns
    assert result.train.headline == ("recalled", 1)


@pytest.mark.parametrize("backend", ["float", "fixed:s16/12", "mark1", "fixed:accumulator=s20/12"])
@pytest.mark.parametrize("synchronous", [False, True])
def test_overloaded_hopfield_matches_reference_at_each_tick(synchronous, backend):
    _, cues, result = train_hopfield(12, 30, synchronous=synchronous, sweeps=3, backend=backend)
    w, ticks = get_weights(result), 3 if synchronous else 90
    for cue, recalled in zip(cues, predict(result.model, cues).predictions, strict=True):
        states = [cue]
        for tick in range(ticks):
            is_updated = synchronous | (np.arange(30) == tick % 30)
            states.append(np.where(is_updated, np.where(w @ states[-1] >= 0, 1, -1), states[-1]))
        assert (simulate(result.model, cue[None], ticks=ticks + 1).signals["state"] == states).all()
        assert (recalled == states[-1]).all()


@on_float_and_fixed
def test_hopfield_asynchronous_energy_never_increases(backend):
    result = train_hopfield(20, 60, backend=backend)[2]
    for start in np.random.default_rng(1).choice([-1, 1], (5, 1, 60)):
        states = simulate(result.model, start, ticks=400).signals["state"]
        energy = -np.sum(states @ get_weights(result) * states, axis=1) / 2
        assert np.diff(energy).max() <= 0
        assert energy[-1] < energy[0]


@pytest.fixture(scope="module")
def capacity_example():
    return runpy.run_path(Path(__file__).parents[2] / "examples/textbook/hopfield_capacity.py")


@on_float_and_fixed
def test_hopfield_capacity_is_near_theory(capacity_example, backend):
    assert 0.12 <= capacity_example["measure_capacity"](backend, set_count=4) <= 0.17


def test_hopfield_capacity_decreases_with_weight_width(capacity_example):
    measure_capacity, template = (
        capacity_example["measure_capacity"],
        capacity_example["BACKEND_TEMPLATE"],
    )
    fraction_bits = capacity_example["FULL_BATCH_FRACTION_BITS"]
    online = [measure_capacity(template.format(width, 4), set_count=1) for width in (6, 4, 3, 2)]
    batched = [
        measure_capacity(template.format(width, fraction_bits[width]), set_count=2, batch=0)
        for width in (5, 2)
    ]
    assert online[0] > online[1] > online[2] > online[3]
    assert batched[0] > batched[1] > online[3]


def compute_rbm_distribution(result):
    """Returns the probability of each joint state (visible bits, hidden bits), from its energy."""
    w, layers = get_weights(result), result.model.network.layers
    states = np.array(list(product((0, 1), repeat=sum(w.shape))))
    v, h = np.hsplit(states, [w.shape[1]])
    boltzmann_factors = np.exp(
        v @ layers["visible"].biases + h @ layers["hidden"].biases + (h @ w * v).sum(1)
    )
    return boltzmann_factors / boltzmann_factors.sum()


@on_float_and_fixed
def test_rbm_samples_match_exact_distribution(backend):
    rows = np.array([[1, 1, 0], [0, 1, 1], [1, 1, 0], [0, 0, 0], [1, 0, 1], [1, 1, 1]])
    result = train(rows, rule="boltzmann", units=2, init="uniform:2", epochs=50, backend=backend)
    exact, signals = compute_rbm_distribution(result), simulate(result.model, ticks=200_000).signals
    codes = np.hstack([signals["visible"], signals["hidden"]]).astype(int) @ 2 ** np.arange(5)[::-1]
    sampled = np.bincount(codes, minlength=32) / len(codes)
    assert np.abs(exact - 1 / 32).sum() / 2 > 0.2
    assert np.abs(sampled - exact).sum() / 2 < 0.01
    likelihood = np.log(exact.reshape(8, 4).sum(axis=1)[rows @ [4, 2, 1]]).mean()
    assert result.train.measures["log_likelihood"] == pytest.approx(likelihood)


@on_float_and_fixed
def test_asynchronous_stochastic_layer_samples_boltzmann_distribution(backend, tmp_path):
    w, b = np.array([[0, 2, -1], [2, 0, 1.5], [-1, 1.5, 0]]), np.array([-1, -1.5, 0.5])
    layer = {"size": 3, "transfer": "logistic", "stochastic": True, "asynchronous": True}
    network = {
        "layers": {"s": layer | {"bias": b}},
        "connections": [{"from": "s", "to": "s", "weights": w}],
    }
    outputs = simulate(network, ticks=200_000, backend=backend).signals["s"]
    states = np.array(list(product((0, 1), repeat=3)))
    boltzmann_factors = np.exp(states @ b + np.sum(states @ w * states, axis=1) / 2)
    sampled = np.bincount(outputs.astype(int) @ [4, 2, 1]) / len(outputs)
    assert np.abs(sampled - boltzmann_factors / boltzmann_factors.sum()).sum() / 2 < 0.01
    simulate(network, ticks=50, backend=backend, save=tmp_path / "state.npz")
    resumed = simulate(network, ticks=50, backend=backend, resume=tmp_path / "state.npz")
    assert np.array_equal(resumed.signals["s"], outputs[50:100])


@on_float_and_fixed
def test_rbm_learns_bars_and_stripes(backend):
    result = train("bars", rule="boltzmann", backend=backend)
    assert result.train.measures["rows_rebuilt"] == 1
    assert result.train.measures["log_likelihood"] > -4.6  # uniform: -11.1; optimal: -3.4
    samples = simulate(result.model, ticks=20_000).signals["visible"]
    images = {tuple(row) for row in load("bars", labelled=False).inputs}
    assert np.mean([tuple(sample) in images for sample in samples]) > 0.7  # 30 of 65,536 states


def test_rbm_likelihood_rises_with_the_chain_length():
    default, longer = (
        train("bars", rule="boltzmann", **options).train.measures["log_likelihood"]
        for options in ({}, {"gibbs_steps": 25, "epochs": 6000})
    )
    assert default == pytest.approx(-4.3, abs=0.1)  # the figure in docs/rules.md
    assert default + 0.3 < longer < np.log(1 / 30)


@on_float_and_fixed
@pytest.mark.parametrize(("data", "hidden"), [("digits", None), ("wine", None), ("xor", 8)])
def test_reward_learns_from_sparse_feedback(data, hidden, backend):
    result = train(data, rule="reward", hidden=hidden, backend=backend)
    assert result.model.rule.feedback == 0.25
    assert (result.test or result.train).accuracy > 0.9


def test_reward_without_feedback_keeps_initial_weights():
    result = train("iris", rule="reward", feedback=0, epochs=5)
    assert result.model.network == train("iris", rule="reward", epochs=0).model.network
