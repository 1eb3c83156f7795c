"""The registry of backends. To add one, subclass `Processor` and add an entry to `BACKENDS`."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from .devices import Device
from .errors import InputError
from .fixed import FixedProcessor
from .floating import Float32Processor, FloatProcessor
from .mark1 import Mark1Processor
from .processor import Processor


@dataclass(frozen=True)
class BackendKind:
    """An entry in `BACKENDS`.

    Args:
        processor: The class that runs the backend. A subclass of `FixedProcessor` accepts every
            format and mode option.
        device: A pydantic model whose fields are the backend's own options, if it has any. The
            processor reads the validated instance as `backend.device`.
    """

    processor: type[Processor]
    device: type[BaseModel] | None = None

    @property
    def is_integer(self) -> bool:
        return issubclass(self.processor, FixedProcessor)

    @property
    def device_options(self) -> tuple[str, ...]:
        return tuple(self.device.model_fields) if self.device else ()

    def parse_device(self, options: Mapping[str, str]) -> BaseModel | None:
        """Validates `options` against `device`. The text `none` stands for None."""
        if self.device is None:
            return None
        values = {key: None if text.lower() == "none" else text for key, text in options.items()}
        try:
            return self.device.model_validate(values)
        except ValidationError as validation_error:
            error = validation_error.errors()[0]
            key = str(error["loc"][0])
            cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
            description = self.device.model_fields[key].description
            raise InputError(f"{key}={options[key]}: {cause} ({key}: {description})") from None


BACKENDS = {
    "float": BackendKind(FloatProcessor),
    "float32": BackendKind(Float32Processor),
    "fixed": BackendKind(FixedProcessor),
    "mark1": BackendKind(Mark1Processor, Device),
}
