"""The search for the fewest weight bits that meet the tolerance after fine-tuning."""

from dataclasses import replace
from typing import Any

from neurosim.backends.spec import Backend
from neurosim.common.progress import ProgressCallback
from neurosim.model.model import Model
from neurosim.network.plan import plan_ticks
from neurosim.studies.quantization.options import MAX_BITS, QuantizationOptions
from neurosim.studies.quantization.run import create_fine_tuning_setup, quantize_setup
from neurosim.studies.word_length.format_assignment import inherit_modes
from neurosim.studies.word_length.problem import SearchProblem, create_model_problem
from neurosim.studies.word_length.result import FormatCandidate, SearchResult
from neurosim.studies.word_length.searches import InferenceSearch, SearchSettings
from neurosim.training.holdout import record_trained_rows


def search_fine_tuned(
    problem: SearchProblem,
    settings: SearchSettings,
    run: SearchResult,
    progress: ProgressCallback | None,
) -> SearchResult:
    """Tries each weight width below that of `run`, from 1. If all fail, the result is `run`'s.

    For each, it fine-tunes `problem.model` on `problem.rows`, and searches the other signals.
    """
    original, rows = problem.model, problem.rows
    setup = create_fine_tuning_setup(original, rows.data)
    model = replace(setup.initial_model, trained_rows=original.trained_rows)
    setup = replace(
        setup,
        initial_model=record_trained_rows(model, rows),
        train=rows,
        test=None,
        validation=None,
    )
    failures: list[FormatCandidate] = []
    for width in range(1, min(run.chosen.cost.widths["weight"] if run.chosen else 9, MAX_BITS)):
        tuned = quantize_setup(setup, QuantizationOptions(weight_bits=width), progress).model
        weight_formats = {
            f"{name}.weight": tuned.backend.encoding("weight", name).format
            for name in tuned.network.layers
        }
        # Its activations are scored against the original model, so they can be narrowed too.
        searched = replace(tuned, quantized_signals=())
        backend = inherit_modes(searched, settings.base_backend).with_options(weight_formats)
        tuned_problem = create_model_problem(searched, original, rows, problem.test[0].rows)
        result = InferenceSearch(
            replace(tuned_problem, boundary_density=problem.boundary_density),
            replace(settings, base_backend=backend),
        ).find_formats()
        if result.backend:
            model = _move_model(tuned, result.backend)
            return replace(result, candidates=(*failures, *result.candidates), model=model)
        failures.append(result.candidates[0])
    fallback = _move_model(original, run.backend) if run.backend else None
    return replace(run, candidates=(*failures, *run.candidates), model=fallback)


def _move_model(model: Model, backend: Backend) -> Model:
    """Returns `model` on `backend`, with the weights and biases that its formats hold."""
    plan, weights, biases = plan_ticks(model.network), dict[str, Any](), dict[str, Any]()
    for layer in plan.layers:
        weight, bias = (backend.encoding(role, layer.name) for role in ("weight", "bias"))
        biases[layer.name] = bias.quantize_constants(layer.spec.biases) * bias.format.step
        for connection in layer.incoming:
            if connection.weights is not None:
                codes = weight.quantize_constants(connection.weights)
                weights[connection.name] = codes * weight.format.step
    network = plan.replace_parameters(weights, biases)
    return replace(model, network=network, backend=backend, state={})
