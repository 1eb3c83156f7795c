"""Checks the built-in `shapes` and `letters` images."""

import hashlib
import math

import numpy as np
import pytest

from neurosim.common.errors import InputError
from neurosim.data import load
from neurosim.data.stimuli import LETTERS, SHAPES

Y, X = np.mgrid[-9.5:10, -9.5:10]


def load_images(name):
    return load(name).inputs.reshape(-1, 20, 20)


def test_shapes_match_geometry():
    square, circle = load_images("shapes:count=2,shift=0,size=10")
    assert (square == (np.maximum(abs(X), abs(Y)) < 5)).all()
    assert (circle == (np.hypot(X, Y) < 5)).all()
    areas = load_images("shapes:diamond,triangle,size=16,shift=1,rotation=180").sum(axis=(1, 2))
    assert (areas[0::2].mean(), areas[1::2].mean()) == pytest.approx((128, 128), rel=0.02)


def test_letter_is_upright_by_default():
    rows = [
        "".join(".#"[cell] for cell in row[6:14]) for row in load_images("letters:F,shift=0")[0]
    ]
    assert rows[4:6] == ["########"] * 2
    assert [row[:6] for row in rows[6:15]] == ["##...."] * 3 + ["######"] * 2 + ["##...."] * 4


def test_figures_are_distinct():
    data = load("letters:" + ",".join([*LETTERS, *SHAPES]) + ",count=30,shift=0")
    assert len(np.unique(data.inputs, axis=0)) == len(np.unique(data.targets)) == 30


def test_shift_bounds_center_offset():
    circles = load_images("shapes:circle,shift=3")
    for axis in (X, Y):
        centers = (circles * axis).sum(axis=(1, 2)) / circles.sum(axis=(1, 2))
        assert (centers.min(), centers.max()) == pytest.approx((-3, 3), abs=0.2)


def test_rotation_bounds_angle():
    bars = load_images("letters:I,shift=0,size=18,rotation=30")
    moments = [(bars * monomial).sum(axis=(1, 2)) for monomial in (2 * X * Y, Y * Y - X * X)]
    angles = np.degrees(np.arctan2(*moments)) / 2
    assert (angles.min(), angles.max()) == pytest.approx((-30, 30), abs=3)


def test_noise_flips_pixels_at_specified_rate():
    flipped = load_images("letters:noise=0.1,count=2048") != load_images("letters:count=2048")
    assert flipped.mean() == pytest.approx(0.1, abs=0.003)
    assert (flipped[:1024] != flipped[1024:]).any()


def test_sine_table_has_no_rounding_ties():
    fractions = [math.sin(math.radians(degrees)) * 2**14 % 1 for degrees in range(360)]
    assert min(abs(fraction - 0.5) for fraction in fractions) > 1e-4


def test_images_are_reproducible():
    name = "letters:R,triangle,rotation=180,noise=0.01,count=50"
    assert hashlib.sha256(load_images(name).tobytes()).hexdigest()[:16] == "4c824d19b2283968"
    assert (load_images(name) != load_images(name + ",seed=1")).any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shapes:sqare", 'there is no figure "sqare"; did you mean "square"'),
        ("letters:E,e", "each only once"),
        ("letters:rotate=3", 'rotate is not a known key; did you mean "rotation"'),
        ("letters:noise=2", "noise should be less than or equal to 1"),
        ("letters:count=1000000000", "count should be less than or equal to 200000"),
        ("letters:shift=1,shift=2", "an option is given twice"),
    ],
)
def test_invalid_stimulus_spec_is_rejected(name, message):
    with pytest.raises(InputError, match=message):
        load(name)
