"""The scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression, Perceptron
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurosim
from neurosim import InputError, NeurosimClassifier, NeurosimRegressor

X, Y = load_iris(return_X_y=True, as_frame=True)
CLASS_NAMES = Y.map({0: "setosa", 1: "versicolor", 2: "virginica"})


@parametrize_with_checks(
    [
        NeurosimClassifier(),
        NeurosimRegressor(),
        NeurosimClassifier("perceptron", "fixed", epochs=20),
        NeurosimRegressor("adaline", "fixed", epochs=50),
    ]
)
def test_estimator_passes_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # check_array_api_input skips without it
    check(estimator)


def test_grid_search_over_backends_works_in_pipeline():
    pipeline = make_pipeline(StandardScaler(), NeurosimClassifier(epochs=100))
    grid = {"neurosimclassifier__backend": ["fixed:s4/1", "fixed:s16/12"]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=3).fit(X, CLASS_NAMES)
    narrow_score, wide_score = search.cv_results_["mean_test_score"]
    assert wide_score > 0.9 > narrow_score


def test_fitted_model_can_be_saved_and_used(tmp_path):
    fitted = NeurosimClassifier(backend="mark1", epochs=50).fit(X, CLASS_NAMES)
    neurosim.save_model(fitted.model_, tmp_path / "m.npz")
    result = neurosim.predict(tmp_path / "m.npz", X.iloc[:, ::-1])
    assert result.predictions.tolist() == fitted.predict(X).tolist()
    assert set(result.predictions) == set(CLASS_NAMES)


def test_partial_fit_with_pickling_equals_fit():
    options = {"backend": "fixed:s10/6,update_rounding=stochastic", "momentum": 0.5, "epochs": 4}
    batch_fitted, incremental = (
        NeurosimClassifier(**options).fit(X, CLASS_NAMES),
        NeurosimClassifier(**options),
    )
    for _ in range(4):
        incremental = pickle.loads(
            pickle.dumps(incremental.partial_fit(X, CLASS_NAMES, classes=CLASS_NAMES.unique()))
        )
    assert incremental.model_.network == batch_fitted.model_.network
    assert incremental.loss_curve_ == batch_fitted.loss_curve_ and incremental.n_iter_ == 4


def test_online_perceptron_matches_scikit_learn():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 3))
    labels = np.where(rows.sum(axis=1) > 0.3, "on", "off")
    labels[0] = "off"  # on its boundary, scikit-learn's rule corrects either class
    estimator = NeurosimClassifier("perceptron", rate=1, init="zeros", scale="none")
    for row, label in zip(rows, labels, strict=True):
        estimator.partial_fit([row], [label], classes=["on", "off"])
    reference = Perceptron(shuffle=False).partial_fit(rows, labels, classes=["off", "on"])
    np.testing.assert_allclose(estimator.decision_function(rows), reference.decision_function(rows))


def test_adaline_approximates_least_squares():
    rows, targets = load_diabetes(return_X_y=True, scaled=False)
    best_r2 = LinearRegression().fit(rows, targets).score(rows, targets)
    estimator = NeurosimRegressor("adaline", rate=0.01, options={"normalised": True}).fit(
        rows, targets
    )
    assert best_r2 - 0.02 < estimator.score(rows, targets) <= best_r2


def test_predict_proba_requires_probability_outputs():
    assert hasattr(NeurosimClassifier(), "predict_proba")
    assert not hasattr(NeurosimClassifier("perceptron"), "predict_proba")


def test_invalid_arguments_raise_specific_errors():
    with pytest.raises(InputError, match="learns without targets"):
        NeurosimClassifier("hebb").fit(X, Y)
    with pytest.raises(InputError, match='did you mean "adaline"'):
        NeurosimRegressor("adeline").fit(X, Y)
    with pytest.raises(InputError, match=r"labels \[2\], which classes did not list"):
        NeurosimClassifier().partial_fit(X, Y, classes=[0, 1])
