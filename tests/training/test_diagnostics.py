"""An injected fault produces the right finding, whose remedies help. Healthy runs have none."""

from dataclasses import replace
from functools import cache

import pytest

import neurosim
from neurosim.training.diagnostics import findings
from neurosim.training.run import create_setup, run_training

# The injected faults are sized for this network.
LOGISTIC_OPTIONS = {
    "hidden": 32,
    "transfer": "logistic",
    "output_transfer": "logistic",
    "init": "spread",
    "rate": 0.5,
}


@cache
def get_digits_setup():
    return create_setup("digits", epochs=15, **LOGISTIC_OPTIONS)


def list_finding_kinds(result):
    return [finding.kind for finding in result.findings]


# (backend, kind of the first finding, a fragment of its text)
FAULTS = [
    ("fixed:s12/11", "overflow", "more integer bits"),
    ("fixed:weight=s12/13", "overflow", "of its weights at the limits of s12/13"),
    ("fixed:hidden.weight=s10/12,y.weight=s12/12", "overflow", "hidden.weight=s"),
    ("fixed:weight=s6/3", "lost_updates", "more fraction bits in weight"),
    ("fixed:activation=s3/0", "coarse", "activation=s7/4"),
    ("fixed:input=s3/-2", "coarse", "lost 100% of its size by rounding to zero in s3/-2"),
    ("fixed:s10/6,rounding=floor", "drift", "drift down"),
    ("fixed:s10/6,update_rounding=ceil", "drift", "try update_rounding=half_even"),
    ("fixed:s9/5,update_rounding=stochastic,random_bits=1", "drift", "random_bits=16"),
    ("fixed:s14/12,overflow=wrap", "wrap", "try overflow=saturate"),
    ("mark1:stop=0.25", "overflow", "at the end stops: try stop=1"),
    ("mark1:positions=4", "coarse", "positions=64"),
    ("mark1:stuck=0.95", "devices", "try stuck=0"),
]


@pytest.mark.parametrize(("backend", "kind", "fragment"), FAULTS)
def test_injected_fault_is_diagnosed_and_every_remedy_improves_accuracy(backend, kind, fragment):
    result = run_training(get_digits_setup(), backend, study=True)
    finding = result.findings[0]
    assert (finding.kind, fragment in finding.text) == (kind, True), finding.text
    assert finding.remedies
    for remedy in finding.remedies:
        remedied_backend = result.model.backend.with_options(remedy)
        remedied = run_training(get_digits_setup(), remedied_backend, study=True)
        assert remedied.test.accuracy > result.test.accuracy + 0.03


@pytest.mark.parametrize(
    ("backend", "kind"), [fault[:2] for fault in FAULTS if "stuck" not in fault[0]]
)
def test_run_too_long_to_repeat_is_diagnosed_from_its_counters(backend, kind, monkeypatch):
    monkeypatch.setattr(findings, "_MAX_REFERENCE_RUN_COST", 0)
    setup = replace(get_digits_setup())  # a copy, without the cached float run
    assert list_finding_kinds(run_training(setup, backend, study=True))[0] == kind


@pytest.mark.parametrize("backend", ["float", "fixed", "mark1"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("digits", {"epochs": 15}),
        ("xor", {}),
        ("and", {"rule": "perceptron"}),
        ("wine", {"rule": "delta"}),
        ("cancer", {"rule": "adaline"}),
        ("diabetes", {"rule": "adaline", "epochs": 20}),
        ("iris", {"rule": "hebb", "epochs": 5}),
    ],
)
def test_healthy_run_has_no_findings(data, options, backend):
    assert list_finding_kinds(neurosim.train(data, backend=backend, **options)) == []


def test_updates_lost_to_stochastic_rounding_cause_no_finding():
    result = run_training(get_digits_setup(), "fixed:s8/4,update_rounding=stochastic")
    assert result.lost_update_share > 0.7
    assert list_finding_kinds(result) == []


def test_resumed_converged_run_has_no_findings():
    model = neurosim.train("iris", backend="fixed").model
    assert list_finding_kinds(neurosim.train("iris", resume=model, epochs=2, batch=1)) == []


@pytest.mark.parametrize("backend", ["fixed", "mark1"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("iris", {"rule": "perceptron", "rate": 300}),
        ("diabetes", {"rule": "delta", "rate": 5}),
        ("cancer", {"rule": "adaline", "rate": 2}),
        ("diabetes", {"rule": "adaline", "normalised": True, "rate": 3}),
        ("diabetes", {"rate": 20}),
        ("digits", {"loss": "squared", "rate": 1500}),
        ("iris", {"rule": "bcm", "rate": 3}),
    ],
)
def test_divergence_is_diagnosed_on_integer_backends(data, options, backend):
    finding = neurosim.train(data, backend=backend, epochs=10, **options).findings[0]
    assert finding.kind == "diverged"
    assert f"--rate {options['rate'] / 10:.2g}" in finding.text


def test_ties_between_saturated_potentials_are_diagnosed():
    options = {"rule": "perceptron", "association": 256, "training": "forced"}
    result = neurosim.train("digits", backend="fixed", reinforcement="gamma", **options)
    finding = result.findings[0]
    assert "tie at the limit of s16/12" in finding.text
    remedied = run_training(result.setup, result.model.backend.with_options(finding.remedies[0]))
    assert remedied.test.accuracy > result.test.accuracy + 0.1


def test_remedy_widens_the_weight_format_with_the_end_stops():
    result = neurosim.train(
        "moons", backend="mark1", scale="columns", epochs=250, **LOGISTIC_OPTIONS
    )
    remedy = result.findings[0].remedies[0]
    assert {"weight", "stop", "positions"} <= set(remedy)
    remedied = run_training(result.setup, result.model.backend.with_options(remedy))
    assert remedied.train.accuracy > result.train.accuracy + 0.02


def test_hopfield_network_over_capacity_is_diagnosed():
    finding = neurosim.train("digits", rule="hopfield").findings[-1]
    assert "64 neurons hold about 9 unrelated patterns" in finding.text
