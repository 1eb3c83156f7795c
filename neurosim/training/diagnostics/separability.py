"""A test for linear separability, by linear programming."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.common.array_fields import FloatArray


def find_separating_weights(
    points: FloatArray, is_positive: NDArray[Any], *, bias: bool = True
) -> FloatArray | None:
    """Returns weights that separate `points` with a margin of 1, or None if there are none.

    The potential is at least 1 where `is_positive`, and at most -1 elsewhere. With `bias`, the
    last element of the result is the bias.
    """
    from scipy.optimize import linprog

    inputs = np.column_stack([points, np.ones(len(points))]) if bias else points
    signed_inputs = np.where(is_positive[:, None], inputs, -inputs)
    solution = linprog(
        np.zeros(inputs.shape[1]), -signed_inputs, -np.ones(len(inputs)), bounds=(None, None)
    )
    return np.asarray(solution.x) if solution.status == 0 else None
