"""Runs the scripts in examples/mark1, and the device and machine plots."""

import importlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.common.errors import InputError
from neurosim.reports.plots.device import plot_device
from neurosim.reports.plots.machine import plot_machine

EXAMPLES = Path(__file__).parents[2] / "examples" / "mark1"


@pytest.fixture
def run_example(monkeypatch, tmp_path, capsys):
    """Runs an example script with one trial, and returns its output lines split into words."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "1"])

    def run_script(name):
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    return run_script


@pytest.fixture
def cover(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module("cover")


def test_separable_fraction_matches_cover_formula(cover):
    for pattern_count, probability in ((25, 0.968), (34, 0.5), (43, 0.082)):
        assert cover.compute_cover_probability(pattern_count) == pytest.approx(
            probability, abs=0.0005
        )
        measured = np.mean(
            [
                cover.is_separable(*cover.generate_problem(pattern_count, trial))
                for trial in range(300)
            ]
        )
        assert measured == pytest.approx(
            probability, abs=3 * (probability * (1 - probability) / 300) ** 0.5
        )


def test_perceptron_capacity_approaches_separability_with_epochs(cover):
    problems = [cover.generate_problem(29, trial) for trial in range(30)]
    is_separable = np.array([cover.is_separable(*problem) for problem in problems])
    learned_counts = []
    for epochs in (10, 100, 10_000):
        is_learned = np.array(
            [cover.is_learned(*problem, "perceptron", "float", epochs) for problem in problems]
        )
        assert not (is_learned & ~is_separable).any()
        learned_counts.append(is_learned.sum())
    assert learned_counts[0] < learned_counts[1] < learned_counts[2]
    assert learned_counts[2] >= is_separable.sum() - 2


def test_cover_script_writes_plot(cover, run_example, monkeypatch, tmp_path):
    monkeypatch.setattr(cover, "PATTERN_COUNTS", (17, 21))
    cover.main(1)
    assert (tmp_path / "cover.png").read_bytes().startswith(b"\x89PNG")


def test_discriminations_script_reports_published_accuracy(run_example):
    first_row = run_example("discriminations.py")[2]
    assert first_row[:7] == ["square", "or", "circle", "180", "500", "10,000", "99.8%"]
    assert float(first_row[7].rstrip("%")) > 95


def test_accuracy_degrades_gradually_with_removed_units(run_example):
    accuracies = [float(line[1].rstrip("%")) for line in run_example("damage.py")[4:10]]
    assert accuracies[0] > accuracies[3] > accuracies[5]
    assert accuracies[2] > 80  # with 50% of the units removed


def test_float_adaline_matches_widrow_hoff_equation(run_example):
    for _, reference_error, float_error, *_ in run_example("widrow_hoff.py")[2:7]:
        assert float_error == reference_error


def test_example_device_trains():
    assert neurosim.train("iris", backend=EXAMPLES / "own_device.toml").test.accuracy > 0.6


@pytest.mark.parametrize("backend", ["mark1:preset=worn", "fixed:s6/3", "float"])
def test_plot_device_writes_svg(backend, tmp_path):
    plot_device(backend, tmp_path / "device.svg")
    assert "pulses of" in (tmp_path / "device.svg").read_text()


@pytest.mark.parametrize(
    ("data", "options", "title"),
    [
        ("letters:A,B,C,count=60", {"machine": "mark1"}, "512 dials"),
        ("iris", {"association": 2000}, "1,024 of 2,000 dials"),
        ("diabetes", {}, "32 dials"),
        ("and", {"rule": "perceptron"}, "2 dials"),
    ],
)
def test_plot_machine_writes_svg_and_rejects_row_zero(data, options, title, tmp_path):
    model = neurosim.train(data, backend="mark1", epochs=2, **options).model
    plot_machine(model, data, 4, tmp_path / "machine.svg")
    assert title in (tmp_path / "machine.svg").read_text()
    with pytest.raises(InputError, match="there is no row 0: .* has rows 1 to"):
        plot_machine(model, data, 0, tmp_path / "machine.svg")
