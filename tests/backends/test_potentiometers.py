"""Measures each effect of the mark1 potentiometer model with pulse trains."""

import zlib
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurosim.backends.pulses import pulse_response
from neurosim.backends.spec import parse_backend
from neurosim.common.errors import InputError
from tests.reference.arithmetic import hash_counter

LSB = 2**-12


def get_shaft_counts(options, pulses, start=0, **pulse_options):
    """Returns the shaft positions of an ideal device with `options`. All values are s16/12 LSBs."""
    backend = f"mark1:preset=ideal,{options}"
    response = pulse_response(backend, np.array(pulses) * LSB, start=start * LSB, **pulse_options)
    return np.squeeze(response.shafts / LSB)


def test_shaft_moves_between_end_stops():
    response = pulse_response("mark1:stop=1,positions=17", [1 / 8] * 17 + [-1 / 8] * 17, start=-1)
    rising = [-1 + step / 8 for step in range(17)] + [1]
    assert response.wipers[:, 0].tolist() == rising + [-value for value in rising[1:]]
    assert response.statistics.travel == 4
    assert response.statistics.at_limits == 1


def test_end_stop_discards_excess_pulse():
    assert get_shaft_counts("stop=1", [4000, 4000, 4000, -1]).tolist() == [
        0,
        4000,
        4096,
        4096,
        4095,
    ]


@pytest.mark.parametrize("positions", [2, 3, 16, 17, 100, 256])
def test_wiper_reads_nearest_position(positions):
    response = pulse_response(f"mark1:positions={positions}", [1 / 64] * 1024, start=-8)
    levels = np.unique(response.wipers)
    if positions not in (3, 17):  # their top position, +8, is outside the format
        assert len(levels) == positions
    assert 0 in levels
    assert len(set(np.diff(levels))) == 1
    nearest = np.abs(response.shafts - levels).min(axis=1)
    assert (np.abs(response.shafts - response.wipers)[:, 0] == nearest).all()


def test_travel_limits_pulse_size():
    assert np.diff(get_shaft_counts("travel=0.25", [1023, 1024, 9000, -9000])).tolist() == [
        *(1023, 1024, 1024, -1024)
    ]


def test_pulse_below_least_pulse_is_ignored():
    assert np.diff(get_shaft_counts("least_pulse=5", [4, 4, 5, -4, -5, 6])).tolist() == [
        0,
        0,
        5,
        0,
        -5,
        6,
    ]


def test_spread_gives_each_device_a_constant_speed():
    steps = (
        np.diff(get_shaft_counts("spread=0.25", [4096, 4096, -4096], devices=4000), axis=0) / 4096
    )
    assert (steps[0] == steps[1]).all() and (steps[0] == -steps[2]).all()
    assert 0.75 <= steps[0].min() < 0.76 and 1.24 < steps[0].max() <= 1.25
    assert steps[0].mean() == pytest.approx(1, abs=0.01)
    assert steps[0].std() == pytest.approx(0.25 / 3**0.5, rel=0.05)


def test_asymmetry_applies_to_one_count_pulses():
    assert np.diff(get_shaft_counts("asymmetry=0.25", [100, -100])).tolist() == [125, -75]
    assert get_shaft_counts("asymmetry=0.25", [1, -1] * 100)[-1] == 50


def test_noise_is_independent_per_pulse_and_device():
    steps = np.diff(get_shaft_counts("noise=0.5", [1000, -1000, 0], devices=4000), axis=0) / 1000
    assert steps[0].mean() == pytest.approx(1, abs=0.02)
    assert steps[0].std() == pytest.approx(0.5 / 3**0.5, rel=0.05)
    assert abs(np.corrcoef(steps[0], steps[1])[0, 1]) < 0.06
    assert not steps[2].any()


@pytest.mark.parametrize("backlash", [1, 2, 7])
def test_backlash_absorbs_counts_after_reversal(backlash):
    steps = np.diff(
        get_shaft_counts(f"backlash={backlash}", [50] + [-1] * 20 + [1] * 20 + [-30])
    ).tolist()
    assert steps[1:21] == [0] * backlash + [-1] * (20 - backlash)
    assert steps[21:41] == [0] * backlash + [1] * (20 - backlash)
    assert steps[41] == backlash - 30


def test_taper_shrinks_only_steps_towards_a_stop():
    trajectory = get_shaft_counts("stop=4,taper=1", [1024] * 40 + [-1024])
    assert trajectory[:41] == pytest.approx(16384 * (1 - (15 / 16) ** np.arange(41)), abs=4)
    assert trajectory[41] - trajectory[40] == pytest.approx(-1024, abs=1)


@pytest.mark.parametrize(("start", "period"), [(20000, 1), (-20000, 32), (40, 32)])
def test_decay_is_exponential_without_pulses(start, period):
    trajectory = get_shaft_counts(f"decay=0.002,decay_every={period}", [0] * 640, start)
    rows = np.arange(641) // period * period
    assert trajectory == pytest.approx(start * 0.998**rows, abs=1)


def test_wiper_follows_decay():
    response = pulse_response("mark1:decay=0.5,decay_every=2", [0] * 4, start=4)
    assert response.wipers[:, 0].tolist() == [4, 4, 1, 1, 0.25]


def test_stuck_devices_neither_move_nor_decay():
    backend = "mark1:stuck=0.25,decay=0.1,decay_every=1"
    response = pulse_response(backend, [0.5, -0.25, 0], devices=4000, start=1)
    is_stuck = (response.shafts == 1).all(axis=0)
    assert is_stuck.mean() == pytest.approx(0.25, abs=0.025)
    assert response.statistics.stuck == is_stuck.sum()
    assert len(np.unique(response.shafts[-1, ~is_stuck])) == 1


@pytest.mark.parametrize("effect", ["spread=0.5", "noise=0.5", "stuck=0.5"])
def test_seed_determines_random_effects(effect):
    first, repeated, other = (
        get_shaft_counts(effect, [99, 99], devices=64, seed=seed) for seed in (1, 1, 2)
    )
    assert (first == repeated).all() and (first != other).any()


def test_plain_preset_is_deterministic():
    response = pulse_response("mark1", [0.1, -0.3, 2], devices=50, seed=3)
    assert (response.shafts / LSB == [[0], [410], [-819], [1229]]).all()


def compute_reference_path(options, width, pulses, device, start):
    """Implements docs/mark1.md in Python integers, with an LSB of 1 and a seed of 0."""

    def get_stream_key(stream):
        return hash_counter(zlib.crc32(f"device.{stream}".encode()), 0)

    def multiply_gain(a, b):
        return (a * b + 2048) // 4096

    def get_gain(name):
        return round(options[name] * 4096)

    def draw_jitter(name, random_word):
        return 4096 + multiply_gain((random_word >> 19) - 4096, get_gain(name))

    low = max(-options["stop"], -(2 ** (width - 1)))
    high = min(options["stop"], 2 ** (width - 1) - 1)
    max_abs = max(-low, high)
    shift, backlash = max_abs.bit_length() + 2, options["backlash"]
    speed = max(draw_jitter("spread", hash_counter(get_stream_key("speed"), device)), 1)
    stuck = (hash_counter(get_stream_key("stuck"), device) + 0.5) / 2**32 < options["stuck"]
    decay_factor = round((1 - (1 - Fraction(options["decay"])) ** options["decay_every"]) * 2**30)
    shaft, carry, slack, trajectory = start, 0, 0, [start]
    for step, pulse in enumerate(pulses):
        size = min(abs(pulse), options["travel"], high - low + 1)
        sign = 1 if pulse > 0 else -1
        if not stuck and size >= options["least_pulse"]:
            gain = multiply_gain(speed, 4096 + sign * get_gain("asymmetry"))
            slope = get_gain("taper") * 2**shift // max_abs
            gain = multiply_gain(gain, 4096 - max(sign * shaft, 0) * slope // 2**shift)
            noise_word = hash_counter(hash_counter(get_stream_key("noise"), step), device)
            gain = multiply_gain(gain, draw_jitter("noise", noise_word))
            move, carry = divmod(sign * size * gain + carry + 2048, 4096)
            carry, pushed = carry - 2048, slack + move
            slack = min(max(pushed, -(backlash // 2)), backlash - backlash // 2)
            shaft = min(max(shaft + pushed - slack, low), high)
        if not stuck and (step + 1) % options["decay_every"] == 0:
            loss = abs(shaft) * decay_factor // 2**18
            move, carry = divmod((-loss if shaft > 0 else loss) + carry + 2048, 4096)
            shaft, carry = shaft + move, carry - 2048
        trajectory.append(shaft)
    return trajectory


FRACTIONS = st.sampled_from([0, 0.013, 0.4, 1])
EFFECTS = st.fixed_dictionaries(
    {
        "stop": st.sampled_from([5, 1000, 2**15, 2**31]),
        "travel": st.sampled_from([7, 300, 2**32]),
        "least_pulse": st.integers(0, 5),
        "spread": FRACTIONS,
        "asymmetry": st.sampled_from([0, -1, 0.07, 1]),
        "noise": FRACTIONS,
        "taper": FRACTIONS,
        "backlash": st.sampled_from([0, 1, 6, 501, 65534]),
        "decay": FRACTIONS,
        "decay_every": st.integers(1, 4),
        "stuck": st.sampled_from([0, 0.3]),
    }
)


@pytest.mark.parametrize("width", [16, 32])
@settings(max_examples=80)
@given(options=EFFECTS, data=st.data())
def test_combined_effects_match_reference_and_stay_within_stops(width, options, data):
    sizes = st.builds(lambda a, b: a << b, st.integers(-63, 63), st.integers(0, min(width, 24)))
    pulses = data.draw(st.lists(sizes, min_size=1, max_size=30))
    backend = parse_backend(f"mark1:s{width}/0").with_options(options)
    response = pulse_response(backend, pulses, devices=19, start=3)
    expected = [compute_reference_path(options, width, pulses, device, 3) for device in range(19)]
    assert response.shafts.T.tolist() == expected
    assert max(np.abs(response.shafts).max(), np.abs(response.wipers).max()) <= options["stop"]


def test_options_override_preset_in_any_order():
    device = parse_backend("mark1:backlash=3,preset=worn").device
    assert (device.backlash, device.positions, device.spread) == (3, 128, 0.2)


def test_toml_file_configures_device(tmp_path):
    device_path = tmp_path / "device.toml"
    device_path.write_text('name = "mark1"\npreset = "memistor"\ntravel = "none"\nnoise = 0.25\n')
    assert parse_backend(device_path) == parse_backend(
        "mark1:preset=memistor,travel=none,noise=0.25"
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("positions=0", "positions=0: should be greater than or equal to 2"),
        ("spread=-0.1", "spread=-0.1: should be greater than or equal to 0"),
        ("noise=nan", "noise=nan: should be a finite number"),
        ("stuck=5", "stuck=5: should be less than or equal to 1"),
        ("backlash=0.5", "backlash=0.5: should be a valid integer.*counts"),
        ("backlash=none", "backlash=none: should be a valid integer"),
        ("preset=warn", 'preset=warn: there is no such preset; did you mean "worn"'),
        ("least_pulse=3000", "least_pulse=3000 is more than the greatest pulse, which is 2048"),
        ("s4/2,backlash=16", "backlash=16 counts is the whole range of s4/2"),
        ("stop=0.0001", "stop=0.0001 is less than one step of s16/12"),
    ],
)
def test_invalid_device_option_is_rejected(option, message):
    with pytest.raises(InputError, match=message):
        pulse_response(f"mark1:{option}", [1])
