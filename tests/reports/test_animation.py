"""`train --animate` and `--trace-steps`, and the replay that supplies the frames."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from neurosim import train
from neurosim.training.replay import replay_training, select_snapshot_steps

AND_COMMAND = "train and --rule perceptron --init zeros --rate 1 --no-shuffle"


@pytest.mark.parametrize(
    "backend", ["float", "fixed:s10/6,rounding=stochastic", "mark1:preset=worn"]
)
@pytest.mark.parametrize("validation", [0, 0.2])
def test_replay_repeats_the_run(backend, validation):
    options = {"backend": backend, "validation": validation, "rate": 0.25, "batch": 7}
    result = train("iris", epochs=9, trace=3, **options)
    steps = select_snapshot_steps(result, 20)
    assert steps[:2] == [0, 1] and len(steps) <= 20 and (np.diff(steps) > 0).all()
    third, last = replay_training(result, [3, steps[-1]])
    assert (third.rows + 1).tolist() == result.trace[2]["rows"]
    expected = result.trace[2]["layers"]["hidden"]["weights"]["x"]
    assert third.result.model.network.connections[0].weights.tolist() == expected
    assert last.result.model.network == result.model.network


def test_short_run_has_a_frame_for_each_step(cli):
    result = cli(*AND_COMMAND.split(), "--epochs", 1, "--animate", "and.gif")
    assert result.code == 0, result.err
    with Image.open("and.gif") as animation:
        assert animation.n_frames == 5
        colors = []
        for index in (0, 1):  # zero weights fire everywhere, and the first step turns them off
            animation.seek(index)
            colors.append(animation.convert("RGB").getpixel((740, 200)))
    assert [blue > red for red, _, blue in colors] == [True, False]


@pytest.mark.parametrize(
    ("data", "options"),
    [("clusters", {"rule": "competitive", "batch": 250}), ("iris", {"epochs": 0})],
)
def test_other_runs_are_animated(data, options, tmp_path):
    result = train(data, animate=tmp_path / "run.gif", **{"epochs": 1} | options)
    with Image.open(tmp_path / "run.gif") as animation:
        assert animation.n_frames == 1 + 2 * len(result.losses)


def test_wrong_suffix_is_refused_before_training(cli):
    result = cli("train", "iris", "--animate", "run.png", "--out", "m.npz")
    assert result.code == 2 and "must end in .gif" in result.err
    assert not Path("m.npz").exists()


def test_trace_steps_sets_the_number_of_traced_steps(cli):
    assert len(cli(*AND_COMMAND.split(), "--trace-steps", 13, "--json").json["trace"]) == 13
    assert "\n13 " in cli(*AND_COMMAND.split(), "--trace-steps", 13).out
    assert cli(*AND_COMMAND.split(), "--trace-steps", -1).code == 2
