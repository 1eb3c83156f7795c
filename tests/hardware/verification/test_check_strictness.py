"""`check` rejects traces that match only in part."""

import pytest

import neurosim
from neurosim import InputError
from neurosim.data.tabular import source

GAIN_NETWORK = (
    neurosim.NetworkBuilder(x=1).layer("y", 2, "linear").connect("x", "y", [[2], [-1]], delay=0)
)
VCD_TEMPLATE = """$scope module bench $end
$var wire 1 ! clk $end $var wire 8 a din $end $var {} $end
$upscope $end $enddefinitions $end #0 0! b1 a {} #5 1!
"""


@pytest.fixture
def check(tmp_path):
    def check_trace(text, *maps, name="trace.csv", **options):
        (tmp_path / name).write_text(text)
        maps = ["x=din", *(maps or ["y=dout"])]
        return neurosim.check(
            GAIN_NETWORK, tmp_path / name, backend="fixed:s8/0", map=maps, **options
        )

    return check_trace


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("din,dout[0]\n1,2\n", r"has no 'dout\[1\]' for y_output\[1\]"),
        ("din,dout[1],dout[2]\n1,-1,9\n", r"has no 'dout\[0\]'.*Words count from 0"),
        ("din,dout[0],dout[1],dout[2]\n1,2,-1,9\n", r"has 'dout\[2\]', but y_output has only 2"),
    ],
)
def test_whole_signal_requires_exactly_its_words(check, text, message):
    with pytest.raises(InputError, match=message):
        check(text)


def test_single_word_can_be_mapped(check):
    assert "(1 of 2 words)" in str(check("din,dout[2]\n1,-1\n", "y[1]=dout[2]"))


def test_conflicting_maps_are_rejected(check):
    with pytest.raises(InputError, match=r"gives y_output\[0\] two signals"):
        check("din,bad,good\n1,9,2\n", "y[0]=bad", "y[0]=good")


@pytest.mark.parametrize(
    ("bus", "passes"), [("0xff02", True), ("-254", True), ("0x1ff02", False), ("-65790", False)]
)
def test_bits_above_bus_width_fail(check, bus, passes):
    assert check(f"din,dout\n1,{bus}\n").passed == passes


def test_result_without_input_fails(check):
    text = "din,dout,go,done\n1,0,1,0\n0,0xff02,0,1\n0,0xff02,0,1\n"
    result = check(text, valid="go", output_valid="done")
    assert not result and "high at 2 clocks, for only 1 step" in result.problem


def test_rows_after_data_are_reported_unchecked(check):
    result = check("din,dout\n1,0xff02\n1,77\n", data=[[1]])
    assert result.unchecked_steps == 1


def test_one_bit_wire_is_unsigned(tmp_path):
    gate = neurosim.NetworkBuilder(x=1).layer("y", 1, "step").connect("x", "y", [[1]], delay=0)
    (tmp_path / "t.vcd").write_text(VCD_TEMPLATE.format("wire 1 q fired", "1q"))
    signal_map = {"x": "din", "y": "fired"}
    assert neurosim.check(gate, tmp_path / "t.vcd", backend="fixed:s8/0", map=signal_map)


def test_real_variable_is_rejected(check):
    with pytest.raises(InputError, match="the real number 2.5 at time 0; dump the vector"):
        check(VCD_TEMPLATE.format("real 64 q dout", "r2.5 q"), "y[0]=dout", name="t.vcd")


def test_binary_dump_is_rejected(check):
    with pytest.raises(InputError, match="binary dump: have the simulator write VCD"):
        check("\0\0", name="t.fst")


def test_only_mismatch_location_is_looked_up(check, monkeypatch):
    """A lookup rereads the file, so one lookup per row would take quadratic time."""
    calls = []
    monkeypatch.setattr(
        source.TableSource, "get_line_number", lambda *arguments: calls.append(arguments) or 52
    )
    result = check("din,dout\n" + "1,0xff02\n" * 50 + "1,0xff03\n")
    assert (result.difference.step, len(calls)) == (50, 1)


def test_export_removes_stale_vectors(tmp_path):
    renamed = neurosim.NetworkBuilder(x=1).layer("z", 1).connect("x", "z", [[1]])
    neurosim.export(GAIN_NETWORK, to="vectors", out=tmp_path)
    (tmp_path / "y_potential.hex").write_text("edited")
    (tmp_path / "unrelated.hex").write_text("00")
    neurosim.export(renamed, to="vectors", out=tmp_path)
    remaining = {path.stem for path in tmp_path.glob("*.hex")}
    assert remaining == {"sensor", "x_input", "z_potential", "z_output", "y_potential", "unrelated"}
