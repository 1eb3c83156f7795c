"""Runs a sweep: one job per point and seed, unless its result is already cached."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from neurosim.backends.spec import Backend
from neurosim.common.errors import InputError
from neurosim.common.progress import ProgressCallback
from neurosim.common.text import format_count
from neurosim.model.options import parse_options
from neurosim.studies.sweep.executors import RunRecord, run_jobs_locally, run_jobs_on_cluster
from neurosim.studies.sweep.grid import SweepPoint
from neurosim.studies.sweep.inputs import SweepInputs
from neurosim.studies.sweep.plugin_fingerprint import compute_plugin_fingerprint
from neurosim.studies.sweep.result import SweepOutcome
from neurosim.studies.sweep.result_cache import ResultCache, compute_cache_key, compute_code_version
from neurosim.training.run import run_training
from neurosim.training.setup import TrainingSetup

log = logging.getLogger("neurosim")

_MAX_CURVE_POINT_COUNT = 100  # each run's learning curve is subsampled to this length
_setup_cache: dict[tuple[str, str], TrainingSetup] = {}  # per process; at most one entry


class _RunParameters(NamedTuple):
    options: dict[str, Any]
    backend: Backend


type _Jobs = dict[str, tuple[SweepInputs, _RunParameters]]  # by cache key


def run_sweep(
    points: Sequence[SweepPoint],
    point_inputs: Sequence[SweepInputs],
    seeds: range,
    *,
    cache: ResultCache,
    worker_count: int | None,
    scheduler: str | None,
    progress: ProgressCallback | None,
) -> tuple[tuple[SweepOutcome, ...], int]:
    """Returns the outcome of each point, and the number of runs that were read from `cache`."""
    jobs, point_keys = _list_jobs(points, point_inputs, seeds)
    records = {key: record for key in jobs if (record := cache.load_record(key))}
    if reused_count := len(records):
        log.info(
            f"reusing {reused_count:,} of {format_count(len(jobs), 'run')} from {cache.directory}"
        )
    if pending := {key: job for key, job in jobs.items() if key not in records}:
        if scheduler:
            completed = run_jobs_on_cluster(_run_training_job, pending, scheduler)
        else:
            completed = run_jobs_locally(_run_training_job, pending, worker_count)
        for key, record in completed:
            records[key] = record
            if "error" not in record:
                cache.save_record(key, record)
            if progress:
                progress("sweep", len(records), len(jobs))
        _setup_cache.clear()
    outcomes = tuple(
        SweepOutcome(point, inputs, tuple({"seed": seed} | records[keys[seed]] for seed in seeds))
        for point, inputs, keys in zip(points, point_inputs, point_keys, strict=True)
    )
    if not any(outcome.finished_runs for outcome in outcomes):
        raise InputError(f"every run failed. The first error: {outcomes[0].runs[0]['error']}")
    return outcomes, reused_count


def _list_jobs(
    points: Sequence[SweepPoint], point_inputs: Sequence[SweepInputs], seeds: range
) -> tuple[_Jobs, list[dict[int, str]]]:
    """Returns the distinct jobs, and for each point the cache key of each seed."""
    jobs: _Jobs = {}
    point_keys = []
    for point, inputs in zip(points, point_inputs, strict=True):
        keys = {}
        for seed in seeds:
            options = point.options | {"seed": seed}
            description = _describe_run(options, point.backend)
            key = compute_cache_key(inputs.fingerprint, point.backend, description)
            keys[seed] = key
            jobs[key] = inputs, _RunParameters(options, point.backend)
        point_keys.append(keys)
    # Jobs that differ only in their backend become adjacent, so that they can share a setup.
    sorted_keys = sorted(jobs, key=lambda key: repr(jobs[key][1].options))
    return {key: jobs[key] for key in sorted_keys}, point_keys


def _describe_run(options: dict[str, Any], backend: Backend) -> object:
    """Returns the options in canonical form, so that 0.5 equals "0.50", and any plugin's hash."""
    try:
        train_options, rule = parse_options(options)
    except InputError:
        return sorted(options.items())
    fingerprint = compute_plugin_fingerprint(rule, train_options.loss, backend)
    if fingerprint is None:  # a unique key, so that the result is never reused
        fingerprint = secrets.token_hex()
    return train_options.model_dump_json(), rule.model_dump_json(), fingerprint


def _get_setup(inputs: SweepInputs, options: dict[str, Any]) -> TrainingSetup:
    """Reuses the previous job's setup, which caches the float run that diagnostics need."""
    key = inputs.fingerprint, repr(options)
    setup = _setup_cache.get(key) or inputs.create_setup(options)
    _setup_cache.clear()
    _setup_cache[key] = setup
    return setup


def _run_training_job(inputs: SweepInputs, parameters: _RunParameters) -> RunRecord:
    if inputs.code_version != compute_code_version():
        raise InputError("the worker has a different version of neurosim, NumPy or Numba")
    result = run_training(_get_setup(inputs, parameters.options), parameters.backend, study=True)
    score, epoch_count = result.test or result.train, len(result.losses)
    point_count = min(epoch_count, _MAX_CURVE_POINT_COUNT)
    epochs = np.unique(np.linspace(1, epoch_count, point_count).round().astype(int))
    return {
        "measure": score.headline[0],
        "score": score.headline[1],
        "train_score": result.train.headline[1],
        "balanced_accuracy": score.balanced_accuracy if result.train.is_imbalanced else None,
        "loss": score.loss,
        "train": result.train.to_json(),
        "test": result.test and result.test.to_json(),
        "epochs": epoch_count,
        "overflows": result.overflows,
        "lost_update_share": result.lost_update_share,
        "saturated": result.saturated_count,
        "warnings": list(result.warnings),
        "findings": [
            asdict(finding) | {"remedies": list(finding.remedies)} for finding in result.findings
        ],
        "curve": {"epochs": epochs.tolist(), "losses": result.losses[epochs - 1].tolist()},
    }
