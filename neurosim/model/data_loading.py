"""Loading of data for training, and of later data in the form that a model was trained on."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count, quote_text
from neurosim.data import DataLike, Dataset, Table, load_matching
from neurosim.data.examples import Examples
from neurosim.data.loading import load_matching_array, read_examples, read_new_source
from neurosim.data.sources import Source, convert_to_examples
from neurosim.model.model import DataEncoder, Model
from neurosim.model.options import TrainOptions
from neurosim.network.graph import Network
from neurosim.preprocessing.column_selection import select_columns
from neurosim.preprocessing.columns import reorder_target_columns
from neurosim.preprocessing.encoded_dataset import (
    EncodedDataset,
    create_encoded_dataset,
    refit_encoding,
)
from neurosim.preprocessing.input_encoding import InputEncoding, encode_inputs
from neurosim.preprocessing.row_selection import skip_incomplete_rows, skip_summary_rows
from neurosim.preprocessing.table_matching import match_examples
from neurosim.preprocessing.target_encoding import (
    MAX_INFERRED_CLASS_COUNT,
    MAX_INFERRED_PROTOTYPE_COUNT,
    Task,
)
from neurosim.rules import Rule

log = logging.getLogger("neurosim")


def load_training_data(
    data: DataLike, options: TrainOptions, rule: Rule, network: Network | None
) -> Dataset:
    """Loads `data`, and selects and encodes a table's rows and columns.

    Its statistics are those of all rows: after a split, call `refit_to_training_rows`.
    """
    source = read_examples(
        data,
        target=options.target,
        labelled=rule.supervised,
        levels=options.levels,
        image_size=options.image_size,
        dialect=options,
    )
    if isinstance(source, Examples):
        source = _encode_examples(source, options, network)
    elif isinstance(source, EncodedDataset):
        source = refit_encoding(source, np.arange(len(source)))
    elif options.include or options.exclude:
        if source.image_shape or source.test or source.is_logic_gate:
            raise InputError(f"{source.name}: is not a table: omit --include and --exclude")
        encoded = _encode_examples(convert_to_examples(source), options, network)
        source = replace(encoded, task=source.task)
    if options.retina and source.image_shape != options.retina:
        raise InputError(
            f"--retina resizes image files, and {source.name} has none: remove the option"
        )
    return reorder_target_columns(source, network)


def create_encoder(data: Dataset, task: Task) -> DataEncoder:
    """Returns the encoder of a model that is trained on `data`, with no scaling yet."""
    return DataEncoder(
        task=task,
        columns=data.columns,
        target_columns=data.target_columns,
        target_positions=data.target_positions,
        image_shape=data.image_shape,
        input_encoding=data.encoding if isinstance(data, EncodedDataset) else None,
    )


def load_model_data(
    model: Model, data: DataLike, *, codes: bool = False, defer_finite_check: bool = False
) -> Dataset:
    """Loads every row of `data`, with or without targets, as the inputs of `model`.

    With `codes`, cells are the raw integer codes of the network's inputs. With
    `defer_finite_check`, the caller is responsible for rejecting non-finite inputs.
    """
    is_numeric_array = type(data) is np.ndarray and data.dtype.kind in "biuf"
    if is_numeric_array and defer_finite_check and not codes and model.reads_arrays_verbatim:
        width, image_shape = sum(model.network.inputs.values()), model.encoder.image_shape
        return load_matching_array(data, width, image_shape, defer_finite_check=True)
    source = _read_source(model, data, codes)
    dataset = _convert_source(model, source, codes, defer_finite_check, skip_rows=False)
    if isinstance(source, Table) and (blank_rows := source.find_blank_rows()):
        return replace(dataset, blank_rows=tuple(blank_rows))
    return dataset


def load_labelled_data(model: Model, data: DataLike) -> Dataset:
    """Loads `data` with targets, and without the kinds of row that training skips."""
    dataset = _convert_source(model, _read_source(model, data, False), False, False, skip_rows=True)
    target_count = model.encoder.task.columns
    if target_count and (dataset.targets is None or dataset.targets.shape[1] != target_count):
        raise InputError(
            f"{dataset.name} needs {format_count(target_count, 'target column')}, as the model has"
        )
    return dataset


def _encode_examples(examples: Examples, options: TrainOptions, network: Network | None) -> Dataset:
    if options.sequence:
        examples.inputs.reject_blank_rows()
    examples, skipped_rows = _skip_unusable_rows(examples, options)
    table, target_names = examples.inputs, examples.targets.names
    if examples.target_positions and not options.target and not options.task:
        _reject_constant_target(examples)
    if options.task == "regress" or (options.task is None and _has_many_labels(examples.targets)):
        examples = examples.remove_target_units()
    included = _find_columns(table, options.include, target_names)
    excluded = _find_columns(table, options.exclude, target_names)
    if conflicts := included & excluded:
        name = quote_text(table.get_column_name(min(conflicts)))
        raise InputError(f"--include and --exclude both name {name}: remove one")
    columns = select_columns(table, included, excluded)
    if network and sum(network.inputs.values()) == len(columns) - len(excluded):
        # The network has an input for each column, so no numeric column is left out.
        included |= {index for index, column in enumerate(columns) if column.categories is None}
        columns = select_columns(table, included, excluded)
    used_indices = [index for index, column in enumerate(columns) if not column.exclusion]
    examples = replace(examples, inputs=table.select_columns(used_indices))
    examples, dropped_rows = _drop_incomplete_rows(examples, options)
    column_numbers = [*(table.column_numbers or ()), *(examples.targets.column_numbers or ())]
    encoding = InputEncoding(
        columns=tuple(
            column.model_copy(update={"missing_count": 0}) if dropped_rows else column
            for column in columns
        ),
        has_header=table.names is not None,
        has_skipped_columns=max(column_numbers, default=0) > len(column_numbers),
        skipped_rows=(*skipped_rows, *dropped_rows),
    )
    return create_encoded_dataset(examples, encoding, allow_missing=_fills_missing_cells(options))


def _read_source(model: Model, data: DataLike, codes: bool) -> Source:
    encoder, options = model.encoder, model.options
    encoding = None if codes else encoder.input_encoding
    names = [column.name for column in encoding.columns] if encoding else encoder.columns or ()
    source = read_new_source(data, names, options.levels, encoder.image_shape, codes, options)
    if options.sequence and isinstance(source, Table):
        source.reject_blank_rows()
    return source


def _convert_source(
    model: Model, source: Source, codes: bool, defer_finite_check: bool, *, skip_rows: bool
) -> Dataset:
    encoder = model.encoder
    encoding = None if codes else encoder.input_encoding
    examples = None
    if encoding:
        examples = match_examples(
            source, encoding, encoder.target_columns, encoder.target_positions, defer_finite_check
        )
    if encoding is None or examples is None:
        return load_matching(
            source,
            columns=encoder.columns,
            target_columns=encoder.target_columns,
            target_positions=encoder.target_positions,
            width=sum(model.network.inputs.values()),
            image_shape=encoder.image_shape,
            codes=codes,
            defer_finite_check=defer_finite_check,
        )
    return _encode_new_examples(model, encoding, examples, skip_rows=skip_rows)


def _encode_new_examples(
    model: Model, encoding: InputEncoding, examples: Examples, *, skip_rows: bool
) -> Dataset:
    options, name = model.options, examples.inputs.name

    def encode_rows(rows: Examples, *, warn: bool) -> Dataset:
        if model.encoder.task.kind == "regress":
            rows = rows.remove_target_units()
        allow_missing = _fills_missing_cells(options)
        inputs = encode_inputs(encoding, rows.inputs, allow_missing=allow_missing, warn=warn)
        return Dataset(name, inputs, columns=model.encoder.columns, **rows.get_target_fields())

    unlabelled = Examples(examples.inputs, examples.targets.select_columns([]))
    # An empty target column is a placeholder for the predictions.
    if not skip_rows and examples.targets.find_incomplete_rows().all():
        return encode_rows(unlabelled, warn=True)
    usable, descriptions = _skip_unusable_rows(examples, options)
    if skip_rows:
        usable, dropped_rows = _drop_incomplete_rows(usable, options)
        descriptions += dropped_rows
    for description in descriptions:
        log.warning(f"{name}: {'skipped' if skip_rows else 'the score omits'} {description}")
    if skip_rows or not descriptions:
        return encode_rows(usable, warn=True)
    return replace(encode_rows(unlabelled, warn=True), scorable=encode_rows(usable, warn=False))


def _has_many_labels(targets: Table) -> bool:
    return any(
        column.dtype.kind == "U"
        and len(targets.read_categories(index)[0]) > MAX_INFERRED_PROTOTYPE_COUNT
        for index, column in enumerate(targets.columns)
    )


def _fills_missing_cells(options: TrainOptions) -> bool:
    return options.missing == "fill" and not options.sequence


def _skip_unusable_rows(examples: Examples, options: TrainOptions) -> tuple[Examples, list[str]]:
    unlabelled_rows: list[str] = []
    if options.missing != "error" and not options.sequence:
        examples, unlabelled_rows = skip_incomplete_rows(
            examples, examples.targets, "without a target"
        )
    examples, summary_rows = skip_summary_rows(examples)
    return examples, unlabelled_rows + summary_rows


def _drop_incomplete_rows(examples: Examples, options: TrainOptions) -> tuple[Examples, list[str]]:
    if options.missing != "drop" or options.sequence:
        return examples, []
    return skip_incomplete_rows(examples, examples.inputs, "with a missing cell")


def _find_columns(
    table: Table, names: Sequence[str], target_names: Sequence[str] | None
) -> set[int]:
    for name in set(names) & set(target_names or ()):
        raise InputError(
            f"{table.name}: {quote_text(name)} is the target, not an input; choose another --target"
        )
    return {table.get_column_index(name) for name in names}


def _reject_constant_target(examples: Examples) -> None:
    """A constant last column is rarely the intended target, so another one is suggested."""
    table, (target, *other_targets) = examples.inputs, examples.targets.columns
    if other_targets or len(target) < 2 or (target != target[0]).any():
        return
    candidates = (
        table.names[index] if table.names else str(index + 1)
        for index, column in enumerate(table.columns)
        if column.dtype.kind != "f" and 1 < len(np.unique(column)) <= MAX_INFERRED_CLASS_COUNT
    )
    candidate = next(candidates, "COLUMN")
    raise InputError(
        f"{table.name}: the last column is {quote_text(target[0])} in every row, so there is "
        "nothing to learn from it; choose the target, as in --target "
        f"{candidate if candidate.isalnum() else quote_text(candidate)}"
    )
