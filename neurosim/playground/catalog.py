"""The choices that the page's controls offer, read from the engine's own declarations."""

from neurosim.backends.devices import PRESETS
from neurosim.backends.formats import ROUNDING_MODES
from neurosim.backends.registry import BACKENDS
from neurosim.data.builtin import BUILTIN_DATASETS
from neurosim.logic.examples import list_examples
from neurosim.model.architecture import Architecture
from neurosim.model.option_catalog import OptionDeclaration, list_options
from neurosim.playground import limits
from neurosim.playground.data_sources import TABLE_SUFFIXES
from neurosim.playground.encoding import Reply
from neurosim.rules import RULES, Rule


def list_page_options() -> list[OptionDeclaration]:
    """Returns the training options that a page may set. A sequence needs a network file."""
    return [option for option in list_options() if option.name != "sequence"]


def build_catalog(startup_data: str | None) -> Reply:
    return {
        "startupData": startup_data,
        "datasets": list(BUILTIN_DATASETS),
        "options": [_describe_option(option) for option in list_page_options()],
        "backends": {
            name: {"isInteger": kind.is_integer, "deviceOptions": kind.device_options}
            for name, kind in BACKENDS.items()
        },
        "roundingModes": ROUNDING_MODES,
        "devicePresets": list(PRESETS),
        "circuits": list_examples(),
        "tableSuffixes": TABLE_SUFFIXES,
        "maxTableBytes": limits.MAX_TABLE_BYTES,
        "maxNetworkFileBytes": limits.MAX_NETWORK_FILE_BYTES,
    }


def _describe_option(option: OptionDeclaration) -> Reply:
    return {
        "name": option.name,
        "group": option.group,
        "description": option.field.description,
        "choices": ["true", "false"] if is_flag(option) else option.choices,
        "rules": [name for name in option.rules or RULES if _is_applicable(option, RULES[name])],
    }


def _is_applicable(option: OptionDeclaration, rule: type[Rule]) -> bool:
    if option.name in Architecture.model_fields and rule.network is not Rule.network:
        return option.name in rule.shaped_by
    if option.name == "hidden":
        return rule.trains_hidden_layers
    return option.name not in rule.refuses


def is_flag(option: OptionDeclaration) -> bool:
    """Returns whether the command line takes `option` without a value."""
    return option.field.annotation is bool
