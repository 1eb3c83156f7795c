"""`check` reads dumps as simulators and logic analyzers write them. The design is y = 0.75 x."""

from pathlib import Path

import pytest

import neurosim
from neurosim import InputError

FIXTURES = Path(__file__).parents[2] / "fixtures"
FAULTS = FIXTURES / "faults" / "traces"
GAP_DUMP = FIXTURES / "traces" / "icarus_gap.vcd"
INPUTS = [10, -7, 33, -128, 5, 127]
GAP_ROWS = [[(17 * step - 100) / 16] for step in range(12)]


def check_gain(trace, network=FAULTS / "gain.toml", **options):
    defaults = {"backend": "fixed:s8/4,rounding=floor", "map": ["x=din", "y=dout"]}
    return neurosim.check(network, trace, **defaults | options)


def write_edited_dump(directory, source, *replacements):
    content = source.read_bytes()
    for old, new in replacements:
        assert old in content
        content = content.replace(old, new)
    (directory / "edited.vcd").write_bytes(content)
    return directory / "edited.vcd"


def test_bus_with_a_variable_per_bit_is_joined():
    assert check_gain(FAULTS / "split_bus.vcd").values == 6
    mismatch = check_gain(FAULTS / "split_bus_wrong_design.vcd").difference
    assert (mismatch.step, mismatch.expected, mismatch.found) == (0, 7, 10)


@pytest.mark.parametrize("backend", ["fixed:s8/4", "fixed:s8/0"])
def test_one_bit_of_a_bus_cannot_stand_for_a_word(backend):
    signal_map = ["x[0]=din[0]", "y[0]=dout[0]"]
    with pytest.raises(InputError, match=r"'tb.din\[0\]' is one bit, but x_input is a word"):
        check_gain(FAULTS / "split_bus_wrong_design.vcd", backend=backend, map=signal_map)


def test_unknown_bit_makes_the_bus_unknown(tmp_path):
    dump = write_edited_dump(tmp_path, FAULTS / "split_bus.vcd", (b"\n1b1\n", b"\nxb1\n"))
    assert "X or Z" in str(check_gain(dump))


def test_numbered_channels_are_joined(tmp_path):
    renames = [(b"din [", b"D"), (b"dout [", b"Q"), (b"] $end", b" $end")]
    dump = write_edited_dump(tmp_path, FAULTS / "split_bus.vcd", *renames)
    assert check_gain(dump, map=["x=D*", "y=Q*"]).values == 6


def test_slices_and_bits_of_array_words_are_joined(tmp_path):
    network = neurosim.NetworkBuilder(x=1).layer("y", 2, "linear")
    network = network.connect("x", "y", [[1], [-1]], delay=0)
    (tmp_path / "t.vcd").write_text(
        "$var wire 2 a din [1:0] $end $var wire 1 b din [2] $end "
        + "".join(f"$var wire 1 {w}{b} dout[{w}] [{b}] $end " for w in "01" for b in "210")
        + "$enddefinitions $end #0 b11 a 0b 002 101 100 112 011 110\n"  # 3 gives 3 and -3
    )
    assert check_gain(tmp_path / "t.vcd", network, backend="fixed:s3/0").values == 2


@pytest.mark.parametrize(("gain", "passes"), [(3, True), (4, False)])
def test_csv_with_a_column_per_bit_is_joined(gain, passes, tmp_path):
    header = ["din", *(f"dout[{bit}]" for bit in range(8))]
    rows = [[x, *((gain * x >> 2 >> bit) & 1 for bit in range(8))] for x in INPUTS]
    (tmp_path / "t.csv").write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    assert check_gain(tmp_path / "t.csv").passed == passes


def test_named_clock_overrides_ambiguous_default():
    assert check_gain(FAULTS / "two_inner_clocks.vcd", clock="sys_clk").values == 6
    with pytest.raises(InputError, match="could be .* give it as --clock"):
        check_gain(FAULTS / "two_inner_clocks.vcd")


@pytest.mark.parametrize("clock", [None, "none", "1ns"])
def test_dump_without_a_clock_is_sampled_at_each_timestamp(clock):
    result = check_gain(FAULTS / "no_clock.vcd", clock=clock)
    assert result.passed and result.values == 6


def test_sampling_period_counts_repeated_values_and_skips_transients(tmp_path):
    (tmp_path / "t.vcd").write_text(
        "$timescale 100 ps $end $var wire 8 a din $end $var wire 8 b dout $end "
        "$enddefinitions $end #0 b100 a #30 b11 b #200 b1000 a #230 b110 b #300\n"
    )
    assert check_gain(tmp_path / "t.vcd", clock="10ns", data=[[0.25], [0.25], [0.5]])
    assert not check_gain(tmp_path / "t.vcd", clock="none")


def test_possible_clock_is_not_ignored(tmp_path):
    dump = write_edited_dump(tmp_path, FAULTS / "split_bus.vcd", (b" clk ", b" tick "))
    with pytest.raises(InputError, match="give --clock a signal, such as 'tb.tick'"):
        check_gain(dump)


@pytest.mark.parametrize("output", ["DataOut", "WeakOut", "IntegerOut"])
def test_ghdl_dump_with_weak_levels_and_lowercased_names_passes(output):
    options = {"clock": "SysClk", "valid": "Strobe", "latency": 1}
    dump, signal_map = FIXTURES / "traces" / "ghdl_gain.vcd", {"x": "DataIn", "y": output}
    result = check_gain(dump, map=signal_map, **options)
    assert result.passed and result.values == 6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_non_ascii_header_is_read(encoding, tmp_path):
    header = "$date 3 März $end $comment 5 µs $end $scope module Prüfstand $end\n".encode(encoding)
    dump = write_edited_dump(
        tmp_path, FAULTS / "no_clock.vcd", (b"$timescale", header + b"$timescale")
    )
    assert check_gain(dump).values == 6


@pytest.mark.parametrize(("data", "value_count"), [(None, 8), (GAP_ROWS, 9 + 9)])
def test_steps_around_a_gap_stay_aligned(data, value_count):
    """The gap hides the inputs of steps 4 to 6, and the outputs of steps 3 to 5."""
    result = check_gain(GAP_DUMP, latency=1, data=data)
    assert result.passed and (result.values, result.gap_steps) == (value_count, 4)
    assert "Not checked, because of $dumpoff: 4 steps" in str(result)


def test_mismatch_after_a_gap_fails(tmp_path):
    dump = write_edited_dump(tmp_path, GAP_DUMP, (b"\nb110100 ", b"\nb110101 "))  # 70 * 3 >> 2
    assert check_gain(dump, latency=1).difference.step == 10


def test_state_is_unknown_after_a_gap_that_hides_inputs():
    network = neurosim.NetworkBuilder(x=1).layer("y", 1, "linear")
    network = network.connect("x", "y", [[0.75]], delay=0).connect("y", "y", [[0]], delay=1)
    result = check_gain(GAP_DUMP, network, latency=1)
    assert result.passed and (result.values, result.gap_steps) == (3, 9)


@pytest.mark.parametrize(
    "replacement",
    [
        (b"\n", b" "),
        (b"\n", b"\r\n"),
        (b"\n#", b"\n$comment #999 0b1 b1 $dumpoff $end\n#"),
        (b"\n#", b"\nr1.5 #7 sidle $dumpoff b1010 #8\n#"),  # identifier codes of other variables
    ],
    ids=["one line", "CRLF", "comments", "other variables"],
)
def test_layout_and_unrelated_changes_do_not_affect_samples(replacement, tmp_path):
    result = check_gain(write_edited_dump(tmp_path, FAULTS / "split_bus.vcd", replacement))
    assert result.passed and result.values == len(INPUTS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (b"ERROR", "ERROR at time [0-9]+ is not a value change"),
        (b"#7.5", "#7.5 is not an integer time"),
        (b"b1q b1", "b1q is not a vector of bits"),
        (b"b12 b1", "b12 is not a vector of bits"),
    ],
)
def test_malformed_value_change_is_rejected(change, cause, tmp_path):
    dump = write_edited_dump(tmp_path, FAULTS / "split_bus.vcd", (b"\n1b1\n", b"\n%b\n" % change))
    with pytest.raises(InputError, match=f"is not valid VCD: '{cause}"):
        check_gain(dump)
