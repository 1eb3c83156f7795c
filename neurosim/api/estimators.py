"""neurosim's rules and backends as scikit-learn estimators."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from neurosim.api.train import train
from neurosim.backends.spec import BackendLike
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import quote_text
from neurosim.data import Dataset, Table
from neurosim.data.examples import Examples
from neurosim.data.in_memory import (
    convert_to_table,
    fill_masked_values,
    is_dataframe,
    is_finite_array,
)
from neurosim.data.sources import create_target_table
from neurosim.inference.batch_inference import run_inference
from neurosim.inference.evaluation import decode_and_score
from neurosim.inference.session import InferenceResult
from neurosim.model.data_loading import load_model_data, load_training_data
from neurosim.model.model import Model
from neurosim.model.options import parse_options
from neurosim.network.serialization import NetworkLike, load_network
from neurosim.preprocessing.splitting import select_all_rows
from neurosim.preprocessing.target_encoding import TaskKind
from neurosim.rules import RULES
from neurosim.training.run import create_setup

log = logging.getLogger("neurosim")

_FLOAT_DTYPES = [np.float64, np.float32]


class _NeurosimEstimator(BaseEstimator):  # type: ignore[misc]
    """The parameters and training logic that the classifier and the regressor share."""

    _task: TaskKind

    def __init__(
        self,
        rule: str = "backprop",
        backend: BackendLike = "float",
        *,
        hidden: Any = None,
        transfer: str | None = None,
        output_transfer: str | None = None,
        network: NetworkLike | None = None,
        rate: float | None = None,
        epochs: int | None = None,
        batch: int | None = None,
        loss: str | None = None,
        momentum: float = 0.0,
        weight_decay: float | None = None,
        schedule: str | None = None,
        init: str | None = None,
        scale: str | None = None,
        shuffle: bool = True,
        stop_at: float | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        missing: str | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.rule = rule
        self.backend = backend
        self.hidden = hidden
        self.transfer = transfer
        self.output_transfer = output_transfer
        self.network = network
        self.rate = rate
        self.epochs = epochs
        self.batch = batch
        self.loss = loss
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.init = init
        self.scale = scale
        self.shuffle = shuffle
        self.stop_at = stop_at
        self.include = include
        self.exclude = exclude
        self.missing = missing
        self.options = options
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing in (None, "fill")
        return tags

    def _fit_examples(self, data: Examples) -> Self:
        self.loss_curve_: list[float] = []
        self._train_model(data, **self._get_train_options())
        self._log_excluded_columns()
        return self

    def _initialize_model(self, data: Examples, absent_classes: Any = ()) -> None:
        """Initializes the weights and fits the preprocessing on `data`, without training."""
        if (self.options or {}).get("class_weight") == "balanced":
            raise InputError("class_weight needs all rows at once: use fit, not partial_fit")
        # Each call is a run of one epoch, so a schedule's length must be stated.
        schedule: dict[str, Any] = {"schedule": self.schedule or "constant"}
        if self.schedule not in (None, "constant"):
            schedule["schedule_epochs"] = self.epochs
        options = schedule | {k: v for k, v in self._get_train_options().items() if v is not None}
        network = None if (source := options.pop("network", None)) is None else load_network(source)
        dataset = load_training_data(data, *parse_options(options), network)
        if len(absent_classes):  # copies of the first row introduce them
            labels = np.append(np.asarray(dataset.targets), absent_classes)
            row_indices = np.append(np.arange(len(dataset)), [0] * len(absent_classes))
            dataset = replace(dataset.select_rows(row_indices), targets=labels)
        self.model_: Model = create_setup(dataset, network=network, **options).initial_model
        self.loss_curve_ = []
        self._log_excluded_columns()

    def _log_excluded_columns(self) -> None:
        """An estimator prints no summary, so it logs the columns that it left out unasked."""
        encoding = self.model_.encoder.input_encoding
        for column in encoding.columns if encoding else ():
            if column.exclusion not in (None, "requested"):
                log.warning(
                    f"X: left out {quote_text(column.name)} ({column.exclusion}); "
                    "the parameter include keeps it"
                )

    def _train_one_epoch(self, data: Examples) -> Self:
        mutable_keys = ("rate", "batch", "momentum", "shuffle")
        options = {name: getattr(self, name) for name in mutable_keys}
        return self._train_model(data, resume=self.model_, epochs=1, **options)

    def _train_model(self, data: Examples, **options: Any) -> Self:
        result = train(data, backend=self.backend, **options)
        self.model_, self.n_iter_ = result.model, result.model.progress.epochs
        self.loss_curve_ += result.losses.tolist()
        self.overflows_, self.lost_update_share_ = result.overflows, result.lost_update_share
        return self

    def _get_train_options(self) -> dict[str, Any]:
        if self.rule in RULES and not RULES[self.rule].supervised:
            raise InputError(f'rule "{self.rule}" learns without targets; use neurosim.train')
        parameters = self.get_params(deep=False)
        seed, extra_options = parameters.pop("random_state"), parameters.pop("options") or {}
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        del parameters["backend"]
        return {**parameters, "seed": int(seed), "holdout": 0, "task": self._task, **extra_options}

    def _validate_inputs(self, X: Any, *, reset: bool) -> Any:
        """Returns `X`, as an array of floats unless it has text. It may have missing cells."""
        X = fill_masked_values(X)
        if _has_text(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X
        finite_mode = "allow-nan" if self.missing != "error" else True
        return validate_data(
            self, X, reset=reset, dtype=_FLOAT_DTYPES, ensure_all_finite=finite_mode
        )

    def _convert_inputs(self, X: Any) -> Table:
        names = tuple(getattr(self, "feature_names_in_", ())) or None
        return replace(convert_to_table(X, "X"), names=names)

    def _validate_examples(
        self, X: Any, y: Any, *, reset: bool, **checks: Any
    ) -> tuple[Table, Any]:
        """Returns the inputs and the targets. `checks` are arguments of `validate_data`."""
        # On a clone, because a call without X discards the feature names.
        targets = validate_data(clone(self), y=fill_masked_values(y), **checks)
        inputs = self._convert_inputs(self._validate_inputs(X, reset=reset))
        check_consistent_length(inputs.columns[0], targets)
        return inputs, targets

    def _evaluate_inputs(self, X: Any) -> tuple[NDArray[Any], InferenceResult]:
        """Returns the predictions and the output signals."""
        check_is_fitted(self)
        X, model = self._validate_inputs(X, reset=False), self.model_
        if model.reads_arrays_verbatim and not _has_text(X) and is_finite_array(X):
            data = Dataset("X", X, columns=model.encoder.columns, defer_finite_check=True)
        else:
            examples = Examples(self._convert_inputs(X), create_target_table(None))
            data = load_model_data(model, examples)
        rows = select_all_rows(data)
        result = run_inference(model, rows)
        return decode_and_score(model, rows, result)[0], result


class NeurosimClassifier(ClassifierMixin, _NeurosimEstimator):  # type: ignore[misc]
    """A classifier that trains with any supervised rule, on any backend, with no holdout.

    Parameters that are None take the defaults of `neurosim.train`.

    Args:
        rule: The learning rule.
        backend: The arithmetic, such as "fixed:s12/8".
        hidden: The hidden layer sizes, or 0 for none.
        transfer: The transfer function of the hidden layers, or of the only layer.
        output_transfer: The transfer function of the output layer.
        network: A network, or its file, to train instead of a generated one.
        rate: The learning rate.
        epochs: The number of passes over the data in `fit`.
        batch: The batch size. 0 means all rows.
        loss: "squared" or "cross-entropy".
        momentum: The momentum coefficient, from 0 to below 1.
        weight_decay: The coefficient of L2 weight decay.
        schedule: The learning rate schedule: "constant", "step" or "cosine".
        init: The weight initializer, such as "glorot".
        scale: The input scaling: "columns", "gain" or "none".
        shuffle: Whether to shuffle the rows in each epoch.
        stop_at: Stop after an epoch whose mean loss is at most this.
        include: Columns to use, though they look like identifiers, dates or free text.
        exclude: Columns to leave out.
        missing: What to do with missing inputs: "fill", "drop" (in `fit` only) or "error".
        options: Any other options of `neurosim.train`, such as `{"normalised": True}`.
        random_state: The seed. None or a `RandomState` draws one.

    Attributes:
        model_: The fitted `neurosim.Model`, which can be saved, inspected and exported.
        classes_: The sorted class labels.
        loss_curve_: The mean loss of each epoch.
        n_iter_: The number of epochs trained.
        overflows_: The number of overflows in the last call of `fit` or `partial_fit`.
        lost_update_share_: The fraction of that call's update magnitude that changed no weight.
    """

    _task = "classify"

    def fit(self, X: Any, y: Any) -> Self:
        """Trains a new model, and returns the estimator.

        Args:
            X: The inputs, with shape (rows, features).
            y: The class labels, with shape (rows,).
        """
        inputs, labels = self._validate_training_data(X, y, reset=True)
        self.classes_ = _require_two_classes(unique_labels(labels))
        self._fit_examples(Examples(inputs, create_target_table(labels)))
        # A class whose rows were all skipped has no output neuron.
        indices = self.model_.encoder.task.get_class_indices(self.classes_[:, None])[:, 0]
        self.classes_ = self.classes_[indices >= 0]
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Trains for one epoch, and returns the estimator. The first call fits the scaling.

        Args:
            X: The inputs, with shape (rows, features).
            y: The class labels, with shape (rows,).
            classes: All labels that can occur. Required on the first call.
        """
        is_first_call = not self.__sklearn_is_fitted__()
        if is_first_call and classes is None:
            raise InputError("classes must be passed on the first call to partial_fit")
        inputs, labels = self._validate_training_data(X, y, reset=is_first_call)
        all_classes = (
            _require_two_classes(unique_labels(classes)) if is_first_call else self.classes_
        )
        if classes is not None and not np.array_equal(unique_labels(classes), all_classes):
            raise InputError(f"classes={classes!r} differs from the first call's: {all_classes!r}")
        if len(unknown_labels := np.setdiff1d(labels, all_classes)):
            raise InputError(
                f"y has the labels {unknown_labels.tolist()}, which classes did not list"
            )
        labels = all_classes[np.searchsorted(all_classes, labels)]
        data = Examples(inputs, create_target_table(labels))
        if is_first_call:
            self.classes_ = all_classes
            self._initialize_model(data, np.setdiff1d(all_classes, labels))
        return self._train_one_epoch(data)

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns the predicted class label of each row.

        Args:
            X: The inputs, with shape (rows, features).
        """
        indices = self._get_class_indices(self._evaluate_inputs(X)[0])
        return np.asarray(self.classes_[indices])

    def decision_function(self, X: Any) -> FloatArray:
        """Computes the output neurons' potentials.

        Args:
            X: The inputs, with shape (rows, features).

        Returns:
            A column per class. For two classes, one score per row, positive for `classes_[1]`.
        """
        labels, result = self._evaluate_inputs(X)
        if len(self.classes_) > 2:
            return result.potentials
        scores = np.diff(result.potentials, prepend=0)[:, -1]
        # A neuron fires at a potential of 0, but scikit-learn treats a score of 0 as negative.
        min_score, is_positive = np.finfo(float).tiny, self._get_class_indices(labels) == 1
        return np.where(is_positive, np.maximum(scores, min_score), np.minimum(scores, 0))

    def _get_class_indices(self, labels: NDArray[Any]) -> NDArray[np.int64]:
        return self.model_.encoder.task.get_class_indices(labels[:, None])[:, 0]

    def _has_probability_outputs(self) -> bool:
        if self.__sklearn_is_fitted__():
            network = self.model_.network
            transfers = {network.layers[name].transfer for name in network.output_layers}
            return transfers <= {"logistic", "softmax"}
        rule = RULES.get(self.rule)
        is_single_layer = str(self.hidden) in ("0", "()", "[]") or not (
            rule and rule.trains_hidden_layers
        )
        default_transfer = (is_single_layer and self.transfer) or (rule and rule.class_transfer)
        return (self.output_transfer or default_transfer) in ("logistic", "softmax")

    @available_if(_has_probability_outputs)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> FloatArray:
        """Returns the backend's outputs, normalized to sum to 1 in each row.

        Args:
            X: The inputs, with shape (rows, features).
        """
        outputs = self._evaluate_inputs(X)[1].outputs
        if outputs.shape[1] == 1:
            return np.hstack([1 - outputs, outputs])
        # A narrow format can round every output to 0. Such a row becomes uniform.
        outputs = outputs + ~outputs.any(axis=1, keepdims=True)
        return np.asarray(outputs / outputs.sum(axis=1, keepdims=True))

    def _validate_training_data(self, X: Any, y: Any, *, reset: bool) -> tuple[Table, NDArray[Any]]:
        inputs, labels = self._validate_examples(X, y, reset=reset)
        check_classification_targets(labels)
        return inputs, labels


class NeurosimRegressor(RegressorMixin, _NeurosimEstimator):  # type: ignore[misc]
    """A regressor of one or more targets, with the parameters of `NeurosimClassifier`.

    It has the same fitted attributes, except `classes_`.
    """

    _task = "regress"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Trains a new model, and returns the estimator.

        Args:
            X: The inputs, with shape (rows, features).
            y: The targets, with shape (rows,) or (rows, targets).
        """
        return self._fit_examples(self._validate_training_data(X, y, reset=True))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Trains for one epoch, and returns the estimator. The first call fits the scaling.

        Args:
            X: The inputs, with shape (rows, features).
            y: The targets, with shape (rows,) or (rows, targets).
        """
        is_first_call = not self.__sklearn_is_fitted__()
        data = self._validate_training_data(X, y, reset=is_first_call)
        if is_first_call:
            self._initialize_model(data)
        return self._train_one_epoch(data)

    def predict(self, X: Any) -> FloatArray:
        """Returns the predicted targets of each row, in the data's units.

        Args:
            X: The inputs, with shape (rows, features).
        """
        return self._evaluate_inputs(X)[0]

    def _validate_training_data(self, X: Any, y: Any, *, reset: bool) -> Examples:
        inputs, targets = self._validate_examples(
            X, y, reset=reset, multi_output=True, y_numeric=True
        )
        return Examples(inputs, create_target_table(targets))


def _has_text(X: Any) -> bool:
    """Returns whether `X` is a frame with a non-numeric column, or rows with a string in them."""
    if is_dataframe(X):
        return any(dtype.kind not in "biufc" for dtype in X.dtypes)
    if not isinstance(X, list) and not (isinstance(X, np.ndarray) and X.dtype.kind in "OU"):
        return False
    cells = np.asarray(X, object)
    return cells.ndim == 2 and any(isinstance(cell, str) for cell in cells.flat)


def _require_two_classes(classes: NDArray[Any]) -> NDArray[Any]:
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()}; a classifier needs two")
    return classes
