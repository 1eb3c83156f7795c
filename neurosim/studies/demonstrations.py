"""Data for `plot transfer` and `plot surface`, computed by the simulator itself."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurosim.backends import rng
from neurosim.backends.pulses import remove_write_faults
from neurosim.backends.spec import Backend, parse_backend
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import DivergenceError, InputError
from neurosim.data import DataLike, Dataset, load
from neurosim.simulation.simulator import Simulator
from neurosim.training.run import create_setup, start_training
from neurosim.training.setup import TrainingSetup

MAX_STEP_COUNT = 5000
_GRID_SIZE = 61  # points along each axis of a surface
_MAX_SURFACE_ROW_COUNT = 2000
_DIVERGENCE_FACTOR = 10  # of the initial loss; the grid does not extend to such points
_MAX_PARAMETER = 1e100  # so that the loss is finite
_EXAMPLE_RATE = 0.1  # float reaches the minimum, and an 8-bit backend visibly stalls before it


@dataclass(frozen=True, eq=False)
class ErrorSurface:
    """The loss as a function of two parameters, with each backend's descent trajectory."""

    axis_labels: tuple[str, str]
    first_axis: FloatArray  # the grid values of the first parameter
    second_axis: FloatArray
    losses: FloatArray  # indexed [second, first]
    trajectories: dict[str, FloatArray]  # by backend; one (first, second, loss) row per step

    def count_visible_steps(self, trajectory: FloatArray) -> int:
        """Returns the number of rows of `trajectory` before the first one outside the grid."""
        corners = np.array([self.first_axis[[0, -1]], self.second_axis[[0, -1]]]).T
        is_inside = ((corners[0] <= trajectory[:, :2]) & (trajectory[:, :2] <= corners[1])).all(
            axis=1
        )
        return int(np.cumprod(is_inside).sum())


def evaluate_transfer_function(
    transfer: str, backend: Backend, potentials: FloatArray
) -> FloatArray:
    """Returns a neuron's output on `backend` for each of `potentials`."""
    # The second neuron stays at potential 0, so that softmax has two inputs.
    network = _build_layer_network(transfer, np.array([[1.0], [0.0]]), bias=0.0)
    simulator = Simulator(network, backend=remove_write_faults(backend), saturate=True)
    return np.asarray(simulator.run({"x": potentials[:, None]}).signals["y"][:, 0], float)


def compute_error_surface(
    data: DataLike | None,
    backends: Sequence[Backend],
    *,
    transfer: str = "linear",
    start: tuple[float, float] = (-1.5, -1.0),
    rate: float | None = None,
    epochs: int = 60,
    batch: int | str = "full",
    momentum: float = 0.0,
) -> ErrorSurface:
    """Trains one neuron by the delta rule, and evaluates the loss around its trajectories.

    The two parameters are a weight and a bias if `data` has one input column, or two weights if
    it has two. `start` holds their initial values. If `data` is None, an example is generated.
    """
    dataset = _generate_example_data() if data is None else load(data)
    rate = _EXAMPLE_RATE if data is None and rate is None else rate
    input_count = dataset.inputs.shape[1]
    if input_count > 2:
        raise InputError(
            f"{dataset.name} has {input_count} input columns, but a surface has two parameters: "
            "use one input (a weight and a bias) or two inputs (no bias)"
        )
    options: Any = {"rate": rate, "epochs": epochs, "batch": batch, "momentum": momentum}
    network = _build_pair_network(transfer, np.array([start]), input_count)
    setup = create_setup(
        dataset, network=network, rule="delta", task="regress", holdout=0, **options
    )
    step_count = epochs * math.ceil(len(dataset) / setup.batch_size)
    if step_count > MAX_STEP_COUNT:
        raise InputError(
            f"training takes {step_count:,} steps, but at most {MAX_STEP_COUNT:,} can be "
            "plotted; lower --epochs"
        )
    trajectories = {str(backend): _trace_descent(setup, backend, start) for backend in backends}
    float_trajectory = _trace_descent(setup, parse_backend("float"), start)
    visible = [
        _cut_divergence(setup, transfer, points)
        for points in (float_trajectory, *trajectories.values())
    ]
    has_diverged = len(visible[0]) < len(float_trajectory)
    center = visible[0][-2:].mean(axis=0) if has_diverged else float_trajectory[-1]
    all_points = np.vstack(visible)
    radius = max(float(np.abs(all_points - center).max()), 4 if has_diverged else 0.5) * 1.2
    first_axis, second_axis = np.linspace(center - radius, center + radius, _GRID_SIZE).T
    grid = np.stack(np.meshgrid(first_axis, second_axis), axis=-1).reshape(-1, 2)
    labels = [f"weight of {name}" for name in dataset.columns or ("x[0]", "x[1]")[:input_count]]
    return ErrorSurface(
        (labels[0], labels[1] if input_count == 2 else "bias"),
        first_axis,
        second_axis,
        _compute_losses(setup, transfer, grid).reshape(_GRID_SIZE, _GRID_SIZE),
        {
            name: np.column_stack([points, _compute_losses(setup, transfer, points)])
            for name, points in trajectories.items()
        },
    )


def _trace_descent(
    setup: TrainingSetup, backend: Backend, start: tuple[float, float]
) -> FloatArray:
    """Returns `start`, then the parameter pair after each training step."""
    driver = start_training(setup, backend, trace=MAX_STEP_COUNT)[0]
    with suppress(DivergenceError):
        for _ in driver.run_epochs(lambda _: None):
            pass
    layers = (step["layers"]["y"] for step in driver.trace)
    points = np.array(
        [start, *([*layer["weights"]["x"][0], *layer["bias"]][:2] for layer in layers)]
    )
    return points[: np.cumprod(np.abs(points).max(axis=1) < _MAX_PARAMETER).sum()]


def _cut_divergence(setup: TrainingSetup, transfer: str, points: FloatArray) -> FloatArray:
    """Returns `points`, or if the loss ends far above its initial value, only their start."""
    losses = _compute_losses(setup, transfer, points)
    is_high = losses > _DIVERGENCE_FACTOR * losses[0]
    return points[: is_high.argmax()] if is_high[-1] else points


def _compute_losses(setup: TrainingSetup, transfer: str, pairs: FloatArray) -> FloatArray:
    """Returns half the mean squared error of each parameter pair, from a single simulation."""
    sample = setup.train.subsample_rows(_MAX_SURFACE_ROW_COUNT)
    assert sample.data.targets is not None
    inputs, targets = sample.data.inputs[sample.rows], sample.data.targets[sample.rows]
    network = _build_pair_network(transfer, pairs, inputs.shape[1])
    outputs = Simulator(network).run({"x": inputs}).signals["y"]
    return np.asarray(0.5 * np.mean((targets - outputs) ** 2, axis=0))


def _build_pair_network(transfer: str, pairs: FloatArray, input_count: int) -> dict[str, Any]:
    """Returns a network with one neuron for each row of `pairs`."""
    if input_count == 1:
        return _build_layer_network(transfer, pairs[:, :1], bias=pairs[:, 1])
    return _build_layer_network(transfer, pairs, learn_bias=False)


def _build_layer_network(
    transfer: str, weights: FloatArray, **layer_options: Any
) -> dict[str, Any]:
    return {
        "inputs": {"x": weights.shape[1]},
        "layers": {"y": {"size": len(weights), "transfer": transfer, **layer_options}},
        "connections": [{"from": "x", "to": "y", "weights": weights, "delay": 0}],
    }


def _generate_example_data() -> Dataset:
    """The two inputs are correlated, so the surface is elongated and the trajectory curves."""
    common, independent, noise = rng.draw_normal(0, "surface", 3 * 50).reshape(3, 50)
    inputs = np.column_stack([1.6 * common, 0.7 * common + independent])
    return Dataset("the example", inputs, inputs @ np.array([-0.25, 1.25]) + 0.2 * noise)
