"""Metrics that show how each class is predicted. A class index of -1 is an unknown label."""

import numpy as np
from numpy.typing import NDArray

type ClassIndices = NDArray[np.int64]


def compute_confusion_matrix(
    expected: ClassIndices, predicted: ClassIndices, class_count: int
) -> NDArray[np.int64]:
    """Counts the rows by true class (row) and predicted class (column), without unknown labels."""
    cells = (expected * class_count + predicted)[expected >= 0]
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def compute_balance_metrics(
    expected: ClassIndices, predicted: ClassIndices
) -> tuple[float | None, float | None]:
    """Returns the balanced accuracy and the imbalance ratio of (rows, target columns) arrays.

    They are the mean and the maximum over the columns that have several classes, or None.
    """
    recalls, ratios = [], []
    for expected_column, predicted_column in zip(expected.T, predicted.T, strict=True):
        counts = np.bincount(expected_column + 1)
        correct_counts = np.bincount(expected_column + 1, expected_column == predicted_column)
        if (is_present := counts > 0).sum() > 1:
            recalls.append(np.mean(correct_counts[is_present] / counts[is_present]))
            ratios.append(counts.max() / counts[is_present].min())
    return (float(np.mean(recalls)), float(max(ratios))) if recalls else (None, None)
