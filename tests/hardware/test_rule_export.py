"""Learning rules, traced from their own step functions, against the simulator's weights."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.rules import RULES
from tests.hardware import custom_rules
from tests.hardware.random_designs import make_random_learner
from tests.hardware.toolchain import (
    SANITIZER_FLAGS,
    assert_bench_passes,
    assert_lint_passes,
    corrupt_colliding_reads,
    read_hex_words,
    require_tools,
)
from tests.integration.test_structure import list_imports

ROOT = Path(__file__).parents[2]
# The perceptron, delta, LMS, sign-error LMS and plain backprop are in test_codegen_exactness.py.
RULE_OPTIONS = {
    "normalised": {"rule": "adaline", "normalised": True},
    "decay": {"rule": "backprop", "momentum": 0.5, "weight_decay": 0.03},
    "hebb": {"rule": "hebb", "units": 2, "anneal": 700, "has_layer_formats": False},
    "competitive": {"rule": "competitive", "units": 3, "has_layer_formats": False},
    "bcm": {"rule": "bcm", "units": 2, "threshold_gain": 3},
    "associator": {"rule": "associator", "decay": True},
    "momentum": {"rule": "backprop", "momentum": 0.7, "weight_decay": 0},
    "ica": {"rule": "ica", "units": 2, "has_layer_formats": False},
    "gamma": {"rule": "perceptron", "reinforcement": "gamma"},
    "forced": {"rule": "perceptron", "training": "forced", "rate": 0.02},
    "custom": {"rule": "custom", "momentum": 0.25, "rate": 0.03},
}
# With some seeds, the formats are so coarse that most updates round to 0.
SEEDS = {"normalised": (0, 11, 246), "decay": (12, 19), "hebb": (2, 13), "competitive": (3, 14)}
SEEDS |= {"bcm": (4, 17), "associator": (5, 16), "momentum": (6,), "ica": (26,), "gamma": (8,)}
SEEDS |= {"forced": (9,), "custom": (10,)}


@pytest.fixture(autouse=True)
def register_rules(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "extending")
    monkeypatch.setitem(RULES, "associator", import_module("associator").Associator)
    rule = custom_rules.make_rule(
        custom_rules.apply_every_feature, custom_rules.prepare_trace_state
    )
    monkeypatch.setitem(RULES, "custom", rule)


def assert_learning_matches(model, rows, directory, step_count=1000):
    options = {"data": rows, "learn": True, "steps": step_count}
    for to in ("c", "verilog", "vectors"):
        neurosim.export(model, to=to, out=directory / to, **options)
    assert_bench_passes(directory / "c", SANITIZER_FLAGS)
    assert_lint_passes(directory / "verilog")
    corrupt_colliding_reads(directory / "verilog")
    assert_bench_passes(directory / "verilog")


@require_tools("cc", "iverilog", "verilator")
@pytest.mark.parametrize(
    ("name", "seed"), [(name, seed) for name, seeds in SEEDS.items() for seed in seeds]
)
def test_rule_matches_for_1000_steps(name, seed, tmp_path):
    assert_learning_matches(*make_random_learner(seed, **RULE_OPTIONS[name]), tmp_path)
    paths = sorted((tmp_path / "c").glob("*_weights.hex"))
    assert paths
    for path in paths:
        steps = (tmp_path / "vectors" / path.name).read_text().splitlines()
        assert len(steps) == 1000 and steps[-1] == path.read_text().strip()
        assert len(set(steps)) > 20


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "backprop", "hidden": 2, "momentum": 0.9, "weight_decay": 0.01},
        {"rule": "bcm", "units": 2},
        {"rule": "competitive", "units": 3, "anneal": 1000},
    ],
    ids=lambda options: options["rule"],
)
def test_export_continues_velocities_thresholds_and_schedules(options, tmp_path):
    """The exported run equals the second epoch of an uninterrupted one."""
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 16, (40, 3))
    if options["rule"] == "backprop":
        rows = rows, rng.random(40)
        options |= {"schedule": "constant", "validation": 0}
    options |= {"backend": "fixed:s16/12", "batch": 1, "shuffle": False, "holdout": 0}
    first, second = (neurosim.train(rows, epochs=n, **options).model for n in (1, 2))
    neurosim.export(first, to="c", out=tmp_path, data=rows, learn=True)
    (connection,) = (item for item in second.network.connections if item.target == "y")
    expected = [int(code) % 2**16 for code in connection.weights.reshape(-1) * 2**12]
    assert read_hex_words(tmp_path / "y_weights.hex") == expected


def test_schedule_by_epoch_is_held_at_its_current_rate(tmp_path):
    options = {"rule": "adaline", "rate": 0.25, "schedule": "cosine", "schedule_floor": 0.125}
    model = neurosim.train("iris", backend="fixed", epochs=2, **options).model
    assert neurosim.export(model, to="c", out=tmp_path, learn=True, steps=1).rate == 0.25 * 0.125


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (custom_rules.branch_on_data, "uses Signal.values outside an operation"),
        (custom_rules.branch_on_step_index, "uses ExecutionContext.step_index outside"),
        (custom_rules.assign_rate, "assigns LearningRate.value outside an operation"),
        (custom_rules.update_before_forward, "does not leave 'y.potential' as the forward pass"),
        (custom_rules.keep_sums, "adds to the sums of 'y.error' and never clears them"),
        (custom_rules.update_nothing, "updates no weight or bias"),
    ],
)
def test_untraceable_step_is_refused_with_its_reason(step, reason, monkeypatch, tmp_path):
    monkeypatch.setitem(RULES, "custom", custom_rules.make_rule(step))
    model = neurosim.train("and", rule="custom", backend="fixed", epochs=0).model
    with pytest.raises(neurosim.InputError, match=f"the custom rule .* its step {reason}"):
        neurosim.export(model, to="c", out=tmp_path / "out", learn=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "kohonen", "grid": "2x2"}, "a Kohonen map .* its step uses .*step_index"),
        ({"rule": "reward"}, 'reward and penalty: layer "y" has stochastic = true'),
        ({"class_weight": "balanced"}, "backprop .* class_weight = balanced needs"),
    ],
)
def test_unsupported_learning_is_refused_by_name(options, message, tmp_path):
    model = neurosim.train("iris", backend="fixed", epochs=0, **options).model
    with pytest.raises(neurosim.InputError, match=message):
        neurosim.export(model, to="c", out=tmp_path, learn=True)


def test_rules_and_exporters_meet_only_at_operations():
    assert not any("backends.kernels" in name for name in list_imports("neurosim/rules"))
    assert not any(name.startswith("neurosim.rules.") for name in list_imports("neurosim/hardware"))
