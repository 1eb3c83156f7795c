"""The text reports of training runs."""

import pytest

import neurosim


@pytest.mark.parametrize("command", ["train", "compare"])
def test_diagnostics_table_reports_lost_updates(cli, tmp_path, command):
    """Each of 64 updates is an eighth of a step, so the weight stays at 0.5."""
    (tmp_path / "rows.csv").write_text("x,y\n" + "1,1\n" * 64)
    (tmp_path / "net.toml").write_text(
        'inputs = {x = 1}\nlayers.y = {size = 1, transfer = "linear", learn_bias = false}\n'
        'connections = [{from = "x", to = "y", weights = [[0.5]]}]\n'
    )
    arguments = "rows.csv --network net.toml --rule adaline --task regress --holdout 0 --epochs 1"
    arguments += f" --rate {1 / 64} --backend fixed:s8/4 --diagnostics"
    stdout = cli(command, *arguments.split()).out
    lines = [" ".join(line.split()) for line in stdout.splitlines()]
    assert "y weight from x s8/4 0 0.5 3 0 100.0% 100.0% -0.125 0.0%" in lines
    assert "layer y lost 100% of its update size to rounding" in stdout


def test_counts_of_one_are_singular():
    text = str(neurosim.train([[1.0]], [0.5], rule="adaline", task="regress", epochs=1))
    assert "1 row to train" in text
    assert "1 input ->" in text
    assert "1 epoch," in text
