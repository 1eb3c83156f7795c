"""The state of one browser tab, and the requests that it may send."""

import json
import logging
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Base64Bytes, Field, FiniteFloat, ValidationError, validate_call

from neurosim.common.errors import InputError
from neurosim.data.stimuli import RETINA_SIZE
from neurosim.playground import circuits, data_sources
from neurosim.playground.catalog import build_catalog
from neurosim.playground.data_sources import DataSource, SessionFiles
from neurosim.playground.encoding import Reply, encode_reply
from neurosim.playground.learning import LearningView
from neurosim.playground.machine import MachineView

log = logging.getLogger("neurosim")

type RunIndex = Literal[0, 1]
type Neuron = tuple[str, int] | None
type ExportTarget = Literal["c", "verilog"]
type Point = Annotated[list[FiniteFloat], Field(min_length=2, max_length=3)]
type Photocells = Annotated[
    list[Literal[0, 1]], Field(min_length=RETINA_SIZE**2, max_length=RETINA_SIZE**2)
]

_HANDLERS: dict[str, Any] = {}


def _register_handler(method: Any) -> Any:
    """Makes `method` a request of the same name, with its arguments validated by their types."""
    _HANDLERS[method.__name__] = validate_call(method)
    return method


class Session:
    """Handles the requests of one tab, one at a time. Sessions share no mutable state."""

    def __init__(self, startup_data: str | None) -> None:
        self._startup_data = startup_data
        self._files = SessionFiles()
        self._uploaded_table: DataSource | None = None
        self._learning: LearningView | None = None
        self._machine: MachineView | None = None

    def close(self) -> None:
        self._files.close()

    def handle_request(self, text: str) -> str:
        """Answers `[name, arguments]` in JSON. A failure is answered with `{"error": message}`."""
        try:
            match json.loads(text):
                case [str(name), dict(arguments)] if name in _HANDLERS:
                    with np.errstate(all="ignore"):  # the frames of a diverging run overflow
                        return encode_reply(_HANDLERS[name](self, **arguments))
            message = "the request must be [name, arguments], with a known name"
        except InputError as error:
            message = self._files.restore_names(str(error))
        except ValidationError as error:
            location, cause = error.errors()[0]["loc"], error.errors()[0]["msg"]
            message = f"invalid request: {'.'.join(map(str, location))}: {cause}"
        except json.JSONDecodeError as error:
            message = f"the request is not JSON: {error}"
        except Exception as error:  # the tab keeps its connection, and with it its runs
            log.exception("a playground request failed")
            message = f"internal error: {error!r}"
        return encode_reply({"error": message})

    @_register_handler
    def get_catalog(self) -> Reply:
        return build_catalog(self._startup_data)

    # The learning view.

    @_register_handler
    def upload_table(self, name: str, content: Base64Bytes) -> Reply:
        self._uploaded_table = data_sources.store_table(self._files, name, content)
        return {}

    @_register_handler
    def start_learning(
        self,
        data: str | list[Point],
        options: dict[str, str],
        backends: tuple[str, str],
    ) -> Reply:
        """`data` is drawn points, "startup", "upload", or the name of a built-in data set."""
        self._learning = LearningView(self._resolve_data(data), options, backends)
        description = self._learning.describe_setup()
        description["summary"] = self._files.restore_names(description["summary"])
        return description | self._learning.build_frame(None)

    @_register_handler
    def advance_learning(
        self, unit: Literal["step", "epoch"], count: int, neuron: Neuron = None
    ) -> Reply:
        learning = _require_view(self._learning)
        learning.advance_runs(unit, count)
        return learning.build_frame(neuron)

    @_register_handler
    def diagnose_learning(self) -> Reply:
        return _require_view(self._learning).diagnose_runs()

    @_register_handler
    def format_learning_command(self, run: RunIndex) -> Reply:
        return _require_view(self._learning).format_command(run)

    @_register_handler
    def download_learning(
        self, run: RunIndex, target: Literal["data", "model"] | ExportTarget
    ) -> Reply:
        return _require_view(self._learning).build_download(run, target)

    def _resolve_data(self, data: str | list[Point]) -> DataSource:
        if isinstance(data, list):
            return data_sources.store_points(self._files, data)
        if data == "startup":
            if self._startup_data is None:
                raise InputError("this server was started without DATA: choose other data")
            return DataSource(self._startup_data, self._startup_data)
        if data == "upload":
            if self._uploaded_table is None:
                raise InputError("a URL cannot hold a table: load the file again")
            return self._uploaded_table
        return data_sources.resolve_builtin(data)

    # The circuits view.

    @_register_handler
    def open_circuit_example(self, name: str) -> Reply:
        return circuits.open_example(name)

    @_register_handler
    def open_circuit_file(self, name: str, content: Base64Bytes) -> Reply:
        return circuits.open_network_file(self._files, name, content)

    @_register_handler
    def open_circuit_definition(self, text: str) -> Reply:
        return circuits.open_network_file(self._files, "network.json", text.encode())

    @_register_handler
    def simulate_circuit(self, circuit: circuits.CircuitState) -> Reply:
        return circuits.Circuit(circuit).build_frame()

    @_register_handler
    def format_circuit_command(self, circuit: circuits.CircuitState) -> Reply:
        return circuits.Circuit(circuit).format_command()

    @_register_handler
    def download_circuit(
        self, circuit: circuits.CircuitState, target: Literal["data", "network"] | ExportTarget
    ) -> Reply:
        return circuits.Circuit(circuit).build_download(target)

    # The Mark I view.

    @_register_handler
    def start_machine(
        self, figures: list[str], rotation: str, noise: str, rate: str, backend: str
    ) -> Reply:
        self._machine = MachineView(figures, {"rotation": rotation, "noise": noise}, rate, backend)
        return {"labels": self._machine.labels}

    @_register_handler
    def present_retina(self, retina: Photocells, label: str | None = None) -> Reply:
        """Returns the response to `retina`, after teaching it as `label` if there is one."""
        machine, photocells = _require_view(self._machine), np.array(retina, np.uint8)
        if label is not None:
            machine.teach_lesson(photocells, label)
        return machine.build_frame(photocells)

    @_register_handler
    def present_example(self, teach: bool) -> Reply:
        machine = _require_view(self._machine)
        photocells, label = machine.get_next_example()
        if teach:
            machine.teach_lesson(photocells, label)
        return machine.build_frame(photocells)

    @_register_handler
    def format_machine_command(self) -> Reply:
        return _require_view(self._machine).format_command()

    @_register_handler
    def download_machine(self, target: Literal["data", "model"] | ExportTarget) -> Reply:
        return _require_view(self._machine).build_download(target)


def _require_view[V](view: V | None) -> V:
    if view is None:
        raise InputError("no run has started: correct the settings, or press Reset")
    return view
