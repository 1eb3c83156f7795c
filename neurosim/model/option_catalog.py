"""Every training and rule option with its group, aliases and choices, for user interfaces."""

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from neurosim.model.options import OPTION_ALIASES, TrainOptions, get_rules_by_option
from neurosim.rules import RULES

# In display order. A common option that is not listed joins the first group.
_GROUPS = {
    "Training": ("rule", "rate", "epochs", "batch"),
    "Network": ("hidden", "transfer", "output_transfer"),
    "Tables": (
        "target",
        "include",
        "exclude",
        "missing",
        "delimiter",
        "header",
        "decimal",
        "encoding",
    ),
    "Data": ("task", "holdout", "validation", "scale", "sequence", "levels", "retina"),
    "Rosenblatt's association units": (
        "machine",
        "association",
        "wires",
        "inhibitory",
        "association_threshold",
    ),
}
_RULE_GROUP = "Options of individual rules"


@dataclass(frozen=True)
class OptionDeclaration:
    name: str
    field: FieldInfo
    group: str
    rules: tuple[str, ...] = ()  # the rules that accept it; empty for a common option

    @property
    def aliases(self) -> list[str]:
        return [alias for alias, name in OPTION_ALIASES.items() if name == self.name]

    @property
    def choices(self) -> list[str]:
        return list(RULES) if self.name == "rule" else _list_literals(self.field.annotation)


def list_options() -> list[OptionDeclaration]:
    """Returns the common options by group, then those of the registered rules."""
    fields = TrainOptions.model_fields
    groups = {name: group for group, names in _GROUPS.items() for name in names}
    groups |= {name: "Training" for name in fields if name not in groups}
    common = [OptionDeclaration(name, fields[name], group) for name, group in groups.items()]
    return sorted(common, key=lambda option: list(_GROUPS).index(option.group)) + [
        OptionDeclaration(name, RULES[rules[0]].model_fields[name], _RULE_GROUP, tuple(rules))
        for name, rules in get_rules_by_option().items()
    ]


def _list_literals(annotation: Any) -> list[str]:
    annotation = getattr(annotation, "__value__", annotation)  # of a `type` alias
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    return [choice for argument in get_args(annotation) for choice in _list_literals(argument)]
