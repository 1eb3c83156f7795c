"""The learning view: one setup, trained on two backends in lockstep."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from neurosim.api.playground import SteppedRun
from neurosim.api.study_arguments import format_command_line
from neurosim.backends.spec import parse_backend_string
from neurosim.common.errors import DivergenceError, InputError, suggest_name
from neurosim.data import Dataset
from neurosim.model.options import parse_options
from neurosim.network.graph import Network
from neurosim.playground import limits
from neurosim.playground.catalog import is_flag, list_page_options
from neurosim.playground.data_sources import DataSource
from neurosim.playground.downloads import build_export_archive, build_model_file
from neurosim.playground.encoding import Reply, encode_file
from neurosim.playground.last_step import describe_last_step
from neurosim.playground.scenes import create_scene
from neurosim.reports.text.training import format_setup
from neurosim.training.setup import create_initial_setup

_MAX_FRAME_SECONDS = 0.03  # of training; a faster speed setting is capped by it
_MAX_FRAME_WEIGHTS = 2**14  # per connection; the page draws only the first neurons


class LearningView:
    """Starts a run of `source` with `options` on each of `backends`."""

    def __init__(
        self, source: DataSource, options: Mapping[str, str], backends: Sequence[str]
    ) -> None:
        self.source, self.options = source, _validate_options(options)
        parsed_backends = [parse_backend_string(backend) for backend in backends]
        parsed_options, rule = parse_options(self.options)
        if source.class_column:  # a rule without targets must not take it as an input
            column_role = (
                {"task": "classify"} if rule.supervised else {"target": source.class_column}
            )
            self.options = column_role | self.options
        # The plugboard is allocated before `check_size` sees the network.
        unit_count = parsed_options.association or 0
        limits.check_limit("the network", unit_count, "association units", limits.MAX_NEURONS)

        def check_size(network: Network, data: Dataset) -> None:
            neuron_count = sum(layer.size for layer in network.layers.values())
            weight_count = limits.count_weights(network)
            epoch_cost = len(data) * weight_count * rule.pass_count
            limits.check_limit(data.name, len(data), "rows", limits.MAX_ROWS)
            limits.check_limit("the network", len(network.layers), "layers", limits.MAX_LAYERS)
            limits.check_limit("the network", neuron_count, "neurons", limits.MAX_NEURONS)
            limits.check_limit("the network", weight_count, "weights", limits.MAX_WEIGHTS)
            limits.check_limit("an epoch", epoch_cost, "multiplications", limits.MAX_EPOCH_COST)

        self.setup = create_initial_setup(source.location, check_size=check_size, **self.options)
        self.runs = [SteppedRun(self.setup, backend) for backend in parsed_backends]
        self.scene = create_scene(self.setup, is_drawn=source.generated_text is not None)

    def describe_setup(self) -> Reply:
        model = self.setup.initial_model
        hidden_layers = [
            layer for name, layer in model.network.layers.items() if name.startswith("hidden")
        ]
        inferred = {
            "hidden": [layer.size for layer in hidden_layers] or [0],
            "transfer": [*hidden_layers, *model.network.layers.values()][0].transfer,
            "batch": self.setup.batch_size,
        }
        return {
            "scene": self.scene.describe_data(),
            "summary": format_setup(self.setup),
            "resolvedOptions": model.options.model_dump() | model.rule.model_dump() | inferred,
            "layerSizes": {name: layer.size for name, layer in model.network.layers.items()},
            "outputLayer": model.network.output_layers[0],
        }

    def advance_runs(self, unit: str, count: int) -> None:
        """Trains for `count` of `unit`, "step" or "epoch", or for `_MAX_FRAME_SECONDS`."""
        deadline = time.monotonic() + _MAX_FRAME_SECONDS
        for _ in range(count):
            for run in self.runs:
                (run.run_step if unit == "step" else run.run_epoch)()
            if time.monotonic() > deadline or all(run.is_finished for run in self.runs):
                break

    def build_frame(self, neuron: tuple[str, int] | None) -> Reply:
        """`neuron` is the layer and index whose last step is shown. Default: the first output."""
        neuron = neuron or (self.setup.initial_model.network.output_layers[0], 0)
        return {"runs": [self._describe_run(run, neuron) for run in self.runs]}

    def diagnose_runs(self) -> Reply:
        """Returns each run's findings, which can take a reference run on float."""
        findings = [[] if run.failure else run.build_result().findings for run in self.runs]
        return {"findings": [[finding.text for finding in each] for each in findings]}

    def format_command(self, run_index: int) -> Reply:
        """Returns the `train` command that saves the current weights of a run."""
        run = self._complete_epoch(run_index)
        options = {
            f"no_{name}" if value is False else name: True if value is False else value
            for name, value in (self.options | run.get_stopping_options()).items()
        }
        command = format_command_line(
            "train", [self.source.argument], backend=run.backend, **options, out="model.npz"
        )
        if self.source.generated_text is None:
            return {"command": command}
        return {"command": command, "note": f'It reads {self.source.argument}: download "Points".'}

    def build_download(self, run_index: int, target: str) -> Reply:
        """`target` is "data" for drawn points, "model", or a target of `export`."""
        if target == "data":
            return encode_file(self.source.argument, (self.source.generated_text or "").encode())
        model = self._complete_epoch(run_index).get_model()
        if target == "model":
            return build_model_file(model)
        return build_export_archive(model, model.backend, target)

    def _complete_epoch(self, run_index: int) -> SteppedRun:
        """`train` stops and resumes only between epochs, so commands and files must too."""
        for run in self.runs:
            if run.driver.epoch_row_position:
                run.run_epoch()
        return self.runs[run_index]

    def _describe_run(self, run: SteppedRun, neuron: tuple[str, int]) -> Reply:
        try:
            model = run.get_model()
        except DivergenceError as error:
            run.failure = str(error)
            return {"failure": run.failure, "isFinished": True, "epochs": run.completed_epochs}
        return {
            "epochs": run.completed_epochs,
            "isFinished": run.is_finished,
            "warnings": run.format_check.warnings,
            "network": _describe_network(model.network),
            "hasDials": run.backend.device is not None,
            "lastStep": describe_last_step(run, *neuron),
            **self.scene.build_frame(model),
        }


def _validate_options(options: Mapping[str, str]) -> dict[str, Any]:
    """Admits only declared options. Other arguments of `train`, such as `test`, name files."""
    declarations = {option.name: option for option in list_page_options()}
    for name in options:
        if name not in declarations:
            raise InputError(f'there is no option "{name}"; {suggest_name(name, declarations)}')
    parsed_options, rule = parse_options(options)
    parsed = parsed_options.model_dump() | rule.model_dump()
    return {
        name: parsed[name] if is_flag(declarations[name]) else text
        for name, text in options.items()
        if not (is_flag(declarations[name]) and parsed[name] == declarations[name].field.default)
    }


def _describe_network(network: Network) -> Reply:
    return {
        "inputs": network.inputs,
        "layers": [
            {"name": name, "size": layer.size, "transfer": layer.transfer, "biases": layer.biases}
            for name, layer in network.layers.items()
        ],
        "connections": [
            {
                "from": connection.source,
                "to": connection.target,
                "weights": weights[: max(_MAX_FRAME_WEIGHTS // weights.shape[1], 1)],
            }
            for connection in network.connections
            if (weights := connection.weights) is not None
        ],
    }
