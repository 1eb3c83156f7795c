"""`sweep`: the grid, the executors, the result cache and the output files."""

import csv
import io
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest

import neurosim
from neurosim.common.errors import InputError
from neurosim.studies.sweep import executors, inputs, jobs, result_cache
from neurosim.studies.sweep.axes import parse_axes

AXES = {"bits": [7, 10], "update_rounding": ["half_even", "stochastic"]}
FAST_OPTIONS = {"epochs": 5, "seeds": 2, "workers": 1, "cache": None}


def run_sweep(data="moons", **options):
    return neurosim.sweep(data, **(FAST_OPTIONS | options))


def get_runs(result):
    return result.to_json()["runs"]


def list_backends(**options):
    outcomes = run_sweep(epochs=0, seeds=1, **options).outcomes
    return [str(outcome.point.backend) for outcome in outcomes]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bits=4..7", "4 5 6 7"),
        ("bits=4..9:2,16,4", "4 6 8 16"),
        ("noise=0..0.3:0.1", "0 0.1 0.2 0.3"),
        ("rate=1e-2..10:x10", "0.01 0.1 1 10"),
        ("hidden=32,16;8", "32,16 8"),
        ("weight=ap_fixed<8,4>,s6/3", "ap_fixed<8,4> s6/3"),
    ],
)
def test_parse_axes_expands_lists_and_ranges(text, expected):
    assert list(parse_axes(text).values()) == [tuple(expected.split())]


def test_axes_select_the_backend_and_resize_its_formats():
    assert list_backends(vary="rate=0.1") == ["float"]
    assert list_backends(vary="noise=0.1") == ["mark1:noise=0.1"]
    assert list_backends(vary="bits=6,8") == ["fixed:s6/2", "fixed:s8/4"]
    assert list_backends(vary=["fraction=3", "bits=8"]) == ["fixed:s8/3"]
    assert list_backends(vary="y.weight_bits=6", backend="fixed:s8/5") == [
        "fixed:s8/5,y.weight=s6/3"
    ]
    assert list_backends(vary="bits=8", backend=["float", "fixed"]) == ["float", "fixed:s8/4"]


def test_each_run_matches_train():
    result = run_sweep(vary={"rate": [0.1, 2], "bits": [8]}, seeds=3, seed=5)
    for point, rate in zip(result.to_json()["points"], (0.1, 2), strict=True):
        runs = [
            neurosim.train("moons", backend="fixed:s8/4", rate=rate, seed=seed, epochs=5)
            for seed in (5, 6, 7)
        ]
        scores = [run.test.accuracy for run in runs]
        assert point["mean"] == pytest.approx(statistics.mean(scores))
        assert point["std"] == pytest.approx(statistics.stdev(scores))


def test_unsupervised_rule_is_scored_by_its_own_metric():
    (point,) = run_sweep(rule="kohonen").to_json()["points"]
    runs = [neurosim.train("moons", rule="kohonen", epochs=5, seed=seed) for seed in (0, 1)]
    assert point["measure"] == runs[0].train.headline[0] != "accuracy"
    assert point["min"] == min(run.train.headline[1] for run in runs)


def test_results_do_not_depend_on_the_worker_count():
    assert get_runs(run_sweep(vary=AXES, workers=2)) == get_runs(run_sweep(vary=AXES))


def test_dask_results_match_local_results_when_a_worker_is_killed(tmp_path):
    options = {"vary": AXES, "seeds": 8, "epochs": 100}
    expected, killed_pids = get_runs(run_sweep(**options)), []
    cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **cluster_options) as cluster:

        def kill_first_worker(*_):
            if not killed_pids:
                killed_pids.append(cluster.workers[0].pid)
                os.kill(killed_pids[0], signal.SIGKILL)

        dask_options = {"scheduler": cluster.scheduler_address, "workers": None, "cache": tmp_path}
        result = run_sweep(progress=kill_first_worker, **options, **dask_options)
    assert killed_pids
    assert get_runs(result) == expected
    assert len(list(tmp_path.glob("*.json"))) == 32


def test_killed_sweep_resumes_from_the_cache_and_leaves_no_workers(tmp_path):
    def count_cached_runs():
        return len(list(tmp_path.glob("[!.]*.json")))

    options = {"vary": "bits=7..14", "seeds": 3, "epochs": 300, "cache": str(tmp_path)}
    script = f"import neurosim; neurosim.sweep('moons', workers=2, **{options!r})"
    process = subprocess.Popen(
        [sys.executable, "-c", script], cwd=Path(neurosim.__file__).parents[1]
    )
    while count_cached_runs() < 3 and process.poll() is None:
        time.sleep(0.005)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    cached_count = count_cached_runs()
    assert 3 <= cached_count < 24
    result = run_sweep(**options)
    assert result.reused_count == cached_count
    assert get_runs(result) == get_runs(run_sweep(**(options | {"cache": None})))
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)


def test_cache_misses_after_any_input_changes(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).random((40, 3))
    rows[:, 2] = rows[:, 0] > 0.5
    data, test, network = tmp_path / "rows.csv", tmp_path / "test.csv", tmp_path / "net.toml"
    network_text = (
        'inputs = {x = 2}\nlayers.y = {size = 1, transfer = "logistic"}\n'
        'connections = [{from = "x", to = "y", weights = [[0.5, 0.25]]}]\n'
    )
    options = {"network": network, "test": test, "backend": "fixed", "cache": tmp_path / "runs"}

    def count_hits(**overrides):
        return run_sweep(data, **(options | overrides)).reused_count

    for path in (data, test):
        np.savetxt(path, rows, delimiter=",")
    network.write_text(network_text)
    assert (count_hits(), count_hits(), count_hits(seeds=3), count_hits(epochs="5")) == (0, 2, 2, 2)
    assert count_hits(rate=0.3) == 0
    assert count_hits(backend="fixed:s9/5") == 0
    assert count_hits(shuffle=False) == 0
    assert count_hits(rule="adaline") == 0
    assert count_hits(rule="adaline", normalised=True) == 0
    for path in (data, test):
        np.savetxt(path, rows + np.array([1e-9, 0, 0]), delimiter=",")
        assert count_hits() == 0
    network.write_text(network_text.replace("0.25", "0.26"))
    assert (count_hits(), count_hits()) == (0, 2)
    for path in (tmp_path / "runs").glob("*.json"):
        path.write_text(path.read_text()[:50])
    assert count_hits() == 0
    for module in (result_cache, inputs, jobs):
        monkeypatch.setattr(module, "compute_code_version", lambda: "later")
    assert count_hits() == 0


def test_failed_run_is_reported_and_the_others_finish(cli):
    command = "sweep diabetes --rule adaline --vary rate=50,0.01 --epochs 5 --workers 1"
    failed, succeeded = cli(*command.split(), "--json").json["points"]
    assert (failed["failed"], failed["mean"], succeeded["finished"]) == (3, None, 3)
    assert "rate=50, seed 0 failed: training diverged" in cli(*command.split()).out


def test_worker_crash_fails_only_the_job_that_caused_it():
    def square_or_crash(_shared, number):
        if number == 2:
            os._exit(1)
        return {"square": number**2}

    square_jobs = {str(number): (None, number) for number in range(6)}
    records = dict(executors.run_jobs_locally(square_or_crash, square_jobs, 2))
    assert "worker process died" in records.pop("2")["error"]
    assert records == {str(number): {"square": number**2} for number in (0, 1, 3, 4, 5)}


def test_csv_and_json_outputs_agree_and_two_axes_plot_as_a_heat_map(cli, tmp_path):
    command = "sweep moons --vary bits=8..11 --vary rate=0.25..2:x2 --seeds 1 --epochs 2"
    arguments = [*command.split(), "--workers", "1"]
    stdout = cli(*arguments, "--csv", "--out", "all.json", "--plot", "map.svg").out
    cli(*arguments, "--out", "table.csv")
    assert (tmp_path / "table.csv").read_text() == stdout
    points = json.loads((tmp_path / "all.json").read_text())["points"]
    rows = list(csv.DictReader(io.StringIO(stdout)))
    assert [float(row["mean"]) for row in rows] == [point["mean"] for point in points]
    assert (len(rows), rows[5]["backend"], rows[5]["rate"]) == (16, "fixed:s9/5", "0.5")
    assert "<image" in (tmp_path / "map.svg").read_text()


def test_output_cannot_overwrite_the_data(tmp_path):
    (data := tmp_path / "rows.csv").write_text("x,y\n0,0\n1,1\n")
    with pytest.raises(InputError, match="cannot write .*rows.csv.* reads"):
        run_sweep(data, out=tmp_path / "." / "rows.csv")
    assert data.read_text() == "x,y\n0,0\n1,1\n"


def test_unreachable_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr(executors, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # reserves a port on which nothing listens
        with pytest.raises(InputError, match="cannot connect to a Dask scheduler"):
            run_sweep(workers=None, scheduler=f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": "rate"}, "needs a name and values"),
        ({"vary": "rate="}, "has no values"),
        ({"vary": "rte=1"}, 'did you mean "rate"'),
        ({"vary": "rounding=flor"}, 'did you mean "floor"'),
        ({"vary": "rate=0.1,fast"}, "rate should be a valid number"),
        ({"vary": "rate=0.1..0.5"}, "needs a step"),
        ({"vary": "bits=8..4"}, "a range must be increasing"),
        ({"vary": "bits=1..4"}, "widths are 2 to 32"),
        ({"vary": "epochs=1..1e99"}, "the limit is 100,000"),
        ({"vary": "seed=1,2"}, "use --seeds"),
        ({"vary": "epochs=1,2"}, "--epochs is both given and varied"),
        ({"vary": "noise=0.1", "backend": "fixed"}, "noise is an option of mark1"),
        ({"vary": "z.weight=s8/4"}, 'names no layer "z"'),
        ({"seeds": 0}, "seeds should be an integer from 1"),
        ({"out": "table.txt"}, "must end in .csv or .json"),
        ({"report": "rows.csv"}, "must end in .html"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        run_sweep(**options)
