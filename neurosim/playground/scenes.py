"""The data plot of the learning view. The shape of the data selects the kind of scene."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.spec import Backend
from neurosim.common.array_fields import FloatArray
from neurosim.data import Dataset
from neurosim.inference.evaluation import Evaluation
from neurosim.model.model import Model
from neurosim.playground.encoding import Reply, encode_bytes, encode_fractions
from neurosim.playground.evaluator import CachedEvaluator
from neurosim.playground.limits import count_weights
from neurosim.preprocessing.splitting import RowSelection, select_all_rows
from neurosim.reports.text.training import format_score_cells
from neurosim.rules.competitive import VectorQuantizer
from neurosim.training.setup import TrainingSetup

_MAX_POINTS_PER_SPLIT = 600
_MAX_CONFUSION_CLASSES = 26
_MAX_LINE_COUNT = 64
_GALLERY_SIZE = 24
_MAX_GRID_SIZE, _MIN_GRID_SIZE, _THUMBNAIL_SIZE = 100, 40, 20
_GRID_COST_BUDGET = 2 * 10**6  # multiplications per frame
_MAX_THUMBNAILS_PER_LAYER = 10


class Scene:
    """A scatter plot of a sample of the rows. Subclasses choose its coordinates and its overlay.

    `describe_data` returns what is constant, and `build_frame` what depends on the weights.
    """

    kind: str

    def __init__(self, setup: TrainingSetup) -> None:
        self.model, self.task = setup.initial_model, setup.initial_model.encoder.task
        self.splits = [setup.train, *([setup.test] if setup.test else [])]
        self.strides = [-(-len(split) // _MAX_POINTS_PER_SPLIT) for split in self.splits]
        self.inputs = self.sample_rows([s.data.inputs[s.rows] for s in self.splits]).astype(float)
        self.is_test = self.sample_rows([np.full(len(s), s is setup.test) for s in self.splits])
        self.targets = self.sample_rows([self._encode_targets(split) for split in self.splits])
        data = setup.train.data
        self.input_names = data.columns or [f"x[{index}]" for index in range(self.inputs.shape[1])]
        self._evaluators: dict[tuple[Backend, RowSelection], CachedEvaluator] = {}
        self.target_name = (data.target_columns or ["target"])[0]

    def sample_rows(self, arrays: list[NDArray[Any]]) -> NDArray[Any]:
        """Returns the plotted rows of `arrays`, which hold one array per split."""
        return np.concatenate([a[::stride] for a, stride in zip(arrays, self.strides, strict=True)])

    def describe_data(self) -> Reply:
        return {
            "kind": self.kind,
            "task": self.task.kind,
            "labels": [str(label) for label in self.task.labels[0]] if self.task.labels else [],
            "inputNames": self.input_names,
            "imageShape": self.model.encoder.image_shape,
            "mapShape": getattr(self.model.rule, "grid", None),
            "isTest": self.is_test,
            "targets": self.targets,
        }

    def build_frame(self, model: Model) -> Reply:
        """Returns the scores of `model` on each split, and its overlay."""
        evaluations = [
            self.get_evaluator(model, split).evaluate_state(model) for split in self.splits
        ]
        scores = [evaluation.score for evaluation in evaluations if evaluation.score]
        frame: Reply = {
            "losses": [score.loss for score in scores],
            "scores": [format_score_cells(score) for score in scores],
        }
        if model.rule.supervised:
            predictions = [self.encode_labels(each.predictions) for each in evaluations]
            frame["predictions"] = self.sample_rows(predictions)
        confusion = evaluations[-1].confusion_matrix
        if confusion is not None and len(confusion) <= _MAX_CONFUSION_CLASSES:
            frame["confusion"] = confusion
        return frame | self.build_overlay(model)

    def build_overlay(self, model: Model) -> Reply:
        return {}

    def get_evaluator(self, model: Model, rows: RowSelection) -> CachedEvaluator:
        key = model.backend, rows
        if key not in self._evaluators:
            self._evaluators[key] = CachedEvaluator(
                model, rows, records_hidden=rows not in self.splits
            )
        return self._evaluators[key]

    def encode_labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Returns the class index, or else the value, of one target column."""
        table = labels.reshape(len(labels), -1)
        if self.task.kind == "classify":
            return self.task.get_class_indices(table)[:, 0]
        return table[:, table.shape[1] // 2].astype(float)

    def get_prototypes(self, model: Model) -> FloatArray | None:
        """Returns the weight vectors in the data's units, if they represent points of the data."""
        weights = model.network.connections[0].weights
        if weights is None or not isinstance(model.rule, VectorQuantizer):
            return None
        return model.encoder.inputs.inverse_transform(weights)

    def _encode_targets(self, split: RowSelection) -> NDArray[Any]:
        if split.data.targets is None or not self.model.rule.supervised:
            return np.zeros(len(split), int)
        return self.encode_labels(split.data.targets[split.rows])


class PlaneScene(Scene):
    """Two inputs: the decision regions, and each first-layer neuron's line."""

    kind = "plane"

    def __init__(self, setup: TrainingSetup, bounds: FloatArray | None) -> None:
        super().__init__(setup)
        self.bounds = _compute_bounds(self.inputs) if bounds is None else bounds
        affordable_size = (_GRID_COST_BUDGET / count_weights(self.model.network)) ** 0.5
        self.grid_size = int(np.clip(affordable_size, _MIN_GRID_SIZE, _MAX_GRID_SIZE))
        self.grid = self._create_grid(self.grid_size)

    def describe_data(self) -> Reply:
        axes = {"axisNames": self.input_names, "bounds": self.bounds}
        return super().describe_data() | axes | {"points": self.inputs}

    def build_overlay(self, model: Model) -> Reply:
        if (prototypes := self.get_prototypes(model)) is not None:
            return {"prototypes": prototypes}
        overlay: Reply = {"lines": _compute_neuron_lines(model)}
        if model.rule.supervised:
            evaluator = self.get_evaluator(model, self.grid)
            overlay["regions"] = self._encode_regions(model, evaluator.evaluate_state(model))
            overlay["thumbnails"] = _encode_thumbnails(evaluator, (self.grid_size, self.grid_size))
        return overlay

    def _create_grid(self, size: int) -> RowSelection:
        """Returns the cell centres of a square image, from the top left."""
        (x_min, x_max), (y_min, y_max) = self.bounds
        steps = (np.arange(size) + 0.5) / size
        x, y = np.meshgrid(x_min + steps * (x_max - x_min), y_max - steps * (y_max - y_min))
        return select_all_rows(Dataset("grid", np.column_stack([x.ravel(), y.ravel()])))

    def _encode_regions(self, model: Model, evaluation: Evaluation) -> Reply:
        """Returns each cell's predicted class, and its margin over the next class from 0 to 1."""
        predictions, outputs = self.encode_labels(evaluation.predictions), evaluation.outputs
        off_target = model.negative_class_targets[0]
        if self.task.kind == "regress":  # two classes: below and above the middle of the range
            offsets = (predictions - self.targets.min()) / (np.ptp(self.targets) or 1) - 0.5
            predictions, margins = offsets > 0, 2 * np.abs(offsets)
        elif self.task.is_one_hot:
            second, first = np.sort(outputs, axis=1)[:, -2:].T
            margins = (first - second) / (1 - off_target)
        else:
            margins = np.abs(2 * (outputs[:, 0] - off_target) / (1 - off_target) - 1)
        return {"classes": encode_bytes(predictions % 256), "margins": encode_fractions(margins)}


class CurveScene(Scene):
    """One input: the prediction as a function of it."""

    kind = "curve"

    def __init__(self, setup: TrainingSetup, bounds: FloatArray | None) -> None:
        super().__init__(setup)
        self.points = np.column_stack([self.inputs, self.targets])
        self.bounds = _compute_bounds(self.points) if bounds is None else bounds
        x_min, x_max = self.bounds[0]
        self.grid = select_all_rows(Dataset("grid", np.linspace(x_min, x_max, 400)))

    def describe_data(self) -> Reply:
        axes = {"axisNames": [*self.input_names, self.target_name], "bounds": self.bounds}
        return super().describe_data() | axes | {"points": self.points}

    def build_overlay(self, model: Model) -> Reply:
        evaluator = self.get_evaluator(model, self.grid)
        curve = self.encode_labels(evaluator.evaluate_state(model).predictions)
        return {"curve": curve, "thumbnails": _encode_thumbnails(evaluator, (len(self.grid),))}


class FitScene(Scene):
    """A regression on many inputs: the prediction against the target."""

    kind = "fit"

    def describe_data(self) -> Reply:
        name = self.target_name if self.task.columns == 1 else "middle target column"
        bounds = _compute_bounds(np.column_stack([self.targets] * 2))
        return super().describe_data() | {"axisNames": [name, "prediction"], "bounds": bounds}


class ProjectionScene(Scene):
    """Many inputs: the rows on the first two principal components of the scaled inputs."""

    kind = "projection"

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup)
        scaled = self.model.encoder.inputs.transform(self.inputs)
        self.mean = scaled.mean(axis=0)
        components = np.linalg.svd(scaled - self.mean, full_matrices=False).Vh[:2]
        self.components = np.pad(components, [(0, 2 - len(components)), (0, 0)])

    def describe_data(self) -> Reply:
        points = self._project_rows(self.inputs)
        names = ["principal component 1", "principal component 2"]
        axes = {"axisNames": names, "bounds": _compute_bounds(points)}
        return super().describe_data() | axes | {"points": points}

    def build_overlay(self, model: Model) -> Reply:
        prototypes = self.get_prototypes(model)
        return {} if prototypes is None else {"prototypes": self._project_rows(prototypes)}

    def _project_rows(self, rows: FloatArray) -> FloatArray:
        return (self.model.encoder.inputs.transform(rows) - self.mean) @ self.components.T


class GalleryScene(Scene):
    """Images: some rows, held out if possible, each with its predicted class."""

    kind = "gallery"

    def describe_data(self) -> Reply:
        candidates = np.flatnonzero(self.is_test == self.is_test.any())
        indices = candidates[:: max(len(candidates) // _GALLERY_SIZE, 1)][:_GALLERY_SIZE]
        images = (self.inputs[indices] - self.inputs.min()) / (np.ptp(self.inputs) or 1)
        return super().describe_data() | {
            "indices": indices,
            "images": [*map(encode_fractions, images)],
        }


def create_scene(setup: TrainingSetup, *, is_drawn: bool) -> Scene:
    """Returns the scene that suits the data. Drawn points keep their fixed axes."""
    model, input_count = setup.initial_model, setup.train.data.inputs.shape[1]
    bounds = np.array([[-1.0, 1.0], [-1.0, 1.0]]) if is_drawn else None
    if input_count == 2:
        return PlaneScene(setup, bounds)
    if input_count == 1 and model.rule.supervised:
        return CurveScene(setup, bounds)
    if model.encoder.task.kind == "regress":
        return FitScene(setup)
    has_gallery = model.encoder.image_shape and not isinstance(model.rule, VectorQuantizer)
    return GalleryScene(setup) if has_gallery else ProjectionScene(setup)


def _compute_bounds(points: FloatArray) -> FloatArray:
    """Returns the (minimum, maximum) of each column, with a margin."""
    spans = np.ptp(points, axis=0)
    margins = np.where(spans > 0, spans, 1) * (0.4 if len(points) <= 8 else 0.1)
    return np.column_stack([points.min(axis=0) - margins, points.max(axis=0) + margins])


def _encode_thumbnails(evaluator: CachedEvaluator, grid_shape: tuple[int, ...]) -> Reply:
    """Subsamples each neuron's outputs on the grid. 0 maps to the middle of a byte's range."""
    stride = grid_shape[0] // _THUMBNAIL_SIZE
    subsample = (slice(stride // 2, None, stride),) * len(grid_shape)
    thumbnails = {}
    for name, outputs in evaluator.activations.items():
        samples = outputs.reshape(*grid_shape, -1)[subsample]
        neurons = samples.reshape(-1, outputs.shape[1]).T[:_MAX_THUMBNAILS_PER_LAYER]
        peaks = np.maximum(np.abs(neurons).max(axis=1, keepdims=True), 1)
        thumbnails[name] = [*map(encode_fractions, 0.5 + 0.5 * neurons / peaks)]
    return thumbnails


def _compute_neuron_lines(model: Model) -> FloatArray:
    """Returns (a, b, c) per first-layer neuron, whose potential is a x + b y + c in data units."""
    offsets, gains = model.encoder.inputs.broadcast_to_columns(2)
    lines = [np.zeros((0, 3))]
    for connection in model.network.connections:
        if connection.source in model.network.inputs and connection.weights is not None:
            slopes = connection.weights * gains
            biases = model.network.layers[connection.target].biases
            lines.append(np.column_stack([slopes, biases - slopes @ offsets]))
    return np.concatenate(lines)[:_MAX_LINE_COUNT]
