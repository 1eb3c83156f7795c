"""The word-length search of `bits`."""

import json
import subprocess
import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import neurosim
from neurosim.backends.spec import parse_backend
from neurosim.common.errors import InputError
from neurosim.data import load
from neurosim.network.plan import plan_ticks
from neurosim.studies.word_length import search_driver
from neurosim.studies.word_length.format_assignment import WordLengthAssignment
from neurosim.studies.word_length.problem import create_training_problem
from neurosim.studies.word_length.sampling_error import RowVariation
from neurosim.studies.word_length.scoring import Scorer, TrialScore
from neurosim.studies.word_length.screening import create_screening
from neurosim.studies.word_length.search import limit_weight_read, narrow_signal
from neurosim.studies.word_length.signal_range import WordLength, count_fraction_bits
from neurosim.training.epoch_driver import EpochDriver
from neurosim.training.run import create_setup, run_training
from tests.hardware.toolchain import assert_bench_passes

FAST_OPTIONS = {"rule": "delta", "epochs": 8, "rate": 0.1, "batch": 4}


@cache
def search_digits():
    return neurosim.bits("digits", tolerance=0.02, seeds=4, **FAST_OPTIONS)


@cache
def train_digits():
    return neurosim.train("digits", epochs=20).model


@pytest.fixture
def training_calls(monkeypatch):
    """A list that gains one item per training run."""
    calls, run_epochs = [], EpochDriver.run_epochs

    def record_call(*arguments):
        calls.append(None)
        return run_epochs(*arguments)

    monkeypatch.setattr(EpochDriver, "run_epochs", record_call)
    return calls


def test_digits_search_takes_at_most_200_runs_and_returns_usable_backends(cli, training_calls):
    result = cli("bits", "digits", "--epochs", 20, "--json", "--out", "best.toml").json
    assert len(training_calls) == result["trainings"] <= 200
    assert parse_backend("best.toml") == parse_backend(result["learn"]["backend"])
    assert result["learn_stochastic"]["weight_bits"] < result["learn"]["weight_bits"] <= 10
    reference = neurosim.train("digits", epochs=20)
    for name in ("learn", "learn_stochastic"):
        trained = neurosim.train("digits", backend=result[name]["backend"], epochs=20)
        assert trained.test.accuracy >= reference.test.accuracy - 0.02
        assert result[name]["met"]
        assert result[name]["widths"]["input"] <= 5  # the pixels are 0 to 16
        assert max(result[name]["widths"].values()) <= 10
        assert result[name]["c_bytes"] > result["run"]["c_bytes"]
    quantized = neurosim.predict(reference.model, "digits", backend=result["run"]["backend"])
    assert quantized.agreement(neurosim.predict(reference.model, "digits")) > 0.98
    widths = result["run"]["widths"]
    assert result["run"]["memory_bits"] == 2368 * widths["weight"] + 42 * widths["bias"]
    source_width = max(widths["input"], widths["activation"])
    assert result["run"]["multipliers"] == {"forward": [widths["weight"], source_width]}
    backend = parse_backend(result["learn"]["backend"])
    assert len({backend.encoding("error", layer).format for layer in ("hidden", "y")}) == 2


@pytest.mark.parametrize("rounding", ["half_even", "stochastic"])
def test_weight_width_is_within_one_bit_of_an_exhaustive_search(rounding):
    setups = [create_setup("digits", seed=seed, **FAST_OPTIONS) for seed in range(100, 106)]

    def measure_accuracy(backend):
        accuracies = (run_training(setup, backend, study=True).test.accuracy for setup in setups)
        first = next(accuracies)
        return first if first < 0.85 else np.mean([first, *accuracies])  # float scores 0.95

    def is_sufficient(width):
        formats = (f"s{width}/{width - 1 - integer_bits}" for integer_bits in range(-2, 3))
        base = f"fixed:s16/10,bias=s16/12,update_rounding={rounding}"
        return any(measure_accuracy(f"{base},weight={text}") >= min_accuracy for text in formats)

    min_accuracy = measure_accuracy("float") - 0.02
    search = search_digits().learn if rounding == "half_even" else search_digits().learn_stochastic
    expected_width = next(filter(is_sufficient, range(2, 16)))
    assert abs(search.chosen.cost.widths["weight"] - expected_width) <= 1


@pytest.mark.parametrize(
    ("min_fraction_bits", "max_clipping_level", "expected"),
    [
        (9, 0, WordLength(9)),
        (9, 2, WordLength(7, 2)),
        (1, 0, WordLength(2)),
        (20, 0, WordLength(15)),
    ],
)
def test_search_finds_the_minimum_width(min_fraction_bits, max_clipping_level, expected):
    def is_acceptable(assignment):
        length = assignment.word_lengths["input"]
        has_resolution = length.width + length.clipping_level >= min_fraction_bits
        return has_resolution and length.clipping_level <= max_clipping_level

    start = WordLengthAssignment({"input": WordLength(15)})
    assert narrow_signal(start, "input", is_acceptable, [1]) == expected


@pytest.mark.parametrize(
    ("values", "expected"), [([0, 3, -8], 0), ([1, 0.5, -0.1875], 4), ([0.5, 0.1], np.inf)]
)
def test_fraction_bits_of_a_binary_grid(values, expected):
    assert count_fraction_bits(np.array(values, float)) == expected


def create_trial_scores(accuracies):
    """Returns trials with `accuracies`, against a reference of 0.9."""
    return (TrialScore(accuracy, 0.9, RowVariation(0.0)) for accuracy in accuracies)


def score_accuracies(accuracies, limit):
    scorer = Scorer(True, limit, 0.02, None)
    return scorer.score_training(create_trial_scores(accuracies), len(accuracies), limit)


def test_scoring_stops_early_unless_the_candidate_is_near_the_limit():
    assert score_accuracies([0.9, 0.901] * 8, 0.01).trial_count == 4
    assert score_accuracies([0.87, 0.871] * 8, 0.01).trial_count == 4
    assert score_accuracies([0.8] * 16, 0.01).trial_count == 1
    marginal = score_accuracies([0.872, 0.91] * 8, 0.01)
    assert (marginal.trial_count, marginal.shortfall) == (16, pytest.approx(0.009))


def test_one_failed_training_does_not_reject_a_candidate_of_a_long_series():
    assert score_accuracies([0.7] + [0.9] * 127, 0.01).shortfall < 0.01


@pytest.mark.parametrize(
    ("accuracies", "expected"),
    [
        ([0.9, 0.896] * 8, True),
        ([0.9, 0.882] * 8, False),  # a shortfall of 0.009, with a standard error of 0.002
        ([0.96, 0.88] * 8, False),  # a gain of 0.02, with a standard error of 0.01
    ],
)
def test_margin_is_two_standard_errors_and_ignores_gains(accuracies, expected):
    scorer = Scorer(True, 0.01, 0.02, None)
    assert scorer.has_margin(create_trial_scores(accuracies), len(accuracies), 0.01) == expected


@pytest.mark.parametrize(("weight_width", "expected"), [(8, WordLength(5, 3)), (5, None)])
def test_weight_read_keeps_its_width_in_the_range_of_clipped_weights(weight_width, expected):
    lengths = {"weight": WordLength(weight_width, 3), "weight_read": WordLength(5, 1)}
    limited = limit_weight_read(WordLengthAssignment(lengths))
    assert limited.word_lengths.get("weight_read") == expected


def test_trials_keep_the_default_schedule_and_weight_decay():
    problem = create_training_problem("iris", None, None, {})
    expected = neurosim.train("iris").model.options
    assert expected.schedule == "cosine" and expected.weight_decay
    for trial in (problem.validation[0], problem.test[0]):
        assert trial.model.options.model_copy(update={"seed": expected.seed}) == expected


def test_trials_stop_early_on_rows_that_they_neither_train_nor_score():
    problem = create_training_problem("iris", None, None, {"validation": 0.2, "epochs": 3})
    for trial in (problem.validation[0], problem.test[0]):
        assert set(trial.setup.validation.rows).isdisjoint(
            [*trial.setup.train.rows, *trial.rows.rows]
        )


def test_each_repeat_of_cross_validation_partitions_the_rows_differently():
    problem = create_training_problem("iris", None, 8, {"epochs": 1})
    folds = [trial.rows.rows.tolist() for trial in problem.validation]
    for repeat in (folds[:4], folds[4:]):
        assert sorted(row for fold in repeat for row in fold) == sorted(problem.rows.rows)
    assert len({tuple(fold) for fold in folds}) == 8


@pytest.mark.parametrize(("rate", "expected"), [(0.25, 50), (0.0002, 800)])
def test_screening_shortens_only_a_training_that_converges_early(rate, expected):
    problem = create_training_problem("wine", None, 4, {"epochs": 800, "rate": rate})
    assert create_screening(problem).trials[0].model.progress.epochs == expected


def test_results_ignore_the_thread_count(monkeypatch):
    results = []
    for thread_count in (1, 3):
        monkeypatch.setattr(search_driver, "get_thread_count", lambda count=thread_count: count)
        results.append(neurosim.bits("iris", rule="delta", epochs=2, tolerance=0.2, seeds=2))
    assert results[0].to_json() == results[1].to_json()


@pytest.mark.parametrize(
    ("data", "epochs", "expected"), [("digits", 20, 4), ("iris", 200, 16), ("iris", 2, 128)]
)
def test_few_rows_and_short_trainings_get_more_seeds(data, epochs, expected):
    problem = create_training_problem(data, None, None, {"epochs": epochs})
    assert len(problem.validation) == len(problem.test) == expected


def test_keyboard_interrupt_cancels_every_search(training_calls):
    def raise_interrupt(*_):
        training_calls.clear()
        raise KeyboardInterrupt

    thread_count = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        neurosim.bits("digits", epochs=30, progress=raise_interrupt)
    assert len(training_calls) <= 2
    assert threading.active_count() <= thread_count


def test_search_uses_no_test_row_or_test_seed():
    problem = search_digits().problem
    trials = (*problem.validation, *problem.screening[0][0])
    used_rows = {row for trial in trials for row in (*trial.setup.train.rows, *trial.rows.rows)}
    assert all(used_rows.isdisjoint(trial.rows.rows) for trial in problem.test)
    assert all(
        set(trial.setup.train.rows).isdisjoint(trial.rows.rows) for trial in problem.validation
    )
    assert len({trial.model.options.seed for trial in (*trials, *problem.test)}) == 8


def test_failure_on_test_rows_is_reported_and_does_not_change_the_backend(cli, tmp_path):
    """The rows of near.csv are closer to the threshold than the selected format can resolve."""
    (tmp_path / "net.toml").write_text(
        'inputs = {x = 1}\nlayers.y = {size = 1, transfer = "step", threshold = 0.5}\n'
        'connections = [{from = "x", to = "y", weights = [[1]]}]\n'
    )
    (tmp_path / "far.csv").write_text("x,y\n" + "0.1,0\n0.9,1\n" * 20)
    (tmp_path / "near.csv").write_text("x,y\n" + "0.4999,0\n0.5001,1\n" * 20)
    command = "train far.csv --network net.toml --rule perceptron --epochs 0 --out m.npz"
    cli(*command.split())
    far, near = (
        cli("bits", "m.npz", "far.csv", "--json", "--test", f"{name}.csv", "--out", f"{name}.toml")
        for name in ("far", "near")
    )
    assert (far.code, near.code) == (0, 1)
    assert (tmp_path / "far.toml").exists() and not (tmp_path / "near.toml").exists()
    far, near = (json.loads(outcome.out) for outcome in (far, near))
    assert far["run"]["backend"] == near["run"]["backend"]
    assert (far["run"]["met"], near["run"]["met"], near["learn"]) == (True, False, None)
    assert "misses it on the test rows, by 49 points" in near["notes"][0]


def test_miss_names_the_signal_to_widen(tmp_path):
    """The test rows need 4 fraction bits in the input, whereas the validation rows need 2."""
    network = {
        "inputs": {"x": 1},
        "layers": {"y": {"size": 1, "transfer": "step", "threshold": 0.5}},
        "connections": [{"from": "x", "to": "y", "weights": [[1]]}],
    }
    labels = np.array([0, 1])
    data, test = ((np.array(values)[:, None], labels) for values in ([0.1, 0.9], [0.43, 0.57]))
    model = neurosim.train(data, network=network, rule="perceptron", epochs=0).model
    result = neurosim.bits(model, data, test=test, backend="fixed:potential=s16/12")
    assert (result.run.met, result.run.signal_to_widen) == (False, "input")
    assert "Widen input: with 2 more bits, the shortfall is 0 points" in result.notes[0]


def test_model_is_compared_with_its_own_backend():
    backend = "fixed:s16/12,weight_read=s2/2,rounding=half_up"
    trained = neurosim.train("digits", epochs=10, backend=backend)
    search = neurosim.bits(trained.model, "digits").run
    assert search.test.reference == trained.test.accuracy
    assert search.met and search.chosen.cost.widths["weight"] == 2
    assert ("rounding", "half_up") in search.backend.options
    quantized = neurosim.predict(trained.model, "digits", backend=search.backend)
    assert quantized.agreement(neurosim.predict(trained.model, "digits")) > 0.98


def test_fewer_rows_give_a_larger_margin():
    model, data = train_digits(), load("digits")
    many, few = (
        neurosim.bits(model, "digits", test=data.select_rows(slice(count)), tolerance=0.02).run
        for count in (1797, 200)
    )
    assert many.chosen.cost.memory_bits < few.chosen.cost.memory_bits


@pytest.mark.parametrize("transfers", [("logistic", "logistic"), ("relu", "softmax")])
def test_probabilities_keep_their_range_unless_only_the_class_is_read(transfers):
    hidden, output = transfers
    model = neurosim.train("digits", epochs=20, transfer=hidden, output_transfer=output).model
    values, classes = (
        neurosim.bits(model, "digits", output=output, tolerance=0.05).run
        for output in ("values", "class")
    )
    expected, actual = (
        neurosim.predict(model, "digits", backend=backend).outputs
        for backend in ("float", values.backend)
    )
    assert expected.max() > 0.99 and actual.max() > 0.99
    assert np.abs(actual - expected).mean() < 0.03
    assert classes.chosen.cost.widths["output"] < values.chosen.cost.widths["output"]
    assert classes.c_bytes < values.c_bytes


def test_outlier_weight_is_clipped_and_the_backend_works_in_predict_and_export(tmp_path):
    """Pixel 0 is always 0, so its weight does not matter."""
    model = train_digits()
    plan = plan_ticks(model.network)
    connection = next(plan.iter_connections())
    weights = connection.weights.copy()
    weights[0, 0] = 100
    network = plan.replace_parameters({connection.name: weights}, {})
    outlier_model = replace(model, network=network, state={})
    expected = neurosim.bits(model, "digits").run.chosen.cost.widths["weight"]
    search = neurosim.bits(outlier_model, "digits", out=tmp_path / "b.toml").run
    assert search.chosen.cost.widths["weight"] <= expected
    prediction = neurosim.predict(outlier_model, "digits", backend=tmp_path / "b.toml")
    assert prediction.saturated_count and prediction.score.accuracy > 0.97
    neurosim.export(outlier_model, to="c", out=tmp_path / "c", backend=search.backend, steps=5)
    assert_bench_passes(tmp_path / "c")


def test_c_bytes_and_accumulator_width_match_the_exported_code(tmp_path):
    model = train_digits()
    search = neurosim.bits(model, "digits").run
    neurosim.export(model, to="c", out=tmp_path, backend=search.backend, steps=1)
    subprocess.run(["cc", "-c", "network.c"], cwd=tmp_path, check=True)
    listing = subprocess.check_output(["nm", "-S", "network.o"], cwd=tmp_path, text=True)
    symbols = [line.split() for line in listing.splitlines()]
    assert search.c_bytes == sum(int(each[1], 16) for each in symbols if each[-2] == "r")

    widths = []
    for layer in plan_ticks(model.network).layers:
        (connection,) = layer.incoming
        role = "input" if connection.source == "x" else "activation"
        source = search.backend.encoding(role, connection.source).format
        weight = search.backend.encoding("weight", layer.name)
        codes = weight.quantize_constants(connection.weights)
        bound = max(np.maximum(sign * codes, 0).sum(axis=1).max() for sign in (1, -1))
        widths.append(int(bound * source.max_code).bit_length() + 1)
    assert max(widths) <= search.accumulator_bits <= max(widths) + 1  # a bias can add a bit


def test_fine_tuning_saves_a_model_with_narrower_weights(cli):
    neurosim.save_model(model := train_digits(), "m.npz")
    command = "bits m.npz digits --fine-tune --tolerance 0.02 --out q.npz --report r.html --json"
    result = cli(*command.split()).json
    tuned, saved = result["fine_tuned"], neurosim.load_model("q.npz")
    assert tuned["met"] and tuned["weight_bits"] < result["run"]["weight_bits"]
    for connection in saved.network.connections:
        assert len(np.unique(connection.weights)) <= 2 ** tuned["weight_bits"]
    test = create_setup("digits").test
    rows = test.data.select_rows(test.rows)
    assert neurosim.predict(saved, rows).score.accuracy == tuned["test"]["score"]
    assert neurosim.predict(model, rows).score.accuracy == tuned["test"]["float"]
    assert neurosim.bits(saved, "digits").to_json()["test_rows"] == len(test)


def test_infeasible_search_is_reported_and_writes_no_file(tmp_path):
    model = neurosim.train("digits", **FAST_OPTIONS).model
    result = neurosim.bits(model, "digits", backend="fixed:input=u2/-3", out=tmp_path / "b.toml")
    assert result.to_json()["run"]["backend"] is None
    assert "no format of up to 31 bits meets the tolerance" in result._repr_html_()
    assert "Widen input in --backend" in result.notes[0]
    assert not (tmp_path / "b.toml").exists()


def test_regression_tolerance_is_relative_squared_error():
    data = load("diabetes")
    train_data, test_data = data.select_rows(slice(150)), data.select_rows(slice(150, None))
    model = neurosim.train(train_data, rule="adaline", epochs=20).model
    result = neurosim.bits(model, test_data, test=test_data, tolerance=0.02)
    fixed_mse, float_mse = (
        neurosim.predict(model, test_data, backend=backend).score.mse
        for backend in (result.run.backend, "float")
    )
    assert result.run.test.shortfall == pytest.approx(fixed_mse / float_mse - 1)
    assert fixed_mse <= 1.02 * float_mse


def test_adaptive_filter_search_keeps_the_base_modes_and_formats():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 600)
    y = np.convolve(x, [0.5, -0.3, 0.2])[:600] + rng.normal(0, 0.02, 600)
    network = {
        "inputs": {"x": 1},
        "layers": {"y": {"size": 1, "transfer": "linear"}},
        "connections": [{"from": "x", "to": "y", "delay": [0, 1, 2, 3]}],
    }
    options = {"network": network, "rule": "adaline", "sequence": True, "epochs": 3}
    base = "fixed:input=s12/10,rounding=half_up"
    search = neurosim.bits(x[:, None], y, tolerance=0.2, seeds=2, backend=base, **options).learn
    assert set(parse_backend(base).options) < set(search.backend.options)
    assert neurosim.train(x[:, None], y, backend=search.backend, **options).test.r2 > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": -1}, "tolerance should be a fraction"),
        ({"rule": "kohonen"}, "bits needs a rule with targets"),
        ({"backend": "mark1"}, "not mark1: try sweep"),
        ({"backend": "fixed:s8/4"}, "leaves bits nothing to search"),
        ({"answer": "lern"}, 'did you mean "learn"'),
        ({"output": "klass"}, 'did you mean "class"'),
        ({"fine_tune": True, "backend": "fixed:weight=s4/2"}, "--fine-tune selects the weight"),
        ({"answer": "fine_tuned"}, "is not available"),
        ({"out": "best.txt"}, "must end in .toml"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        neurosim.bits("moons", **options)
