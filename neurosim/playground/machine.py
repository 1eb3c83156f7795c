"""The Mark I view: a perceptron that is taught one retina image at a time."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.api.playground import SteppedRun
from neurosim.api.study_arguments import format_command_line
from neurosim.backends.spec import parse_backend_string
from neurosim.common.errors import InputError
from neurosim.data import Dataset
from neurosim.data.stimuli import RETINA_SIZE, stimuli
from neurosim.playground import limits
from neurosim.playground.data_sources import format_csv
from neurosim.playground.downloads import build_export_archive, build_model_file
from neurosim.playground.encoding import Reply, encode_file
from neurosim.playground.evaluator import CachedEvaluator
from neurosim.preprocessing.splitting import select_all_rows
from neurosim.training.setup import create_initial_setup

type Retina = NDArray[np.uint8]  # one value per photocell, row by row

_LESSON_FILE = "lessons.csv"
_EXAMPLE_COUNT, _TEST_COUNT = 1000, 120
# With these, `train` presents the rows of `_LESSON_FILE` once, in order and unscaled.
_TRAIN_OPTIONS: dict[str, Any] = {
    "machine": "mark1",
    "epochs": 1,
    "shuffle": False,
    "holdout": 0,
    "scale": "none",
}


class MachineView:
    """An untrained Mark I with a response for each of `figures`.

    Args:
        figures: The names of the shapes or letters to distinguish.
        stimulus_options: The options of `stimuli`, for the generated examples.
        rate: The learning rate.
        backend: The backend's specification.
    """

    def __init__(
        self, figures: list[str], stimulus_options: dict[str, str], rate: str, backend: str
    ) -> None:
        self.backend = parse_backend_string(backend)
        self.examples = stimuli(figures, count=_EXAMPLE_COUNT, **stimulus_options)
        test_data = stimuli(figures, count=_TEST_COUNT, seed=1, **stimulus_options)
        self.options = _TRAIN_OPTIONS | {"rate": rate}
        self.setup = create_initial_setup(self.examples, rate=rate, **_TRAIN_OPTIONS)
        self.model = SteppedRun(self.setup, self.backend).get_model()
        self.labels = [str(label) for label in self.model.encoder.task.labels[0]]
        self.lessons: list[tuple[Retina, str]] = []
        self.correction_count = self.example_count = 0
        self._test_evaluator = CachedEvaluator(self.model, select_all_rows(test_data))
        self._retina_data = Dataset("retina", np.zeros((1, RETINA_SIZE**2), np.uint8))
        self._retina_evaluator = CachedEvaluator(
            self.model, select_all_rows(self._retina_data), records_hidden=True
        )

    def get_next_example(self) -> tuple[Retina, str]:
        index = self.example_count % len(self.examples)
        self.example_count += 1
        assert self.examples.targets is not None
        return self.examples.inputs[index], str(self.examples.targets[index, 0])

    def teach_lesson(self, retina: Retina, label: str) -> None:
        """Runs one step of the perceptron rule, by resuming the model on a single row."""
        if label not in self.labels:
            raise InputError(f'the machine has no response "{label}"')
        limits.check_limit("the run", len(self.lessons) + 1, "lessons", limits.MAX_LESSONS)
        row = select_all_rows(Dataset("retina", retina[None], np.array([label])))
        run = SteppedRun(replace(self.setup, initial_model=self.model, train=row), self.backend)
        run.run_step()
        self.model = run.get_model()
        self.lessons.append((retina, label))
        self.correction_count += bool(run.driver.losses[0])

    def build_frame(self, retina: Retina) -> Reply:
        """Describes the response to `retina`, with each association unit and its weight."""
        self._retina_data.inputs[0] = retina  # the evaluator reads this array in place
        evaluation = self._retina_evaluator.evaluate_state(self.model)
        test_score = self._test_evaluator.evaluate_state(self.model).score
        network, activations = self.model.network, self._retina_evaluator.activations
        connections = {connection.target: connection for connection in network.connections}
        trained: list[Any] = [connections[name] for name in network.output_layers]
        return {
            "retina": retina,
            "labels": self.labels,
            "response": str(evaluation.predictions[0]),
            "potentials": evaluation.potentials[0],
            "units": np.concatenate([activations[each.source][0] for each in trained]),
            "weights": np.concatenate([np.ravel(each.weights) for each in trained]),
            "lessonCount": len(self.lessons),
            "correctionCount": self.correction_count,
            "accuracy": test_score and test_score.accuracy,
        }

    def format_command(self) -> Reply:
        """Returns the `train` command that repeats the lessons so far."""
        if missing := sorted({*self.labels} - {label for _, label in self.lessons}):
            raise InputError(f'train needs a row of every class: teach "{missing[0]}" first')
        options = {"backend": self.backend, **self.options, "out": "model.npz"}
        command = format_command_line("train", [_LESSON_FILE], **options)
        return {"command": command, "note": f'It reads {_LESSON_FILE}: download "Lessons".'}

    def build_download(self, target: str) -> Reply:
        """`target` is "data" for the lessons, "model", or a target of `export`."""
        if target == "data":
            header = [*(f"x[{index}]" for index in range(RETINA_SIZE**2)), "class"]
            rows = ([*retina.tolist(), label] for retina, label in self.lessons)
            return encode_file(_LESSON_FILE, format_csv(header, rows).encode())
        if target == "model":
            return build_model_file(self.model)
        return build_export_archive(self.model, self.backend, target)
