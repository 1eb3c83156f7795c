"""The `bits` command."""

import logging
import math
import os
from dataclasses import replace
from numbers import Real
from typing import Any

from neurosim.api.study_arguments import (
    check_output_path,
    check_positive_integer,
    check_report_path,
    format_command_line,
)
from neurosim.backends.spec import Backend, BackendLike, format_backend_toml, parse_backend
from neurosim.common.errors import InputError, suggest_name
from neurosim.common.files import PathLike, check_writable, write_atomically
from neurosim.common.progress import ProgressCallback
from neurosim.data import DataLike
from neurosim.hardware.options import OUTPUT_KINDS
from neurosim.hardware.resources import measure_resources
from neurosim.model.model import Model
from neurosim.model.options import resolve_aliases
from neurosim.model.serialization import ModelLike, check_model_path, load_model, save_model
from neurosim.studies.word_length.format_assignment import remove_options
from neurosim.studies.word_length.problem import create_inference_problem, create_training_problem
from neurosim.studies.word_length.result import (
    DEFAULT_TOLERANCE,
    TRAINING_SEARCH_NAMES,
    WordLengthResult,
)
from neurosim.studies.word_length.search_driver import search_word_lengths

log = logging.getLogger("neurosim")

_MAX_SEED_COUNT = 100
_OUTPUT_SIGNATURES = {".toml": rb"""(.*\n)?name *= *["']fixed["']"""}


def bits(
    data: DataLike | ModelLike,
    targets: Any = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    seeds: int | None = None,
    backend: BackendLike | None = None,
    test: DataLike | None = None,
    output: str = "values",
    fine_tune: bool = False,
    out: PathLike | None = None,
    answer: str | None = None,
    report: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> WordLengthResult:
    """Finds the narrowest fixed-point formats that stay within `tolerance` of float.

    Call it as `bits(data)`, `bits(inputs, targets)` or `bits(model, data)`. A trained model is
    compared with its own backend, in place of float.

    Args:
        data: The training data, or a trained model or its path.
        targets: The targets if `data` holds only the inputs, or the data if `data` is a model.
        tolerance: The acceptable drop in accuracy (0.01 is one percentage point) or, for
            regression, the acceptable relative increase in mean squared error.
        seeds: The maximum number of training runs that score one candidate. The default is 4 for
            1,400 training rows or more, rising to 16 for fewer, and eight times that for a short
            training.
        backend: A `fixed` backend with the hardware's modes and any formats that must not be
            searched, as in "fixed:rounding=floor,input=u8/8".
        test: Separate test data.
        output: "values" to keep the range of the outputs, or "class" if only the class is read.
        fine_tune: Also search for the fewest weight bits after fine-tuning by `quantize`.
        out: A .toml backend file for the result of one search, or an .npz model file for that of
            `fine_tune`. It is not written unless the result meets the tolerance on the test rows.
        answer: The search that `out` saves: "run", "fine_tuned", "learn" or "learn_stochastic".
            The default is "fine_tuned" with `fine_tune`, or else "run" for a trained model, or
            else "learn".
        report: An .html file for a self-contained report.
        progress: A callback that takes a label, the completed work and the total work.
        **options: The options of `train`. They are not accepted with a trained model.

    Returns:
        The formats for inference and, unless `data` is a model, for training.

    Raises:
        InputError: An argument is invalid, the rule is unsupervised, or the data has no targets.
    """
    options = resolve_aliases(options)
    is_trained = targets is not None and isinstance(data, Model | str | os.PathLike)
    if not isinstance(tolerance, Real) or not 0 <= tolerance < math.inf:
        raise InputError(f"tolerance should be a fraction such as 0.01, not {tolerance!r}")
    base_backend = _parse_base_backend(backend)
    if output not in OUTPUT_KINDS:
        raise InputError(f'--output cannot be "{output}"; {suggest_name(output, OUTPUT_KINDS)}')
    if fine_tune and remove_options(base_backend, ["weight", "weight_read"]) != base_backend:
        raise InputError("--fine-tune selects the weight formats: remove them from --backend")
    search_name = resolve_search_name(answer, is_trained=is_trained, fine_tune=fine_tune)
    if search_name != "fine_tuned":
        input_paths = [backend, options.get("network")]
        check_output_path(out, "a backend file", _OUTPUT_SIGNATURES, input_paths)
    elif out is not None:
        check_writable(out, [data, targets, test])
        check_model_path(out)
    check_report_path(report)

    source: Any = data
    if is_trained:
        arguments, seeds = [source, targets], None
        problem = create_inference_problem(load_model(source), targets, test, options)
    else:
        arguments = [source if targets is None else (source, targets)]
        seeds = None if seeds is None else check_positive_integer("seeds", seeds, _MAX_SEED_COUNT)
        problem = create_training_problem(arguments[0], test, seeds, options)
    if (outputs_class := output == "class") and problem.model.encoder.task.kind != "classify":
        raise InputError("--output class needs a classifier, and this task is a regression")
    result = search_word_lengths(
        problem,
        base_backend,
        float(tolerance),
        progress,
        outputs_class=outputs_class,
        fine_tune=fine_tune,
    )
    result = _add_resources(result, outputs_class)
    if out is not None:
        _write_result(result, search_name, out)
    if report is not None:
        from neurosim.reports.html.pages import write_word_length_report

        flags = {"tolerance": tolerance, "backend": backend, "test": test, **options}
        flags |= {"output": output if outputs_class else None, "fine_tune": fine_tune}
        command = format_command_line("bits", arguments, **flags, seeds=seeds, report=report)
        write_word_length_report(result, report, command)
    return result


def _parse_base_backend(backend: BackendLike | None) -> Backend:
    base_backend = parse_backend(backend or "fixed")
    if base_backend.name != "fixed":
        raise InputError(f"bits searches the formats of fixed, not {base_backend.name}: try sweep")
    if any(key.rpartition(".")[2] == "format" for key, _ in base_backend.options):
        raise InputError(
            f'backend "{base_backend}" sets every format, which leaves bits nothing to search: '
            "set only modes and single signals, as in fixed:rounding=floor,input=u8/8"
        )
    return base_backend


def _add_resources(result: WordLengthResult, outputs_class: bool) -> WordLengthResult:
    """Adds to each search's result the accumulator width and the bytes that `export` would give."""
    searches: dict[str, Any] = {}
    for name, search in result.search_results.items():
        if search.backend:
            learn = name in TRAINING_SEARCH_NAMES
            backend = search.backend.with_options({"constant_overflow": "saturate"})
            model = replace(search.model or result.problem.model, backend=backend, state={})
            if sizes := measure_resources(model, learn=learn, outputs_class=outputs_class):
                searches[name] = replace(search, **vars(sizes))
    return replace(result, **searches)


def _write_result(result: WordLengthResult, search_name: str, path: PathLike) -> None:
    search = result.search_results[search_name]
    if not (search.met and search.backend):
        log.warning(f'{path} was not written, because "{search_name}" misses the tolerance')
    elif search.model:
        save_model(search.model, path)
    else:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(format_backend_toml(search.backend), encoding="utf-8")


def resolve_search_name(answer: str | None, *, is_trained: bool, fine_tune: bool) -> str:
    """Returns the name of the search that `out` saves."""
    training_names = () if is_trained else TRAINING_SEARCH_NAMES
    valid_names = [*(["fine_tuned"] if fine_tune else []), *training_names, "run"]
    name = (answer or valid_names[0]).replace("-", "_")
    if name not in valid_names:
        raise InputError(f'--answer "{answer}" is not available; {suggest_name(name, valid_names)}')
    return name
