"""A fused kernel computes what the separate kernels compute, or is not used."""

from collections.abc import Callable

import numpy as np
import pytest

from neurosim.backends.compiler.compiling import compile_kernel
from neurosim.backends.compiler.fusion import fuse_kernel
from neurosim.backends.compiler.structs import Int64Array, Struct


class Stage(Struct):
    apply: Callable[[Stage], None]
    source: Int64Array
    target: Int64Array
    gain: int
    call_count: int


class Pipeline(Struct):
    stages: list[Stage]
    current: Stage
    level: float


def scale_element(stage: Stage) -> None:
    stage.target[0] = stage.source[1] * stage.gain + 1
    stage.call_count += 1


def run_stages(pipeline: Pipeline, repeat_count: int) -> None:
    for _ in range(repeat_count):
        for stage in pipeline.stages:
            stage.apply(stage)


def run_with_temporary_gain(pipeline: Pipeline, _: int) -> None:
    stage = pipeline.stages[0]
    gain, stage.gain = stage.gain, 100
    scale_element(stage)
    stage.gain = gain


def run_selected_stage(pipeline: Pipeline, index: int) -> None:
    scale_element(pipeline.stages[index])


def store_stage(pipeline: Pipeline, _: int) -> None:
    pipeline.current = pipeline.stages[0]


def raise_to_power(pipeline: Pipeline, base: int) -> None:
    pipeline.stages[0].gain = (base + 0.1) ** pipeline.level


@pytest.fixture(autouse=True)
def use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


def create_pipeline(gain=2):
    """Both stages read values[1]. The second writes it, through another view."""
    values, apply = np.array([0, 1, 0]), compile_kernel(scale_element, None)
    stages = [
        Stage(apply=apply, source=values, target=values[2:], gain=5),
        Stage(apply=apply, source=values[:2], target=values[1:], gain=gain),
    ]
    return Pipeline(stages=stages), values


def fuse_function(function, pipeline, variable_fields=(), may_compile=True):
    kernel = compile_kernel(function, None)
    return fuse_kernel(kernel, pipeline, variable_fields, may_compile=may_compile)


def test_overlapping_arrays_and_written_fields_are_updated():
    pipeline, values = create_pipeline()
    assert fuse_function(run_stages, pipeline).try_call(3)
    assert values.tolist() == [0, 15, 36]
    assert [stage.call_count for stage in pipeline.stages] == [3, 3]


def test_field_that_a_kernel_changes_and_restores_is_not_frozen():
    pipeline, values = create_pipeline()
    assert fuse_function(run_with_temporary_gain, pipeline).try_call(0)
    assert (values[2], pipeline.stages[0].gain) == (101, 5)


@pytest.mark.parametrize(
    "statement",
    [
        "pipeline.stages[1].gain = 3",
        "pipeline.stages[0].source = values.copy()",
        "pipeline.stages = pipeline.stages[:1]",
        "pipeline.stages[0].apply = other_kernel",
    ],
)
def test_kernel_does_not_run_after_python_changes_a_frozen_field(statement):
    pipeline, values = create_pipeline()
    fused, other_kernel = fuse_function(run_stages, pipeline), compile_kernel(run_stages, None)
    exec(statement, {"pipeline": pipeline, "values": values, "other_kernel": other_kernel})
    assert not fused.try_call(1)
    assert values.tolist() == [0, 1, 0]


def test_python_may_change_variable_fields():
    pipeline, values = create_pipeline()
    fused = fuse_function(run_stages, pipeline, {(Stage, "gain"), (Stage, "source")})
    pipeline.stages[0].source, pipeline.stages[1].gain = np.array([0, 10]), 7
    assert fused.try_call(1)
    assert values.tolist() == [0, 8, 51]


def test_cached_code_serves_other_memory_but_not_other_constants():
    assert fuse_function(run_stages, create_pipeline()[0], may_compile=False) is None
    fuse_function(run_stages, create_pipeline()[0])
    assert fuse_function(run_stages, create_pipeline(gain=3)[0], may_compile=False) is None
    pipeline, values = create_pipeline()
    pipeline.stages[0].call_count = 40
    assert fuse_function(run_stages, pipeline, may_compile=False).try_call(1)
    assert (values.tolist(), pipeline.stages[0].call_count) == ([0, 3, 6], 41)


@pytest.mark.parametrize("function", [run_selected_stage, store_stage, raise_to_power])
def test_unsupported_kernel_is_not_fused(function):
    assert fuse_function(function, create_pipeline()[0]) is None
