"""Robust input scaling and standardized targets, against scikit-learn's scalers."""

import numpy as np
import pytest
from sklearn.preprocessing import RobustScaler, StandardScaler

from neurosim.common.errors import InputError
from neurosim.preprocessing.scaling import fit_robust_scaling, fit_standard_scaling

_generator = np.random.default_rng(0)
# With 1,001 rows, every percentile is an element, so interpolation makes no difference.
NORMAL = _generator.normal([0, 1e6, -3], [1, 20, 1e-9], (1001, 3))
LOG_NORMAL = _generator.lognormal(size=(1001, 2))
TOLERANCE = {"rtol": 2**-7, "atol": 2**-6}  # of an 8-bit gain and offset


@pytest.mark.parametrize("values", [NORMAL, LOG_NORMAL])
def test_robust_scaling_matches_scikit_learn(values):
    expected = np.clip(3 * RobustScaler(quantile_range=(5, 95)).fit_transform(values), -4, 4)
    scaling = fit_robust_scaling(values, preserves_tails=False)
    np.testing.assert_allclose(scaling.transform(values), expected, **TOLERANCE)
    assert not (np.frexp(scaling.gain)[0] * 2**8 % 1).any()


@pytest.mark.parametrize("preserves_tails", [False, True])
@pytest.mark.parametrize("row_count", [16, 1001])
def test_outlier_is_clipped_without_compressing_its_column(row_count, preserves_tails):
    values = NORMAL[:row_count, :1].copy()
    values[0] = 1e12
    scaled = fit_robust_scaling(values, preserves_tails=preserves_tails).transform(values)
    assert scaled[0] == 4 and scaled[1:].std() > 0.35


def test_preserved_tail_is_not_clipped():
    values = np.linspace(0.01, 1, 200)[:, None] ** -1.0  # 100, 67, 50, 40, ..., 1
    scaled = fit_robust_scaling(values, preserves_tails=True).transform(values)
    assert scaled[0] > 3.9 and (np.diff(scaled[:, 0]) < 0).all()


@pytest.mark.parametrize("preserves_tails", [False, True])
def test_columns_without_percentile_span(preserves_tails):
    values = np.zeros((200, 3))
    values[:2, 0], values[:3, 1], values[:, 2] = 1, [8, 8, 8000], 7
    scaled = fit_robust_scaling(values, preserves_tails=preserves_tails).transform(values)
    assert scaled[:4].tolist() == [[1.5, 1.5, 0], [1.5, 1.5, 0], [0, 4, 0], [0, 0, 0]]


def test_standard_scaling_matches_scikit_learn():
    expected = StandardScaler().fit_transform(NORMAL[:100])
    scaled = fit_standard_scaling(NORMAL[:100]).transform(NORMAL[:100])
    np.testing.assert_allclose(scaled, expected, **TOLERANCE)


@pytest.mark.parametrize("values", [LOG_NORMAL, LOG_NORMAL * 1e290, np.full((5, 1), 3.0)])
def test_standardized_targets_are_within_limit_and_invertible(values):
    scaling = fit_standard_scaling(values)
    assert np.abs(scaling.transform(values)).max() <= 4
    np.testing.assert_allclose(scaling.inverse_transform(scaling.transform(values)), values)


def test_huge_magnitude_is_rejected():
    with pytest.raises(InputError, match="magnitudes above 1e300"):
        fit_robust_scaling(np.array([[-1e308], [1e308]]), preserves_tails=False)
