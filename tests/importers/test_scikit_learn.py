"""Imported scikit-learn estimators, compared with their own predictions."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Perceptron, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import neurosim
from neurosim import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = load_wine(return_X_y=True, as_frame=True)
CULTIVARS = np.array(["Barolo", "Grignolino", "Barbera"])[Y]


def create_mlp(estimator_type=MLPClassifier, **options):
    return estimator_type(
        hidden_layer_sizes=(8, 5), max_iter=30, solver="lbfgs", random_state=0, **options
    )


@pytest.mark.parametrize("labels", [CULTIVARS, Y == 1])
@pytest.mark.parametrize(
    "estimator",
    [
        Perceptron(),
        make_pipeline(StandardScaler(), Perceptron()),
        make_pipeline(MinMaxScaler((-1, 1)), "passthrough", create_mlp(activation="tanh")),
        make_pipeline(
            RobustScaler(), make_pipeline(MaxAbsScaler(), create_mlp(activation="identity"))
        ),
        make_pipeline(StandardScaler(with_mean=False), create_mlp(activation="logistic")),
        make_pipeline(StandardScaler(with_std=False), LogisticRegression()),
        GridSearchCV(make_pipeline(StandardScaler(), create_mlp()), {}, cv=2),
    ],
)
def test_classifiers_match_after_saving(estimator, labels, tmp_path):
    neurosim.import_model(estimator.fit(X, labels), out=tmp_path / "m.npz")
    result = neurosim.predict(tmp_path / "m.npz", X.iloc[:, ::-1])
    assert result.predictions.tolist() == estimator.predict(X).tolist()
    if hasattr(estimator, "predict_proba"):
        expected = estimator.predict_proba(X)[:, -result.outputs.shape[1] :]
        np.testing.assert_allclose(result.outputs, expected, rtol=0, atol=1e-10)


def test_perceptron_outputs_zero_on_its_decision_boundary():
    rows = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    fitted = Perceptron().fit(rows, [0, 0, 0, 1])
    fitted.coef_, fitted.intercept_ = np.array([[1.0, 1.0]]), np.array([-1.0])
    result = neurosim.predict(neurosim.import_model(fitted), rows)
    assert result.predictions.tolist() == fitted.predict(rows).tolist() == [0, 0, 0, 1]


def test_multilabel_classifier_matches():
    targets = np.column_stack([Y == 0, Y > 0, Y == 2]).astype(int)
    fitted = make_pipeline(StandardScaler(), create_mlp()).fit(X, targets)
    result = neurosim.predict(neurosim.import_model(fitted), X)
    assert result.predictions.tolist() == fitted.predict(X).tolist()


@pytest.mark.parametrize("regressor", [Ridge(), create_mlp(MLPRegressor)])
def test_regressors_predict_in_target_units(regressor):
    rows, targets = load_diabetes(return_X_y=True, scaled=False)
    pipeline = make_pipeline(StandardScaler(), regressor)
    fitted = TransformedTargetRegressor(pipeline, transformer=StandardScaler()).fit(rows, targets)
    scalers = {"scaler": fitted.regressor_[0], "target_scaler": fitted.transformer_}
    for model in (
        neurosim.import_model(fitted),
        neurosim.import_model(fitted.regressor_[1], **scalers),
    ):
        np.testing.assert_allclose(neurosim.predict(model, rows).predictions, fitted.predict(rows))


@pytest.mark.parametrize("classifier", [create_mlp(), Perceptron()])
def test_imported_model_resumes_training(classifier):
    fitted = make_pipeline(StandardScaler(), classifier).fit(X[::20], CULTIVARS[::20])
    training = neurosim.train(X, CULTIVARS, resume=neurosim.import_model(fitted), epochs=60)
    assert training.train.accuracy > max(fitted.score(X, CULTIVARS), 0.97)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (DecisionTreeClassifier().fit(X, Y), "DecisionTreeClassifier cannot be imported"),
        (make_pipeline(PCA(2), Perceptron()).fit(X, Y), "PCA cannot be imported as a scaler"),
        (make_pipeline(MinMaxScaler(clip=True), Perceptron()).fit(X, Y), "clip=True"),
        (Perceptron(), "Perceptron is not fitted"),
    ],
)
def test_unsupported_estimator_is_rejected_by_name(estimator, message):
    with pytest.raises(InputError, match=message):
        neurosim.import_model(estimator)


def test_nested_target_scalers_are_composed():
    rows = np.random.default_rng(0).normal(size=(30, 2))
    inner = TransformedTargetRegressor(Ridge(), transformer=MinMaxScaler())
    outer = TransformedTargetRegressor(inner, transformer=StandardScaler())
    outer.fit(rows, rows @ [30, -7] + 500)
    predictions = neurosim.predict(neurosim.import_model(outer), rows).predictions
    np.testing.assert_allclose(predictions, outer.predict(rows))


def test_probability_of_one_half_is_the_negative_class():
    rows = [[-1, 2], [0, 0], [3, 1]]
    estimator = LogisticRegression(fit_intercept=False).fit(rows, ["no", "no", "yes"])
    predictions = neurosim.predict(neurosim.import_model(estimator), rows).predictions
    assert predictions.tolist() == estimator.predict(rows).tolist()
