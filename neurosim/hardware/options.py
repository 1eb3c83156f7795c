"""The options of `export` and `check`. The Python API and the CLI both read these declarations."""

# ruff: noqa: RUF009  (`_declare_option` returns a dataclass field, not a shared default)

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field
from typing import Any

from neurosim.backends.spec import BackendLike
from neurosim.common.errors import InputError, suggest_name
from neurosim.common.files import PathLike
from neurosim.data import DataLike
from neurosim.hardware.identifiers import validate_name_prefix
from neurosim.preprocessing.raw_codes import validate_raw_options

EXPORT_TARGETS = ("c", "verilog", "vectors")
OUTPUT_KINDS = ("values", "class")
INTERFACES = ("native", "axi-stream")


def _declare_option(help_text: str, default: Any = MISSING, metavar: str | None = None) -> Any:
    """Returns a dataclass field whose metadata describes its command-line flag."""
    return field(default=default, metadata={"help": help_text, "metavar": metavar})


def _is_positive_integer(value: object) -> bool:
    """Accepts an integer, or its decimal digits from the command line."""
    return str(value).isdecimal() and int(str(value)) > 0


@dataclass(frozen=True, kw_only=True)
class HardwareOptions:
    """The options that `export` and `check` share: they select the design and its stimulus."""

    data: DataLike | None = _declare_option(
        "The input rows. Default: random rows for export, the trace's inputs for check.",
        None,
        "DATA",
    )
    backend: BackendLike | None = _declare_option(
        "Quantize to this backend, as in fixed:s16/12.", None, "B"
    )
    learn: bool = _declare_option(
        "Learn online from the model's weights, with rows in file order.", False
    )
    rate: float | None = _declare_option(
        "The learning rate for --learn. Default: the model's rate divided by its batch size.", None
    )
    update_delay: int | None = _declare_option(
        "With --learn, apply each update this many rows later. Default: the model's.", None, "D"
    )
    steps: int | None = _declare_option(
        "The number of steps; the rows repeat if necessary. Default: one per row.", None
    )
    sensor: str | None = _declare_option(
        "The format of the readings, as in u12/0, or one format per column.", None, "FORMAT"
    )
    scaling_bits: int | None = _declare_option(
        "Round the model's input scaling to this many significant bits.", None
    )
    raw: bool = _declare_option("--data holds integer codes, and no scaling is applied.", False)
    raw_offset: int = _declare_option("With --raw, the code that represents 0.", 0)

    def __post_init__(self) -> None:
        if validate_raw_options(self.raw, self.raw_offset) and self.sensor:
            raise InputError("with --raw, readings are codes of the input's format: drop --sensor")
        if self.update_delay is not None and not self.learn:
            raise InputError("--update-delay applies only to a learning run: add --learn")
        if self.raw_offset and self.data is None:
            raise InputError(
                "--raw-offset applies to the codes in --data: add --data, or drop --raw-offset"
            )


@dataclass(frozen=True, kw_only=True)
class ExportOptions(HardwareOptions):
    """The keyword arguments of `export`."""

    to: str = _declare_option("c, verilog or vectors.", metavar="KIND")
    out: PathLike = _declare_option("The output directory.", metavar="DIR")
    name: str = _declare_option("The prefix of file, function and module names.", "network")
    output: str = _declare_option(
        "values, or class for only the winning class, which needs no softmax.", "values", "KIND"
    )
    parallelism: int | str = _declare_option(
        "Verilog's number of multiply-accumulate lanes, or full for one row per clock.", 1, "N"
    )
    stages: int | None = _declare_option(
        "The pipeline stages of --parallelism full. Default: chosen from the logic's depth.", None
    )
    interface: str = _declare_option(
        "Verilog's ports: native, or axi-stream for an AXI4-Stream wrapper.", "native", "KIND"
    )

    def __post_init__(self) -> None:
        if self.to not in EXPORT_TARGETS:
            hint = suggest_name(self.to, EXPORT_TARGETS)
            raise InputError(f'cannot export to "{self.to}"; {hint}')
        if self.output not in OUTPUT_KINDS:
            hint = suggest_name(self.output, OUTPUT_KINDS)
            raise InputError(f'--output cannot be "{self.output}"; {hint}')
        if self.output == "class" and self.to == "vectors":
            raise InputError("--output class applies to c and verilog: vectors hold every signal")
        if self.interface not in INTERFACES:
            hint = suggest_name(self.interface, INTERFACES)
            raise InputError(f'--interface cannot be "{self.interface}"; {hint}')
        if self.has_axi_wrapper and self.to != "verilog":
            raise InputError(f"--interface applies to --to verilog, not to --to {self.to}")
        validate_name_prefix(self.name)
        self._validate_parallelism()
        super().__post_init__()

    @property
    def is_unrolled(self) -> bool:
        return self.parallelism == "full"

    @property
    def has_axi_wrapper(self) -> bool:
        return self.interface == "axi-stream"

    def _validate_parallelism(self) -> None:
        if not self.is_unrolled and not _is_positive_integer(self.parallelism):
            raise InputError(
                f'--parallelism must be a positive integer or full, not "{self.parallelism}"'
            )
        if self.to != "verilog" and (self.is_unrolled or int(self.parallelism) > 1):
            raise InputError(f"--parallelism applies to --to verilog, not to --to {self.to}")
        if self.stages is not None and not self.is_unrolled:
            raise InputError("--stages applies to --parallelism full: add that, or drop --stages")
        if self.stages is not None and not _is_positive_integer(self.stages):
            raise InputError(f'--stages must be a positive integer, not "{self.stages}"')


@dataclass(frozen=True, kw_only=True)
class CheckOptions(HardwareOptions):
    """The keyword arguments of `check`."""

    map: Mapping[str, str] | Sequence[str] | str = _declare_option(
        "Map a simulator signal to a trace signal: y.output=dout, or with its own latency, "
        "y.delta=err@2. Can be repeated.",
        (),
        "OURS=YOURS",
    )
    clock: str | None = _declare_option(
        "The clock signal. A VCD also takes a period, as in 10ns, or none to sample every "
        "timestamp. Default: clk in a VCD; one cycle per row in a CSV.",
        None,
        "NAME",
    )
    valid: Sequence[str] | str = _declare_option(
        "A signal that is high when a step's inputs are valid. Can be repeated.", (), "NAME"
    )
    output_valid: Sequence[str] | str = _declare_option(
        "A signal that is high when a step's results are valid. Can be repeated.", (), "NAME"
    )
    latency: int = _declare_option("Clock cycles from a step's inputs to its results.", 0)
