"""A scaled-down run of examples/gupta_2015.py."""

import runpy
from pathlib import Path

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "gupta_2015.py"


def test_only_stochastic_rounding_matches_float_at_8_fraction_bits(capsys):
    main = runpy.run_path(str(EXAMPLE_PATH))["main"]
    main(["digits", "--hidden", "100,100", "--fractions", "8", "--epochs", "60"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    errors = {(row[0].rpartition("=")[2], row[1]): float(row[2].rstrip("%")) for row in rows}
    for deviation in ("0.01", "0.1"):
        assert errors["stochastic", deviation] < errors["float32", deviation] + 1.5 < 10
    assert errors["half_down", "0.01"] > 80
    assert "lost_updates" in rows[4][5]
