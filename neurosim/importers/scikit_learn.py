"""Reads fitted scikit-learn estimators, pipelines and scalers."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import linear_model, preprocessing
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from neurosim.common.errors import InputError
from neurosim.importers.chain import AffineTransform, ImportedNetwork, LayerChain
from neurosim.network.layer import Transfer

_TRANSFERS_BY_ACTIVATION: dict[str, Transfer] = {
    "identity": "linear",
    "logistic": "logistic",
    "tanh": "tanh",
    "relu": "relu",
    "softmax": "softmax",
}
_MLP_TYPES = (MLPClassifier, MLPRegressor)
_LINEAR_TYPES = (
    linear_model.Perceptron,
    linear_model.LogisticRegression,
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.SGDRegressor,
)


def read_estimator(estimator: Any) -> ImportedNetwork:
    """Reads an MLP or a linear model, unwrapping any search, pipeline or target transformer."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline):
        return _read_pipeline(estimator)
    name = type(estimator).__name__
    if isinstance(estimator, TransformedTargetRegressor):
        imported = read_estimator(_require_fitted(estimator).regressor_)
        return imported.prepend_target_scaler(convert_fitted_scaler(estimator.transformer_))
    if isinstance(estimator, _MLP_TYPES):
        chain = _convert_mlp(_require_fitted(estimator))
    elif isinstance(estimator, _LINEAR_TYPES):
        chain = _convert_linear_model(_require_fitted(estimator))
    else:
        supported = ", ".join(cls.__name__ for cls in (*_MLP_TYPES, *_LINEAR_TYPES))
        raise InputError(
            f"a {name} cannot be imported; pass an ONNX file, or a fitted {supported} or a "
            "Pipeline that ends in one"
        )
    imported = ImportedNetwork(name, chain, "regress", columns=_get_feature_names(estimator))
    if not is_classifier(estimator):
        return imported
    is_multilabel = chain.output_transfer == "logistic" and chain.output_count > 1
    if is_multilabel or chain.output_count == 1:
        imported = replace(imported, chain=chain.break_ties_downward())
    if is_multilabel:
        return replace(imported, task_kind="classify", is_multilabel=True)
    return replace(imported, task_kind="classify", labels=tuple(estimator.classes_.tolist()))


def convert_fitted_scaler(scaler: Any) -> AffineTransform:
    name = type(scaler).__name__
    if getattr(scaler, "clip", False):
        raise InputError(f"a {name} with clip=True cannot be imported; fit it with clip=False")
    match scaler:
        case preprocessing.StandardScaler():
            centre = _require_fitted(scaler).mean_ if scaler.with_mean else None
        case preprocessing.RobustScaler():
            centre = _require_fitted(scaler).center_
        case preprocessing.MaxAbsScaler():
            centre = None
        case preprocessing.MinMaxScaler():
            _require_fitted(scaler)
            return AffineTransform(scaler.scale_.astype(float), scaler.min_.astype(float))
        case _:
            raise InputError(
                f"a {name} cannot be imported as a scaler; use StandardScaler, MinMaxScaler, "
                "MaxAbsScaler or RobustScaler, or import the estimator alone and transform the "
                "data yourself"
            )
    _require_fitted(scaler)
    gain = np.ones(scaler.n_features_in_) / (1 if scaler.scale_ is None else scaler.scale_)
    return AffineTransform(gain, -gain * (0 if centre is None else centre))


def _read_pipeline(pipeline: Any) -> ImportedNetwork:
    *transformers, final_estimator = _flatten_steps(pipeline)
    imported = read_estimator(final_estimator)
    scalers = [convert_fitted_scaler(transformer) for transformer in transformers]
    combined_scaler = imported.chain.scaler
    for scaler in reversed(scalers):
        combined_scaler = scaler.compose_with(combined_scaler)
    columns = _get_feature_names(transformers[0]) if transformers else imported.columns
    return replace(imported, chain=replace(imported.chain, scaler=combined_scaler), columns=columns)


def _flatten_steps(step: Any) -> list[Any]:
    """Lists the steps of nested pipelines, omitting passthrough steps."""
    if isinstance(step, Pipeline):
        return [leaf for _, child in step.steps for leaf in _flatten_steps(child)]
    return [] if step in (None, "passthrough") else [step]


def _convert_mlp(mlp: Any) -> LayerChain:
    if mlp.out_activation_ not in _TRANSFERS_BY_ACTIVATION:
        raise InputError(
            f'an MLP with the output activation "{mlp.out_activation_}" cannot be imported'
        )
    chain = LayerChain.create_empty(len(mlp.coefs_[0]))
    activations = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    for weights, bias, activation in zip(mlp.coefs_, mlp.intercepts_, activations, strict=True):
        chain = chain.append_dense(weights.T, bias)
        chain = chain.append_transfer(_TRANSFERS_BY_ACTIVATION[activation])
    return chain


def _convert_linear_model(estimator: Any) -> LayerChain:
    weights = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else estimator.coef_
    weights = np.atleast_2d(weights)
    chain = LayerChain.create_empty(weights.shape[1]).append_dense(weights, estimator.intercept_)
    if isinstance(estimator, linear_model.Perceptron):
        return chain.append_transfer("step", is_strict=True)
    if is_classifier(estimator):
        return chain.append_transfer("logistic" if chain.output_count == 1 else "softmax")
    return chain


def _require_fitted(estimator: Any) -> Any:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"the {type(estimator).__name__} is not fitted; call fit first") from None
    return estimator


def _get_feature_names(estimator: Any) -> tuple[str, ...] | None:
    return tuple(getattr(estimator, "feature_names_in_", ())) or None
