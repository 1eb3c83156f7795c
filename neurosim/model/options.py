"""Training options, declared once for Python, the command line, sweeps and model files."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from neurosim.common import limits
from neurosim.common.errors import InputError, suggest_name, validate_model
from neurosim.model.architecture import Architecture
from neurosim.model.data_options import DataOptions
from neurosim.model.initializers import parse_initializer
from neurosim.model.optimizer_options import OptimizerOptions
from neurosim.network.layer import TRANSFER_ALIASES
from neurosim.preprocessing.target_encoding import TaskKind
from neurosim.rules import RULES, Rule
from neurosim.rules.base import Loss

# Names from other libraries that mean the same here. Models store only the canonical names.
OPTION_ALIASES = {
    "learning_rate": "rate",
    "lr": "rate",
    "batch_size": "batch",
    "activation": "transfer",
    "validation_fraction": "validation",
    "patience": "stall_epochs",
    "normalized": "normalised",
}
_VALUE_ALIASES = {
    "rule": {"lms": "adaline", "som": "kohonen"},
    "loss": {"mse": "squared"},
    "transfer": TRANSFER_ALIASES,
    "output_transfer": TRANSFER_ALIASES,
}


def parse_levels(value: Any) -> tuple[int, int]:
    items = value.replace("/", ",").split(",") if isinstance(value, str) else value
    text = [str(item).strip().lstrip("+") for item in items] if hasattr(items, "__iter__") else []
    if text not in (["0", "1"], ["-1", "1"]):
        raise ValueError(f"should be 0,1 or -1,1, not {value!r}")
    return int(text[0]), 1


def _validate_initializer(text: str) -> str:
    parse_initializer(text)
    return text


def _validate_rate(rate: float) -> float:
    if not 2**-60 <= rate <= 2**30:
        raise ValueError(f"should be above 0, from 2^-60 to 2^30, not {rate:g}")
    return rate


LogicLevels = Annotated[tuple[int, int], BeforeValidator(parse_levels)]
BatchSize = Annotated[int, Field(ge=0), BeforeValidator(lambda size: 0 if size == "full" else size)]


class TrainOptions(DataOptions, OptimizerOptions, Architecture):
    """None stands for a default that depends on the data or the rule, but never on the backend."""

    rule: str = Field("backprop", description="Learning rule.")
    rate: Annotated[float, AfterValidator(_validate_rate)] | None = Field(
        None, description="Learning rate. Default: by rule and data."
    )
    epochs: int | None = Field(
        None,
        ge=0,
        le=limits.MAX_EPOCHS,
        description="Passes over the data. Default: 10 to 5,000, for about 80,000 rows in total; "
        "240,000 for backprop on sampled data.",
    )
    batch: BatchSize | None = Field(
        None, description="Rows per update: 1 is online, 0 or full is all. Default: 1; backprop 16."
    )
    loss: Loss | None = Field(
        None,
        description="Loss function. Default: cross-entropy for backprop on classes, else squared.",
    )
    init: Annotated[str, AfterValidator(_validate_initializer)] | None = Field(
        None, description="Weight initializer: spread, glorot, he, zeros, uniform:A or normal:SD."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of every random draw.")
    shuffle: bool = Field(True, description="Shuffle the rows in each epoch.")
    stop_at: float | None = Field(
        None, ge=0, description="Stop after an epoch whose mean loss is this or less."
    )
    validation: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="Fraction of the training rows set aside for early stopping. "
        "The model keeps the weights of the epoch with the lowest validation loss.",
    )
    stall_epochs: int | None = Field(
        None,
        ge=1,
        le=limits.MAX_EPOCHS,
        description="Stop after this many epochs without a lower validation loss. "
        "Default: a quarter of the epochs, at least 5; never with --epochs.",
    )
    task: TaskKind | None = Field(None, description="Default: inferred from the targets.")
    holdout: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="Fraction of rows held out for testing. Default: 0.2, or 0 without targets.",
    )
    scale: Literal["none", "robust", "columns", "gain"] | None = Field(
        None,
        description="Scale each input column by its median and percentiles, or to 0..1, or all "
        "by one gain. Default: by the data and the rule.",
    )
    sequence: bool = Field(False, description="Rows are consecutive ticks, and delays apply.")
    levels: LogicLevels = Field(
        (0, 1), description="Logic levels of the built-in gates: 0,1 or -1,1."
    )


def format_flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def get_rules_by_option() -> dict[str, list[str]]:
    """Maps each rule-specific option to the names of the rules that accept it."""
    rules_by_option: dict[str, list[str]] = {}
    for name, rule in RULES.items():
        for option in rule.model_fields:
            rules_by_option.setdefault(option, []).append(name)
    return rules_by_option


def resolve_aliases(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `values` under canonical option names and values, without those that are None."""
    resolved: dict[str, Any] = {}
    for key, value in values.items():
        if value is None:
            continue
        name = OPTION_ALIASES.get(key, key)
        if name in resolved:
            raise InputError(f"{name} is given twice, under different names: keep one")
        aliases = _VALUE_ALIASES.get(name, {})
        resolved[name] = aliases.get(value, value) if isinstance(value, str) else value
    return resolved


def parse_options(values: Mapping[str, Any]) -> tuple[TrainOptions, Rule]:
    """Validates `values` as the common options and the rule's options. None means the default."""
    values = resolve_aliases(values)
    common = {key: value for key, value in values.items() if key in TrainOptions.model_fields}
    options, rules_by_option = validate_model(TrainOptions, common), get_rules_by_option()
    if options.rule not in RULES:
        raise InputError(f'there is no rule "{options.rule}"; {suggest_name(options.rule, RULES)}')
    rule = RULES[options.rule]
    rule_values = {key: value for key, value in values.items() if key not in common}
    for key in rule_values:
        if key not in rules_by_option:
            known = [*TrainOptions.model_fields, *rules_by_option]
            raise InputError(f'there is no option "{key}"; {suggest_name(key, known)}')
        if options.rule not in rules_by_option[key]:
            rule_names = " and ".join(
                filter(None, [", ".join(rules_by_option[key][:-1]), rules_by_option[key][-1]])
            )
            raise InputError(f"{format_flag(key)} applies to {rule_names}, not to {options.rule}")
    return options, validate_model(rule, rule_values)
