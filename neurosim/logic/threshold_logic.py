"""Synthesis of one Boolean function as threshold neurons with small integer weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type Int64Array = NDArray[np.int64]

_CONSTRAINTS_PER_ITERATION = 64


@dataclass(frozen=True, eq=False)
class ThresholdLayer:
    """Threshold neurons. Neuron i fires if `weights[i] @ x >= thresholds[i]`."""

    weights: Int64Array
    thresholds: Int64Array

    def __len__(self) -> int:
        return len(self.thresholds)

    def to_bipolar(self) -> ThresholdLayer:
        """Converts from 0/1 to -1/+1 signals. Each threshold lies midway between two sums."""
        return ThresholdLayer(self.weights, 2 * self.thresholds - self.weights.sum(axis=1) - 1)


def synthesize_function(inputs: BoolArray, outputs: BoolArray) -> tuple[ThresholdLayer, ...]:
    """Returns layers that compute the function on 0/1 signals.

    The result is one neuron if the function is linearly separable, and otherwise the smallest of
    three two-layer networks.

    Args:
        inputs: One input pattern per row. Patterns that are absent are don't-cares.
        outputs: The function's value for each row.
    """
    if neuron := _find_single_neuron(inputs, outputs):
        return (neuron,)
    on_set_terms, off_set_terms = _cover_on_set(inputs, outputs), _cover_on_set(inputs, ~outputs)
    candidates = [
        (on_set_terms, _create_neuron(np.ones(len(on_set_terms)), 1)),  # OR
        (off_set_terms, _create_neuron(-np.ones(len(off_set_terms)), 0)),  # NOR
    ]
    if symmetric_layers := _synthesize_symmetric_function(inputs, outputs):
        candidates.append(symmetric_layers)
    return min(candidates, key=lambda layers: len(layers[0]))


def _create_neuron(weights: Any, threshold: Any) -> ThresholdLayer:
    return ThresholdLayer(np.array([weights], np.int64), np.array([threshold], np.int64))


def _find_single_neuron(inputs: BoolArray, outputs: BoolArray) -> ThresholdLayer | None:
    """Uses constraint generation, since few rows are binding. Returns None if not separable."""
    is_constraint = np.zeros(len(inputs), bool)
    is_constraint[:: -(-len(inputs) // _CONSTRAINTS_PER_ITERATION)] = True
    while neuron := _minimize_weights(inputs[is_constraint], outputs[is_constraint]):
        violated = np.flatnonzero((inputs @ neuron.weights[0] >= neuron.thresholds[0]) != outputs)
        if not len(violated):
            return neuron
        is_constraint[violated[:: -(-len(violated) // _CONSTRAINTS_PER_ITERATION)]] = True
    return None


def _minimize_weights(inputs: BoolArray, outputs: BoolArray) -> ThresholdLayer | None:
    """Solves an integer program for the minimum of sum(|weights|) + |threshold|, if feasible."""
    from scipy.optimize import LinearConstraint, milp

    augmented = np.column_stack([inputs, -np.ones(len(inputs))])
    # Each parameter is the difference of two nonnegative variables.
    coefficients = np.hstack([augmented, -augmented])
    constraints = LinearConstraint(
        coefficients, np.where(outputs, 0, -np.inf), np.where(outputs, np.inf, -1)
    )
    solution = milp(np.ones(coefficients.shape[1]), constraints=constraints, integrality=1)
    if solution.x is None:
        return None
    *weights, threshold = np.subtract(*np.split(np.rint(solution.x), 2))
    return _create_neuron(weights, threshold)


def _cover_on_set(inputs: BoolArray, outputs: BoolArray) -> ThresholdLayer:
    """Returns AND terms that cover the true rows, each greedily expanded to a prime implicant."""
    input_count = inputs.shape[1]
    off_set, covered = np.zeros((2, *[2] * input_count), bool)
    off_set[tuple(inputs[~outputs].T.astype(int))] = True
    terms = []
    for minterm in inputs[outputs].astype(int).tolist():
        if covered[tuple(minterm)]:
            continue
        cube: list[Any] = list(minterm)
        for input_index, value in enumerate(minterm):
            cube[input_index] = 1 - value
            cube[input_index] = value if off_set[tuple(cube)].any() else slice(None)
        covered[tuple(cube)] = True
        terms.append([0 if isinstance(value, slice) else 2 * value - 1 for value in cube])
    weights = np.array(terms, np.int64)
    return ThresholdLayer(weights, (weights > 0).sum(axis=1))


def _synthesize_symmetric_function(
    inputs: BoolArray, outputs: BoolArray
) -> tuple[ThresholdLayer, ThresholdLayer] | None:
    """Returns None unless the output depends only on the number of true inputs, as parity does.

    There is one hidden neuron for each count at which the output changes.
    """
    counts, first_rows, inverse = np.unique(
        inputs.sum(axis=1), return_index=True, return_inverse=True
    )
    outputs_by_count = outputs[first_rows]
    if (outputs_by_count[inverse] != outputs).any():
        return None
    transitions = np.diff(outputs_by_count.astype(int))
    thresholds = counts[1:][transitions != 0]
    hidden = ThresholdLayer(np.ones((len(thresholds), inputs.shape[1]), np.int64), thresholds)
    return hidden, _create_neuron(transitions[transitions != 0], 1 - int(outputs_by_count[0]))
