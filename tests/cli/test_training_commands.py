"""Help and error reporting of the `train` and `predict` commands."""

from pathlib import Path

import pytest

from neurosim.cli.commands import COMMANDS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing.csv", "missing.csv"),
        ("train xor --backend fixed:s99/2", "widths are 2 to 32"),
        ("train xor --backend fixed:hiden.weight=s8/4", 'did you mean "hidden"'),
        ("train xor --backend fixed:u8/4", "unsigned error"),
        ("train xor --backend float --backend=fixed", "takes one --backend"),
        ("train xor --rule backpop", 'did you mean "backprop"'),
        ("train xor --transfer step", "step has no slope"),
        ("train xor --rule perceptron --hidden 3", "--hidden"),
        ("train xor --normalised", "applies to adaline"),
        ("train xor --rule adaline --loss cross-entropy", "backprop"),
        ("train xor --rate nan", "rate"),
        ("train xor --epochs -1", "epochs"),
        ("train xor --hidden 1000000,1000000", "limit"),
        ("train xor --momentum 0.999 --backend fixed", "never decay"),
        ("train xor --holdout 0.99", "none of the 4 rows"),
        ("train xor --out nowhere/m.npz", "no folder nowhere"),
        ("train xor --plot curves.txt", ".png"),
        ("train diabetes --scale none --backend fixed", "activation=s16/6 would hold"),
        ("train counts.csv", "--task"),
        ("predict missing.npz xor", "no such file"),
        ("predict counts.csv xor", "not a neurosim model"),
    ],
)
def test_invalid_input_prints_one_error_and_exits_with_2(cli, arguments, message):
    Path("counts.csv").write_text("a,n\n" + "".join(f"{n},{n % 30}\n" for n in range(60)))
    outcome = cli(*arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert outcome.err.count("error: ") == 1 and message in outcome.err


@pytest.mark.parametrize("command", COMMANDS)
def test_command_help_includes_example(cli, command):
    assert f"Example: neurosim {command}" in cli(command, "--help").out
