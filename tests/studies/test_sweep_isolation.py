"""A sweep's cache with plugin code, and its use of a Dask cluster."""

import importlib
import sys

import pytest
from distributed import LocalCluster

import neurosim
from neurosim.backends.threads import get_thread_count
from neurosim.common.errors import InputError
from neurosim.rules import RULES
from neurosim.studies.sweep import executors

PLUGIN_SOURCE = """
import sweep_plugin_settings
from neurosim.rules import RULES

class PluginRule(RULES["adaline"]):
    def default_rate(self, context):
        return sweep_plugin_settings.RATE * {factor}
"""
CLUSTER_OPTIONS = {
    "protocol": "tcp",
    "host": "127.0.0.1",
    "processes": False,
    "dashboard_address": None,
}


def run_plugin_sweep(cache):
    return neurosim.sweep("iris", rule="plugin", epochs=1, seeds=1, workers=1, cache=cache)


def test_cache_is_reused_only_for_unchanged_plugin_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    reused_counts = []
    for factor, rate in [(1, 0.01), (1, 0.01), (2, 0.01), (2, 0.03)]:
        (tmp_path / "sweep_plugin.py").write_text(PLUGIN_SOURCE.format(factor=factor))
        (tmp_path / "sweep_plugin_settings.py").write_text(f"RATE = {rate}")
        importlib.invalidate_caches()
        monkeypatch.setitem(RULES, "plugin", importlib.import_module("sweep_plugin").PluginRule)
        reused_counts.append(run_plugin_sweep(tmp_path / "cache").reused_count)
        del sys.modules["sweep_plugin"], sys.modules["sweep_plugin_settings"]
    assert reused_counts == [0, 1, 0, 0]


def test_plugin_without_a_source_file_is_never_reused(tmp_path, monkeypatch):
    rule = type("NotebookRule", (RULES["adaline"],), {"__module__": "notebook"})
    monkeypatch.setitem(RULES, "plugin", rule)
    assert [run_plugin_sweep(tmp_path).reused_count for _ in range(2)] == [0, 0]


def report_thread_count(shared, parameters):
    return {"thread_count": get_thread_count()}


def test_dask_job_runs_on_one_thread(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "8")
    with LocalCluster(n_workers=1, **CLUSTER_OPTIONS) as cluster:
        jobs, address = {"job": (None, None)}, cluster.scheduler_address
        records = dict(executors.run_jobs_on_cluster(report_thread_count, jobs, address))
    assert records == {"job": {"thread_count": 1}}
    assert get_thread_count() == 8


def test_scheduler_without_workers_warns_and_times_out(monkeypatch, caplog):
    monkeypatch.setattr(executors, "_NO_WORKER_TIMEOUT_SECONDS", 0.3)
    with (
        LocalCluster(n_workers=0, **CLUSTER_OPTIONS) as cluster,
        pytest.raises(InputError, match="has had no workers"),
    ):
        neurosim.sweep("xor", seeds=1, scheduler=cluster.scheduler_address, cache=None)
    assert "has no workers; waiting" in caplog.text
