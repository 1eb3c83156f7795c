"""Text for generated comments: the meaning of the readings, targets and outputs."""

from neurosim.backends.formats import Format
from neurosim.hardware.design import Design
from neurosim.hardware.identifiers import escape_for_comment, quote_for_comment
from neurosim.hardware.ir.tracing import trace_design
from neurosim.preprocessing.columns import get_column_names


def describe_readings(design: Design, sensor: Format) -> list[str]:
    """Names the readings in sensor order, each with its format if those differ."""
    column_names = design.model.encoder.columns if design.model else None
    if column_names:
        names = [column_names[column] for column in design.column_order]
    elif design.extra_fraction_bits:
        names = [
            name for source in design.inputs for name in get_column_names(source.name, source.size)
        ]
    else:
        return [f"{source.size} of {quote_for_comment(source.name)}" for source in design.inputs]
    if not design.extra_fraction_bits:
        return [quote_for_comment(name) for name in names]
    return [
        f"{quote_for_comment(name)} in {design.get_reading_format(sensor, index)}"
        for index, name in enumerate(names)
    ]


def describe_sensor_format(design: Design, sensor: Format) -> str:
    return "per-column formats" if design.extra_fraction_bits else str(sensor)


def describe_encoding(design: Design) -> list[str]:
    """Explains how a table's categories and missing cells become readings."""
    lines = design.model.encoder.describe_encoding() if design.model else []
    return [escape_for_comment(line) for line in lines]


def describe_learning(design: Design) -> str:
    """Names the rule and its learning rate, or returns "" for a design that does not learn."""
    if not (design.model and design.learns):
        return ""
    title, rate = escape_for_comment(design.model.rule.title), trace_design(design).rate
    if rate is None:
        return title
    decay = f", which falls to {rate.final_value} over {sum(rate.durations[:-1])} rows"
    return f"{title} at rate {rate.initial_value}{decay if len(rate.values) > 1 else ''}"


def describe_targets(design: Design) -> list[str]:
    """Explains how the data's targets map to output codes."""
    if design.model is None:
        return []
    encoder, notes, first_neuron = design.model.encoder, [], 0
    for layer in design.outputs:
        if encoder.task.kind == "classify" and layer.requires_gradient:
            negative_target = design.model.negative_class_targets[first_neuron]
            positive, negative = layer.encoding.quantize_constants([1, negative_target])
            notes.append(
                f"A target of {layer.identifier} is {positive} for the positive class and "
                f"{negative} otherwise."
            )
        elif encoder.task.kind == "regress":
            offsets, gains = encoder.targets.broadcast_to_columns(encoder.task.neurons)
            for index in range(layer.size):
                scale = layer.encoding.format.step / gains[first_neuron + index]
                notes.append(
                    f"In the data's units, {layer.identifier}[{index}] is code * {scale:.17g} + "
                    f"{offsets[first_neuron + index]:.17g}."
                )
        first_neuron += layer.size
    return notes


def describe_classes(design: Design) -> list[str]:
    """Explains how a classifier's outputs map to labels."""
    if design.model is None or design.model.encoder.task.kind != "classify":
        return []
    task = design.model.encoder.task
    neurons = [(layer, index) for layer in design.outputs for index in range(layer.size)]
    notes = []
    if design.outputs_class:
        return [
            f"Class {i} is {quote_for_comment(label)}." for i, label in enumerate(task.labels[0])
        ]
    if task.is_one_hot:
        notes.append("The class is the neuron with the largest potential, and the first on a tie:")
        for (layer, index), label in zip(neurons, task.labels[0], strict=True):
            notes.append(f"  {layer.identifier}[{index}] is {quote_for_comment(label)}")
        return notes
    for (layer, index), labels in zip(neurons, task.labels, strict=True):
        role, threshold = design.get_decision_threshold(layer)
        notes.append(
            f"{layer.identifier}[{index}] predicts {quote_for_comment(labels[-1])} if its {role} "
            f"code is {threshold + 1} or more, and otherwise {quote_for_comment(labels[0])}."
        )
    return notes
