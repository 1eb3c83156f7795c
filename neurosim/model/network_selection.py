"""Selection of the network to train: the user's, the rule's, or a generated one."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from neurosim.common import limits
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import Dataset
from neurosim.model.architecture import Architecture, build_network
from neurosim.model.options import TrainOptions, format_flag
from neurosim.network.graph import Network
from neurosim.preprocessing.splitting import MIN_ROWS_FOR_HOLDOUT
from neurosim.preprocessing.target_encoding import UNSUPERVISED_TASK, Task, infer_task
from neurosim.rules import Rule
from neurosim.rules.base import NetworkRequirements


def reject_inapplicable_options(options: TrainOptions, rule: Rule, has_network: bool) -> None:
    """Raises `InputError` for the first specified option that would have no effect."""
    architecture_keys = [key for key in Architecture.model_fields if key != "retina"]
    unsupported_keys = [*rule.refuses]
    if type(rule).network is not Rule.network:
        unsupported_keys += [key for key in architecture_keys if key not in rule.shaped_by]
    rejected_keys = _filter_non_default_keys(options, unsupported_keys)
    if has_network and "network" in unsupported_keys:
        rejected_keys.append("network")
    if rejected_keys:
        raise InputError(
            f"{format_flag(rejected_keys[0])} does not apply to --rule {options.rule}: remove it"
        )
    conflicting_keys = [
        *_filter_non_default_keys(options, architecture_keys),
        *_filter_non_default_keys(rule, rule.shaped_by),
    ]
    if has_network and conflicting_keys:
        raise InputError(
            f"{format_flag(conflicting_keys[0])} builds a network, so it cannot go with --network"
        )


def uses_tuned_defaults(options: TrainOptions, rule: Rule, data: Dataset) -> bool:
    """Returns whether the defaults tuned for sampled data apply, and not the classic ones.

    They apply to backprop on a table with robust scaling, or on images.
    """
    if not rule.trains_hidden_layers or options.association or options.machine or options.sequence:
        return False
    if options.scale:
        return options.scale == "robust" or (options.scale == "gain" and bool(data.image_shape))
    return len(data) >= MIN_ROWS_FOR_HOLDOUT and not _is_truth_table(data.inputs)


def select_network(
    user_network: Network | None, data: Dataset, options: TrainOptions, rule: Rule
) -> tuple[Network, Task]:
    """Returns the network to train, and the task that `data` and its output layers imply."""
    column_count, network = data.inputs.shape[1], user_network
    if network is None:
        task = infer_task(data, options.task, None) if rule.supervised else UNSUPERVISED_TASK
        rule_network = rule.network(NetworkRequirements(column_count, task, options.hidden or ()))
        # On images, a logistic classifier is as accurate as `relu`, and more so in 8-bit formats.
        is_image_classifier = task.kind == "classify" and data.image_shape is not None
        prefers_relu = uses_tuned_defaults(options, rule, data) and not is_image_classifier
        network = rule_network or build_network(
            options, data, task, rule, options.loss, options.seed, prefers_relu=prefers_relu
        )
    elif (input_count := sum(network.inputs.values())) != column_count:
        raise InputError(
            f"the network has {format_count(input_count, 'input')}, "
            f"but {data.name} has {format_count(column_count, 'input column')}"
        )
    output_count = sum(map(network.get_size, network.output_layers))
    # Evaluation after training stores an output and a potential per neuron and row.
    if 2 * output_count * len(data) > limits.MAX_RECORDED_VALUES:
        raise InputError(
            f"{output_count:,} outputs for each of {len(data):,} rows are too many to store; "
            f"the limit is {limits.MAX_RECORDED_VALUES // 2:,} in total: use fewer neurons or rows"
        )
    if rule.supervised:
        return network, infer_task(data, options.task, output_count)
    return network, UNSUPERVISED_TASK.model_copy(update={"neurons": output_count})


def _is_truth_table(inputs: NDArray[Any]) -> bool:
    """Returns whether `inputs` are binary, with rows for at least half of their combinations."""
    if inputs.shape[1] > len(inputs).bit_length():
        return False
    is_maximum = inputs == inputs.max(axis=0)
    if not (is_maximum | (inputs == inputs.min(axis=0))).all():
        return False
    combinations = np.unique(is_maximum @ (1 << np.arange(inputs.shape[1])))
    return 2 * len(combinations) >= 1 << int(inputs.shape[1])


def _filter_non_default_keys(options: BaseModel, keys: Iterable[str]) -> list[str]:
    fields = type(options).model_fields
    return [key for key in keys if key in fields and getattr(options, key) != fields[key].default]
