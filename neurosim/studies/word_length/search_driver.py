"""Runs the searches of `bits` concurrently. The thread count does not affect the results."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cache
from threading import Event

from neurosim.backends.spec import Backend
from neurosim.backends.threads import get_thread_count
from neurosim.common.progress import ProgressCallback
from neurosim.network.plan import plan_ticks
from neurosim.runtime.format_validation import validate_formats
from neurosim.studies.word_length.fine_tuning import search_fine_tuned
from neurosim.studies.word_length.format_assignment import WordLengthAssignment, inherit_modes
from neurosim.studies.word_length.problem import SearchProblem
from neurosim.studies.word_length.result import SearchResult, WordLengthResult
from neurosim.studies.word_length.screening import Screening, create_screening
from neurosim.studies.word_length.searches import InferenceSearch, SearchSettings
from neurosim.studies.word_length.signal_range import WordLength
from neurosim.studies.word_length.training_search import TrainingSearch

_PROGRESS_INTERVAL_SECONDS = 0.1
_TYPICAL_TRAINING_COUNT = 200


def search_word_lengths(
    problem: SearchProblem,
    base_backend: Backend,
    tolerance: float,
    progress: ProgressCallback | None,
    *,
    outputs_class: bool,
    fine_tune: bool,
) -> WordLengthResult:
    """Runs the `run` search and, if `problem` can be trained, `learn` and `learn_stochastic`.

    `base_backend` holds the modes and the formats that the searches must not change.
    """
    # Rejects options for layers that the network does not have.
    validate_formats(plan_ticks(problem.model.network), base_backend, saturate=True)
    settings = SearchSettings(base_backend, tolerance, outputs_class, Event())
    if problem.setup is None:
        own_modes = inherit_modes(problem.model, base_backend)
        inference = InferenceSearch(problem, replace(settings, base_backend=own_modes))
        result = WordLengthResult(problem, tolerance, inference.find_formats())
    else:
        result = _search_concurrently(problem, replace(settings, cancel_event=Event()), progress)
    if fine_tune:
        return replace(
            result, fine_tuned=search_fine_tuned(problem, settings, result.run, progress)
        )
    return result


def _search_concurrently(
    problem: SearchProblem, settings: SearchSettings, progress: ProgressCallback | None
) -> WordLengthResult:
    base_backend = settings.base_backend
    is_stochastic = base_backend.encoding("weight").rounding == "stochastic"
    deterministic_options = {"update_rounding": "half_even"} if is_stochastic else {}
    searches: list[TrainingSearch] = []

    def count_trainings() -> int:
        return problem.reference_training_count + sum(each.training_count for each in searches)

    def wait_for_results[T](futures: Iterable[Future[T]]) -> list[T]:
        futures = list(futures)
        while wait(futures, _PROGRESS_INTERVAL_SECONDS).not_done:
            if progress:
                count = count_trainings()
                progress("bits", count, max(_TYPICAL_TRAINING_COUNT, count + count // 10))
        return [future.result() for future in futures]

    with ThreadPoolExecutor(get_thread_count()) as pool:
        try:
            indices = range(problem.validation.quick_count)
            wait_for_results(pool.submit(problem.validation.__getitem__, each) for each in indices)
            screening_future = pool.submit(create_screening, problem)
            searches += [
                TrainingSearch(
                    problem, replace(settings, base_backend=base_backend.with_options(options))
                )
                for options in (deterministic_options, {"update_rounding": "stochastic"})
            ]
            run_future = pool.submit(InferenceSearch(problem, settings).find_formats)
            (screening,) = wait_for_results([screening_future])
            (start,) = wait_for_results([pool.submit(searches[0].screen_start, screening)])
            training_futures = _submit_training_searches(pool, searches, screening, start)
            run, learn, learn_stochastic = wait_for_results([run_future, *training_futures])
        finally:
            settings.cancel_event.set()
    return WordLengthResult(
        problem, settings.tolerance, run, learn, learn_stochastic, count_trainings()
    )


def _submit_training_searches(
    pool: ThreadPoolExecutor,
    searches: list[TrainingSearch],
    screening: Screening,
    start: WordLengthAssignment | None,
) -> list[Future[SearchResult]]:
    """A task waits only for tasks that were submitted before it, so no pool size can deadlock.

    The update rounding affects only the weights' resolution and the biases. The other results of
    the first of `searches` serve all of them.
    """
    first = searches[0]
    if start is None:
        return [pool.submit(search.report_failure) for search in searches]
    weight_range = pool.submit(first.find_weight_range, start, screening)

    @cache
    def submit_screening(search: TrainingSearch, signal: str) -> Future[WordLength]:
        return pool.submit(search.screen_signal, start, signal, screening)

    other_lengths = {
        search: {
            signal: submit_screening(search if signal == "bias" else first, signal)
            for signal in search.signals
            if signal != "weight"
        }
        for search in searches
    }

    def finish_search(search: TrainingSearch) -> SearchResult:
        weight_lengths = search.list_weight_lengths(start, screening, weight_range.result())
        lengths = {signal: future.result() for signal, future in other_lengths[search].items()}
        return search.combine_lengths(start, weight_lengths, lengths)

    return [pool.submit(finish_search, search) for search in searches]
