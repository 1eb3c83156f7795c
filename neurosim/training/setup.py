"""The backend-independent part of a run: data split, scaling, defaults and initial weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurosim.backends.spec import parse_backend
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import DataLike, Dataset
from neurosim.inference.data_binding import DataBinding
from neurosim.model.data_loading import create_encoder, load_training_data
from neurosim.model.initializers import initialize_weights
from neurosim.model.model import Model
from neurosim.model.network_selection import (
    reject_inapplicable_options,
    select_network,
    uses_tuned_defaults,
)
from neurosim.model.options import TrainOptions, parse_options
from neurosim.network.graph import Network
from neurosim.network.plan import Plan, plan_ticks
from neurosim.network.serialization import NetworkLike, load_network
from neurosim.network.unrolling import unroll_network
from neurosim.preprocessing.encoded_dataset import refit_to_training_rows
from neurosim.preprocessing.splitting import MIN_ROWS_FOR_HOLDOUT, RowSelection
from neurosim.preprocessing.target_encoding import Task
from neurosim.rules import Rule, Unsupervised
from neurosim.rules.base import LearningRateContext, Loss
from neurosim.rules.data_defaults import sample_row_indices
from neurosim.training import tuned_defaults
from neurosim.training.data_scaling import fit_model_scaling
from neurosim.training.holdout import record_trained_rows, split_dataset, split_selection
from neurosim.training.optimization import get_default_rate_divisor, resolve_schedule

DEFAULT_HOLDOUT = 0.2
_DEFAULT_PRESENTED_ROW_COUNT = 80_000  # summed over all epochs
_DEFAULT_EPOCH_RANGE = (10, 5000)
_MIN_DEFAULT_STALL_EPOCHS = 5


@dataclass(frozen=True, eq=False)
class TrainingSetup:
    """The inputs of a training run, which can be repeated on any backend."""

    initial_model: Model  # its backend is the default for the run
    specified_network: Network  # before weight initialization
    train: RowSelection
    test: RowSelection | None
    validation: RowSelection | None = None  # disjoint from `train`

    @property
    def batch_size(self) -> int:
        return min(self.initial_model.options.batch or len(self.train), len(self.train))


def create_initial_setup(
    data: DataLike,
    *,
    network: NetworkLike | None = None,
    test: DataLike | None = None,
    check_size: Callable[[Network, Dataset], None] | None = None,
    **raw_options: Any,
) -> TrainingSetup:
    """Returns the setup for training a new model, with every default resolved.

    `check_size` can reject the network and the data before any weight is allocated.
    """
    options, rule = parse_options(raw_options)
    reject_inapplicable_options(options, rule, network is not None)
    user_network = None if network is None else load_network(network)
    dataset = load_training_data(data, options, rule, user_network)
    model = _create_model(dataset, user_network, options, rule, test)
    train_rows, test_rows = split_dataset(model, dataset, test)
    train_rows, test_rows = refit_to_training_rows(
        train_rows, test_rows, keep_categories=user_network is not None
    )
    if train_rows.data is not dataset:  # it may have fewer inputs
        dataset = train_rows.data
        model = _create_model(dataset, user_network, options, rule, test)
    specified_network, plan = model.network, create_training_plan(model.network, options, rule)
    if check_size:
        check_size(specified_network, dataset)
    model = record_trained_rows(model, train_rows)
    train_rows, validation_rows = split_validation_rows(model, train_rows)
    has_user_weights = user_network is not None and any(
        connection.weights is not None or connection.synapses is not None
        for connection in user_network.connections
    )
    model = replace(model, rule=rule.settled(len(train_rows), dataset.inputs.shape[1]))
    is_tuned = uses_tuned_defaults(options, rule, dataset) and not has_user_weights
    model = fit_model_scaling(model, train_rows, has_user_weights)
    model = _initialize_model(model, train_rows, is_generated=user_network is None)
    setup = TrainingSetup(model, specified_network, train_rows, test_rows, validation_rows)
    if is_tuned and options.rate is None and options.epochs is None:
        defaults = tuned_defaults.select_schedule_and_decay(model, plan, len(train_rows))
        setup = replace_options(setup, **defaults)
    setup = resolve_duration(setup, is_tuned=is_tuned)  # the default rate can depend on it
    setup = replace(setup, initial_model=resolve_schedule(setup.initial_model))
    return replace_options(setup, rate=options.rate or _select_rate(setup, plan, is_tuned))


def create_training_plan(network: Network, options: TrainOptions, rule: Rule) -> Plan:
    """Returns the rule's plan for `network`, which is unrolled first if the data is a sequence."""
    return rule.plan(
        unroll_network(network).network if options.sequence else network, learning=True
    )


def get_default_rate(setup: TrainingSetup, plan: Plan) -> float:
    """Returns the rule's default learning rate for `setup`."""
    options = setup.initial_model.options
    context = LearningRateContext(
        plan,
        options.loss or "squared",
        setup.batch_size,
        lambda: _estimate_input_power(setup),
        (options.epochs or 0) * len(setup.train),
    )
    return setup.initial_model.rule.default_rate(context)


def split_validation_rows(
    model: Model, rows: RowSelection
) -> tuple[RowSelection, RowSelection | None]:
    """Returns the rows that update the weights, and those that `--validation` sets aside."""
    options = model.options
    if not options.validation:
        if options.stall_epochs:
            raise InputError("--stall-epochs needs validation rows: add --validation 0.1")
        return rows, None
    if not model.rule.supervised:
        raise InputError(f"--validation needs targets, and --rule {options.rule} uses none")
    if max(round(len(rows) * options.validation), 1) < len(rows):
        train_rows, validation_rows = split_selection(model, rows, options.validation, "validation")
        if train_rows and validation_rows:
            return train_rows, validation_rows
    raise InputError(
        f"--validation {options.validation:g} cannot split {format_count(len(rows), 'row')} into "
        "distinct training and validation rows"
    )


def resolve_duration(setup: TrainingSetup, *, is_tuned: bool = False) -> TrainingSetup:
    """Returns `setup` with the default `epochs` and `stall_epochs`, unless `epochs` is set."""
    options, rule = setup.initial_model.options, setup.initial_model.rule
    if options.epochs is not None:
        return setup
    row_count = tuned_defaults.PRESENTED_ROW_COUNT if is_tuned else _DEFAULT_PRESENTED_ROW_COUNT
    unclamped_count = -(-row_count // len(setup.train))
    epoch_count = rule.usual_epochs or int(np.clip(unclamped_count, *_DEFAULT_EPOCH_RANGE))
    stall_epochs = max(epoch_count // 4, _MIN_DEFAULT_STALL_EPOCHS) if setup.validation else None
    return replace_options(
        setup, epochs=epoch_count, stall_epochs=options.stall_epochs or stall_epochs
    )


def replace_options(setup: TrainingSetup, **changes: Any) -> TrainingSetup:
    """Returns a copy of `setup` with `changes` applied to its options, without validation."""
    options = setup.initial_model.options.model_copy(update=changes)
    return replace(setup, initial_model=replace(setup.initial_model, options=options))


def _select_rate(setup: TrainingSetup, plan: Plan, is_tuned: bool) -> float:
    model, rate = setup.initial_model, get_default_rate(setup, plan)
    if is_tuned:
        rate = tuned_defaults.select_rate(model, plan, setup.train, setup.batch_size, rate)
    return rate / get_default_rate_divisor(model, setup.train, setup.batch_size)


def _create_model(
    dataset: Dataset,
    user_network: Network | None,
    options: TrainOptions,
    rule: Rule,
    test: DataLike | None,
) -> Model:
    """Returns a model without scaling or initial weights."""
    specified_network, task = select_network(user_network, dataset, options, rule)
    plan = create_training_plan(specified_network, options, rule)
    loss = options.loss or _get_default_loss(plan, rule, task)
    rule.check(plan, loss)
    if not plan.layers_requiring_gradient:
        raise InputError("nothing in the network learns: every connection and bias is frozen")
    encoder = create_encoder(dataset, task)
    resolved_options = options.model_copy(
        update={
            "loss": loss,
            "task": task.kind if rule.supervised else None,
            "batch": rule.batch if options.batch is None else options.batch,
            "holdout": _resolve_holdout(options, rule, dataset, test),
        }
    )
    return Model(specified_network, parse_backend("float"), resolved_options, rule, encoder)


def _get_default_loss(plan: Plan, rule: Rule, task: Task) -> Loss:
    transfers = {layer.spec.transfer for layer in plan.outputs}
    is_probabilistic = transfers == {"softmax"} or (
        task.kind == "classify" and transfers <= {"logistic", "softmax"}
    )
    return "cross-entropy" if rule.trains_hidden_layers and is_probabilistic else "squared"


def _resolve_holdout(
    options: TrainOptions, rule: Rule, data: Dataset, test: DataLike | None
) -> float:
    if test is not None and options.holdout:
        raise InputError("give --holdout or --test, not both")
    if options.holdout is not None:
        return options.holdout
    has_test = test is not None or data.test is not None
    is_sample = rule.supervised and not data.is_logic_gate and len(data) >= MIN_ROWS_FOR_HOLDOUT
    return DEFAULT_HOLDOUT if is_sample and not has_test else 0.0


def _initialize_model(model: Model, train_rows: RowSelection, *, is_generated: bool) -> Model:
    """Fills in unspecified weights: from the rule's `start` hook, or else by `options.init`."""
    options, network, data = model.options, model.network, train_rows.data
    rule_weights: dict[str, Any] = {}
    if options.init is None and isinstance(model.rule, Unsupervised):
        sample_indices = train_rows.rows[sample_row_indices(len(train_rows), data.inputs.shape[1])]
        sample = model.encoder.inputs.transform(data.inputs[sample_indices])
        plan = plan_ticks(network)
        for layer in plan.layers:
            if any(connection.weights is None for connection in layer.incoming):
                rule_weights |= model.rule.start(layer, sample, options.seed)
        network = plan.replace_parameters(rule_weights, {})
    has_normalized_inputs = options.scale != "none" or data.is_logic_gate
    prefers_spread = is_generated and model.rule.supervised and has_normalized_inputs
    initializer = options.init or ("spread" if prefers_spread else "glorot")
    is_centered = options.scale == "robust"
    network = initialize_weights(
        network, initializer, options.seed, has_centered_inputs=is_centered
    )
    network = model.rule.whole(network)
    if not rule_weights:
        options = options.model_copy(update={"init": initializer})
    return replace(model, network=network, options=options)


def _estimate_input_power(setup: TrainingSetup) -> float:
    """Returns the mean of |x|^2 at the output layer, taking each hidden activation as 1."""
    model = setup.initial_model
    sample_size = int(np.clip(2**19 // setup.train.data.inputs.shape[1], 64, 4096))
    sample, binding = setup.train.subsample_rows(sample_size), DataBinding(model)
    scaled_inputs = model.encoder.inputs.transform(sample.data.inputs[sample.rows])
    # Rounded to 16 fraction bits, so that NumPy's summation order cannot affect the learning rate.
    squares = np.rint(np.minimum(np.abs(scaled_inputs), 2**30) ** 2 * 2**16)
    mean_square = float(np.float32(squares.mean())) / 2**16
    delay_lines = binding.unrolled.delay_lines if binding.unrolled else {}

    def get_source_power(name: str) -> float:
        origin = delay_lines[name].source if name in delay_lines else name
        return binding.plan.network.get_size(name) * (
            mean_square if origin in model.network.inputs else 1
        )

    return max(
        sum(get_source_power(connection.source) for connection in layer.incoming)
        for layer in binding.plan.outputs
    )
