"""The data behind `plot transfer` and `plot surface`."""

import numpy as np
import pytest

from neurosim.backends.spec import parse_backend
from neurosim.studies.demonstrations import compute_error_surface, evaluate_transfer_function

FLOAT_BACKEND = parse_backend("float")


def test_transfer_function_uses_the_backend_arithmetic():
    potentials = np.array([-1.5, 0, 1.5])
    quantized = evaluate_transfer_function("logistic", parse_backend("fixed:s16/8"), potentials)
    assert (quantized * 256).tolist() == [47, 128, 209]
    for transfer in ("logistic", "softmax"):
        outputs = evaluate_transfer_function(transfer, FLOAT_BACKEND, potentials)
        np.testing.assert_allclose(outputs, 1 / (1 + np.exp(-potentials)))


@pytest.mark.parametrize("input_count", [1, 2])
def test_trajectory_descends_to_the_least_squares_solution(input_count):
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(30, input_count)), rng.normal(size=30)
    surface = compute_error_surface((inputs, targets), [FLOAT_BACKEND], rate=0.5, start=(2, -1))
    design_matrix = inputs if input_count == 2 else np.column_stack([inputs, np.ones(30)])
    trajectory = surface.trajectories["float"]
    expected = np.linalg.lstsq(design_matrix, targets)[0]
    np.testing.assert_allclose(trajectory[-1, :2], expected, atol=1e-6)
    assert trajectory[0, :2].tolist() == [2, -1]
    assert (np.diff(trajectory[:, 2]) < 1e-12).all()
    errors = targets - design_matrix @ [surface.first_axis[3], surface.second_axis[40]]
    assert surface.losses[40, 3] == pytest.approx(np.mean(errors**2) / 2)


@pytest.mark.parametrize("rate", [0.8, 1000])
def test_diverging_descent_keeps_the_grid_near_its_start(rate):
    surface = compute_error_surface(None, [FLOAT_BACKEND], rate=rate)
    trajectory = surface.trajectories["float"]
    assert trajectory[-1, 2] > 1e20
    assert np.ptp(surface.first_axis) < 20
    assert 1 <= surface.count_visible_steps(trajectory) < 10
